"""Find out where and why runs fail."""

from collections.abc import Iterable
from dataclasses import dataclass

from wildfo import store
from wildfo.display import Block, Result
from wildfo.errors import WildfoError
from wildfo.evaluation import tables
from wildfo.evaluation.classes import ClassMismatchError
from wildfo.evaluation.figures import Figures, measure
from wildfo.evaluation.thresholds import Goals
from wildfo.workflows.scoring import NothingToScoreError, read_run, threshold_of


@dataclass(frozen=True)
class Diagnosis(Result):
    runs: dict[str, Figures]
    notes: list[str]

    def display(self) -> list[Block]:
        return [*(block for figures in self.runs.values() for block in tables.diagnosis(figures)), *self.notes]


def diagnose(
    target: store.Target,
    runs: str | Iterable[str] | None = None,
    *,
    tag: str | None = None,
    conf: float | None = None,
    any_animal: bool = False,
    raw: bool = False,
    recall: float = Goals.recall,
    precision: float = Goals.precision,
) -> Diagnosis:
    """Error types and their cost, slices, animal-or-blank measures and thresholds to use. Nothing is stored.

    Images that have a species but no boxes count for the animal-or-blank measures.

    Args:
        target, runs, tag, conf, any_animal, raw: as for `evaluate`.
        recall: the target for each class's threshold, and for the review that can be saved.
        precision: the target for each class's other threshold.
    """
    goals, selection = Goals(recall, precision), store.select(target, tag)
    figures, notes = {}, []
    for run in store.find_runs(selection.dataset, runs):
        threshold = threshold_of(run, conf)
        try:
            reading = read_run(selection, run, raw=raw, fold=any_animal, needs_boxes=False)
        except (ClassMismatchError, NothingToScoreError) as error:
            if runs:
                raise
            notes.append(str(error))
            continue
        figures[run.name] = measure(run.name, reading.scores(), threshold, goals=goals, notes=reading.notes).figures
    if not figures:
        raise WildfoError(" ".join(notes))
    return Diagnosis(figures, notes)
