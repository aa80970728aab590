"""Survey results: independent events, effort, detection rates, activity and detection histories."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import polars as pl

from wildfo import store
from wildfo.display import counted
from wildfo.errors import UsageError, WildfoError
from wildfo.records import TRUTH, Deployment, RunInfo
from wildfo.store import flags, husks
from wildfo.survey import effort, sheets
from wildfo.survey.activity import activity
from wildfo.survey.events import INTERVAL_MINUTES, Event, Since, independent_events
from wildfo.survey.sequences import CLIP
from wildfo.survey.sightings import Sightings, sightings
from wildfo.survey.tables import Basis, Events, SurveyTables

MAX_INTERVAL_MINUTES = 366 * 24 * 60
MAX_OCCASION_DAYS = 3660


def events(
    target: store.Target,
    *,
    run: str | None = None,
    interval: float = INTERVAL_MINUTES,
    since: str = Since.LAST_RECORD,
    conf: float | None = None,
    labels: bool = True,
    tag: str | None = None,
    out: str | Path | None = None,
) -> Events:
    """Independent events per site and species.

    Args:
        run: stands in where an image has no label. Default: the newest of those that cover the most images.
            `ground_truth` means labels only.
        interval: minutes that make a record independent. 0 only merges records of the same instant.
        since: `last-record` or `last-independent-record`.
        conf: the run's threshold, if not its own.
        labels: False uses the run on every image, labelled or not.
        out: a new CSV file to write.
    """
    if out is not None:
        out = Path(out).expanduser()
        if out.suffix.lower() != ".csv":
            raise UsageError(f"Events are written as CSV, but {out} does not end in .csv.")
        if out.exists():
            raise WildfoError(f"{out} already exists. Choose a new name.")
    selection = store.select(target, tag)
    seen, basis = _read(selection, run, interval, since, conf, labels)
    found = _rows(independent_events(seen, interval, basis.since))
    if out is not None:
        sheets.write_events(out, found, basis)
    return Events(basis, found, _clock_notes(seen, store.DEPLOYMENTS.read(selection.dataset)), out)


def survey_tables(
    target: store.Target,
    *,
    run: str | None = None,
    interval: float = INTERVAL_MINUTES,
    since: str = Since.LAST_RECORD,
    conf: float | None = None,
    labels: bool = True,
    occasion_days: int = 1,
    first_day: date | None = None,
    last_day: date | None = None,
    tag: str | None = None,
    out: str | Path | None = None,
) -> SurveyTables:
    """Events, trap nights, detection rates, activity, its overlap, and detection histories.

    A view or tag chooses whole deployments, because an image that it hid would pass for an absence.
    Options not named here are those of `events`.

    Args:
        occasion_days: days in each column of a detection history.
        first_day, last_day: the season, both days included. Default: every day.
        out: a new folder for the CSV files.
    """
    if not 1 <= occasion_days <= MAX_OCCASION_DAYS:
        raise UsageError(f"An occasion lasts from 1 to {MAX_OCCASION_DAYS} days, not {occasion_days}.")
    first, last = (day.date() if isinstance(day, datetime) else day for day in (first_day, last_day))
    if first and last and first > last:
        raise UsageError(f"The season's first day, {first}, is after its last, {last}.")
    chosen = store.select(target, tag)
    seen, basis = _read(flags.whole_deployments(chosen), run, interval, since, conf, labels)
    deployments = store.DEPLOYMENTS.read(chosen.dataset)
    calendars = effort.calendars(seen, deployments, (first, last))

    in_season = seen.images["captured_at"].cast(pl.Date).is_between(first or date.min, last or date.max)
    seen = replace(seen, rows=seen.rows.filter(in_season.gather(seen.rows["image"])))
    found = independent_events(seen, interval, basis.since)
    records = seen.rows.join(seen.images.with_row_index("image"), "image")
    misdated = seen.images["id"].filter(effort.misdated(seen.images, deployments))
    timed = found.filter(~pl.col("sample_ids").list.first().is_in(misdated.implode()))
    hours = timed.group_by("species").agg(pl.col("start").dt.time().cast(pl.Int64) / 3.6e12)
    curves, overlaps = activity({name: times.to_numpy() for name, times in zip(*hours.get_columns(), strict=True)})

    notes = list(_clock_notes(seen, deployments))
    if len(timed) < len(found):
        notes.append(f"Left out of the activity curves for that reason: {counted(len(found) - len(timed), 'event')}.")
    if not chosen.is_whole and (added := basis.images - chosen.count()):
        notes.append(f"Effort needs whole deployments, so {counted(added, 'image')} outside the view are included.")
    if chosen.is_whole and (idle := len(deployments.keys() - set(seen.images["deployment"].unique()))):
        notes.append(f"Not counted as effort: {counted(idle, 'deployment')} without images.")
    if first or last:
        notes.append(f"The season runs from {first or 'the start'} to {last or 'the end'}.")
    tables = SurveyTables(
        basis=basis,
        events=_rows(found),
        effort=effort.site_efforts(calendars),
        rates=effort.rates(found, calendars),
        activity=curves,
        overlaps=overlaps,
        occasion_days=occasion_days,
        _calendars=calendars,
        _record_days=effort.days_by_series(records, "captured_at"),
        notes=tuple(notes),
        out=None if out is None else Path(out).expanduser(),
    )
    if tables.out:
        sheets.write_tables(tables.out, tables)
    return tables


def _read(
    selection: store.Selection, run: str | None, interval: float, since: str, conf: float | None, labels: bool
) -> tuple[Sightings, Basis]:
    if not 0 <= interval <= MAX_INTERVAL_MINUTES:
        raise UsageError(f"The interval is in minutes, from 0 to {MAX_INTERVAL_MINUTES:,}, not {interval}.")
    if since not in list(Since):
        raise UsageError(f"The interval is measured since {' or '.join(Since)}, not {since!r}.")
    if conf is not None and not 0 <= conf <= 1:
        raise UsageError(f"A confidence lies between 0 and 1, not {conf}.")
    husks.mend(selection.dataset)
    info = _run(selection, run, labels)
    name, threshold = (info.name, info.threshold if conf is None else conf) if info else (None, None)
    columns = ["site", "deployment", "captured_at", "filepath", "clip", *(("species", "origin") if labels else ())]
    images = store.read(selection, columns, [field for field in (TRUTH if labels else None, name) if field])
    images = replace(images, table=images.table.with_columns(site=pl.coalesce("site", "deployment")))
    seen = sightings(images, name, threshold, labels=labels)
    if info and not info.backend:
        # Another tool picks its own frames of a clip. The clip is read, though wildfo's other frames have no result.
        processed = pl.lit(pl.Series(images.boxes[info.name].known))
        whole = pl.col("clip").is_not_null() & pl.col("processed").any().over(CLIP)
        seen = replace(seen, images=seen.images.with_columns(processed=processed).with_columns(pl.col("read") | whole))
    table = seen.images
    if len(table) and not table["read"].any():
        raise WildfoError("None of these images has a label or a prediction yet. Run predict, or import labels.")
    if seen.images["checked"].all():
        name = threshold = None
    basis = Basis(
        interval_minutes=int(interval) if interval == int(interval) else interval,
        since=Since(since),
        labels=labels,
        run=name,
        threshold=threshold,
        images=len(table),
        checked_images=int(table["checked"].sum()),
        unread_images=len(table) - int(table["read"].sum()),
        undated_images=table["captured_at"].null_count(),
        unplaced_images=table["site"].null_count(),
    )
    return seen, basis


def _run(selection: store.Selection, name: str | None, labels: bool) -> RunInfo | None:
    dataset = selection.dataset
    if name == TRUTH and not labels:
        raise UsageError(f"{TRUTH} means labels only, so the labels cannot be left out as well.")
    if name == TRUTH or (name is None and labels and not store.stored_runs(dataset)):
        return None
    runs, recorded = store.find_runs(dataset, name), store.RUNS.read(dataset)
    runs = [run for run in runs if run.name in recorded] or runs

    def untried(run: RunInfo) -> int:
        return selection.having(run.name, [None]).having(store.error_field(run.name), [None]).count()

    # A new model's trial on a few images must not pass for the survey's run.
    return min(reversed(runs), key=untried) if len(runs) > 1 else runs[0]


def _rows(found: pl.DataFrame) -> tuple[Event, ...]:
    return tuple(Event(*row) for row in found.iter_rows())


def _clock_notes(seen: Sightings, deployments: Mapping[str, Deployment]) -> tuple[str, ...]:
    used = set(seen.images["deployment"].unique())
    doubtful = sorted(name for name, each in deployments.items() if each.clock_warning and name in used)
    if not doubtful:
        return ()
    return (
        f"The clock looks wrong at {counted(len(doubtful), 'deployment')}, such as {doubtful[0]!r}. Correct it first.",
    )
