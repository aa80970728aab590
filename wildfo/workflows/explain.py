"""Grad-CAM heatmaps for a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wildfo import progress, store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.inference.registry import HUB_PREFIX, resolve
from wildfo.media.decode import MediaError, read_image
from wildfo.models.checkpoints import load_yolo
from wildfo.models.gradcam import GradCam
from wildfo.records import RunInfo
from wildfo.store import heatmaps

PAGE_IMAGES = 32  # stored at a time, so that a kill loses seconds


@dataclass(frozen=True)
class Heatmaps:
    field: str
    made: int
    done_before: int
    cleared: int
    """Heatmaps of the whole dataset that had been made with other settings."""
    failures: dict[str, int]


@dataclass(frozen=True)
class Explained(Result):
    runs: dict[str, Heatmaps]

    def display(self) -> list[Block]:
        rows = [(name, each.field, each.made, each.done_before) for name, each in self.runs.items()]
        blocks: list[Block] = [Table("Grad-CAM heatmaps", ("Run", "Field", "Made", "Done before"), rows)]
        for name, each in self.runs.items():
            blocks += [f"{name}: {counted(count, 'image')} failed ({why})." for why, count in each.failures.items()]
            if each.cleared:
                blocks.append(f"{name}: cleared {counted(each.cleared, 'heatmap')} made with other settings.")
        return [*blocks, "Tick the field in the App's sidebar to see it over the images."]


def explain(
    target: store.Target,
    runs: str | Sequence[str] | None = None,
    *,
    tag: str | None = None,
    label: str | None = None,
    layer: str | None = None,
    model: str | Path | None = None,
) -> Explained:
    """Store a heatmap in `<run>_heatmap` for each image that lacks one. Other settings replace the earlier maps.

    Args:
        runs: by default, every run that a YOLO checkpoint made.
        label: explain this class only. By default, whatever was detected.
        layer: a layer's role, such as `b9`, `mhsa` or `td3`. By default, the inputs of the head.
        model: the run's checkpoint, if it is no longer where it was.
    """
    selection = store.select(target, tag)
    found = store.find_runs(selection.dataset, runs)
    if not runs:
        found = [run for run in found if _has_checkpoint(run)] or found
    if model and len(found) > 1:
        raise UsageError("--model is the checkpoint of one run. Name that run with --run.")
    if not selection.count():
        raise WildfoError("There are no images to explain.")
    cams = {run.name: (run, _grad_cam(run, model, label, layer)) for run in found}
    settings = {"label": label, "layer": layer}
    return Explained({name: _store_maps(selection, run, cam, settings) for name, (run, cam) in cams.items()})


def _has_checkpoint(run: RunInfo) -> bool:
    return bool(run.weights_hash and run.model and not run.model.startswith(HUB_PREFIX))


def _grad_cam(run: RunInfo, model: str | Path | None, label: str | None, layer: str | None) -> GradCam:
    if not _has_checkpoint(run):
        raise WildfoError(f"Grad-CAM needs the YOLO checkpoint of a run that wildfo predicted. {run.name} has none.")
    try:
        weights = resolve(model or run.model or "")
    except UsageError as error:
        raise WildfoError(f"{error} Say where the checkpoint of {run.name} is now with --model.") from None
    if weights.hash != run.weights_hash:
        raise WildfoError(f"{weights.path} is not the checkpoint that made {run.name}. Name that one with --model.")
    network = load_yolo(weights.path, run.classes)
    return GradCam(network, run.input_size or network.args["imgsz"], run.threshold, label, layer)


def _store_maps(selection: store.Selection, run: RunInfo, cam: GradCam, options: dict[str, str | None]) -> Heatmaps:
    dataset, field = selection.dataset, heatmaps.field_of(run.name)
    with store.exclusive(dataset.name, f"changing the run {run.name}"):
        settings = {**options, "weights": run.weights_hash, "size": run.input_size, "threshold": run.threshold}
        cleared = heatmaps.prepare(dataset, field, settings)
        pending = selection.having(field, [None])
        total, made, failures = pending.count(), 0, Counter[str]()
        for page in store.scan(pending, ("filepath", "fingerprint"), page=PAGE_IMAGES):
            maps = []
            for sample, path, fingerprint in page.table.iter_rows():
                try:
                    maps.append((sample, cam(read_image(path, run.input_size, fingerprint))))
                except MediaError as error:
                    failures[str(error)] += 1
                progress.report(f"Explaining {run.name}", made + len(maps) + failures.total(), total)
            heatmaps.write(dataset, field, maps)
            made += len(maps)
    done_before = selection.count() - total
    if not made and not done_before:
        raise WildfoError(f"No image could be read ({failures.most_common(1)[0][0]}).")
    return Heatmaps(field, made, done_before, cleared, dict(failures))
