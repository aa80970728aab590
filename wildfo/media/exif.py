"""The three facts that an import needs from EXIF: orientation, time and place.

Pillow's reader decodes every tag, which takes longer than the whole rest of an image's import. A test holds the two
equal.
"""

import re
from datetime import datetime
from struct import Struct, error, unpack_from
from typing import NamedTuple

from wildfo.records import Location

_ORIENTATION, _MODIFIED, _EXIF_IFD, _GPS_IFD, _TAKEN, _DIGITISED = 0x0112, 0x0132, 0x8769, 0x8825, 0x9003, 0x9004
_ENTRY = {"<": Struct("<H6xI"), ">": Struct(">H6xI")}
_TIME = re.compile(rb"\s*(\d{4})\D(\d\d)\D(\d\d)\D+(\d\d?)\D(\d\d)\D(\d\d)")


class Exif(NamedTuple):
    orientation: int = 1
    captured_at: datetime | None = None
    location: Location | None = None


def read_exif(tiff: bytes) -> Exif:
    """From an EXIF block, starting at its byte-order mark. What is damaged or impossible counts as absent."""
    order = "<" if tiff.startswith(b"II") else ">"
    main = _directory(tiff, order, int.from_bytes(tiff[4:8], "little" if order == "<" else "big"))
    photo = _directory(tiff, order, main.get(_EXIF_IFD))
    # A short value fills the first two of its entry's four bytes.
    orientation = main.get(_ORIENTATION, 0) & 0xFFFF if order == "<" else main.get(_ORIENTATION, 0) >> 16
    return Exif(
        orientation if 1 <= orientation <= 8 else 1,
        _time(tiff, photo.get(_TAKEN)) or _time(tiff, photo.get(_DIGITISED)) or _time(tiff, main.get(_MODIFIED)),
        _location(tiff, order, _directory(tiff, order, main[_GPS_IFD])) if _GPS_IFD in main else None,
    )


def _directory(tiff: bytes, order: str, at: int | None) -> dict[int, int]:
    """Each tag's four value bytes as a number: the value itself, or where it lies."""
    if not at or at + 2 > len(tiff):
        return {}
    count = min(unpack_from(f"{order}H", tiff, at)[0], (len(tiff) - at - 2) // 12)
    return dict(_ENTRY[order].iter_unpack(tiff[at + 2 : at + 2 + 12 * count]))


def _time(tiff: bytes, at: int | None) -> datetime | None:
    if not at or not (match := _TIME.match(tiff, at)):
        return None
    try:
        return datetime(*map(int, match.groups()))  # type: ignore[arg-type]
    except ValueError:  # An unset clock writes zeros.
        return None


def _location(tiff: bytes, order: str, gps: dict[int, int]) -> Location | None:
    def degrees(side: int, negative: bytes) -> float:
        parts = unpack_from(f"{order}6I", tiff, gps[side + 1])
        value = sum(parts[2 * step] / parts[2 * step + 1] / 60**step for step in range(3) if parts[2 * step])
        return -value if negative in gps[side].to_bytes(4) else value

    try:
        latitude, longitude = degrees(1, b"S"), degrees(3, b"W")
    except (KeyError, ZeroDivisionError, error):
        return None
    # A camera without a fix writes 0, 0.
    known = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return Location(latitude, longitude) if known else None
