"""A seeded, synthetic survey of any size: sites, sequences, times, labels and two runs. It needs no image files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from wildfo.records import CONFIDENCE_FLOOR, XYWH, Box, ImageRecord, Location, Origin, Prediction, RunInfo

if TYPE_CHECKING:
    import fiftyone as fo

SPECIES = ("deer", "boar", "fox", "badger", "hare", "marten", "squirrel", "wolf", "lynx", "bear")
RUNS = {"good": 0.9, "weak": 0.75}
"""Each run's skill, from 0 to 1."""
FRAMES_PER_SEQUENCE = 3
START = datetime(2024, 3, 1)


def records(
    images: int,
    *,
    seed: int = 0,
    sites: int = 20,
    blank: float = 0.25,
    labelled: float = 1.0,
    animals: int = 4,
    clutter: int = 7,
    runs: Mapping[str, float] = RUNS,
    root: Path = Path("/synthetic"),
) -> Iterator[ImageRecord]:
    """The images, site by site. By default there are about 3 true boxes per image, and 10 boxes of each run.

    Args:
        blank: the share of sequences with nothing in them.
        labelled: the share of sequences that have ground truth.
        animals: the mean number of animals in a sequence that has any.
        clutter: the mean number of faint false boxes per image and run.
    """
    rng = Random(seed)
    per_site = -(-images // sites)
    for number in range(images):
        place, index = divmod(number, per_site)
        visit, frame = divmod(index, FRAMES_PER_SEQUENCE)
        site = f"site{place:03}"
        if index == 0:
            clock, ease = START, rng.uniform(0.85, 1.05)
            location = Location(47 + rng.random(), 11 + rng.random())
        if frame == 0:
            # A site's visits spread over about a year, however many there are.
            clock += timedelta(seconds=90 + int(rng.expovariate(per_site / FRAMES_PER_SEQUENCE / 3e7)))
            label = rng.choices(SPECIES, [1 / rank for rank in range(1, len(SPECIES) + 1)])[0]
            herd = [] if rng.random() < blank else [_anywhere(rng) for _ in range(rng.randint(1, 2 * animals - 1))]
            known, night = rng.random() < labelled, not 6 <= clock.hour < 19
        truth = [Box(label, _moved(rng, xywh, 0.2)) for xywh in herd]
        relative = f"{site}/IMG_{index:07}.JPG"
        yield ImageRecord(
            filepath=f"{root}{os.sep}{site}{os.sep}IMG_{index:07}.JPG",
            source_root=str(root),
            relative_path=relative,
            width=1920,
            height=1080,
            fingerprint=f"{400_000 + number:x}-{rng.getrandbits(96):024x}",
            site=site,
            deployment=site,
            location=location,
            captured_at=clock + timedelta(seconds=frame),
            sequence=f"{site}/{visit}",
            night=night,
            boxes=truth if known else None,
            origin=Origin.IMPORTED if known else None,
            runs={
                run: _detect(rng, truth, skill * ease * (0.93 if night else 1), clutter) for run, skill in runs.items()
            },
        )


def fill(name: str, images: int, *, photos: Sequence[Path] = (), **options: object) -> "fo.Dataset":
    """A new dataset of `records(images, **options)`. With `photos`, each path below `root` links to one of them."""
    from wildfo import store

    dataset = store.open_dataset(name, create=True)
    for run in options.get("runs", RUNS):
        store.register_run(dataset, RunInfo(run, SPECIES, model="synthetic"))
    made = records(images, **options)
    store.insert(dataset, _linked(made, photos) if photos else made)
    return dataset


def _linked(made: Iterator[ImageRecord], photos: Sequence[Path]) -> Iterator[ImageRecord]:
    targets = [photo.resolve() for photo in photos]
    for number, record in enumerate(made):
        path = Path(record.filepath)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(targets[number % len(targets)])
        yield record


def _anywhere(rng: Random) -> XYWH:
    width = 0.03 + 0.3 * rng.random() ** 2
    height = width * (0.8 + 0.8 * rng.random())
    return rng.random() * (1 - width), rng.random() * (1 - height), width, height


def _moved(rng: Random, xywh: XYWH, by: float) -> XYWH:
    x, y, width, height = xywh
    x = min(max(x + width * by * (2 * rng.random() - 1), 0), 1 - width)
    y = min(max(y + height * by * (2 * rng.random() - 1), 0), 1 - height)
    return x, y, width, height


def _detect(rng: Random, truth: Sequence[Box], skill: float, clutter: int) -> Prediction:
    boxes = []
    for box in truth:
        if rng.random() < 0.5 + skill / 2:
            right, tight = rng.random() < 0.5 + skill / 2, rng.random() < 0.5 + skill / 2
            label, xywh = box.label if right else rng.choice(SPECIES), _moved(rng, box.xywh, 0.1 if tight else 0.5)
            boxes.append(Box(label, xywh, max(rng.random() ** (0.3 if right and tight else 1), CONFIDENCE_FLOOR)))
            if rng.random() > 0.5 + skill / 2:
                boxes.append(Box(label, _moved(rng, xywh, 0.1), CONFIDENCE_FLOOR + 0.6 * rng.random()))
    for _ in range(rng.randint(0, 2 * clutter)):
        boxes.append(Box(rng.choice(SPECIES), _anywhere(rng), min(CONFIDENCE_FLOOR + rng.expovariate(16 * skill), 1)))
    return Prediction(tuple(sorted(boxes, key=lambda box: -box.confidence)))
