"""Named training settings. What a recipe does not name stays at Ultralytics' default."""

from dataclasses import dataclass, replace
from typing import Any

from wildfo.errors import UsageError

DEFAULT_IMGSZ = 640  # pixels on the long side, when neither the user nor the starting weights give a size
ALL_LAYERS = 10_000  # to freeze; the head always trains
SPARSE_EPOCHS, SPARSE_STEPS = 5, 600  # the least of each under the penalty, by default
PENALTIES = ("group", "paper", "magnitude")
STRIDE = 32  # pixels; input sizes are multiples of this


@dataclass(frozen=True)
class Recipe:
    name: str
    epochs: int = 100
    batch: int = 16
    nominal_batch: int = 64
    """Images per optimiser step. Smaller batches are accumulated up to it."""
    optimizer: str = "auto"
    learning_rate: float = 0.01
    scratch_rate: float | None = None
    """The learning rate without starting weights, if it is another."""
    weight_decay: float = 0.0005
    warmup_epochs: float = 3.0
    patience: int = 100
    """Epochs without a better validation score before stopping. At 0, no epoch is validated and the last is kept."""
    plain_epochs: int = 10
    """The last epochs, which see whole images instead of mosaics."""
    field_augment: bool = False
    freeze: int = 0
    """How many of the first layers stay as the starting weights have them."""
    imitation_steps: int = 400
    """Batches for which new layers imitate the starting network before training."""
    imgsz: int = 0
    """The long side in pixels. At 0, it is left to the starting weights."""

    def summed_rate(self, images: int) -> float:
        """The learning rate added up over a run's steps. It falls linearly from epoch to epoch."""
        return self.learning_rate * -(-images // max(self.nominal_batch, self.batch)) * (self.epochs + 1) / 2

    def arguments(self) -> dict[str, Any]:
        """The recipe in the words of Ultralytics' trainer."""
        return {
            "epochs": self.epochs,
            "batch": self.batch,
            "nbs": max(self.nominal_batch, self.batch),
            "optimizer": self.optimizer,
            "lr0": self.learning_rate,
            "weight_decay": self.weight_decay,
            "warmup_epochs": self.warmup_epochs,
            # The default starts the biases at 0.1, a rate that suits only SGD from scratch.
            "warmup_bias_lr": 0.1 if self.optimizer == "SGD" and self.warmup_epochs >= 3 else 0.0,
            "patience": self.patience,
            "val": self.patience > 0,
            "close_mosaic": min(self.plain_epochs, self.epochs // 3),
            "freeze": self.freeze,
            "imgsz": self.imgsz,
        }


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("standard"),
        # A short run needs many optimiser steps, and a CPU gains nothing from a large batch.
        Recipe(
            "quick",
            epochs=10,
            batch=8,
            nominal_batch=8,
            optimizer="AdamW",
            learning_rate=0.0005,
            scratch_rate=0.004,
            warmup_epochs=0.5,
            patience=0,
            freeze=5,
        ),
        Recipe("wildasm", epochs=5000, optimizer="SGD", patience=50, imitation_steps=0, imgsz=640),
        Recipe(
            "aps",
            epochs=300,
            batch=8,
            optimizer="SGD",
            weight_decay=0.005,
            field_augment=True,
            imitation_steps=0,
            imgsz=640,
        ),
    )
}
_LEAST = {"epochs": 1, "batch": 1, "patience": 0, "freeze": 0, "imgsz": 2 * STRIDE}


def sparse_recipe(tuning: Recipe, images: int, epochs: int | None) -> Recipe:
    """The head alone, by plain SGD, for which the penalty's proximal step is exact. Its last epoch is what counts."""
    epochs = epochs or max(SPARSE_EPOCHS, -(-SPARSE_STEPS * tuning.batch // max(images, tuning.batch)))
    sizes: dict[str, Any] = {
        "epochs": epochs,
        "batch": tuning.batch,
        "nominal_batch": tuning.batch,
        "imgsz": tuning.imgsz,
    }
    return Recipe("sparse", optimizer="SGD", warmup_epochs=0, patience=0, freeze=ALL_LAYERS, **sizes)


def find_recipe(name: str, **changes: Any) -> Recipe:
    """A named recipe, with those of the changes that are not None."""
    if (recipe := RECIPES.get(name.strip().lower())) is None:
        raise UsageError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    changes = {key: value for key, value in changes.items() if value is not None}
    for key, least in _LEAST.items():
        if changes.get(key, least) < least:
            raise UsageError(f"{key} must be at least {least}, not {changes[key]}.")
    if "imgsz" in changes:
        changes["imgsz"] = -(-changes["imgsz"] // STRIDE) * STRIDE
    if "learning_rate" in changes:
        if not 0 < changes["learning_rate"] <= 1:
            raise UsageError(f"The learning rate must be above 0 and at most 1, not {changes['learning_rate']}.")
        if recipe.optimizer == "auto":  # which would ignore the rate
            changes["optimizer"] = "SGD"
    return replace(recipe, **changes)
