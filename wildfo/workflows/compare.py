"""Set runs side by side on the same images, and say which differences are more than noise."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from wildfo import progress, store
from wildfo.display import Block, Result, Table
from wildfo.errors import WildfoError
from wildfo.evaluation import tables
from wildfo.evaluation.bootstrap import RESAMPLES, Resampling, check_resampling
from wildfo.evaluation.classes import ClassMismatchError
from wildfo.evaluation.comparison import Difference, differences
from wildfo.evaluation.figures import Figures, Measured, measure
from wildfo.evaluation.ranking import Ranking
from wildfo.evaluation.scores import Scores
from wildfo.evaluation.thresholds import Goals
from wildfo.records import RunInfo
from wildfo.store.scoring import scorable
from wildfo.workflows.scoring import read_run, run_title, threshold_of


@dataclass(frozen=True)
class Cost:
    """What a run's record says of its size and speed. None where it says nothing."""

    parameters: int | None
    megabytes: float | None
    input_size: int | None
    images_per_second: float | None
    backend: str | None

    @classmethod
    def of(cls, run: RunInfo) -> "Cost":
        return cls(
            run.parameters,
            run.size_bytes / 1e6 if run.size_bytes else None,
            run.input_size,
            run.images / run.seconds if run.seconds else None,
            " ".join(filter(None, (run.backend, run.precision))) or None,
        )


@dataclass(frozen=True)
class Comparison(Result):
    runs: dict[str, Figures]
    differences: list[Difference]
    """The run with the highest mAP50 against each of the others."""
    costs: dict[str, Cost]
    notes: list[str]

    def verdicts(self) -> list[str]:
        """The outcome in plain words."""
        return tables.verdicts(self.runs, self.differences)

    def cost_tables(self) -> list[Table]:
        rows = [(run, *vars(cost).values()) for run, cost in self.costs.items()]
        columns = ("run", "parameters", "MB", "input size", "images/s", "back end")
        return [Table("Size, and speed as each was run", columns, rows)] if any(any(row[1:]) for row in rows) else []

    def display(self) -> list[Block]:
        return [
            tables.runs(self.runs, intervals=True),
            tables.classes_by_run(self.runs),
            *tables.differences(self.differences),
            *self.cost_tables(),
            *self.verdicts(),
            *self.notes,
        ]


class Entry(NamedTuple):
    """One side of a comparison."""

    run: RunInfo
    threshold: float
    scores: Scores
    notes: Sequence[str]
    ranking: Ranking | None = None
    """Where it was stored, for the default resampling."""


def compare(
    target: store.Target,
    runs: str | Iterable[str] | None = None,
    *,
    tag: str | None = None,
    conf: float | None = None,
    any_animal: bool = False,
    with_raw: bool = False,
    by: str | None = None,
    resamples: int = RESAMPLES,
) -> Comparison:
    """Score runs on the labelled images that all have processed, with paired 95% intervals. Nothing is stored.

    Args:
        target, runs, tag, conf, any_animal: as for `evaluate`. If one run needs classes folded, all are folded.
        with_raw: also show each run as `<run> (raw)`, without suppression, smoothing or ranges.
        by: resample by `site`, `sequence` or `image`. By default sites if there are eight, else sequences, else images.
        resamples: how many times.
    """
    check_resampling(by, resamples)
    entries = read_entries(store.select(target, tag), runs, conf=conf, any_animal=any_animal, with_raw=with_raw)
    return compare_entries(entries, by=by, resamples=resamples)


def read_entries(
    selection: store.Selection,
    runs: str | Iterable[str] | None,
    *,
    conf: float | None,
    any_animal: bool,
    with_raw: bool,
    needs_boxes: bool = True,
) -> dict[str, Entry]:
    """The runs' scores by title, with the same classes folded. Unless it was named, a run that is unfit is left out."""
    chosen, notes = list(store.find_runs(selection.dataset, runs)), []
    if not runs and (used := [run for run in chosen if scorable(selection, [run.name]).count()]):
        notes = [f"Left out: {run.name} has processed no labelled image here." for run in chosen if run not in used]
        chosen = used
    entries: dict[str, Entry] = {}
    folded: dict[str, set[str]] = {}

    def read(run: RunInfo, fold: bool | Collection[str]) -> None:
        threshold, together = threshold_of(run, conf), [each.name for each in chosen]
        for raw in (False, True)[: 1 + with_raw]:
            reading = read_run(selection, run, raw=raw, fold=fold, together=together, needs_boxes=needs_boxes)
            title = run_title(run.name, raw)
            entries[title] = Entry(run, threshold, reading.scores(), [*notes, *reading.notes])
            folded[title] = set(reading.classes.folded)

    while waiting := [run for run in chosen if run.name not in entries]:
        try:
            read(waiting[0], any_animal)
        except ClassMismatchError as error:
            if runs or len(chosen) == 1:
                raise
            notes.append(f"Left out: {error}")
            chosen.remove(waiting[0])
            entries.clear()  # The others may have more images in common.
            folded.clear()
    common = set().union(*folded.values())
    for run in chosen:
        if any(folded[title] != common for title, entry in entries.items() if entry.run is run):
            read(run, common)
    return on_common_images(entries)


def on_common_images(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    ids = [entry.scores.images["id"] for entry in entries.values()]
    if all(each.equals(ids[0]) for each in ids):
        return dict(entries)
    common = reduce(lambda a, b: a.filter(a.is_in(b.implode())), ids)
    if common.is_empty():
        raise WildfoError(f"{' and '.join(entries)} were scored on different images. Evaluate them on the same ones.")
    note = f"Only the {len(common):,} images that all these runs were scored on are compared."
    return {
        title: entry._replace(
            scores=entry.scores.on_images(mine.is_in(common.implode()).to_numpy()),
            notes=[*entry.notes, note],
            ranking=None,
        )
        for (title, entry), mine in zip(entries.items(), ids, strict=True)
    }


def compare_entries(
    entries: Mapping[str, Entry], *, by: str | None = None, resamples: int = RESAMPLES, goals: Goals | None = None
) -> Comparison:
    """Measure runs that cover the same images."""
    plan = Resampling.of(next(iter(entries.values())).scores.images, by, resamples)
    measured = [
        measure(title, entry.scores, entry.threshold, plan=plan, goals=goals, notes=entry.notes, ranking=entry.ranking)
        for title, entry in progress.track(entries.items(), "Resampling")
    ]
    return comparison_of(measured, [entry.run for entry in entries.values()])


def comparison_of(measured: Sequence[Measured], runs: Sequence[RunInfo]) -> Comparison:
    figures = {each.figures.run: each.figures for each in measured}
    notes = list(dict.fromkeys(note for each in figures.values() for note in each.notes))
    alike = len({(each.boxes, tuple(each.thresholds)) for each in figures.values()}) == 1
    if not alike:
        notes.append("These runs were scored against different labels or classes, so no difference is given.")
    costs = dict(zip(figures, map(Cost.of, runs), strict=True))
    return Comparison(figures, differences(measured) if alike else [], costs, notes)
