"""Example errors: which to show, and the crop that shows each."""

from dataclasses import dataclass

import cv2
import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.evaluation.error_types import Kind
from wildfo.evaluation.matching import NONE
from wildfo.evaluation.scores import Scores
from wildfo.media.decode import Pixels

CROP_PIXELS = 280
BLURRED_PIXELS = 8
"""Across a crop that might show someone: a wash of colour."""
MARGIN = 0.12
"""Around the boxes, as a share of their size."""
INFO_BAR = 0.08
"""Of the frame's height, at top and bottom, where some cameras print their coordinates. It is never shown."""

_TRUE_BGR, _PREDICTED_BGR = (90, 220, 60), (0, 130, 255)


@dataclass(frozen=True)
class Candidate:
    image: str
    sequence: str | None
    true_slot: int | None
    found_slot: int | None
    caption: str


def candidates(scores: Scores, threshold: float, kind: Kind, most: int) -> list[Candidate]:
    """The most confident errors of a kind, or the largest misses, one for each sequence."""
    shown = scores.above(threshold)
    if kind == Kind.MISS:
        rows = shown.truth.with_row_index("target").filter(shown.truth_kinds() == kind).sort("area", descending=True)
    else:
        # A box that is both loose and misnamed has no true box to be cropped to.
        rows = shown.found.filter(pl.col("kind") == kind.value, (pl.col("target") != NONE) | (kind == Kind.BACKGROUND))
    images = shown.images.select("id", "sequence")[rows["image"]]
    rows = rows.hstack(images).filter(pl.coalesce("sequence", "id").is_first_distinct()).head(most)
    found = []
    for row in rows.iter_rows(named=True):
        true = None if row["target"] == NONE else shown.truth.row(row["target"], named=True)
        said = None if kind == Kind.MISS else f"{shown.classes[row['label']]} {row['confidence']:.2f}"
        caption = f"{shown.classes[true['label']] if true else 'nothing'} → {said or 'nothing'}"
        found.append(
            Candidate(
                row["id"], row["sequence"], true["slot"] if true else None, row["slot"] if said else None, caption
            )
        )
    return found


def crop(pixels: Pixels, true: Array | None, found: Array | None, *, sharp: bool) -> bytes | None:
    """A JPEG of the true box, or else the predicted one, with both drawn. None if it lies in an info bar."""
    subject, size = np.asarray(found if true is None else true), np.array(pixels.shape[1::-1])
    low, high = np.array([0, INFO_BAR]), np.array([1, 1 - INFO_BAR])
    start, end = (
        (np.clip(corner, low, high) * size).round().astype(int)
        for corner in (subject[:2] - MARGIN * subject[2:], subject[:2] + (1 + MARGIN) * subject[2:])
    )
    if (end - start).min() < 4:
        return None
    scale = CROP_PIXELS / (end - start).max()
    shape = np.maximum((end - start) * scale, 1).round().astype(int).tolist()
    blend = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    picture = cv2.resize(pixels[start[1] : end[1], start[0] : end[0]], shape, interpolation=blend)
    if not sharp:
        coarse = cv2.resize(picture, (BLURRED_PIXELS, BLURRED_PIXELS), interpolation=cv2.INTER_AREA)
        picture = cv2.resize(coarse, shape, interpolation=cv2.INTER_CUBIC)
    for box, colour in ((true, _TRUE_BGR), (found, _PREDICTED_BGR)):
        if box is not None:
            corners = np.clip((np.array([box[:2], box[:2] + box[2:]]) * size - start) * scale, 1, np.array(shape) - 2)
            cv2.rectangle(picture, *corners.round().astype(int).tolist(), colour, 2)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
