"""The demo's synthetic survey: six cameras, four species, six weeks. Places, dates and animals are made up."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wildfo import files, progress
from wildfo.demo import visits
from wildfo.demo.animals import boulder
from wildfo.demo.camera import Camera, Figure
from wildfo.demo.scenery import HABITATS, Scene, paint_scene
from wildfo.demo.training import write_training_set
from wildfo.records import XYWH, Box, Deployment, ImageRecord, Location, Origin

__all__ = ["RESTING_SITE", "ROCK_SITE", "TRAIL_SITE", "SyntheticSurvey", "write_survey", "write_training_set"]

FRAME_HEIGHT = 720
ROCK_SITE = "upland"
"""Where a rock looks like a boar."""
TRAIL_SITE = "pinewood"
"""Where foxes cross one spot of the trail."""
RESTING_SITE = "meadow"
"""Where a deer rests through one long sequence."""
TRAIL_CROSSINGS = 22

_FIRST_DAY = datetime(2025, 9, 1)
_UTC_OFFSET = timedelta(hours=2)


@dataclass(frozen=True)
class _Site:
    name: str
    location: Location
    days: int
    visits: int
    blanks: int
    shares: tuple[float, float, float, float]
    """Of boar, crane, deer and fox among the visits."""


_SITES = (
    _Site("birches", Location(53.214, 22.652), 42, 14, 4, (0.3, 0.1, 0.45, 0.15)),
    _Site("lakeside", Location(53.236, 22.701), 42, 16, 3, (0.15, 0.6, 0.15, 0.1)),
    _Site(RESTING_SITE, Location(53.198, 22.688), 40, 13, 3, (0.1, 0.4, 0.35, 0.15)),
    _Site("oakwood", Location(53.183, 22.634), 35, 15, 3, (0.65, 0.0, 0.25, 0.1)),
    _Site(TRAIL_SITE, Location(53.251, 22.645), 42, 4, 1, (0.5, 0.0, 0.5, 0.0)),
    _Site(ROCK_SITE, Location(53.227, 22.598), 42, 12, 24, (0.0, 0.25, 0.5, 0.25)),
)


@dataclass(frozen=True)
class SyntheticSurvey:
    records: list[ImageRecord]
    """Every image with its true boxes, by site and time."""
    deployments: list[Deployment]
    rock: XYWH
    """Where the rock lies in the frames of `ROCK_SITE`."""


def write_survey(out: Path, seed: int = 0) -> SyntheticSurvey:
    """Write the survey's JPEGs as `out/<site>/100MEDIA/IMG_0001.JPG`. The same seed gives the same files."""
    out = out.resolve()
    with files.new_folder(out) as folder, ThreadPoolExecutor(2) as pool:
        written = pool.map(partial(_write_card, folder, out, seed), _SITES)
        cards = list(progress.track(written, "Painting the synthetic survey", len(_SITES)))
    return SyntheticSurvey(
        records=[record for records, _ in cards for record in records],
        deployments=[_deployment(site) for site in _SITES],
        rock=next(rock for _, rock in cards if rock),
    )


def _deployment(site: _Site) -> Deployment:
    start = _FIRST_DAY + timedelta(hours=10)
    return Deployment(site.name, site.name, site.location, start, start + timedelta(site.days), utc_offset=_UTC_OFFSET)


def _schedule(site: _Site, scene: Scene, rng: np.random.Generator) -> list[tuple[datetime, visits.Visit]]:
    span = (0.9, 1.2) if site.name == ROCK_SITE else (0.2, 1.15)
    planned = [visits.passing(scene, site.shares, span, rng) for _ in range(site.visits)]
    planned += [visits.blank(rng) for _ in range(site.blanks)]
    if site.name == TRAIL_SITE:
        planned += [visits.crossing(rng) for _ in range(TRAIL_CROSSINGS)]
    if site.name == RESTING_SITE:
        planned.append(visits.resting())
    # One visit a day at most, so that two never run into one sequence.
    days = rng.choice(np.arange(1, site.days), len(planned), replace=False).tolist()
    times = [_FIRST_DAY + timedelta(day, round(visit.hour * 3600)) for day, visit in zip(days, planned, strict=True)]
    return sorted(zip(times, planned, strict=True), key=lambda entry: entry[0])


def _write_card(folder: Path, root: Path, seed: int, site: _Site) -> tuple[list[ImageRecord], XYWH | None]:
    rng = np.random.default_rng([seed, 0, _SITES.index(site)])
    camera = Camera(paint_scene(HABITATS[site.name], FRAME_HEIGHT, rng))
    fixtures = [Figure(boulder(), 0.36, 0.93)] if site.name == ROCK_SITE else []
    (folder / site.name / "100MEDIA").mkdir(parents=True)
    records: list[ImageRecord] = []
    for start, visit in _schedule(site, camera.scene, rng):
        for number, animals in enumerate(visit.frames):
            time = start + number * visit.step
            caption = f"{site.name.upper()}    {time:%Y-%m-%d  %H:%M:%S}"
            pixels, bounds = camera.shoot([figure for _, figure in animals] + fixtures, visit.light, caption, rng)
            path = f"{site.name}/100MEDIA/IMG_{len(records) + 1:04}.JPG"
            Image.fromarray(pixels).save(folder / path, quality=85, exif=_exif(time))
            record = ImageRecord(
                filepath=str(root / path),
                source_root=str(root),
                relative_path=path,
                width=camera.width,
                height=camera.height,
                site=site.name,
                deployment=site.name,
                location=site.location,
                captured_at=time,
                night=visit.light == "night",
                boxes=[
                    Box(name, box, origin=Origin.IMPORTED)
                    for (name, _), box in zip(animals, bounds, strict=False)
                    if box
                ],
                origin=Origin.IMPORTED,
            )
            records.append(record)
    return records, camera.shoot(fixtures, "day", "", rng)[1][0] if fixtures else None


def _exif(time: datetime) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "wildfo"
    exif[ExifTags.Base.Model] = "Synthetic camera"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    return exif
