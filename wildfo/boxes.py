"""Camera-trap data as arrays: what evaluation, mining and the survey tables compute on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wildfo.records import Box

Array = NDArray[Any]


@dataclass(frozen=True)
class Boxes:
    """The boxes of one field over some images, sorted by image and, within one, in stored order."""

    known: Array
    """bool per image. False: not boxed, or not processed, or failed. True without boxes: blank, or nothing found."""
    image: Array
    """Per box, like all that follows: the index of its image."""
    xywh: Array
    label: Array
    """Index into `classes`."""
    classes: tuple[str, ...]
    confidence: Array
    """NaN where there is none."""
    slot: Array
    """Position in the image's stored list."""
    extra: dict[str, Array] = field(default_factory=dict)
    """Attributes that were asked for, as object arrays with None for absent ones. `id` has the type V12."""

    @classmethod
    def from_lists(cls, images: Sequence[Sequence[Box] | None]) -> Self:
        """From each image's boxes, or None where they are not known."""
        flat = [(index, slot, box) for index, boxes in enumerate(images) for slot, box in enumerate(boxes or ())]
        classes, label = np.unique(np.array([box.label for *_, box in flat], dtype=object), return_inverse=True)
        return cls(
            known=np.array([boxes is not None for boxes in images], dtype=bool),
            image=np.array([index for index, *_ in flat], dtype=np.int32),
            xywh=np.array([box.xywh for *_, box in flat], dtype=float).reshape(-1, 4),
            label=label.astype(np.int32),
            classes=tuple(classes),
            confidence=np.array([box.confidence for *_, box in flat], dtype=float),
            slot=np.array([slot for _, slot, _ in flat], dtype=np.int32),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The images of each part in turn, with the union of their classes."""
        classes = tuple(sorted({name for part in parts for name in part.classes}))
        firsts = np.cumsum([0, *(len(part.known) for part in parts[:-1])]).tolist()
        return cls(
            known=np.concatenate([part.known for part in parts]),
            image=np.concatenate([part.image + first for part, first in zip(parts, firsts, strict=True)]),
            xywh=np.concatenate([part.xywh for part in parts]),
            label=np.concatenate([part.with_classes(classes).label for part in parts]),
            classes=classes,
            confidence=np.concatenate([part.confidence for part in parts]),
            slot=np.concatenate([part.slot for part in parts]),
            extra={name: np.concatenate([part.extra[name] for part in parts]) for name in parts[0].extra},
        )

    def __len__(self) -> int:
        return len(self.image)

    @cached_property
    def counts(self) -> Array:
        """Boxes per image."""
        return np.bincount(self.image, minlength=len(self.known))

    @cached_property
    def starts(self) -> Array:
        """Image i's boxes are `starts[i]:starts[i + 1]`."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @property
    def names(self) -> Array:
        """Each box's class name."""
        return np.array(self.classes, dtype=object)[self.label]

    def where(self, keep: Array) -> Self:
        """The boxes of a mask, over the same images."""
        return replace(
            self,
            image=self.image[keep],
            xywh=self.xywh[keep],
            label=self.label[keep],
            confidence=self.confidence[keep],
            slot=self.slot[keep],
            extra={name: values[keep] for name, values in self.extra.items()},
        )

    def above(self, threshold: float) -> Self:
        """The boxes from a confidence up, and those that have none."""
        return self.where(~(self.confidence < threshold))

    def on_images(self, keep: Array) -> Self:
        """The images of a mask, numbered anew."""
        kept = self.where(keep[self.image])
        return replace(kept, known=self.known[keep], image=(np.cumsum(keep) - 1).astype(np.int32)[kept.image])

    def with_classes(self, classes: Sequence[str], renames: dict[str, str] | None = None) -> Self:
        """Labels as indices into another class list, after renaming. Boxes of classes not in it are left out."""
        index = {name: number for number, name in enumerate(classes)}
        lookup = np.array([index.get((renames or {}).get(name, name), -1) for name in self.classes], dtype=np.int32)
        moved = replace(self, label=lookup[self.label], classes=tuple(classes))
        return moved if (lookup >= 0).all() else moved.where(moved.label >= 0)


@dataclass(frozen=True)
class Images:
    """Some images: one row of `table` each, with their boxes by field name."""

    table: pl.DataFrame
    """`id`, and the columns that were asked for."""
    boxes: dict[str, Boxes]

    def __len__(self) -> int:
        return len(self.table)

    def where(self, keep: Array) -> Self:
        """The images of a mask."""
        boxes = {name: boxes.on_images(keep) for name, boxes in self.boxes.items()}
        return type(self)(self.table.filter(keep), boxes)


def intersection(a: Array, b: Array) -> Array:
    """The area that xywh boxes share. The arrays broadcast."""
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union of xywh boxes. The arrays broadcast: `iou(a[:, None], b)` is the matrix."""
    shared = intersection(a, b)
    union = a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
