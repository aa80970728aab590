"""The training exports of a dataset: what each added, and what the models that trained on it gained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wildfo import store
from wildfo.boxes import Boxes
from wildfo.display import Block, Result, Table
from wildfo.evaluation.bootstrap import Interval, Resampling
from wildfo.evaluation.classes import ClassMismatchError, reconcile
from wildfo.evaluation.comparison import differences
from wildfo.evaluation.figures import Measured, measure
from wildfo.evaluation.scores import score
from wildfo.records import TRUTH, Origin, RunInfo
from wildfo.store import husks, rounds
from wildfo.store.rounds import Round

_COLUMNS = ("species", "site", "sequence", "night", "width", "height")


@dataclass(frozen=True)
class Outcome:
    """A run whose model trained on a round, on the held-out images that it and the run before it both processed."""

    round: int
    run: str
    images: int
    map50: float | None = None
    against: str | None = None
    gain: float | None = None
    interval: Interval | None = None
    verdict: str | None = None
    """`better`, `worse`, `noise` or `unknown`."""


@dataclass(frozen=True)
class Rounds(Result):
    rounds: list[Round]
    scored_on: str
    outcomes: list[Outcome]

    def display(self) -> list[Block]:
        if not self.rounds:
            return ["No training set has been exported yet. Each `wildfo export` in YOLO format is a round."]
        columns = ("round", "date", "tag", "train", "new", "replayed", "val", "test", "same val and test", "folder")
        rows = [
            (
                *(each.number, f"{each.created:%Y-%m-%d %H:%M}", each.tag, each.images["train"], each.added),
                *(each.replayed, each.images.get("val", 0), each.images.get("test", 0)),
                *(before and before.held_out_digest == each.held_out_digest, each.folder),
            )
            for before, each in zip([None, *self.rounds], self.rounds, strict=False)
        ]
        if not self.outcomes:
            return [Table("Rounds", columns, rows), "To see a round's gain, train on it and predict with the result."]
        gains = [
            (
                each.round,
                each.run,
                each.images,
                each.map50,
                each.against,
                each.gain,
                _range(each.interval),
                each.verdict,
            )
            for each in self.outcomes
        ]
        heads = ("round", "run", "images", "mAP50", "against", "gain", "95% interval", "verdict")
        return [Table("Rounds", columns, rows), Table(f"Their models on today's {self.scored_on} images", heads, gains)]


def list_rounds(target: store.Target) -> Rounds:
    """Every training export of a dataset, with the scores of the runs whose checkpoints trained on it.

    Each such run is set against the last run of an earlier round or, failing that, the dataset's first other run.
    They are scored on `test`, or on `val` if `test` has no boxes.
    """
    whole = store.select(target).whole()
    husks.mend(whole.dataset)
    checked = whole.lacking(TRUTH, [None]).lacking(f"{TRUTH}.origin", [Origin.BULK.value])
    split = "test" if checked.tagged("test").count() else "val"
    history = rounds.read(whole.dataset)
    trained: dict[str | None, list[RunInfo]] = {each.export_id: [] for each in history}
    for run in store.stored_runs(whole.dataset).values():
        export_id = (run.trained_on or {}).get("export_id")
        trained.setdefault(export_id if export_id in trained else None, []).append(run)
    outcomes, previous = [], trained.get(None, [])[:1]
    for each in history:
        outcomes += [_outcome(checked.tagged(split), each, run, previous) for run in trained[each.export_id]]
        previous = trained[each.export_id][-1:] or previous
    return Rounds(history, split, outcomes)


def _outcome(held_out: store.Selection, export: Round, run: RunInfo, previous: Sequence[RunInfo]) -> Outcome:
    held_out = held_out.lacking(run.name, [None])
    if not held_out.count():
        return Outcome(export.number, run.name, 0)
    for other in previous:
        shared = held_out.lacking(other.name, [None])
        if shared.count() and (both := _measured(shared, [run, other], export.renamed)):
            found = Outcome(export.number, run.name, both[0].figures.images, both[0].figures.map50, other.name)
            for difference in differences(both):
                if difference.metric == "map50":
                    low, high = difference.interval
                    if difference.run == run.name:
                        return replace(found, gain=difference.value, interval=(low, high), verdict=difference.verdict)
                    verdict = "worse" if difference.verdict == "better" else difference.verdict
                    return replace(found, gain=-difference.value, interval=(-high, -low), verdict=verdict)
    alone = _measured(held_out, [run], export.renamed)
    return Outcome(export.number, run.name, held_out.count(), alone[0].figures.map50 if alone else None)


def _measured(selection: store.Selection, runs: Sequence[RunInfo], renamed: Mapping[str, str]) -> list[Measured]:
    """The runs under a round's class names, all folded alike. Empty if one of them does not fit the labels."""
    images = store.read(selection, _COLUMNS, [TRUTH, *(run.name for run in runs)], extra=["iscrowd"])
    truth = _renamed(images.boxes[TRUTH], (), renamed)
    found = [_renamed(images.boxes[run.name], run.classes, renamed) for run in runs]
    try:
        folded = {kind for boxes in found for kind in reconcile(truth.classes, boxes.classes).folded}
        maps = [reconcile(truth.classes, boxes.classes, fold=folded) for boxes in found]
    except ClassMismatchError:
        return []
    table, plan = images.table.with_columns(seen=pl.lit(None, pl.Boolean)), Resampling.of(images.table)
    return [
        measure(run.name, score(table, *classes.apply(truth, boxes)), run.threshold, plan=plan)
        for run, boxes, classes in zip(runs, found, maps, strict=True)
    ]


def _renamed(boxes: Boxes, more: Sequence[str], names: Mapping[str, str]) -> Boxes:
    return boxes.with_classes(sorted({names.get(name, name) for name in (*boxes.classes, *more)}), dict(names))


def _range(interval: Interval | None) -> str | None:
    return None if interval is None or np.isnan(interval[0]) else f"{interval[0]:+.3f} to {interval[1]:+.3f}"
