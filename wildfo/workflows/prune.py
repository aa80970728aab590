"""Make a trained detector's head smaller by group sparsity."""

import math
from dataclasses import dataclass
from pathlib import Path

from ultralytics.nn.tasks import DetectionModel

from wildfo.display import Block, Result, Table
from wildfo.errors import UsageError
from wildfo.inference.latency import milliseconds
from wildfo.inference.registry import resolve
from wildfo.models import head, sparsity
from wildfo.models.checkpoints import load_network, load_starting_network, notes_of, trained_on
from wildfo.models.fitting import find_device, fit, starting_network
from wildfo.models.network import Size, size_of
from wildfo.models.recipes import PENALTIES, Recipe, sparse_recipe
from wildfo.models.scoring import Scores, score
from wildfo.models.staging import Staged
from wildfo.models.trainer import read_staged
from wildfo.models.transfer import shared_classes
from wildfo.workflows.train import plan
from wildfo.workflows.training_folder import Data, claim, find_data

BEFORE, CUT, PRUNED, CONTROL = "before", "cut, not yet fine-tuned", "pruned", "same training, not pruned"
LATENCY_TURNS = 4
NOTABLE_LOSS = 0.03  # of mAP50-95


@dataclass(frozen=True)
class Stage:
    weights: Path | None
    size: Size
    latency_ms: float | None
    """One 4:3 frame on one core, as `predict` runs it."""
    scores: Scores


@dataclass(frozen=True)
class Pruning(Result):
    weights: Path
    """The pruned and fine-tuned checkpoint."""
    penalty: str
    strength: float
    widths: dict[str, list[int]]
    removed_channels: int
    dead_channels: int
    """Of the removed ones, those that the penalty had silenced. The others were the weakest."""
    stages: dict[str, Stage]
    data: Staged

    def display(self) -> list[Block]:
        before, after = self.stages[BEFORE], self.stages[PRUNED]
        columns = ("", "Parameters", "GFLOPs", "Latency (ms)", "mAP50", "mAP50-95")
        rows = [
            (name, each.size.params, each.size.gflops, each.latency_ms, each.scores.map50, each.scores.map50_95)
            for name, each in self.stages.items()
        ]
        how = "by magnitude alone" if self.penalty == "magnitude" else f"after the {self.penalty} penalty"
        loss = self.stages.get(CONTROL, before).scores.map50_95 - after.scores.map50_95
        advice = f"Pruning cost {loss:.2f} of mAP50-95. Lower --remove, or raise --sparse-epochs and --epochs."
        return [
            f"Removed {self.removed_channels:,} channels of the head {how}; {self.dead_channels:,} of them were dead. "
            f"The network has {1 - after.size.params / before.size.params:.1%} fewer parameters.",
            *self.data.display(),
            Table(f"On {after.scores.split}, by Ultralytics' val", columns, rows),
            *([advice] if loss > NOTABLE_LOSS else []),
            f"Use it with --model {self.weights}",
        ]


def prune(
    data: Data,
    *,
    weights: str | Path,
    remove: float = 0.7,
    penalty: str = "group",
    strength: float | None = None,
    sparse_epochs: int | None = None,
    epochs: int | None = None,
    recipe: str | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    control: bool = False,
    seed: int = 0,
    device: str | None = None,
    tag: str | None = None,
    out: str | Path | None = None,
) -> Pruning:
    """Train the head under a penalty, remove its dead channels, and fine-tune. Repeating the call resumes it.

    Args:
        data: as for `train`.
        weights: the trained checkpoint, which is only read.
        remove: the share of the head's weights to remove at least. If too few channels die, the weakest follow them.
        penalty: `group` (on each channel's BatchNorm scale and shift), `paper` (L1 on its filter), or `magnitude`
            (none: the smallest filters go).
        strength: the penalty's lambda. By default it is set from the weights and the number of steps.
        sparse_epochs: of the head alone, under the penalty. By default 5, or as many as make 600 steps.
        epochs: of fine-tuning. This and the remaining options are as for `train`.
        control: also train a copy in the same way without penalty or pruning, to show what pruning itself costs.
    """
    penalty = penalty.strip().lower()
    if penalty not in PENALTIES:
        raise UsageError(f"The penalty is one of {', '.join(PENALTIES)}, not {penalty!r}.")
    if not 0 <= remove < 1:
        raise UsageError(f"--remove is a share of the head from 0 to under 1, such as 0.7, not {remove}.")
    if (sparse_epochs is not None and sparse_epochs < 1) or (strength is not None and not 0 <= strength < math.inf):
        raise UsageError("Pruning needs at least one sparse epoch, and a strength from 0 up.")
    start, tuning = plan(weights, recipe, device, epochs=epochs, imgsz=imgsz, batch=batch)
    found = resolve(weights)
    original = load_starting_network(found.path, found.classes)
    settings = {"step": "prune", **start, "recipe": tuning, "sparse_epochs": sparse_epochs, "seed": seed}
    settings |= {"penalty": penalty, "strength": strength, "remove": remove}

    with claim(find_data(data, tag), out, f"{found.name}-pruned", settings, tuning.imgsz) as folder:
        staged, names = folder.staged, read_staged(folder.data_yaml)["names"]
        before, _ = starting_network(None, original, names)
        if unknown := set(names) - set(shared_classes(original, before)[1]):
            missing = ", ".join(names[i] for i in sorted(unknown))
            raise UsageError(f"{weights} does not know {missing}. Train it on this data before pruning it.")
        notes = {"variant": notes_of(original).get("variant"), "trained_on": folder.trained_on(trained_on(original))}

        def trained(out: Path, source: DetectionModel, recipe: Recipe, **more: object) -> Path:
            return fit(folder.data_yaml, out, None, source, recipe, {**notes, **more}, seed=seed, device=device)

        sparse = sparse_recipe(tuning, staged.images["train"], sparse_epochs)
        if penalty == "magnitude":
            strength = 0.0
        elif strength is None:
            strength = sparsity.default_strength(before, penalty, sparse.summed_rate(staged.images["train"]))
        penalised = {"sparsity": {"penalty": penalty, "strength": strength}} if strength else {}
        thinned = load_network(trained(folder.path / "sparse", original, sparse, **penalised))
        cut, dead = sparsity.cut(thinned, penalty, remove)
        best = trained(folder.path, cut, tuning)
        networks = {BEFORE: before, CUT: cut, PRUNED: load_network(best)}
        paths = {BEFORE: found.path, PRUNED: best}
        if control:
            first = trained(folder.path / ("control-head" if strength else "sparse"), original, sparse)
            paths[CONTROL] = trained(folder.path / "control", load_network(first), tuning)
            networks[CONTROL] = load_network(paths[CONTROL])

        stages, latencies = {}, _latencies(paths, tuning.imgsz)
        for name, network in networks.items():
            scores = score(network, folder.data_yaml, staged.report_split, find_device(device), tuning.imgsz)
            stages[name] = Stage(paths.get(name), size_of(network), latencies.get(name), scores)
        old, new = head.widths_of(original.model[-1]), head.widths_of(cut.model[-1])
        removed = sum(map(sum, old.values())) - sum(map(sum, new.values()))
        return Pruning(best, penalty, strength, new, removed, dead, stages, staged)


def _latencies(paths: dict[str, Path], imgsz: int) -> dict[str, float]:
    """Each one's best of a few turns. The gain is smaller than what another program's busy moment would add."""
    turns = [{name: milliseconds(path, imgsz) for name, path in paths.items()} for _ in range(LATENCY_TURNS)]
    return {name: min(turn[name] for turn in turns) for name in paths}
