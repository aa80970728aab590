"""What an import asks the database, and the writes that only it makes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

import fiftyone as fo
from bson import ObjectId
from pymongo import UpdateOne

from wildfo.records import TRUTH, Deployment, ImageRecord, Origin
from wildfo.store import documents
from wildfo.store.datasets import declare, refresh, samples
from wildfo.store.selection import Document, Selection
from wildfo.store.writing import change, update_all

CLOCK_SHIFT = "clock_shift"
"""The seconds that have been added to a sample's `captured_at`. With it, a correction can be repeated after a kill."""

FILE_FIELDS = ("filepath", "source_root", "relative_path", "fingerprint", "media_error", "metadata")


def is_empty(dataset: fo.Dataset) -> bool:
    return samples(dataset).find_one({}, {"_id": 1}) is None


def lookup(dataset: fo.Dataset, field: str, values: Iterable[str], runs: Sequence[str] = ()) -> Iterator[ImageRecord]:
    """The samples with one of some file paths, fingerprints or ids."""
    wanted = {"_id": {"$in": list(map(ObjectId, values))}} if field == "id" else {field: {"$in": list(values)}}
    found = samples(dataset).find(wanted, documents.record_projection(runs))
    return (documents.to_record(each, runs) for each in found)


def index_fingerprints(dataset: fo.Dataset) -> None:
    """A first import has nothing to look up, and is faster without the index."""
    samples(dataset).create_index("fingerprint")


def frames(dataset: fo.Dataset) -> Selection:
    """The samples that were extracted from a clip."""
    return Selection(dataset).lacking("clip", [None]).lacking("clip_time", [None]).lacking("fingerprint", [None])


def clips(dataset: fo.Dataset) -> list[tuple[str, str, str]]:
    """Each clip's path, the path below its source, and the folder of its frames."""
    found: dict[tuple[str, str, str], None] = {}
    for page in frames(dataset).pages({"clip": 1, "filepath": 1, "relative_path": 1}):
        for frame in page:
            relative = (frame.get("relative_path") or "").rpartition("/")[0]
            found[frame["clip"], relative, frame["filepath"].rpartition(os.sep)[0]] = None
    return list(found)


def addition(sample_id: str, record: ImageRecord, fields: Sequence[str]) -> Iterator[UpdateOne]:
    """Writes of some of a record's fields to a sample. Labels that someone saved since it was read stay."""
    values = documents.values_of(record)
    unlabelled: dict[str, Document] = {
        TRUTH: {"$or": [{TRUTH: None}, {f"{TRUTH}.origin": Origin.BULK.value}]},
        "species": {"species": None},
    }
    plain = {name: values.get(name) for name in fields if name not in unlabelled}
    if plain:
        # A new time has no correction in it yet.
        uncorrected = {CLOCK_SHIFT: ""} if "captured_at" in plain else {}
        update = {"$set": {**plain, "last_modified_at": documents.now()}, "$unset": uncorrected}
        yield UpdateOne({"_id": ObjectId(sample_id)}, update)
    yield from (change(sample_id, {name: values[name]}, unlabelled[name]) for name in fields if name in unlabelled)


def shift_clock(selection: Selection, shift: timedelta) -> None:
    """Make each image's time its camera's plus `shift`, whatever was added before."""
    declare(selection.dataset, {CLOCK_SHIFT: fo.IntField()})
    seconds = round(shift.total_seconds())
    step = {"$multiply": [1000, {"$subtract": [seconds, {"$ifNull": [f"${CLOCK_SHIFT}", 0]}]}]}
    values = {"captured_at": {"$add": ["$captured_at", step]}, CLOCK_SHIFT: seconds or None}
    for query in selection.lacking("captured_at", [None]).lacking(CLOCK_SHIFT, [seconds or None]).queries():
        samples(selection.dataset).update_many(query, [{"$set": {**values, "last_modified_at": documents.now()}}])
    refresh(selection.dataset)


def add_classes(dataset: fo.Dataset, classes: Sequence[str]) -> None:
    """Extend `dataset.classes["ground_truth"]`, keeping its order."""
    if not classes:
        return
    addition = {"$addToSet": {f"classes.{TRUTH}": {"$each": list(classes)}}}
    samples(dataset).database.datasets.update_one({"_id": dataset._doc.id}, addition)
    dataset._reload()


def of_deployments(dataset: fo.Dataset, names: Sequence[str | None]) -> Selection:
    """The images of some deployments, indexed so that going through all deployments reads each image once."""
    samples(dataset).create_index("deployment")
    return Selection(dataset).having("deployment", names)


def reassign(dataset: fo.Dataset, among: Sequence[str], stay: Deployment) -> None:
    """Give a deployment the images of some others that were taken between its dates."""
    within = of_deployments(dataset, among).matching({"captured_at": {"$gte": stay.start, "$lte": stay.end}})
    update_all(within.lacking("deployment", [stay.name]), {"deployment": stay.name})


def count_by(selection: Selection, field: str) -> dict[str, int]:
    """How many images have each value of a field."""
    counts: Counter[str] = Counter()
    for query in selection.queries():
        stages = [{"$match": query}, {"$group": {"_id": f"${field}", "images": {"$sum": 1}}}]
        counts.update({row["_id"]: row["images"] for row in samples(selection.dataset).aggregate(stages)})
    return dict(counts)
