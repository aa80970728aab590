"""Change the hidden widths of a detection head.

Each level has a box branch and a class branch: two hidden layers and a final 1x1 convolution, with no skips. From
YOLO11 on, a depthwise convolution precedes each hidden layer of the class branch and shares its input's channels.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

Widths = dict[str, list[int]]


def branches(head: nn.Module) -> dict[str, nn.Sequential]:
    """The head's branches by name, such as `cv2.0` for the boxes and `cv3.0` for the classes of the finest level."""
    return {
        f"{kind}.{level}": branch
        for kind in ("cv2", "cv3", "one2one_cv2", "one2one_cv3")
        for level, branch in enumerate(getattr(head, kind, None) or ())
    }


def hidden_layers(branch: nn.Sequential) -> list[Conv]:
    """The two layers of a branch whose output channels can be removed."""
    return [block for block in branch.modules() if isinstance(block, Conv) and block.conv.groups == 1]


def widths_of(head: nn.Module) -> Widths:
    return {name: [block.conv.out_channels for block in hidden_layers(b)] for name, b in branches(head).items()}


def weights_at(branch: nn.Sequential, widths: Sequence[int]) -> int:
    """How many convolution weights a branch would have at other widths."""
    convs = [module for module in branch.modules() if isinstance(module, nn.Conv2d)]
    outputs = iter((*widths, convs[-1].out_channels))
    total, channels = 0, convs[0].in_channels
    for conv in convs:
        inputs, channels = (channels, next(outputs)) if conv.groups == 1 else (1, channels)
        total += inputs * channels * conv.kernel_size[0] * conv.kernel_size[1]
    return total


def channel_norms(block: Conv) -> Tensor:
    """The length of each channel's BatchNorm scale and shift. At zero the channel is silent."""
    return torch.hypot(block.bn.weight.detach(), block.bn.bias.detach())


def resize(branch: nn.Sequential, widths: Sequence[int]) -> None:
    """Give a branch other widths and fresh hidden weights."""
    layers = hidden_layers(branch)
    if [block.conv.out_channels for block in layers] == list(widths):
        return
    keep_channels(branch, [torch.zeros(width, dtype=torch.long) for width in widths])
    for module in branch.modules():
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            module.reset_parameters()


@torch.no_grad()
def keep_channels(branch: nn.Sequential, kept: Sequence[Tensor]) -> None:
    """Cut a branch down to the given output channels of its two hidden layers.

    A removed channel still emits the constant SiLU(shift), which is folded into the next layer.
    """
    remaining = iter(kept)
    inputs: Tensor | None = None
    constants = torch.empty(0)
    for block in (module for module in branch.modules() if isinstance(module, Conv)):
        conv, bn = block.conv, block.bn
        if conv.groups == 1:
            if inputs is not None:
                bn.running_mean -= _drop_inputs(conv, inputs, constants)
            inputs, constants = next(remaining), block.act(bn.bias.clone())
        elif inputs is not None:
            response = constants * conv.weight.sum((1, 2, 3))
            constants = block.act(
                (response - bn.running_mean) * (bn.running_var + bn.eps).rsqrt() * bn.weight + bn.bias
            )
            conv.in_channels = conv.groups = len(inputs)
        else:  # the first depthwise layer belongs to the neck's channels
            continue
        conv.weight, conv.out_channels = nn.Parameter(conv.weight[inputs]), len(inputs)
        bn.weight, bn.bias = nn.Parameter(bn.weight[inputs]), nn.Parameter(bn.bias[inputs])
        bn.running_mean, bn.running_var, bn.num_features = bn.running_mean[inputs], bn.running_var[inputs], len(inputs)
    final = branch[-1]
    assert isinstance(final, nn.Conv2d) and final.bias is not None and inputs is not None
    final.bias.add_(_drop_inputs(final, inputs, constants))


def _drop_inputs(conv: nn.Conv2d, kept: Tensor, constants: Tensor) -> Tensor:
    """Keep only some input channels, and return what the others' constants added to each output."""
    lost = conv.weight.sum((2, 3)) @ constants.index_fill(0, kept, 0)
    conv.weight, conv.in_channels = nn.Parameter(conv.weight[:, kept]), len(kept)
    return lost
