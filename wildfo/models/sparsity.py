"""Group sparsity on the detection head: penalise whole channels, then remove the dead ones."""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

from wildfo.models import head


def prunable_layers(network: nn.Module) -> list[Conv]:
    detect = network.get_submodule("model")[-1]
    return [block for branch in head.branches(detect).values() for block in head.hidden_layers(branch)]


@torch.no_grad()
def shrink(layers: list[Conv], penalty: str, step: float) -> None:
    """One proximal step of a penalty, where `step` is the learning rate times the penalty's strength.

    Done after the optimiser's step, it gives true zeros, and escapes loss scaling and gradient clipping.
    """
    for block in layers:
        if penalty == "group":
            factor = (1 - step / head.channel_norms(block).clamp(min=1e-12)).clamp(min=0)
            block.bn.weight.mul_(factor)
            block.bn.bias.mul_(factor)
        elif penalty == "paper":
            weight = block.conv.weight
            weight.copy_(nn.functional.softshrink(weight, step / weight[0].numel()))
