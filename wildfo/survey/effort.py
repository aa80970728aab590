"""The days on which each site was watched, and the tables that rest on them: rates and detection histories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.records import Deployment
from wildfo.survey.clocks import DATE_SLACK, LONGEST_PAUSE
from wildfo.survey.sightings import Sightings

LOST_DAY = timedelta(hours=12)
"""A day on which a camera was out of action for at least this long is not a working day."""

_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Calendar:
    """One site's days, from the first to the last of its deployments."""

    first: date
    working: Array
    """bool per day: at least one camera was working."""
    unread: Array
    """bool per day: it has an image that failed or is not processed, so no species can be called absent."""
    inferred: bool
    """Some deployment's dates are only those of its first and last photo."""

    @property
    def last(self) -> date:
        return self.first + timedelta(len(self.working) - 1)

    @property
    def surveyed(self) -> Array:
        """bool per day: it is a trap night."""
        return self.working & ~self.unread

    def count(self, days: Array) -> Array:
        """How many of the given days since 1970 fall on each day of the calendar."""
        index = days - _day(self.first)
        return np.bincount(index[(index >= 0) & (index < len(self.working))], minlength=len(self.working))


@dataclass(frozen=True)
class SiteEffort:
    site: str
    first_day: date
    last_day: date
    trap_nights: int
    unread_nights: int
    """Days with a working camera that are no trap nights, as some of their images were not read."""
    dates_inferred: bool


@dataclass(frozen=True)
class Rate:
    site: str | None
    """None for all sites together."""
    species: str
    events: int
    counted_events: int
    """The events that began on a trap night."""
    trap_nights: int
    per_100_trap_nights: float | None


@dataclass(frozen=True)
class History:
    """One species at one site, occasion by occasion from the site's first day."""

    site: str
    first_day: date
    detected: list[int | None]
    """1, 0, or None where nothing can be said."""
    effort: list[int]
    """Working days in each occasion."""


def _day(time: date) -> int:
    return time.toordinal() - _EPOCH.toordinal()


def _stated(record: Deployment) -> bool:
    return bool(record.start and record.end and not record.inferred)


def misdated(images: pl.DataFrame, deployments: Mapping[str, Deployment]) -> pl.Series:
    """Per image: its camera's clock looks wrong, and no stated deployment dates vouch for its time."""
    rows = [
        (name, *((r.start, r.end) if _stated(r) else (None, None)))
        for name, r in deployments.items()
        if r.clock_warning
    ]
    schema: dict = {"deployment": pl.String, "start": pl.Datetime("us"), "end": pl.Datetime("us")}
    doubted = pl.DataFrame(rows, schema, orient="row").with_columns(warned=True)
    vouched = pl.col("captured_at").is_between(pl.col("start") - DATE_SLACK, pl.col("end") + DATE_SLACK)
    joined = images.select("deployment", "captured_at").join(doubted, "deployment", how="left", maintain_order="left")
    return joined.select(pl.col("warned").fill_null(False) & ~vouched.fill_null(False)).to_series()


def calendars(
    seen: Sightings, deployments: Mapping[str, Deployment], season: tuple[date | None, date | None] = (None, None)
) -> dict[str, Calendar]:
    """Each site's calendar within the season. A deployment without images adds nothing: its card may not be in yet."""
    cameras: dict[str, list[tuple[Deployment, Array]]] = defaultdict(list)
    occupied = np.zeros(len(seen.images), bool)
    occupied[seen.rows["image"].to_numpy()] = True
    images = seen.images.with_columns(occupied=occupied, misdated=misdated(seen.images, deployments))
    for (site, name), card in images.drop_nulls("site").group_by("site", "deployment"):
        record, times = deployments.get(name) or Deployment(name), card["captured_at"].drop_nulls().sort()
        start, end = record.start or times.first(), record.end or times.last()
        if not (isinstance(start, datetime) and isinstance(end, datetime)):
            continue
        outages = record.outages
        if _stated(record):
            card = card.with_columns(captured_at=pl.when(~pl.col("misdated")).then("captured_at"))
        else:
            # The years between a clock's factory date and the true one were not spent watching.
            outages += tuple((times[after - 1], times[after]) for after in (times.diff() > LONGEST_PAUSE).arg_true())
        stay = Deployment(name, start=start, end=end, inferred=not _stated(record), outages=outages)
        cameras[site].append((stay, _doubtful_days(card, _day(start), _day(end))))
    found = {site: _calendar(cameras[site], season) for site in sorted(cameras)}
    return {site: calendar for site, calendar in found.items() if len(calendar.working)}


