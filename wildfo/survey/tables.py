"""The survey's tables as results, each with a statement of what it rests on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from wildfo.boxes import Array
from wildfo.display import Block, Result, Table, counted, jsonable
from wildfo.survey.activity import MIN_EVENTS, Activity, Overlap
from wildfo.survey.effort import Calendar, History, Rate, SiteEffort, history
from wildfo.survey.events import Event, Since

SHOWN_ROWS = 40
"""Longer tables are cut on screen. Files and JSON hold every row."""


@dataclass(frozen=True)
class Basis:
    """What a table rests on."""

    interval_minutes: float
    since: Since
    labels: bool
    run: str | None
    """The run that stood in where an image has no label."""
    threshold: float | None
    images: int
    checked_images: int
    unread_images: int
    """Failed or not processed, and not labelled."""
    undated_images: int
    unplaced_images: int
    """Without a site."""

    @property
    def checked_share(self) -> float:
        return self.checked_images / self.images if self.images else 0.0

    def sentences(self) -> list[str]:
        run = f"run {self.run} at confidence {self.threshold:g}" if self.run else None
        source = f"labels, and {run} where there are none" if run and self.labels else run or "labels only"
        said = [
            f"Events are {self.interval_minutes:g} minutes or more from the {self.since.replace('-', ' ')} of a "
            f"species at a site. Species come from {source}. A person checked {self.checked_images:,} of "
            f"{counted(self.images, 'image')} ({np.floor(self.checked_share * 1000) / 10:g}%)."
        ]
        gaps = (
            (self.unread_images, "failed or not processed"),
            (self.undated_images, "without a time"),
            (self.unplaced_images, "without a site"),
        )
        if missing := [f"{counted(number, 'image')} {why}" for number, why in gaps if number]:
            said.append(f"Left out, and never counted as absence: {'; '.join(missing)}.")
        return said


def _cut(title: str, columns: tuple[str, ...], rows: list[tuple[object, ...]]) -> Table:
    if len(rows) > SHOWN_ROWS:
        title += f" (the first {SHOWN_ROWS} of {len(rows):,})"
    return Table(title, columns, rows[:SHOWN_ROWS])


@dataclass(frozen=True)
class Events(Result):
    basis: Basis
    events: tuple[Event, ...]
    notes: tuple[str, ...] = ()
    out: Path | None = None

    def display(self) -> list[Block]:
        rows: list[tuple[object, ...]] = [
            (e.site, e.species, f"{e.start:%Y-%m-%d %H:%M:%S}", e.images, e.count, e.checked) for e in self.events
        ]
        table = _cut("Independent events", ("site", "species", "start", "images", "count", "checked"), rows)
        return [
            f"{counted(len(self.events), 'independent event')}.",
            *self.basis.sentences(),
            *self.notes,
            *([table] if rows else []),
            *([f"Wrote {self.out}."] if self.out else []),
        ]


@dataclass(frozen=True)
class SurveyTables(Result):
    basis: Basis
    events: tuple[Event, ...]
    effort: tuple[SiteEffort, ...]
    rates: tuple[Rate, ...]
    """For each species, one row with `site` None for all sites together, then one row per site."""
    activity: tuple[Activity, ...]
    overlaps: tuple[Overlap, ...]
    occasion_days: int
    _calendars: Mapping[str, Calendar] = field(repr=False, compare=False)
    _record_days: Mapping[tuple[str, str], Array] = field(repr=False, compare=False)
    notes: tuple[str, ...] = ()
    out: Path | None = None

    @property
    def species(self) -> list[str]:
        return [rate.species for rate in self.rates if rate.site is None]

    def histories(self, species: str) -> Iterator[History]:
        """A species' detection history at each site. Made on demand: all of them together can be very large."""
        for site, calendar in self._calendars.items():
            yield history(site, calendar, self._record_days.get((site, species), np.zeros(0, int)), self.occasion_days)

    def as_json(self) -> dict[str, Any]:
        return dict(jsonable({f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("_")}))

    def display(self) -> list[Block]:
        nights = sum(site.trap_nights for site in self.effort)
        tables = [
            _cut(
                "Effort",
                ("site", "first day", "last day", "trap nights", "unread nights", "dates inferred"),
                [
                    (e.site, e.first_day, e.last_day, e.trap_nights, e.unread_nights, e.dates_inferred)
                    for e in self.effort
                ],
            ),
            _cut(
                "Detection rates over all sites",
                ("species", "events", "on trap nights", "per 100 trap nights"),
                [(r.species, r.events, r.counted_events, r.per_100_trap_nights) for r in self.rates if r.site is None],
            ),
            _cut(
                "Activity overlap",
                ("species", "with", "overlap", "estimator", "events", "other's events"),
                [(o.species, o.other, o.overlap, o.estimator, o.events, o.other_events) for o in self.overlaps],
            ),
        ]
        rare = len(self.species) - len(self.activity)
        return [
            f"{counted(len(self.events), 'independent event')} of {len(self.species):,} species in "
            f"{counted(nights, 'trap night')} at {counted(len(self.effort), 'site')}.",
            *self.basis.sentences(),
            *self.notes,
            *(table for table in tables if table.rows),
            *([f"No activity curve for {rare:,} species with fewer than {MIN_EVENTS} events."] if rare else []),
            *([f"Wrote the tables and detection histories to {self.out}."] if self.out else []),
        ]
