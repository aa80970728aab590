"""Which camera wrote a card, as far as EXIF says. It takes Pillow's slow reader, so only a few files are asked."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import ExifTags, Image

from wildfo.media.decode import PILLOW_ERRORS

_RECONYX_SERIALS = {
    b"\x01\xf1": (0x2A, 30, "utf-16-le"),
    b"RECONYXH2\0": (0x7E, 30, "utf-16-le"),
    b"RECONYXUF\0": (0x4B, 15, "ascii"),
}
"""By how the maker note of a HyperFire, HyperFire 2 and UltraFire starts: the offset, bytes and encoding."""


class Maker(NamedTuple):
    """What is not known is empty."""

    make: str = ""
    model: str = ""
    serial: str = ""

    def differs(self, other: "Maker") -> bool:
        return any(ours and theirs and ours != theirs for ours, theirs in zip(self, other, strict=True))


def read_maker(paths: Sequence[str]) -> Maker:
    """What the first, the middle and the last of a card's images agree on."""
    asked = {paths[0], paths[len(paths) // 2], paths[-1]} if paths else ()
    return Maker(*(said[0] if len(set(said)) == 1 else "" for said in zip(*map(_maker, asked), strict=True)))


def _maker(path: str) -> Maker:
    try:
        with Image.open(path) as image:
            main = image.getexif()
            photo = main.get_ifd(ExifTags.IFD.Exif)
    except PILLOW_ERRORS:
        return Maker()
    serial, note = photo.get(ExifTags.Base.BodySerialNumber), photo.get(ExifTags.Base.MakerNote)
    for start, (at, size, encoding) in _RECONYX_SERIALS.items():
        if isinstance(note, bytes) and note.startswith(start):
            serial = note[at : at + size].decode(encoding, "replace")
    texts = main.get(ExifTags.Base.Make), main.get(ExifTags.Base.Model), serial
    return Maker(*(text.partition("\0")[0].strip() if isinstance(text, str) else "" for text in texts))
