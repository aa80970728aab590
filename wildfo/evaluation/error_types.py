"""What kind of mistake each box is. The types follow TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from wildfo.boxes import Array, Boxes
from wildfo.evaluation.matching import MATCH_IOU, NONE, Overlaps, crowds, match, overlaps


class Kind(IntEnum):
    CORRECT = 0
    MISS = 1
    """A true box that no prediction found, not even loosely or under another name."""
    WRONG_SPECIES = 2
    """On a true box of another class."""
    LOOSE_BOX = 3
    """Near a true box, with too little overlap."""
    DUPLICATE = 4
    """On a true box that a more confident prediction has found."""
    BACKGROUND = 5

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


ERRORS = tuple(kind for kind in Kind if kind != Kind.CORRECT)


@dataclass(frozen=True)
class Verdicts:
    found: Array
    """Per predicted box: its Kind, never MISS."""
    target: Array
    """Per predicted box: the true box that it matches, repeats, or would match without its one fault; or NONE."""
    truth: Array
    """Per true box: CORRECT, MISS, or the WRONG_SPECIES or LOOSE_BOX of a prediction that already counts as one."""


def classify(truth: Boxes, found: Boxes, pairs: Overlaps | None = None) -> Verdicts:
    """Give every box its kind. Both sides have the same `classes`; pass `found.above(threshold)` for one threshold."""
    pairs = overlaps(truth, found) if pairs is None else pairs
    target = match(truth, found, pairs=pairs).truth_of
    kinds = np.where(target == NONE, Kind.BACKGROUND, Kind.CORRECT).astype(np.int8)
    close = pairs.iou >= MATCH_IOU
    for kind, fits in (
        (Kind.DUPLICATE, close & pairs.same_class),
        (Kind.WRONG_SPECIES, close),
        (Kind.LOOSE_BOX, pairs.same_class),
    ):
        best = pairs.where(fits & (kinds[pairs.found] == Kind.BACKGROUND)).best()
        kinds[best.found], target[best.found] = kind, best.truth
    # Loose and misnamed at once: on an animal, so not background, but no single fix would make it a match.
    kinds[pairs.found[kinds[pairs.found] == Kind.BACKGROUND]] = Kind.LOOSE_BOX
    return Verdicts(kinds, target, truth_kinds(crowds(truth), kinds, target))


def truth_kinds(crowd: Array, kinds: Array, target: Array) -> Array:
    """What some predictions make of each true box. A crowd need not be found."""
    outcome = np.full(len(crowd), Kind.MISS, np.int8)
    for kind in (Kind.LOOSE_BOX, Kind.WRONG_SPECIES, Kind.CORRECT):
        outcome[target[(kinds == kind) & (target != NONE)]] = kind
    outcome[crowd] = Kind.CORRECT
    return outcome
