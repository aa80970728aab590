"""What predict reads and writes: the images that a run still lacks, and its boxes."""

from collections.abc import Iterator, Mapping, Sequence

from wildfo.inference.pipeline import Job
from wildfo.records import Prediction
from wildfo.store import documents
from wildfo.store.selection import Document, Selection

PAGE_IMAGES = 20_000
"""Images are put in a good order within such a page."""


def lacking_any(selection: Selection, runs: Sequence[str]) -> Selection:
    """The images that one of the runs has not processed, or has failed on."""
    return selection.matching({"$or": [{run: None} for run in runs]})


def pending(selection: Selection, runs: Sequence[str]) -> Iterator[Job]:
    """A job for each such image.

    Images of one shape come together, since each shape is compiled apart, and so do those of one sequence.
    """
    paths = ["filepath", "fingerprint", "sequence", "captured_at", "metadata.width", "metadata.height"]
    projection = dict.fromkeys([*paths, *(f"{run}._cls" for run in runs)], 1)
    for page in lacking_any(selection, runs).pages(projection, PAGE_IMAGES):
        for sample in sorted(page, key=_order):
            lacking = tuple(run for run in runs if sample.get(run) is None)
            yield Job(
                str(sample["_id"]), sample["filepath"], lacking, sample.get("fingerprint"), sample.get("sequence")
            )


def _order(sample: Document) -> tuple[float, str, str]:
    size = sample.get("metadata") or {}
    aspect = (size.get("width") or 1) / (size.get("height") or 1)
    return aspect, str(sample.get("sequence")), str(sample.get("captured_at"))


def values(predictions: Mapping[str, Prediction]) -> Document:
    """The fields of some runs on one image, for `update`."""
    return {key: value for run, each in predictions.items() for key, value in documents.prediction(run, each).items()}
