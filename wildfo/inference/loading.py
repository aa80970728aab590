"""From weights to a running detector: which back end, at what size and precision, and the cache of converted models."""

import os
import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from wildfo import files, progress
from wildfo.errors import UsageError
from wildfo.inference import hub
from wildfo.inference.detector import Description, Detector
from wildfo.inference.registry import Weights

CONVERSION_VERSION = 2
"""Raise it when `conversion` writes something else: cached models are then made again."""

PRECISIONS = ("auto", "fp32", "int8")
INPUT_SIZES = range(32, 4097)
MAX_THREADS = 16
"""Each holds an image and a network's activations, so this bounds memory on large machines."""

TRUNK, BOXES, DESCRIPTION = "trunk.xml", "boxes.npz", "description.json"

_DESCRIPTION = TypeAdapter(Description)


@dataclass(frozen=True)
class Setup:
    """A model and how it will run on this machine."""

    weights: Weights
    description: Description
    input_size: int
    backend: str
    precision: str
    devices: tuple[str, ...]
    quantised: Path | None = None
    """The INT8 trunk, once it has been calibrated."""


def threads() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)


def devices_of(device: str = "auto") -> tuple[str, ...]:
    """`auto` and `cuda` mean every NVIDIA GPU. Without a driver, torch is not even imported to find that out."""
    device = device.strip().lower()
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return ("cpu",)
    import torch

    gpus = tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    usable = ("cpu", *gpus, *(["mps"] if torch.backends.mps.is_available() else []))
    if device == "auto" or (device == "cuda" and gpus):
        return gpus or ("cpu",)
    chosen = tuple(f"cuda:{each}" if each.isdigit() else each for each in map(str.strip, device.split(",")))
    if not set(chosen) <= set(usable):
        raise UsageError(f"The device {device!r} is not available. This machine has: {', '.join(usable)}.")
    return chosen


def set_up(weights: Weights, *, size: int | None = None, device: str = "auto", precision: str = "auto") -> Setup:
    """Decide how a model runs. A YOLO checkpoint is converted for the CPU the first time that it is seen."""
    if precision not in PRECISIONS:
        raise UsageError(f"The precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if size is not None and size not in INPUT_SIZES:
        raise UsageError(f"The input size is {INPUT_SIZES[0]} to {INPUT_SIZES[-1]} pixels, not {size}.")
    devices = devices_of("cpu" if precision == "int8" and device == "auto" else device)
    description = _DESCRIPTION.validate_json((converted(weights) / DESCRIPTION).read_bytes())
    if weights.classes and len(weights.classes) == len(description.classes):
        description = replace(description, classes=weights.classes)
    backend = "openvino" if devices == ("cpu",) and description.strides else "torch"
    if precision == "int8" and backend != "openvino":
        raise UsageError("INT8 is for YOLO checkpoints on the CPU.")
    if precision == "auto" and backend == "openvino":
        from wildfo.inference.cpu import native_precision

        precision = native_precision()
    elif precision == "auto":
        precision = "fp16" if description.strides and devices[0].startswith("cuda") else "fp32"
    size = size or weights.input_size or description.input_size
    if not weights.from_hub:
        size += -size % max(description.strides, default=32)
    return Setup(weights, description, size, backend, precision, devices)


def converted(weights: Weights) -> Path:
    """The cached folder with a model's description and, for a YOLO, its two converted parts."""
    folder = files.cache("models") / f"{weights.hash[:32]}-{CONVERSION_VERSION}-{version('openvino')}"
    with files.exclusive(str(folder), f"preparing {weights.name}", wait=True):
        if not folder.exists():
            progress.report(f"Preparing {weights.name} (once)")
            with files.new_folder(folder) as aside:
                if weights.from_hub:
                    *_, description = hub.load(weights.path)
                else:
                    from wildfo.inference.conversion import convert, load_fused

                    network, description = load_fused(weights.path)
                    if description.strides:
                        convert(network, aside / TRUNK, aside / BOXES)
                (aside / DESCRIPTION).write_bytes(_DESCRIPTION.dump_json(description))
    return folder


def load(setup: Setup, callers: int | None = None) -> Detector:
    """The detector, ready for so many threads to call it at once."""
    if setup.weights.from_hub:
        return hub.HubDetector(setup.weights.path, setup.input_size, setup.devices)
    if setup.backend == "torch":
        from wildfo.inference.accelerated import TorchDetector
        from wildfo.inference.conversion import load_fused

        network, _ = load_fused(setup.weights.path)
        return TorchDetector(network, setup.description, setup.input_size, setup.precision, setup.devices)
    from wildfo.inference.cpu import cpu_detector

    folder = converted(setup.weights)
    trunk = setup.quantised or folder / TRUNK
    return cpu_detector(
        trunk, folder / BOXES, setup.description, setup.input_size, setup.precision, callers or threads()
    )
