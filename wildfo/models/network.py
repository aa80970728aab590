"""Build a network from a configuration that names wildfo's blocks, and measure it.

Ultralytics' parser cannot learn new blocks. So it builds stock stand-ins with the same channels, which are then
swapped. The result is a plain `DetectionModel` whose stored configuration keeps the real names: a stock trainer, which
rebuilds from that configuration, stops with a KeyError instead of silently training another network.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from ultralytics.nn.modules import Bottleneck
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import LOGGER
from ultralytics.utils.torch_utils import initialize_weights

from wildfo.models import head
from wildfo.models.blocks import MHSA, ACmix, GSConv, PConv, VoVGSCSPC, WConcat
from wildfo.models.layout import Config

PAPER_IMGSZ = 640  # pixels; the papers count operations on a square of this side
PRUNED = "Pruned"  # before the head's name, when its widths are in the configuration's `head_widths`
_STAND_INS = {
    "WConcat": "Concat",
    "MHSA": "nn.Identity",
    "GSConv": "Conv",
    "VoVGSCSPC": "C3k2",
    "C3k2-P": "C3k2",
    "C2PSA-ACmix": "C2PSA",
}


@contextmanager
def quiet() -> Iterator[None]:
    """Silence Ultralytics, which logs and draws progress bars on standard output."""
    level = LOGGER.level
    LOGGER.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        LOGGER.setLevel(level)


@quiet()
def build_network(config: Config, classes: int) -> DetectionModel:
    """A network with fresh weights."""
    config = {**deepcopy(config), "nc": classes}
    stand_ins = deepcopy(config)
    for row in stand_ins["backbone"] + stand_ins["head"]:
        row[2] = _STAND_INS.get(row[2], row[2].removeprefix(PRUNED))
    network = DetectionModel(stand_ins, verbose=False)

    for i, (_, _, name, arguments) in enumerate(config["backbone"] + config["head"]):
        if name in _STAND_INS:
            layer: Any = _real_layer(name, arguments, network.model, i)
            layer.i, layer.f, layer.type = i, network.model[i].f, name
            layer.np = sum(parameter.numel() for parameter in layer.parameters())
            network.model[i] = layer
    if "head_widths" in config:
        for name, branch in head.branches(network.model[-1]).items():
            head.resize(branch, config["head_widths"][name])
        network.model[-1].bias_init()
    initialize_weights(network)  # sets BatchNorm's epsilon and momentum in the new layers
    network.yaml = {**config, "channels": 3}
    return network


def _real_layer(name: str, arguments: list[Any], layers: Any, i: int) -> nn.Module:
    layer = layers[i]
    match name:
        case "WConcat":
            return WConcat(len(layer.f))
        case "MHSA":
            return MHSA(layers[i - 1].cv2.conv.out_channels, residual=arguments[0])
        case "GSConv":
            return GSConv(layer.conv.in_channels, layer.conv.out_channels, *arguments[1:])
        case "VoVGSCSPC":
            return VoVGSCSPC(layer.cv1.conv.in_channels, layer.cv2.conv.out_channels)
        case "C3k2-P":
            for bottleneck in [module for module in layer.modules() if isinstance(module, Bottleneck)]:
                c = bottleneck.cv1.conv.in_channels
                bottleneck.cv1, bottleneck.cv2 = PConv(c), PConv(c)
        case "C2PSA-ACmix":
            for block in layer.m:
                block.attn = ACmix(layer.c)
    return layer


def fused(network: DetectionModel) -> DetectionModel:
    """A copy for inference, with BatchNorm folded in and the head that Ultralytics' predict uses."""
    network = deepcopy(network).eval()
    network.end2end = network.model[-1].cv2 is None
    return network.fuse(verbose=False)


def as_input(pixels: NDArray[np.uint8]) -> Tensor:
    """One BGR image as a network's batch."""
    return torch.from_numpy(pixels).flip(2).permute(2, 0, 1)[None].contiguous() / 255


def layer_maps(network: DetectionModel, images: Tensor) -> list[Tensor]:
    """The output of each layer before the head."""
    maps = [network.model[0](images)]
    for layer in network.model[1:-1]:
        maps.append(layer(maps[layer.f] if isinstance(layer.f, int) else [maps[i] for i in layer.f]))
    return maps


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@dataclass(frozen=True)
class Size:
    params: int
    """After fusing."""
    gflops: float
    """Twice the multiply-adds of all convolutions on a square of `PAPER_IMGSZ`, which is what the papers count."""
    size_mb: float
    """Of a checkpoint's weights, which are half floats and not fused."""


@torch.no_grad()
def size_of(network: DetectionModel) -> Size:
    counted, operations = fused(network), 0

    def count(conv: Any, _: Any, output: Tensor) -> None:
        nonlocal operations
        operations += 2 * output.numel() * conv.weight[0].numel()

    for module in counted.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(count)
    # Convolutions cost the same per pixel at any size, so a small image is enough.
    side = 2 * int(network.stride.max())
    counted(torch.zeros(1, 3, side, side))
    stored = sum(tensor.numel() for tensor in network.state_dict().values())
    return Size(count_parameters(counted), operations * (PAPER_IMGSZ / side) ** 2 / 1e9, 2 * stored / 1e6)
