"""Run detectors on the images that they have not processed yet, and store their boxes."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np

from wildfo import progress, store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.inference import loading, registry
from wildfo.inference.cluster import on_cluster
from wildfo.inference.detector import Found
from wildfo.inference.pipeline import Outcome, open_pipeline
from wildfo.records import DEFAULT_THRESHOLD, Box, Prediction, RunInfo
from wildfo.store import appearance, flags, husks, predictions, training_sets
from wildfo.workflows import follow_up

Models = str | Path | Sequence[str | Path] | Mapping[str, str | Path] | None

WRITE_SECONDS = 1.0
"""Results are stored this often, so a kill loses little."""
DECIMALS = 5


@dataclass
class RunTally:
    """What one call added to a run."""

    info: RunInfo
    processed: int = 0
    with_detections: int = 0
    failed: int = 0
    done_before: int = 0
    network_seconds: float = 0.0


@dataclass(frozen=True)
class Predicted(Result):
    dataset: str
    runs: dict[str, RunTally]
    seconds: float
    failures: dict[str, int] = field(default_factory=dict)
    """Images by reason."""
    notes: tuple[str, ...] = ()

    def display(self) -> list[Block]:
        columns = ("run", "processed", "with detections", "failed", "done before", "threshold", "back end", "input")
        rows = [
            (
                *(name, run.processed, run.with_detections, run.failed, run.done_before, f"{run.info.threshold:g}"),
                *(f"{run.info.backend} {run.info.precision}", f"{run.info.input_size} px"),
            )
            for name, run in self.runs.items()
        ]
        blocks: list[Block] = [Table(f"Predictions on {self.dataset}", columns, rows)]
        if images := max(run.processed for run in self.runs.values()):
            blocks.append(f"{counted(images, 'image')} in {self.seconds:.1f} s, {images / self.seconds:.1f} a second.")
        if self.failures:
            title = "Failed images. They never count as blank, and the next predict tries them again"
            blocks.append(Table(title, ("reason", "images"), list(self.failures.items())))
        return [*blocks, *self.notes]


def predict(
    target: store.Target,
    models: Models = None,
    *,
    tag: str | None = None,
    imgsz: int | None = None,
    threshold: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    skip_unchanged: bool = False,
    ray: str | None = None,
    overlap: bool = True,
) -> Predicted:
    """Run each model on the images that its run still lacks. Calling it again resumes, and retries failed images.

    Args:
        models: registry names, checkpoints or `hf:owner/name`, each optionally as `RUN=MODEL`, or a mapping of run
            names to them. The default is MegaDetector v1000 sorrel.
        imgsz: the long side of the network's input. The default is the size that it was trained at.
        threshold: the confidence from which a box counts as a detection. All boxes from 0.01 are stored regardless.
        device: `auto` (every NVIDIA GPU, else the CPU), `cpu`, `mps`, or GPUs such as `cuda:0,cuda:2`.
        precision: `auto` (the hardware's fastest floating point), `fp32`, or `int8` calibrated on these images.
        skip_unchanged: give a frame the boxes of the one before it in its sequence if the two look the same.
        ray: the address of a Ray cluster to do the work.
        overlap: False takes one image at a time through the stages, to measure what overlapping them gains.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"The threshold is a confidence from 0 to 1, not {threshold}.")
    selection = store.select(target, tag)
    dataset, total = selection.dataset, selection.count()
    if not total:
        raise WildfoError("There are no images to predict on.")
    weights = resolve_models(models)
    husks.mend(dataset)
    with flags.changing(dataset, weights):
        follow_up.expect(dataset, list(weights))
        stored = store.RUNS.read(dataset)
        stored = {name: stored[name] for name in weights if name in stored and dataset.has_sample_field(name)}
        setups, tallies, notes = {}, {}, []
        for name, each in weights.items():
            earlier = stored.get(name)
            size = imgsz or (earlier.input_size if earlier else None)
            setup = loading.set_up(each, size=size, device=device, precision=precision)
            info = _continued(earlier, _describe(name, setup, skip_unchanged))
            if precision == "int8":
                setup, info, note = _quantise(setup, info, selection)
                notes.append(note)
            setups[name] = setup
            tallies[name] = RunTally(info if threshold is None else replace(info, threshold=threshold))
        for name, tally in tallies.items():
            tally.info = training_sets.set_aside(dataset, tally.info)
            store.register_run(dataset, tally.info)
            tally.done_before = selection.lacking(name, [None]).count()
        store.declare(dataset, {"night": fo.BooleanField(), "media_error": fo.StringField()})

        start = time.perf_counter()
        failures: Counter[str] = Counter()
        if todo := predictions.lacking_any(selection, list(setups)).count():
            jobs = predictions.pending(selection, list(setups))
            if ray:
                outcomes = on_cluster(ray, setups, jobs, device=device, skip_unchanged=skip_unchanged)
            else:
                outcomes = open_pipeline(setups, skip_unchanged=skip_unchanged)(jobs, overlap=overlap)
            copied = 0
            with closing(outcomes):
                for batch in _timely(progress.track(outcomes, "Predicting", todo)):
                    store.update(dataset, [(outcome.job.id, _values(outcome, tallies)) for outcome in batch])
                    failures.update(outcome.error for outcome in batch if outcome.error)
                    copied += sum(outcome.copied for outcome in batch)
            if skip_unchanged:
                notes.append(f"{counted(copied, 'unchanged frame')} took the boxes of the frame before.")
        seconds = time.perf_counter() - start
        _record_timing(dataset, tallies, seconds)
        notes += follow_up.sentences(follow_up.apply(dataset, list(weights)))
    appearance.tidy(dataset)

    if all(not tally.processed and not tally.done_before for tally in tallies.values()):
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in failures.most_common(3))
        raise WildfoError(f"Every image failed: {reasons}. If the drive has moved, use `wildfo relocate`.")
    return Predicted(dataset.name, tallies, seconds, dict(failures), tuple(notes))


