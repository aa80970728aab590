"""The landscape in front of one synthetic camera, painted from the sky forwards.

Positions are in frame heights: x runs from 0 to 4/3; `foot`, the row that a thing stands on, from 0 (top) to 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from wildfo.demo.brush import Brush, Colour, mix, noise

ASPECT = 4 / 3
_SHADE = (16, 26, 26)
_SUN = (255, 244, 190)


@dataclass(frozen=True)
class Habitat:
    ground: Colour
    leaves: Colour
    bark: Colour
    haze: Colour
    conifers: float
    """Share of the trees."""
    trees: int
    """How many stand near the camera."""
    peaks: float
    """Height of the farthest ridge, in frame heights."""
    flowers: Colour
    lake: bool = False


HABITATS = {
    "meadow": Habitat((122, 156, 72), (74, 124, 58), (88, 70, 54), (206, 222, 226), 0.1, 3, 0.12, (250, 240, 150)),
    "pinewood": Habitat((92, 120, 70), (40, 88, 66), (96, 68, 52), (176, 204, 200), 1.0, 12, 0.2, (214, 220, 250)),
    "birches": Habitat((150, 148, 76), (206, 166, 56), (222, 218, 204), (232, 222, 196), 0.1, 11, 0.08, (226, 186, 70)),
    "lakeside": Habitat(
        (108, 146, 92), (66, 114, 76), (84, 72, 60), (200, 220, 232), 0.5, 2, 0.22, (244, 244, 240), True
    ),
    "upland": Habitat((148, 150, 104), (62, 98, 76), (90, 74, 62), (204, 212, 232), 0.9, 2, 0.3, (176, 122, 186)),
    "oakwood": Habitat((104, 132, 62), (84, 132, 50), (78, 64, 50), (208, 222, 186), 0.0, 10, 0.06, (138, 140, 226)),
}


@dataclass(frozen=True)
class Scene:
    """A landscape in flat daylight."""

    pixels: np.ndarray
    depth: np.ndarray
    """For each pixel, the image row that the plant shown there stands on: it hides animals farther up. Else 0."""
    sky: np.ndarray
    """1 where the open sky shows, else 0."""
    horizon: float
    bushes: tuple[tuple[float, float], ...]
    """(x, foot) of the bushes that an animal can hide behind."""

    def nearness(self, foot: float) -> float:
        return _nearness(foot, self.horizon)


def _nearness(foot: float, horizon: float) -> float:
    """How large things look: 1 at the frame's lower edge, and small but not nothing at the horizon."""
    return 0.14 + 0.86 * (foot - horizon) / (1 - horizon)


def paint_scene(habitat: Habitat, height: int, rng: np.random.Generator) -> Scene:
    """A new place of the given habitat, `height` pixels tall."""
    painter = _Painter(habitat, height, rng)
    painter.sky()
    bare = painter.pixels.copy()
    painter.distance()
    painter.ground()
    bushes = painter.plants()
    sky = cv2.inRange(cv2.absdiff(bare, painter.pixels), (0, 0, 0), (6, 6, 6)) // 255
    sky[round(painter.horizon * height) :] = 0
    return Scene(painter.pixels, painter.depth, sky, painter.horizon, bushes)


