"""From a YOLO checkpoint to the two parts that the CPU back end runs. This is the only step of it that needs torch."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel

from wildfo.inference.detector import Description
from wildfo.models.checkpoints import load_network, trained_on
from wildfo.models.network import count_parameters, fused, layer_maps


def load_fused(path: Path) -> tuple[DetectionModel, Description]:
    """A checkpoint's network as Ultralytics' predict runs it: fused, and with its NMS head if it still has one."""
    network = load_network(path)
    is_yolo = isinstance(network.model[-1], Detect)
    network = (fused(network) if is_yolo else network.fuse(verbose=False)).requires_grad_(False)
    head = network.model[-1]
    return network, Description(
        classes=tuple(network.names[index] for index in range(len(network.names))),
        input_size=int(network.args["imgsz"]),
        parameters=count_parameters(network),
        strides=tuple(int(stride) for stride in head.stride) if is_yolo else (),
        needs_nms=is_yolo and not head.end2end,
        trained_on=trained_on(network),
    )


def convert(network: DetectionModel, trunk_file: Path, boxes_file: Path) -> None:
    """Write everything but the box branch as an OpenVINO model of free size, and the box branch as plain weights."""
    head = network.model[-1]
    branches = head.one2one if head.end2end else head.one2many
    weights: dict[str, Any] = {}
    for level, branch in enumerate(branches["box_head"]):
        for index, conv in enumerate((branch[0].conv, branch[1].conv, branch[2])):
            weights[f"weight{level}{index}"] = conv.weight.permute(2, 3, 1, 0).flatten(0, 2).numpy()
            weights[f"bias{level}{index}"] = conv.bias.numpy()
    np.savez(boxes_file, **weights)

    stride = int(head.stride.max())
    example = torch.zeros(1, 3 * stride, 4 * stride, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        trunk = _Trunk(network, branches["cls_head"]).eval()
        ov.save_model(ov.convert_model(trunk, example_input=example, input=[[1, -1, -1, 3]]), trunk_file, False)


class _Trunk(nn.Module):
    """From 8-bit BGR pixels to each level's class logits, then each level's features, all with channels last."""

    def __init__(self, network: DetectionModel, classifiers: nn.ModuleList) -> None:
        super().__init__()
        self.network, self.sources, self.classifiers = network, network.model[-1].f, classifiers
        # The first convolution absorbs the swap to RGB and the scaling to 0..1.
        first = network.model[0].conv
        first.weight.data = first.weight.data.flip(1) / 255

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        # Converted while flat, or OpenVINO reorders the channels twice only to end where it began.
        outputs = layer_maps(self.network, pixels.flatten(1).float().view(pixels.shape).permute(0, 3, 1, 2))
        features = [outputs[source] for source in self.sources]
        logits = [classifier(x) for classifier, x in zip(self.classifiers, features, strict=True)]
        return tuple(x.permute(0, 2, 3, 1) for x in (*logits, *features))
