"""Train a detector on an export, a YOLO folder or a dataset."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError
from wildfo.inference.registry import resolve
from wildfo.models.checkpoints import load_network, load_starting_network, notes_of, trained_on
from wildfo.models.fitting import epochs_done, find_device, fit
from wildfo.models.network import count_parameters, fused
from wildfo.models.recipes import DEFAULT_IMGSZ, Recipe, find_recipe
from wildfo.models.scoring import Scores, score
from wildfo.models.staging import Staged
from wildfo.models.variants import find_variant
from wildfo.workflows.training_folder import Data, TrainingFolder, claim, find_data, reopen

DEFAULT_VARIANT = "wildasm"
USEFUL_MAP50 = 0.1
"""Under this, a detector finds next to nothing, and the result says what would help."""


@dataclass(frozen=True)
class Training(Result):
    weights: Path
    """The checkpoint, ready for `predict`."""
    variant: str
    started_from: str | None
    inherited: float
    """The share of the parameters that the starting weights filled."""
    recipe: Recipe
    epochs: int
    """How many were trained. Early stopping can end a run before the recipe's number."""
    parameters: int
    data: Staged
    scores: Scores
    seconds: float

    def display(self) -> list[Block]:
        scores, start = self.scores, self.started_from or "scratch"
        summary = [(scores.precision, scores.recall, scores.map50, scores.map50_95)]
        blocks: list[Block] = [
            f"Trained {self.variant} from {start} for {counted(self.epochs, 'epoch')} at {self.recipe.imgsz} px, "
            f"with the {self.recipe.name} recipe.",
            *self.data.display(),
            Table(f"On {scores.split}, by Ultralytics' val", ("Precision", "Recall", "mAP50", "mAP50-95"), summary),
            Table("By class", ("Class", "AP50"), list(scores.ap50.items())),
        ]
        if self.started_from and self.inherited < 1:
            blocks.insert(1, f"The starting weights filled {self.inherited:.0%} of its parameters.")
        if scores.map50 < USEFUL_MAP50:
            start_well = "" if self.started_from else "start from trained weights with --weights, "
            blocks.append(f"This detector has learnt little. To improve it, {start_well}train longer or add images.")
        return [*blocks, f"Use it with --model {self.weights}"]


def train(
    data: "Data | None" = None,
    *,
    variant: str | None = None,
    weights: str | Path | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    patience: int | None = None,
    freeze: int | None = None,
    field_augment: bool | None = None,
    residual_attention: bool | None = None,
    seed: int = 0,
    device: str | None = None,
    tag: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
) -> Training:
    """Train a detector and score it on `val`. Repeating the call continues an interrupted run, or reports a done one.

    Args:
        data: a data.yaml or YOLO folder, which is only read; or a dataset, view or dataset's name, which is exported
            as a new round. Then the view fills `train`, and `val` and `test` are the dataset's.
        variant: a name from `list_models`. By default the architecture of `weights`, and without those `wildasm`.
        weights: a checkpoint or registry name to start from. Layers that the variant lacks or adds are handled.
        recipe: `standard`, `quick`, `wildasm` or `aps`. By default `quick` on a CPU and `standard` on a GPU. The
            options from `epochs` to `field_augment` change single settings of it.
        imgsz: the long side in pixels. By default the recipe's, else that of `weights`, else 640.
        patience: epochs without a better score on `val` before stopping. With 0 the last epoch is kept.
        freeze: how many of the first layers stay as `weights` has them.
        field_augment: the APS paper's seven augmentations, on the training images.
        residual_attention: a shortcut around MHSA. By default there is one only if MHSA is added to trained weights.
        device: `cpu`, `mps`, or GPUs such as `0` or `0,1`. Several GPUs train through DDP.
        tag: only the dataset's images with this tag fill `train`.
        out: the run's folder. By default a new one under `runs/`.
        resume: continue the run in `out`, or the latest under `runs/`, with the data and settings that it began with.
    """
    if resume:
        with reopen(out) as folder:
            return _train_in(folder, device)
    if data is None:
        raise UsageError("Name what to train on: a data.yaml or a dataset.")
    variant = find_variant(variant or DEFAULT_VARIANT).name if variant or not weights else None
    changes = {"epochs": epochs, "imgsz": imgsz, "batch": batch, "learning_rate": learning_rate, "freeze": freeze}
    start, chosen = plan(weights, recipe, device, **changes, patience=patience, field_augment=field_augment)
    settings = {"step": "train", "variant": variant, **start, "recipe": chosen, "seed": seed}
    name = variant or f"{resolve(start['weights']).name}-tuned"
    with claim(find_data(data, tag), out, name, {**settings, "residual": residual_attention}, chosen.imgsz) as folder:
        return _train_in(folder, device)


def plan(
    weights: str | Path | None, recipe: str | None, device: str | None, **changes: Any
) -> tuple[dict[str, Any], Recipe]:
    """The starting weights as a request records them, and the recipe with every default settled."""
    chosen = find_recipe(recipe or ("quick" if find_device(device).type == "cpu" else "standard"), **changes)
    start: dict[str, Any] = {"weights": None, "weights_hash": None}
    size = DEFAULT_IMGSZ
    if weights:
        found = resolve(weights)
        start = {"weights": found.model, "weights_hash": found.hash}
        network = load_starting_network(found.path)
        size = found.input_size or network.args["imgsz"]
    elif chosen.scratch_rate and changes.get("learning_rate") is None:
        chosen = replace(chosen, learning_rate=chosen.scratch_rate)
    return start, replace(chosen, imgsz=chosen.imgsz or size)


def fit_in(
    folder: TrainingFolder, out: Path, variant: str | None, seed: int, device: str | None, residual: bool | None = None
) -> Path:
    """Train one network with the folder's recipe and starting weights."""
    request = folder.request
    source = None
    if request["weights"] and not (out / "weights" / "last.pt").exists():  # a resumed run no longer needs them
        found = resolve(request["weights"])
        source = load_starting_network(found.path, found.classes)
    notes = {
        "variant": variant or (source and notes_of(source).get("variant")),
        "trained_on": folder.trained_on(source and trained_on(source)),
    }
    built, recipe = find_variant(variant) if variant else None, Recipe(**request["recipe"])
    return fit(folder.data_yaml, out, built, source, recipe, notes, seed=seed, device=device, residual=residual)


def _train_in(folder: TrainingFolder, device: str | None) -> Training:
    began, request = time.monotonic(), folder.request
    best = fit_in(folder, folder.path, request["variant"], request["seed"], device, request["residual"])
    network = load_network(best)
    return Training(
        weights=best,
        variant=notes_of(network)["variant"] or Path(network.yaml.get("yaml_file", "a detector")).stem,
        started_from=request["weights"],
        inherited=notes_of(network)["inherited"],
        recipe=Recipe(**request["recipe"]),
        epochs=epochs_done(folder.path),
        parameters=count_parameters(fused(network)),
        data=folder.staged,
        scores=score(network, folder.data_yaml, "val", find_device(device)),
        seconds=time.monotonic() - began,
    )
