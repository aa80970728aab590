"""The YOLO export beside FiftyOne's, mining's quality beside FiftyOne Brain's, and how both steps scale.

python -m benchmarks.curation export [--images 10000]
python -m benchmarks.curation mining AFRICAN_WILDLIFE YOLO11N.pt YOLOV8N.pt [--seeds 40]
python -m benchmarks.curation scale [--images 100000]
"""

import argparse
import logging
import os
import resource
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import wildfo
from benchmarks import harness, synthetic
from wildfo import store
from wildfo.boxes import Array, Images
from wildfo.display import Table
from wildfo.evaluation.classes import reconcile
from wildfo.evaluation.matching import NONE, match
from wildfo.media.fingerprint import fingerprint
from wildfo.records import DEFAULT_THRESHOLD, HELD_OUT, TRUTH, ImageRecord, RunInfo

SPLITS_OF_TEN = ("val", "test", *["train"] * 8)


def survey(name: str, images: int, root: Path, runs: Sequence[str], *, dated: bool = True, labelled: float = 1) -> None:
    """A synthetic dataset, split by site, in which each sample has a small JPEG of its own."""
    dataset = store.open_dataset(name, create=True)
    for run in runs:
        store.register_run(dataset, RunInfo(run, synthetic.SPECIES))
    rng = np.random.default_rng(0)

    def with_files() -> Iterator[ImageRecord]:
        skills = {run: synthetic.RUNS[run] for run in runs}
        for record in synthetic.records(images, root=root, runs=skills, labelled=labelled):
            data = cv2.imencode(".jpg", cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (96, 64)))[1].tobytes()
            Path(record.filepath).parent.mkdir(parents=True, exist_ok=True)
            Path(record.filepath).write_bytes(data)
            record.width, record.height, record.fingerprint = 96, 64, fingerprint(data, len(data))
            record.tags = [SPLITS_OF_TEN[int(record.site[4:]) % 10]]
            yield record if dated else replace(record, captured_at=None)

    store.insert(dataset, with_files())


def fiftyone_export(name: str, out: Path, link: bool, root: Path, *, trimmed: bool = False) -> None:
    """The documented call, once per split. It loads every field of a sample unless the view is trimmed first."""
    import fiftyone as fo

    for split in dict.fromkeys(SPLITS_OF_TEN):
        view = fo.load_dataset(name).match_tags(split)
        (view.select_fields(TRUTH) if trimmed else view).export(
            str(out),
            fo.types.YOLOv5Dataset,
            label_field=TRUTH,
            split=split,
            classes=list(synthetic.SPECIES),
            export_media="symlink" if link else True,
            rel_dir=str(root),
        )


def export_speed(folder: Path, images: int) -> None:
    logging.getLogger("fiftyone").setLevel(logging.ERROR)
    survey("warm", 60, folder / "warm", ["good"])
    wildfo.export("warm", folder / "warm-ours")
    fiftyone_export("warm", folder / "warm-theirs", False, folder / "warm")
    for name, dated in (("dated", True), ("undated", False)):
        survey(name, images, folder / name, ["good"], dated=dated)
    for media in ("copy", "link"):
        out = folder / media
        theirs = partial(fiftyone_export, "dated", link=media == "link", root=folder / "dated")
        seconds = {
            "FiftyOne": harness.timed(partial(theirs, out / "0")),
            "FiftyOne, after select_fields": harness.timed(partial(theirs, out / "1", trimmed=True)),
            "wildfo": harness.timed(partial(wildfo.export, "dated", out / "2", media=media)),
        }
        if media == "copy":
            # Undated images are all decoded once, to look for near duplicates. FiftyOne looks for none.
            for number, case in enumerate(("first time", "again"), 3):
                work = partial(wildfo.export, "undated", out / str(number), media=media)
                seconds[f"wildfo, no capture times, {case}"] = harness.timed(work)
        assert len(list((out / "1").rglob("*.txt"))) == len(list((out / "2").rglob("*.txt"))) == images
        harness.side_by_side(f"YOLO export, {media}, synthetic", images, seconds)
        shutil.rmtree(out)


