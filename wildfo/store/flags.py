"""Flags on stored boxes, and the decisions behind them. `wildfo.survey.flags` says what the flags mean."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import fiftyone as fo
import polars as pl
from bson import ObjectId
from pymongo import UpdateOne

from wildfo import progress
from wildfo.display import counted
from wildfo.errors import WildfoError
from wildfo.records import TRUTH, RunInfo
from wildfo.store import documents
from wildfo.store.catalog import Catalog
from wildfo.store.datasets import declare, samples
from wildfo.store.reading import scan
from wildfo.store.runs import changing_run, find_runs
from wildfo.store.selection import Document, Selection
from wildfo.store.writing import batches, write
from wildfo.survey.decisions import DEFAULT, Decision
from wildfo.survey.flags import STORED, settled, unsettled
from wildfo.survey.repeats import Spot

SPOTS = Catalog("repeats", Spot)
DECISIONS = Catalog("decisions", tuple[Decision, ...])
"""By run."""
NEW_RUNS = "*"
"""Its decisions are those that a run starts with."""
UNTREATED = Catalog("untreated", datetime)
"""By run: the time from which its boxes still wait for its decisions."""
RENAMES = Catalog("renames", tuple[str, ...])
"""By deployment: the names that its images are getting, until its repeat groups and decisions have followed."""

_TYPES: dict[str, Any] = {
    "confidence": pl.Float64,
    "suppressed": pl.List(pl.String),
    "raw_label": pl.String,
    "raw_confidence": pl.Float64,
    "smoothed_label": pl.String,
    "range_weight": pl.Float64,
    "label": pl.String,
}
_IMAGE_COLUMNS = ("site", "deployment", "sequence", "captured_at")


@dataclass(frozen=True)
class Edit:
    """One field's boxes around a step, row for row."""

    images: pl.DataFrame
    before: pl.DataFrame
    after: pl.DataFrame

    def sample_ids(self, boxes: pl.Series) -> list[str]:
        """The images that hold the boxes of a mask."""
        return self.images["id"].gather(self.after["image"].filter(boxes).unique().sort()).to_list()


def box_fields(dataset: fo.Dataset, names: str | Sequence[str] | None) -> list[RunInfo]:
    """The named runs, or all runs. The ground truth is taken only where it is named."""
    names = [names] if isinstance(names, str) else list(names or ())
    runs = [name for name in names if name != TRUTH]
    truth = [RunInfo(TRUTH, threshold=0)] if TRUTH in names else []
    return [*(find_runs(dataset, runs) if runs or not truth else ()), *truth]


@contextmanager
def changing(dataset: fo.Dataset, runs: Iterable[str]) -> Iterator[None]:
    """Hold the locks of some runs. Whoever flags boxes, or stores a decision about them, does."""
    with ExitStack() as stack:
        for run in set(runs):
            stack.enter_context(changing_run(dataset, run))
        yield


def decisions(dataset: fo.Dataset, runs: Iterable[str]) -> dict[str, tuple[Decision, ...]]:
    stored = DECISIONS.read(dataset)
    return {run: stored.get(run) or stored.get(NEW_RUNS, DEFAULT) for run in runs}


def boxed_since(selection: Selection, field: str, since: datetime) -> Selection:
    """The images that have got a box in a field since a time."""
    # The first is indexed. The second, to the second, leaves out images that have changed in some other way.
    new = {"last_modified_at": {"$gte": since}, f"{field}.detections._id": {"$gte": ObjectId.from_datetime(since)}}
    return selection.whole().only(map(str, _values(selection.matching(new), "_id")))


def whole_sequences(selection: Selection) -> Selection:
    """The images of a selection, and the others of their sequences."""
    everything, ids = selection.whole(), set(_values(selection, "_id"))
    for names in batches(set(_values(selection, "sequence")) - {None}):
        ids.update(_values(everything.having("sequence", names), "_id"))
    return everything.only(map(str, ids))


def _values(selection: Selection, field: str) -> Iterator[Any]:
    """In no order, which leaves the database free to use the index of a condition."""
    collection = samples(selection.dataset)
    return (each.get(field) for query in selection.queries() for each in collection.find(query, [field]))


def whole_deployments(selection: Selection) -> Selection:
    """Every image of the deployments that a selection touches."""
    if selection.is_whole:
        return selection
    collection, camera = samples(selection.dataset), {"$ifNull": ["$deployment", "$site"]}
    pipelines = ([{"$match": query}, {"$group": {"_id": camera}}] for query in selection.queries())
    cameras = {group["_id"] for pipeline in pipelines for group in collection.aggregate(pipeline)}
    return of_cameras(selection.whole(), list(cameras))


def of_cameras(selection: Selection, names: Sequence[str | None]) -> Selection:
    """The images of these deployments. An image that has none goes by its site."""
    named = {"deployment": {"$in": [name for name in names if name is not None]}}
    return selection.matching({"$or": [named, {"deployment": None, "site": {"$in": list(names)}}]})


