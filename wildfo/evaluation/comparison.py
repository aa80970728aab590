"""Whether one run is really better than another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wildfo.evaluation.bootstrap import LEVEL, Interval, margin
from wildfo.evaluation.figures import Measured

METRICS = {
    "map50": "mAP50",
    "map50_95": "mAP50-95",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "ap50": "AP50",
}


@dataclass(frozen=True)
class Difference:
    """`run` minus `against`."""

    run: str
    against: str
    metric: str
    label: str | None
    """The class, or None for all of them."""
    value: float
    interval: Interval
    verdict: str
    """`better`, `worse`, `noise` when the interval holds zero, or `unknown` when there is no interval."""


def leader(runs: Sequence[Measured]) -> Measured:
    """The first of those with the highest mAP50."""
    return max(runs, key=lambda run: float(np.nan_to_num(run.figures.map50)))


def differences(runs: Sequence[Measured]) -> list[Difference]:
    """The leader against each other run. All were measured on the same images."""
    best = leader(runs)
    # The leader was picked after looking, so any pair could have been the one shown (Bonferroni).
    level = 1 - (1 - LEVEL) / max(math.comb(len(runs), 2), 1)
    result = []
    for other in runs:
        theirs = {(each.metric, each.label): each for each in other.draws} if other is not best else {}
        for a in best.draws:
            if (b := theirs.get((a.metric, a.label))) and not math.isnan(value := a.value - b.value):
                half = margin(a.values - b.values, min(a.groups, b.groups), level)
                verdict = "better" if value > half else "worse" if value < -half else "noise"
                result.append(
                    Difference(
                        best.figures.run,
                        other.figures.run,
                        a.metric,
                        a.label,
                        value,
                        (max(value - half, -1), min(value + half, 1)),
                        "unknown" if math.isnan(half) else verdict,
                    )
                )
    return result
