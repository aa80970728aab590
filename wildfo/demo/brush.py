"""Smooth shapes and noise: what the synthetic landscapes and animals are painted with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

Colour = Sequence[float] | np.ndarray

# OpenCV takes fixed-point coordinates; four fractional bits keep thin shapes from wobbling.
_SHIFT = 4
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 20, endpoint=False))


def mix(first: Colour, second: Colour, share: float) -> np.ndarray:
    """The colour that lies `share` of the way from `first` to `second`."""
    return np.asarray(first, np.float32) * (1 - share) + np.asarray(second, np.float32) * share


def noise(rng: np.random.Generator, size: tuple[int, int], cells: tuple[int, int], octaves: int = 3) -> np.ndarray:
    """Cloudy noise of about unit spread. `size` and the coarsest grid, `cells`, are (across, down)."""
    total = rng.standard_normal(cells[::-1], np.float32)
    for octave in range(1, octaves):
        total = cv2.resize(total, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        total += rng.standard_normal(total.shape, np.float32) * 0.55**octave
    return cv2.resize(total, size, interpolation=cv2.INTER_CUBIC)


def _fixed_point(points: np.ndarray) -> np.ndarray:
    """Complex pixel positions as OpenCV's fixed-point pairs."""
    return np.rint(np.stack([points.real, points.imag], axis=-1) * (1 << _SHIFT)).astype(np.int32)


@dataclass(frozen=True)
class Brush:
    """Paints in its own coordinates, y upwards. Points are complex, so that turning is multiplying."""

    canvas: np.ndarray
    origin: complex
    scale: complex
    depth: np.ndarray | None = None
    """Where given, every painted pixel is also marked here with `row`: the image row that the thing stands on."""
    row: int = 0

    def at(self, x: float, y: float, degrees: float = 0, zoom: float = 1) -> Brush:
        """A brush whose origin is at (x, y), turned anticlockwise."""
        turn = np.exp(-1j * np.radians(degrees))
        return replace(self, origin=self.origin + complex(x, -y) * self.scale, scale=self.scale * turn * zoom)

    def polygon(self, colour: Colour, points: ArrayLike, rounding: int = 0) -> None:
        """Fill an outline of (x, y) pairs, its corners cut `rounding` times."""
        outline = np.asarray(points, float) @ np.array([1, 1j])
        for _ in range(rounding):
            following = np.roll(outline, -1)
            outline = np.stack([0.75 * outline + 0.25 * following, 0.25 * outline + 0.75 * following], 1).ravel()
        self._fill(colour, self._pixels(outline))

    def blob(self, colour: Colour, *points: tuple[float, float]) -> None:
        self.polygon(colour, points, rounding=3)

    def oval(self, colour: Colour, x: float, y: float, across: float, up: float | None = None) -> None:
        self._fill(colour, self._pixels(complex(x, y) + _CIRCLE.real * across + 1j * _CIRCLE.imag * (up or across)))

    def limb(self, colour: Colour, *joints: tuple[float, float, float]) -> None:
        """A tapering stroke through (x, y, radius) joints."""
        for ends in pairwise(joints):
            rims = np.concatenate([complex(x, y) + _CIRCLE * radius for x, y, radius in ends])
            self._fill(colour, cv2.convexHull(self._pixels(rims)))

    def lines(self, colour: Colour, lines: np.ndarray, width: float) -> None:
        """Many strokes of one colour at once: one row of complex points each."""
        points, thickness = list(self._pixels(lines)), max(1, round(width * abs(self.scale)))
        cv2.polylines(self.canvas, points, False, self._paint(colour), thickness, cv2.LINE_AA, _SHIFT)
        if self.depth is not None:
            cv2.polylines(self.depth, points, False, (self.row,), thickness, cv2.LINE_8, _SHIFT)

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        return _fixed_point(self.origin + points.conj() * self.scale)

    def _paint(self, colour: Colour) -> tuple[float, ...]:
        return (*map(float, colour), 255.0)

    def _fill(self, colour: Colour, outline: np.ndarray) -> None:
        cv2.fillPoly(self.canvas, [outline], self._paint(colour), cv2.LINE_AA, _SHIFT)
        if self.depth is not None:
            cv2.fillPoly(self.depth, [outline], (self.row,), cv2.LINE_8, _SHIFT)
