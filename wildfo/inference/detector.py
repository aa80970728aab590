"""What every back end offers, and the geometry that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from wildfo.boxes import Array
from wildfo.media.decode import Pixels

# As in Ultralytics' predict.
NMS_IOU = 0.7
MAX_BOXES = 300
MAX_CANDIDATES = 30_000
PADDING_GREY = 114

Found = Array
"""One image's boxes, best first, as rows of x, y, width, height (fractions of the frame), confidence and class."""

NOTHING: Found = np.empty((0, 6))


@dataclass(frozen=True)
class Description:
    """What is known of a network without loading it."""

    classes: tuple[str, ...]
    input_size: int
    parameters: int
    strides: tuple[int, ...] = ()
    """Of a YOLO head's levels. Empty for a transformer, which OpenVINO does not run here."""
    needs_nms: bool = False
    trained_on: dict[str, Any] | None = field(default=None, hash=False)


class Detector(Protocol):
    """A network that is ready to run. Several threads may call it at once."""

    input_size: int
    batch: int
    """How many images it likes to get at a time."""

    def __call__(self, images: Sequence[Pixels]) -> list[Found]: ...


class Window(NamedTuple):
    """Where an image lies in the network's input, in pixels."""

    left: int
    top: int
    width: int
    height: int


def letterbox(image: Pixels, size: int, stride: int) -> tuple[Pixels, Window]:
    """Scale the long side to `size`, then pad only up to the next multiple of the stride."""
    scale = size / max(image.shape[:2])
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    spare_rows, spare_columns = -height % stride, -width % stride
    window = Window(spare_columns // 2, spare_rows // 2, width, height)
    if (height, width) != image.shape[:2]:
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    if spare_rows or spare_columns:
        margins = window.top, spare_rows - window.top, window.left, spare_columns - window.left
        image = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=(PADDING_GREY,) * 3)
    return image, window


def finish(corners: Array, confidence: Array, label: Array, window: Window, *, nms: bool) -> Found:
    """From candidate boxes, as corners in the network's input, to the image's boxes."""
    keep = np.argsort(-confidence, kind="stable")[:MAX_CANDIDATES]
    if nms and len(keep) > 1:
        xywh = np.hstack([corners[keep, :2], corners[keep, 2:] - corners[keep, :2]]).astype(float)
        keep = keep[np.ravel(cv2.dnn.NMSBoxesBatched(xywh, confidence[keep], label[keep], 0.0, NMS_IOU))]
    keep = keep[:MAX_BOXES]
    inside = np.clip((corners[keep].reshape(-1, 2, 2) - window[:2]) / window[2:], 0, 1)
    found = np.column_stack([inside[:, 0], inside[:, 1] - inside[:, 0], confidence[keep], label[keep]])
    return found[(found[:, 2] > 0) & (found[:, 3] > 0)]  # A box in the padding is clipped to nothing.
