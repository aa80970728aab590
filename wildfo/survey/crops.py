"""The pixels behind a group of repeats: how alike they are, and a sheet to review them on."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from wildfo import files
from wildfo.media.decode import MediaError, Pixels, read_image
from wildfo.records import XYWH

SAMPLES = 8
"""Sequences looked at per group."""
CROP_PX = 128
MAX_SHEET_GROUPS = 200

_COMPARED_PX = 48
_CAPTION_PX = 26
_CONTEXT = 1.25


def crop(path: str, fingerprint: str | None, xywh: XYWH, *, context: bool = False) -> Pixels | None:
    """A box's content stretched to a square or, with `context`, outlined in its surroundings. None if unreadable."""
    try:
        pixels = read_image(path, round(CROP_PX / max(*xywh[2:], 1e-3)), fingerprint)
    except MediaError:
        return None
    corner, size = np.reshape(xywh, (2, 2)) * pixels.shape[1::-1]
    shown = np.full(2, size.max() * _CONTEXT) if context else size
    part = cv2.getRectSubPix(pixels, np.maximum(shown.round(), 1).astype(int).tolist(), (corner + size / 2).tolist())
    part = cv2.resize(part, (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA)
    if context:
        start, end = (CROP_PX / 2 * (1 + np.outer((-1, 1), size / shown))).astype(int).tolist()
        cv2.rectangle(part, start, end, (0, 220, 255))
    return part


def sameness(crops: Sequence[Pixels]) -> float | None:
    """From 0 to 1: the mean correlation between the crops' fine detail, which outlasts changes of light."""
    if len(crops) < 2:
        return None
    details = []
    for pixels in crops:
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
        grey = cv2.resize(grey, (_COMPARED_PX, _COMPARED_PX), interpolation=cv2.INTER_AREA)
        detail = (grey - cv2.GaussianBlur(grey, (0, 0), _COMPARED_PX / 16)).ravel()
        details.append(detail / (np.linalg.norm(detail) + 1e-3))
    stack = np.array(details)
    return float((stack @ stack.T)[np.triu_indices(len(crops), 1)].mean().clip(0, 1))


def write_sheet(path: Path, rows: Sequence[tuple[str, Sequence[Pixels]]]) -> None:
    """One captioned row of crops per group, as a JPEG."""
    sheet = np.full((max(len(rows), 1), _CAPTION_PX + CROP_PX, SAMPLES * CROP_PX, 3), 24, np.uint8)
    for row, (caption, crops) in zip(sheet, rows, strict=False):
        cv2.putText(row, caption, (6, _CAPTION_PX - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (240, 240, 240), 1, cv2.LINE_AA)
        for column, pixels in enumerate(crops):
            row[_CAPTION_PX:, column * CROP_PX : (column + 1) * CROP_PX] = pixels
    with files.new_file(path) as aside:
        aside.write_bytes(cv2.imencode(".jpg", np.vstack(list(sheet)))[1].tobytes())
