"""Taking people and places out of an image's copy."""

import io
import re
from collections.abc import Collection, Iterable

import cv2
from PIL import ExifTags, Image

from wildfo.labels import PERSON, generic_class
from wildfo.media.decode import MediaError, Pixels
from wildfo.records import XYWH, ImageRecord, Origin

PRIVATE = "private"
"""The tag of an image that is not to be published, whatever it shows."""
PERSON_CONFIDENCE = 0.1
"""A run's person counts from here, well below any threshold: a missed person costs more than a blurred bush."""
BLUR_MARGIN = 0.15
"""Added to each side of a person's box, as a fraction of its size."""
BLUR_CELLS = 5
"""A blurred region keeps this many colours along its longer side."""

_KEPT_SEGMENTS = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")


def person_boxes(record: ImageRecord) -> list[XYWH]:
    """Where the labels or any run put a person, suppressed boxes included."""
    found = [box for run in record.runs.values() for box in run.boxes if (box.confidence or 1) >= PERSON_CONFIDENCE]
    return [
        box.xywh
        for box in (*(record.boxes or ()), *found)
        if PERSON in (generic_class(box.label), generic_class(box.raw_label or box.label))
    ]


def shows_people(record: ImageRecord, watchers: Collection[str] | None = None) -> bool | None:
    """Whether a person is in the image. None: neither a person nor a run that knows people has looked.

    Args:
        watchers: the runs that have a class for people. By default, all.
    """
    names = [name for label in record.species or () for name in (label.label, label.scientific_name) if name]
    if person_boxes(record) or PERSON in map(generic_class, names):
        return True
    labelled = record.species is not None or (record.boxes is not None and record.origin != Origin.BULK)
    watched = any(not run.error and (watchers is None or name in watchers) for name, run in record.runs.items())
    return False if labelled or watched else None


def blur(pixels: Pixels, boxes: Iterable[XYWH]) -> None:
    """Reduce each box, in place, to a few colours, from which no sharpening brings a face back."""
    height, width = pixels.shape[:2]
    for x, y, w, h in boxes:
        left, top = max(int((x - w * BLUR_MARGIN) * width), 0), max(int((y - h * BLUR_MARGIN) * height), 0)
        right, bottom = int((x + w + w * BLUR_MARGIN) * width) + 1, int((y + h + h * BLUR_MARGIN) * height) + 1
        if (region := pixels[top:bottom, left:right]).size:
            size = region.shape[1::-1]
            cells = [max(round(BLUR_CELLS * side / max(size)), 1) for side in size]
            region[:] = cv2.resize(cv2.resize(region, cells, interpolation=cv2.INTER_AREA), size)


def plain_exif(data: bytes, *, gps: bool) -> bytes:
    """An upright EXIF block with only an image's camera, time and, if asked, position.

    Thumbnails and makers' notes stay behind: they show what was blurred, and can hold coordinates.
    """
    tag, kept = ExifTags.Base, Image.Exif()
    try:
        exif = Image.open(io.BytesIO(data)).getexif()
        kept.update({key: exif[key] for key in (tag.Make, tag.Model, tag.DateTime) if isinstance(exif.get(key), str)})
        if taken := exif.get_ifd(ExifTags.IFD.Exif).get(tag.DateTimeOriginal):
            kept[ExifTags.IFD.Exif] = {tag.DateTimeOriginal: taken}
        if gps and (position := exif.get_ifd(ExifTags.IFD.GPSInfo)):
            kept[ExifTags.IFD.GPSInfo] = {key: position[key] for key in range(1, 5) if key in position}
        return kept.tobytes()
    except Exception:  # Pillow raises many kinds on damaged tags, and the copy is good without them.
        return Image.Exif().tobytes()


def with_only_exif(jpeg: bytes, exif: bytes) -> bytes:
    """A JPEG's pixels, untouched, with the given EXIF block in place of all its metadata and appended images."""
    parts, at = [b"\xff\xd8\xff\xe1", (len(exif) + 2).to_bytes(2), exif], 2
    while match := _MARKER.search(jpeg, at):
        parts.append(jpeg[at : match.start()])  # Compressed pixels, after the start of a scan.
        at, marker = match.start(), jpeg[match.start() + 1]
        if marker == 0xD9:
            return b"".join([*parts, b"\xff\xd9"])
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker < 0xE0 or (marker in _KEPT_SEGMENTS and jpeg.startswith(_KEPT_SEGMENTS[marker], at + 4)):
            parts.append(jpeg[at:end])
        at = end
    raise MediaError("truncated file")
