"""Daily activity as a density on the 24-hour circle, and its overlap between species.

The method is that of Ridout and Linkie (2009), as R's `overlap` package has it: von Mises kernels with Taylor's
bandwidth, the estimator Dhat1 for small samples and Dhat4 for large ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from scipy.special import ive

from wildfo.boxes import Array

MIN_EVENTS = 10
"""A species with fewer events gets no curve."""
LARGE_SAMPLE_EVENTS = 75
"""From this many events of the rarer species on, overlap is estimated by Dhat4."""
CURVE_HOURS = tuple(step / 4 for step in range(24 * 4 + 1))
"""The times of day at which a curve is given. Midnight is at both ends."""

_MINUTES = 24 * 60
_SMALL_SAMPLE_ADJUST = 0.8
_MAX_CONCENTRATION = 500.0


@dataclass(frozen=True)
class Activity:
    species: str
    events: int
    density: tuple[float, ...]
    """Share of the day's activity per hour, at each of `CURVE_HOURS`."""


@dataclass(frozen=True)
class Overlap:
    species: str
    other: str
    overlap: float
    """From 0, never active at the same time, to 1, the same curve."""
    estimator: str
    events: int
    other_events: int


class _Pattern:
    """One species' events, counted per minute of the day so that the cost does not grow with their number."""

    def __init__(self, hours: Array) -> None:
        self.events = len(hours)
        self.shares = np.bincount(np.rint(hours * 60).astype(int) % _MINUTES, minlength=_MINUTES) / len(hours)
        spectrum = np.fft.rfft(self.shares)
        kappa = max(_concentration(abs(spectrum[order]), order) for order in (1, 2, 3))
        bandwidth = (3 * len(hours) * kappa**2 * ive(2, 2 * kappa) / (4 * np.sqrt(np.pi) * ive(0, kappa) ** 2)) ** 0.4
        self.density = _smoothed(spectrum, bandwidth)
        self.sharper = _smoothed(spectrum, bandwidth / _SMALL_SAMPLE_ADJUST)


def _concentration(moment: float, order: int) -> float:
    """The von Mises concentration whose trigonometric moment of this order is `moment`."""

    def excess(kappa: float) -> float:
        return float(ive(order, kappa) / ive(0, kappa) - moment)

    return _MAX_CONCENTRATION if excess(_MAX_CONCENTRATION) <= 0 else float(brentq(excess, 0, _MAX_CONCENTRATION))


def _smoothed(spectrum: Array, concentration: float) -> Array:
    """Share per minute. Convolving by Fourier transform wraps around midnight by itself."""
    kernel = np.exp(concentration * (np.cos(np.arange(_MINUTES) * 2 * np.pi / _MINUTES) - 1))
    return np.fft.irfft(spectrum * np.fft.rfft(kernel / kernel.sum())).clip(np.finfo(float).tiny)


def _overlap(a: _Pattern, b: _Pattern) -> tuple[float, str]:
    if min(a.events, b.events) < LARGE_SAMPLE_EVENTS:
        return float(np.minimum(a.sharper, b.sharper).sum()), "Dhat1"
    shared = np.minimum(a.density, b.density)
    return float(a.shares @ (shared / a.density) + b.shares @ (shared / b.density)) / 2, "Dhat4"


def activity(hours: Mapping[str, Array]) -> tuple[tuple[Activity, ...], tuple[Overlap, ...]]:
    """Curves, and the overlap of each pair, from each species' times of day in hours."""
    patterns = {name: _Pattern(times) for name, times in sorted(hours.items()) if len(times) >= MIN_EVENTS}
    minutes = np.rint(np.array(CURVE_HOURS) * 60).astype(int) % _MINUTES
    curves = [
        Activity(name, p.events, tuple((p.density[minutes] * 60).round(6).tolist())) for name, p in patterns.items()
    ]
    overlaps = [
        Overlap(name, other, *_overlap(a, b), a.events, b.events)
        for (name, a), (other, b) in combinations(patterns.items(), 2)
    ]
    return tuple(curves), tuple(overlaps)
