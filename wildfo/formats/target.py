"""What every writer takes."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wildfo.records import Deployment, ImageRecord, Location, RunInfo


@dataclass(frozen=True)
class PublishOptions:
    """How to write an export in one of the field's formats."""

    runs: tuple[str, ...] = ()
    """Runs to write, marked as machine-made. By default all; MegaDetector JSON takes one, Pascal VOC none."""
    conf: float | None = None
    """The confidence from which a run's boxes are written. By default its threshold; for MegaDetector JSON, all."""
    media: str | None = None
    """`copy`, `link` or `none`. By default COCO, VOC and Camtrap DP copy; CSV and MegaDetector JSON hold no images."""
    blur_people: bool = False
    strip_gps: bool = False
    precision: float | None = None
    """Degrees to round coordinates to; 0 keeps them exact. By default 0.1 for Camtrap DP, else exact."""
    utc_offset: str | None = None
    """Camtrap DP: such as `+02:00`, for deployments that have none."""
    title: str | None = None
    """Camtrap DP: the project's title. By default the dataset's name."""
    contributors: tuple[str, ...] = ()
    """Camtrap DP: people or organisations, as `Name` or `Name <email>`."""
    sampling_design: str | None = None
    """Camtrap DP: simpleRandom, systematicRandom, clusteredRandom, experimental, targeted or opportunistic."""
    license: str | None = None
    """Camtrap DP: of the data and the media, such as `CC-BY-4.0`."""


class Item(NamedTuple):
    """One image of an export. Its runs are those to write, with only the boxes to write."""

    record: ImageRecord
    path: str
    """What the export calls it: the copy's place in the export, or without copies, its place below `media_root`."""
    copied: bool
    public: bool
    """It is known to show no person, or its people are blurred."""


@dataclass
class Export:
    """What a writer writes, and what it has to say about it."""

    title: str
    options: PublishOptions
    runs: list[RunInfo]
    deployments: dict[str, Deployment]
    """Those of the images, with the photos' dates and place where none were stated."""
    media_root: Path | None
    """None when the export holds its own images."""
    classes: list[str]
    scientific_names: dict[str, str]
    """By label. A box has none of its own, but a label of the same species elsewhere may."""
    items: Iterable[Item] = ()
    written: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def count(self, record: ImageRecord) -> None:
        """Note that an image was written with all its labels."""
        self.written["images"] += 1
        self.written["true boxes"] += len(record.boxes or ())
        self.written["confirmed blanks"] += record.boxes == []
        self.written["labels without a box"] += len(record.species or ())
        for run, outcome in record.runs.items():
            self.written[f"machine-made boxes of {run}"] += len(outcome.boxes)

    def place(self, record: ImageRecord) -> Location | None:
        """Where an image was taken, as exactly as may be told."""
        deployment = self.deployments.get(record.deployment or "")
        return self.rounded((deployment and deployment.location) or record.location)

    def rounded(self, location: Location | None) -> Location | None:
        step = self.options.precision
        if location is None or (step is None and self.options.strip_gps):
            return None
        if not step:
            return location
        latitude, longitude = (round(round(degrees / step) * step, 10) for degrees in location)
        return Location(max(min(latitude, 90), -90), max(min(longitude, 180), -180))


def below(root: Path | None, path: str) -> str:
    """A path from a folder above it, with forward slashes. Without such a folder it stays absolute."""
    return (path.removeprefix(f"{root}{os.sep}") if root and root.name else path).replace(os.sep, "/")
