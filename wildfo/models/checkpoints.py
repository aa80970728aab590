"""Read and write checkpoints. Reading never runs code from the file."""

import zipfile
from collections.abc import Sequence
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
import ultralytics
from ultralytics.nn.modules import Detect, v10Detect
from ultralytics.nn.tasks import BaseModel, DetectionModel, RTDETRDetectionModel, guess_model_task, torch_safe_load
from ultralytics.utils import DEFAULT_CFG_DICT

from wildfo.errors import WildfoError
from wildfo.files import new_file
from wildfo.models.network import quiet  # which also registers wildfo's blocks for weights-only loading

NOTES = "wildfo"
"""The key of wildfo's own record in a network's configuration, which travels through resuming and DDP unchanged."""


def load_network(path: str | Path) -> DetectionModel:
    """The detector in an Ultralytics or wildfo checkpoint: float, in eval mode and not fused.

    It has `names`, `stride`, and `args` with the training arguments, among them `imgsz`.
    """
    checkpoint = read_checkpoint(path)
    network = checkpoint.get("ema") or checkpoint.get("model")
    if not isinstance(network, BaseModel):
        raise WildfoError(f"{path} holds no Ultralytics network. Give the best.pt or last.pt of a training run.")
    if not _is_yolo_detector(network) and type(network) is not RTDETRDetectionModel:
        kind = task if (task := guess_model_task(network)) != "detect" else type(network).__name__
        raise WildfoError(
            f"{path} is a {kind} model. wildfo runs YOLO and RT-DETR models that were trained for the detect task."
        )

    arguments = checkpoint.get("train_args") or {}
    network.args = {**DEFAULT_CFG_DICT, **(arguments if isinstance(arguments, dict) else vars(arguments))}
    if isinstance(size := network.args["imgsz"], list | tuple):
        network.args["imgsz"] = max(size)
    if not isinstance(network.names, dict):
        network.names = dict(enumerate(network.names))
    network.names = {int(i): str(name) for i, name in network.names.items()}
    network.task, network.pt_path = "detect", str(path)
    return network.float().eval()


def load_yolo(path: str | Path, classes: Sequence[str] | None = None) -> DetectionModel:
    """As `load_network`, for the steps that need a YOLO head. `classes` are a registry's names for its outputs."""
    network = load_network(path)
    if not _is_yolo_detector(network):
        raise WildfoError(f"{path} is an RT-DETR model. wildfo predicts with those, but this step needs a YOLO model.")
    if classes and len(classes) == len(network.names):
        network.names = dict(enumerate(classes))
    return network


def load_starting_network(path: str | Path, classes: Sequence[str] | None = None) -> DetectionModel:
    """As `load_yolo`, for training."""
    network = load_yolo(path, classes)
    if network.is_fused():
        raise WildfoError(f"{path} was fused for inference and cannot be trained. Use the training run's best.pt.")
    return network


def _is_yolo_detector(network: BaseModel) -> bool:
    return type(network) is DetectionModel and type(network.model[-1]) in (Detect, v10Detect)


@quiet()
def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Everything in a checkpoint, by weights-only loading."""
    path = Path(path).absolute()  # Ultralytics would download a missing file that has the name of one of its own
    if not path.is_file():
        raise WildfoError(f"There is no checkpoint at {path}.")
    if path.suffix.lower() != ".pt" or not zipfile.is_zipfile(path):
        raise WildfoError(
            f"{path} is not a whole PyTorch checkpoint (.pt). If it was copied or downloaded, repeat that."
        )
    try:
        return dict(torch_safe_load(str(path), safe_only=True)[0])
    except Exception as error:
        raise WildfoError(_refusal(path)) from error


def _refusal(path: Path) -> str:
    try:
        needed = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except Exception:
        needed = []
    if any(name.startswith(("models.yolo.", "models.common.")) for name in needed):
        return (
            f"{path} comes from the old YOLOv5 repository, as MegaDetector v5 does, and loads only by running that "
            "code. Use `--model sorrel` or `--model larch` (MegaDetector v1000), which wildfo fetches, or import this "
            "model's results file with `wildfo import --as RUN`."
        )
    if needed:
        return (
            f"{path} needs code that wildfo does not load from a checkpoint ({', '.join(sorted(needed)[:3])}). "
            "Only Ultralytics' own layers and wildfo's are supported."
        )
    return f"{path} is damaged, or is not an Ultralytics checkpoint. Give the best.pt or last.pt of a training run."


def save_network(network: DetectionModel, path: Path) -> None:
    """Write a network in half floats, with its training arguments and without optimiser, as Ultralytics reads it."""
    saved = deepcopy(network).half().to("cpu", memory_format=torch.contiguous_format).requires_grad_(False)
    saved.criterion = saved.pt_path = None
    checkpoint = {
        "model": saved,
        "train_args": {key: value for key, value in saved.args.items() if key in DEFAULT_CFG_DICT},
        "epoch": -1,
        "date": datetime.now(UTC).isoformat(),
        "version": ultralytics.__version__,
        "license": "AGPL-3.0",
    }
    with new_file(path) as aside:
        torch.save(checkpoint, aside)


def notes_of(network: DetectionModel) -> dict[str, Any]:
    """What wildfo recorded when it trained a network; empty for any other."""
    return dict(network.yaml.get(NOTES, {}))


def trained_on(checkpoint: str | Path | DetectionModel) -> dict[str, Any] | None:
    """The data that a checkpoint was trained on, or None if wildfo did not train it.

    `path` names the last data.yaml, and `dataset`, `round` and `export_id` its export if it is one. `fingerprints` and
    `sites` list the training images and their sites, including those that its starting weights had seen.
    """
    network = load_network(checkpoint) if isinstance(checkpoint, str | Path) else checkpoint
    if not (record := notes_of(network).get("trained_on")):
        return None
    # They are stored as one string, because weights-only loading of a million strings takes many seconds.
    return {**record, "fingerprints": record["fingerprints"].split()}