def _doubtful_days(card: pl.DataFrame, first: int, last: int) -> Array:
    """Rows of (first, last) day. An undated image lies somewhere between its neighbours on the card."""
    day = pl.col("captured_at").cast(pl.Date).cast(pl.Int64)
    # An animal without a date is, for each day that it may belong to, as bad as an unread image.
    card = card.with_columns(doubt=~pl.col("read") | (pl.col("occupied") & day.is_null()))
    if card["captured_at"].has_nulls():
        card = card.sort(pl.coalesce("clip", "filepath"))
    spans = card.select("doubt", before=day.forward_fill().fill_null(first), after=day.backward_fill().fill_null(last))
    return np.sort(spans.filter("doubt").drop("doubt").unique().to_numpy(), axis=1)


def _calendar(cameras: list[tuple[Deployment, Array]], season: tuple[date | None, date | None]) -> Calendar:
    stays = [(_day(stay.start), _day(stay.end)) for stay, _ in cameras if stay.start and stay.end]
    first = max(min(start for start, _ in stays), _day(season[0] or date.min))
    last = min(max(end for _, end in stays), _day(season[1] or date.max))
    working, unread = np.zeros((2, max(last - first + 1, 0)), bool)

    def days(start: int, end: int) -> slice:
        return slice(max(start - first, 0), max(end - first + 1, 0))

    for (stay, doubts), span in zip(cameras, stays, strict=True):
        running = np.zeros_like(working)
        running[days(*span)] = True
        if stay.outages:
            running &= _downtime(stay.outages, first, len(working)) < LOST_DAY.total_seconds()
        working |= running
        for doubt in doubts.tolist():
            unread[days(*doubt)] = True
    return Calendar(_EPOCH + timedelta(first), working, unread, any(stay.inferred for stay, _ in cameras))


def _downtime(outages: Iterable[tuple[datetime, datetime]], first: int, days: int) -> Array:
    """Seconds of each day that lie in an outage."""
    midnights: Array = (first + np.arange(days + 1)) * 86_400
    lost, reached = np.zeros(days), np.iinfo(np.int64).min
    for start, end in np.array(sorted(outages), "datetime64[s]").astype(np.int64).tolist():
        start, reached = max(start, reached), max(end, reached)
        lost += np.diff(np.clip(midnights, start, reached))
    return lost


def site_efforts(sites: Mapping[str, Calendar]) -> tuple[SiteEffort, ...]:
    return tuple(
        SiteEffort(site, c.first, c.last, int(c.surveyed.sum()), int((c.working & c.unread).sum()), c.inferred)
        for site, c in sites.items()
    )


def days_by_series(rows: pl.DataFrame, time: str) -> dict[tuple[str, str], Array]:
    """For each (site, species), the day since 1970 of each of its rows."""
    grouped = rows.group_by("site", "species").agg(pl.col(time).cast(pl.Date).cast(pl.Int64))
    return {(site, species): np.array(days) for site, species, days in grouped.iter_rows()}


def rates(events: pl.DataFrame, sites: Mapping[str, Calendar]) -> tuple[Rate, ...]:
    """Events per 100 trap nights: for each species over all sites, then at each site, zeros included."""
    days, none = days_by_series(events, "start"), np.zeros(0, int)
    nights = {site: int(calendar.surveyed.sum()) for site, calendar in sites.items()}
    found: list[Rate] = []
    for species in sorted({species for _, species in days}):
        rows = []
        for site, calendar in sites.items():
            own = days.get((site, species), none)
            counted = int(calendar.count(own)[calendar.surveyed].sum()) if len(own) else 0
            rows.append((site, len(own), counted, nights[site]))
        total = (None, sum(row[1] for row in rows), sum(row[2] for row in rows), sum(nights.values()))
        found += [
            Rate(s, species, every, n, over, 100 * n / over if over else None) for s, every, n, over in (total, *rows)
        ]
    return tuple(found)


def history(site: str, calendar: Calendar, record_days: Array, occasion_days: int) -> History:
    """An occasion is an absence only if a camera worked on each of its days and each of its images was read."""

    def per_occasion(days: Array) -> Array:
        return np.add.reduceat(days.astype(int), np.arange(0, len(days), occasion_days))

    detected = per_occasion((calendar.count(record_days) > 0) & calendar.working) > 0
    known = detected | (per_occasion(calendar.surveyed) == occasion_days)
    values = np.where(known, detected.astype(int).astype(object), None)  # type: ignore[call-overload]
    return History(site, calendar.first, values.tolist(), per_occasion(calendar.working).tolist())
