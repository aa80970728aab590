"""The loop's steps in one go: import, predict, evaluate where there are labels, and mine."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from wildfo import store
from wildfo.display import Block, Result
from wildfo.errors import WildfoError
from wildfo.records import TRUTH
from wildfo.workflows.compare import compare
from wildfo.workflows.evaluate import evaluate
from wildfo.workflows.importing import import_source
from wildfo.workflows.info import info
from wildfo.workflows.mine import mine
from wildfo.workflows.predict import Models, predict, resolve_models

MINED, ANIMALS = "hard", "animals"
"""Saved views."""


@dataclass(frozen=True)
class Loop(Result):
    dataset: str
    view: str
    """The saved view to look at first."""
    steps: dict[str, Result]
    skipped: dict[str, str] = field(default_factory=dict)
    """Why a step could not be done."""

    def display(self) -> list[Block]:
        blocks = [block for step in self.steps.values() for block in step.display()]
        return [*blocks, *(f"Did not {step}: {why}" for step, why in self.skipped.items())]

    def as_json(self) -> dict[str, Any]:
        steps = {name: step.as_json() for name, step in self.steps.items()}
        return {"dataset": self.dataset, "view": self.view, **steps, "skipped": self.skipped}


def run(
    source: str | os.PathLike[str], dataset: str | None = None, models: Models = None, *, layout: str | None = None
) -> Loop:
    """Import a source, predict on what is new, score the runs if there are labels, and mine.

    The runs are scored on the `test` split if there is one. Arguments are those of `import_source` and `predict`.
    """
    runs = list(resolve_models(models))  # A mistyped model fails now, not after a long import.
    imported = import_source(source, dataset, layout=layout)
    name = imported.dataset
    steps: dict[str, Result] = {"import": imported, "predict": predict(name, models)}

    boxed = store.select(name).lacking(TRUTH, [None])
    labelled = bool(boxed.count())
    tag = "test" if boxed.tagged("test").count() else None
    further: dict[str, Callable[[], Result]] = {}
    if labelled:
        further["evaluate"] = lambda: evaluate(name, runs, tag=tag)
        if len(runs) > 1:
            further["compare"] = lambda: compare(name, runs, tag=tag)
    else:
        further["count"] = lambda: info(name)
    further["mine"] = lambda: mine(name, runs, save_as=MINED)

    skipped = {}
    for step, work in further.items():
        try:
            steps[step] = work()
        except WildfoError as error:  # The predictions are stored, and worth a look even if they fit no label.
            skipped[step] = str(error)
    return Loop(name, MINED if labelled and "mine" in steps else ANIMALS, steps, skipped)
