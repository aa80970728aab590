"""Frame selection against all frames, and the Group Sparse paper's ablation.

python -m benchmarks.video selection CLIPS --model CHECKPOINT [--judge hf:facebook/detr-resnet-50] [--cache FILE]
python -m benchmarks.video ablation DATA_YAML --dense CHECKPOINT --pruned CHECKPOINT [--clips 20]
"""

import argparse
import json
import os
import tempfile
from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np

import wildfo
from benchmarks import harness
from wildfo.display import Table, counted
from wildfo.formats import registry
from wildfo.media.decode import read_image
from wildfo.records import Box, ImageRecord, RunInfo

ALL_FRAMES = {"frames": "rate", "frame_rate": 1000}
VISIT_GAP_SECONDS = 2.0
JUDGE_SIZE = 512
JUDGE_THRESHOLD = 0.5
COCO_ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}

SIZE, FPS = (1280, 720), 30
HOLD_SECONDS, MOVE_SECONDS = 1.0, 1.0
PIXELS_PER_FRAME = 2


def process(clips: Path, name: str, model: str, frames: dict, **options: object) -> tuple[float, list[ImageRecord]]:
    """Seconds from clips to stored boxes, and the frames with those boxes as the run `found`."""
    from wildfo import store

    # A home of its own, so that no pass finds the frames of an earlier one.
    os.environ["WILDFO_HOME"] = tempfile.mkdtemp(dir=Path(os.environ["WILDFO_HOME"]).parent)
    seconds = harness.timed(lambda: wildfo.import_source(clips, name, **frames))
    seconds += wildfo.predict(name, {"found": model}, **options).seconds
    return seconds, list(store.records(store.select(name), ["found"]))


def judged(clips: Path, judge: str, cache: Path | None) -> dict[str, dict[float, float]]:
    """For each frame of each clip, the judge's highest confidence in an animal."""
    if not (cache and cache.exists()):
        scores = defaultdict(dict)
        for frame in process(clips, "judged", judge, ALL_FRAMES, imgsz=JUDGE_SIZE)[1]:
            animals = [box.confidence for box in frame.runs["found"].boxes if box.label in COCO_ANIMALS]
            scores[Path(frame.clip).name][frame.clip_time] = max(animals, default=0)
        if not cache:
            return scores
        cache.write_text(json.dumps(scores))
    stored = json.loads(cache.read_text())
    return {clip: {float(time): score for time, score in frames.items()} for clip, frames in stored.items()}


def visits(scores: dict[float, float]) -> list[list[float]]:
    """The times with an animal, cut where there is none for `VISIT_GAP_SECONDS`."""
    found: list[list[float]] = []
    for time in sorted(time for time, score in scores.items() if score >= JUDGE_THRESHOLD):
        if not found or time - found[-1][-1] > VISIT_GAP_SECONDS:
            found.append([])
        found[-1].append(time)
    return found


def selection(arguments: argparse.Namespace, folder: Path) -> None:
    (clips := folder / "clips").mkdir()
    for clip in sorted(path for path in arguments.folder.iterdir() if path.is_file()):
        (clips / clip.name).symlink_to(clip.absolute())
    seen = {clip: visits(scores) for clip, scores in judged(clips, arguments.judge, arguments.cache).items()}
    process(clips, "warm-up", arguments.model, {"frames": "rate", "frame_rate": 0.1})
    choices = {"all frames": ALL_FRAMES} | {method: {"frames": method} for method in ("motion", "posture", "rate")}
    results = {name: process(clips, name, arguments.model, choice) for name, choice in choices.items()}
    slowest, everything = results["all frames"]
    rows = []
    for name, (seconds, frames) in results.items():
        kept = {(Path(frame.clip).name, frame.clip_time) for frame in frames}
        found = sum(any((clip, time) in kept for time in visit) for clip in seen for visit in seen[clip])
        share, total = f"{len(frames) / len(everything):.1%}", sum(map(len, seen.values()))
        rows.append((name, len(frames), share, f"{found} of {total}", seconds, f"{slowest / seconds:.2f}x"))
    print(Table("\nFrom clips to stored boxes", ("", "frames", "share", "visits kept", "seconds", "speed-up"), rows))


