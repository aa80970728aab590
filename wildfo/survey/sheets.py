"""The survey's tables as CSV files. Every row carries its basis, so that it still has it when pasted elsewhere."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, fields, replace
from pathlib import Path

from wildfo import files
from wildfo.formats.tables import write_table
from wildfo.survey.activity import CURVE_HOURS, Overlap
from wildfo.survey.effort import Rate, SiteEffort
from wildfo.survey.events import Event
from wildfo.survey.tables import Basis, SurveyTables

ALL_SITES = "(all sites)"

_MAX_NAME_CHARACTERS = 50


def write_events(path: Path, events: Iterable[Event], basis: Basis) -> None:
    rows = ((e.site, e.species, e.start, e.end, e.count, e.images, e.checked, e.sample_ids[0]) for e in events)
    with files.new_file(path) as aside:
        _write(aside, ("site", "species", "start", "end", "count", "images", "checked", "first_sample_id"), rows, basis)


def write_tables(out: Path, tables: SurveyTables) -> None:
    """Every table into a new folder."""
    basis = tables.basis
    with files.new_folder(out) as folder:
        write_events(folder / f"events_{basis.interval_minutes:g}min.csv", tables.events, basis)
        for name, kind, rows in (
            ("trap_nights", SiteEffort, tables.effort),
            ("detection_rates", Rate, [replace(rate, site=rate.site or ALL_SITES) for rate in tables.rates]),
            ("activity_overlap", Overlap, tables.overlaps),
        ):
            _write(folder / f"{name}.csv", [field.name for field in fields(kind)], map(astuple, rows), basis)
        curves = (
            (curve.species, curve.events, hour, density)
            for curve in tables.activity
            for hour, density in zip(CURVE_HOURS, curve.density, strict=True)
        )
        _write(folder / "activity.csv", ("species", "events", "hour", "density"), curves, basis)
        (folder / "histories").mkdir()
        for species, stem in _file_names(tables.species):
            _write_history(folder / "histories" / f"{stem}.csv", tables, species)


def _file_names(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    taken: set[str] = set()
    for name in names:
        # The prefix keeps clear of the names that Windows reserves, such as CON and AUX.
        stem = "history_" + re.sub(r"\W+", "_", name).strip("_")[:_MAX_NAME_CHARACTERS]
        while stem.casefold() in taken:
            stem += f"_{len(taken)}"
        taken.add(stem.casefold())
        yield name, stem


def _write_history(path: Path, tables: SurveyTables, species: str) -> None:
    """unmarked's wide layout: the site, `y.1` to `y.J`, site covariates, then covariates per occasion."""
    histories = list(tables.histories(species))
    occasions = max((len(history.detected) for history in histories), default=0)

    def padded(values: Sequence[int | None]) -> list[int | None]:
        return [*values, *[None] * (occasions - len(values))]

    numbers = range(1, occasions + 1)
    columns = ["site", *(f"y.{n}" for n in numbers), "species", "first_day", "occasion_days"]
    rows = (
        (h.site, *padded(h.detected), species, h.first_day.isoformat(), tables.occasion_days, *padded(h.effort))
        for h in histories
    )
    # R takes a byte-order mark for part of the first column's name.
    _write(path, [*columns, *(f"effort.{n}" for n in numbers)], rows, tables.basis, mark=False)


def _write(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]], basis: Basis, mark: bool = True
) -> None:
    stated = {
        "interval_minutes": basis.interval_minutes,
        "interval_since": basis.since.value,
        "source": " then ".join(filter(None, ("labels" if basis.labels else None, basis.run))),
        "threshold": basis.threshold,
        "share_of_images_checked": round(basis.checked_share, 6),
    }
    write_table(path, [*columns, *stated], ((*row, *stated.values()) for row in rows), mark=mark)
