"""The four species of the synthetic survey, and the boulder that looks like one of them.

Each is painted facing right, in centimetres, with the ground at y = 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

from wildfo.demo.brush import Brush, Colour, mix, noise

Pose = Literal["walk", "stand", "feed", "rest"]

STRIDES = 4
"""Pictures in one walking cycle."""

_SHEET_PX = 420
_BLACK = (24, 20, 20)
_CREAM = (242, 234, 218)


@dataclass(frozen=True)
class Sprite:
    """A cut-out, cropped to its outline."""

    pixels: np.ndarray
    """RGBA, with the colour already multiplied by the opacity."""
    height: float
    """As a share of the frame's height, when it stands right in front of the camera."""
    eye: tuple[float, float] | None
    """Where it shines under infrared light, as shares of the width and height."""


def _leg(
    brush: Brush, coat: Colour, foot: Colour, hip: tuple[float, float, float], hind: bool, swing: float, slim: float
) -> None:
    x, y, girth = hip
    knee = (x + y * (0.24 * swing + (-0.13 if hind else 0.02)), y * 0.44, girth * slim * 1.2)
    toe = (x + y * (0.36 * swing - (0.08 if hind else 0)), girth * slim + y * 0.07 * max(0, -swing), girth * slim)
    thigh = (x + y * (0.12 * swing + (0.03 if hind else 0)), y * 0.72, girth * 0.68)
    brush.limb(coat, hip, thigh, knee)
    brush.limb(mix(coat, foot, 0.65), knee, toe)
    brush.oval(foot, toe[0] + toe[2] * 0.4, toe[1], toe[2] * 1.4, toe[2])


def _legs(
    brush: Brush,
    coat: Colour,
    foot: Colour,
    hips: tuple[tuple[float, float, float], ...],
    swing: float,
    slim: float,
) -> None:
    """Four legs from the hind and the front hip, the far pair in shade and out of step."""
    for shade, side in ((0.3, -1), (0.0, 1)):
        for hip, hind in zip(hips, (True, False), strict=True):
            _leg(brush, mix(coat, _BLACK, shade), foot, hip, hind, swing * side * (-1 if hind else 1), slim)


def _eye(head: Brush, x: float, y: float, radius: float) -> complex:
    head.oval(_BLACK, x, y, radius)
    head.oval(_CREAM, x + radius * 0.3, y + radius * 0.3, radius * 0.25)
    return head.at(x, y).origin


def _deer(brush: Brush, pose: Pose, swing: float) -> complex:
    coat, pale, horn = (176, 128, 78), (222, 196, 156), (226, 212, 180)
    if pose == "rest":
        brush.limb(mix(coat, _BLACK, 0.3), (30, 8, 7), (66, 5, 4), (40, 3, 3))
        brush = brush.at(0, -60)
    else:
        _legs(brush, coat, (62, 44, 32), ((-42, 88, 16), (34, 86, 12)), swing, 0.25)
    brush.limb(_CREAM, (-56, 100, 5), (-67, 92, 5.5), (-68, 83, 2))
    brush.blob(coat, (-62, 90), (-54, 112), (-15, 105), (20, 109), (44, 114), (58, 90), (44, 60), (0, 60), (-52, 66))
    brush.blob(pale, (-34, 70), (0, 72), (34, 68), (30, 61), (0, 60))
    brush.blob(_CREAM, (-60, 98), (-50, 100), (-50, 80), (-58, 78))
    for spot in range(13):
        brush.oval(pale, -40 + spot * 5.6, 99 - (spot % 3) * 6.5, 1.9, 1.5)
    x, y, tilt = {"feed": (80, 42, -58), "walk": (72, 128, -14)}.get(pose, (60, 140, -4))
    brush.limb(coat, (36, 92, 19), ((44 + x) / 2, (100 + y) / 2, 12), (x, y, 9.5))
    head = brush.at(x, y, tilt)
    for antler, colour in ((head.at(5, 7, -16), mix(horn, _BLACK, 0.25)), (head.at(0, 7, 6), horn)):
        antler.limb(colour, (0, 0, 2.4), (-8, 16, 2.2), (-8, 30, 1.8), (0, 42, 1))
        for root, tip in (((-3, 7), (9, 15)), ((-8, 19), (4, 28)), ((-8, 28), (-17, 39))):
            antler.limb(colour, (*root, 1.9), (*tip, 0.9))
    head.blob(coat, (-4, 2), (-20, 4), (-28, 18), (-10, 16))
    head.blob(pale, (-8, 6), (-18, 7), (-23, 15), (-12, 13))
    head.limb(coat, (2, 1, 11), (14, -2, 7.5), (26, -5, 4.8))
    head.limb(_CREAM, (8, -8, 2.5), (24, -8.5, 1.8))
    head.oval(_BLACK, 29, -4, 3)
    return _eye(head, 8, 3, 2.2)


