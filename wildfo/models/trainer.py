"""Ultralytics' detection trainer, adapted to wildfo's networks, staged data and CPUs.

DDP workers and resumed runs rebuild the trainer from its arguments and its network alone. So wildfo's own settings
are kept in the network's configuration.
"""

import shutil
from copy import copy
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from ultralytics.data import YOLODataset
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import YAML, callbacks
from ultralytics.utils.torch_utils import unwrap_model

from wildfo import progress
from wildfo.files import new_file
from wildfo.models import sparsity
from wildfo.models.augment import field_augment
from wildfo.models.checkpoints import notes_of
from wildfo.models.network import build_network
from wildfo.models.precision import has_fast_bfloat16, in_bfloat16


class FieldDataset(YOLODataset):
    """Applies the field augmentation to each image before it enters a mosaic."""

    def get_image_and_label(self, index: int) -> dict[str, Any]:
        label = super().get_image_and_label(index)
        instances = label["instances"]
        instances.convert_bbox("xyxy")
        instances.denormalize(*label["img"].shape[1::-1])
        rng = np.random.default_rng(np.random.randint(2**31))  # Ultralytics seeds the global generator of each worker
        label["img"], boxes = field_augment(label["img"], instances.bboxes, rng)
        instances.update(boxes)
        return label


def read_staged(data_yaml: str | Path) -> dict[str, Any]:
    """A staged set as Ultralytics wants it. Its own reader would download a font."""
    data = YAML.load(data_yaml)
    splits = {split: str(Path(data_yaml).parent / data[split]) for split in ("train", "val", "test") if split in data}
    return {**splits, "names": data["names"], "nc": len(data["names"]), "channels": 3}


class Trainer(DetectionTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Ultralytics would import and attach every experiment tracker that is installed.
        with mock.patch.object(callbacks, "add_integration_callbacks"):
            super().__init__(*args, **kwargs)

    def get_dataset(self) -> dict[str, Any]:
        return read_staged(self.args.data)

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> DetectionModel:
        """Rebuild the network of a run that is being resumed. A new run is handed its network ready-made."""
        network = build_network(cfg, self.data["nc"])
        network.load_state_dict(weights.state_dict())
        return network

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> YOLODataset:
        if mode != "train" or not notes_of(unwrap_model(self.model)).get("field_augment"):
            return super().build_dataset(img_path, mode, batch)
        return FieldDataset(img_path, imgsz=self.args.imgsz, batch_size=batch, hyp=copy(self.args), data=self.data)

    def _setup_train(self) -> None:
        # Its check of float16 downloads a model, so mixed precision means bfloat16 here.
        self.args.amp = "bf16" if self.device.type == "cuda" and has_fast_bfloat16(self.device) else False
        super()._setup_train()
        network = unwrap_model(self.model)
        self.sparsity = notes_of(network).get("sparsity")
        self.prunable = sparsity.prunable_layers(network)
        if self.device.type == "cpu":
            # The moving average, which is what gets saved, has been copied by now and stays free of this wrapper.
            network.predict = in_bfloat16(network.predict)

    def build_optimizer(self, model: Any, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        if self.device.type != "cpu":
            return super().build_optimizer(model, *args, **kwargs)
        optimizer = super().build_optimizer(model.to(memory_format=torch.channels_last), *args, **kwargs)
        if type(optimizer) is torch.optim.AdamW:
            for group in optimizer.param_groups:
                group["fused"] = True
        return optimizer

    def optimizer_step(self) -> None:
        super().optimizer_step()
        if self.sparsity:
            rate = self.optimizer.param_groups[0]["lr"]
            sparsity.shrink(self.prunable, self.sparsity["penalty"], rate * self.sparsity["strength"])

    def run_callbacks(self, event: str) -> None:
        if event == "on_train_start":
            self.batches_done = self.start_epoch * len(self.train_loader)
        elif event == "on_train_batch_end":
            self.batches_done += 1
            progress.report("Training", self.batches_done, self.epochs * len(self.train_loader))

    def validate(self) -> tuple[dict[str, float], float | None]:
        return super().validate() if self.args.val else ({}, None)

    def save_metrics(self, metrics: dict[str, float]) -> None:
        measured = {key: value for key, value in metrics.items() if self.args.val or key.startswith(("train/", "lr/"))}
        super().save_metrics(measured)

    def save_model(self) -> bool:
        """Write aside and rename, so that a kill never leaves half a checkpoint to resume from."""
        last, best = self.wdir / "last.pt", self.wdir / "best.pt"
        with new_file(last) as aside:
            self.last = self.best = aside
            super().save_model()
            self.last, self.best = last, best
            if self.best_fitness == self.fitness:
                with new_file(best) as best_aside:
                    shutil.copyfile(aside, best_aside)
        return True

    def final_eval(self) -> None:
        """Left to the caller, which also outlives DDP's workers."""
