"""The images behind a figure."""

import numpy as np

from wildfo.boxes import Array
from wildfo.errors import UsageError
from wildfo.evaluation.error_types import ERRORS, Kind
from wildfo.evaluation.figures import NOTHING, confused
from wildfo.evaluation.matching import NONE
from wildfo.evaluation.scores import Scores
from wildfo.evaluation.screening import units
from wildfo.evaluation.slices import DIMENSIONS, cut

_KINDS = {kind.words: kind for kind in ERRORS}
_SCREENING = {
    "missed image": ("image", True),
    "missed sequence": ("sequence", True),
    "false alarm image": ("image", False),
    "false alarm sequence": ("sequence", False),
}
OUTCOMES = ("tp", "fp", "fn", "error", *_KINDS, *_SCREENING)


def images_behind(
    scores: Scores,
    threshold: float,
    *,
    outcome: str | None = None,
    label: str | None = None,
    within: tuple[str, str] | None = None,
    confusion: tuple[str, str] | None = None,
) -> list[str]:
    """Sample ids, those with the most such boxes first.

    Args:
        outcome: one of OUTCOMES. `error` is fp or fn. By default, any box.
        label: only boxes of this class.
        within: only this slice, as (dimension, name).
        confusion: instead of all these, a cell of the confusion matrix, as (true, predicted).
    """
    shown = scores.above(threshold)
    if confusion:
        image, true, predicted = confused(shown)
        image = image[(true == _index(scores, confusion[0])) & (predicted == _index(scores, confusion[1]))]
    elif outcome in _SCREENING:
        level, missed = _SCREENING[outcome]
        some = units(scores.images, level)
        image = np.flatnonzero((some.missed(threshold) if missed else some.false_alarms(threshold))[some.of_image])
    else:
        image = _of_boxes(shown, outcome, label, within)
    image, counts = np.unique(image, return_counts=True)
    return scores.images["id"].gather(image[np.argsort(-counts, kind="stable")]).to_list()


def _of_boxes(shown: Scores, outcome: str | None, label: str | None, within: tuple[str, str] | None) -> Array:
    if outcome not in (None, *OUTCOMES):
        raise UsageError(f"There is no outcome {outcome!r}. Outcomes: {', '.join(OUTCOMES)}.")
    (hit, false), status = shown.outcomes(), shown.truth_kinds()
    lost = status != Kind.CORRECT
    masks: dict[str | None, tuple[Array | bool, Array | bool]] = {
        None: (True, True),
        "tp": (False, hit),
        "fp": (False, false),
        "fn": (lost, False),
        "error": (lost, false),
        **{words: (False, shown.found["kind"].to_numpy() == kind) for words, kind in _KINDS.items()},
        Kind.MISS.words: (status == Kind.MISS, False),
    }
    tables = shown.truth, shown.found
    keep = [np.full(len(table), mask) for table, mask in zip(tables, masks[outcome], strict=True)]
    if label is not None:
        keep = [
            mask & (table["label"].to_numpy() == _index(shown, label)) for table, mask in zip(tables, keep, strict=True)
        ]
    if within:
        if within[0] not in DIMENSIONS or within[1] not in (parts := cut(shown, within[0])).names:
            raise UsageError(f"There is no slice {within[1]!r} by {within[0]!r}. Slices go by {', '.join(DIMENSIONS)}.")
        index = parts.names.index(within[1])
        if outcome is None and label is None and parts.images is not None:
            return np.flatnonzero((parts.images == index) & shown.images["boxed"].to_numpy())
        keep = [keep[0] & (parts.truth == index), keep[1] & (parts.found == index)]
    elif outcome is None and label is None:
        return np.flatnonzero(shown.images["boxed"].to_numpy())
    return np.concatenate([table["image"].to_numpy()[mask] for table, mask in zip(tables, keep, strict=True)])


def _index(scores: Scores, name: str) -> int:
    """A class that this run never met gets an index that no box has."""
    return NONE if name == NOTHING else (*scores.classes, name).index(name)
