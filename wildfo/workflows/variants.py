"""List the networks that wildfo can train, and the trained models that it knows by name."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wildfo import progress
from wildfo.display import Block, Result, Table
from wildfo.errors import UsageError
from wildfo.inference.latency import milliseconds
from wildfo.inference.loading import converted
from wildfo.inference.registry import DEMO_MODELS, registry, resolve
from wildfo.models.checkpoints import save_network
from wildfo.models.layout import compose
from wildfo.models.network import PAPER_IMGSZ, Size, build_network, size_of
from wildfo.models.variants import VARIANTS, find_variant

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Models(Result):
    classes: int
    variants: dict[str, Size]
    latency_ms: dict[str, float]
    """Of one 4:3 frame on one core, as `predict` runs it. Empty unless it was asked for."""
    pretrained: dict[str, str]
    """What `--model` and `--weights` take by name."""

    def display(self) -> list[Block]:
        columns = ["Variant", "Parameters", "GFLOPs", "MB", *(["Latency (ms)"] if self.latency_ms else [])]
        rows = [
            (name, size.params, size.gflops, size.size_mb, self.latency_ms.get(name))[: len(columns)]
            for name, size in self.variants.items()
        ]
        return [
            Table(f"Variants to train (classes: {self.classes}; fused; {PAPER_IMGSZ} px)", columns, rows),
            Table("Trained models", ("Name", "What it is"), list(self.pretrained.items())),
        ]

    def as_json(self) -> dict[str, Any]:
        rows = {name: {**asdict(size), "latency_ms": self.latency_ms.get(name)} for name, size in self.variants.items()}
        return {"classes": self.classes, "variants": rows, "pretrained": self.pretrained}


def list_models(variants: Sequence[str] | None = None, *, classes: int = 10, latency: bool = False) -> Models:
    """Each variant's fused parameters, GFLOPs of its convolutions at 640 px, and size in half floats.

    Args:
        variants: only these.
        classes: how many the head predicts.
        latency: also time each on this machine's CPU, which takes several seconds a variant.
    """
    if not 1 <= classes <= MAX_CLASSES:
        raise UsageError(f"The number of classes is from 1 to {MAX_CLASSES:,}, not {classes}.")
    chosen = [find_variant(name) for name in ([variants] if isinstance(variants, str) else variants or VARIANTS)]
    sizes, times = {}, {}
    for variant in progress.track(chosen, "Building networks"):
        network = build_network(compose(variant), classes)
        sizes[variant.name] = size_of(network)
        if latency:
            network.args = {"imgsz": PAPER_IMGSZ}
            with tempfile.TemporaryDirectory() as folder:
                save_network(network, path := Path(folder, f"{variant.name}.pt"))
                times[variant.name] = milliseconds(path)
                shutil.rmtree(converted(resolve(path)))  # random weights, which will never be seen again
    pretrained = {name: entry.about for name, entry in registry().items()}
    return Models(
        classes, sizes, times, pretrained | dict.fromkeys(DEMO_MODELS, "Knows the demo's synthetic animals only")
    )
