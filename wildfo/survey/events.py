"""Independent events: the records of one species at one site, thinned as camtrapR's `recordTable` thins them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import numpy as np
import polars as pl

from wildfo.boxes import Array
from wildfo.survey.sightings import Sightings

INTERVAL_MINUTES = 30


class Since(StrEnum):
    """What the interval is measured from: camtrapR's `deltaTimeComparedTo`."""

    LAST_RECORD = "last-record"
    LAST_INDEPENDENT_RECORD = "last-independent-record"


@dataclass(frozen=True, slots=True)
class Event:
    site: str
    species: str
    start: datetime
    end: datetime
    count: int | None
    """The most animals in one frame. None if its labels give no number."""
    images: int
    checked: bool
    """A person labelled at least one of its images."""
    sample_ids: list[str]


def independent_events(seen: Sightings, interval_minutes: float, since: Since) -> pl.DataFrame:
    """One row per event, with the fields of `Event`, by site, species and time. Undated images are left out."""
    images = seen.images.select("id", "site", "captured_at", "checked").with_row_index("image")
    records = seen.rows.join(images, "image").drop_nulls(["site", "captured_at"])
    records = records.sort("site", "species", "captured_at", "id")
    times = records["captured_at"].dt.epoch("ms").to_numpy()
    series = records.select(pl.struct("site", "species").rle_id()).to_series().to_numpy()
    # Records of the same instant are duplicates even without an interval. A gap equal to the interval is independent.
    gap = max(round(interval_minutes * 60_000), 1)
    starts = np.ones(len(records), bool)
    starts[1:] = (np.diff(series) != 0) | (np.diff(times) >= gap)
    if since is Since.LAST_INDEPENDENT_RECORD:
        starts = _every_interval(times, starts, gap)
    return (
        records.with_columns(event=np.cumsum(starts))
        .group_by("event", maintain_order=True)
        .agg(
            pl.first("site", "species"),
            start=pl.first("captured_at"),
            end=pl.last("captured_at"),
            count=pl.max("count"),
            images=pl.len(),
            checked=pl.col("checked").any(),
            sample_ids="id",
        )
        .drop("event")
    )


def _every_interval(times: Array, starts: Array, gap: int) -> Array:
    """Within each unbroken stay, also start an event at the first record a whole interval after the last start."""
    marked, last = starts.tolist(), 0
    for index, time in enumerate(times.tolist()):
        if marked[index] or time - last >= gap:
            marked[index], last = True, time
    return np.array(marked, bool)
