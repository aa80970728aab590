"""A synthetic trail camera: lights a scene, puts animals into it and stamps the info bar."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wildfo.demo.animals import Sprite
from wildfo.demo.scenery import ASPECT, Scene, cast_shadow
from wildfo.records import XYWH

Light = Literal["day", "dusk", "night"]

MIN_VISIBLE_SHARE = 0.3
"""An animal that would show less of itself than this is left out of the picture, so that every box is fair."""

_BAR_SHARE = 0.045
_TINT = {"day": (1.03, 1.0, 0.95), "dusk": (0.82, 0.69, 0.68)}
# Leaves and fur reflect infrared light strongly, blue things hardly.
_INFRARED = np.full((3, 3), (0.5, 0.42, 0.08), np.float32)


@dataclass(frozen=True)
class Figure:
    """A sprite standing in the scene. Positions are in frame heights, as in `scenery`."""

    sprite: Sprite
    x: float
    foot: float
    facing: int = 1
    size: float = 1.0
    coat: float = 1.0
    """Brightness of this individual."""


class Camera:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.height, self.width = scene.depth.shape
        self._bar_top = round(self.height * (1 - _BAR_SHARE))
        self._backdrops: dict[Light, np.ndarray] = {}

    def shoot(
        self, figures: Sequence[Figure], light: Light, caption: str, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[XYWH | None]]:
        """An RGB frame and, for each figure, the box around what shows of it."""
        if light not in self._backdrops:
            self._backdrops[light] = self._backdrop(light)
        frame = self._backdrops[light].copy()
        depth = self.scene.depth.copy()
        depth[self._bar_top :] = np.iinfo(depth.dtype).max
        bounds: list[XYWH | None] = [None] * len(figures)
        # Nearest first: each then knows all that hides it.
        for index in sorted(range(len(figures)), key=lambda index: -figures[index].foot):
            bounds[index] = self._place(frame, depth, figures[index], light)
        grain = _grain(self.width, self.height)
        start = rng.integers(len(grain) - self.height)
        strength = 1.0 if light == "night" else 0.4
        frame = cv2.addWeighted(
            frame, rng.uniform(0.95, 1.05), grain[start : start + self.height], strength, -16 * strength
        )
        frame[self._bar_top :] = _info_bar(caption, self.width, self.height - self._bar_top)
        return frame, bounds

    def _backdrop(self, light: Light) -> np.ndarray:
        scene, size = self.scene, (self.width, self.height)
        y, x = np.mgrid[0:1:48j, -1:1:64j].astype(np.float32)[..., None]
        vignette = 1.04 - 0.2 * (x**2 + (2 * y - 1) ** 2) ** 1.5 / 2
        pixels = scene.pixels
        if light == "night":
            pixels = cv2.transform(pixels, _INFRARED)
            reach = ((y - scene.horizon + 0.2) / 0.5).clip(0, 1)
            gain = (0.26 + 0.68 * reach**1.3) * (1 - 0.42 * x**2) * np.ones(3, np.float32)
            glow, sky = 0 * gain + 4, 0 * gain + 10
        else:
            gain = vignette * np.array(_TINT[light], np.float32)
            sun = np.exp(-((x + 0.5) ** 2) * 1.4 - (y - (0.3 if light == "dusk" else 0)) ** 2 * 7)
            glow = sun * np.array((56, 26, 6) if light == "dusk" else (34, 28, 12), np.float32)
            low = (y / scene.horizon).clip(0, 1) + 0 * x
            sky = np.array((84, 78, 140), np.float32) * (1 - low) + np.array((255, 168, 96), np.float32) * low
        lit = cv2.multiply(pixels, _enlarge(gain * 128, size), scale=1 / 128)
        if light != "day":
            share = cv2.blur(scene.sky.astype(np.float32), (3, 3)) * 0.8
            lit = cv2.blendLinear(lit, _enlarge(sky, size), 1 - share, share)
        return cv2.GaussianBlur(cv2.add(lit, _enlarge(glow, size)), (3, 3), 0.7)

    def _place(self, frame: np.ndarray, depth: np.ndarray, figure: Figure, light: Light) -> XYWH | None:
        sprite, row = figure.sprite, round(figure.foot * self.height)
        height = round(sprite.height * figure.size * self.scene.nearness(figure.foot) * self.height)
        width = round(height * sprite.pixels.shape[1] / sprite.pixels.shape[0])
        left, top = round(figure.x * self.height - width / 2), row - height
        cutout = cv2.resize(sprite.pixels, (width, height), interpolation=cv2.INTER_AREA)
        if light == "night" and sprite.eye:
            eye = (round(sprite.eye[0] * width), round(sprite.eye[1] * height))
            cv2.circle(cutout, eye, max(1, width // 70), (255, 255, 255, 255), -1, cv2.LINE_AA)
        whole = cutout[..., 3].sum()
        x0, y0, x1, y1 = max(left, 0), max(top, 0), min(left + width, self.width), min(row, self.height)
        if x0 >= x1:
            return None
        cutout = cutout[:, :: figure.facing][y0 - top : y1 - top, x0 - left : x1 - left]
        clear = cv2.blur((depth[y0:y1, x0:x1] <= row).astype(np.float32), (2, 2))
        opacity = cutout[..., 3] * clear / 255
        if opacity.sum() * 255 < MIN_VISIBLE_SHARE * whole:
            return None
        cast_shadow(frame, left + width / 2, row - height * 0.02, width * 0.55)
        colour = cv2.transform(np.ascontiguousarray(cutout[..., :3]), self._lighting(figure, light))
        patch = frame[y0:y1, x0:x1]
        patch[:] = np.minimum(patch * (1 - opacity[..., None]) + colour * clear[..., None], 255)
        solid = opacity > 0.5
        depth[y0:y1, x0:x1][solid] = row
        x, y, across, down = cv2.boundingRect(solid.astype(np.uint8))
        return (x0 + x) / self.width, (y0 + y) / self.height, across / self.width, down / self.height

    def _lighting(self, figure: Figure, light: Light) -> np.ndarray:
        if light == "night":
            off_axis = 2 * figure.x / ASPECT - 1
            return _INFRARED * figure.coat * (0.72 + 0.46 * self.scene.nearness(figure.foot)) * (1 - 0.25 * off_axis**2)
        return np.diag(_TINT[light]) * figure.coat * (1.1 if light == "dusk" else 1)


def _enlarge(small: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(small.clip(0, 255).astype(np.uint8), size)


@cache
def _grain(width: int, height: int) -> np.ndarray:
    """Sensor noise around 16, taller than a frame so that each frame can take a different window of it."""
    grey = np.random.default_rng(0).normal(16, 3.2, (height + 200, width)).clip(0, 32).astype(np.uint8)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


@cache
def _glyph(character: str, height: int) -> np.ndarray:
    font = ImageFont.load_default(height * 0.6)
    cell = Image.new("L", (round(font.getlength(character)) + 1, height))
    ImageDraw.Draw(cell).text((0, height / 2), character, fill=235, font=font, anchor="lm")
    return np.asarray(cell)


def _info_bar(caption: str, width: int, height: int) -> np.ndarray:
    left, right = (np.hstack([_glyph(letter, height) for letter in f"  {text}  "]) for text in ("SYNTHETIC", caption))
    gap = np.zeros((height, width - left.shape[1] - right.shape[1]), np.uint8)
    return cv2.cvtColor(np.hstack([left, gap, right]), cv2.COLOR_GRAY2RGB)
