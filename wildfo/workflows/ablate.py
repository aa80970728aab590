"""Train every variant of a paper's family under one protocol, and print its ablation table."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from wildfo import progress
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError
from wildfo.models.checkpoints import load_network
from wildfo.models.fitting import find_device
from wildfo.models.network import Size, size_of
from wildfo.models.recipes import Recipe
from wildfo.models.scoring import Scores, score
from wildfo.models.staging import Staged
from wildfo.models.variants import FAMILIES, find_variant
from wildfo.workflows.train import fit_in, plan
from wildfo.workflows.training_folder import Data, claim, find_data

if TYPE_CHECKING:
    from wildfo import store

MEASURES = {"Precision": "precision", "Recall": "recall", "F1": "f1", "mAP50": "map50", "mAP50-95": "map50_95"}


@dataclass(frozen=True)
class AblationRow:
    switches: tuple[str, ...]
    size: Size
    weights: list[Path]
    scores: list[Scores]
    """One for each seed."""

    def summary(self, measure: str) -> float | str:
        values = [getattr(each, measure) for each in self.scores]
        return values[0] if len(values) == 1 else f"{fmean(values):.3f} ± {stdev(values):.3f}"


@dataclass(frozen=True)
class Ablation(Result):
    family: str
    folder: Path
    recipe: Recipe
    seeds: int
    variants: dict[str, AblationRow]
    data: Staged
    runs: tuple[str, ...]
    """The runs that were predicted and evaluated in the dataset, if the data was one."""

    def display(self) -> list[Block]:
        rows = [
            (name, *map(row.summary, MEASURES.values()), row.size.params, row.size.gflops, row.size.size_mb)
            for name, row in self.variants.items()
        ]
        title = f"The {self.family} family on {self.data.report_split}, by Ultralytics' val"
        blocks: list[Block] = [
            f"Each variant: the {self.recipe.name} recipe, {counted(self.recipe.epochs, 'epoch')} at "
            f"{self.recipe.imgsz} px, {counted(self.seeds, 'seed')}. The checkpoints are in {self.folder}.",
            *self.data.display(),
            Table(title, ("Variant", *MEASURES, "Parameters", "GFLOPs", "MB"), rows),
            "One seed cannot tell a small gain from chance. Repeat the command with --seeds 3 to add two more."
            if self.seeds == 1
            else "Each figure is the mean over the seeds and their standard deviation.",
        ]
        return [*blocks, *([f"Stored and evaluated as runs: {', '.join(self.runs)}."] if self.runs else [])]


def ablate(
    data: Data,
    *,
    family: str = "wildasm",
    variants: Sequence[str] | None = None,
    seeds: int = 1,
    weights: str | Path | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    field_augment: bool | None = None,
    device: str | None = None,
    tag: str | None = None,
    out: str | Path | None = None,
) -> Ablation:
    """Train a family and score it on `test`, or on `val` if there is none. Repeating the call trains what is missing.

    Args:
        data: as for `train`. In a dataset, each checkpoint also predicts on the scored split and is evaluated there.
        family: `wildasm` or `aps`, each with its eight ablations, or `stock` for the baselines.
        variants: only these members of the family.
        seeds: how many times each is trained.
        weights: what each starts from. This and the remaining options are as for `train`.
    """
    family = family.strip().lower()
    if family not in FAMILIES:
        raise UsageError(f"The family is one of {', '.join(FAMILIES)}, not {family!r}.")
    if family == "stock" and weights:
        raise UsageError("The stock networks differ too much to share starting weights. Leave out --weights.")
    if seeds < 1:
        raise UsageError(f"--seeds is how many times each variant is trained, from 1 up, not {seeds}.")
    wanted = set(map(find_variant, [variants] if isinstance(variants, str) else variants or ()))
    if strangers := wanted - set(FAMILIES[family]):
        names = ", ".join(variant.name for variant in FAMILIES[family])
        raise UsageError(f"{strangers.pop().name} is not of the {family} family, which has: {names}.")
    members = [variant for variant in FAMILIES[family] if variant in wanted or not wanted]
    start, chosen = plan(weights, recipe, device, epochs=epochs, imgsz=imgsz, batch=batch, field_augment=field_augment)
    source, settings = find_data(data, tag), {"step": "ablate", "family": family, **start, "recipe": chosen}

    with claim(source, out, f"{family}-ablation", settings, chosen.imgsz) as folder:
        staged, rows = folder.staged, {}
        for variant in members:
            paths = []
            for seed in range(seeds):
                with _named(f"{variant.name}, seed {seed}"):
                    paths.append(fit_in(folder, folder.path / f"{variant.name}-seed{seed}", variant.name, seed, device))
            scores = [score(load_network(p), folder.data_yaml, staged.report_split, find_device(device)) for p in paths]
            rows[variant.name] = AblationRow(variant.switches, size_of(load_network(paths[0])), paths, scores)
        checkpoints = [path for row in rows.values() for path in row.weights]
        runs = () if isinstance(source, Path) else _evaluate(source, staged.report_split, folder.path, checkpoints)
        return Ablation(family, folder.path, chosen, seeds, rows, staged, runs)


def _named(name: str) -> AbstractContextManager[None]:
    """Put a name before the stages that are reported inside the block."""
    outer = copy_context()
    return progress.listening(lambda stage, *counts: outer.run(progress.report, f"{name}: {stage}", *counts))


def _evaluate(selection: "store.Selection", split: str, folder: Path, checkpoints: list[Path]) -> tuple[str, ...]:
    from wildfo.workflows.evaluate import evaluate
    from wildfo.workflows.predict import predict

    runs: list[str] = []
    for path in checkpoints:  # one at a time, so that memory does not grow with the family
        runs += predict(selection.whole(), {f"{folder.name[-24:]} {path.parents[1].name}": path}, tag=split).runs
    evaluate(selection.whole(), runs=runs, tag=split)
    return tuple(runs)
