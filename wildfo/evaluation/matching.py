"""Which predicted box found which true box, by COCO's rules, for many images at once.

The most confident box chooses first. So a box's match never depends on less confident ones, and one matching of all
boxes holds for every confidence threshold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wildfo.boxes import Array, Boxes, intersection, iou

MATCH_IOU = 0.5
NEAR_IOU = 0.1
"""A box that overlaps no true box this much is on the background."""
NONE = -1

_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Overlaps:
    """Pairs of a predicted and a true box: the most confident prediction first, and its best partner first."""

    found: Array
    truth: Array
    iou: Array
    same_class: Array
    crowd: Array

    def where(self, keep: Array) -> Self:
        return type(self)(self.found[keep], self.truth[keep], self.iou[keep], self.same_class[keep], self.crowd[keep])

    def best(self) -> Self:
        """Each prediction's first pair."""
        return self.where(np.diff(self.found, prepend=NONE) != 0)


@dataclass(frozen=True)
class Matches:
    truth_of: Array
    """Per predicted box: the index of its true box, or NONE."""
    iou: Array
    """Per predicted box. NaN without a match."""
    found_of: Array
    """Per true box: the index of its predicted box (a crowd's most confident one), or NONE."""


def confidences(found: Boxes) -> Array:
    """A box without a confidence counts as certain."""
    return np.nan_to_num(found.confidence, nan=1.0)


def crowds(truth: Boxes) -> Array:
    """Which true boxes stand for a whole group. They are known where `iscrowd` was read as an extra."""
    return truth.extra["iscrowd"].astype(bool) if "iscrowd" in truth.extra else np.zeros(len(truth), dtype=bool)


def overlaps(truth: Boxes, found: Boxes, least: float = NEAR_IOU) -> Overlaps:
    """The pairs from an IoU up. Both sides cover the same images and have the same `classes`."""
    crowd, partners = crowds(truth), truth.counts[found.image]
    cuts = np.searchsorted(np.cumsum(partners), np.arange(_PAIRS_AT_ONCE, partners.sum(), _PAIRS_AT_ONCE))
    parts = []
    for some in np.split(np.arange(len(found), dtype=np.int32), cuts):
        count = partners[some]
        mine = np.repeat(some, count)
        theirs = np.arange(len(mine)) + np.repeat(truth.starts[found.image[some]] - (np.cumsum(count) - count), count)
        a, b = found.xywh[mine], truth.xywh[theirs]
        shared = iou(a, b)
        if (grouped := crowd[theirs] & (shared > 0)).any():  # Any part of a crowd may be boxed.
            shared[grouped] = intersection(a[grouped], b[grouped]) / a[grouped, 2:].prod(axis=1)
        keep = shared >= least
        parts.append((mine[keep], theirs[keep].astype(np.int32), np.minimum(shared[keep], 1)))
    mine, theirs, shared = map(np.concatenate, zip(*parts, strict=True))
    pairs = Overlaps(mine, theirs, shared, found.label[mine] == truth.label[theirs], crowd[theirs])
    # A single animal goes before a crowd, and the later of two equally good true boxes wins, as in COCO's own code.
    return pairs.where(np.lexsort((-theirs, -shared, pairs.crowd, mine, -confidences(found)[mine])))


def match(
    truth: Boxes, found: Boxes, *, iou: float = MATCH_IOU, classwise: bool = True, pairs: Overlaps | None = None
) -> Matches:
    """Match within each class, or blind to classes. `pairs` saves computing the same `overlaps` again."""
    pairs = overlaps(truth, found, iou) if pairs is None else pairs
    pairs = pairs.where((pairs.iou >= iou) & (pairs.same_class if classwise else pairs.same_class | ~pairs.crowd))
    matches = Matches(
        np.full(len(found), NONE, np.int32), np.full(len(found), np.nan), np.full(len(truth), NONE, np.int32)
    )
    first_claim, waiting = np.empty(len(truth), np.int32), pairs
    # Each round settles every prediction whose favourite no more confident prediction could still take.
    while len(waiting.found):
        wanted, first = np.unique(waiting.truth, return_index=True)
        first_claim[wanted] = waiting.found[first]
        best = waiting.best()
        won = best.where(best.crowd | (first_claim[best.truth] == best.found))
        matches.truth_of[won.found], matches.iou[won.found] = won.truth, won.iou
        matches.found_of[won.truth] = won.found
        free = waiting.crowd | (matches.found_of[waiting.truth] == NONE)
        waiting = waiting.where(free & (matches.truth_of[waiting.found] == NONE))
    in_crowds = pairs.where(pairs.crowd & (matches.truth_of[pairs.found] == pairs.truth))
    groups, first = np.unique(in_crowds.truth, return_index=True)
    matches.found_of[groups] = in_crowds.found[first]
    return matches
