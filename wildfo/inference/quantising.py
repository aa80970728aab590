"""INT8 for the CPU, calibrated on the user's own images, with its effect measured on others of them."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.util import find_spec

import numpy as np
import openvino as ov
from pydantic import TypeAdapter

from wildfo import files, progress
from wildfo.boxes import iou
from wildfo.errors import WildfoError
from wildfo.inference import loading
from wildfo.inference.detector import Found, letterbox
from wildfo.media.decode import MediaError, Pixels, read_image
from wildfo.records import DEFAULT_THRESHOLD

SAMPLE_IMAGES = 192
"""Two in three calibrate. The rest measure the effect."""
SAME_BOX_IOU = 0.5


@dataclass(frozen=True)
class Calibration:
    """An INT8 model against the floating-point one, on images that did not calibrate it."""

    key: str
    images: int
    detections: int
    """Of the floating-point model, from the default threshold up."""
    lost: int
    added: int
    speed_up: float
    """Of the network alone."""

    def __str__(self) -> str:
        return (
            f"On {self.images} of these images INT8 lost {self.lost} of {self.detections} detections and added "
            f"{self.added}, and the network ran {self.speed_up:.2f} times as fast."
        )


_CALIBRATION = TypeAdapter(Calibration)


def quantise(setup: loading.Setup, paths: Sequence[str], key: str | None = None) -> tuple[loading.Setup, Calibration]:
    """The setup with its INT8 model. With the `key` of an earlier calibration, that model is used again."""
    key = key or sha256(repr((setup.weights.hash, setup.input_size, list(paths))).encode()).hexdigest()[:32]
    folder = files.home("int8") / key
    if not folder.exists():
        with files.new_folder(folder) as aside:
            calibration = _calibrate(replace(setup, quantised=aside / loading.TRUNK), paths, key)
            (aside / "effect.json").write_bytes(_CALIBRATION.dump_json(calibration))
    calibration = _CALIBRATION.validate_json((folder / "effect.json").read_bytes())
    return replace(setup, quantised=folder / loading.TRUNK), calibration


def _calibrate(setup: loading.Setup, paths: Sequence[str], key: str) -> Calibration:
    if not find_spec("nncf"):
        raise WildfoError("INT8 needs nncf. Install wildfo with its `int8` extra: pip install '.[int8]'")
    import nncf

    frames = []
    for path in progress.track(paths, "Reading images for INT8"):
        with suppress(MediaError):
            frames.append(
                letterbox(read_image(path, setup.input_size), setup.input_size, max(setup.description.strides))[0]
            )
    if len(frames) < 3:
        raise WildfoError("INT8 needs at least 3 readable images to calibrate on.")
    held_out = frames[2::3]
    del frames[2::3]

    progress.report(f"Calibrating {setup.weights.name} for INT8 (once)")
    nncf.set_log_level(logging.ERROR)
    trunk = ov.Core().read_model(loading.converted(setup.weights) / loading.TRUNK)
    data = nncf.Dataset(frames, lambda frame: frame[None])
    # SiLU's outputs are one-sided, which the mixed preset's asymmetric ranges suit.
    small = nncf.quantize(trunk, data, preset=nncf.QuantizationPreset.MIXED, subset_size=len(frames))
    ov.save_model(small, setup.quantised, False)

    before, slow = _run(replace(setup, quantised=None, precision="auto"), held_out)
    after, fast = _run(setup, held_out)
    lost, added = (sum(map(_unmatched, *sides)) for sides in ((before, after), (after, before)))
    return Calibration(key, len(held_out), sum(map(len, before)), lost, added, slow / fast)


def _run(setup: loading.Setup, frames: Sequence[Pixels]) -> tuple[list[Found], float]:
    detector = loading.load(setup, callers=1)
    results, times = [], []
    for frame in sorted(frames, key=np.shape):
        start = time.perf_counter()
        (found,) = detector([frame])
        times.append(time.perf_counter() - start)
        results.append(found[found[:, 4] >= DEFAULT_THRESHOLD])
    return results, float(np.median(times))


def _unmatched(these: Found, others: Found) -> int:
    same = (iou(these[:, None, :4], others[:, :4]) >= SAME_BOX_IOU) & (these[:, 5:] == others[:, 5])
    return int((~same.any(1)).sum())
