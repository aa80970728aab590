"""Writing COCO Camera Traps, and beside it plain COCO for trainers and pycocotools' evaluator."""

from collections.abc import Iterator
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from wildfo.formats.jsonfile import json_writer
from wildfo.formats.labelling import SEQUENCE
from wildfo.formats.target import Export
from wildfo.records import XYWH, Box, ImageRecord, Prediction

FILE = "annotations.json"
PLAIN_FILE = "detection/instances.json"
EMPTY = "empty"

Entry = dict[str, Any]


def write(export: Export, out: Path) -> None:
    """The plain file has only boxed and confirmed-blank images, since COCO takes an image without boxes for empty."""
    ids = {name: number for number, name in enumerate(export.classes, 1)}
    numbers, lists = count(1), ("images", "annotations")

    def head(*first: Entry) -> Entry:
        info = {"description": export.title, "version": f"{date.today():%Y.%m.%d}", "date_created": date.today()}
        return {
            "info": info,
            "licenses": [],
            "categories": [*first, *({"id": ids[name], "name": name} for name in ids)],
        }

    def camera_traps_head() -> Entry:
        runs = {run.name: {"classes": run.classes, "threshold": run.threshold} for run in export.runs}
        return head({"id": 0, "name": EMPTY}) | ({"runs": runs} if runs else {})

    (out / PLAIN_FILE).parent.mkdir()
    with (
        json_writer(out / FILE, lists, camera_traps_head) as (add_image, add_annotation),
        json_writer(out / PLAIN_FILE, lists, head) as (add_plain_image, add_plain_annotation),
    ):
        for number, (record, path, copied, _) in enumerate(export.items, 1):
            add_image(_image(record, str(number), path, export))
            plain = record.boxes is not None and record.width and record.height and (copied or export.media_root)
            if plain:
                add_plain_image({"id": number, "file_name": path, "width": record.width, "height": record.height})
            for label, entry in _annotations(record):
                category = 0 if label is None else ids.setdefault(label, len(ids) + 1)
                add_annotation(
                    {"id": str(own := next(numbers)), "image_id": str(number), "category_id": category, **entry}
                )
                if plain and "bbox" in entry:
                    add_plain_annotation({"id": own, "image_id": number, "category_id": category, **entry})
            export.count(record)
    export.remarks.append(f"{FILE} is COCO Camera Traps. For trainers and COCOeval, {PLAIN_FILE} is plain COCO.")


def _stated(**values: object) -> Entry:
    return {key: value for key, value in values.items() if value is not None}


def _image(record: ImageRecord, key: str, path: str, export: Export) -> Entry:
    latitude, longitude = export.place(record) or (None, None)
    return _stated(
        id=key,
        file_name=path,
        width=record.width,
        height=record.height,
        location=record.site,
        deployment=record.deployment,
        seq_id=record.sequence,
        datetime=record.captured_at and record.captured_at.isoformat(" "),
        latitude=latitude,
        longitude=longitude,
        split=record.split,
        # Apart from the annotations, so that no reader of COCO can take a model's output for labels.
        predictions={run: _outcome(outcome) for run, outcome in record.runs.items()} or None,
    )


def _outcome(outcome: Prediction) -> Entry:
    if outcome.error:
        return {"failure": outcome.error}
    found = [
        {
            "label": box.label,
            "score": 1.0 if box.confidence is None else box.confidence,
            "bbox_relative": _round(box.xywh),
        }
        for box in outcome.boxes
    ]
    return {"detections": found}


def _annotations(record: ImageRecord) -> Iterator[tuple[str | None, Entry]]:
    """Each with its class, or None for `empty`."""
    for box in record.boxes or ():
        yield box.label, _stated(**_geometry(box, record), iscrowd=int(box.crowd), origin=box.origin)
    if record.boxes == []:
        yield None, _stated(sequence_level_annotation=False, origin=record.origin)
    for label in record.species or ():
        yield (
            label.label,
            _stated(
                sequence_level_annotation=label.level == SEQUENCE,
                count=label.count,
                scientific_name=label.scientific_name,
                sex=label.sex,
                life_stage=label.life_stage,
                behavior=label.behaviour,
                origin=label.origin,
            ),
        )
    if record.species == []:
        yield None, {"sequence_level_annotation": True}


def _geometry(box: Box, record: ImageRecord) -> Entry:
    if not (record.width and record.height):
        return {"bbox_relative": _round(box.xywh)}
    x, y, width, height = box.xywh
    pixels = _round((x * record.width, y * record.height, width * record.width, height * record.height), 4)
    return {"bbox": pixels, "area": round(pixels[2] * pixels[3], 4)}


def _round(xywh: XYWH, digits: int = 6) -> list[float]:
    return [round(side, digits) for side in xywh]
