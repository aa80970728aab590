"""Group sparsity on the detection head: penalise whole channels, then remove the dead ones.

The paper sums each filter's L1 norm. That is plain weighted L1, which zeroes single weights, and the BatchNorm after
the filter undoes its scale anyway. The `group` penalty acts on what BatchNorm cannot undo: its own scale and shift.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import DetectionModel

from wildfo.models import head
from wildfo.models.network import PRUNED

CHANNEL_STEP = 8  # widths stay multiples of this, which vector instructions handle at full speed
DEAD_NORM = 0.02
"""A channel under this norm is dead. It is not zero, because checkpoints hold a moving average that lags."""
PRESSURE = 1.0
"""By default the penalty's steps add up, over a run, to this many times the median size of what they shrink."""
LEAST_SUMMED_RATE = 3.0
"""A shorter run gets no stronger penalty than this one would, since even useful channels could not resist it."""


def prunable_layers(network: DetectionModel) -> list[Conv]:
    return [block for branch in head.branches(network.model[-1]).values() for block in head.hidden_layers(branch)]


def default_strength(network: DetectionModel, penalty: str, summed_rate: float) -> float:
    """A lambda that suits the weights and the run's length. `summed_rate` adds the learning rate over all steps."""
    layers = prunable_layers(network)
    if penalty == "group":
        sizes = [head.channel_norms(block) for block in layers]
    else:
        sizes = [block.conv.weight.detach().abs().sum((1, 2, 3)) for block in layers]
    return PRESSURE * float(torch.cat(sizes).median()) / max(summed_rate, LEAST_SUMMED_RATE)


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
        else:
            weight = block.conv.weight
            weight.copy_(nn.functional.softshrink(weight, step / weight[0].numel()))


def importance(block: Conv, penalty: str) -> Tensor:
    """What each channel is judged by: its norm, or its filter's L1 norm as a share of the layer's mean."""
    if penalty == "group":
        return head.channel_norms(block)
    sizes = block.conv.weight.detach().abs().sum((1, 2, 3))
    return sizes / sizes.mean().clamp(min=1e-12)


def cut(network: DetectionModel, penalty: str, share: float) -> tuple[DetectionModel, int]:
    """A copy without the dead channels, and without the next weakest until `share` of the head's weights is gone.

    Also returns how many of the removed channels were dead.
    """
    network = deepcopy(network)
    branches = head.branches(network.model[-1])
    ranked = {
        (name, i): importance(block, penalty).sort(descending=True)
        for name, branch in branches.items()
        for i, block in enumerate(head.hidden_layers(branch))
    }
    widths = head.widths_of(network.model[-1])

    def size() -> int:
        return sum(head.weights_at(branch, widths[name]) for name, branch in branches.items())

    allowed = (1 - share) * size()
    while True:
        tails = {}
        for (name, i), (values, _) in ranked.items():
            if narrower := (widths[name][i] - 1) // CHANNEL_STEP * CHANNEL_STEP:
                tails[name, i, narrower] = float(values[narrower])
        if not tails or (size() <= allowed and min(tails.values()) >= DEAD_NORM):
            break
        name, i, widths[name][i] = min(tails, key=tails.__getitem__)

    for name, branch in branches.items():
        head.keep_channels(
            branch, [ranked[name, i].indices[:width].sort().values for i, width in enumerate(widths[name])]
        )
    network.yaml["head_widths"] = widths
    network.yaml["head"][-1][2] = PRUNED + network.yaml["head"][-1][2].removeprefix(PRUNED)
    return network, sum(int((values[widths[name][i] :] < DEAD_NORM).sum()) for (name, i), (values, _) in ranked.items())
