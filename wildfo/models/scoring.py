"""Score a network on a staged split with Ultralytics' validator, whose figures are the ones that the papers report."""

from dataclasses import dataclass
from pathlib import Path

import torch
from ultralytics.data import build_dataloader
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.nn.tasks import DetectionModel

from wildfo import progress
from wildfo.models.network import fused, quiet
from wildfo.models.trainer import read_staged

BATCH = 16  # images; Ultralytics' default, which decides how they are padded


@dataclass(frozen=True)
class Scores:
    """Precision and recall are those at the confidence of the best F1, as Ultralytics reports them."""

    split: str
    images: int
    precision: float
    recall: float
    f1: float
    map50: float
    map50_95: float
    ap50: dict[str, float]


@quiet()
@torch.inference_mode()
def score(
    network: DetectionModel, data_yaml: Path, split: str, device: torch.device, imgsz: int | None = None
) -> Scores:
    """The validator's steps are called one by one, since its own loop would download a font."""
    validator = DetectionValidator(
        save_dir=data_yaml.parent, args={"imgsz": imgsz or network.args["imgsz"], "split": split, "plots": False}
    )
    validator.data, validator.device, validator.stride = read_staged(data_yaml), device, int(network.stride.max())
    validator.args.rect = True
    dataset = validator.build_dataset(validator.data[split], batch=BATCH)
    validator.dataloader = build_dataloader(dataset, BATCH, workers=0, shuffle=False, device=device)
    model = fused(network).to(device, memory_format=torch.channels_last)
    validator.init_metrics(model)
    for batch in progress.track(validator.dataloader, f"Scoring on {split}"):
        batch = validator.preprocess(batch)
        validator.update_metrics(validator.postprocess(model(batch["img"])), batch)
    validator.get_stats()
    box = validator.metrics.box
    ap50 = {network.names[int(i)]: float(ap) for i, ap in zip(box.ap_class_index, box.ap50, strict=True)}
    precision, recall = float(box.mp), float(box.mr)
    f1 = 2 * precision * recall / (precision + recall or 1)
    return Scores(split, len(dataset), precision, recall, f1, float(box.map50), float(box.map), ap50)
