"""One HTML file to send round: the comparison, example errors and the survey's plots."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from wildfo import files, progress, store
from wildfo.display import Block, Result, Table
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation import plots, tables
from wildfo.evaluation.bootstrap import RESAMPLES, check_resampling
from wildfo.evaluation.figures import Figures
from wildfo.evaluation.page import Gallery, Plot, Section, render
from wildfo.evaluation.thresholds import Goals
from wildfo.workflows.compare import Comparison, compare_entries, read_entries
from wildfo.workflows.example_errors import example_errors
from wildfo.workflows.scoring import NothingToScoreError
from wildfo.workflows.tables import survey_tables

SLICES_SHOWN = 200


@dataclass(frozen=True)
class Report(Result):
    path: Path
    sections: list[str]
    summary: list[str]

    def display(self) -> list[Block]:
        return [*self.summary, f"Wrote {self.path}, with the sections {', '.join(self.sections)}."]


def report(
    target: store.Target,
    out: str | Path = "report.html",
    runs: str | Iterable[str] | None = None,
    *,
    tag: str | None = None,
    conf: float | None = None,
    any_animal: bool = False,
    with_raw: bool = False,
    by: str | None = None,
    recall: float = Goals.recall,
    precision: float = Goals.precision,
    pictures: bool = True,
    sharp: bool = False,
) -> Report:
    """Write what `compare`, `diagnose` and `survey_tables` find as one self-contained page, without coordinates.

    Without labels it has the survey alone, and without dated images the runs alone.

    Args:
        out: the HTML file.
        pictures: show crops of example errors. None comes from a sequence with a person or vehicle.
        sharp: do not blur the crops of images in which neither labels nor runs would have noticed a person.
        target, runs, tag, conf, any_animal, with_raw, by, recall, precision: as for `compare` and `diagnose`.
    """
    path, goals = Path(out).expanduser().absolute(), Goals(recall, precision)
    check_resampling(by, RESAMPLES)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"The report is one HTML file, so give a name that ends in .html, not {out}.")
    selection = store.select(target, tag)
    dataset, summary = selection.dataset, []
    sections: list[Section] = []
    chosen = store.find_runs(dataset, runs) if runs or store.stored_runs(dataset) else []
    counting = chosen[-1].name if runs else None
    with plots.styled():
        try:
            names = [run.name for run in chosen] if runs else None
            entries = (
                read_entries(selection, names, conf=conf, any_animal=any_animal, with_raw=with_raw, needs_boxes=False)
                if chosen
                else {}
            )
        except NothingToScoreError as error:
            entries, summary = {}, [str(error)]
        if entries:
            comparison = compare_entries(entries, by=by, goals=goals)
            summary = [*comparison.verdicts(), *comparison.notes]
            progress.report("Drawing")
            sections += _comparison(comparison)
            for title, figures in comparison.runs.items():
                shown = (
                    list(example_errors(selection, entries[title], sharp=sharp)) if pictures and figures.boxes else []
                )
                sections.append(_run(figures, shown))
            if comparison.differences:
                counting = entries[comparison.differences[0].run].run.name
        if survey := _survey(selection, counting, conf):
            sections.append(survey)
    if not sections:
        cause = summary[0] if summary else "There is no run to score."
        raise WildfoError(f"There is nothing to report. {cause} Survey results need images with a site and a time.")
    scope = "all images" if selection.is_whole else f"images tagged {selection.tag}" if selection.tag else "a view"
    with files.new_file(path) as aside:
        aside.write_text(render(dataset.name, f"wildfo report on {scope}, {date.today()}", summary, sections), "utf-8")
    return Report(path, [section.title for section in sections], summary)


def _comparison(comparison: Comparison) -> Iterator[Section]:
    runs = comparison.runs
    if not all(figures.boxes for figures in runs.values()):
        return
    yield Section(
        "Comparison" if len(runs) > 1 else "Overview",
        [
            tables.runs(runs, intervals=True),
            Plot("Average precision by class", plots.average_precision(runs)),
            *tables.differences(comparison.differences),
            *comparison.cost_tables(),
            Plot("Precision and recall at an IoU of 0.5. A dot marks the threshold.", plots.precision_recall(runs)),
            Plot("Errors by kind, and what mending each kind alone would add", plots.errors(runs)),
        ],
    )


def _run(figures: Figures, examples: list[Gallery | str]) -> Section:
    if not figures.boxes:
        return Section(figures.run, tables.screening(figures))
    return Section(
        figures.run,
        [
            tables.classes(figures),
            Plot("What it called each true box", plots.confusion(figures)),
            *tables.screening(figures),
            Section("Thresholds by class", [tables.thresholds(figures)]),
            *(
                [Section(f"By {', '.join(figures.slices)}", tables.slices(figures, SLICES_SHOWN))]
                if figures.slices
                else []
            ),
            *examples,
        ],
    )


def _survey(selection: store.Selection, run: str | None, conf: float | None) -> Section | None:
    if not selection.lacking("captured_at", [None]).count():
        return None
    try:
        survey = survey_tables(selection, run=run, conf=conf)
    except UsageError:
        raise
    except WildfoError:  # Nothing is labelled or predicted yet.
        return None
    if not survey.effort:
        return None
    blocks = survey.display()
    parts: list[Block | Plot | Section] = [block for block in blocks if isinstance(block, str)]
    if rates := [rate for rate in survey.rates if rate.site is None and rate.per_100_trap_nights is not None]:
        parts.append(Plot("Detection rates over all sites", plots.detection_rates(rates)))
    if survey.activity:
        parts.append(Plot("Daily activity, by the cameras' clocks", plots.activity(survey.activity)))
    return Section("Survey", [*parts, *(Section(block.title, [block]) for block in blocks if isinstance(block, Table))])
