"""Write `format-<version>.zip`: a synthetic survey with everything that a release stores.

Run it once for each format version, from the checkout, with the first release that writes it:

    mkdir OLD && git archive COMMIT wildfo | tar -x -C OLD
    PYTHONPATH=OLD:. python tests/stored/make.py
"""

from benchmarks import scratch  # isort: skip

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import fiftyone as fo

import wildfo
from tests.cards import at, clip, photo
from tests.stored import dump
from wildfo import store
from wildfo.demo.animals import SPECIES
from wildfo.demo.training import write_training_set
from wildfo.records import Box, ImageRecord, Species
from wildfo.store.datasets import FORMAT_VERSION
from wildfo.store.mongod import install
from wildfo.store.training_sets import set_aside
from wildfo.workflows.importing import import_records

NAME = dump.DATASET
ROCK, BRANCH, SPOT = [0.02, 0.8, 0.1, 0.15], [0.85, 0.02, 0.1, 0.1], [0.4, 0.5, 0.2, 0.2]
UNBOXED = range(6, 12)


def cards(folder, painted):
    """Four sequences of three frames at the ridge, and two at the marsh."""
    paths = sorted(write_training_set(painted, 18, seed=0).parent.glob("images/*/*.jpg"), key=lambda path: path.name)
    for number, path in enumerate(paths):
        site, split = ("ridge", "train") if number < 12 else ("marsh", "val")
        relative, pixels = f"{site}/IMG_{number:04}.JPG", cv2.imread(str(path))[..., ::-1]
        small = cv2.resize(pixels, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
        record = ImageRecord(str(photo(folder / relative, at(number % 3, number // 3), pixels=small)), str(folder))
        record.relative_path, record.site, record.deployment, record.tags = relative, site, site, [split]
        rows = [line.split() for line in (painted / f"labels/{split}/{path.stem}.txt").read_text().splitlines()]
        sides = [(SPECIES[int(row[0])], *map(float, row[1:])) for row in rows]
        record.boxes = [Box(name, (x - w / 2, y - h / 2, w, h), crowd=number == 4) for name, x, y, w, h in sides]
        if number in UNBOXED:
            record.boxes, record.species = None, [Species("fox", "sequence", 1, "Vulpes vulpes", "female", "adult")]
        yield record


def results(path, records):
    """A made-up detector's file: a rock, a branch, an odd frame in the first sequence, misses and a failure."""

    def found(label, xywh, conf):
        return {"category": str(SPECIES.index(label) + 1), "bbox": list(xywh), "conf": conf}

    images = []
    for number, record in enumerate(records):
        boxes = [found(box.label, box.xywh, 0.9) for box in (record.boxes or ())[:1]]
        if number < 3:
            boxes = [found("deer", SPOT, 0.5) if number == 1 else found("fox", SPOT, 0.9)]
        if number in UNBOXED:
            boxes = [found("fox", [0.1 * (number - 4), 0.5, 0.15, 0.2], 0.95 if number == 6 else 0.6)]
        boxes += [found("boar", ROCK, 0.4) if record.site == "ridge" else found("crane", BRANCH, 0.3)]
        images.append({"file": record.relative_path} | ({"failure": "cut"} if number == 17 else {"detections": boxes}))
    about = {"format_version": "1.4", "detector_metadata": {"typical_detection_threshold": 0.25}}
    names = {str(number): name for number, name in enumerate(SPECIES, 1)}
    path.write_text(json.dumps({"images": images, "detection_categories": names, "info": about}))
    return path


def build(root, aside):
    records = list(cards(root / "cards", aside / "painted"))
    import_records(records, NAME)
    wildfo.import_source(results(root / "results.json", records), NAME, as_run="other", media_root=root / "cards")
    (root / "results.json").unlink()
    video = clip(root / "videos/IMG_0001.MP4", 0.2, size=(64, 48), created=at(days=9))
    (video.parent / "IMG_0002.JPG").touch()
    wildfo.import_source(video.parent, NAME, site="ford", frames="rate")
    dataset = fo.load_dataset(NAME)
    ids = dataset.values("id")

    wildfo.edit_deployment(NAME, "ridge", latitude=53.2, longitude=22.6, utc_offset=2, outages=[(at(99), at(999))])
    wildfo.edit_deployment(NAME, "marsh", latitude=53.3, longitude=22.7, start="2024-05-01", end="2024-05-20")
    wildfo.correct_clock(NAME, "marsh", shift="+1h")
    wildfo.ignore_zones(NAME, deployment="marsh", zones=["0.8,0 1,0 1,0.2 0.8,0.2"])
    rock = wildfo.find_repeats(NAME, run="other", min_sequences=4).groups[0]
    wildfo.suppress_repeats(NAME, groups=rock.id)
    wildfo.smooth(NAME, run="other")
    far = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
    (ranges := aside / "deer.geojson").write_text(json.dumps({"type": "Feature", "properties": {}, "geometry": far}))
    wildfo.apply_ranges(NAME, ranges, run="other", weight=0.5)

    wildfo.propose(NAME, "other")
    wildfo.accept_proposals(NAME, above=0.9)
    wildfo.accept_proposals(NAME, ids[7])
    drawn = dataset[ids[9]]
    drawn["ground_truth"] = fo.Detections(detections=[fo.Detection(label="fox", bounding_box=SPOT)])
    drawn.save()
    wildfo.review(NAME, ids[3], "keep")
    wildfo.review(NAME, ids[8], "blank")

    wildfo.predict(dataset.select([*ids[3:6], *ids[12:14], ids[-1]]), "demo-aps", precision="fp32")
    # The demo's detector names no training images, so it is given one as a checkpoint of `train` would.
    trained_on = {"path": "paintings", "fingerprints": [dataset[ids[3]].fingerprint]}
    run = replace(store.RUNS.read(dataset)["aps"], trained_on=trained_on)
    store.RUNS.write(dataset, {"aps": set_aside(dataset, run)})
    wildfo.explain(dataset.select(ids[3]), "aps")
    wildfo.mine(NAME, "other", purpose="errors", budget=3, save_as="look again")
    dataset.save_view("mine", dataset.match_tags("val"))
    wildfo.evaluate(NAME, "other")
    wildfo.export(NAME, root / "round-1")
    shutil.rmtree(root / "round-1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, scratch.database(install(), Path(folder, "mongo")):
        root = Path(folder, "survey").resolve()
        os.environ.update(WILDFO_HOME=str(root / "home"), WILDFO_CACHE=f"{folder}/cache")
        build(root, Path(folder))
        dump.save(Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip"), root)
        print(f"Written by {Path(wildfo.__file__).parent}")
