"""Who passes a synthetic camera, when, and how they move from frame to frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from wildfo.demo.animals import SPECIES, STRIDES, Pose, animal
from wildfo.demo.camera import Figure, Light
from wildfo.demo.scenery import Scene

ACTIVITY_PEAKS = {"boar": (23.0, 2.0), "crane": (9.5, 14.5), "deer": (6.0, 19.0), "fox": (20.5, 4.5)}
"""The two hours of the day around which each species is most active."""
_PEAK_SPREAD_HOURS = 1.4
_TRAIL_SPOT = (0.66, 0.82)
_BURST = 3


@dataclass(frozen=True)
class Visit:
    """One sequence: for each frame, the species and figure of every animal."""

    hour: float
    frames: list[list[tuple[str, Figure]]]
    step: timedelta = timedelta(seconds=2)

    @property
    def light(self) -> Light:
        if 7 <= self.hour < 18:
            return "day"
        return "dusk" if 5 <= self.hour < 20.5 else "night"


def _hour(species: str, rng: np.random.Generator) -> float:
    return float(rng.normal(rng.choice(ACTIVITY_PEAKS[species]), _PEAK_SPREAD_HOURS) % 24)


def _track(species: str, pose: Pose, x: float, foot: float, pace: float, rng: np.random.Generator) -> list[Figure]:
    """One animal through a burst. It is at `x` in the middle frame and moves by `pace` a frame."""
    stride, size, coat = int(rng.integers(STRIDES)), rng.uniform(0.9, 1.1), rng.uniform(0.9, 1.08)
    return [
        Figure(
            animal(species, pose, (stride + frame) % STRIDES),
            x + pace * (frame - 1),
            foot,
            1 if pace > 0 else -1,
            size,
            coat,
        )
        for frame in range(_BURST)
    ]


def _together(hour: float, tracks: list[tuple[str, list[Figure]]]) -> Visit:
    return Visit(hour, [[(species, track[frame]) for species, track in tracks] for frame in range(_BURST)])


def blank(rng: np.random.Generator) -> Visit:
    """Wind or sun set the camera off."""
    return Visit(rng.uniform(0, 24) if rng.random() < 0.3 else rng.uniform(9, 17), [[]] * int(rng.integers(2, 4)))


def passing(scene: Scene, shares: tuple[float, ...], span: tuple[float, float], rng: np.random.Generator) -> Visit:
    """An ordinary visit within a `span` of x: one animal or a group, now and then far off or half hidden."""
    species = str(rng.choice(SPECIES, p=shares))
    hour, heading, chance = _hour(species, rng), int(rng.choice((-1, 1))), rng.random()
    if chance < 0.14:
        x, foot = scene.bushes[-1]
        return _together(hour, [(species, _track(species, "stand", x - 0.04, foot - 0.07, 0.012 * heading, rng))])
    far = chance < 0.3
    alone = species == "fox" or span[1] - span[0] < 0.5
    company = [species] * (1 if alone else int(rng.choice((1, 1, 2, 3))))
    if species == "deer" and len(company) > 1 and 5 < hour < 20:
        company[-1] = "crane"
    tracks = []
    for lane, name in enumerate(company):
        pose: Pose = "walk" if rng.random() < 0.6 else "feed" if rng.random() < 0.6 else "stand"
        foot = rng.uniform(0.58, 0.63) if far else rng.uniform(0.76, 0.93) - 0.09 * (lane % 2)
        x = span[0] + (span[1] - span[0]) * (lane + rng.uniform(0.2, 0.8)) / len(company)
        pace = heading * scene.nearness(foot) * (0.12 if pose == "walk" else 0.012)
        tracks.append((name, _track(name, pose, x, foot, pace, rng)))
    return _together(hour, tracks)


def crossing(rng: np.random.Generator) -> Visit:
    """A fox on the trail, which sets the camera off at the same spot as every fox before it."""
    track = _track("fox", "walk", *_TRAIL_SPOT, rng.uniform(0.1, 0.3) * rng.choice((-1, 1)), rng)
    return _together(_hour("fox", rng), [("fox", [replace(figure, size=1.0) for figure in track])])


def resting() -> Visit:
    """A deer that lies at one spot through a single long sequence."""
    return Visit(12.5, [[("deer", Figure(animal("deer", "rest"), 0.7, 0.86))]] * 24, timedelta(seconds=40))
