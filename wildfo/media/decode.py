"""Pixels from image files: upright, in BGR, and decoded at reduced scale where that is enough."""

import io
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wildfo.errors import WildfoError
from wildfo.media.fingerprint import fingerprint

Pixels = NDArray[np.uint8]

MAX_PIXELS = 170_000_000
MAX_FILE_BYTES = 500_000_000

NIGHT_CHROMA = 4.0
"""Infrared frames are grey: their channels differ by less than this on average, out of 255."""
NIGHT_BRIGHTNESS = 35.0
"""A colour frame is dark below this mean, out of 255."""

PILLOW_ERRORS = (OSError, ValueError, Image.DecompressionBombError, ImportError)
"""What `Image.open` raises on a bad file. Ultralytics patches it to then import a HEIF reader, which may be absent."""

_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class MediaError(WildfoError):
    """One file cannot be used. The message is the reason, without the path."""

    damaged = True


class AbsentMediaError(MediaError):
    """The file is not there now. It may be when its drive or card is back."""

    damaged = False


def read_bytes(path: str | Path, expected: str | None = None) -> bytes:
    """A file's content, checked against the fingerprint that it had at import."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise MediaError(f"too large: over {MAX_FILE_BYTES // 1_000_000} MB")
        data = Path(path).read_bytes()
    except FileNotFoundError:
        raise AbsentMediaError("missing file") from None
    except OSError as error:
        raise AbsentMediaError(f"unreadable: {error.strerror}") from None
    if expected and fingerprint(data, len(data)) != expected:
        raise AbsentMediaError("changed since import: another file is at this path")
    return data


def read_image(path: str | Path, long_side: int | None = None, expected: str | None = None) -> Pixels:
    """`decode` of `read_bytes`."""
    return decode(read_bytes(path, expected), long_side)


def decode(data: bytes, long_side: int | None = None) -> Pixels:
    """An image as it is displayed. With `long_side`, a JPEG shrinks by 2, 4 or 8 while it stays at least that long."""
    scale = reduction(max(stored_size(data)), long_side)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _FLAGS[scale if data.startswith(b"\xff\xd8") else 1])
    if pixels is None:
        raise MediaError("unreadable: damaged image data")
    return pixels


def reduction(side: int, wanted: int | None) -> int:
    """The largest of a JPEG decoder's scales that leaves a side at least as long as wanted."""
    return max(scale for scale in _FLAGS if scale == 1 or side >= (wanted or side) * scale)


def stored_size(data: bytes) -> tuple[int, int]:
    """Width and height before EXIF rotation, of a file that is whole and within the limits."""
    if not data:
        raise MediaError("empty file")
    try:
        width, height = _jpeg_size(data) if data.startswith(b"\xff\xd8") else Image.open(io.BytesIO(data)).size
    except PILLOW_ERRORS:
        raise MediaError("unreadable: not an image") from None
    if width * height > MAX_PIXELS:
        raise MediaError(f"too large: over {MAX_PIXELS // 1_000_000} megapixels")
    return width, height


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at, size = 2, (0, 0)
    while (at := data.find(b"\xff", at)) >= 0 and at + 9 < len(data):
        marker = data[at + 1]
        if marker == 0xDA:
            # libjpeg paints the rest of a cut file grey, which a detector would call blank. The end marker cannot
            # occur inside the scan, and is nearly always close to the file's end.
            if data.rfind(b"\xff\xd9", at) < 0:
                break
            return size
        if marker in _JPEG_FRAME_MARKERS:
            size = int.from_bytes(data[at + 7 : at + 9]), int.from_bytes(data[at + 5 : at + 7])
        at += 1 if marker in (0x00, 0xFF) else 2 + int.from_bytes(data[at + 2 : at + 4])
    raise MediaError("truncated file")


def is_night(pixels: Pixels) -> bool:
    """Whether a frame is infrared or dark. The info bars at its top and bottom are left out."""
    height, width = pixels.shape[:2]
    grid = pixels[height // 8 : height - height // 8 : max(height // 24, 1), :: max(width // 32, 1)].astype(np.int16)
    chroma = np.abs(grid[..., 0] - grid[..., 1]).mean() + np.abs(grid[..., 2] - grid[..., 1]).mean()
    return bool(chroma / 2 < NIGHT_CHROMA or grid.mean() < NIGHT_BRIGHTNESS)
