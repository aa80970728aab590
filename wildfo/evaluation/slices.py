"""Where a run fails: its figures by site, light, size, crowding, overlap and training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.evaluation.curves import average_precisions, mean_of_known, share
from wildfo.evaluation.matching import NONE
from wildfo.evaluation.scores import Scores

# Each band's name, and where it starts. Sizes are COCO's 32 and 96 pixels, as shares of its 640 x 480 frame.
SIZES = {"small (under 0.3% of the frame)": 0, "medium": 0.003, "large (from 3% of the frame)": 0.03}
CROWDING = {"blank": 0, "1 box": 1, "2 to 4 boxes": 2, "5 or more boxes": 5}
OVERLAPS = {"apart": 0, "touching": 0.01, "overlapping (IoU from 0.2)": 0.2}
UNKNOWN = "(unknown)"


@dataclass(frozen=True)
class Slice:
    images: int
    boxes: int
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    map50: float


@dataclass(frozen=True)
class Cut:
    """The slice of each box, as an index into `names`."""

    names: list[str]
    truth: Array
    found: Array
    images: Array | None = None
    """The slice of each image, where whole images are sliced."""


def cut(scores: Scores, dimension: str) -> Cut:
    return DIMENSIONS[dimension](scores)


def slice_aps(scores: Scores) -> dict[str, Array]:
    """The mAP50 of each slice, for the dimensions along which these images differ."""
    hit, false = scores.outcomes()
    counted, classes, result = hit | false, len(scores.classes), {}
    label, true_label = scores.found["label"].to_numpy(), scores.truth["label"].to_numpy()
    for dimension in DIMENSIONS:
        parts = cut(scores, dimension)
        if np.count_nonzero(_images(scores, parts)) > 1:
            group = (parts.truth * classes + true_label)[scores.wanted()]
            totals = np.bincount(group, minlength=len(parts.names) * classes)
            ap = average_precisions((parts.found * classes + label)[counted], hit[counted], totals)
            result[dimension] = mean_of_known(ap.reshape(-1, classes))
    return result


def slices(shown: Scores, aps: Mapping[str, Array]) -> dict[str, dict[str, Slice]]:
    """From the scores above a threshold, and `slice_aps` of all of them."""
    result = {}
    for dimension, map50 in aps.items():
        parts = cut(shown, dimension)
        boxes = np.bincount(parts.truth[shown.wanted()], minlength=len(parts.names))
        tp, fp = (np.bincount(parts.found[mask], minlength=len(parts.names)) for mask in shown.outcomes())
        columns = (_images(shown, parts), boxes, tp, fp, boxes - tp, share(tp, tp + fp), share(tp, boxes), map50)
        rows = zip(parts.names, *(column.tolist() for column in columns), strict=True)
        result[dimension] = {name: part for name, *row in rows if (part := Slice(*row)).images or part.fp}
    return result


def _images(scores: Scores, parts: Cut) -> Array:
    """How many each slice has. Where boxes are sliced, an image can be in several."""
    if parts.images is not None:
        return np.bincount(parts.images[scores.images["boxed"].to_numpy()], minlength=len(parts.names))
    present = np.zeros((len(parts.names), len(scores.images)), dtype=bool)
    present[parts.truth, scores.truth["image"].to_numpy()] = True
    return present.sum(axis=1)


def _of_images(scores: Scores, names: list[str], images: Array) -> Cut:
    return Cut(names, images[scores.truth["image"].to_numpy()], images[scores.found["image"].to_numpy()], images)


def _by_column(scores: Scores, values: pl.Series) -> Cut:
    values = values.fill_null(UNKNOWN)
    return _of_images(scores, values.unique().sort().to_list(), values.rank("dense").to_numpy().astype(np.int32) - 1)


def _by_flag(scores: Scores, column: str, yes: str, no: str) -> Cut:
    return _by_column(scores, scores.images[column].replace_strict({True: yes, False: no}, return_dtype=pl.String))


def _band(values: Array, bands: dict[str, float] | dict[str, int]) -> Array:
    return np.array([values >= start for start in list(bands.values())[1:]]).sum(axis=0, dtype=np.int32)


def _of_boxes(scores: Scores, column: str, bands: dict[str, float], own: Array) -> Cut:
    """A prediction goes with the true box that it is on, or else by its own value."""
    truth, target = _band(scores.truth[column].to_numpy(), bands), scores.found["target"].to_numpy()
    return Cut(list(bands), truth, np.where(target == NONE, _band(own, bands), np.append(truth, np.int32(0))[target]))


def _by_crowding(scores: Scores) -> Cut:
    counts = np.bincount(scores.truth["image"].to_numpy(), minlength=len(scores.images))
    return _of_images(scores, list(CROWDING), _band(counts, CROWDING))


DIMENSIONS: dict[str, Callable[[Scores], Cut]] = {
    "site": lambda scores: _by_column(scores, scores.images["site"]),
    "light": lambda scores: _by_flag(scores, "night", "night", "day"),
    "size": lambda scores: _of_boxes(scores, "area", SIZES, scores.found["area"].to_numpy()),
    "crowding": _by_crowding,
    "overlap": lambda scores: _of_boxes(scores, "overlap", OVERLAPS, np.zeros(len(scores.found))),
    "training": lambda scores: _by_flag(scores, "seen", "sites seen in training", "unseen sites"),
}
