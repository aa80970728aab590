"""The tp, fp and fn marks of a FiftyOne evaluation, on each box and each sample.

Marks go only into samples that nobody has changed since they were read, and touch nothing else there. They leave
`last_modified_at` alone: they are derived, and a new stamp would refuse the save of someone who has the image open.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne

from wildfo.boxes import Array, Boxes, Images
from wildfo.evaluation.matching import NONE, Matches
from wildfo.records import TRUTH
from wildfo.store import scoring
from wildfo.store.datasets import refresh, samples
from wildfo.store.selection import Document, Selection

WRITERS = 2
ATTEMPTS = 3
"""For a sample that someone else keeps changing in ways that do not affect its marks."""


class Marks(NamedTuple):
    values: Document
    id: str
    stamp: datetime
    digest: int


def box_ids(boxes: Boxes) -> Array:
    """As text, with None at the index NONE."""
    return np.array([*boxes.extra["id"].tobytes().hex(" ", 12).split(), None], dtype=object)


def clear(selection: Selection, key: str, run: str) -> None:
    """Remove an evaluation's marks from the images that have them."""
    paths = [f"{key}_{count}" for count in ("tp", "fp", "fn")]
    paths += [f"{field}.detections.{key}{suffix}" for field in (TRUTH, run) for suffix in ("", "_id", "_iou")]
    for query in selection.lacking(f"{key}_tp", [None]).queries():
        samples(selection.dataset).update_many(query, [{"$unset": paths}])


def marks_of(page: Images, key: str, run: str, matches: Matches, wanted: Array) -> Iterator[Marks]:
    """The marks of a page's wanted images. Its boxes are those that were matched."""
    truth, found = page.boxes[TRUTH], page.boxes[run]
    tp = np.bincount(found.image[matches.truth_of != NONE], minlength=len(page))
    fn = np.bincount(truth.image[matches.found_of == NONE], minlength=len(page))
    names = f"{key}_tp", f"{key}_fp", f"{key}_fn"
    values = [dict(zip(names, row, strict=True)) for row in np.column_stack([tp, found.counts - tp, fn]).tolist()]
    for field, boxes, partners, ious, alone in (
        (TRUTH, truth, box_ids(found)[matches.found_of], np.append(matches.iou, np.nan)[matches.found_of], "fn"),
        (run, found, box_ids(truth)[matches.truth_of], matches.iou, "fp"),
    ):
        bases = [f"{field}.detections.{slot}.{key}" for slot in range(boxes.slot.max(initial=0) + 1)]
        paths = [(base, f"{base}_id", f"{base}_iou") for base in bases]
        for image, slot, partner, iou in zip(
            *(a.tolist() for a in (boxes.image, boxes.slot, partners, ious)), strict=True
        ):
            value, (mark, link, overlap) = values[image], paths[slot]
            if partner:
                value[mark], value[link], value[overlap] = "tp", partner, iou
            else:
                value[mark], value[link] = alone, ""
    rows = page.table.select("id", scoring.STAMP, "digest").rows()
    return (Marks(values[image], *rows[image]) for image in np.flatnonzero(wanted & truth.known).tolist())


class Writer:
    """Writes marks in the background, into samples that have none of this evaluation's."""

    def __init__(self, selection: Selection, key: str, run: str, raw: bool, pool: ThreadPoolExecutor) -> None:
        self._all, self._key, self._run, self._raw, self._pool = selection.whole(), key, run, raw, pool
        self._pending: deque[Future[int]] = deque()
        self.skipped = 0
        """Images whose labels changed, or that were deleted, since they were read."""

    def add(self, marks: Iterable[Marks]) -> None:
        if batch := list(marks):
            self._pending.append(self._pool.submit(self._write, batch))
        self.wait(4 * WRITERS)

    def wait(self, pending: int = 0) -> None:
        while len(self._pending) > pending:
            self.skipped += self._pending.popleft().result()

    def _write(self, batch: list[Marks]) -> int:
        collection, unwritten = samples(self._all.dataset), len(batch)
        for _ in range(ATTEMPTS):
            updates = [
                UpdateOne({"_id": ObjectId(each.id), scoring.STAMP: each.stamp}, {"$set": each.values})
                for each in batch
            ]
            unwritten -= collection.bulk_write(updates, ordered=False).matched_count
            if not unwritten or not (batch := self._still_right(batch)):
                break
        return unwritten

    def _still_right(self, batch: list[Marks]) -> list[Marks]:
        """The unwritten marks of images that were only tagged, say, with their new stamps."""
        by_id = {each.id: each for each in batch}
        unmarked = self._all.only(by_id).having(f"{self._key}_tp", [None])
        return [
            by_id[image]._replace(stamp=stamp)
            for page in scoring.pages(scoring.scorable(unmarked, [self._run]), self._run, raw=self._raw)
            for image, stamp, digest in page.table.select("id", scoring.STAMP, "digest").rows()
            if digest == by_id[image].digest
        ]


@contextmanager
def writing(selection: Selection, key: str, run: str, raw: bool) -> Iterator[Writer]:
    """All that was added is in the database when the block ends."""
    pool = ThreadPoolExecutor(WRITERS)
    try:
        yield (writer := Writer(selection, key, run, raw, pool))
        writer.wait()
    finally:
        pool.shutdown(cancel_futures=True)  # Each waiting batch would wait anew for a database that has stopped.
    refresh(selection.dataset)
