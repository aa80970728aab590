"""What every reader takes and gives."""

import codecs
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from wildfo.errors import UsageError
from wildfo.formats.geometry import turned
from wildfo.records import Box, Deployment, ImageRecord, RunInfo

DISPLAYED, STORED = ORIENTATIONS = ("displayed", "stored")


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say about itself."""

    media_root: Path | None = None
    """The folder that the file's image paths start from. By default it is looked for beside the file."""
    run: str | None = None
    """The name of the run that the file's detections become, labels included. It is used as given."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For tables: the header of the column that holds a role, as in `{"species": "Art"}`."""
    day_first: bool | None = None
    """How to read 01/02/2024. By default the file's other dates must settle it."""
    orientation: str | None = None
    """Whether boxes were drawn on the image as `displayed` (after EXIF rotation) or on its `stored` pixels.

    By default the size that the file states for an image decides, and without one it is `displayed`.
    """
    encoding: str = "utf-8-sig"
    """Of tables and other plain text."""

    def __post_init__(self) -> None:
        if self.orientation not in (None, *ORIENTATIONS):
            raise UsageError(f"The orientation is {DISPLAYED} or {STORED}, not {self.orientation!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise UsageError(f"{self.encoding!r} is not an encoding. Usual ones: utf-8, cp1252, utf-16.") from None
        if self.media_root is not None and not Path(self.media_root).is_dir():
            raise UsageError(f"The media root {self.media_root} is not a folder.")


@dataclass
class Source:
    """A file's content. `images` is read once; all else is known beforehand, but for the two counters."""

    format: str
    images: Iterable[ImageRecord] = ()
    """Each with `filepath`, `source_root` and `relative_path`, whether or not the file exists."""
    total: int | None = None
    """How many images to expect."""
    deployments: list[Deployment] = field(default_factory=list)
    runs: list[RunInfo] = field(default_factory=list)
    """The runs that the images' `runs` name."""
    classes: tuple[str, ...] = ()
    """Of the ground truth, in the source's order."""
    attach: bool = False
    """The file holds results for images that a dataset may already have. `relative_path` is then the path as the
    file has it, with forward slashes, and `filepath` only a guess."""
    left_out: Counter[str] = field(default_factory=Counter)
    """By what and why, as a plural phrase: 'boxes without area'."""
    notes: Counter[str] = field(default_factory=Counter)
    """What came in, but not as it stood: 'boxes cut to the image's edge'."""
    orientation: str | None = None
    _examples: dict[str, str] = field(default_factory=dict)

    def leave_out(self, what: str, example: str) -> None:
        """Count something as left out, under a phrase that names the first of its kind."""
        self.left_out[f"{what}, such as {self._examples.setdefault(what, example[:200])}"] += 1

    def upright(self, record: ImageRecord, orientation: int, width: int, height: int) -> None:
        """Move a record's boxes into the displayed frame, given its file's EXIF orientation and displayed size.

        Call it before replacing the record's `width` and `height`, which are what the source stated.
        """
        if not 2 <= orientation <= 8 or not (record.boxes or any(run.boxes for run in record.runs.values())):
            return
        convention = self.orientation
        if convention is None and orientation >= 5 and record.width and record.height and width != height:
            convention = DISPLAYED if (record.width > record.height) == (width > height) else STORED
        if convention is None:
            self.notes["rotated images whose boxes were taken as displayed (see --orientation)"] += 1
        if convention != STORED:
            return

        def turn(boxes: Iterable[Box]) -> list[Box]:
            return [replace(box, xywh=turned(box.xywh, orientation)) for box in boxes]

        record.boxes = record.boxes and turn(record.boxes)
        record.runs = {name: replace(run, boxes=tuple(turn(run.boxes))) for name, run in record.runs.items()}
        self.notes["rotated images whose boxes were turned with them"] += 1
