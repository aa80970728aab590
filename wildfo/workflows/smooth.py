"""Smoothing species over sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from wildfo import store
from wildfo.display import Block, Result, Table, counted
from wildfo.store import flags
from wildfo.survey.decisions import Decision, Step
from wildfo.survey.flags import SECOND_LABEL
from wildfo.survey.smoothing import disputed
from wildfo.workflows.decisions import remember


@dataclass(frozen=True)
class Relabelling:
    run: str
    raw_label: str
    label: str
    boxes: int
    sample_ids: list[str]


@dataclass(frozen=True)
class Smoothing(Result):
    undone: bool
    changes: tuple[Relabelling, ...]
    """The relabellings now in force or, after an undo, those that were taken back."""
    second_labels: int
    """Boxes suppressed, or restored, as a weaker guess at an animal that has a box already."""
    later: str = ""
    """What this means for the boxes that the runs get later, in words."""

    def display(self) -> list[Block]:
        boxes = counted(sum(change.boxes for change in self.changes), "box", "boxes")
        seconds = counted(self.second_labels, "second label")
        if self.undone:
            return [f"Gave {boxes} their raw label back, and restored {seconds}. {self.later}".strip()]
        rows = [(change.run, change.raw_label, change.label, change.boxes) for change in self.changes]
        return [
            f"Relabelled {boxes} to agree with their sequence, and suppressed {seconds}. The raw labels are kept.",
            *([Table("Relabelled", ("run", "from", "to", "boxes"), rows)] if rows else []),
            *filter(None, [self.later]),
        ]


def smooth(
    target: store.Target, *, run: str | Sequence[str] | None = None, undo: bool = False, tag: str | None = None
) -> Smoothing:
    """Give an odd frame the species of the rest of its sequence. Species that are really together both stay.

    Unless `target` is a view, the boxes that the runs get later are smoothed too.

    Args:
        run: one or more runs, or `ground_truth`. Default: every run.
        undo: go back to the raw labels.
    """
    selection = store.select(target, tag)
    changes, second_labels = [], 0
    runs = flags.box_fields(selection.dataset, run)
    with flags.changing(selection.dataset, names := [info.name for info in runs]):
        for info in runs:
            edit = flags.edit(selection, info, partial(mark_disputed, threshold=info.threshold, on=not undo))
            boxes = (edit.before if undo else edit.after).filter(edit.after["chosen"])
            second_labels += int(boxes["suppressed"].list.contains(SECOND_LABEL).sum())
            relabelled = boxes.filter(pl.col("raw_label").is_not_null(), pl.col("label") == pl.col("smoothed_label"))
            for (raw, label), part in relabelled.sort("raw_label", "label").group_by(
                "raw_label", "label", maintain_order=True
            ):
                sample_ids = edit.images["id"].gather(part["image"].unique().sort()).to_list()
                changes.append(Relabelling(info.name, raw, label, len(part), sample_ids))
        later = remember(selection, names, Decision(Step.SMOOTH, undo))
    return Smoothing(undo, tuple(changes), second_labels, later)


def mark_disputed(_: pl.DataFrame, boxes: pl.DataFrame, threshold: float, on: bool) -> pl.DataFrame:
    return boxes.with_columns(smooth=pl.when("chosen").then(disputed(boxes, threshold) & on).otherwise("smooth"))
