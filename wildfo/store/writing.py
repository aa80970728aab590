"""Bulk writes. Each sample changes atomically, so a kill leaves whole samples behind."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

import fiftyone as fo
from bson import ObjectId
from pymongo import UpdateOne, WriteConcern

from wildfo.records import ImageRecord
from wildfo.store import documents
from wildfo.store.datasets import refresh, samples
from wildfo.store.selection import Document, Selection

T = TypeVar("T")

BATCH_IMAGES = 2000


def batches(items: Iterable[T], size: int = BATCH_IMAGES) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def insert(dataset: fo.Dataset, records: Iterable[ImageRecord]) -> int:
    """Add records as new samples, set their ids and return their number. Their runs must be registered."""
    collection, count = samples(dataset), 0
    for batch in batches(records):
        created = documents.now()
        new = [documents.sample(record, dataset._doc.id, created) for record in batch]
        collection.insert_many(new)
        for record, document in zip(batch, new, strict=True):
            record.id = str(document["_id"])
        count += len(batch)
    return count


def update(dataset: fo.Dataset, changes: Iterable[tuple[str, Mapping[str, object]]]) -> None:
    """Set declared fields, by sample id, to plain values or to what `documents` builds."""
    write(dataset, (change(sample_id, values) for sample_id, values in changes))


def change(sample_id: str, values: Mapping[str, object], provided: Document | None = None) -> UpdateOne:
    """One sample's update for `write`, which takes effect only if the sample still matches `provided`."""
    return UpdateOne(
        {"_id": ObjectId(sample_id), **(provided or {})}, {"$set": {**values, "last_modified_at": documents.now()}}
    )


def write(dataset: fo.Dataset, operations: Iterable[UpdateOne]) -> int:
    """Run updates in batches, and return how many found their sample."""
    # By default MongoDB answers up to 0.1 s before its journal has a write, which may be a person's label.
    journaled = WriteConcern(**samples(dataset).write_concern.document | {"j": True})
    collection = samples(dataset).with_options(write_concern=journaled)
    matched = sum(collection.bulk_write(batch, ordered=False).matched_count for batch in batches(operations))
    refresh(dataset)
    return matched


def update_all(selection: Selection, values: Mapping[str, object]) -> None:
    """Give every image of a selection the same values."""
    _update_many(selection, {}, values)


def add_tag(selection: Selection, tag: str) -> None:
    _update_many(selection.lacking("tags", [tag]), {"$push": {"tags": tag}}, {})


def remove_tag(selection: Selection, tag: str) -> None:
    _update_many(selection.tagged(tag), {"$pull": {"tags": tag}}, {})


def _update_many(selection: Selection, operators: Document, values: Mapping[str, object]) -> None:
    collection = samples(selection.dataset)
    for query in selection.queries():
        collection.update_many(query, {**operators, "$set": {**values, "last_modified_at": documents.now()}})
    refresh(selection.dataset)
