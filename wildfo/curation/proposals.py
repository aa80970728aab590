"""Boxes for images that have only species labels: a detector says where, and the label says what."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wildfo.boxes import intersection
from wildfo.labels import ANIMAL, generic_class, is_blank, name_key
from wildfo.records import Box, Species

FAINT_SHARE = 0.5
"""A box from this share of the threshold up, away from the others, may be one more animal."""
COVERED = 0.5
"""A box with this share of its area inside another shows the same animal."""

SEVERAL_SPECIES = "several species"
UNBOXED = "an animal may be left unboxed"
NO_BOX = "no box was found"
MORE_BOXES = "more boxes than the label counts"
UNLABELLED = "a box of something that the labels do not mention"
VAGUE = "the label names no species"

_VAGUE_NAMES = {"unknown", "unidentified", "unidentifiable", "unclassified", "no cv result", "other", "unsure", ANIMAL}


@dataclass(frozen=True)
class Proposal:
    """One image's boxes, and why a person must look at them before they can be truth."""

    boxes: tuple[Box, ...]
    review: tuple[str, ...]

    @property
    def confidence(self) -> float | None:
        """That of its weakest box."""
        return min((_confidence(box) for box in self.boxes), default=None)


def propose(species: Sequence[Species], found: Sequence[Box], kinds: Mapping[str, str], threshold: float) -> Proposal:
    """Name a run's boxes after an image's labels. Where the labels leave it open, a box keeps its generic class.

    Args:
        species: the image's labels.
        found: the run's boxes, of any confidence.
        kinds: `animal`, `person` or `vehicle` for each of the run's classes that is one.
        threshold: the confidence from which a box is proposed.
    """
    labels: dict[str, list[Species]] = defaultdict(list)
    for label in species:
        if not is_blank(label.label):
            labels[generic_class(label.label)].append(label)
    candidates = [box for box in found if box.label in kinds and _confidence(box) >= FAINT_SHARE * threshold]
    boxes, review = [], []
    for kind in sorted({*labels, *(kinds[box.label] for box in candidates)}):
        ours = sorted((box for box in candidates if kinds[box.label] == kind), key=_confidence, reverse=True)
        sure = _distinct([box for box in ours if _confidence(box) >= threshold])
        names = {name_key(label.label): label.label for label in labels[kind]}
        name = next(iter(names.values())) if len(names) == 1 else kind
        boxes += [Box(name, box.xywh, box.confidence) for box in sure]
        review += _doubts(labels[kind], sure, [box for box in ours if _confidence(box) < threshold])
    return Proposal(tuple(boxes), tuple(dict.fromkeys(review)))


def _doubts(labels: Sequence[Species], sure: Sequence[Box], faint: Sequence[Box]) -> list[str]:
    names = {name_key(label.label) for label in labels}
    if not names:
        return [UNLABELLED] if sure else []
    if not sure:
        return [NO_BOX]
    # A sequence's count is of all its frames together: this frame may show fewer, but not more.
    least = sum(label.count or 1 for label in labels if label.level == "image")
    most = sum(label.count or np.inf for label in labels)
    doubts = {
        SEVERAL_SPECIES: len(names) > 1,
        VAGUE: not names.isdisjoint(_VAGUE_NAMES),
        UNBOXED: len(sure) < least or (len(sure) < most and any(not _covered(box, sure) for box in faint)),
        MORE_BOXES: len(sure) > most,
    }
    return [reason for reason, holds in doubts.items() if holds]


def _distinct(boxes: Sequence[Box]) -> list[Box]:
    """Without the second box that a species detector draws around one animal under another name."""
    kept: list[Box] = []
    for box in boxes:
        if not any(other.label != box.label and _covered(box, [other]) and _covered(other, [box]) for other in kept):
            kept.append(box)
    return kept


def _covered(box: Box, others: Sequence[Box]) -> bool:
    shared = intersection(np.array(box.xywh), np.array([other.xywh for other in others]))
    return bool(shared.max() >= COVERED * box.xywh[2] * box.xywh[3])


def _confidence(box: Box) -> float:
    return 1.0 if box.confidence is None else box.confidence
