"""Importing annotated full-size JPEGs, beside FiftyOne's own importer with metadata.

python -m benchmarks.importing [--images 20000] [--format coco|yolo] [--photos FOLDER] [--no-peer]

The images are links to a few files, so both sides read from the page cache.
"""

import argparse
import json
import resource
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

import wildfo
from benchmarks import harness
from wildfo.media.headers import read_header

CLASSES = ("deer", "fox", "boar")
BOX = (0.25, 0.25, 0.5, 0.25)
PER_CAMERA = 1000


def generated(folder: Path) -> list[Path]:
    """Three bursts of three 5.5-megapixel frames."""
    pixels = np.random.default_rng(0).integers(0, 255, (240, 360, 3), np.uint8)
    picture, paths = Image.fromarray(pixels).resize((2880, 1920)), [folder / f"{number}.jpg" for number in range(9)]
    for number, path in enumerate(paths):
        exif, time = Image.Exif(), datetime(2024, 5, 1) + timedelta(hours=number // 3, seconds=number)
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
        picture.save(path, quality=90, exif=exif)
    return paths


def write_source(root: Path, photos: list[Path], count: int, format: str) -> Path:
    """A dataset with one box an image, in a form that both importers read."""
    images, labels = root / "images/val", root / "labels/val"
    for folder in (images, labels):
        folder.mkdir(parents=True)
    for number in range(count):
        (images / f"{number:07}.jpg").symlink_to(photos[number * len(photos) // PER_CAMERA % len(photos)])
        if format == "yolo":
            (labels / f"{number:07}.txt").write_text(f"{number % 3} 0.5 0.375 0.5 0.25\n")
    if format == "yolo":
        (root / "dataset.yaml").write_text(json.dumps({"val": "images/val", "names": CLASSES}))
        return root / "dataset.yaml"
    sizes = [read_header(photo)[:2] for photo in photos]
    with (root / "labels.json").open("w") as file:
        file.write(json.dumps({"categories": [{"id": at + 1, "name": name} for at, name in enumerate(CLASSES)]})[:-1])
        for section in ("images", "annotations"):
            file.write(f', "{section}": [')
            for number in range(count):
                width, height = sizes[number * len(photos) // PER_CAMERA % len(photos)]
                entry = {
                    "file_name": f"{number:07}.jpg",
                    "width": width,
                    "height": height,
                    "location": number // PER_CAMERA,
                }
                if section == "annotations":
                    pixels = [side * scale for side, scale in zip(BOX, (width, height) * 2, strict=True)]
                    entry = {"image_id": number + 1, "category_id": number % 3 + 1, "bbox": pixels}
                file.write("," * bool(number) + json.dumps({"id": number + 1, **entry}))
            file.write("]")
        file.write("}")
    return root / "labels.json"


def stock(source: Path, format: str) -> None:
    import fiftyone as fo

    if format == "yolo":
        dataset = fo.Dataset.from_dir(source.parent, fo.types.YOLOv5Dataset)
    else:
        images, kind = str(source.parent / "images/val"), fo.types.COCODetectionDataset
        dataset = fo.Dataset.from_dir(
            dataset_type=kind, data_path=images, labels_path=str(source), label_types="detections"
        )
    # COCO states sizes, and FiftyOne would otherwise never look at a file.
    dataset.compute_metadata(overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--format", choices=("coco", "yolo"), default="coco")
    parser.add_argument("--photos", type=Path, help="a folder of real trap JPEGs to link to")
    parser.add_argument("--no-peer", action="store_true", help="wildfo alone, as for a million images")
    arguments = parser.parse_args()
    with harness.workspace() as folder:
        photos = sorted(arguments.photos.absolute().rglob("*.[jJ][pP][gG]")) if arguments.photos else generated(folder)
        source = write_source(folder / "source", photos, arguments.images, arguments.format)
        options = {"media_root": source.parent / "images/val"} if arguments.format == "coco" else {}
        run = wildfo.import_source  # Loads the modules outside the timing, as FiftyOne's already are.
        seconds = {name: harness.timed(lambda: run(source, "ours", **options)) for name in ("wildfo", "wildfo, again")}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if not arguments.no_peer:
            seconds["FiftyOne from_dir and compute_metadata"] = harness.timed(lambda: stock(source, arguments.format))
        harness.side_by_side(f"Import of {arguments.format}", arguments.images, seconds)
        print(f"wildfo's peak memory: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
