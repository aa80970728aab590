"""What an image file says about itself, read from its first and last bytes without decoding a pixel."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from PIL import Image

from wildfo.media.decode import MAX_PIXELS, PILLOW_ERRORS, MediaError, read_bytes, stored_size
from wildfo.media.exif import Exif, read_exif
from wildfo.media.fingerprint import HEAD_BYTES, fingerprint
from wildfo.records import Location

MISSING = "missing file"

TAIL_BYTES = 256
"""A whole file nearly always has its end marker this close to its end. Other files are read in full to make sure."""

SLOW_SECONDS = 0.0003
"""A header that takes longer came from a disk or a network, not from memory."""
PROBED_FILES = 3
READERS = 16

_FRAME_MARKERS = frozenset(b"\xc0\xc1\xc2")  # Rarer kinds of JPEG go the slow way.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Header(NamedTuple):
    """A file with an `error` still has whatever could be read from it."""

    width: int | None = None
    """As displayed, after EXIF rotation."""
    height: int | None = None
    orientation: int = 1
    """EXIF's, from 1 to 8."""
    captured_at: datetime | None = None
    location: Location | None = None
    fingerprint: str | None = None
    error: str | None = None


def read_header(path: str | Path) -> Header:
    """An image's header. It never raises: a missing, empty, truncated or foreign file gives an `error`."""
    try:
        file = os.open(path, _READ_FLAGS)
        try:
            size, head = os.fstat(file).st_size, os.read(file, HEAD_BYTES)
            sides, exif, error = _jpeg(path, file, head, size) if head[:2] == b"\xff\xd8" else _other(path, size)
        finally:
            os.close(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Header(error=MISSING)
    except OSError as failure:
        return Header(error=f"unreadable: {failure.strerror}")
    width, height = sides[::-1] if exif.orientation > 4 else sides
    return Header(width or None, height or None, *exif, fingerprint(head, size), error)


def read_headers(paths: Sequence[str]) -> list[Header]:
    """Several headers. Threads hide a slow drive's waits, but only get in each other's way on a fast one."""
    headers: list[Header] = []
    for path in paths[:PROBED_FILES]:
        start = perf_counter()
        headers.append(read_header(path))
        if perf_counter() - start < SLOW_SECONDS:
            return headers + list(map(read_header, paths[len(headers) :]))
    with ThreadPoolExecutor(READERS) as pool:
        return headers + list(pool.map(read_header, paths[len(headers) :]))


def read_fingerprint(path: str | Path) -> str | None:
    """Any file's fingerprint, or None if it cannot be read."""
    try:
        with os.fdopen(os.open(path, _READ_FLAGS), "rb") as file:
            return fingerprint(file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size)
    except (OSError, ValueError):
        return None


def _read(file: int, at: int, count: int) -> bytes:
    os.lseek(file, at, os.SEEK_SET)
    return os.read(file, count)


def _jpeg(path: str | Path, file: int, head: bytes, size: int) -> tuple[tuple[int, int], Exif, str | None]:
    at, exif, sides = 2, None, (0, 0)
    # Some cameras put 250 kB of their own segments before the frame's size. Those are stepped over, not read.
    while len(start := head[at : at + 10] if at + 10 <= len(head) else _read(file, at, 10)) == 10 and start[0] == 0xFF:
        marker, end = start[1], at + 2 + (start[2] << 8 | start[3])
        if marker in _FRAME_MARKERS:
            sides = start[7] << 8 | start[8], start[5] << 8 | start[6]
            break
        if marker == 0xE1 and exif is None and start[4:9] == b"Exif\0":
            exif = read_exif(head[at + 10 : end] if end <= len(head) else _read(file, at + 10, max(end - at - 10, 0)))
        at = at + 1 if marker == 0xFF else end
    tail = head[-TAIL_BYTES:] if size == len(head) else _read(file, max(size - TAIL_BYTES, 0), TAIL_BYTES)
    if 0 < sides[0] * sides[1] <= MAX_PIXELS and at < size - TAIL_BYTES and b"\xff\xd9" in tail:
        return sides, exif or Exif(), None
    try:
        return stored_size(read_bytes(path)), exif or Exif(), None
    except MediaError as error:
        return sides, exif or Exif(), str(error)


def _other(path: str | Path, size: int) -> tuple[tuple[int, int], Exif, str | None]:
    if not size:
        return (0, 0), Exif(), "empty file"
    try:
        with Path(path).open("rb") as file, Image.open(file) as image:
            # Pillow gives a TIFF's size already turned, and a TIFF is its own EXIF block.
            file.seek(0)
            tiff = image.format == "TIFF"
            exif = read_exif(file.read(HEAD_BYTES) if tiff else image.info.get("exif", b"").removeprefix(b"Exif\0\0"))
            file.seek(max(size - TAIL_BYTES, 0))
            cut = image.format == "PNG" and b"IEND" not in file.read() and b"IEND" not in read_bytes(path)
            sides = image.size[::-1] if tiff and exif.orientation > 4 else image.size
            return sides, exif, "truncated file" if cut else None
    except Image.DecompressionBombError:
        return (0, 0), Exif(), f"too large: over {MAX_PIXELS // 1_000_000} megapixels"
    except (*PILLOW_ERRORS, MediaError):
        return (0, 0), Exif(), "unreadable: not an image"
