"""A table of deployments: where each camera stood, from when to when, and how its clock was set."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta, timezone
from pathlib import Path

from wildfo.errors import WildfoError
from wildfo.formats import values
from wildfo.formats.labelling import clean
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.tables import Roles, Row, Sheet, read_table, write_table
from wildfo.records import Deployment

FILE = "deployments.csv"
MAX_OUTAGES = 9
END_OF_DAY = time(23, 59, 59)

PLACE: Roles = {
    "deployment": ("deployment_id", "deployment_name"),
    "site": ("site_name", "site_id", "station", "station_id", "placename", "location_name", "location", "location_id"),
    "latitude": ("lat", "decimal_latitude"),
    "longitude": ("lon", "long", "lng", "decimal_longitude"),
}
_OUTAGES = [(f"problem{number}_from", f"problem{number}_to") for number in range(1, MAX_OUTAGES + 1)]
ROLES: Roles = {
    **PLACE,
    "camera": ("camera_id", "camera_name"),
    "start": ("start_date", "deployment_start", "setup_date", "date_start", "date_set", "date_deployed", "from"),
    "end": ("end_date", "deployment_end", "retrieval_date", "date_end", "date_retrieved", "to"),
    "start_time": ("setup_time",),
    "end_time": ("retrieval_time",),
    "utc_offset": ("offset", "utc", "timezone", "tz"),
    **{role: () for pair in _OUTAGES for role in pair},
}
DATES = ("start", "end", *(role for pair in _OUTAGES for role in pair))


def read(path: Path, options: ReadOptions) -> Source:
    sheet = read_table(path, ROLES, (), options, dates=DATES)
    if not sheet.columns.keys() & {"deployment", "site", "camera"}:
        read_table(path, ROLES, ["deployment"], options)
    if not sheet.columns.keys() - {"deployment", "site", "camera"} and len(sheet.columns) < 2:
        read_table(path, ROLES, ["latitude"], options)
    source = Source("deployments", deployments=list(_from_sheet(sheet).values()), total=0)
    if not source.deployments:
        raise WildfoError(f"{path} has a header but no deployment.")
    if skipped := sum(len(row) == 1 < len(sheet.columns) - 1 for row in sheet.rows()):
        source.left_out["rows with nothing but a name"] = skipped
    known = set(sheet.columns.values())
    if unused := [header for at, header in enumerate(sheet.header) if header and at not in known]:
        source.left_out[f"columns ({', '.join(unused)[:300]}; see --column)"] = len(unused)
    return source


def of_export(path: Path, options: ReadOptions) -> dict[str, Deployment]:
    """The deployments table of Camtrap DP or Wildlife Insights, by name."""
    roles = {role: ROLES[role] for role in (*PLACE, "start", "end")}
    return _from_sheet(read_table(path, roles, ["deployment"], options, dates=DATES))


def _from_sheet(sheet: Sheet) -> dict[str, Deployment]:
    """By name. Without a column of names, a deployment is called `site/camera`, as its folders would make it."""
    found: dict[str, Deployment] = {}
    for row in sheet.rows():
        name = clean(row["deployment"] or "/".join(filter(None, (row["site"], row["camera"]))))
        role = next(role for role in ("deployment", "site", "camera") if role in sheet.columns)
        if not name or not row[role]:
            raise sheet.error(row, role, "is empty, so the deployment has no name")
        if len(row) == 1 < len(sheet.columns) - 1 or name.lower() == "total":  # A remark or a sum below the table.
            continue
        deployment = _deployment(sheet, row, name)
        if found.setdefault(name, deployment) != deployment:
            raise sheet.error(
                row, role, "is on an earlier row too, with other values. Give each deployment its own name"
            )
    return found


def _deployment(sheet: Sheet, row: Row, name: str) -> Deployment:
    start, end = _moment(sheet, row, "start"), _moment(sheet, row, "end", END_OF_DAY)
    offset = sheet.value(row, "utc_offset", values.parse_offset)
    if offset is None:
        offset = next((moment.utcoffset() for moment in (start, end) if moment and moment.tzinfo), None)
    start, end = wall_clock(start, offset), wall_clock(end, offset)
    if start and end and end < start:
        raise sheet.error(row, "end", f"is before the start, {row['start']}")
    outages = []
    for first, last in _OUTAGES:
        if row[first]:
            since = wall_clock(_moment(sheet, row, first), offset)
            until = wall_clock(_moment(sheet, row, last, END_OF_DAY), offset) or end
            if not (since and until and since <= until):
                raise sheet.error(row, last, "does not end the outage")
            outages.append((since, until))
    site = clean(row["site"] or "") or None
    return Deployment(name, site, sheet.location(row), start, end, outages=tuple(outages), utc_offset=offset)


def _moment(sheet: Sheet, row: Row, role: str, without_clock: time = time()) -> datetime | None:
    clock_role = f"{role}_time"
    if not row[role] and role not in sheet.columns and row[clock_role]:
        role, clock_role = clock_role, ""
    if (moment := sheet.time(row, role)) is None:
        return None
    clock = sheet.value(row, clock_role, values.parse_clock)
    if clock is None and values.has_clock(row[role]):
        return moment
    return datetime.combine(moment, without_clock if clock is None else clock)


def wall_clock(moment: datetime | None, offset: timedelta | None) -> datetime | None:
    """An instant as a camera set to a fixed offset shows it. A time without a zone is that already."""
    if moment and moment.tzinfo and offset is not None and 1 < moment.year < 9999:
        moment = moment.astimezone(timezone(offset))
    return moment and moment.replace(tzinfo=None)


def write(path: Path, deployments: Iterable[Deployment]) -> None:
    """Dates that were only inferred from the photos stay out: read back, they would pass for stated ones."""
    stated = [replace(each, start=None, end=None) if each.inferred else each for each in deployments]
    outages = _OUTAGES[: max((len(each.outages) for each in stated), default=0)]
    columns = ["deployment", "site", "latitude", "longitude", "start", "end", "utc_offset"]

    def row(each: Deployment) -> list[object]:
        offset = None if each.utc_offset is None else f"UTC{values.offset_text(each.utc_offset)}"
        pairs = [*each.outages, *[(None, None)] * MAX_OUTAGES][: len(outages)]
        return [each.name, each.site, *(each.location or (None, None)), each.start, each.end, offset, *sum(pairs, ())]

    write_table(path, [*columns, *sum(outages, ())], map(row, stated))
