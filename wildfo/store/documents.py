"""Records to and from the documents that FiftyOne stores. Tests hold these equal to FiftyOne's own."""

import mimetypes
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from random import random

from bson import ObjectId

from wildfo.records import TRUTH, Box, ImageRecord, Location, Origin, Prediction, Species
from wildfo.store.selection import Document

NO_LABEL = "(no label)"
NO_BOX = (0.0, 0.0, 0.0, 0.0)

PLAIN_FIELDS = (
    *("filepath", "tags", "source_root", "relative_path", "fingerprint", "media_error"),
    *("site", "deployment", "captured_at", "sequence", "clip", "clip_time", "night"),
)
"""Stored under the name and with the value that they have in an ImageRecord."""
UNBOXED_FIELDS = (*PLAIN_FIELDS, "metadata.width", "metadata.height", "location.point", "species")
"""All of a record but its ground truth and runs."""

_BOX_FIELDS = ("label", "bounding_box", "confidence", "origin", "iscrowd", "suppressed", "raw_label", "raw_confidence")
_SPECIES_FIELDS = [field.name for field in fields(Species)]
_ORIGINS = {origin.value: origin for origin in Origin}


def now() -> datetime:
    """The time as FiftyOne stores it: UTC without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def error_field(run: str) -> str:
    return f"{run}_error"


def detections(boxes: Iterable[Box], origin: Origin | None = None) -> Document:
    """A Detections field. `origin` is for ground truth, and for each of its boxes that has none."""
    document: Document = {"_cls": "Detections", "detections": [detection(box, origin) for box in boxes]}
    if origin:
        document["origin"] = origin.value
    return document


def detection(box: Box, origin: Origin | None = None) -> Document:
    document: Document = {
        "_id": ObjectId(),
        "_cls": "Detection",
        "attributes": {},
        "tags": [],
        "label": box.label,
        "bounding_box": list(map(float, box.xywh)),
    }
    if box.confidence is not None:
        document["confidence"] = float(box.confidence)
    if origin := box.origin or origin:
        document["origin"] = origin.value
    if box.crowd:
        document["iscrowd"] = 1
    if box.suppressed:
        document["suppressed"] = list(box.suppressed)
    if box.raw_label is not None:
        document["raw_label"] = box.raw_label
    if box.raw_confidence is not None:
        document["raw_confidence"] = box.raw_confidence
    return document


def classifications(labels: Iterable[Species]) -> Document:
    return {
        "_cls": "Classifications",
        "classifications": [
            {"_id": ObjectId(), "_cls": "Classification", "tags": []}
            | {name: value for name in _SPECIES_FIELDS if (value := getattr(label, name)) is not None}
            for label in labels
        ],
    }


def geolocation(location: Location) -> Document:
    point = {"type": "Point", "coordinates": [location.longitude, location.latitude]}
    return {"_id": ObjectId(), "_cls": "GeoLocation", "tags": [], "point": point}


def metadata(record: ImageRecord) -> Document:
    document = {"_cls": "ImageMetadata", "width": record.width, "height": record.height}
    document["mime_type"] = _mime_type(record.filepath.rpartition(".")[2])
    if record.fingerprint:
        document["size_bytes"] = int(record.fingerprint.partition("-")[0], 16)
    return document


@cache
def _mime_type(extension: str) -> str | None:
    return mimetypes.guess_type(f"file.{extension}")[0]


def prediction(run: str, outcome: Prediction) -> Document:
    """A run's two fields. A failure never looks like 'nothing found'."""
    return {run: None if outcome.error else detections(outcome.boxes), error_field(run): outcome.error}


def values_of(record: ImageRecord) -> Document:
    """The stored values of everything that a record knows."""
    document = {name: value for name in PLAIN_FIELDS if (value := getattr(record, name)) is not None}
    if record.width and record.height:
        document["metadata"] = metadata(record)
    if record.location:
        document["location"] = geolocation(record.location)
    if record.boxes is not None:
        document[TRUTH] = detections(record.boxes, record.origin or Origin.IMPORTED)
    if record.species is not None:
        document["species"] = classifications(record.species)
    for run, outcome in record.runs.items():
        document |= prediction(run, outcome)
    return document


def sample(record: ImageRecord, dataset_id: ObjectId, created: datetime) -> Document:
    return {
        "_id": ObjectId(),
        **values_of(record),
        "_media_type": "image",
        "_rand": 0.999 + 0.001 * random(),
        "_dataset_id": dataset_id,
        "created_at": created,
        "last_modified_at": created,
    }


def origin_of(label: Document) -> Origin:
    """FiftyOne's own editor writes no origin: such a label is a person's."""
    return _ORIGINS.get(label.get("origin", ""), Origin.PERSON)


def sides_of(box: Document) -> Sequence[float]:
    """FiftyOne stores a box with any number of sides. One that has not four has no area."""
    return sides if len(sides := box.get("bounding_box") or ()) == len(NO_BOX) else NO_BOX


def to_box(document: Document, *, truth: bool) -> Box:
    return Box(
        label=document.get("label") or NO_LABEL,
        xywh=tuple(sides_of(document)),  # type: ignore[arg-type]
        confidence=document.get("confidence"),
        origin=origin_of(document) if truth else None,
        crowd=bool(document.get("iscrowd")),
        suppressed=tuple(document.get("suppressed") or ()),
        raw_label=document.get("raw_label"),
        raw_confidence=document.get("raw_confidence"),
    )


def to_location(document: Document) -> Location | None:
    point = (document.get("location") or {}).get("point")
    return Location(*reversed(point["coordinates"])) if point else None


def to_species(document: Document) -> list[Species] | None:
    if (stored := document.get("species")) is None:
        return None
    return list(map(_to_label, stored.get("classifications") or ()))


def _to_label(label: Document) -> Species:
    known: Document = {name: value for name in _SPECIES_FIELDS if (value := label.get(name)) is not None}
    known.update(label=label.get("label") or NO_LABEL, origin=origin_of(label))
    return Species(**known)


def record_projection(runs: Sequence[str]) -> dict[str, int]:
    """What `to_record` reads. The boxes' ids and evaluation marks would double the time to decode a sample."""
    boxes = [f"{field}.detections.{name}" for field in (TRUTH, *runs) for name in _BOX_FIELDS]
    return dict.fromkeys([*UNBOXED_FIELDS, f"{TRUTH}.origin", *boxes, *map(error_field, runs)], 1)


def to_record(document: Document, runs: Sequence[str] = ()) -> ImageRecord:
    size = document.get("metadata") or {}
    record = ImageRecord(
        **{name: value for name in PLAIN_FIELDS if (value := document.get(name)) is not None},
        id=str(document["_id"]),
        width=size.get("width"),
        height=size.get("height"),
        location=to_location(document),
        species=to_species(document),
    )
    if (truth := document.get(TRUTH)) is not None:
        record.boxes = [to_box(box, truth=True) for box in truth.get("detections") or ()]
        record.origin = origin_of(truth)
    for run in runs:
        if (found := document.get(run)) is not None:
            record.runs[run] = Prediction(tuple(to_box(box, truth=False) for box in found.get("detections") or ()))
        elif error := document.get(error_field(run)):
            record.runs[run] = Prediction(error=error)
    return record
