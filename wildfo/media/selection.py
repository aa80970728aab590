"""Which frames of a clip are worth a detector's time. Each method takes them as they are decoded, and keeps the first.

- `rate`: a fixed number a second, as the YOLO11-APS paper did.
- `posture`: whenever the picture differs from the last frame kept, as the WildASM paper did.
- `motion`: optical flow finds what moves, and the entropy of that region picks among such frames, as in the Group
  Sparse YOLOv8 paper.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple, Protocol, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from wildfo.errors import UsageError
from wildfo.media.decode import Pixels

MOTION, POSTURE, RATE = METHODS = ("motion", "posture", "rate")

FRAMES_PER_SECOND = 3.0
POSTURE_SECONDS = (1 / 3, 5.0)
"""The shortest and the longest time between two frames kept by posture."""
MOTION_WINDOW_SECONDS = 0.5
"""Of the frames with motion in this time, the one with the most information is kept."""
LOOK_SECONDS = 1 / 15
"""Frames closer together than this are not compared."""
LOOK_PIXELS = 320
"""The long side of the grey copies that are compared."""
CHANGE_LEVELS = 12
"""A pixel has changed when it differs by this much out of 255, beyond its own restlessness."""
MIN_REGION_PIXELS = 12
MAX_REGIONS = 32
"""Of the largest, per look. Rain makes hundreds."""
MIN_FLOW_PIXELS = 0.25
"""Per look. A region with less flow is standing still."""
MIN_ENTROPY_BITS = 0.5
"""A moving region with less has no detail at all, like a frame that the flash has whitened."""
CLOCK_BAND = 0.13
"""The share of the frame's height, at its top and bottom, where cameras burn in their clock."""
BAND_TRAVEL_PIXELS = 8
"""A change within those bands counts once it has moved this far in one direction."""

_TOLERANCE_SECONDS = 1e-3


class Frame(Protocol):
    @property
    def time(self) -> float: ...

    def grey(self, long_side: int) -> Pixels: ...


F = TypeVar("F", bound=Frame)


@dataclass(frozen=True)
class FrameChoice:
    method: str = MOTION
    rate: float = FRAMES_PER_SECOND
    """Frames a second, for the method `rate`."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"Frames are chosen by {', '.join(METHODS)} or none, not by {self.method!r}.")
        if not 0 < self.rate <= 1000:
            raise UsageError(f"The frame rate must be above 0 and at most 1000 a second, not {self.rate}.")

    def __str__(self) -> str:
        return f"{RATE}-{self.rate:g}" if self.method == RATE else self.method

    def select(self, frames: Iterable[F]) -> Iterator[F]:
        if self.method == RATE:
            return _at_rate(frames, self.rate)
        looks = _at_rate(frames, 1 / LOOK_SECONDS)
        return _by_posture(looks) if self.method == POSTURE else _by_motion(looks)


def _at_rate(frames: Iterable[F], rate: float) -> Iterator[F]:
    last = -1
    for frame in frames:
        if (slot := int((frame.time + _TOLERANCE_SECONDS) * rate)) > last:
            last = slot
            yield frame


def _by_posture(frames: Iterable[F]) -> Iterator[F]:
    scene, last = _Scene(), -np.inf
    for frame in frames:
        scene.look(frame)
        waited = frame.time - last + _TOLERANCE_SECONDS
        if waited >= POSTURE_SECONDS[1] or (waited >= POSTURE_SECONDS[0] and scene.changed_region()):
            scene.kept, last = scene.now, frame.time
            yield frame


def _by_motion(frames: Iterable[F]) -> Iterator[F]:
    scene, flow = _Scene(), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    best: tuple[float, F, Pixels] | None = None
    closes = 0.0
    for number, frame in enumerate(frames):
        if best and frame.time + _TOLERANCE_SECONDS >= closes:
            yield best[1]
            scene.kept, best = best[2], None
        scene.look(frame)
        if not number:
            yield frame
        if not (region := scene.changed_region()):
            continue
        bits = _entropy(scene.now[region.window])
        speed = float(np.hypot(*flow.calc(scene.before, scene.now, None)[region.window].T).max())
        # What has changed and stands still is an animal that came and froze. It counts however plain it looks.
        if speed >= MIN_FLOW_PIXELS and bits < MIN_ENTROPY_BITS:
            continue
        information = scene.novelty(region) * max(bits, MIN_ENTROPY_BITS) * (1 + min(speed / MIN_FLOW_PIXELS, 1))
        if best is None:
            closes = frame.time + MOTION_WINDOW_SECONDS
        if best is None or information > best[0]:
            best = information, frame, scene.now
    if best:
        yield best[1]


def _entropy(pixels: Pixels) -> float:
    shares = np.bincount(pixels.ravel(), minlength=256) / pixels.size
    return float(-(shares[shares > 0] * np.log2(shares[shares > 0])).sum())


def _travels(trail: deque[float]) -> bool:
    """A clock's digits change where they stand. What keeps moving one way along the band is an animal."""
    steps = [after - before for before, after in pairwise(trail)][::-1]
    run = [abs(step) for step in takewhile(lambda step: step * steps[0] > 0, steps)]
    # The longest step is left out: when 59 turns to 00, the change jumps once.
    return len(run) >= 3 and sum(run) - max(run) >= BAND_TRAVEL_PIXELS


