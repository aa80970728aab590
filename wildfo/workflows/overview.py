"""The numbers in the App's panels, and the images behind each of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import fiftyone as fo
import numpy as np

from wildfo import store
from wildfo.boxes import iou
from wildfo.display import jsonable
from wildfo.evaluation.classes import ClassMismatchError, reconcile
from wildfo.evaluation.matching import NONE, match
from wildfo.records import SPLITS, ImageRecord, Location, RunInfo
from wildfo.store import flags, states, summaries
from wildfo.store.summaries import Calendar
from wildfo.survey.repeats import Spot
from wildfo.workflows.rounds import list_rounds
from wildfo.workflows.split import audit

PROCESSED, WAITING, FAILED = "processed", "not processed", "failed"
HOURS = range(24)


@dataclass(frozen=True)
class Survey:
    """Every count is of images."""

    images: int
    states: dict[str, int]
    """By `states.LABEL_STATES`, and `processed` and `not processed` for the run, and `failed`."""
    sites: dict[str, int]
    places: dict[str, Location]
    calendar: Calendar | None
    timeline: dict[str | None, dict[int, int]]
    """By deployment and period."""
    labelled: Counter[str]
    predicted: Counter[str]
    """By the run, where an image has no label."""
    activity: dict[str, list[int]]
    """By species and hour."""

    @property
    def species(self) -> list[str]:
        """The commonest first."""
        total = self.labelled + self.predicted
        return sorted(total, key=lambda name: (-total[name], name))


@dataclass(frozen=True)
class Queued:
    id: str
    site: str | None
    names: tuple[str, ...]
    reasons: tuple[str, ...]
    """With their numbers coarsened, so that images share them."""
    reviewed: bool


def survey(dataset: fo.Dataset, run: RunInfo | None, *, wait: bool = True) -> tuple[Survey | None, bool]:
    """The dataset's counts and whether they are up to date. Without `wait` they are the last ones made, if any."""
    runs = list(store.stored_runs(dataset).values())

    def count() -> object:
        periods = summaries.calendar(dataset)
        return {"calendar": jsonable(periods), **summaries.survey(dataset, run, runs, periods)}

    now = f"{summaries.version(dataset)} {[(each.name, each.threshold) for each in runs]}"
    counts, current = summaries.remembered(dataset, f"survey {run and run.name}", now, count, wait=wait)
    return counts and _survey(counts, run), current


def images(dataset: fo.Dataset, run: RunInfo | None, **which: Any) -> fo.DatasetView:
    """The images behind a count of `survey`.

    Args:
        which: any of `state`, `site`, `deployment`, `species` (with `labelled`), `hour`, `period` and `tag`,
            which is None for the images without a split.
    """
    runs = list(store.stored_runs(dataset).values())
    by_state = states.LABEL_STATES | {FAILED: states.failed(runs)}
    if run:
        by_state |= {PROCESSED: {run.name: {"$ne": None}}, WAITING: {run.name: None, "$nor": [by_state[FAILED]]}}
    periods = summaries.calendar(dataset) if "period" in which else None
    conditions: dict[str, Callable[[Any], dict]] = {
        "state": lambda state: by_state[state],
        "site": lambda site: {"site": {"$eq": site}},
        "deployment": lambda name: {"deployment": {"$eq": name}},
        "tag": lambda tag: {"tags": {"$nin": SPLITS} if tag is None else {"$eq": tag}},
        "species": lambda name: states.showing({"$eq": name}, [run] if run else []),
        "labelled": lambda labelled: {"$nor": [states.UNLABELLED]} if labelled else states.UNLABELLED,
        "hour": lambda hour: {"$expr": {"$eq": [{"$hour": "$captured_at"}, int(hour)]}},
        "period": lambda period: {"$expr": {"$eq": [periods and periods.period(), int(period)]}},
    }
    return (
        dataset.match({"$and": [conditions[key](value) for key, value in which.items()]}) if which else dataset.view()
    )


def queue(dataset: fo.Dataset, tag: str, run: RunInfo | None) -> list[Queued]:
    """A mined queue, hardest first."""
    return [
        Queued(each["id"], each["site"], tuple(each["names"]), _coarse(each["reasons"]), each["reviewed"])
        for each in summaries.queue(dataset, tag, run)
    ]


def splits(dataset: fo.Dataset) -> dict[str, int]:
    return {name: store.Selection(dataset).tagged(name).count() for name in SPLITS}


def leaks(dataset: fo.Dataset, sizes: dict[str, int], *, wait: bool = True) -> tuple[dict | None, bool]:
    """`audit`'s leaks without its search for near duplicates, which reads pixels. Labels do not affect them."""

    def find() -> object:
        return jsonable(audit(dataset, near_duplicates=False).leaks)

    return summaries.remembered(dataset, "leaks", str(sizes), find, wait=wait)


def rounds(dataset: fo.Dataset, *, wait: bool = True) -> tuple[dict | None, bool]:
    """`list_rounds` as JSON."""
    now = f"{summaries.version(dataset)} {dataset.list_runs()} {list(store.stored_runs(dataset))}"
    return summaries.remembered(dataset, "rounds", now, lambda: jsonable(list_rounds(dataset)), wait=wait)


