"""List, rename and delete a dataset's runs."""

from dataclasses import dataclass, replace

import fiftyone as fo

from wildfo import store
from wildfo.display import Block, Result, Table
from wildfo.records import RunInfo
from wildfo.store import appearance, evaluations, flags, heatmaps
from wildfo.store.runs import check_unused


@dataclass(frozen=True)
class RunState:
    info: RunInfo
    processed: int
    failed: int
    not_processed: int


@dataclass(frozen=True)
class Runs(Result):
    dataset: str
    runs: dict[str, RunState]
    done: str | None = None

    def display(self) -> list[Block]:
        columns = ("run", "processed", "failed", "not processed", "threshold", "input size", "back end", "model")
        rows = [
            (
                *(name, run.processed, run.failed, run.not_processed, run.info.threshold, run.info.input_size),
                *(run.info.backend and f"{run.info.backend} {run.info.precision}", run.info.model),
            )
            for name, run in self.runs.items()
        ]
        listed = Table(f"Runs of {self.dataset}", columns, rows) if rows else f"{self.dataset} has no run."
        return [self.done, listed] if self.done else [listed]


def list_runs(target: store.Target) -> Runs:
    """Each run, with how many of the images it has processed and failed on."""
    selection = store.select(target)
    total, states = selection.count(), {}
    for name, run in store.stored_runs(selection.dataset).items():
        lacking = selection.having(name, [None])
        left, failed = lacking.count(), lacking.lacking(store.error_field(name), [None]).count()
        states[name] = RunState(run, total - left, failed, left - failed)
    return Runs(selection.dataset.name, states)


def rename_run(target: store.Target, run: str, new: str) -> Runs:
    """Rename a run along with its errors, heatmaps, evaluations, repeat groups and survey decisions."""
    dataset = store.select(target).dataset
    (old,), name = store.find_runs(dataset, run), store.run_name(new)
    with store.changing_run(dataset, old.name), store.changing_run(dataset, name):
        check_unused(dataset, name)
        dataset.rename_sample_fields({field: name + field.removeprefix(old.name) for field in _fields(dataset, old)})
        store.RUNS.rename(dataset, old.name, name, replace(old, name=name))
        flags.move_decisions(dataset, old.name, name)
        evaluations.rename_evaluations_of(dataset, old.name, name)
    appearance.tidy(dataset)
    return replace(list_runs(dataset), done=f"Renamed {old.name} to {name}.")


def delete_run(target: store.Target, run: str) -> Runs:
    """Delete a run from the whole dataset, with all that belongs to it. Labels that were accepted from it stay."""
    dataset = store.select(target).dataset
    (old,) = store.find_runs(dataset, run)
    with store.changing_run(dataset, old.name):
        evaluations.delete_evaluations_of(dataset, old.name)
        flags.move_decisions(dataset, old.name, None)
        dataset.delete_sample_fields(_fields(dataset, old))
        store.RUNS.write(dataset, {old.name: None})
    appearance.tidy(dataset)
    return replace(list_runs(dataset), done=f"Deleted {old.name}.")


def _fields(dataset: fo.Dataset, run: RunInfo) -> list[str]:
    heatmap = heatmaps.field_of(run.name)
    fields = [run.name, store.error_field(run.name), *([heatmap] if heatmaps.is_ours(dataset, heatmap) else [])]
    return list(filter(dataset.has_sample_field, fields))
