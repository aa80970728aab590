"""Copy training images, upright and shrunk to the input size, into a folder of wildfo's own.

Ultralytics' trainer rewrites some JPEGs in place and drops caches beside the labels, so it never sees a user's files.
It also decodes every image in every epoch, which for an 8 MP frame takes longer than training on it.
"""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import cv2
import yaml

from wildfo import progress
from wildfo.display import Block, counted
from wildfo.errors import WildfoError
from wildfo.files import new_folder
from wildfo.formats.source import Source
from wildfo.media.decode import MediaError, decode, read_bytes
from wildfo.media.fingerprint import fingerprint
from wildfo.records import SPLITS, ImageRecord

SUMMARY, FINGERPRINTS = "staged.json", "fingerprints.txt"
JPEG_QUALITY = 95
SMALLEST_SIDE = 10  # pixels; Ultralytics ignores smaller images
PAGE_IMAGES = 256  # handed to the threads at a time


@dataclass(frozen=True)
class Staged:
    images: dict[str, int]
    """By split."""
    left_out: dict[str, int]
    """By what and why, as a plural phrase."""

    @property
    def report_split(self) -> str:
        """The split for final figures. Nothing is ever chosen on `test`."""
        return "test" if "test" in self.images else "val"

    def display(self) -> list[Block]:
        used = ", ".join(f"{count:,} {split}" for split, count in self.images.items())
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return [f"Images: {used}.", *([f"Left out: {reasons}."] if reasons else [])]


def stage(source: Source, folder: Path, imgsz: int, left_out_before: Mapping[str, int]) -> None:
    """Write a YOLO folder with its `data.yaml`, a summary, and the fingerprints of the training images' originals."""
    if not source.classes:
        raise WildfoError("Training needs named classes and true boxes. List the classes under `names` in data.yaml.")
    index = {name: i for i, name in enumerate(source.classes)}
    kept: dict[str, list[tuple[int, str]]] = {split: [] for split in SPLITS}
    left_out: Counter[str] = Counter(left_out_before)
    with_boxes = set()
    with new_folder(folder) as aside, ThreadPoolExecutor(os.cpu_count()) as pool:
        for split in SPLITS:
            for kind in ("images", "labels"):
                (aside / kind / split).mkdir(parents=True)

        def copy(item: tuple[int, ImageRecord]) -> str | MediaError:
            number, record = item
            try:
                return _copy(record, index, *_paths(aside, record.split or "train", number), imgsz)
            except MediaError as error:
                return error

        for page in _pages(enumerate(progress.track(source.images, "Preparing images", source.total))):
            for (number, record), outcome in zip(page, pool.map(copy, page), strict=True):
                if isinstance(outcome, MediaError):
                    left_out[f"images ({outcome})"] += 1
                    continue
                kept[record.split or "train"].append((number, outcome))
                if record.boxes:
                    with_boxes.add(record.split or "train")

        held_out = {mark for split in ("val", "test") for _, mark in kept[split]}
        for number in (number for number, mark in kept["train"] if mark in held_out):
            left_out["training images that are also in val or test"] += 1
            for path in _paths(aside, "train", number):
                path.unlink()
        kept["train"] = [item for item in kept["train"] if item[1] not in held_out]

        staged = Staged({split: len(items) for split, items in kept.items() if items}, dict(left_out + source.left_out))
        _check(staged, with_boxes)
        for split in set(SPLITS) - set(staged.images):
            shutil.rmtree(aside / "images" / split)
        data = {**{split: f"images/{split}" for split in staged.images}, "names": dict(enumerate(source.classes))}
        (aside / "data.yaml").write_text(yaml.safe_dump(data), encoding="utf-8")
        (aside / SUMMARY).write_text(json.dumps(asdict(staged)), encoding="utf-8")
        (aside / FINGERPRINTS).write_text("\n".join(mark for _, mark in kept["train"]), encoding="utf-8")


def staged_in(folder: Path) -> Staged:
    return Staged(**json.loads((folder / SUMMARY).read_bytes()))


def _copy(record: ImageRecord, index: dict[str, int], image_path: Path, label_path: Path, imgsz: int) -> str:
    """Write one image and its labels, and return the original's fingerprint."""
    if record.boxes is None:
        raise MediaError("no usable label file; an empty one marks a blank")
    data = read_bytes(record.filepath)
    pixels = decode(data, imgsz)
    if (scale := imgsz / max(pixels.shape)) < 1:
        size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if min(pixels.shape[:2]) < SMALLEST_SIDE:
        raise MediaError(f"a side under {SMALLEST_SIDE} pixels")
    image_path.write_bytes(cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1])
    rows = ((index[box.label], *box.xywh) for box in record.boxes)
    label_path.write_text("".join(f"{i} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n" for i, x, y, w, h in rows))
    return fingerprint(data, len(data))


def _paths(folder: Path, split: str, number: int) -> tuple[Path, Path]:
    return folder / "images" / split / f"{number:07}.jpg", folder / "labels" / split / f"{number:07}.txt"


def _pages(items: Iterator[tuple[int, ImageRecord]]) -> Iterator[list[tuple[int, ImageRecord]]]:
    while page := list(islice(items, PAGE_IMAGES)):
        yield page


def _check(staged: Staged, with_boxes: set[str]) -> None:
    for split, fix in (
        ("train", "Box some images first, or name a `train` folder in data.yaml."),
        (
            "val",
            "Run `wildfo split` on the dataset, or name a `val` folder with other images than `train` in data.yaml.",
        ),
    ):
        if split not in staged.images or split not in with_boxes:
            found = counted(staged.images.get(split, 0), "usable image")
            reasons = " ".join(map(str, staged.display()[1:]))
            raise WildfoError(
                f"Training needs boxes in the {split} split, which has {found} and no box. {fix} {reasons}"
            )
