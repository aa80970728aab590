"""Runs: a Detections field, its error field, and the record of where the boxes came from."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

import fiftyone as fo

from wildfo.errors import UsageError, WildfoError
from wildfo.records import TRUTH, RunInfo
from wildfo.store.catalog import RUNS
from wildfo.store.datasets import declare, detection_fields, exclusive, standard_fields
from wildfo.store.documents import error_field

PROPOSALS = "proposals"
"""Model-labelled boxes that wait to be accepted. They are neither truth nor a run."""

MAX_NAME_CHARACTERS = 60

_RESERVED = {
    *standard_fields(),
    *dir(fo.Sample),
    *("id", "filepath", "tags", "metadata", "created_at", "last_modified_at", "frames", "split", "origin"),
    *(
        "width",
        "height",
        "latitude",
        "longitude",
        "hard_score",
        "hard_reasons",
        "clock_shift",
        "reviewed_at",
        PROPOSALS,
    ),
}


def run_name(text: str) -> str:
    """Any text as a name that FiftyOne takes for a field and an evaluation key, and that wildfo needs for no other."""
    unaccented = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", unaccented)).strip("_")[:MAX_NAME_CHARACTERS]
    if not name:
        raise UsageError(f"{text!r} cannot be a run's name: it needs a letter or a digit.")
    if name[0].isdigit() or name.startswith("eval_"):
        name = f"run_{name}"
    return f"{name}_run" if name in _RESERVED or keyword.iskeyword(name) or name.endswith("_error") else name


def register_run(dataset: fo.Dataset, run: RunInfo) -> None:
    """Store a run's record and declare its fields. The name must come from `run_name`."""
    if run.name not in RUNS.read(dataset):
        check_unused(dataset, run.name)
    # The record goes first: after a kill in between, the name is still known to be a run's.
    RUNS.write(dataset, {run.name: run})
    declare(
        dataset,
        {
            run.name: fo.EmbeddedDocumentField(fo.Detections),
            f"{run.name}.detections.suppressed": fo.ListField(fo.StringField()),
            f"{run.name}.detections.raw_label": fo.StringField(),
            f"{run.name}.detections.raw_confidence": fo.FloatField(),
            error_field(run.name): fo.StringField(),
        },
    )


def changing_run(dataset: fo.Dataset, name: str) -> AbstractContextManager[None]:
    """Keep other jobs from changing a run's boxes meanwhile."""
    return exclusive(dataset.name, f"changing the run {name}")


def check_unused(dataset: fo.Dataset, name: str) -> None:
    """Refuse a new run's name if it would take over a field."""
    for field in (name, error_field(name)):
        if dataset.has_sample_field(field):
            raise UsageError(f"{dataset.name!r} already has a field named {field!r}. Give the run another name.")


def stored_runs(dataset: fo.Dataset) -> dict[str, RunInfo]:
    """Every run, then every other Detections field that is not ground truth, with default settings."""
    fields = [field for field in detection_fields(dataset) if field not in (TRUTH, PROPOSALS)]
    recorded = {name: run for name, run in RUNS.read(dataset).items() if name in fields}
    return recorded | {field: RunInfo(field) for field in fields if field not in recorded}


def find_runs(dataset: fo.Dataset, names: str | Iterable[str] | None = None) -> Sequence[RunInfo]:
    """The named runs, or all of them when none is named. There is at least one."""
    runs = stored_runs(dataset)
    if not runs:
        raise WildfoError(f"{dataset.name!r} has no run yet. Make one with predict, or import one.")
    found = {}
    for name in [names] if isinstance(names, str) else names or runs:
        if not (run := runs.get(name) or runs.get(run_name(name))):
            raise WildfoError(f"{dataset.name!r} has no run named {name!r}. Runs: {', '.join(runs)}.")
        found[run.name] = run
    return list(found.values())
