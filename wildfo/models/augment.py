"""The APS paper's seven field augmentations. The paper names them without strengths, so the ranges are wildfo's.

Each takes a BGR image and its boxes as pixel corners, and returns an image of the same size and as many boxes.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Corners = NDArray[np.float32]
Augmented = tuple[Pixels, Corners]

BRIGHTNESS = 0.2  # of the full range, either way
CONTRAST = (0.7, 1.3)
FOG_OPACITY = (0.2, 0.6)
FOG_GREY = 220
BLUR_LENGTH = (0.008, 0.025)  # of the long side
CHANNEL_GAIN = (1.1, 1.4)
SMALLEST_CROP = 0.6  # of each side
ROTATION_DEGREES = 10
OCCLUDER_RADIUS = (0.03, 0.12)  # of the long side
MOST_OCCLUDED = 0.4  # of any box's area


def brightness_contrast(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    mean = float(image.mean())
    levels = (np.arange(256) - mean) * rng.uniform(*CONTRAST) + mean + 255 * rng.uniform(-BRIGHTNESS, BRIGHTNESS)
    return cv2.LUT(image, levels.clip(0, 255).astype(np.uint8)), boxes


def fog(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    patches = (rng.uniform(*FOG_OPACITY) * rng.uniform(0.7, 1.3, (4, 4))).astype(np.float32)
    opacity = cv2.resize(patches, image.shape[1::-1])
    return cv2.blendLinear(np.full_like(image, FOG_GREY), image, opacity, 1 - opacity), boxes


def motion_blur(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    reach = max(1, round(max(image.shape) * rng.uniform(*BLUR_LENGTH) / 2))
    angle = rng.uniform(0, np.pi)
    dx, dy = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    streak = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(streak, (reach - dx, reach - dy), (reach + dx, reach + dy), 1)
    return cv2.filter2D(image, -1, streak / streak.sum()), boxes


def channel_enhancement(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    gains = np.ones(3)
    gains[rng.integers(3)] = rng.uniform(*CHANNEL_GAIN)
    return cv2.transform(image, np.diag(gains)), boxes


def safe_crop(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    """Zoom in on a part that holds every box whole."""
    size = np.array(image.shape[1::-1], float)
    low, high = (boxes[:, :2].min(0), boxes[:, 2:].max(0)) if len(boxes) else (size, np.zeros(2))
    share = rng.uniform(np.clip(((high - low) / size).max(), SMALLEST_CROP, 1), 1)
    first, last = np.maximum(high - share * size, 0), np.minimum(low, (1 - share) * size)
    corner = first + rng.random(2) * (last - first)
    return _warp(image, boxes, np.column_stack((np.eye(2), -corner)) / share)


def limited_rotation(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    """Tilt the frame, shrunk so that no corner leaves it."""
    height, width = image.shape[:2]
    degrees = rng.uniform(-ROTATION_DEGREES, ROTATION_DEGREES)
    tilt = np.radians(abs(degrees))
    scale = 1 / (np.cos(tilt) + max(width / height, height / width) * np.sin(tilt))
    return _warp(image, boxes, cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale))


def elliptical_occlusion(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    """Cover up to three spots with a colour of the scene, as leaves would. No animal is hidden under its label."""
    image, covered = image.copy(), np.zeros(image.shape[:2], np.uint8)
    for _ in range(rng.integers(1, 4)):
        centre = rng.integers(image.shape[1::-1]).tolist()
        radii = np.ceil(max(image.shape) * rng.uniform(*OCCLUDER_RADIUS, 2)).astype(int).tolist()
        trial = cv2.ellipse(covered.copy(), centre, radii, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
        insides = (trial[top : bottom + 1, left : right + 1] for left, top, right, bottom in boxes.clip(0).astype(int))
        if all(inside.sum() <= MOST_OCCLUDED * inside.size for inside in insides):
            image[trial > covered], covered = image[tuple(rng.integers(image.shape[:2]))], trial
    return image, boxes


def _warp(image: Pixels, boxes: Corners, matrix: NDArray[np.float64]) -> Augmented:
    """Apply an affine map, given in box coordinates, where the first pixel spans 0 to 1."""
    size = image.shape[1::-1]
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    moved = np.concatenate((corners.min(1), corners.max(1)), 1).clip(0, size * 2)
    on_centres = np.column_stack((matrix[:, :2], matrix[:, 2] + (matrix[:, :2].sum(1) - 1) / 2))
    return cv2.warpAffine(image, on_centres, size, borderValue=(114, 114, 114)), moved.astype(np.float32)


AUGMENTATIONS: tuple[Callable[[Pixels, Corners, Generator], Augmented], ...] = (
    brightness_contrast,
    fog,
    motion_blur,
    channel_enhancement,
    safe_crop,
    limited_rotation,
    elliptical_occlusion,
)


def field_augment(image: Pixels, boxes: Corners, rng: Generator) -> Augmented:
    """One of the seven, or none. The paper's training set is eight times its originals, which fits one copy of each."""
    choice = rng.integers(len(AUGMENTATIONS) + 1)
    return AUGMENTATIONS[choice](image, boxes, rng) if choice < len(AUGMENTATIONS) else (image, boxes)
