"""Dividing images into train, val and test without parting a site, a sequence or a group of duplicates."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array

from wildfo.boxes import Array
from wildfo.curation import groups
from wildfo.errors import UsageError
from wildfo.records import SPLITS

UNASSIGNED = -1

BUNDLES_PER_CLASS = 100
"""More groups than this with the same rarest class are dealt into this many bundles, which move as one."""
SEARCH_MOVES = 1500
"""The search starts afresh from random orders until it has placed about this many groups."""
MAX_SWEEPS = 8
EMPTY_SPLIT_COST = 1e3


@dataclass(frozen=True)
class Assignment:
    """Each image's index into `SPLITS`. One that is tied to two splits stays `UNASSIGNED`."""

    split: Array
    by: str


def parse_ratio(ratio: str | Sequence[float]) -> Array:
    """Shares of train, val and test from `8:1:1`, `80/20` or `(0.6, 0.2, 0.2)`."""
    try:
        parts = [
            float(part) for part in (re.split(r"[:/,;\s%]+", ratio.strip(" %")) if isinstance(ratio, str) else ratio)
        ]
    except (TypeError, ValueError):
        parts = []
    if len(parts) not in (2, 3) or not (min(parts) >= 0 and parts[0] > 0 and math.isfinite(sum(parts))):
        raise UsageError(f"{ratio!r} is not a ratio. Give train:val:test, such as 8:1:1, or train:val.")
    return np.array([*parts, 0.0][:3]) / sum(parts)


def split_index(table: pl.DataFrame) -> Array:
    """The `split` column as indices into `SPLITS`."""
    return table["split"].cast(pl.Enum(SPLITS)).to_physical().cast(pl.Int64).fill_null(UNASSIGNED).to_numpy()


def split_bits(split: Array) -> Array:
    """One bit per split, so that `groups.pooled` tells which splits a group reaches into."""
    return np.array([1, 2, 4, 0], dtype=np.uint8)[split]


def straddling(grouping: Array, split: Array) -> Array:
    """The images whose group reaches into several splits."""
    bits = groups.pooled(grouping, split_bits(split))
    return (bits & (bits - 1)) > 0


def assign(
    table: pl.DataFrame, copies: Array, labels: pl.DataFrame, wanted: Array, shares: Array, by: str | None, seed: int
) -> Assignment:
    """Give a split to the wanted images that have none.

    Args:
        table: every image of the dataset, with `split`, `site` and `sequence`; `checked`, if it has boxes that can
            score a model; and `trained`, if a model may have learnt from it.
        copies: groups of duplicates.
        labels: rows of `image` and `label`, each pair once. These are what is balanced.
        wanted: the images to assign. The others still tie their groups together.
        shares: from `parse_ratio`.
        by: `site`, `sequence`, or None for sites where there are enough.
        seed: of the search.
    """
    before = split_index(table)
    free = wanted & (before == UNASSIGNED)
    labelled = np.isin(np.arange(len(table)), labels["image"].to_numpy())
    counted = wanted | (before != UNASSIGNED)
    tight = groups.joined(copies, groups.by_value(table["sequence"]))
    sites = groups.by_value(table["site"])
    # A site that an earlier split already divides has nothing left to protect.
    whole = table["site"].is_not_null().to_numpy() & ~straddling(sites, before)
    sites = np.where(whole, sites, sites.max(initial=0) + 1 + np.arange(len(table)))
    units = groups.joined(tight, sites)
    if by is None:
        useful = counted & labelled if (counted & labelled).any() else counted
        enough = len(np.unique(units[useful])) >= np.count_nonzero(shares) or (whole & (before > 0)).any()
        by = "site" if enough and whole.any() else "sequence"
    if by == "sequence":
        units, sites = tight, np.arange(len(table))

    # New images join their site. Failing that they join their relatives, the held-out ones first, or else stay
    # in train if an export has put any of their group there.
    bits = groups.pooled(sites, split_bits(before))
    bits = np.where(bits > 0, bits, groups.pooled(units, split_bits(before)))
    trained = table["trained"].to_numpy()
    bits = np.where(bits > 0, bits, groups.pooled(units, trained))
    split = np.where(free, np.array([UNASSIGNED, 0, 1, 1, 2, 2, 2, 2])[bits], before)
    open_ = free & (split == UNASSIGNED)
    if open_.any():
        # Species labels and boxes that were accepted unseen fill no val or test, so share out the others if possible.
        checked = table["checked"].to_numpy()
        if len(np.unique(units[counted & checked])) >= np.count_nonzero(shares):
            labelled = checked
        split[open_] = _balance(units, open_, split, labels, labelled, shares, seed)
    split[free & (straddling(tight, split) | (trained & (split > 0)))] = UNASSIGNED
    return Assignment(split, by)


