"""Build a network from a configuration that names wildfo's blocks, and measure it.

Ultralytics' parser cannot learn new blocks. So it builds stock stand-ins with the same channels, which are then
swapped. The result is a plain `DetectionModel` whose stored configuration keeps the real names: a stock trainer, which
rebuilds from that configuration, stops with a KeyError instead of silently training another network.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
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
    """A copy for inference, with BatchNorm folded into the convolutions."""
    return deepcopy(network).eval().fuse(verbose=False)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_gflops(network: DetectionModel, imgsz: int = PAPER_IMGSZ) -> float:
    """Twice the multiply-adds of all convolutions on one square image, in billions, which is what the papers count."""
    total = 0

    def count(conv: Any, _: Any, output: Tensor) -> None:
        nonlocal total
        total += 2 * output.numel() * conv.weight[0].numel()

    # Convolutions cost the same per pixel at any size, so a small image is enough.
    side = 2 * int(network.stride.max())
    hooks = [module.register_forward_hook(count) for module in network.modules() if isinstance(module, nn.Conv2d)]
    with torch.no_grad():
        network(torch.zeros(1, 3, side, side))
    for hook in hooks:
        hook.remove()
    return total * (imgsz / side) ** 2 / 1e9
