"""Predict beside its peers, each from JPEG files to committed database rows.

    python -m benchmarks.predict CHECKPOINT FOLDER [FOLDER ...] [--images 300] [--peers openvino torch fiftyone]

Each folder is measured apart, so that blank frames and frames with animals can be told from each other. Its JPEGs are
linked over and over to make up the number. Every contender runs once on a few images before it is timed, and the
rounds alternate between the contenders; each one's best round counts.
"""

import argparse
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks import harness

# isort: split
import fiftyone as fo
import numpy as np
from fiftyone.utils.ultralytics import to_detections
from PIL import Image

import wildfo
from wildfo import store
from wildfo.inference import loading, registry
from wildfo.inference.detector import letterbox
from wildfo.media.decode import read_image
from wildfo.models.checkpoints import load_network, save_network
from wildfo.records import CONFIDENCE_FLOOR, ImageRecord

PEERS = ("openvino", "torch", "fiftyone")

Contender = Callable[[fo.Dataset], object]


def dataset_of(photos: list[Path], images: int, folder: Path) -> fo.Dataset:
    folder.mkdir()
    records = []
    for index, photo in enumerate(sorted(islice(cycle(photos), images))):
        (link := folder / f"{index:06}.jpg").symlink_to(photo.resolve())
        width, height = Image.open(photo).size
        records.append(ImageRecord(str(link), width=width, height=height))
    dataset = store.open_dataset(folder.name, create=True)
    store.insert(dataset, records)
    return dataset


def contenders(checkpoint: Path, peers: list[str], int8: bool, scratch: Path) -> dict[str, Contender]:
    import torch
    from ultralytics import YOLO

    def with_ultralytics(model: YOLO, dataset: fo.Dataset) -> None:
        folder = Path(dataset.first().filepath).parent
        results = model.predict(folder, conf=CONFIDENCE_FLOOR, stream=True, verbose=False, device="cpu")
        torch.set_num_threads(loading.threads())  # Ultralytics leaves one core idle.
        dataset.set_values("peer", [to_detections(result) for result in results])

    def with_fiftyone(model: YOLO, dataset: fo.Dataset) -> None:
        torch.set_num_threads(loading.threads())
        dataset.apply_model(model, "peer", confidence_thresh=CONFIDENCE_FLOOR)

    found: dict[str, Contender] = {
        "wildfo": lambda dataset: wildfo.predict(dataset, {"ours": checkpoint}, device="cpu")
    }
    if int8:
        found["wildfo, INT8"] = lambda dataset: wildfo.predict(dataset, {"small": checkpoint}, precision="int8")
    if "openvino" in peers:
        exported = YOLO(shutil.copy(checkpoint, scratch / "peer.pt")).export(format="openvino", verbose=False)
        found["Ultralytics with OpenVINO"] = partial(with_ultralytics, YOLO(exported, task="detect"))
    if "torch" in peers:
        found["Ultralytics with PyTorch"] = partial(with_ultralytics, YOLO(checkpoint))
    if "fiftyone" in peers:
        found["FiftyOne apply_model"] = partial(with_fiftyone, YOLO(checkpoint))
    return found


def limit(checkpoint: Path, paths: list[str]) -> float:
    """Seconds for decoding alone plus the network alone, each on all cores."""
    setup = loading.set_up(registry.resolve(checkpoint), device="cpu")
    detector, stride = loading.load(setup), max(setup.description.strides)
    shapes: list[tuple[int, ...]] = []

    def decode(path: str) -> tuple[int, ...]:
        # Keeping the pixels would slow this with page faults, and so flatter the pipeline.
        return letterbox(read_image(path, setup.input_size), setup.input_size, stride)[0].shape

    with ThreadPoolExecutor(loading.threads()) as pool:
        decoding = harness.timed(lambda: shapes.extend(pool.map(decode, paths)))
        grey = {shape: np.full(shape, 114, np.uint8) for shape in set(shapes)}
        blanks = [grey[shape] for shape in sorted(shapes)]
        network = min(harness.timed(lambda: list(pool.map(lambda frame: detector([frame]), blanks))) for _ in range(2))
    print(f"Alone: decoding {len(paths) / decoding:.0f} images/s, the network {len(paths) / network:.0f}")
    return decoding + network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--imgsz", type=int, help="In place of the size that the checkpoint was trained at.")
    parser.add_argument("--int8", action="store_true")
    options = parser.parse_args()

    with harness.workspace() as scratch:
        if options.imgsz:
            network = load_network(options.checkpoint)
            network.args["imgsz"] = options.imgsz
            options.checkpoint = scratch / f"{options.checkpoint.stem}-{options.imgsz}.pt"
            save_network(network, options.checkpoint)
        runners = contenders(options.checkpoint, options.peers, options.int8, scratch)
        for number, folder in enumerate(options.folders):
            photos = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
            warm_up = dataset_of(photos, 12, scratch / f"warm-up-{number}")
            dataset = dataset_of(photos, options.images, scratch / f"timed-{number}")
            seconds: dict[str, float] = {}
            for runner in runners.values():
                runner(warm_up)
            for _ in range(options.rounds):
                dataset.clear_sample_fields([name for name in ("ours", "small") if dataset.has_sample_field(name)])
                for name, runner in runners.items():
                    seconds[name] = min(harness.timed(partial(runner, dataset)), seconds.get(name, np.inf))
            boxed = sum(map(bool, dataset.values("ours.detections.label")))
            megapixels = np.mean([np.prod(Image.open(photo).size) for photo in photos]) / 1e6
            precision = store.RUNS.read(dataset)["ours"].precision
            title = (
                f"{options.checkpoint.stem} in {precision} on {folder.name}: {megapixels:.1f} MP, {boxed} with boxes"
            )
            harness.side_by_side(title, options.images, seconds)
            best = limit(options.checkpoint, dataset.values("filepath"))
            print(f"wildfo reaches {best / seconds['wildfo']:.0%} of the decode-plus-network limit")


if __name__ == "__main__":
    main()
