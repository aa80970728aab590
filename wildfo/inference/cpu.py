"""The CPU back end: OpenVINO up to the class scores, then the box branch only where a score passes the floor."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import openvino as ov

from wildfo.boxes import Array
from wildfo.inference.box_branch import BoxBranch
from wildfo.inference.detector import NOTHING, Description, Found, finish, letterbox
from wildfo.media.decode import Pixels
from wildfo.records import CONFIDENCE_FLOOR

KEPT_SHAPES = 3
"""Input shapes that stay compiled. A shape of its own runs a third faster than a free one, and compiles in a blink."""
KEPT_DETECTORS = 2
"""Those of the last calls stay loaded: on a few images, as in the App, compiling takes longer than detecting."""

_FLOOR_LOGIT = math.log(CONFIDENCE_FLOOR / (1 - CONFIDENCE_FLOOR))
_COMPILING = threading.Lock()


def native_precision() -> str:
    """The fastest floating-point type of this CPU."""
    name = ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return {"f32": "fp32", "f16": "fp16"}.get(name, name)


class CpuDetector:
    """Each calling thread runs its own image on one core, which beats sharing an image among cores."""

    batch = 1

    def __init__(
        self, trunk: Path, boxes: Path, description: Description, size: int, precision: str, threads: int
    ) -> None:
        self.input_size = size
        self._description = description
        self._core = ov.Core()
        self._trunk = self._core.read_model(trunk)
        with np.load(boxes) as weights:
            self._branches = [BoxBranch(weights, level, stride) for level, stride in enumerate(description.strides)]
        self._settings: dict[str, object] = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        if precision == "fp32":
            self._settings["INFERENCE_PRECISION_HINT"] = "f32"
        self._compiled: OrderedDict[tuple[int, ...], tuple[ov.CompiledModel, list[ov.InferRequest]]] = OrderedDict()

    def __call__(self, images: Sequence[Pixels]) -> list[Found]:
        return [self._detect(image) for image in images]

    def _detect(self, image: Pixels) -> Found:
        pixels, window = letterbox(image, self.input_size, max(self._description.strides))
        corners, logits, labels = [], [], []
        with self._request(pixels.shape) as request:
            maps = _infer(request, pixels)
            for branch, scores, features in zip(self._branches, maps, maps[len(self._branches) :], strict=False):
                scores = scores.reshape(-1, scores.shape[-1])
                cells, label = np.divmod(np.flatnonzero(scores > _FLOOR_LOGIT), scores.shape[1])
                if not len(cells):
                    continue
                if self._description.needs_nms:  # Such a head gives each cell its best class alone.
                    cells = np.unique(cells)
                    label = scores[cells].argmax(1)
                corners.append(branch(features, cells))
                logits.append(scores[cells, label])
                labels.append(label)
        if not corners:
            return NOTHING
        confidence = 1 / (1 + np.exp(-np.concatenate(logits)))
        return finish(np.vstack(corners), confidence, np.concatenate(labels), window, nms=self._description.needs_nms)

    @contextmanager
    def _request(self, shape: tuple[int, ...]) -> Iterator[ov.InferRequest]:
        with _COMPILING:
            if shape not in self._compiled:
                fixed = self._trunk.clone()
                fixed.reshape([1, *shape])
                model = self._core.compile_model(fixed, "CPU", self._settings)
                # Two threads that make a process's first inference together can deadlock in OpenVINO's bindings.
                _infer(first := model.create_infer_request(), np.zeros(shape, np.uint8))
                self._compiled[shape] = model, [first]
                if len(self._compiled) > KEPT_SHAPES:
                    self._compiled.popitem(last=False)
            self._compiled.move_to_end(shape)
            model, idle = self._compiled[shape]
            request = idle.pop() if idle else model.create_infer_request()
        yield request
        idle.append(request)


cpu_detector = lru_cache(KEPT_DETECTORS)(CpuDetector)
"""A converted model's path names its weights, so one path is always the same network."""


def _infer(request: ov.InferRequest, pixels: Pixels) -> list[Array]:
    """The outputs, which share the request's memory."""
    outputs = request.infer([np.ascontiguousarray(pixels)[None]], share_inputs=True, share_outputs=True)
    return [output[0] for output in outputs.to_tuple()]