class _Painter:
    def __init__(self, habitat: Habitat, height: int, rng: np.random.Generator) -> None:
        self.habitat, self.rng, self.height, self.width = habitat, rng, height, round(height * ASPECT)
        self.pixels = np.zeros((height, self.width, 3), np.uint8)
        self.depth = np.zeros((height, self.width), np.uint16)
        self.horizon = rng.uniform(0.40, 0.47)
        self.turf = np.asarray(habitat.ground) + rng.uniform(-9, 9, 3)
        self.path_bend = rng.uniform(0, 2 * np.pi)

    def sky(self) -> None:
        size = (self.width // 4, self.height // 4)
        down = np.linspace(0, 1 / self.horizon, size[1], dtype=np.float32).clip(0, 1)[:, None, None]
        sky = np.array((112, 164, 216), np.float32) * (1 - down) + mix(self.habitat.haze, (255, 250, 236), 0.6) * down
        clouds = (noise(self.rng, size, (4, 11), 4) * 0.55 - 0.05).clip(0, 0.9)[..., None]
        self.pixels[:] = cv2.resize((sky * (1 - clouds) + 252 * clouds).astype(np.uint8), (self.width, self.height))

    def distance(self) -> None:
        """Ridges and two lines of forest, each less hazy than the one behind."""
        habitat, rng, brush = self.habitat, self.rng, self._brush(0, self.horizon, 1)
        across = np.linspace(0, ASPECT, 160)
        for rise, haze in ((1.0, 0.62), (0.62, 0.44), (0.3, 0.3)):
            crest = habitat.peaks * rise * (0.8 + 0.24 * noise(rng, (160, 1), (5, 1), 5)[0]) + 0.02
            outline = [(0, -0.1), *zip(across, crest, strict=True), (ASPECT, -0.1)]
            brush.polygon(mix(mix(habitat.leaves, (70, 100, 150), rise * 0.85), habitat.haze, haze), outline)
        for size, haze in ((0.05, 0.42), (0.075, 0.26)):
            for x in rng.uniform(0, ASPECT, 60):
                tall = size * rng.uniform(0.6, 1.3) * (1 + habitat.trees / 9)
                colour = mix(mix(habitat.leaves, _SHADE, rng.uniform(0, 0.25)), habitat.haze, haze)
                if rng.random() < habitat.conifers:
                    brush.polygon(colour, [(x - tall * 0.26, -0.01), (x, tall), (x + tall * 0.26, -0.01)])
                else:
                    for dx, dy in ((-0.2, 0.2), (0.2, 0.25), (0, 0.5)):
                        brush.oval(colour, x + dx * tall, dy * tall, tall * 0.3)

    def ground(self) -> None:
        top = round(self.horizon * self.height)
        size = (self.width // 2, (self.height - top) // 2)
        down = np.linspace(0, 1, size[1], dtype=np.float32)[:, None, None]
        far, near = mix(mix(self.turf, _SUN, 0.2), self.habitat.haze, 0.25), mix(self.turf, _SHADE, 0.16)
        ground = (
            far * (1 - down)
            + near * down
            + noise(self.rng, size, (5, 12), 5)[..., None] * np.array((11, 8, 4), np.float32)
        )
        across = np.linspace(0, ASPECT, size[0])
        foot = self.horizon + down[..., 0] * (1 - self.horizon)
        ragged = noise(self.rng, size, (14, 22))
        worn = (2.2 - np.abs(foot - self._path(across)) / 0.02 + 0.4 * ragged).clip(0, 0.8)[..., None]
        ground = ground * (1 - worn) + (np.array((176, 154, 116), np.float32) + 5 * ragged[..., None]) * worn
        self.pixels[top:] = cv2.resize(ground.clip(0, 255).astype(np.uint8), (self.width, self.height - top))
        if self.habitat.lake:
            self._lake(top)

    def _path(self, x: np.ndarray) -> np.ndarray:
        return 0.8 + 0.035 * np.sin(x * 3 + self.path_bend)

    def _lake(self, top: int) -> None:
        rows = round(0.13 * self.height)
        mirror = cv2.blur(cv2.resize(self.pixels[top - 2 * rows : top][::-1], (self.width, rows)), (13, 3))
        water = (
            0.6 * mirror
            + 0.4 * np.array((128, 172, 206), np.float32)
            + 5 * noise(self.rng, (self.width, rows), (9, 30))[..., None]
        )
        shore = rows * (0.8 + 0.08 * noise(self.rng, (self.width, 1), (5, 1))).clip(0, 0.98)
        wet = ((shore - np.arange(rows)[:, None]) / 2).clip(0, 1)[..., None]
        self.pixels[top : top + rows] = (water * wet + self.pixels[top : top + rows] * (1 - wet)).clip(0, 255)

    def plants(self) -> tuple[tuple[float, float], ...]:
        """Trees, bushes and grass, the farthest first. Returns where the near bushes stand."""
        rng = self.rng
        dry = self.horizon + (0.125 if self.habitat.lake else 0.012)
        things: list[tuple[float, Callable[[], None]]] = []
        for foot in np.linspace(dry, 1.04, 34):
            things.append((foot, partial(self._grass, foot)))
        trees = [(rng.uniform(0, ASPECT), dry + rng.uniform(0, 0.33) ** 2) for _ in range(self.habitat.trees)]
        if self.habitat.trees > 5:
            trees += [(rng.uniform(0, 0.08), rng.uniform(0.7, 0.95)), (ASPECT - rng.uniform(0, 0.08), 0.74)]
        things += [(foot, partial(self._tree, x, foot)) for x, foot in trees]
        bushes = (
            (rng.uniform(0.12, 0.26), rng.uniform(0.68, 0.74)),
            (rng.uniform(1.08, 1.22), rng.uniform(0.86, 0.92)),
        )
        shrubs = [(rng.uniform(0, ASPECT), dry + rng.uniform(0, 0.06)) for _ in range(5)]
        things += [(foot, partial(self._bush, x, foot)) for x, foot in (*bushes, *shrubs)]
        for _, paint in sorted(things, key=lambda thing: thing[0]):
            paint()
        return bushes

    def _brush(self, x: float, foot: float, size: float) -> Brush:
        row = round(foot * self.height)
        depth = self.depth if foot > self.horizon else None
        return Brush(self.pixels, complex(x * self.height, row), size * self.height, depth, row)

    def _tone(self, colour: Colour, light: float, foot: float) -> np.ndarray:
        """A colour in shade (`light` below 0) or sun (above), as seen through the haze."""
        lit = mix(colour, _SUN, light * 0.6) if light > 0 else mix(colour, _SHADE, -light)
        return mix(lit, self.habitat.haze, 0.4 * max(0.0, 1 - _nearness(foot, self.horizon)) ** 4)

    def _shadow(self, x: float, foot: float, reach: float) -> None:
        cast_shadow(self.pixels, x * self.height, foot * self.height, reach * self.height)

    def _grass(self, foot: float) -> None:
        rng, near, brush = self.rng, _nearness(foot, self.horizon), self._brush(0, foot, 1)
        for light in (-0.24, -0.08, 0.22):
            tufts = rng.uniform(0, ASPECT, round(9 / near**0.6))
            tufts = tufts[np.abs(foot - 0.012 - self._path(tufts)) > 0.04]
            roots = np.repeat(tufts + 1j * rng.uniform(-0.008, 0.008, len(tufts)), 5)
            lean, tall = rng.normal(0, 0.35, len(roots)), rng.uniform(0.018, 0.055, len(roots)) * near
            roots = roots + lean * 0.02 * near
            blades = roots[:, None] + tall[:, None] * (1j * np.array([0, 0.6, 1]) + lean[:, None] * [0, 0.3, 1])
            brush.lines(self._tone(self.turf, light, foot), blades, 0.0018 * near)
        for tip in blades[:: 5 * 3, -1]:
            brush.oval(self._tone(self.habitat.flowers, 0, foot), tip.real, tip.imag, 0.0048 * near)

    def _foliage(self, brush: Brush, foot: float, across: float, up: float, leaf: float) -> None:
        """A mass of leaves around the brush's origin, sunlit at the upper left."""
        brush.oval(self._tone(self.habitat.leaves, -0.45, foot), 0, 0, across * 0.86, up * 0.86)
        for light, spread in ((-0.4, 1.0), (-0.22, 0.92), (-0.04, 0.76), (0.18, 0.52)):
            count = round(2.2 * across * up / leaf**2 * spread**2)
            spots = np.sqrt(self.rng.random(count)) * np.exp(2j * np.pi * self.rng.random(count)) * spread
            spots += (1 - spread) * (-0.4 + 0.8j)
            spots = spots.real * across + 1j * spots.imag * up
            tips = spots + leaf * np.exp(1j * self.rng.normal(0.5, 0.7, count))
            brush.lines(self._tone(self.habitat.leaves, light, foot), np.stack([spots, tips], 1), leaf * 0.8)

    def _bush(self, x: float, foot: float) -> None:
        near = _nearness(foot, self.horizon)
        self._shadow(x, foot, 0.2 * near)
        brush = self._brush(x, foot, near)
        for dx, radius in ((0, 0.1), (-0.08, 0.06), (0.08, 0.07)):
            self._foliage(brush.at(dx, radius * 0.8), foot, radius, radius * 0.9, 0.011)

    def _tree(self, x: float, foot: float) -> None:
        rng, bark, near = self.rng, self.habitat.bark, _nearness(foot, self.horizon)
        self._shadow(x, foot, 0.3 * near)
        brush = self._brush(x, foot, near * rng.uniform(1.2, 1.6)).at(0, 0, rng.normal(0, 1.5))
        for light, shift, girth in ((-0.36, 0, 1.0), (-0.1, -0.006, 0.7), (0.1, -0.014, 0.28)):
            left = [(shift - girth * half, y) for half, y in ((0.046, 0), (0.03, 0.05), (0.024, 0.4), (0.012, 0.95))]
            brush.polygon(self._tone(bark, light, foot), left + [(2 * shift - x, y) for x, y in reversed(left)])
        scars = rng.uniform(-0.02, 0.004, 22) + 1j * rng.uniform(0.04, 0.7, 22)
        grain = 0.014 if np.mean(bark) > 160 else 0.04j
        brush.lines(self._tone(bark, -0.6, foot), np.stack([scars, scars + grain], 1), 0.003)
        if rng.random() < self.habitat.conifers:
            for y in np.linspace(0.36, 1.16, 9):
                self._bough(brush.at(0, y), foot, 0.25 * (1.36 - y))
            return
        for dx, y in ((0, 0.98), (-0.19, 0.8), (0.2, 0.82), (0.02, 0.74)):
            brush.limb(self._tone(bark, -0.3, foot), (0, y - 0.36, 0.012), (dx, y, 0.005))
        for dx, y in ((0, 0.98), (-0.19, 0.8), (0.2, 0.82), (0.02, 0.74)):
            self._foliage(brush.at(dx + rng.normal(0, 0.03), y), foot, 0.19, 0.14, 0.02)

    def _bough(self, brush: Brush, foot: float, reach: float) -> None:
        """One tier of a conifer, with a ragged hem."""
        hem = np.stack([np.linspace(-reach, reach, 17), np.resize([-0.05, -0.01], 17)], 1)
        hem += self.rng.normal(0, 0.007, hem.shape)
        for light, points in ((-0.3, hem), (0.02, np.add(hem[:8], (0, 0.012)))):
            brush.polygon(self._tone(self.habitat.leaves, light, foot), [(0, 0.17), (-reach * 0.4, 0.06), *points])


def cast_shadow(pixels: np.ndarray, x: float, y: float, reach: float) -> None:
    """Darken a soft, flat oval of the ground around pixel (x, y)."""
    rows = np.arange(max(0, round(y - reach * 0.2)), min(pixels.shape[0], round(y + reach * 0.2)))
    columns = np.arange(max(0, round(x - reach)), min(pixels.shape[1], round(x + reach)))
    if len(rows) and len(columns):
        inside = (1 - ((rows[:, None] - y) / (reach * 0.2)) ** 2 - ((columns - x) / reach) ** 2).clip(0, 1)
        patch = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        patch[:] = patch * (1 - 0.4 * inside**2).astype(np.float32)[..., None]
