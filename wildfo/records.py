"""Camera-trap data as plain rows: what formats read and write, and what the store keeps."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

TRUTH = "ground_truth"
SPLITS = ("train", "val", "test")
HELD_OUT = ("val", "test")

CONFIDENCE_FLOOR = 0.01
"""Predicted boxes are stored down to this confidence, so that AP sees the whole curve."""
DEFAULT_THRESHOLD = 0.25
"""The confidence from which a run's box counts as a detection."""

# Reasons in a predicted box's `suppressed`.
REPEAT = "repeat"
IGNORE_ZONE = "ignore zone"
OUT_OF_RANGE = "out of range"

XYWH = tuple[float, float, float, float]
"""Left, top, width and height, as fractions of the frame as displayed (after EXIF rotation)."""


class Origin(StrEnum):
    """Who stands behind a label or a confirmed blank. A label without one was made in FiftyOne, by a person."""

    IMPORTED = "imported"
    PERSON = "person"
    ACCEPTED = "accepted"
    """A run's box that a person looked at and accepted."""
    BULK = "bulk"
    """A run's box accepted unseen. It never counts as checked."""


class Location(NamedTuple):
    latitude: float
    longitude: float


@dataclass(frozen=True, slots=True)
class Box:
    """A true box (with an origin) or a predicted one (with a confidence)."""

    label: str
    xywh: XYWH
    confidence: float | None = None
    origin: Origin | None = None
    crowd: bool = False
    suppressed: tuple[str, ...] = ()
    raw_label: str | None = None
    """What the detector said, where a later step changed `label`."""
    raw_confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Species:
    """A label without a box."""

    label: str
    level: str = "image"
    """`image`, or `sequence` when the animal may not be in this very frame."""
    count: int | None = None
    scientific_name: str | None = None
    sex: str | None = None
    life_stage: str | None = None
    behaviour: str | None = None
    origin: Origin | None = None


@dataclass(frozen=True, slots=True)
class Prediction:
    """What one run made of one image: boxes (none when it found nothing), or why it failed."""

    boxes: tuple[Box, ...] = ()
    error: str | None = None


@dataclass(slots=True)
class ImageRecord:
    """One image, or one frame of a video. Readers fill in what they know and the import adds the rest."""

    filepath: str
    """Absolute."""
    source_root: str | None = None
    relative_path: str | None = None
    """Below `source_root`, with forward slashes."""
    width: int | None = None
    height: int | None = None
    fingerprint: str | None = None
    media_error: str | None = None
    """Why the file is missing, unreadable or replaced. Steps that need pixels leave such images out."""
    site: str | None = None
    deployment: str | None = None
    location: Location | None = None
    captured_at: datetime | None = None
    """The camera's wall clock, without a zone."""
    sequence: str | None = None
    clip: str | None = None
    clip_time: float | None = None
    """Seconds into `clip`."""
    night: bool | None = None
    tags: list[str] = field(default_factory=list)
    boxes: list[Box] | None = None
    """The ground truth. None: nobody has boxed this image. Empty: confirmed blank."""
    origin: Origin | None = None
    """Who confirmed that `boxes` is complete, or blank."""
    species: list[Species] | None = None
    """None: no such label. Empty: its sequence was labelled as holding nothing."""
    runs: dict[str, Prediction] = field(default_factory=dict)
    """A run that is absent has not processed this image."""
    id: str | None = None
    """The sample's id, once stored."""

    @property
    def split(self) -> str | None:
        """The split tag. A held-out tag wins over `train`."""
        return next((split for split in reversed(SPLITS) if split in self.tags), None)


@dataclass(frozen=True)
class Deployment:
    """One camera's stay at one site. Times are the camera's wall clock, after correction."""

    name: str
    site: str | None = None
    location: Location | None = None
    start: datetime | None = None
    end: datetime | None = None
    inferred: bool = False
    """The dates are those of the first and last photo."""
    outages: tuple[tuple[datetime, datetime], ...] = ()
    utc_offset: timedelta | None = None
    clock_correction: timedelta = timedelta()
    """Already added to every `captured_at` of this deployment."""
    clock_warning: str | None = None
    ignore_zones: tuple[tuple[tuple[float, float], ...], ...] = ()
    """Polygons of (x, y) fractions of the frame."""


@dataclass(frozen=True)
class RunInfo:
    """Where the boxes in a run's field came from."""

    name: str
    classes: tuple[str, ...] = ()
    threshold: float = DEFAULT_THRESHOLD
    model: str | None = None
    """The model as the user named it, or the file that the run was imported from."""
    weights_hash: str | None = None
    input_size: int | None = None
    backend: str | None = None
    precision: str | None = None
    parameters: int | None = None
    size_bytes: int | None = None
    images: int = 0
    seconds: float = 0.0
    """Wall time spent on `images`. Models that ran together share theirs by the time that each network took."""
    options: dict[str, Any] = field(default_factory=dict)
    """Other settings that change the boxes."""
    trained_on: dict[str, Any] | None = None
    """What the checkpoint recorded about its training data."""
