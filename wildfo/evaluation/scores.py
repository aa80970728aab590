"""What matching found out about each box of a run: enough for every figure, at every confidence threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
import polars as pl

from wildfo.boxes import Array, Boxes
from wildfo.evaluation.error_types import classify, truth_kinds
from wildfo.evaluation.matching import NONE, confidences, crowds, match, overlaps
from wildfo.labels import ANIMAL, generic_class, is_blank

IOU_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))

_TOUCHING_IOU = 1e-6


class Holds(IntEnum):
    """What the labels say is in an image or a sequence. A sequence holds the greatest of its frames."""

    BLANK = 0
    OTHER = 1
    """Only people or vehicles, or not known."""
    ANIMAL = 2


@dataclass(frozen=True)
class Scores:
    classes: tuple[str, ...]
    images: pl.DataFrame
    """The columns given to `score`, and boxed, holds, sequence_holds and top (the best animal confidence, or -1)."""
    truth: pl.DataFrame
    """image, slot, label, area, crowd, overlap (the greatest IoU with another true box)."""
    found: pl.DataFrame
    """The most confident first: image, slot, label, area, confidence, kind, target, blind (its match whatever the
    class), and one bit per IoU threshold in hits and in ignored (it matched a crowd). Only those on boxed images."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The images of each part in turn. The parts have the same classes."""
        images = boxes = 0
        truth, found = [], []
        for part in parts:
            links = pl.col("target", "blind")
            truth.append(part.truth.with_columns(pl.col("image") + images))
            found.append(
                part.found.with_columns(
                    pl.col("image") + images, pl.when(links != NONE).then(links + boxes).otherwise(links)
                )
            )
            images, boxes = images + len(part.images), boxes + len(part.truth)
        table = pl.concat([part.images for part in parts], rechunk=True)
        return cls(parts[0].classes, table, pl.concat(truth, rechunk=True), _ranked(pl.concat(found)))

    def above(self, threshold: float) -> Self:
        """With only the predictions from a confidence up."""
        return replace(self, found=self.found.head(int((self.found["confidence"] >= threshold).sum())))

    def on_images(self, keep: Array) -> Self:
        """The images of a mask, numbered anew."""
        if keep.all():
            return self
        kept = keep[self.truth["image"].to_numpy()]
        image = np.cumsum(keep, dtype=np.int32) - 1
        box = np.append(np.cumsum(kept, dtype=np.int32) - 1, np.int32(NONE))
        truth, found = self.truth.filter(kept), self.found.filter(keep[self.found["image"].to_numpy()])
        return type(self)(
            self.classes,
            self.images.filter(keep),
            truth.with_columns(image=image[truth["image"].to_numpy()]),
            found.with_columns(
                image=image[found["image"].to_numpy()], **{to: box[found[to].to_numpy()] for to in ("target", "blind")}
            ),
        )

    def outcomes(self, step: int = 0) -> tuple[Array, Array]:
        """Per prediction at one of IOU_THRESHOLDS: whether it is a true positive, and whether a false one."""
        hit, ignored = ((self.found[name].to_numpy() & (1 << step)) != 0 for name in ("hits", "ignored"))
        return hit, ~(hit | ignored)

    def wanted(self) -> Array:
        """Per true box: whether it has to be found. A crowd need not be."""
        return ~self.truth["crowd"].to_numpy()

    def totals(self) -> Array:
        """Per class: the true boxes that have to be found."""
        return np.bincount(self.truth["label"].to_numpy()[self.wanted()], minlength=len(self.classes))

    def truth_kinds(self) -> Array:
        return truth_kinds(~self.wanted(), self.found["kind"].to_numpy(), self.found["target"].to_numpy())


def score(images: pl.DataFrame, truth: Boxes, found: Boxes) -> Scores:
    """Match a run to the labels. Both have the same classes, and `images` has a `species` column."""
    animal = np.array([generic_class(name) == ANIMAL for name in truth.classes], dtype=bool)
    top = np.full(len(images), -1.0)
    np.maximum.at(top, found.image, np.where(animal[found.label], confidences(found), -1))
    found = found.where(truth.known[found.image])

    pairs, crowd = overlaps(truth, found), crowds(truth)
    verdicts = classify(truth, found, pairs)
    hits, ignored = np.zeros((2, len(found)), np.uint16)
    for step, least in enumerate(IOU_THRESHOLDS):
        partner = match(truth, found, iou=least, pairs=pairs).truth_of
        in_crowd = np.append(crowd, False)[partner]
        hits[(partner != NONE) & ~in_crowd] |= 1 << step
        ignored[in_crowd] |= 1 << step

    neighbours, overlap = overlaps(truth, truth, _TOUCHING_IOU), np.zeros(len(truth), np.float32)
    np.maximum.at(overlap, neighbours.found, np.where(neighbours.found == neighbours.truth, 0, neighbours.iou))
    predictions = _placed(found).with_columns(
        confidence=confidences(found),
        kind=verdicts.found,
        target=verdicts.target,
        blind=match(truth, found, classwise=False, pairs=pairs).truth_of,
        hits=hits,
        ignored=ignored,
    )
    return Scores(
        truth.classes,
        images.drop("species").with_columns(boxed=truth.known, top=top, **_holds(images["species"], truth, animal)),
        _placed(truth).with_columns(crowd=crowd, overlap=overlap),
        _ranked(predictions),
    )


def _placed(boxes: Boxes) -> pl.DataFrame:
    area = (boxes.xywh[:, 2] * boxes.xywh[:, 3]).astype(np.float32)
    place = {"image": boxes.image, "slot": boxes.slot, "label": boxes.label}
    return pl.DataFrame(place, dict.fromkeys(place, pl.Int32)).with_columns(area=area)


def _ranked(found: pl.DataFrame) -> pl.DataFrame:
    # Equal confidences stay in the order of their images, as in pycocotools.
    order = np.argsort(-found["confidence"].to_numpy(), kind="stable")
    # Column by column, because sorting the table holds it three times over.
    return pl.DataFrame({each.name: each.to_numpy()[order] for each in found})


def _holds(species: pl.Series, truth: Boxes, animal: Array) -> dict[str, Array]:
    labels = (
        species.to_frame()
        .with_row_index()
        .filter(pl.col("species").list.len() > 0)
        .explode("species")
        .unnest("species")
    )
    meaning = {
        name: Holds.BLANK if is_blank(name) else Holds.ANIMAL if generic_class(name) == ANIMAL else Holds.OTHER
        for name in labels["label"].unique()
    }
    said, image = np.array([meaning[name] for name in labels["label"]], np.int8), labels["index"].to_numpy()
    here = np.zeros(len(species), np.int8)
    np.maximum.at(here, truth.image, np.where(animal[truth.label], Holds.ANIMAL, Holds.OTHER).astype(np.int8))
    around = here.copy()
    np.maximum.at(around, image, said)
    # A sequence's animal may not be in this frame: only boxes can tell.
    vague = (labels["level"] == "sequence").to_numpy()
    np.maximum.at(here, image, np.where(vague, np.minimum(said, ~truth.known[image]), said))
    return {"holds": here, "sequence_holds": around}
