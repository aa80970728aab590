"""Deployment records: where a camera stood, when it worked, and what its clock meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

import fiftyone as fo

from wildfo import store
from wildfo.display import Block, Result, Table
from wildfo.errors import UsageError
from wildfo.formats.values import offset_text
from wildfo.records import Deployment, Location
from wildfo.store import documents, imports
from wildfo.survey import stays
from wildfo.survey.clocks import shift_text, typed_offset, typed_time
from wildfo.workflows import renaming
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
        edited = stays.updated(known, stated, overwrite=True)
        edited = edited if outages is None else replace(edited, outages=tuple(sorted(periods)))
        _store(target, {known.name: _in_order(edited)}, [stated])
        settle(target)
    return one_deployment(target, known.name)


def find_deployment(dataset: fo.Dataset, name: str) -> Deployment:
    """A record by its name, or by the camera's own folder where that is unique."""
    records = store.DEPLOYMENTS.read(dataset) or settle(dataset).deployments
    if found := stays.Names(records).loose(name):
        return records[found]
    known = ", ".join(sorted(records)[:NAMED_IN_ERRORS]) + (", …" if len(records) > NAMED_IN_ERRORS else "")
    raise UsageError(f"{dataset.name!r} has no deployment named {name!r}. Deployments: {known or 'none'}.")


def one_deployment(dataset: fo.Dataset, name: str) -> Deployments:
    images = store.Selection(dataset).having("deployment", [name]).count()
    return Deployments(dataset.name, (store.DEPLOYMENTS.read(dataset)[name],), {name: images})


def fill_in(dataset: fo.Dataset, stated: Sequence[Deployment]) -> None:
    """Store the deployments that come with a source's images. In known ones they only fill gaps."""
    records = store.DEPLOYMENTS.read(dataset)
    filled = {row.name: stays.updated(records.get(row.name) or Deployment(row.name), row, False) for row in stated}
    write_deployments(dataset, records | filled)


def apply_table(dataset: fo.Dataset, table: Sequence[Deployment], notes: Counter[str]) -> None:
    """Store a table of deployments: the user's word about the dataset's cameras, under the table's names for them.

    A row is for the deployment that it names. Failing that, a site's only row is for all its cameras, and several rows
    in turn cut its only camera's images by their dates. Other rows become deployments without images.
    """
    records = store.DEPLOYMENTS.read(dataset)
    names, by_site = stays.Names(records), defaultdict(list)
    exact = {row: names.exact(row.name, row.site) for row in table}
    loose = {row: names.loose(row.name, row.site) for row in table}
    claims = Counter(loose.values())
    named = {row: exact[row] or (loose[row] if claims[loose[row]] == 1 else None) for row in table}
    for row in table:
        by_site[stays.spelling(row.site or row.name)].append(row)
    changed, applied, cuts, taken = {}, [], [], set(named.values())
    for site, rows in by_site.items():
        cameras = [name for name in names.at_site(site) if name not in taken]
        by_date = len(cameras) <= 1 and stays.in_turn(rows)
        folder = [*cameras, *(named[row] or row.name for row in rows)]
        for row in sorted(rows, key=lambda row: row.start or datetime.min):
            targets = [own] if (own := named[row]) else cameras if len(rows) == 1 else []
            matched = targets or (by_date and cameras)
            notes["deployments matched to the dataset's" if matched else "deployments that have no images yet"] += 1
            # The stays that one folder is cut into have that folder's camera, and so its clock and ignore zones.
            blank = records[cameras[0]] if by_date and cameras else Deployment(row.name)
            for name in targets or [row.name]:
                known = records.get(name) or replace(blank, name=name)
                # A site keeps the spelling that its images have, or the next card would be at another site.
                said = replace(
                    row, name=name, site=known.site if stays.spelling(known.site or "") == site else row.site
                )
                changed[name] = _in_order(stays.updated(known, said, overwrite=True))
                applied.append(said)
            if by_date:
                cuts.append((folder, changed[own or row.name]))
    renaming.announce(dataset, ((old, stay.name) for folder, stay in cuts for old in folder if old in records))
    for folder, stay in cuts:
        imports.reassign(dataset, folder, stay)
    _store(dataset, changed, applied)


def _in_order(record: Deployment) -> Deployment:
    for since, until in ((record.start, record.end), *record.outages):
        if since and until and until < since:
            raise UsageError(f"A period of {record.name!r} would end ({until}) before it starts ({since}).")
    return record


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
