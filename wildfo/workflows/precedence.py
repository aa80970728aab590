"""Whose word counts on where and when a known image was taken: its sample's, or that of a source imported later."""

from datetime import timedelta

from wildfo.media.headers import Header, read_header
from wildfo.records import ImageRecord

SAME_TIME = timedelta(minutes=1)
"""A spreadsheet drops the seconds when it saves a table."""

_ABOUT_PLACE = ("site", "deployment", "location", "captured_at", "sequence")


def new_place(sample: ImageRecord, record: ImageRecord, *, labelled: bool, rename: bool) -> list[str]:
    """The fields about place and time that a sample takes from a record: those it lacks, and those it had wrong."""
    # The file that brings an image's labels knows its place and time better than its folders did.
    trusted = set(_ABOUT_PLACE if labelled else ("site", "deployment") if rename else ())
    # An export that comes back with labels may have rounded coordinates, and times that are corrected already.
    if record.deployment == sample.deployment:
        trusted.discard("location")
    if record.captured_at and sample.captured_at and abs(record.captured_at - sample.captured_at) < SAME_TIME:
        trusted.discard("captured_at")
    return [
        name
        for name in _ABOUT_PLACE
        if getattr(record, name) not in (None, theirs := getattr(sample, name))
        and (theirs is None or (name in trusted and _is_stated(record, name)))
    ]


def _is_stated(record: ImageRecord, name: str) -> bool:
    """Whether a value is the source's own word, and not just what the image or clip says of itself."""
    if name not in Header._fields or not record.fingerprint:
        return True
    return not record.clip and getattr(record, name) != getattr(read_header(record.filepath), name)
