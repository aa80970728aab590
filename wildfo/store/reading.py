"""Bulk reads: as arrays for computing, or as records for writing files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import fiftyone as fo
import numpy as np
import polars as pl

from wildfo import progress
from wildfo.boxes import Boxes, Images
from wildfo.memory import rare_gc
from wildfo.records import SPLITS, TRUTH, ImageRecord
from wildfo.store import documents
from wildfo.store.selection import PAGE_IMAGES, Document, Selection

Column = tuple[str, Any, Callable[[Document], Any]]
"""The path to fetch, the type, and how to get the value from a sample."""

_TYPES = {
    fo.IntField: pl.Int64,
    fo.FloatField: pl.Float64,
    fo.BooleanField: pl.Boolean,
    fo.DateTimeField: pl.Datetime("us"),
    fo.ListField: pl.List(pl.String),
}
_TYPES_IF_UNDECLARED = {"captured_at": pl.Datetime("us"), "night": pl.Boolean, "clip_time": pl.Float64}
_SPECIES = pl.List(pl.Struct({"label": pl.String, "level": pl.String, "count": pl.Int64, "origin": pl.String}))


def _species(sample: Document) -> list[Document] | None:
    labels = documents.to_species(sample)
    return labels and [asdict(label) | {"origin": str(label.origin)} for label in labels]  # type: ignore[return-value]


def _origin(sample: Document) -> str | None:
    return None if sample.get(TRUTH) is None else documents.origin_of(sample[TRUTH]).value


_DERIVED: dict[str, Column] = {
    "id": ("_id", pl.String, lambda sample: sample["_id"].binary.hex()),
    "split": (
        "tags",
        pl.String,
        lambda sample: next((s for s in SPLITS[::-1] if s in (sample.get("tags") or ())), None),
    ),
    "width": ("metadata.width", pl.Int64, lambda sample: (sample.get("metadata") or {}).get("width")),
    "height": ("metadata.height", pl.Int64, lambda sample: (sample.get("metadata") or {}).get("height")),
    "latitude": ("location.point", pl.Float64, lambda sample: (documents.to_location(sample) or (None, None))[0]),
    "longitude": ("location.point", pl.Float64, lambda sample: (documents.to_location(sample) or (None, None))[1]),
    "species": ("species", _SPECIES, _species),
    "origin": (f"{TRUTH}.origin", pl.String, _origin),
}


def scan(
    selection: Selection,
    columns: Sequence[str] = (),
    boxes: Sequence[str] = (),
    *,
    extra: Sequence[str] = (),
    raw: bool = False,
    page: int = PAGE_IMAGES,
) -> Iterator[Images]:
    """The images page by page, in the order of their ids.

    Args:
        columns: top-level fields (all null if the dataset lacks one), or `split`, `width`, `height`, `latitude`,
            `longitude`, `origin` (of the ground truth) and `species` (structs of label, level, count, origin).
        boxes: Detections fields.
        extra: attributes of the boxes, such as `id`, `iscrowd`, `origin` or `suppressed`.
        raw: give runs as the detector made them. By default suppressed boxes are left out, and labels and confidences
            are those after smoothing and ranges. This is the one place where those flags take effect.
    """
    wanted = {name: _column(selection, name) for name in ("id", *columns)}
    attributes = {"label", "bounding_box", "confidence", *("_id" if name == "id" else name for name in extra)}
    attributes |= {"raw_label", "raw_confidence"} if raw else {"suppressed"}
    paths = [path for path, *_ in wanted.values()]
    paths += [f"{field}.detections.{name}" for field in boxes for name in attributes]
    pages = selection.pages(dict.fromkeys(paths, 1), page)

    @rare_gc()
    def next_page() -> Images | None:
        if (samples := next(pages, None)) is None:
            return None
        images = _images(samples, wanted, boxes, extra, raw)
        samples.clear()  # Before the usual searches are back, and would walk them all.
        return images

    while (images := next_page()) is not None:
        yield images


def read(
    selection: Selection,
    columns: Sequence[str] = (),
    boxes: Sequence[str] = (),
    *,
    extra: Sequence[str] = (),
    raw: bool = False,
) -> Images:
    """Every page of `scan` as one."""
    parts = [_images([], {name: _column(selection, name) for name in ("id", *columns)}, boxes, extra, raw)]
    for part in scan(selection, columns, boxes, extra=extra, raw=raw):
        parts.append(part)
        progress.report("Reading", sum(map(len, parts)))
    return Images(
        pl.concat([part.table for part in parts], rechunk=True),
        {field: Boxes.concatenate([part.boxes.pop(field) for part in parts]) for field in dict.fromkeys(boxes)},
    )


def records(selection: Selection, runs: Sequence[str] = ()) -> Iterator[ImageRecord]:
    """The images one by one, with the named runs. Suppressed boxes are included, with their reasons."""
    for samples in selection.pages(documents.record_projection(runs)):
        yield from (documents.to_record(sample, runs) for sample in samples)


def _column(selection: Selection, name: str) -> Column:
    declared = _TYPES.get(type(selection.dataset.get_field(name)), _TYPES_IF_UNDECLARED.get(name, pl.String))
    return _DERIVED.get(name) or (name, declared, lambda sample: sample.get(name))


def _images(
    samples: list[Document], columns: dict[str, Column], boxes: Sequence[str], extra: Sequence[str], raw: bool
) -> Images:
    table = pl.DataFrame([pl.Series(name, list(map(get, samples)), kind) for name, (_, kind, get) in columns.items()])
    return Images(table, {field: to_boxes([sample.get(field) for sample in samples], extra, raw) for field in boxes})


def to_boxes(values: list[Document | None], extra: Sequence[str] = (), raw: bool = False) -> Boxes:
    """One Detections field of some raw samples as arrays."""
    lists = [(value and value.get("detections")) or () for value in values]
    flat = list(chain.from_iterable(lists))
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    labels = [(raw and box.get("raw_label")) or box.get("label") or documents.NO_LABEL for box in flat]
    index = {name: number for number, name in enumerate(sorted(set(labels)))}
    confidence = np.array([box.get("confidence") for box in flat], dtype=float)
    if raw:
        before = np.array([box.get("raw_confidence") for box in flat], dtype=float)
        confidence = np.where(np.isnan(before), confidence, before)
    sides = chain.from_iterable(map(documents.sides_of, flat))
    boxes = Boxes(
        known=np.array([value is not None for value in values], dtype=bool),
        image=np.repeat(np.arange(len(values), dtype=np.int32), counts),
        xywh=np.fromiter(sides, float).reshape(len(flat), 4),
        label=np.fromiter(map(index.__getitem__, labels), np.int32, len(flat)),
        classes=tuple(index),
        confidence=confidence,
        slot=(np.arange(len(flat)) - np.repeat(np.cumsum(counts) - counts, counts)).astype(np.int32),
        extra={
            name: np.frombuffer(b"".join([box["_id"].binary for box in flat]), "V12")
            if name == "id"
            else np.fromiter((box.get(name) for box in flat), object, len(flat))
            for name in extra
        },
    )
    return boxes if raw else boxes.where(np.array([not box.get("suppressed") for box in flat], dtype=bool))