def write_clip(path: Path, photo: ImageRecord) -> list[list[Box]]:
    """A labelled photo that stands, glides sideways and stands again. Returns each frame's true boxes."""
    hold, move = round(HOLD_SECONDS * FPS), round(MOVE_SECONDS * FPS)
    pixels = read_image(photo.filepath)
    scale = min((SIZE[0] - move * PIXELS_PER_FRAME) / pixels.shape[1], SIZE[1] / pixels.shape[0])
    pixels = cv2.resize(pixels, (int(pixels.shape[1] * scale), int(pixels.shape[0] * scale)))
    (height, width), truth = pixels.shape[:2], []
    top = (SIZE[1] - height) // 2
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", FPS, {"preset": "veryfast"}, width=SIZE[0], height=SIZE[1])
        for left in np.clip(np.arange(2 * hold + move) - hold, 0, move) * PIXELS_PER_FRAME:
            canvas = np.full((SIZE[1], SIZE[0], 3), 114, np.uint8)
            canvas[top : top + height, left : left + width] = pixels
            video.mux(stream.encode(av.VideoFrame.from_ndarray(canvas, "bgr24")))
            moved = [
                (np.multiply(box.xywh, (width, height) * 2) + np.array([left, top, 0, 0])) / (SIZE * 2)
                for box in photo.boxes
            ]
            truth.append([replace(box, xywh=tuple(xywh)) for box, xywh in zip(photo.boxes, moved, strict=True)])
        video.mux(stream.encode())
    return truth


def accuracy(name: str, truth: dict[str, list[list[Box]]], frames: list[ImageRecord]) -> float:
    """mAP50 over every frame. One that was skipped has the boxes of the last frame kept."""
    from wildfo import store

    classes = store.find_runs(store.select(name).dataset)[0].classes
    scored = store.open_dataset(f"{name} scored", create=True)
    store.register_run(scored, RunInfo("found", classes))
    for clip, boxes in truth.items():
        kept = sorted((frame for frame in frames if frame.clip == clip), key=lambda frame: frame.clip_time)
        shown = [
            kept[bisect_right(kept, at / FPS + 1e-3, key=lambda frame: frame.clip_time) - 1] for at in range(len(boxes))
        ]
        store.insert(
            scored,
            (ImageRecord(f"{clip}/{at}.jpg", boxes=boxes[at], runs=frame.runs) for at, frame in enumerate(shown)),
        )
    return wildfo.evaluate(scored).as_json()["runs"]["found"]["map50"]


def ablation(arguments: argparse.Namespace, folder: Path) -> None:
    (clips := folder / "clips").mkdir()
    labelled = [photo for photo in registry.read(arguments.data, "yolo").images if photo.boxes]
    photos = [photo for photo in labelled if photo.split == "test"] or [
        photo for photo in labelled if photo.split == "val"
    ]
    chosen = islice(photos, 0, None, max(len(photos) // arguments.clips, 1))
    truth = {
        str(clips / f"{at}.mp4"): write_clip(clips / f"{at}.mp4", photo)
        for at, photo in zip(range(arguments.clips), chosen, strict=False)
    }
    total, rows = sum(map(len, truth.values())), []
    for model in dict.fromkeys((arguments.dense, arguments.pruned)):
        process(clips, f"warm-up {model == arguments.dense}", model, {"frames": "rate", "frame_rate": 0.1})
    for sparse, selected, overlap in product((False, True), repeat=3):
        name, model = f"ablation {len(rows)}", arguments.pruned if sparse else arguments.dense
        seconds, frames = process(clips, name, model, {} if selected else ALL_FRAMES, overlap=overlap)
        rows.append((sparse, selected, overlap, len(frames), accuracy(name, truth, frames), total / seconds))
    columns = ("sparsity", "frame selection", "overlapped pipeline", "frames sent", "mAP50", "frames/s")
    print(Table(f"\n{counted(len(truth), 'clip')} generated from labelled photos ({total:,} frames)", columns, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first = commands.add_parser("selection")
    first.add_argument("folder", type=Path, help="the clips that lie directly in it are used")
    first.add_argument("--model", required=True, help="the detector that is timed")
    first.add_argument("--judge", default="hf:facebook/detr-resnet-50", help="a COCO detector that finds the visits")
    first.add_argument("--cache", type=Path, help="keeps the judge's results for the next run")
    first.set_defaults(run=selection)
    second = commands.add_parser("ablation")
    second.add_argument("data", type=Path, help="a YOLO dataset with the checkpoints' classes")
    second.add_argument("--dense", required=True)
    second.add_argument("--pruned", required=True)
    second.add_argument("--clips", type=int, default=8)
    second.set_defaults(run=ablation)
    arguments = parser.parse_args()
    with harness.workspace() as folder:
        arguments.run(arguments, folder)


if __name__ == "__main__":
    main()
