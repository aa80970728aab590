"""Deployment records: where a camera stood, when it worked, and what its clock meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import fiftyone as fo

from wildfo import store
from wildfo.display import Block, Result, Table
from wildfo.errors import UsageError
from wildfo.formats.values import offset_text
from wildfo.labels import name_key
from wildfo.records import Deployment, Location
from wildfo.store import documents, imports
from wildfo.survey.clocks import shift_text, typed_offset, typed_time
from wildfo.workflows.settling import ACTIVITY, settle, write_deployments

When = datetime | date | str

NAMED_IN_ERRORS = 30

_DAY_END = time(23, 59, 59)


@dataclass(frozen=True)
class Deployments(Result):
    dataset: str
    deployments: tuple[Deployment, ...]
    images: dict[str, int]
    """By deployment."""

    def display(self) -> list[Block]:
        if not self.deployments:
            return [f"{self.dataset} has no deployments. Import its images with --layout or --site."]
        columns = ("deployment", "site", "images", "latitude", "longitude", "start", "end", "dates")
        rows = [
            (
                *(each.name, each.site, self.images.get(each.name, 0)),
                *([f"{side:.5f}" for side in each.location] if each.location else (None, None)),
                *(moment and f"{moment:%Y-%m-%d %H:%M}" for moment in (each.start, each.end)),
                "inferred" if each.inferred else "stated" if each.start or each.end else None,
                len(each.outages),
                None if each.utc_offset is None else offset_text(each.utc_offset),
                shift_text(each.clock_correction) if each.clock_correction else None,
            )
            for each in self.deployments
        ]
        flags = [(each.name, each.clock_warning) for each in self.deployments if each.clock_warning]
        tables = [
            Table(f"Deployments of {self.dataset}", (*columns, "outages", "UTC offset", "clock corrected by"), rows),
            Table("Clocks to check", ("deployment", "why"), flags),
        ]
        return [table for table in tables if table.rows]


def list_deployments(dataset: store.Target) -> Deployments:
    """The deployments of a dataset, or those that have images in a view."""
    selection = store.select(dataset)
    images, records = imports.count_by(selection, "deployment"), store.DEPLOYMENTS.read(selection.dataset)
    shown = tuple(records[name] for name in sorted(records) if selection.is_whole or name in images)
    return Deployments(selection.dataset.name, shown, {each.name: images.get(each.name, 0) for each in shown})


def edit_deployment(
    dataset: store.Target,
    deployment: str,
    *,
    site: str | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
    start: When | None = None,
    end: When | None = None,
    utc_offset: timedelta | float | str | None = None,
    outages: Iterable[tuple[When, When]] | None = None,
) -> Deployments:
    """Change what is given of a deployment's record. Its images take the new site and coordinates.

    Args:
        start: the real time at the site, year first. A date alone means that day's beginning.
        end: a date alone means that day's end.
        utc_offset: of the camera's clock, as `+02:00` or in hours.
        outages: every period in which the camera did not work. They replace the stored ones.
    """
    target = store.select(dataset).dataset
    with store.exclusive(target.name, ACTIVITY):
        known = find_deployment(target, deployment)
        location = None
        if latitude is not None or longitude is not None:
            old = known.location or (None, None)
            location = _location(old[0] if latitude is None else latitude, old[1] if longitude is None else longitude)
        periods = [(_moment(since, time.min), _moment(until, _DAY_END)) for since, until in outages or ()]
        stated = Deployment(
            known.name,
            site and site.strip(),
            location,
            _moment(start, time.min) if start else None,
            _moment(end, _DAY_END) if end else None,
            utc_offset=None if utc_offset is None else typed_offset(utc_offset),
        )
        edited = _updated(known, stated, overwrite=True)
        edited = edited if outages is None else replace(edited, outages=tuple(sorted(periods)))
        for since, until in ((edited.start, edited.end), *edited.outages):
            if since and until and until < since:
                raise UsageError(f"A period of {known.name!r} would end ({until}) before it starts ({since}).")
        _store(target, {known.name: edited}, [stated])
        settle(target)
    return one_deployment(target, known.name)


def find_deployment(dataset: fo.Dataset, name: str) -> Deployment:
    """A record by its name, or by the camera's own folder where that is unique."""
    records = store.DEPLOYMENTS.read(dataset) or settle(dataset).deployments
    if found := _Names(records).deployment(name):
        return records[found]
    known = ", ".join(sorted(records)[:NAMED_IN_ERRORS]) + (", …" if len(records) > NAMED_IN_ERRORS else "")
    raise UsageError(f"{dataset.name!r} has no deployment named {name!r}. Deployments: {known or 'none'}.")