def _balance(
    units: Array, open_: Array, split: Array, labels: pl.DataFrame, labelled: Array, shares: Array, seed: int
) -> Array:
    """The splits of the open images. Each image counts towards all images, labelled images and each of its classes."""
    rng = np.random.default_rng(seed)
    everything = np.arange(len(units))
    image = np.concatenate([everything, everything[labelled], labels["image"].to_numpy()])
    column = np.concatenate([0 * everything, np.ones(labelled.sum(), int), 2 + groups.by_value(labels["label"])])
    involved = (open_ | (split != UNASSIGNED))[image]
    image, column = image[involved], column[involved]
    totals = np.bincount(column, minlength=2)

    unit = np.unique(units[open_], return_inverse=True)[1]
    row = np.full(len(units), -1)
    row[open_] = unit
    rarest = np.zeros(unit.max() + 1, dtype=np.int64)
    rarity = np.argsort(np.argsort(-totals, kind="stable"))
    np.maximum.at(rarest, row[image[open_[image]]], rarity[column[open_[image]]])
    dealt = groups.places(rarest, rng.permutation(len(rarest))) % BUNDLES_PER_CLASS
    bundle = np.unique(rarest * BUNDLES_PER_CLASS + dealt, return_inverse=True)[1][unit]

    row = split.copy()
    row[open_] = len(SPLITS) + bundle
    shape = (len(SPLITS) + bundle.max() + 1, len(totals))
    parts = coo_array((1 / totals[column], (row[image], column)), shape=shape).toarray()
    # The two totals together weigh as much as all classes.
    weights = np.r_[1.0, 1.0, np.full(len(totals) - 2, 2 / max(len(totals) - 2, 1))] * (totals > 0)
    used = np.flatnonzero(shares)
    search = _Search(parts[used], parts[len(SPLITS) :], shares[used, None], weights, int(totals[1] > 0))
    return used[search.best(rng)][bundle]


@dataclass(frozen=True)
class _Search:
    """Rows hold fractions of each column's total. The cost is a chi-square distance from the wanted shares."""

    fixed: Array
    items: Array
    shares: Array
    weights: Array
    needed: int
    """The column of which every split must have some."""

    def best(self, rng: np.random.Generator) -> Array:
        largest_first = np.argsort(-self.items @ self.weights, kind="stable")
        orders = [largest_first, *(rng.permutation(len(self.items)) for _ in range(SEARCH_MOVES // len(self.items)))]
        # Largest first is the same for every seed. It stands alone only where groups are many and dealt at random.
        return min(map(self._descend, orders[1:] + orders[:1]), key=lambda outcome: round(outcome[0], 9))[1]

    def _costs(self, filled: Array) -> Array:
        distance = ((filled - self.shares) ** 2 / self.shares) @ self.weights
        return distance + EMPTY_SPLIT_COST * (filled[:, self.needed] < 1e-12)

    def _descend(self, order: Array) -> tuple[float, Array]:
        """Put each item where it helps most, then move items until none wants to."""
        filled, place = self.fixed.copy(), np.full(len(self.items), UNASSIGNED)
        for _ in range(MAX_SWEEPS):
            previous = place.copy()
            for item in order:
                if place[item] != UNASSIGNED:
                    filled[place[item]] -= self.items[item]
                place[item] = np.argmin(self._costs(filled + self.items[item]) - self._costs(filled))
                filled[place[item]] += self.items[item]
            if (place == previous).all():
                break
        return float(self._costs(filled).sum()), place
