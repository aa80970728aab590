"""Intervals from resampling whole sites or sequences, since frames of one camera or one visit are far from independent.

The resamples depend only on the images and a fixed seed. So two runs on the same images get the same ones, and their
difference is paired.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import polars as pl
from scipy.special import stdtrit

from wildfo.boxes import Array
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation.curves import grouped, share
from wildfo.evaluation.scores import IOU_THRESHOLDS, Scores

LEVEL = 0.95
RESAMPLES = 1000
RESAMPLE_RANGE = (100, 20_000)
UNITS = ("site", "sequence", "image")
MIN_SITES = 8
"""With fewer, sequences are resampled by default."""
MAX_BLOCKS = 200
"""More groups than this are dealt at random into as many blocks, which are as independent as the groups were."""
CURVE_STEPS = 32
"""A resampled curve has this many steps. It only has to show how far AP varies."""
MIN_GROUPS = 1.5
"""With fewer effective groups, nearly everything lies in one, and no interval is given."""

Interval = tuple[float, float]
NO_INTERVAL = (float("nan"), float("nan"))


@dataclass(frozen=True)
class Resampling:
    unit: str
    groups: int
    block: Array
    """Per image."""
    weights: Array
    """How often each resample holds each block."""

    @classmethod
    def of(cls, images: pl.DataFrame, unit: str | None = None, resamples: int = RESAMPLES) -> Self:
        check_resampling(unit, resamples)
        known = {name: images[name].drop_nulls().n_unique() for name in UNITS[:-1]}
        if unit is None:
            unit = "site" if known["site"] >= MIN_SITES else "sequence" if known["sequence"] else "image"
        elif not known.get(unit, 1):
            raise WildfoError(f"These images have no {unit}, so {unit}s cannot be resampled.")
        group = groups_of(images, *UNITS[UNITS.index(unit) : -1])
        groups, rng = int(group.max()) + 1, np.random.default_rng(0)
        blocks = min(groups, MAX_BLOCKS)
        block = (rng.permutation(groups) % blocks).astype(np.int32)[group]
        weights = rng.multinomial(blocks, np.full(blocks, 1 / blocks), resamples).astype(np.float32)
        return cls(unit, groups, block, weights)

    def tally(self, image: Array, group: Array | int = 0, groups: int = 1) -> Array:
        """Things on some images, counted by group and block."""
        blocks = self.weights.shape[1]
        return np.bincount(group * blocks + self.block[image], minlength=groups * blocks).reshape(groups, blocks)

    def by_class(self, scores: Scores, boxes: pl.DataFrame, mask: Array) -> Array:
        """The tally of some of the true or predicted boxes."""
        return self.tally(boxes["image"].to_numpy()[mask], boxes["label"].to_numpy()[mask], len(scores.classes))

    def sums(self, tally: Array) -> Array:
        """A tally's sums in each resample, which is the last axis."""
        flat = tally.reshape(-1, tally.shape[-1]).astype(np.float32)
        return (flat @ self.weights.T).reshape(*tally.shape[:-1], len(self.weights))

    def proportion(self, part: Array, whole: Array) -> Interval:
        """The interval of the ratio of two tallies."""
        draws = share(self.sums(part), self.sums(whole))
        return interval(float(share(part.sum(), whole.sum())), draws, whole)


def check_resampling(unit: str | None, resamples: int) -> None:
    if unit not in (None, *UNITS):
        raise UsageError(f"Intervals can resample by {', '.join(UNITS)}, not by {unit!r}.")
    if not RESAMPLE_RANGE[0] <= resamples <= RESAMPLE_RANGE[1]:
        raise UsageError("The number of resamples must be from {:,} to {:,}.".format(*RESAMPLE_RANGE))


