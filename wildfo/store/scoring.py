"""Reading the images on which a run can be scored, and telling later whether they have changed."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from wildfo.boxes import Boxes, Images
from wildfo.records import TRUTH, Origin
from wildfo.store.datasets import samples
from wildfo.store.documents import error_field
from wildfo.store.reading import scan
from wildfo.store.selection import Document, Selection

STAMP = "last_modified_at"
PAGE_IMAGES = 2000

_SET = {"$type": "object"}
_DIGESTED = ("site", "sequence", "night", "species")


def scorable(selection: Selection, runs: Sequence[str]) -> Selection:
    """The images that have labels, with or without boxes, and that every run has processed."""
    boxed = {TRUTH: _SET, f"{TRUTH}.origin": {"$ne": Origin.BULK.value}}
    return selection.matching({"$or": [boxed, {"species": _SET}], **dict.fromkeys(runs, _SET)})


def left_out(selection: Selection, runs: Sequence[str]) -> dict[str, int]:
    """How many images have no boxes to score, by the first reason that applies."""

    def absent(field: str) -> Document:
        return {"$not": [f"${field}"]}

    reasons = {
        "unlabelled": {"$and": [absent(TRUTH), absent("species")]},
        "labelled without boxes": absent(TRUTH),
        "boxed by a model and accepted unseen": {"$eq": [f"${TRUTH}.origin", Origin.BULK.value]},
    }
    for run in runs:
        reasons[f"on which {run} failed"] = {"$and": [absent(run), f"${error_field(run)}"]}
        reasons[f"not processed by {run}"] = absent(run)
    branches = [{"case": case, "then": reason} for reason, case in reasons.items()]
    counts = dict.fromkeys(reasons, 0)
    unscored = selection.matching(
        {"$or": [{f"{TRUTH}.origin": Origin.BULK.value}, *({f: None} for f in (TRUTH, *runs))]}
    )
    for query in unscored.queries():
        pipeline = [{"$match": query}, {"$sortByCount": {"$switch": {"branches": branches}}}]
        for row in samples(selection.dataset).aggregate(pipeline):
            counts[row["_id"]] += row["count"]
    return {reason: count for reason, count in counts.items() if count}


def training_sites(selection: Selection) -> list[str]:
    """The sites that have images in the train split."""
    return [str(site) for site in samples(selection.dataset).distinct("site", {"tags": "train"}) if site is not None]


def boxed_classes(selection: Selection) -> list[str]:
    """The names in the whole dataset's ground truth."""
    return list(filter(None, samples(selection.dataset).distinct(f"{TRUTH}.detections.label")))


def pages(selection: Selection, run: str, *, raw: bool, columns: Sequence[str] = ()) -> Iterator[Images]:
    """Labels and a run's boxes, with each image's STAMP and a `digest` of all that its scores depend on."""
    source = scan(
        selection,
        [*_DIGESTED, "origin", STAMP, *columns],
        [TRUTH, run],
        extra=["id", "iscrowd"],
        raw=raw,
        page=PAGE_IMAGES,
    )
    with ThreadPoolExecutor(1) as reader:  # The server fetches one page while the caller works on the last.
        coming = reader.submit(next, source, None)
        while (page := coming.result()) is not None:
            coming = reader.submit(next, source, None)
            yield _prepared(page, run)


def _prepared(page: Images, run: str) -> Images:
    # A run's own boxes, accepted unseen, are no test of it.
    truth, trusted = page.boxes[TRUTH], page.table["origin"].ne_missing(Origin.BULK.value).to_numpy()
    truth = replace(truth.where(trusted[truth.image]), known=truth.known & trusted)
    table = page.table.drop("origin").cast({"site": pl.String, "sequence": pl.String})
    species = pl.struct("species").struct.json_encode()
    digest = table.select(_DIGESTED).with_columns(species, boxed=truth.known).hash_rows().to_numpy()
    digest = digest + _digests(truth, 1) + _digests(page.boxes[run], 2)
    return Images(table.with_columns(digest=digest), {TRUTH: truth, run: page.boxes[run]})


def _digests(boxes: Boxes, seed: int) -> np.ndarray:
    names = pl.Series(boxes.classes, dtype=pl.String).hash().to_numpy()
    parts = [names[boxes.label], boxes.confidence, boxes.slot, boxes.extra["iscrowd"].astype(bool), *boxes.xywh.T]
    parts += list(boxes.extra["id"].view(np.uint32).reshape(-1, 3).T)
    digests = np.zeros(len(boxes.known), np.uint64)
    rows = pl.DataFrame({str(number): part for number, part in enumerate(parts)})
    np.add.at(digests, boxes.image, rows.hash_rows(seed).to_numpy())
    return digests


def stamps(selection: Selection) -> pl.DataFrame:
    """Each image's id and STAMP."""
    parts = [page.table for page in scan(selection, [STAMP], page=20 * PAGE_IMAGES)]
    return pl.concat([pl.DataFrame(schema={"id": pl.String, STAMP: pl.Datetime("us")}), *parts])


def signature(selection: Selection) -> str:
    """Changes whenever any sample of the dataset is added, edited or deleted. It is read from an index."""
    since = {"$subtract": [f"${STAMP}", datetime(2020, 1, 1)]}
    totals: Document = {"_id": None, "count": {"$sum": 1}, "sum": {"$sum": since}}
    pipeline = [{"$sort": {STAMP: 1}}, {"$group": totals}]
    return "".join(f"{row['count']}/{row['sum']}" for row in samples(selection.dataset).aggregate(pipeline))
