"""Training speed, and the accuracy figures of docs/papers.md.

    python -m benchmarks.training speed [--images N]
    python -m benchmarks.training latency [VARIANT...]
    python -m benchmarks.training accuracy DATA_YAML VARIANT [--weights CHECKPOINT] [--recipe R] [--epochs N] --out DIR
    python -m benchmarks.training prune DATA_YAML CHECKPOINT [--penalty P] [--epochs N] --out DIR

`accuracy` and `prune` take minutes to hours, and resume in `--out`.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
import openvino as ov
import torch
import typer
import yaml
from PIL import Image

import wildfo
from benchmarks.harness import processor, side_by_side, timed
from wildfo.demo.survey import write_training_set
from wildfo.display import Table
from wildfo.formats import registry
from wildfo.inference import loading
from wildfo.inference.registry import resolve
from wildfo.models.checkpoints import load_network, save_network
from wildfo.models.fitting import find_device
from wildfo.models.layout import compose
from wildfo.models.network import build_network, quiet, size_of
from wildfo.models.recipes import find_recipe
from wildfo.models.scoring import score
from wildfo.models.variants import find_variant
from wildfo.records import HELD_OUT

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

CAMERA_FRAME = (2304, 1728)  # 4 MP
ROUNDS = 60


@app.command()
def speed(images: int = 160, epochs: int = 3, imgsz: int = 320) -> None:
    """wildfo against Ultralytics' trainer on the CPU: YOLO11n, the same settings, synthetic 4 MP frames."""
    from ultralytics import YOLO

    recipe = find_recipe("quick", epochs=epochs, imgsz=imgsz, freeze=0, learning_rate=0.002)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = write_training_set(folder / "data", images, seed=0)
        for path in data.parent.rglob("*.jpg"):
            Image.open(path).resize(CAMERA_FRAME).save(path, quality=90)

        def theirs() -> None:
            with quiet(), mock.patch("ultralytics.data.utils.check_font"):  # which would download one
                YOLO("yolo11n.yaml").train(data=data, project=folder, device="cpu", plots=False, **recipe.arguments())

        def ours() -> None:
            settings = {"epochs": epochs, "imgsz": imgsz, "learning_rate": recipe.learning_rate}
            wildfo.train(data, variant="yolo11n", recipe="quick", device="cpu", out=folder / "ours", **settings)

        import torchvision  # noqa: F401  (both load it and the optimisers lazily, which would count against the first)

        torch.optim.AdamW([torch.zeros(1)])
        print(f"{processor()}, {os.cpu_count()} cores")
        side_by_side("Training, start to end", images * epochs, {"wildfo": timed(ours), "Ultralytics": timed(theirs)})


@app.command()
def latency(variants: Annotated[list[str] | None, typer.Argument()] = None, imgsz: int = 640) -> None:
    """Variants side by side, untrained and with four classes."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{name}.pt") for name in variants or ("yolov8n", "wildasm", "yolo11n", "aps")}
        for name, path in paths.items():
            network = build_network(compose(find_variant(name)), 4)
            network.args = {"imgsz": imgsz}
            save_network(network, path)
        _print_latencies(paths, imgsz)


@app.command()
def accuracy(
    data: Path,
    variant: str,
    out: Annotated[Path, typer.Option()],
    weights: Path | None = None,
    recipe: str = "quick",
    epochs: int | None = None,
    imgsz: int = 320,
) -> None:
    """Train one variant, and score it on the original val and test images."""
    result = wildfo.train(data, variant=variant, weights=weights, recipe=recipe, epochs=epochs, imgsz=imgsz, out=out)
    print(result, f"{result.seconds:.0f} s", sep="\n")
    _print_scores({variant: result.weights, **({"starting weights": weights} if weights else {})}, data, imgsz)


@app.command()
def prune(
    data: Path,
    weights: Path,
    out: Annotated[Path, typer.Option()],
    penalty: str = "group",
    epochs: int = 6,
    imgsz: int = 320,
    control: bool = True,
) -> None:
    """Prune a checkpoint, against the same training without pruning."""
    result = wildfo.prune(data, weights=weights, penalty=penalty, epochs=epochs, imgsz=imgsz, control=control, out=out)
    print(result, result.widths, sep="\n")
    paths = {name: stage.weights for name, stage in result.stages.items() if stage.weights}
    _print_scores(paths, data, imgsz)
    _print_latencies(paths, imgsz)


def _print_scores(checkpoints: Mapping[str, Path], data: Path, imgsz: int) -> None:
    """On copies of the files as they are: the shrunken images that training scores on give slightly other figures."""
    source, rows = registry.read(data, "yolo"), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, record in enumerate(each for each in source.images if each.split in HELD_OUT):
            (place := folder / str(record.split)).mkdir(exist_ok=True)
            shutil.copyfile(record.filepath, place / f"{number}.jpg")
            boxes = ((source.classes.index(box.label), *box.xywh) for box in record.boxes or ())
            (place / f"{number}.txt").write_text(
                "".join(f"{i} {x + w / 2} {y + h / 2} {w} {h}\n" for i, x, y, w, h in boxes)
            )
        splits = [split for split in HELD_OUT if (folder / split).exists()]
        config = {**{split: split for split in splits}, "names": dict(enumerate(source.classes))}
        (folder / "data.yaml").write_text(yaml.safe_dump(config))
        for label, path in checkpoints.items():
            network = load_network(path)
            for split in splits:
                scores = score(network, folder / "data.yaml", split, find_device(None), imgsz)
                rows.append((label, size_of(network).params, split, f"{scores.map50:.4f}", f"{scores.map50_95:.4f}"))
    print(Table(f"\nOriginal images at {imgsz} px", ("", "parameters", "split", "mAP50", "mAP50-95"), rows))


def _print_latencies(checkpoints: Mapping[str, Path], imgsz: int) -> None:
    """Medians on one core. The networks take turns, so that a busy moment costs each the same."""
    height = -(-imgsz * 3 // 4 // 32) * 32
    frame, batch = np.full((height, imgsz, 3), 114, np.uint8), np.zeros((1, 3, height, imgsz), np.float32)
    calls: list[Callable[[], object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(checkpoints.values()):
            detector = loading.load(loading.set_up(resolve(path), size=imgsz, device="cpu"), callers=1)
            file = wildfo.deploy(path, Path(folder, str(number)), formats="onnx", imgsz=imgsz, height=height)
            whole = ov.Core().compile_model(file.formats["onnx"].path, "CPU", {"INFERENCE_NUM_THREADS": 1})
            calls += [lambda detector=detector: detector([frame]), lambda whole=whole: whole(batch)]
    medians = 1000 * np.median([[timed(call) for call in calls] for _ in range(ROUNDS)], 0).reshape(-1, 2)
    rows = [(name, f"{ours:.2f}", f"{whole:.2f}") for name, (ours, whole) in zip(checkpoints, medians, strict=True)]
    print(
        Table(f"\nms for a blank {imgsz}x{height} frame on {processor()}", ("", "predict", "deployed, OpenVINO"), rows)
    )


if __name__ == "__main__":
    app()