def one_deployment(dataset: fo.Dataset, name: str) -> Deployments:
    images = store.Selection(dataset).having("deployment", [name]).count()
    return Deployments(dataset.name, (store.DEPLOYMENTS.read(dataset)[name],), {name: images})


def take_in(dataset: fo.Dataset, stated: Sequence[Deployment], notes: Counter[str], *, overwrite: bool) -> None:
    """Store the deployments of a source.

    A table of deployments alone (`overwrite`) is the user's word about the dataset's cameras, under whatever names the
    table has for them. The deployments that come with images only fill gaps.
    """
    if not stated:
        return
    records = store.DEPLOYMENTS.read(dataset)
    names, at_site = _Names(records), defaultdict(list)
    for row in stated:
        at_site[name_key(row.site or row.name)].append(row)
    changed, applied = {}, []
    for site, rows in at_site.items():
        cameras = [name for name in names.at_site(site) if name not in {row.name for row in rows}] if overwrite else []
        by_date = len(cameras) <= 1 and overwrite and _follow_each_other(rows)
        for row in rows:
            targets = [name] if overwrite and (name := names.deployment(row.name)) else []
            if not targets and overwrite and len(rows) == 1:
                targets, row = cameras or names.at_site(name_key(row.name)), replace(row, site=None)
            if overwrite:
                notes[
                    "deployments matched to the dataset's" if targets or (by_date and cameras) else "new deployments"
                ] += 1
            # The stays that one folder is cut into have that folder's camera, and so its clock.
            blank = replace(records[cameras[0]], name=row.name) if by_date and cameras else Deployment(row.name)
            for name in targets or [row.name]:
                changed[name] = _updated(records.get(name, blank), row, overwrite)
                if overwrite:
                    applied.append(replace(row, name=name))
            if by_date:
                imports.reassign(
                    dataset, [*cameras, *(each.name for each in rows)], changed[(targets or [row.name])[0]]
                )
    _store(dataset, changed, applied)


class _Names:
    """Finds deployments by the names that people use for them."""

    def __init__(self, records: dict[str, Deployment]) -> None:
        self._records, self._spelled, self._sites = records, defaultdict(set), defaultdict(list)
        for name, record in records.items():
            for spelling in (name, name.rpartition("/")[2]):
                self._spelled[name_key(spelling.replace("/", " "))].add(name)
            self._sites[name_key(record.site or name)].append(name)

    def deployment(self, name: str) -> str | None:
        alike = self._spelled[name_key(name.replace("/", " ").replace("\\", " "))]
        return name if name in self._records else next(iter(alike)) if len(alike) == 1 else None

    def at_site(self, key: str) -> list[str]:
        return self._sites[key]


def _follow_each_other(rows: list[Deployment]) -> bool:
    """Whether several rows for one site are stays one after another. They may share the day of the change."""
    periods = sorted((row.start, row.end) for row in rows if row.start and row.end)
    return 1 < len(rows) == len(periods) and all(a[1].date() <= b[0].date() for a, b in pairwise(periods))


def _updated(known: Deployment, stated: Deployment, overwrite: bool) -> Deployment:
    values = {name: getattr(stated, name) for name in ("site", "location", "utc_offset", "outages")}
    if not stated.inferred and (stated.start or stated.end):
        known = replace(known, start=None, end=None, inferred=False) if known.inferred else known
        values |= {"start": stated.start, "end": stated.end}
    absent = (None, ())
    return replace(
        known,
        **{
            name: value
            for name, value in values.items()
            if value not in absent and (overwrite or getattr(known, name) in absent)
        },
    )


def _store(dataset: fo.Dataset, changed: dict[str, Deployment], for_images: Iterable[Deployment]) -> None:
    write_deployments(dataset, store.DEPLOYMENTS.read(dataset) | changed)
    for stated in for_images:
        values = {"site": stated.site, "location": stated.location and documents.geolocation(stated.location)}
        if values := {name: value for name, value in values.items() if value}:
            store.update_all(imports.of_deployments(dataset, [stated.name]), values)


def _moment(value: When, time_of_day: time) -> datetime:
    value = typed_time(value)
    return value if isinstance(value, datetime) else datetime.combine(value, time_of_day)


def _location(latitude: float | None, longitude: float | None) -> Location:
    if latitude is None or longitude is None:
        raise UsageError("A place needs both a latitude and a longitude.")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise UsageError(f"{latitude}, {longitude} is not a latitude and a longitude in decimal degrees.")
    return Location(float(latitude), float(longitude))
