"""Pictures of a run's errors that are safe to send round: no person, no vehicle, no info bar."""

from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

import numpy as np
import polars as pl

from wildfo import store
from wildfo.boxes import Array, Boxes, Images
from wildfo.evaluation import examples
from wildfo.evaluation.classes import generic_classes
from wildfo.evaluation.error_types import ERRORS
from wildfo.evaluation.examples import Candidate
from wildfo.evaluation.page import Gallery
from wildfo.labels import ANIMAL, PERSON, generic_class
from wildfo.media.decode import MediaError, read_image
from wildfo.records import TRUTH
from wildfo.store import scoring
from wildfo.workflows.compare import Entry

PER_KIND = 6
TRIED = 60
DECODED_SIDE = 1280


def example_errors(selection: store.Selection, entry: Entry, *, sharp: bool) -> Iterator[Gallery | str]:
    """What to know about the pictures, then a gallery for each kind of error.

    Anyone may be standing in an image whose labels and runs have no word for a person. Unless `sharp`, it is blurred.
    """
    wanted = {kind: examples.candidates(entry.scores, entry.threshold, kind, TRIED) for kind in ERRORS}
    images = _with_their_sequences(selection.whole(), [each for some in wanted.values() for each in some])
    safe, clear = _without_people(images), _watched(selection, images) | sharp
    rows = {image: row for row, image in enumerate(images.table["id"]) if safe[row]}
    shown, galleries = [], []
    for kind, some in wanted.items():
        usable = sorted(
            ((each, rows[each.image]) for each in some if each.image in rows), key=lambda e: not clear[e[1]]
        )
        made = ((_picture(images, entry.run.name, each, row, clear[row]), row) for each, row in usable)
        if pictures := list(islice(((picture, row) for picture, row in made if picture), PER_KIND)):
            shown += [row for _, row in pictures]
            galleries.append(Gallery(f"Examples: {kind.words}", [picture for picture, _ in pictures]))
    if shown:
        yield (
            "Green is the true box and orange the prediction; captions read true → predicted. Sequences with a person "
            "or vehicle, by any label or any run, are left out."
        )
    if not clear[shown].all():
        yield (
            "Pictures are blurred where neither the labels nor any run would have noticed a person. Predict with "
            "MegaDetector first or, if you know that the images show nobody, write the report with --sharp."
        )
    yield from galleries


def _with_their_sequences(whole: store.Selection, some: list[Candidate]) -> Images:
    mates = whole.having("sequence", list({each.sequence for each in some} - {None}))
    ids = {each.image for each in some}.union(store.read(mates).table["id"])
    fields = list(dict.fromkeys([TRUTH, *store.detection_fields(whole.dataset)]))
    columns = ["filepath", "fingerprint", "sequence", "species"]
    return store.read(whole.only(ids), columns, fields, extra=["label"], raw=True)


def _without_people(images: Images) -> Array:
    """Per image: nothing in its sequence suggests a person or vehicle, at any confidence, suppressed or not."""
    risky = np.array(
        [
            any(generic_class(each["label"]) != ANIMAL for each in labels or ())
            for labels in images.table["species"].to_list()
        ],
        dtype=bool,
    )
    for boxes in images.boxes.values():
        for names in (boxes.names, boxes.extra["label"]):  # As the detector said, and as it stands now.
            risky[boxes.image[np.array([generic_class(name or "") != ANIMAL for name in names], dtype=bool)]] = True
    table = images.table.with_columns(risky=risky)
    return ~table.select(pl.col("risky").any().over(pl.coalesce("sequence", "id"))).to_series().to_numpy()


def _watched(selection: store.Selection, images: Images) -> Array:
    """Per image: a person in it would have been labelled or detected."""
    watched = images.boxes[TRUTH].known & (PERSON in generic_classes(scoring.boxed_classes(selection)).values())
    for run in store.stored_runs(selection.dataset).values():
        if PERSON in generic_classes(run.classes).values():
            watched |= images.boxes[run.name].known
    return watched


def _picture(images: Images, run: str, candidate: Candidate, row: int, sharp: bool) -> tuple[bytes, str, str] | None:
    image = images.table.row(row, named=True)
    true, found = (
        _box(images.boxes[TRUTH], row, candidate.true_slot),
        _box(images.boxes[run], row, candidate.found_slot),
    )
    if true is None and (found is None or candidate.true_slot is not None):  # Edited since it was scored.
        return None
    try:
        pixels = read_image(image["filepath"], DECODED_SIDE, image["fingerprint"])
    except MediaError:
        return None
    jpeg = examples.crop(pixels, true, found, sharp=sharp)
    return None if jpeg is None else (jpeg, candidate.caption, PurePath(image["filepath"]).name)


def _box(boxes: Boxes, image: int, slot: int | None) -> Array | None:
    return boxes.xywh[boxes.starts[image] + slot] if slot is not None and slot < boxes.counts[image] else None