def resolve_models(models: Models) -> dict[str, registry.Weights]:
    """The weights by run name."""
    named: list[tuple[str | None, str | Path]]
    if isinstance(models, Mapping) and models:
        named = list(models.items())
    else:
        listed = [models] if isinstance(models, str | Path) else models or [registry.DEFAULT_MODEL]
        named = [registry.split_run(str(model)) for model in listed]
    resolved: dict[str, registry.Weights] = {}
    for run, model in named:
        weights = registry.resolve(model)
        name = store.run_name(run or weights.name)
        if resolved.setdefault(name, weights).hash != weights.hash:
            raise UsageError(f"Two models would both be the run {name!r}. Name them, as in NAME={model}.")
    return resolved


def _describe(name: str, setup: loading.Setup, skip_unchanged: bool) -> RunInfo:
    weights = setup.weights
    return RunInfo(
        name=name,
        classes=setup.description.classes,
        threshold=DEFAULT_THRESHOLD,
        model=weights.model,
        weights_hash=weights.hash,
        input_size=setup.input_size,
        backend=setup.backend,
        precision=setup.precision,
        parameters=setup.description.parameters,
        size_bytes=sum(path.stat().st_size for path in weights.files),
        options={"skip_unchanged": True} if skip_unchanged else {},
        trained_on=weights.trained_on or setup.description.trained_on,
    )


def _continued(earlier: RunInfo | None, now: RunInfo) -> RunInfo:
    """The record to go on with. One run never mixes boxes that were made in ways that differ by more than rounding."""
    if earlier is None:
        return now
    differences = {
        "other weights": earlier.weights_hash != now.weights_hash,
        f"an input size of {earlier.input_size}": earlier.input_size != now.input_size,
        f"{earlier.precision} precision": (earlier.precision == "int8") != (now.precision == "int8"),
        "another choice about unchanged frames": earlier.options.get("skip_unchanged")
        != now.options.get("skip_unchanged"),
    }
    if cause := next((text for text, differs in differences.items() if differs), None):
        raise WildfoError(
            f"The run {now.name!r} was made with {cause}. Name a new run, as in NEW={now.model}, or delete the old "
            "one with `wildfo delete-run`."
        )
    return replace(earlier, backend=now.backend, precision=now.precision)


def _quantise(setup: loading.Setup, info: RunInfo, selection: store.Selection) -> tuple[loading.Setup, RunInfo, str]:
    from wildfo.inference.quantising import SAMPLE_IMAGES, quantise

    paths = store.read(selection, ["filepath"]).table["filepath"]
    spread = np.unique(np.linspace(0, len(paths) - 1, SAMPLE_IMAGES).astype(int))
    setup, calibration = quantise(setup, paths.gather(spread).to_list(), info.options.get("calibration"))
    return setup, replace(info, options={**info.options, "calibration": calibration.key}), f"{info.name}: {calibration}"


def _timely(outcomes: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    batch: list[Outcome] = []
    due = time.monotonic() + WRITE_SECONDS
    for outcome in outcomes:
        batch.append(outcome)
        if time.monotonic() >= due:
            yield batch
            batch, due = [], time.monotonic() + WRITE_SECONDS
    yield batch


def _values(outcome: Outcome, tallies: Mapping[str, RunTally]) -> dict[str, Any]:
    """One image's new field values, which are also counted."""
    results = {}
    for run in outcome.job.runs:
        tally = tallies[run]
        if outcome.error:
            results[run] = Prediction(error=outcome.error)
            tally.failed += 1
        else:
            boxes = _boxes(outcome.found[run], tally.info.classes)
            results[run] = Prediction(boxes)
            tally.processed += 1
            tally.with_detections += any((box.confidence or 0) >= tally.info.threshold for box in boxes)
            tally.network_seconds += outcome.seconds.get(run, 0.0)
    values = predictions.values(results)
    if not outcome.error:
        return values | {"night": outcome.night, "media_error": None}
    return values | {"media_error": outcome.error} if outcome.damaged else values


def _boxes(found: Found, labels: Sequence[str]) -> tuple[Box, ...]:
    rows = found.round(DECIMALS).tolist()
    return tuple(Box(labels[int(label)], (x, y, w, h), confidence) for x, y, w, h, confidence, label in rows)


def _record_timing(dataset: fo.Dataset, tallies: Mapping[str, RunTally], seconds: float) -> None:
    in_networks = sum(tally.network_seconds for tally in tallies.values())
    for tally in tallies.values():
        if tally.network_seconds:
            share = seconds * tally.network_seconds / in_networks
            info = tally.info
            tally.info = replace(info, images=info.images + tally.processed, seconds=info.seconds + share)
    store.RUNS.write(dataset, {name: tally.info for name, tally in tallies.items()})