def _fox(brush: Brush, pose: Pose, swing: float) -> complex:
    coat = (228, 104, 28)
    if pose == "rest":
        brush.limb(_BLACK, (18, 3, 3), (40, 2, 2))
        brush = brush.at(0, -19)
    else:
        _legs(brush, coat, _BLACK, ((-19, 32, 7.5), (17, 31, 6)), swing, 0.32)
    tail = brush.at(-26, 35, {"rest": 8, "feed": -18}.get(pose, 8 + 5 * swing))
    tail.limb(coat, (0, 0, 3.5), (-12, -3, 7), (-25, -4, 8))
    tail.blob(_CREAM, (-25, 5), (-35, 3), (-47, -2), (-36, -11), (-25, -13), (-29, -4))
    brush.blob(coat, (-31, 32), (-25, 45), (0, 42), (22, 46), (31, 32), (22, 18), (0, 20), (-24, 21))
    brush.blob(mix(coat, _BLACK, 0.18), (-24, 41), (0, 42.5), (18, 43), (10, 37), (-12, 37))
    x, y, tilt = {"feed": (39, 21, -42), "walk": (38, 42, -10)}.get(pose, (32, 50, 0))
    brush.limb(coat, (20, 33, 10.5), (x, y, 7.5))
    brush.limb(_CREAM, (25, 26, 4.5), (x + 1, y - 5, 4))
    head = brush.at(x, y, tilt)
    for ear in (head.at(4, 4, -12), head.at(-3, 4, 8)):
        ear.polygon(coat, [(-5, 0), (0, 16), (5, 0)])
        ear.polygon(_BLACK, [(-2.6, 6), (0, 16), (2.6, 6)])
    head.limb(coat, (0, 0, 8.5), (8, -1.5, 5), (18, -3.5, 2))
    head.blob(_CREAM, (-7, -3), (4, -1.5), (19, -4), (17, -6.5), (2, -9.5), (-5, -9))
    head.oval(_BLACK, 19, -3.2, 1.7)
    return _eye(head, 6, 2, 1.3)


_BOAR_BACK = ((-62, 44), (-56, 72), (-20, 78), (20, 92), (48, 78), (58, 48), (40, 20), (0, 20), (-50, 22))
_BOAR_COAT = (58, 49, 48)


def _boar(brush: Brush, pose: Pose, swing: float) -> complex:
    if pose == "rest":
        brush.limb(_BLACK, (30, 6, 6), (66, 4, 4))
        brush = brush.at(0, -20)
    else:
        _legs(brush, _BOAR_COAT, _BLACK, ((-40, 46, 15), (28, 46, 14)), swing, 0.3)
    brush.limb(_BOAR_COAT, (-57, 60, 2), (-66, 52, 1.5), (-67, 38, 2.6))
    brush.blob(_BOAR_COAT, *_BOAR_BACK)
    for x in range(-34, 40, 4):
        back = 85 - abs(x - 20) * 0.19
        brush.polygon(mix(_BOAR_COAT, _BLACK, 0.5), [(x - 4, back - 4), (x - 4, back + 5 + x % 3), (x + 5, back - 3)])
    head = brush.at(46, 55, {"feed": -34, "rest": -6}.get(pose, -14))
    head.limb(mix(_BOAR_COAT, _CREAM, 0.07), (0, 0, 24), (22, -3, 14), (43, -6, 7))
    head.oval((168, 124, 118), 48, -6, 3.5, 7)
    head.blob(mix(_BOAR_COAT, _BLACK, 0.5), (-6, 12), (-9, 28), (-4, 42), (8, 26), (9, 14))
    head.limb(_CREAM, (29, -12, 2), (35, -8, 1.8), (35, 1, 0.7))
    return _eye(head, 18, 5, 2)


def _crane(brush: Brush, pose: Pose, swing: float) -> complex:
    white, slate = (238, 240, 244), (52, 54, 66)
    if pose == "rest":
        brush = brush.at(0, -48)
    else:
        for step in (-swing, swing):
            brush.limb(slate, (0, 56, 2.6), (9 * step - 4, 29, 1.9), (19 * step, 2, 1.6), (19 * step + 9, 1, 1))
    for droop in (8, 24, 42):
        brush.at(-18, 72, droop).blob(slate, (4, 6), (-18, 9), (-36, -2), (-16, -7))
    brush.blob(white, (-38, 62), (-20, 86), (12, 90), (32, 76), (22, 52), (-4, 46))
    brush.blob((196, 204, 218), (-36, 60), (-14, 78), (14, 80), (16, 64), (-6, 56))
    x, y, tilt = {"feed": (54, 34, -55), "walk": (42, 118, -12)}.get(pose, (30, 124, -2))
    bend = (44, 74) if pose == "feed" else (x - 2, 94)
    brush.limb(white, (18, 74, 11), (*bend, 5.5))
    brush.limb(white, (*bend, 5.5), (x - 2, y, 4.4))
    head = brush.at(x, y, tilt)
    head.polygon((226, 178, 64), [(4, 3), (28, -1.5), (4, -3.5)])
    head.oval(white, 0, 0, 8, 6)
    head.oval((214, 36, 40), 1, 4.5, 6, 3)
    return _eye(head, 3, 0.3, 1.3)


