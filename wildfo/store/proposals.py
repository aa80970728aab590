"""Model-labelled boxes, kept in a field of their own until they are accepted as ground truth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import fiftyone as fo

from wildfo.records import TRUTH, Box, Origin
from wildfo.store import documents
from wildfo.store.datasets import declare, standard_fields
from wildfo.store.runs import PROPOSALS
from wildfo.store.selection import Selection
from wildfo.store.writing import change, write

MODEL_LABELLED = "model"
REVIEW_VIEW = "proposals to review"


@dataclass(frozen=True)
class Pending:
    """An image's proposed boxes as they are now, with any edits that a person made in the App."""

    id: str
    boxes: tuple[Box, ...]
    review: tuple[str, ...]
    """Why a person must look first."""
    confidence: float | None
    run: str | None


def save(dataset: fo.Dataset, proposals: Iterable[Pending]) -> None:
    """Store proposals, and a saved view of those that wait for review."""
    declare(
        dataset,
        {
            PROPOSALS: fo.EmbeddedDocumentField(fo.Detections),
            f"{PROPOSALS}.origin": fo.StringField(),
            f"{PROPOSALS}.run": fo.StringField(),
            f"{PROPOSALS}.confidence": fo.FloatField(),
            f"{PROPOSALS}.review": fo.ListField(fo.StringField()),
        },
    )
    write(dataset, (change(each.id, {PROPOSALS: _document(each)}) for each in proposals))
    if not dataset.has_saved_view(REVIEW_VIEW):
        waiting = dataset.match({f"{PROPOSALS}.review.0": {"$exists": True}, TRUTH: None})
        dataset.save_view(REVIEW_VIEW, waiting, description="Proposed boxes that a person must look at")


def pending(selection: Selection) -> Iterator[Pending]:
    """The proposals of the images that have no ground truth."""
    for page in selection.lacking(PROPOSALS, [None]).having(TRUTH, [None]).pages({PROPOSALS: 1}):
        for sample in page:
            stored = sample[PROPOSALS]
            boxes = tuple(documents.to_box(box, truth=False) for box in stored.get("detections") or ())
            review = tuple(stored.get("review") or ())
            yield Pending(str(sample["_id"]), boxes, review, stored.get("confidence"), stored.get("run"))


def accept(dataset: fo.Dataset, accepted: Iterable[tuple[str, Sequence[Box]]], origin: Origin) -> int:
    """Make boxes the ground truth of the images that still have none, and return how many those were."""
    declare(dataset, {path: field for path, field in standard_fields().items() if path.startswith(TRUTH)})
    changes = (
        change(
            sample,
            {TRUTH: documents.detections([replace(box, confidence=None) for box in boxes], origin), PROPOSALS: None},
            provided={TRUTH: None},
        )
        for sample, boxes in accepted
    )
    return write(dataset, changes)


def _document(proposal: Pending) -> dict[str, object]:
    about = {"origin": MODEL_LABELLED, "run": proposal.run, "confidence": proposal.confidence}
    return documents.detections(proposal.boxes) | about | {"review": list(proposal.review)}
