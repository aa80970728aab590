"""How long a model takes for one frame on one core, through the back end that predict uses."""

import time
from pathlib import Path

import numpy as np

from wildfo.inference import loading
from wildfo.inference.registry import resolve

WARM_UP_FRAMES = 3
TIMED_FRAMES = 25


def milliseconds(model: str | Path, size: int | None = None) -> float:
    """The median for a blank 4:3 frame, without decoding."""
    detector = loading.load(loading.set_up(resolve(model), size=size, device="cpu"), callers=1)
    frame = np.full((detector.input_size * 3 // 4, detector.input_size, 3), 114, np.uint8)
    times = []
    for _ in range(WARM_UP_FRAMES + TIMED_FRAMES):
        start = time.perf_counter()
        detector([frame])
        times.append(time.perf_counter() - start)
    return float(np.median(times[WARM_UP_FRAMES:])) * 1000
