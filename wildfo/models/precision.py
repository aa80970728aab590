"""Train in bfloat16 on processors that have instructions for it. Ultralytics does so on GPUs only."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_forward(device: torch.device) -> torch.autocast:
    """A context in which networks compute in bfloat16, where that is faster."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, has_fast_bfloat16(device))


def in_bfloat16(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a CPU forward pass. Its outputs are float32, because the loss decodes boxes and needs the digits."""

    def wrapped(images: torch.Tensor) -> Any:
        with fast_forward(images.device):
            outputs = forward(images.contiguous(memory_format=torch.channels_last))
        return tree_map_only(torch.Tensor, lambda tensor: tensor.float() if tensor.ndim == 3 else tensor, outputs)

    return wrapped
