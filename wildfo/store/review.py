"""A person's decisions about images, each stored with what it replaced so that it can be undone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import fiftyone as fo
from bson import json_util
from fiftyone.operators.store import ExecutionStore

from wildfo import files
from wildfo.errors import WildfoError
from wildfo.records import TRUTH, Box, ImageRecord, Origin, Species
from wildfo.store import documents
from wildfo.store.datasets import declare, standard_fields
from wildfo.store.runs import PROPOSALS
from wildfo.store.selection import Document, Selection
from wildfo.store.writing import update

REVIEWED = "reviewed_at"
"""When a person last decided about the image."""

UNDO_STEPS = 100

_LABELS = (TRUTH, "species", PROPOSALS)


class Image:
    """One image under review. Its methods gather changes, which `save` stores."""

    def __init__(self, document: Document, runs: Sequence[str] = ()) -> None:
        self.id = str(document["_id"])
        self.record: ImageRecord = documents.to_record(document, runs)
        self.stored = document
        self.changes: Document = {}

    def box_ids(self, field: str) -> list[str]:
        """In the order of the record's boxes."""
        return [str(box["_id"]) for box in (self.stored.get(field) or {}).get("detections") or ()]

    def set_boxes(self, boxes: Sequence[Box], origin: Origin) -> None:
        """Replace the ground truth. Any proposal is thereby settled."""
        plain = [Box(box.label, box.xywh, origin=box.origin) for box in boxes]
        self.changes[TRUTH] = documents.detections(plain, origin)
        self._settle_proposal()

    def confirm_boxes(self, names: Mapping[int, str]) -> None:
        """Stand behind the ground truth, with new names for some boxes. Boxes keep their ids and other attributes."""
        boxes = [
            box | {"label": names[slot], "origin": Origin.PERSON.value}
            if slot in names
            else box | ({"origin": Origin.ACCEPTED.value} if box.get("origin") == Origin.BULK else {})
            for slot, box in enumerate(self.stored[TRUTH].get("detections") or ())
        ]
        self.changes[TRUTH] = self.stored[TRUTH] | {"detections": boxes, "origin": Origin.PERSON.value}

    def set_species(self, labels: Sequence[Species] | None) -> None:
        self.changes["species"] = None if labels is None else documents.classifications(labels)

    def unbox(self) -> None:
        """Back to 'nobody has boxed this image'."""
        self.changes[TRUTH] = None

    def after(self) -> ImageRecord:
        """The labels as they will be."""
        return documents.to_record(self.stored | self.changes)

    def _settle_proposal(self) -> None:
        if self.stored.get(PROPOSALS) is not None:
            self.changes[PROPOSALS] = None


def load(selection: Selection, runs: Sequence[str] = (), more: Sequence[str] = ()) -> Iterator[Image]:
    """The images with their labels, proposals, runs and `more` fields."""
    fields = [*runs, PROPOSALS]
    paths = [*documents.UNBOXED_FIELDS, TRUTH, *fields, *map(documents.error_field, runs), REVIEWED, *more]
    for page in selection.pages(dict.fromkeys(paths, 1)):
        yield from (Image(document, fields) for document in page)


@contextmanager
def deciding(dataset: fo.Dataset) -> Iterator[None]:
    """One decision at a time, from reading the images to storing them."""
    with files.exclusive(f"{dataset._doc.id}/review", "storing a decision", wait=True):
        yield


def save(dataset: fo.Dataset, images: Sequence[Image], words: str) -> None:
    """Store the images' changes as one decision."""
    if not dataset.has_sample_field(REVIEWED):
        labels = {path: field for path, field in standard_fields().items() if path.partition(".")[0] in _LABELS}
        declare(dataset, {**labels, REVIEWED: fo.DateTimeField()})
    changes = {image.id: image.changes | {REVIEWED: documents.now()} for image in images}
    before = {image.id: {field: image.stored.get(field) for field in changes[image.id]} for image in images}
    after = {image.id: _labels(image.after()) for image in images}
    # The way back is stored first. If the change then fails, undo finds the labels as they were and has no work.
    log = _log(dataset)
    steps = sorted(map(int, log.list_keys()))
    log.set(str(max(steps, default=0) + 1), json_util.dumps({"words": words, "before": before, "after": after}))
    update(dataset, changes.items())
    for step in steps[: 1 - UNDO_STEPS]:
        log.delete(str(step))


def undo(dataset: fo.Dataset) -> tuple[str, list[str], int]:
    """Take back the last decision. Gives its words, its images, and how many were edited since and so left alone."""
    log = _log(dataset)
    if (last := max(log.list_keys(), key=int, default=None)) is None:
        raise WildfoError("There is no decision to undo.")
    step = json_util.loads(log.get(last))
    images = list(load(Selection(dataset).only(step["before"])))
    intact = [image.id for image in images if _labels(image.record) == step["after"][image.id]]
    update(dataset, ((sample, step["before"][sample]) for sample in intact))
    log.delete(last)
    return step["words"], list(step["before"]), len(images) - len(intact)


def _labels(record: ImageRecord) -> str:
    """What a person can edit, without the marks that an evaluation adds."""
    boxes = record.boxes and [replace(box, origin=None) for box in record.boxes]
    species = None if record.species is None else [(each.label, each.level, each.count) for each in record.species]
    return repr((boxes, species))


def _log(dataset: fo.Dataset) -> ExecutionStore:
    return ExecutionStore.create("wildfo_decisions", dataset._doc.id)