def scale(folder: Path, images: int) -> None:
    survey("scale", images, folder / "cards", list(synthetic.RUNS), labelled=0.6)
    steps = {
        "mine errors": partial(wildfo.mine, "scale", purpose="errors"),
        "mine labels": partial(wildfo.mine, "scale", purpose="labels"),
        "mine unlabelled": partial(wildfo.mine, "scale", purpose="unlabelled"),
        "export": partial(wildfo.export, "scale", folder / "export", media="link"),
        "split": partial(wildfo.split, "scale", reset=True),
    }
    rows = [
        (name, harness.timed(step), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
        for name, step in steps.items()
    ]
    print(Table(f"\nSynthetic survey, two runs ({images:,} images)", ("", "seconds", "peak GB so far (Linux)"), rows))


def errors_of(images: Images, run: str) -> Array:
    """False and missed boxes per image, at IoU 0.5."""
    truth, found = images.boxes[TRUTH], images.boxes[run].above(DEFAULT_THRESHOLD)
    truth, found = reconcile(truth.classes, found.classes).apply(truth, found)
    matches = match(truth, found)
    wrong = np.concatenate([found.image[matches.truth_of == NONE], truth.image[matches.found_of == NONE]])
    return np.bincount(wrong, minlength=len(images))


def top(score: Array, share: float) -> Array:
    """Ties fall at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(score)), -np.nan_to_num(score)))
    return order[: round(share * len(score))]


def unlabelled_quality(held_out: store.Selection, runs: Sequence[str]) -> None:
    hidden = held_out.view().clone("hidden")
    hidden.clear_sample_field(TRUTH)
    hidden.tag_samples("both")
    columns = {}
    for tag in (*HELD_OUT, "both"):
        images = store.read(held_out if tag == "both" else held_out.tagged(tag), boxes=[TRUTH, *runs])
        errors, ids = errors_of(images, runs[0]), images.table["id"].to_numpy()
        picks = {}
        for name, used in (("wildfo", runs), ("wildfo, first run alone", runs[:1])):
            mined = wildfo.mine(hidden, used, purpose="unlabelled", tag=tag, budget=round(len(images) / 5))
            picks[name] = np.isin(ids, [pick.id for pick in mined.picks])
        picks["box count"] = top(images.boxes[runs[0]].above(DEFAULT_THRESHOLD).counts, 0.2)
        picks["perfect"] = top(errors, 0.2)
        columns[tag] = {name: errors[chosen].sum() / errors.sum() for name, chosen in picks.items()} | {"random": 0.2}
    rows = [(name, *(column[name] for column in columns.values())) for name in columns["both"]]
    print(Table(f"\nShare of {runs[0]}'s errors in the top fifth of `unlabelled`", ("", *columns), rows), flush=True)


def damaged(held_out: store.Selection, runs: Sequence[str], seed: int) -> tuple[store.Selection, set[str]]:
    """A copy in which a tenth of the images have one box dropped or relabelled, with equal odds."""
    records, rng = list(store.records(held_out, runs)), np.random.default_rng(seed)
    classes = sorted({box.label for record in records for box in record.boxes})
    chosen = [records[index] for index in rng.choice(len(records), round(len(records) / 10), replace=False)]
    for record in chosen:
        box = record.boxes.pop(rng.integers(len(record.boxes)))
        if rng.random() < 0.5:
            record.boxes.append(replace(box, label=str(rng.choice([name for name in classes if name != box.label]))))
    dataset = store.open_dataset(f"damaged-{len(records)}-{seed}", create=True)
    for run in store.find_runs(held_out.dataset, runs):
        store.register_run(dataset, run)
    store.insert(dataset, records)
    return store.select(dataset), {record.id for record in chosen}


def label_quality(held_out: store.Selection, runs: Sequence[str], seeds: int, brain_seeds: int) -> None:
    import fiftyone.brain as fob

    shares: dict[str, dict[str, list[float]]] = {}
    for tag in (*HELD_OUT, "both"):
        for seed in range(seeds):
            copy, bad = damaged(held_out if tag == "both" else held_out.tagged(tag), runs, seed)
            picks = {}
            for name, used in (("wildfo", runs), ("wildfo, first run alone", runs[:1])):
                picks[name] = [pick.id for pick in wildfo.mine(copy, used, purpose="labels", budget=len(bad)).picks]
            if tag == "both" and seed < brain_seeds:
                fob.compute_mistakenness(copy.dataset, runs[0], TRUTH, progress=False)
                ids, mistaken, missing = copy.dataset.values(["id", "mistakenness", "possible_missing"])
                mistaken, missing = np.array(mistaken, float), np.array(missing, float)
                picks["Brain mistakenness"] = np.array(ids)[top(mistaken, 0.1)]
                picks["Brain, with possible_missing"] = np.array(ids)[top(np.fmax(mistaken, missing > 0), 0.1)]
            for name, chosen in picks.items():
                shares.setdefault(name, {}).setdefault(tag, []).append(len(bad.intersection(chosen)) / len(bad))
    rows = [
        (name, *(float(np.mean(by[tag])) if tag in by else None for tag in (*HELD_OUT, "both")), *spread(by["both"]))
        for name, by in shares.items()
    ]
    print(
        Table("\nDamaged share of the top tenth of `labels`", ("", *HELD_OUT, "both", "least", "most", "seeds"), rows)
    )


def spread(values: Sequence[float]) -> tuple[float, float, int]:
    return min(values), max(values), len(values)


def mining_quality(data: Path, weights: Sequence[Path], seeds: int, brain_seeds: int) -> None:
    wildfo.import_source(data, "wildlife")
    held_out = store.select("wildlife").tagged(*HELD_OUT)
    wildfo.predict(held_out, [str(path) for path in weights])
    runs = list(store.stored_runs(held_out.dataset))
    unlabelled_quality(held_out, runs)
    label_quality(held_out, runs, seeds, brain_seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("export").add_argument("--images", type=int, default=10_000)
    parts.add_parser("scale").add_argument("--images", type=int, default=100_000)
    mining = parts.add_parser("mining")
    mining.add_argument("data", type=Path, help="a YOLO set whose val and test the detectors have not seen")
    mining.add_argument("weights", type=Path, nargs="+", help="the detector to improve, then second opinions")
    mining.add_argument("--seeds", type=int, default=40)
    mining.add_argument("--brain-seeds", type=int, default=3)
    arguments = parser.parse_args()
    with harness.workspace() as folder:
        os.environ["WILDFO_CACHE"] = str(folder / "cache")  # Thumbnails from an earlier run would flatter the export.
        if arguments.part == "mining":
            mining_quality(arguments.data, arguments.weights, arguments.seeds, arguments.brain_seeds)
        else:
            {"export": export_speed, "scale": scale}[arguments.part](folder, arguments.images)


if __name__ == "__main__":
    main()