def groups_of(images: pl.DataFrame, *columns: str) -> Array:
    """Number the images by the first of the columns that each has. An image with none is a group of its own."""
    own = pl.int_range(pl.len(), dtype=pl.Int64)
    keys = [-pl.col(name).rank("dense").cast(pl.Int64) * len(columns) - index for index, name in enumerate(columns)]
    return images.select(pl.coalesce(*keys, own).rank("dense")).to_series().to_numpy().astype(np.int32) - 1


def resampled_ap(scores: Scores, plan: Resampling) -> Array:
    """AP50 and AP50-95 by class and resample."""
    totals = plan.by_class(scores, scores.truth, scores.wanted())
    order = grouped(scores.found["label"].to_numpy())
    label, image, hits, ignored = (
        scores.found[name].to_numpy()[order] for name in ("label", "image", "hits", "ignored")
    )
    starts, steps = np.searchsorted(label, np.arange(len(totals) + 1)), len(IOU_THRESHOLDS)
    result = np.full((2, len(totals), len(plan.weights)), np.nan, np.float32)
    for index in np.flatnonzero(totals.any(axis=1)):
        useful = starts[index] + np.flatnonzero(hits[starts[index] : starts[index + 1]])
        # Each step of the curve ends on a match. What follows the last match changes nothing.
        ends = np.array([part[-1] + 1 for part in np.array_split(useful, CURVE_STEPS) if len(part)], dtype=int)
        mine = slice(starts[index], ends.max(initial=starts[index]))
        step = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=starts[index]))
        true, skipped = (_by_bit(plan, image[mine], step, bits[mine], len(ends)) for bits in (hits, ignored))
        boxes = plan.tally(image[mine], step, len(ends))[:, None] - (skipped if skipped.any() else 0)
        gained = plan.sums(true)
        precision = plan.sums(true.cumsum(axis=0)) / np.maximum(plan.sums(boxes.cumsum(axis=0)), 1)
        area, best = np.zeros((2, steps, len(plan.weights)), np.float32)
        for point in reversed(range(len(ends))):
            area += gained[point] * np.maximum(best, precision[point], out=best)
        ap = share(area, plan.sums(totals[index]))
        result[:, index] = ap[0], ap.mean(axis=0)
    return result


def _by_bit(plan: Resampling, image: Array, step: Array, bits: Array, steps: int) -> Array:
    some = np.flatnonzero(bits)
    masks = [some[(bits[some] & (1 << bit)) != 0] for bit in range(len(IOU_THRESHOLDS))]
    return np.stack([plan.tally(image[mask], step[mask], steps) for mask in masks], axis=1)


def effective_groups(sizes: Array) -> float:
    """Kish's count: a few busy sites among many quiet ones tell no more than a few sites."""
    return float(share(float(sizes.sum()) ** 2, np.square(sizes, dtype=float).sum()))


def margin(draws: Array, groups: float, level: float = LEVEL) -> float:
    """Half the width of Student's interval. Plain percentiles cover too little when there are few groups."""
    draws = draws[~np.isnan(draws)]
    if not groups >= MIN_GROUPS or len(draws) < 2:
        return float("nan")
    return float(stdtrit(groups - 1, (1 + level) / 2) * draws.std(dtype=float) * np.sqrt(groups / (groups - 1)))


def interval(value: float, draws: Array, sizes: Array) -> Interval:
    """An interval within 0 and 1: Wilson's, for the sample size that gives the resampled spread.

    `sizes` is the tally of what the value is a share of.
    """
    half, z = margin(draws, effective_groups(sizes)), NormalDist().inv_cdf((1 + LEVEL) / 2)
    if np.isnan(half + value):
        return NO_INTERVAL
    # Five out of five shows no spread, yet proves little.
    spread = value * (1 - value)
    k = half**2 / spread if min(half, spread) > 1e-6 else z**2 / sizes.sum()
    centre, reach = (value + k / 2) / (1 + k), np.sqrt(k * max(spread, 0) + k**2 / 4) / (1 + k)
    return float(max(centre - reach, 0)), float(min(centre + reach, 1))
