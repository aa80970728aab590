"""Write a detector for field devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import torch
from ultralytics.utils import ASSETS

from wildfo import files, progress
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.inference.loading import INPUT_SIZES
from wildfo.inference.registry import resolve
from wildfo.media.decode import MediaError, Pixels, read_image
from wildfo.models import deployment
from wildfo.models.checkpoints import load_yolo
from wildfo.models.network import as_input

FORMATS = ("onnx", "openvino")


@dataclass(frozen=True)
class DeployedFile:
    path: Path
    size_mb: float
    agreement: deployment.Agreement


@dataclass(frozen=True)
class Deployed(Result):
    formats: dict[str, DeployedFile]
    height: int
    width: int
    dynamic: bool
    classes: tuple[str, ...]
    checked_images: int

    def display(self) -> list[Block]:
        rows = [
            (name, str(each.path), each.size_mb, f"{each.agreement.box_pixels:.1g}", f"{each.agreement.score:.1g}")
            for name, each in self.formats.items()
        ]
        title = f"Written, and compared with the checkpoint on {counted(self.checked_images, 'image')}"
        shape = "batch x 3 x height x width" if self.dynamic else f"1 x 3 x {self.height} x {self.width}"
        return [
            Table(title, ("Format", "Path", "MB", "Largest box gap (px)", "Largest score gap"), rows),
            f"Input: {shape}, RGB from 0 to 1. Output for each candidate: centre x, centre y, width and height in "
            "pixels, then a score for each class. Non-maximum suppression is left to the device.",
        ]


def deploy(
    model: str | Path,
    out: str | Path | None = None,
    *,
    formats: str | Sequence[str] | None = None,
    imgsz: int | None = None,
    height: int | None = None,
    dynamic: bool = False,
    images: Sequence[str | Path] | None = None,
) -> Deployed:
    """Write a YOLO checkpoint to a new folder, which appears only if every file gives the checkpoint's outputs.

    Args:
        model: a checkpoint or a registry name.
        out: a folder that is absent or empty. By default `<name>-deployed`.
        formats: `onnx`, `openvino` or, by default, both.
        imgsz: the input's width. By default the size that the model was trained at.
        height: the input's height, by default as its width. A camera's own shape, such as 480 for 640, saves time.
        dynamic: take any batch and any size that is a multiple of 32.
        images: photos to check on. By default two that come with Ultralytics.
    """
    wanted = [name.strip().lower() for name in ([formats] if isinstance(formats, str) else formats or FORMATS)]
    if unknown := set(wanted) - set(FORMATS):
        raise UsageError(f"wildfo deploys as {' or '.join(FORMATS)}, not as {unknown.pop()!r}.")
    if any(side not in INPUT_SIZES for side in (imgsz, height) if side is not None):
        raise UsageError(f"The input's sides are {INPUT_SIZES[0]} to {INPUT_SIZES[-1]} pixels.")
    weights = resolve(model)
    checkpoint = load_yolo(weights.path, weights.classes)
    stride, width = int(checkpoint.stride.max()), imgsz or weights.input_size or checkpoint.args["imgsz"]
    height, width = (side + -side % stride for side in (height or width, width))
    photos = [_photo(path, width) for path in images or sorted(ASSETS.glob("*.jpg"))]
    inputs = [as_input(cv2.resize(photo, (width, height))) for photo in photos]
    if dynamic:  # a size that tracing has frozen shows only at another size
        inputs.append(torch.cat([as_input(cv2.resize(photos[0], (width + stride, height + 2 * stride)))] * 2))

    out = Path(out or f"{weights.name}-deployed").expanduser().absolute()
    network, written = deployment.exportable(checkpoint, dynamic), {}
    with files.new_folder(out) as folder:
        progress.report("Converting")
        onnx_file, xml = folder / f"{weights.name}.onnx", folder / f"{weights.name}_openvino_model" / "model.xml"
        deployment.write_onnx(network, onnx_file, (height, width))
        if "openvino" in wanted:
            deployment.write_openvino(network, onnx_file, xml, (height, width))
        for name, file, content, place in (
            ("onnx", onnx_file, onnx_file, onnx_file),
            ("openvino", xml, xml.with_suffix(".bin"), xml.parent),
        ):
            if name in wanted:
                progress.report(f"Checking {name}")
                agreement = deployment.check(file, checkpoint, inputs)
                written[name] = DeployedFile(out / place.name, content.stat().st_size / 1e6, agreement)
        if "onnx" not in wanted:
            onnx_file.unlink()
    return Deployed(written, height, width, dynamic, tuple(checkpoint.names.values()), len(photos))


def _photo(path: str | Path, long_side: int) -> Pixels:
    try:
        return read_image(path, long_side)
    except MediaError as error:
        raise WildfoError(f"Cannot check on {path}: {error}.") from None
