"""What an image shows, as MongoDB queries. Boxes win over species labels, and any label wins over a run."""

from collections.abc import Collection, Sequence

import fiftyone as fo

from wildfo.evaluation.classes import generic_classes
from wildfo.labels import ANIMAL, GENERIC_CLASSES
from wildfo.records import TRUTH, RunInfo
from wildfo.store.datasets import samples
from wildfo.store.documents import error_field
from wildfo.store.selection import Document

BOX_LABEL, SPECIES_LABEL = f"{TRUTH}.detections.label", "species.classifications.label"

BOXED, CONFIRMED_BLANK, SPECIES_ONLY, NO_LABEL = "boxed", "confirmed blank", "species, no boxes", "unlabelled"

UNLABELLED: Document = {TRUTH: None, "species": None}
LABEL_STATES: dict[str, Document] = {
    BOXED: {f"{TRUTH}.detections.0": {"$exists": True}},
    CONFIRMED_BLANK: {TRUTH: {"$ne": None}, f"{TRUTH}.detections.0": {"$exists": False}},
    SPECIES_ONLY: {TRUTH: None, "species": {"$ne": None}},
    NO_LABEL: UNLABELLED,
}
"""Each image is in one of these."""


def labels_in_use(dataset: fo.Dataset) -> list[str]:
    """The names in the ground truth and the species labels. Both are indexed."""
    return sorted({name for path in (BOX_LABEL, SPECIES_LABEL) for name in samples(dataset).distinct(path) if name})


def names_species(dataset: fo.Dataset) -> bool:
    """Whether any label is finer than animal, person or vehicle."""
    return samples(dataset).find_one(showing({"$nin": GENERIC_CLASSES}, []), {"_id": 1}) is not None


def kinds(labels: Collection[str], runs: Sequence[RunInfo]) -> dict[str, str | None]:
    """`animal`, `person` or `vehicle` for each known name. None for a word for blank, or a COCO detector's bench."""
    known: dict[str, str | None] = {}
    for names in (*(run.classes for run in runs), labels, GENERIC_CLASSES):
        known |= dict.fromkeys(names) | generic_classes(names)
    return dict(sorted(known.items()))


def detected(run: RunInfo, label: object) -> Document:
    """The run has a box that counts and whose label meets a condition."""
    box = {"label": label, "confidence": {"$not": {"$lt": run.threshold}}, "suppressed.0": {"$exists": False}}
    return {f"{run.name}.detections": {"$elemMatch": box}}


def showing(label: Document, runs: Sequence[RunInfo]) -> Document:
    """The image shows something whose name meets a condition such as `{"$eq": "fox"}`."""
    return {
        "$or": [
            {f"{TRUTH}.detections": {"$elemMatch": {"label": label}}},
            {TRUTH: None, "species.classifications": {"$elemMatch": {"label": label}}},
            *(UNLABELLED | detected(run, label) for run in runs),
        ]
    }


def of_kind(kind: str, known: dict[str, str | None]) -> Document:
    """A condition on a name. One that is not known yet is an animal's."""
    if kind == ANIMAL:
        return {"$nin": [name for name in known if known[name] != ANIMAL]}
    return {"$in": [name for name in known if known[name] == kind]}


def blank(known: dict[str, str | None], runs: Sequence[RunInfo]) -> Document:
    """Labelled as empty, or processed with nothing found. A failed or unprocessed image is never blank."""
    seen = [{field: {"$ne": None}} for field in (TRUTH, "species", *(run.name for run in runs))]
    anything = {"$nin": [name for name in known if known[name] is None]}
    return {"$or": seen, "$nor": [showing(anything, runs)]}


def error_fields(runs: Sequence[RunInfo]) -> list[str]:
    return ["media_error", *(error_field(run.name) for run in runs)]


def failed(runs: Sequence[RunInfo]) -> Document:
    return {"$or": [{field: {"$ne": None}} for field in error_fields(runs)]}
