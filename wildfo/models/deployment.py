"""Write a detector as ONNX or OpenVINO, with the input, output and metadata of Ultralytics' own exports."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import openvino as ov
import torch
import yaml
from torch import Tensor
from ultralytics.nn.tasks import DetectionModel

from wildfo.errors import WildfoError
from wildfo.models.network import fused

OPSET = 17  # old enough for the runtimes that field devices ship
BOX_TOLERANCE = 0.5  # pixels
SCORE_TOLERANCE = 0.002


@dataclass(frozen=True)
class Agreement:
    """The largest differences from the checkpoint, over every candidate box of every image checked."""

    box_pixels: float
    score: float


def exportable(network: DetectionModel, dynamic: bool) -> DetectionModel:
    """A fused copy whose only output is batch x (4 + classes) x candidates, before non-maximum suppression."""
    if network.model[-1].cv2 is None:
        raise WildfoError("This checkpoint was saved fused, without its usual head. Deploy the training run's best.pt.")
    network = fused(network).requires_grad_(False)
    network.model[-1].export, network.model[-1].format, network.model[-1].dynamic = True, "onnx", dynamic
    return network


def write_onnx(network: DetectionModel, path: Path, shape: tuple[int, int]) -> None:
    free = {"images": {0: "batch", 2: "height", 3: "width"}, "output0": {0: "batch", 2: "anchors"}}
    with warnings.catch_warnings(action="ignore"):  # the tracer's, about shapes; the check of the result covers them
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, *shape),),
            path,
            input_names=["images"],
            output_names=["output0"],
            dynamic_axes=free if network.model[-1].dynamic else None,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_model_from_string(path.read_bytes())
    onnx.helper.set_model_props(model, {key: str(value) for key, value in _metadata(network, shape).items()})
    onnx.checker.check_model(model)
    path.write_bytes(model.SerializeToString())


def write_openvino(network: DetectionModel, onnx_path: Path, path: Path, shape: tuple[int, int]) -> None:
    """`path` is the .xml file; the weights and `metadata.yaml` go beside it."""
    path.parent.mkdir()
    ov.save_model(ov.convert_model(onnx_path), path, compress_to_fp16=False)
    path.with_name("metadata.yaml").write_text(yaml.safe_dump(_metadata(network, shape)), encoding="utf-8")


@torch.no_grad()
def check(path: Path, checkpoint: DetectionModel, inputs: Sequence[Tensor]) -> Agreement:
    """Run the written file and the checkpoint's own network on the same inputs, and refuse a file that differs."""
    compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    checkpoint.end2end = False
    gaps = [np.abs(compiled(batch.numpy())[0] - checkpoint(batch)[0].numpy()) for batch in inputs]
    found = Agreement(*(float(np.max([gap[:, rows].max() for gap in gaps])) for rows in (slice(4), slice(4, None))))
    if not (found.box_pixels <= BOX_TOLERANCE and found.score <= SCORE_TOLERANCE):
        raise WildfoError(
            f"{path.name} differs from the checkpoint by up to {found.box_pixels:.2g} px in a box and "
            f"{found.score:.2g} in a score, so nothing was written. Try a fixed input size, without --dynamic."
        )
    return found


def _metadata(network: DetectionModel, shape: tuple[int, int]) -> dict[str, Any]:
    return {
        "task": "detect",
        "license": "AGPL-3.0",
        "stride": int(network.stride.max()),
        "batch": 1,
        "channels": 3,
        "imgsz": list(shape),
        "names": network.names,
        "args": {"dynamic": network.model[-1].dynamic, "nms": False},
        "end2end": False,
    }