def move_decisions(dataset: fo.Dataset, run: str, new_name: str | None) -> None:
    """Let a run's repeat groups and other decisions follow it to its new name or, with None, go with it."""
    spots = {key: spot for key, spot in SPOTS.read(dataset).items() if spot.run == run}
    SPOTS.write(dataset, {key: replace(spot, run=new_name) if new_name else None for key, spot in spots.items()})
    by_run: tuple[Catalog[Any], ...] = DECISIONS, UNTREATED
    for catalog in by_run:
        if entry := catalog.read(dataset).get(run):
            catalog.write(dataset, {run: None, **({new_name: entry} if new_name else {})})


def edit(
    selection: Selection,
    run: RunInfo,
    mark: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
    columns: Sequence[str] = (),
    around: Callable[[Selection], Selection] = whole_deployments,
) -> Edit:
    """Let `mark(images, boxes)` set marks on a run's unsettled boxes, and store what follows from them.

    It is also given the images `around` the selection, since a sequence is smoothed as one. The boxes of `selection`
    are `chosen`. The caller holds the run's lock.
    """
    images, before = _read(around(selection), run.name, columns)
    chosen = pl.lit(True)
    if not selection.is_whole:
        chosen = pl.lit(images["id"].is_in(list(map(str, _values(selection, "_id")))).gather(before["image"]))
    after = settled(mark(images, unsettled(before).with_columns(chosen=chosen)), run.threshold)
    _write(selection.dataset, run.name, images, before, after)
    return Edit(images, before, after)


def _read(selection: Selection, field: str, columns: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    tables, parts, done = [], [], 0
    for page in scan(selection, (*_IMAGE_COLUMNS, *columns), [field], extra=("id", *STORED), raw=True):
        boxes = page.boxes[field]
        place = dict(zip(("x", "y", "width", "height"), boxes.xywh.T, strict=True))
        stored = {
            name: pl.Series(boxes.extra[name].tolist(), dtype=kind, strict=False) for name, kind in _TYPES.items()
        }
        ids = pl.Series(boxes.extra["id"].tolist(), dtype=pl.Binary)
        parts.append(pl.DataFrame({"image": boxes.image + done, "slot": boxes.slot, "id": ids, **place, **stored}))
        tables.append(page.table)
        done += len(page)
        progress.report("Reading", done)
    if not tables:
        raise WildfoError("There is no image to work on: the dataset or view is empty.")
    images, table = pl.concat(tables), pl.concat(parts)
    order = images.select(
        pl.col("sequence").rank("dense"),
        frame=pl.struct("captured_at", "id").rank("ordinal").over("sequence").cast(int),
    )
    return images, table.hstack(order[table["image"]]).with_columns(
        pl.col("label").fill_null(documents.NO_LABEL), pl.col("suppressed").fill_null([])
    )


def _write(dataset: fo.Dataset, field: str, images: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame) -> None:
    differs = pl.DataFrame({name: before[name].ne_missing(after[name]) for name in STORED})
    changed = differs.select(pl.any_horizontal(pl.all())).to_series()
    if not changed.any():
        return
    kinds = {pl.String: fo.StringField, pl.Float64: fo.FloatField}
    declare(
        dataset,
        {
            f"{field}.detections.{name}": kinds[kind]() if kind in kinds else fo.ListField(fo.StringField())
            for name, kind in _TYPES.items()
            if name not in ("label", "confidence")
        },
    )
    rows = after.select("slot", "id", pl.struct(STORED).alias("values"), sample=images["id"].gather(after["image"]))
    rows = rows.with_columns(differs=differs.to_struct(), was=before["label"]).filter(changed)
    total = rows["sample"].n_unique()
    if missed := total - write(dataset, progress.track(_updates(field, rows), "Flagging boxes", total)):
        raise WildfoError(f"{counted(missed, 'image')} changed meanwhile and were left alone. Run the step again.")


def _updates(field: str, rows: pl.DataFrame) -> Iterator[UpdateOne]:
    for sample, boxes in groupby(rows.iter_rows(named=True), itemgetter("sample")):
        where: Document = {"_id": ObjectId(sample)}
        update: Document = {"$set": {"last_modified_at": documents.now()}, "$unset": {}}
        for box in boxes:
            path = f"{field}.detections.{box['slot']}"
            # Someone may be editing in the App: write only if this is still the same box, with the same label.
            where[f"{path}._id"] = ObjectId(box["id"])
            if box["differs"]["label"]:
                where[f"{path}.label"] = box["was"]
            for name, value in box["values"].items():
                if box["differs"][name]:
                    update["$unset" if value is None or value == [] else "$set"][f"{path}.{name}"] = value
        yield UpdateOne(where, update)


def with_suppressed(selection: Selection, field: str) -> Selection:
    """The images that have a suppressed box in a field."""
    return selection.matching({f"{field}.detections.suppressed.0": {"$exists": True}})
