"""The confidence threshold that reaches a wanted recall or precision."""

from dataclasses import dataclass

import numpy as np

from wildfo.boxes import Array
from wildfo.errors import UsageError
from wildfo.evaluation.curves import share
from wildfo.evaluation.scores import Scores

GRID = np.arange(1001) / 1000
"""Advice comes from these, so a threshold does exactly what is printed beside it when it is typed back."""


@dataclass(frozen=True)
class Goals:
    recall: float = 0.95
    precision: float = 0.9

    def __post_init__(self) -> None:
        for name, value in (("recall", self.recall), ("precision", self.precision)):
            if not 0 < value <= 1:
                raise UsageError(f"The target {name} is a share above 0 and up to 1, such as 0.95, not {value}.")


@dataclass(frozen=True)
class Point:
    threshold: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Advice:
    """None where no threshold reaches the goal."""

    best_f1: Point | None
    for_recall: Point | None
    for_precision: Point | None


def reaching(confidence: Array) -> Array:
    """How many of the confidences reach each threshold of GRID."""
    return len(confidence) - np.searchsorted(np.sort(confidence), GRID)


def highest(allowed: Array) -> int | None:
    """The last index of a mask."""
    return int(np.flatnonzero(allowed)[-1]) if allowed.any() else None


def advise(scores: Scores, goals: Goals) -> dict[str, Advice]:
    """For each class that has true boxes."""
    label, confidence = scores.found["label"].to_numpy(), scores.found["confidence"].to_numpy()
    sides = [(label[mask], confidence[mask]) for mask in scores.outcomes()]
    return {
        name: _advice(total, goals, *(reaching(values[labels == index]) for labels, values in sides))
        for index, (name, total) in enumerate(zip(scores.classes, scores.totals(), strict=True))
        if total
    }


def _advice(total: int, goals: Goals, tp: Array, fp: Array) -> Advice:
    precision, recall, f1 = share(tp, tp + fp), tp / total, 2 * tp / (tp + fp + total)
    precise = precision >= goals.precision
    choices = ((f1 == f1.max()) & (tp > 0), recall >= goals.recall, precise & (tp == tp[precise].max(initial=0)))
    return Advice(
        *(
            None if at is None else Point(float(GRID[at]), float(precision[at]), float(recall[at]))
            for at in map(highest, choices)
        )
    )
