"""The counts behind the App's panels, made inside the database, and kept until the samples change."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import fiftyone as fo
from fiftyone.operators.store import ExecutionStore

from wildfo.records import TRUTH, RunInfo
from wildfo.store import states
from wildfo.store.catalog import DEPLOYMENTS
from wildfo.store.datasets import samples
from wildfo.store.marks import REASONS, SCORE
from wildfo.store.review import REVIEWED
from wildfo.store.selection import Document

MAX_PERIODS = 60
PERIOD_DAYS = (1, 2, 3, 7, 14, 28, 91, 364, 3640)
DAY_MILLISECONDS = 86_400_000
MAX_REMEMBERED_CHARACTERS = 10_000_000
"""A document holds 16 MB."""


@dataclass(frozen=True)
class Calendar:
    """Periods of equal length, numbered from 0. Times outside them fall in -1 and in `count`."""

    first: date
    days: int
    count: int

    def start(self, period: int) -> date:
        return self.first + timedelta(days=period * self.days)

    def period(self) -> Document:
        """An expression for an image's period, which is null without a time."""
        origin = int(datetime.combine(self.first, datetime.min.time(), UTC).timestamp() * 1000)
        since = {"$subtract": [{"$toLong": "$captured_at"}, origin]}
        number = {"$floor": {"$divide": [since, self.days * DAY_MILLISECONDS]}}
        return {"$cond": ["$captured_at", {"$max": [-1, {"$min": [self.count, number]}]}, None]}


def has(dataset: fo.Dataset, field: str) -> bool:
    """Whether any image has a value in a field."""
    return samples(dataset).find_one({field: {"$ne": None}}, {"_id": 1}) is not None


def tags(dataset: fo.Dataset) -> list[str]:
    return sorted(filter(None, samples(dataset).distinct("tags")))


def version(dataset: fo.Dataset) -> str:
    """Changes when a sample is added, edited or deleted. It costs one step in an index."""
    collection = samples(dataset)
    latest = collection.find_one({}, {"_id": 0, "last_modified_at": 1}, sort=[("last_modified_at", -1)])
    return f"{collection.estimated_document_count()} {latest}"


def recall(dataset: fo.Dataset, key: str) -> tuple[str | None, Any]:
    """The version and the value that were last remembered under a key."""
    return tuple(json.loads(_memory(dataset).get(key) or "[null, null]"))


def remember(dataset: fo.Dataset, key: str, version: str, value: object) -> None:
    if len(text := json.dumps([version, value])) <= MAX_REMEMBERED_CHARACTERS:
        _memory(dataset).set_cache(key, text)


def remembered(dataset: fo.Dataset, key: str, now: str, compute: Callable[[], Any], *, wait: bool) -> tuple[Any, bool]:
    """A JSON value and whether it is up to date. Without `wait` it is the last one that was computed, or None."""
    then, value = recall(dataset, key)
    if then != now and wait:
        remember(dataset, key, now, value := compute())
    return value, then == now or wait


def calendar(dataset: fo.Dataset) -> Calendar | None:
    """The survey's span. A camera whose clock was reset to the year 2000 does not stretch it."""
    doubted = [name for name, deployment in DEPLOYMENTS.read(dataset).items() if deployment.clock_warning]
    for left_out in (doubted, []):
        query = {"captured_at": {"$type": "date"}, "deployment": {"$nin": left_out}}
        ends = [samples(dataset).find_one(query, ["captured_at"], sort=[("captured_at", way)]) for way in (1, -1)]
        if dates := [end["captured_at"].date() for end in ends if end]:
            first, last = dates[0], dates[-1]
            span = (last - first).days
            days = next((days for days in PERIOD_DAYS if span // days < MAX_PERIODS), PERIOD_DAYS[-1])
            return Calendar(first, days, span // days + 1)
    return None


def survey(dataset: fo.Dataset, run: RunInfo | None, runs: list[RunInfo], periods: Calendar | None) -> Document:
    """Counts of images by `states`, `sites`, `timeline` and `species`: lists of rows, each with its `images`."""
    label_state = {
        "branches": [
            {"case": {"$size": {"$ifNull": [f"${TRUTH}.detections", []]}}, "then": states.BOXED},
            {"case": f"${TRUTH}", "then": states.CONFIRMED_BLANK},
            {"case": "$species", "then": states.SPECIES_ONLY},
        ],
        "default": states.NO_LABEL,
    }
    image = {
        "site": 1,
        "deployment": 1,
        "place": "$location.point.coordinates",
        "period": periods.period() if periods else {"$literal": None},
        "hour": {"$hour": "$captured_at"},
        "names": _names(run),
        "state": {"$switch": label_state},
        "processed": {"$and": [f"${run.name}" if run else False]},
        "failed": {"$or": [f"${field}" for field in states.error_fields(runs)]},
    }
    facets = {
        "states": _count("state", "processed", "failed"),
        "sites": _count("site", place={"$max": "$place"}),
        "timeline": _count("deployment", "period"),
        "species": [{"$unwind": "$names"}, *_count("names", "state", "hour")],
    }
    return next(samples(dataset).aggregate([{"$project": image}, {"$facet": facets}], allowDiskUse=True))


def queues(dataset: fo.Dataset) -> list[str]:
    """The names under which mining has saved images, oldest first. Each is a tag and a saved view."""
    views = sorted(dataset._doc.get_saved_views(), key=lambda view: view.created_at)
    mined = [view.name for view in views if any(SCORE in stage for stage in view.view_stages)]
    return [name for name in mined if samples(dataset).find_one({"tags": {"$eq": name}}, {"_id": 1})]


def queue(dataset: fo.Dataset, tag: str, run: RunInfo | None) -> list[Document]:
    """`id`, `site`, `names`, `reasons` and `reviewed` of each image with a tag, hardest first."""
    image = {
        "id": {"$toString": "$_id"},
        "site": {"$ifNull": ["$site", None]},
        "names": _names(run),
        "reasons": {"$ifNull": [f"${REASONS}", []]},
        "reviewed": {"$and": [f"${REVIEWED}"]},
        SCORE: 1,
    }
    stages: list[Document] = [{"$match": {"tags": {"$eq": tag}}}, {"$project": image}, {"$sort": {SCORE: -1, "_id": 1}}]
    return list(samples(dataset).aggregate(stages, allowDiskUse=True))


def _names(run: RunInfo | None) -> Document:
    """The distinct names in an image, by the rule of `states.showing`."""
    found: object = []
    if run:
        counts = [
            {"$gte": [{"$ifNull": ["$$this.confidence", 1]}, run.threshold]},
            {"$eq": [{"$size": {"$ifNull": ["$$this.suppressed", []]}}, 0]},
        ]
        boxes = {"$filter": {"input": f"${run.name}.detections", "cond": {"$and": counts}}}
        found = {"$map": {"input": boxes, "in": "$$this.label"}}
    names = {"$cond": [f"${TRUTH}", f"${states.BOX_LABEL}", {"$cond": ["$species", f"${states.SPECIES_LABEL}", found]}]}
    return {"$setDifference": [{"$ifNull": [names, []]}, [None]]}


def _count(*keys: str, **more: Document) -> list[Document]:
    group = {"_id": {key: f"${key}" for key in keys}, "images": {"$sum": 1}, **more}
    row = {key: {"$ifNull": [f"$_id.{key}", None]} for key in keys} | dict.fromkeys(("images", *more), 1)
    return [{"$group": group}, {"$project": {"_id": 0, **row}}]


def _memory(dataset: fo.Dataset) -> ExecutionStore:
    return ExecutionStore.create("wildfo", dataset._doc.id)