def _boulder(brush: Brush) -> None:
    """A dark stone with a humped back, an overhang for a snout and a vein of quartz for a tusk."""
    stone = (60, 54, 55)
    shade = mix(stone, _BLACK, 0.55)
    brush.polygon(shade, [(20, 0), (24, 18), (70, 16), (76, 7), (72, 0)])
    brush.polygon(shade, [(-34, 50), (-26, 63), (-6, 64), (4, 72), (24, 73), (33, 66), (40, 76), (50, 72), (56, 46)])
    back = [
        (-60, 0),
        (-65, 28),
        (-52, 52),
        (-20, 56),
        (16, 67),
        (36, 54),
        (64, 46),
        (94, 32),
        (92, 20),
        (48, 10),
        (38, 0),
    ]
    brush.polygon(stone, back)
    brush.polygon(mix(stone, _CREAM, 0.1), [(36, 54), (64, 46), (94, 32), (66, 32), (30, 36)])
    brush.polygon(mix(stone, _CREAM, 0.13), [(-52, 52), (-20, 56), (16, 67), (6, 46), (-26, 38), (-58, 36)])
    brush.polygon(mix(stone, _BLACK, 0.25), [(6, 46), (30, 36), (38, 0), (10, 0)])
    brush.limb(_BLACK, (-26, 38, 0.4), (-16, 26, 0.8), (-22, 14, 0.6), (-18, 3, 0.4))
    brush.limb((196, 190, 182), (66, 16, 0.6), (75, 22, 1.3), (77, 29, 1), (83, 36, 0.4))
    for x, y, radius in ((-46, 51, 7), (-35, 54, 7), (-22, 56, 5), (-55, 43, 4), (-50, 5, 9), (-36, 3, 6), (56, 48, 5)):
        brush.oval((76, 98, 52), x, y, radius, radius * 0.5)


# The painter, the side of its sheet in centimetres, and that side as a share of the frame's height. The shares are
# not to scale: a fox is drawn large so that a detector working at 320 px can learn it in minutes.
_SPECIES: dict[str, tuple[Callable[[Brush, Pose, float], complex], float, float]] = {
    "boar": (_boar, 210, 0.68),
    "crane": (_crane, 170, 0.56),
    "deer": (_deer, 260, 0.76),
    "fox": (_fox, 152, 0.60),
}
SPECIES = tuple(_SPECIES)


@cache
def animal(species: str, pose: Pose, stride: int = 0) -> Sprite:
    """One species in one pose. `stride` counts through the walking cycle."""
    paint, side_cm, share = _SPECIES[species]
    brush = _sheet(side_cm)
    swing = (1.0, 0.35, -1.0, -0.5)[stride] if pose == "walk" else 0.22
    return _cut_out(brush.canvas, share, paint(brush, pose, swing))


@cache
def boulder() -> Sprite:
    """The rock that detectors take for a boar."""
    _, side_cm, share = _SPECIES["boar"]
    brush = _sheet(side_cm)
    _boulder(brush)
    return _cut_out(brush.canvas, share, None)


def _sheet(side_cm: float) -> Brush:
    canvas = np.zeros((_SHEET_PX, _SHEET_PX, 4), np.uint8)
    return Brush(canvas, complex(_SHEET_PX * 0.49, _SHEET_PX * 0.95), _SHEET_PX / side_cm)


def _cut_out(sheet: np.ndarray, share: float, eye: complex | None) -> Sprite:
    """Crop a flat painting, and round it with light from above and a grain like fur."""
    left, top, width, height = cv2.boundingRect(sheet[..., 3])
    pixels = sheet[top : top + height, left : left + width].astype(np.float32)
    bulk = cv2.blur(cv2.blur(pixels[..., 3] / 255, (25, 25), borderType=cv2.BORDER_CONSTANT), (13, 13))
    fur = noise(np.random.default_rng(0), (width, height), (width // 14, height // 6), octaves=2)
    light = 0.86 + 0.14 * bulk + 7 * np.gradient(bulk, axis=0) + 0.03 * fur
    pixels[..., :3] = np.minimum(pixels[..., :3] * light[..., None], pixels[..., 3:])
    spot = None if eye is None else ((eye.real - left) / width, (eye.imag - top) / height)
    return Sprite(pixels.clip(0, 255).astype(np.uint8), share * height / _SHEET_PX, spot)