def disagreements(dataset: fo.Dataset, pair: Sequence[RunInfo], conf: float | None = None) -> list[str]:
    """The images, labelled or not, where one of two runs has a box that the other lacks. Most such boxes first."""
    selection, (ours, theirs) = store.Selection(dataset), pair
    ids, counts = [], []
    for page in store.scan(
        selection.lacking(ours.name, [None]).lacking(theirs.name, [None]), boxes=[ours.name, theirs.name]
    ):
        a, b = (page.boxes[run.name].above(run.threshold if conf is None else conf) for run in pair)
        names = {*ours.classes, *a.classes}, {*theirs.classes, *b.classes}
        try:
            a, b = reconcile(*names).apply(a, b)
        except ClassMismatchError:
            a, b = reconcile(*names, fold=True).apply(a, b)
        matches = match(a, b)
        alone = np.concatenate([a.image[matches.found_of == NONE], b.image[matches.truth_of == NONE]])
        image, count = np.unique(alone, return_counts=True)
        ids += page.table["id"].gather(image).to_list()
        counts += count.tolist()
    return [ids[index] for index in np.argsort(np.negative(counts), kind="stable")]


def kept_repeats(dataset: fo.Dataset) -> list[dict] | None:
    """The groups of the last search for repeats, as JSON."""
    return summaries.recall(dataset, "repeats")[1]


def images_at(dataset: fo.Dataset, spot: Spot) -> list[str]:
    """The images with a box at a repeat's spot, suppressed or not."""
    images = store.read(flags.of_cameras(store.Selection(dataset), [spot.deployment]), boxes=[spot.run], raw=True)
    boxes = images.boxes[spot.run]
    there = (iou(boxes.xywh[:, None], np.array(spot.anchors)) >= spot.min_iou).any(axis=1)
    return images.table["id"].gather(np.unique(boxes.image[there])).to_list()


def frames(dataset: fo.Dataset, record: ImageRecord, most: int) -> list[dict]:
    """`id` and `filepath` of the frames of an image's sequence that are nearest to it, in order of time."""
    if record.sequence is None:
        return []
    sequence = store.Selection(dataset).having("sequence", [record.sequence])
    table = store.read(sequence, ("filepath", "captured_at")).table.sort("captured_at", "filepath")
    first = min(table["id"].to_list().index(record.id) - most // 2, len(table) - most)
    return table.slice(max(first, 0), most).select("id", "filepath").to_dicts()


def picture_of(dataset: fo.Dataset, deployment: str) -> str | None:
    """The path of one of a deployment's images, by daylight if there is one."""
    readable = store.Selection(dataset).having("deployment", [deployment]).having("media_error", [None])
    for some in (readable.having("night", [False]), readable):
        if page := next(store.scan(some, ["filepath"], page=1), None):
            return page.table["filepath"][0]
    return None


def _survey(counts: dict, run: RunInfo | None) -> Survey:
    by_state = dict.fromkeys([*states.LABEL_STATES, PROCESSED, WAITING, FAILED], 0)
    for row in counts["states"]:
        by_state[row["state"]] += row["images"]
        by_state[PROCESSED] += row["images"] * row["processed"]
        by_state[WAITING] += row["images"] * (not row["processed"] and not row["failed"])
        by_state[FAILED] += row["images"] * row["failed"]
    timeline: dict[str | None, dict[int, int]] = defaultdict(dict)
    for row in sorted(counts["timeline"], key=lambda row: row["deployment"] or ""):
        if row["period"] is not None:
            timeline[row["deployment"]][int(row["period"])] = row["images"]
    labelled, predicted = Counter[str](), Counter[str]()
    activity: dict[str, list[int]] = defaultdict(lambda: [0] * len(HOURS))
    kinds = states.kinds(
        {row["names"] for row in counts["species"] if row["state"] != states.NO_LABEL}, [run] if run else []
    )
    for row in counts["species"]:
        if kinds.get(name := row["names"], True):
            (predicted if row["state"] == states.NO_LABEL else labelled)[name] += row["images"]
            if row["hour"] is not None:
                activity[name][row["hour"]] += row["images"]
    sites = sorted((row for row in counts["sites"] if row["site"] is not None), key=lambda row: row["site"])
    periods = counts["calendar"]
    return Survey(
        images=sum(row["images"] for row in counts["states"]),
        states=by_state,
        sites={row["site"]: row["images"] for row in sites},
        places={row["site"]: Location(*reversed(row["place"])) for row in sites if row["place"]},
        calendar=periods and Calendar(date.fromisoformat(periods["first"]), periods["days"], periods["count"]),
        timeline=dict(timeline),
        labelled=labelled,
        predicted=predicted,
        activity=dict(activity),
    )


def _coarse(reasons: Iterable[str]) -> tuple[str, ...]:
    plain = (re.sub(r" \(\d+ times\)$", "", reason) for reason in reasons)
    return tuple(dict.fromkeys(re.sub(r"\b0\.\d+\b", lambda n: f"about {float(n[0]):.1f}", each) for each in plain))
