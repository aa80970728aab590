"""The torch back end: batches on every GPU of the machine, or on the CPU for what OpenVINO does not run."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from queue import SimpleQueue
from typing import Generic, TypeVar

import cv2
import numpy as np
import torch
from PIL import ExifTags, Image
from torch import nn
from torchvision.io import ImageReadMode, decode_jpeg

from wildfo.errors import WildfoError
from wildfo.inference.detector import Description, Found, Window, finish, letterbox
from wildfo.media.decode import PILLOW_ERRORS, Pixels, reduction
from wildfo.records import CONFIDENCE_FLOOR

T = TypeVar("T")

GPU_BATCH = 16


class PerDevice(Generic[T]):
    """One thing per device, each lent to one thread at a time."""

    def __init__(self, things: Sequence[T]) -> None:
        self._idle: SimpleQueue[T] = SimpleQueue()
        for thing in things:
            self._idle.put(thing)

    @contextmanager
    def borrow(self) -> Iterator[T]:
        thing = self._idle.get()
        try:
            with torch.inference_mode():
                yield thing
        except torch.OutOfMemoryError as error:
            raise WildfoError("The GPU is out of memory. Use a smaller --imgsz, or --device cpu.") from error
        finally:
            self._idle.put(thing)


def replicas(network: nn.Module, devices: Sequence[str], precision: str) -> PerDevice[nn.Module]:
    kind = torch.float16 if precision == "fp16" else torch.float32
    return PerDevice([deepcopy(network).to(device, kind) for device in devices])


class TorchDetector:
    """An Ultralytics YOLO or RT-DETR network."""

    def __init__(
        self, network: nn.Module, description: Description, size: int, precision: str, devices: Sequence[str]
    ) -> None:
        self.input_size = size
        self.batch = 1 if devices[0] == "cpu" else GPU_BATCH
        self._description = description
        self._networks = replicas(network, devices, precision)

    def __call__(self, images: Sequence[Pixels]) -> list[Found]:
        inputs = [self._prepare(image) for image in images]
        by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(inputs):
            by_shape[pixels.shape].append(index)
        found = {}
        for indices in by_shape.values():
            rows = self._candidates(np.stack([inputs[index][0] for index in indices]))
            for place, index in enumerate(indices):
                mine = rows[rows[:, 0] == place]
                label, window = mine[:, 6].astype(np.int32), inputs[index][1]
                found[index] = finish(mine[:, 1:5], mine[:, 5], label, window, nms=self._description.needs_nms)
        return [found[index] for index in range(len(images))]

    def _prepare(self, image: Pixels) -> tuple[Pixels, Window]:
        if strides := self._description.strides:
            return letterbox(image, self.input_size, max(strides))
        # RT-DETR takes a stretched square, and answers in fractions of it.
        return cv2.resize(image, (self.input_size, self.input_size)), Window(0, 0, 1, 1)

    def _candidates(self, batch: Pixels) -> np.ndarray:
        """Rows of image, four corners, confidence and class. Only what passes the floor leaves the device."""
        with self._networks.borrow() as network:
            like = next(network.parameters())
            output = network(torch.from_numpy(batch).to(like.device).flip(3).permute(0, 3, 1, 2).to(like.dtype) / 255)
            output = output[0].float()
            if not output.isfinite().all():  # NaN passes no floor, and would be stored as nothing found.
                raise WildfoError("The network's output overflowed. Predict again with --precision fp32.")
            if self._description.needs_nms:
                boxes, (confidence, label) = output[:, :4].mT, output[:, 4:].max(1)
            else:
                boxes, confidence, label = output[..., :4], output[..., 4], output[..., 5]
            image, cell = torch.where(confidence > CONFIDENCE_FLOOR)
            boxes = boxes[image, cell]
            if self._description.needs_nms or not self._description.strides:
                boxes = torch.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
            return torch.column_stack([image, boxes, confidence[image, cell], label[image, cell]]).cpu().numpy()


class DeviceDecoder:
    """Decodes batches of JPEGs with nvJPEG, beside the CPU's decoder: with a GPU, decoding is the limit."""

    def __init__(self, device: str) -> None:
        # One device only: torchvision has a single decoder, which it rebuilds whenever the device changes.
        self._device = PerDevice([device])
        # nvJPEG writes without waiting for the networks' stream, so it must not get memory from that stream's pool.
        self._stream = None if device == "cpu" else torch.cuda.Stream(device)

    def __call__(self, files: Sequence[bytes], long_side: int) -> list[Pixels | None]:
        """What `decode` gives, or None for a file that it leaves to the CPU."""
        try:
            plain = [index for index, data in enumerate(files) if _is_plain(data)]
            encoded = [torch.frombuffer(bytearray(files[index]), dtype=torch.uint8) for index in plain]
            with self._device.borrow() as device, torch.cuda.stream(self._stream):
                whole = decode_jpeg(encoded, ImageReadMode.RGB, device) if plain else []
                decoded = {index: _reduced(image, long_side) for index, image in zip(plain, whole, strict=True)}
        except (RuntimeError, *PILLOW_ERRORS):  # One damaged file fails a whole batch. The CPU will tell which.
            decoded = {}
        return [decoded.get(index) for index in range(len(files))]


def _is_plain(data: bytes) -> bool:
    """An upright colour JPEG. nvJPEG ignores EXIF rotation."""
    with Image.open(io.BytesIO(data)) as image:
        upright = image.getexif().get(ExifTags.Base.Orientation) not in range(2, 9)
        return upright and image.format == "JPEG" and image.mode == "RGB"


def _reduced(image: torch.Tensor, long_side: int) -> Pixels:
    small = nn.functional.avg_pool2d(image.float(), reduction(max(image.shape[1:]), long_side), ceil_mode=True)
    return small.round().to(torch.uint8).flip(0).permute(1, 2, 0).contiguous().cpu().numpy()
