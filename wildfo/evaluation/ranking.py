"""The figures that use every box. They take the longest, and no confidence threshold changes them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from wildfo.boxes import Array
from wildfo.evaluation.bootstrap import Resampling, resampled_ap
from wildfo.evaluation.curves import Sweep, error_costs, sweep
from wildfo.evaluation.scores import Scores
from wildfo.evaluation.slices import DIMENSIONS, slice_aps


@dataclass(frozen=True)
class Ranking:
    sweep: Sweep
    resampled: Array
    """AP50 and AP50-95, by class and resample."""
    costs: Array
    """For each of ERRORS."""
    slices: dict[str, Array]

    @classmethod
    def of(cls, scores: Scores, plan: Resampling) -> Self:
        costs = np.array(list(error_costs(scores).values()))
        return cls(sweep(scores), resampled_ap(scores, plan), costs, slice_aps(scores))

    def arrays(self) -> dict[str, Array]:
        return {**vars(self.sweep), "resampled": self.resampled, "costs": self.costs, **self.slices}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        slices = {dimension: arrays[dimension] for dimension in DIMENSIONS if dimension in arrays}
        return cls(Sweep(*(arrays[each.name] for each in fields(Sweep))), arrays["resampled"], arrays["costs"], slices)
