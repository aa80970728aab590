"""Animal or blank: how well a run sorts images and sequences, whatever the species and wherever the box."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.evaluation.bootstrap import Interval, Resampling, groups_of
from wildfo.evaluation.curves import share
from wildfo.evaluation.scores import Holds
from wildfo.evaluation.thresholds import GRID, highest, reaching


@dataclass(frozen=True)
class Screening:
    """Counts of images, or of sequences."""

    total: int
    animals: int
    missed: int
    recall: float
    blanks: int
    false_alarms: int
    false_alarm_rate: float
    intervals: dict[str, Interval]
    saving_threshold: float | None
    """The highest that reaches the target recall, or None if none does."""
    saved: float
    """The share that needs no review at that threshold."""


@dataclass(frozen=True)
class Units:
    """The images one by one, or their sequences."""

    of_image: Array
    holds: Array
    top: Array

    def missed(self, threshold: float) -> Array:
        return (self.holds == Holds.ANIMAL) & (self.top < threshold)

    def false_alarms(self, threshold: float) -> Array:
        return (self.holds == Holds.BLANK) & (self.top >= threshold)


def units(images: pl.DataFrame, level: str) -> Units:
    if level == "image":
        return Units(np.arange(len(images)), images["holds"].to_numpy(), images["top"].to_numpy())
    sequence = groups_of(images, "sequence")
    holds, top = np.zeros(sequence.max() + 1, np.int8), np.full(sequence.max() + 1, -1.0)
    np.maximum.at(holds, sequence, images["sequence_holds"].to_numpy())
    np.maximum.at(top, sequence, images["top"].to_numpy())
    return Units(sequence, holds, top)


def screen(images: pl.DataFrame, plan: Resampling, threshold: float, recall: float) -> dict[str, Screening]:
    """Per `image`, and per `sequence` where there are sequences."""
    vague = (images["holds"] != images["sequence_holds"]).any()
    levels = ("image", "sequence") if vague or images["sequence"].count() else ("image",)
    return {level: _screen(units(images, level), plan, threshold, recall) for level in levels}


def _screen(some: Units, plan: Resampling, threshold: float, recall: float) -> Screening:
    frame = np.empty(len(some.top), int)
    frame[some.of_image] = np.arange(len(some.of_image))
    animal = some.holds == Holds.ANIMAL
    animals, missed, blanks, alarms = (
        plan.tally(frame[mask])[0]
        for mask in (animal, some.missed(threshold), some.holds == Holds.BLANK, some.false_alarms(threshold))
    )
    at = highest(share(reaching(some.top[animal]), animal.sum()) >= recall)
    return Screening(
        total=len(some.top),
        animals=int(animals.sum()),
        missed=int(missed.sum()),
        recall=float(share((animals - missed).sum(), animals.sum())),
        blanks=int(blanks.sum()),
        false_alarms=int(alarms.sum()),
        false_alarm_rate=float(share(alarms.sum(), blanks.sum())),
        intervals={
            "recall": plan.proportion(animals - missed, animals),
            "false_alarm_rate": plan.proportion(alarms, blanks),
        },
        saving_threshold=None if at is None else float(GRID[at]),
        saved=0.0 if at is None else float((some.top < GRID[at]).mean()),
    )
