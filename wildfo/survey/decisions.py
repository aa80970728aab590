"""What a user has decided about a run's boxes, kept so that the boxes that it gets later are treated alike.

A run's decisions are a list in the order in which they were made. Repeat groups have records of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import polars as pl


class Step(StrEnum):
    ZONES = "zones"
    SMOOTH = "smooth"
    RANGES = "ranges"


@dataclass(frozen=True)
class RangeOptions:
    source: str
    """The path that the user gave."""
    names: dict[str, str]
    margin_km: float
    weight: float
    copy: str = ""
    """Where wildfo keeps the file, below `ranges.copies()`."""


@dataclass(frozen=True)
class Decision:
    """One step, made or undone: on the images with a tag, on those of some deployments, or on all."""

    step: Step
    undo: bool = False
    tag: str | None = None
    deployments: tuple[str, ...] | None = None
    ranges: RangeOptions | None = None

    @property
    def everywhere(self) -> bool:
        return self.tag is None and self.deployments is None

    def covers(self) -> pl.Expr:
        """For a table of images with `tags` and `deployment`."""
        if self.tag is not None:
            return pl.col("tags").list.contains(pl.lit(self.tag)).fill_null(False)
        if self.deployments is not None:
            return pl.col("deployment").is_in(self.deployments).fill_null(False)
        return pl.repeat(True, pl.len())


DEFAULT = (Decision(Step.ZONES),)
"""Zones belong to their deployment, so they hold for every run until they are undone."""


def with_decision(earlier: Sequence[Decision], new: Decision) -> tuple[Decision, ...]:
    """A run's decisions after one more, without what that one overrides."""
    kept = []
    for old in earlier:
        # Ranges add up: a file of foxes leaves the wolves as they are.
        if old.step == new.step and (new.undo or _species(old) == _species(new)):
            if old.deployments and new.deployments:
                old = replace(old, deployments=tuple(sorted(set(old.deployments) - set(new.deployments))))
            if new.everywhere or old.deployments == () or (new.tag is not None and old.tag == new.tag):
                continue
        kept.append(old)
    return (*kept, new)


def _species(decision: Decision) -> object:
    return decision.ranges and (decision.ranges.copy, decision.ranges.names)


def in_force(decisions: Sequence[Decision]) -> Iterator[tuple[Decision, pl.Expr]]:
    """Each step that was made, with the images on which it has not been undone since."""
    for number, made in enumerate(decisions):
        if not made.undo:
            undone = (~later.covers() for later in decisions[number:] if later.undo and later.step == made.step)
            yield made, pl.all_horizontal(made.covers(), *undone)
