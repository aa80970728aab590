"""Boxes from other conventions into wildfo's: fractions of the displayed frame."""

from collections import Counter
from math import isfinite

from wildfo.media.headers import read_header
from wildfo.records import XYWH, ImageRecord

EDGE_SLACK = 0.01
"""A box may pass the frame's edge by this fraction through rounding alone."""
MAX_FRACTION = 1.5
"""A larger coordinate is in pixels."""
MAX_REACH = 3.0
"""A box that reaches this many frames away is in other units, such as pixels or percent."""

BAD_BOX = "boxes without area, outside their image or in other units"
NO_SIZE = "boxes in pixels whose image is missing and has no stated size"


def framed(x: float, y: float, width: float, height: float, notes: Counter[str]) -> XYWH | None:
    """A box cut to the frame, or None if nothing of it is left or it cannot be a box."""
    right, bottom = x + width, y + height
    if x >= 0 and y >= 0 and right <= 1 and bottom <= 1:
        return (x, y, width, height) if width > 0 and height > 0 else None
    overshoot = max(-x, -y, right - 1, bottom - 1)
    x, y = max(x, 0.0), max(y, 0.0)
    width, height = min(right, 1.0) - x, min(bottom, 1.0) - y
    if not (isfinite(right + bottom) and width > 0 and height > 0 and overshoot < MAX_REACH - 1):
        return None
    if overshoot > EDGE_SLACK:
        notes["boxes cut to their image's edge"] += 1
    return x, y, width, height


def turned(box: XYWH, orientation: int) -> XYWH:
    """A box on the stored pixels, as it lies once the EXIF orientation (1 to 8) is applied."""
    x, y, width, height = box
    if orientation >= 5:
        x, y, width, height = y, x, height, width
    if orientation in (2, 3, 6, 7):
        x = max(1 - x - width, 0.0)
    if orientation in (3, 4, 7, 8):
        y = max(1 - y - height, 0.0)
    return x, y, width, height


def size_of(record: ImageRecord, convention: str | None) -> tuple[int, int] | None:
    """The frame that a source's pixel boxes refer to: the size that it states, or else the file's."""
    if record.width and record.height:
        return record.width, record.height
    header = read_header(record.filepath)
    if not (header.width and header.height):
        return None
    swapped = convention == "stored" and header.orientation >= 5
    return (header.height, header.width) if swapped else (header.width, header.height)


def fractions(pixels: XYWH, size: tuple[int, int]) -> XYWH:
    return pixels[0] / size[0], pixels[1] / size[1], pixels[2] / size[0], pixels[3] / size[1]