class _Region(NamedTuple):
    window: tuple[slice, slice]
    pixels: int
    centre: float
    """From the left."""
    band: int | None
    """0 if it lies wholly within the top clock band, 1 within the bottom one."""


class _Scene:
    """Small grey copies of the present frame, the one before and the last one kept."""

    now: Pixels
    before: Pixels
    kept: Pixels
    _stirred: NDArray[np.float32]
    """How often each pixel has been in a region that changed from one look to the next."""
    _steps: list[_Region]

    def __init__(self) -> None:
        self._restless: NDArray[np.float32] | None = None
        self._trails: list[deque[float]] = [deque(maxlen=12), deque(maxlen=12)]

    def look(self, frame: Frame) -> None:
        grey = cv2.blur(frame.grey(LOOK_PIXELS), (3, 3))
        if self._restless is None or grey.shape != self.now.shape:
            self._restless = np.zeros(grey.shape, np.float32)
            self._stirred, self._steps = np.zeros(grey.shape, np.float32), []
            self.now = self.before = self.kept = grey
            return
        # Leaves, water and sensor noise change all the time. It learns one look late, so that an arrival stands out.
        cv2.accumulateWeighted(cv2.min(cv2.absdiff(self.now, self.before), 2 * CHANGE_LEVELS), self._restless, 0.05)
        self.before, self.now = self.now, grey
        for region in self._steps:
            self._stirred[region.window] += 1
        self._steps = self._regions(self.before)
        for band, trail in enumerate(self._trails):
            if within := [region for region in self._steps if region.band == band]:
                trail.append(
                    sum(region.centre * region.pixels for region in within) / sum(region.pixels for region in within)
                )
            else:
                trail.clear()

    def changed_region(self) -> _Region | None:
        """The most novel part of the frame that differs from the last one kept."""
        regions = (each for each in self._regions(self.kept) if each.band is None or _travels(self._trails[each.band]))
        return max(regions, key=self.novelty, default=None)

    def novelty(self, region: _Region) -> float:
        """A mouse where nothing stirred before outweighs a branch that has swayed all along."""
        return region.pixels / (1 + float(self._stirred[region.window].mean()))

    def _regions(self, other: Pixels) -> list[_Region]:
        height = len(other)
        band = round(height * CLOCK_BAND)
        # Clouds and the camera's own exposure brighten the whole picture.
        inner = np.s_[band : height - band : 4, ::4]
        gain = np.median((self.now[inner] + np.float32(1)) / (other[inner] + np.float32(1)))
        difference = cv2.min(
            cv2.absdiff(self.now, cv2.convertScaleAbs(other, alpha=gain)), cv2.absdiff(self.now, other)
        )
        changed = cv2.compare(difference, cv2.convertScaleAbs(self._restless, alpha=2, beta=CHANGE_LEVELS), cv2.CMP_GT)
        if cv2.countNonZero(changed) < MIN_REGION_PIXELS:
            return []
        stats = cv2.connectedComponentsWithStats(changed)[2][1:]
        stats = stats[stats[:, cv2.CC_STAT_AREA] >= MIN_REGION_PIXELS]
        return [
            _Region(
                np.s_[max(y - 2, 0) : y + h + 2, max(x - 2, 0) : x + w + 2],
                area,
                x + w / 2,
                0 if y + h <= band else 1 if y >= height - band else None,
            )
            for x, y, w, h, area in stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])[:MAX_REGIONS]].tolist()
        ]
