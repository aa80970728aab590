"""What an import tells its user."""

from collections import Counter
from dataclasses import dataclass, field

from wildfo.display import Block, Result, Table, counted
from wildfo.media.headers import MISSING
from wildfo.records import SPLITS, ImageRecord

NAMED_FILES = 20
"""How many unusable files the summary names."""


@dataclass
class Contents:
    """The images of a source that are now in the dataset, whether or not they were before."""

    images: int = 0
    """Stills, frames, and clips that could not be read."""
    boxes: int = 0
    boxed: int = 0
    blank: int = 0
    with_species: int = 0
    """Images with a label but no box."""
    clips: int = 0
    frames: int = 0
    frames_read: int = 0
    splits: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    """Boxes by run."""
    failures: Counter[str] = field(default_factory=Counter)
    """Images on which a run failed, by run."""
    errors: Counter[str] = field(default_factory=Counter)
    unusable: list[tuple[str, str]] = field(default_factory=list)
    """The first few files that are there but cannot be used, and why."""

    def count(self, record: ImageRecord) -> None:
        self.images += 1
        if record.boxes:
            self.boxed += 1
            self.boxes += len(record.boxes)
        elif record.species:
            self.with_species += 1
        elif record.boxes is not None:
            self.blank += 1
        if record.tags and (split := record.split):
            self.splits[split] += 1
        for run, result in record.runs.items():
            self.predictions[run] += len(result.boxes)
            if result.error:
                self.failures[run] += 1
        if record.media_error:
            self.errors[record.media_error] += 1
            if record.media_error != MISSING and len(self.unusable) < NAMED_FILES:
                self.unusable.append((record.filepath, record.media_error))


@dataclass(frozen=True)
class Imported(Result):
    """What came in, what was left out, and why."""

    dataset: str
    source: str
    format: str
    added: int
    known: int
    """Images of the source that the dataset already had."""
    moved: int
    replaced: int
    labelled: int
    """Known images that got labels."""
    attached: int
    """Known images that got a run's results."""
    contents: Contents
    runs: tuple[str, ...]
    samples: int
    """In the whole dataset, as are the sites, deployments and sequences."""
    sites: int
    deployments: int
    sequences: int
    left_out: dict[str, int]
    notes: dict[str, int]
    clock_warnings: dict[str, str]
    about: tuple[str, ...] = ()

    def display(self) -> list[Block]:
        found = self.contents
        rows = {
            "images already in the dataset": self.known,
            "  found at a new path": self.moved,
            "  given labels": self.labelled,
            "  given results": self.attached,
            "earlier images marked as replaced by a file at their path": self.replaced,
            **{f"images in {split}": found.splits[split] for split in SPLITS},
            "images with boxes": found.boxed,
            "true boxes": found.boxes,
            "confirmed blanks": found.blank,
            "images with a label but no box": found.with_species,
            **{f"boxes of the run {run}": count for run, count in found.predictions.items()},
            **{f"images on which {run} failed": count for run, count in found.failures.items()},
            "clips": found.clips,
            f"frames kept, of {found.frames_read:,}": found.frames,
            **{f"flagged: {error}": count for error, count in found.errors.items()},
            **self.notes,
        }
        holds = [
            (self.samples, "image"),
            (self.sites, "site"),
            (self.deployments, "deployment"),
            (self.sequences, "sequence"),
        ]
        tables = [
            Table("What came in", ("", "count"), [row for row in rows.items() if row[1]]),
            Table("Left out", ("", "count"), list(self.left_out.items())),
            Table("Files that cannot be used", ("file", "why"), found.unusable),
            Table("Clocks to check (see `wildfo clock`)", ("deployment", "why"), list(self.clock_warnings.items())),
        ]
        absent = "Absent images keep their labels. To find them, import again with --media-root."
        return [
            f"Added {counted(self.added, 'image')} to {self.dataset} from {self.source} ({self.format}). "
            f"It holds {', '.join(counted(*each) for each in holds if each[0]) or 'no image'}.",
            *(table for table in tables if table.rows),
            *([absent] if found.errors[MISSING] else []),
            *self.about,
        ]
