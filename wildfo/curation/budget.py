"""Spending a budget of images so that each pick teaches something new."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.curation import groups

Grouping = Callable[[pl.DataFrame], Array]
"""Finds the groups of near duplicates among some images."""

SHORTLISTS = (1.5, 4, 16)
"""Pixels are compared for this many times the budget, widening while near duplicates leave it unfilled."""


@dataclass(frozen=True)
class Picks:
    table: pl.DataFrame
    """The best first."""
    same_sequence: int = 0
    """Images that were passed over for a better frame of their sequence."""
    near_duplicates: int = 0


def best(ranked: pl.DataFrame, budget: int) -> Picks:
    """By score alone."""
    return Picks(_by_score(ranked).head(budget))


def diverse(ranked: pl.DataFrame, budget: int, per_sequence: int, negatives: float, alike: Grouping) -> Picks:
    """The best images, spread over sequences, sites and species, without near duplicates.

    Args:
        ranked: images from `Miner.rank`, with scores above zero.
        budget: the most to pick.
        per_sequence: the most from one sequence.
        negatives: the share of the budget that goes to hard negatives. They also fill what the others leave.
        alike: how near duplicates are found.
    """
    ranked = _by_score(ranked if negatives else ranked.filter(~pl.col("negative")))
    candidates = ranked.filter(_place(groups.by_value(ranked["sequence"])) < per_sequence)
    pools = candidates.filter(~pl.col("negative")), candidates.filter("negative")
    reserved = min(round(budget * negatives), len(pools[1]))
    main, passed = _pick(pools[0], budget, alike)
    hard, also_passed = _pick(pools[1], max(reserved, budget - len(main)), alike)
    picks = pl.concat([main.head(budget - len(hard)), hard])
    return Picks(_by_score(picks), len(ranked) - len(candidates), passed + also_passed)


def _by_score(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort("score", descending=True, maintain_order=True)


def _place(grouping: Array) -> Array:
    return groups.places(grouping, np.arange(len(grouping)))


def _pick(pool: pl.DataFrame, count: int, alike: Grouping) -> tuple[pl.DataFrame, int]:
    """The picks from a pool that is sorted by score, and the number of near duplicates passed over."""
    if not count or pool.is_empty():
        return pool.clear(), 0
    order: list[int] = []
    queue = _spread(pool, count)
    for factor in SHORTLISTS:
        order += islice(queue, int(np.ceil(factor * min(count, len(pool)))) - len(order))
        shortlist = pool[order]
        # A small animal hardly changes a frame. So frames are duplicates only if their main boxes agree as well.
        picture = shortlist.select("label", "spot", look=pl.Series(alike(shortlist)))
        fresh = np.flatnonzero(picture.select(pl.struct(pl.all()).is_first_distinct()).to_series())[:count]
        if len(fresh) == count or len(shortlist) == len(pool):
            break
    looked_at = fresh[-1] + 1 if len(fresh) == count else len(shortlist)
    return shortlist[fresh], int(looked_at - len(fresh))


def _spread(pool: pl.DataFrame, count: int) -> Iterator[int]:
    """The rows, best first. Once a site or species has had its even share, each further image of it counts for less."""
    site, label = (groups.by_value(pool[column].fill_null("")) for column in ("site", "label"))
    # Only the best image that is left of each species at each site can come next.
    rows = np.lexsort((label, site))
    heads = np.flatnonzero(np.diff(site[rows], prepend=-1) | np.diff(label[rows], prepend=-1))
    ends, score = np.append(heads[1:], len(rows)), pool["score"].to_numpy()[rows]
    best = score[heads].copy()
    tallies = [(each[rows[heads]], max(count / (each.max() + 1), 1), np.ones(len(heads))) for each in (site, label)]
    taken: Counter[tuple[int, int]] = Counter()
    for _ in range(len(rows)):
        cell = int(np.argmax(best * tallies[0][2] * tallies[1][2]))
        yield int(rows[heads[cell]])
        heads[cell] += 1
        best[cell] = score[heads[cell]] if heads[cell] < ends[cell] else -1
        for axis, (member, share, worth) in enumerate(tallies):
            taken[axis, member[cell]] += 1
            worth[member == member[cell]] = min(1, share / (taken[axis, member[cell]] + 1))
