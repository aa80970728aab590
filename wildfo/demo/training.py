"""Synthetic training data for the demo's two detectors. None of its sites is in the demo survey, nor is the rock."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from wildfo import files, progress
from wildfo.demo.animals import SPECIES, STRIDES, Pose, animal
from wildfo.demo.camera import Camera, Figure, Light
from wildfo.demo.scenery import ASPECT, HABITATS, paint_scene

FRAME_SIZE = (320, 240)
FRAMES_PER_SITE = 12
VAL_EVERY = 10
"""Each tenth site, from the second on, is held out."""

_POSES: tuple[Pose, ...] = ("walk", "walk", "walk", "stand", "feed", "rest")
_LIGHTS: tuple[Light, ...] = ("day", "day", "dusk", "night", "night")
_ANIMALS_PER_FRAME = (0.05, 0.2, 0.3, 0.3, 0.15)


def write_training_set(out: Path, images: int, seed: int) -> Path:
    """Write a YOLO folder of `images` synthetic frames, split by site, and return its data.yaml."""
    rng = np.random.default_rng([seed, 1])
    habitats = list(HABITATS.values())
    with files.new_folder(out) as folder:
        for split in ("train", "val"):
            (folder / "images" / split).mkdir(parents=True)
            (folder / "labels" / split).mkdir(parents=True)
        for number in progress.track(range(images), "Painting training frames"):
            site, frame = divmod(number, FRAMES_PER_SITE)
            if frame == 0:
                # Painted at twice the size, so that frames look like the survey's do once a detector has shrunk them.
                camera = Camera(paint_scene(habitats[rng.integers(len(habitats))], 2 * FRAME_SIZE[1], rng))
            pixels, labels = _frame(camera, f"SITE {site}", rng)
            split = "val" if site % VAL_EVERY == 1 else "train"
            Image.fromarray(pixels).save(folder / "images" / split / f"{number:06}.jpg", quality=92)
            (folder / "labels" / split / f"{number:06}.txt").write_text(labels)
        (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [{', '.join(SPECIES)}]\n")
    return out / "data.yaml"


def _frame(camera: Camera, caption: str, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    count = rng.choice(len(_ANIMALS_PER_FRAME), p=_ANIMALS_PER_FRAME)
    classes = rng.integers(len(SPECIES), size=count)
    figures = [
        Figure(
            animal(SPECIES[index], _POSES[rng.integers(len(_POSES))], int(rng.integers(STRIDES))),
            # One lane each keeps animals from piling up.
            x=(lane + rng.uniform(0.15, 0.85)) / count * ASPECT,
            foot=rng.uniform(0.57, 0.66) if rng.random() < 0.14 else rng.uniform(0.66, 0.95),
            facing=int(rng.choice((-1, 1))),
            size=rng.uniform(0.85, 1.15),
            coat=rng.uniform(0.88, 1.1),
        )
        for lane, index in enumerate(classes)
    ]
    pixels, bounds = camera.shoot(figures, _LIGHTS[rng.integers(len(_LIGHTS))], caption, rng)
    labels = "".join(
        f"{index} {box[0] + box[2] / 2:.5f} {box[1] + box[3] / 2:.5f} {box[2]:.5f} {box[3]:.5f}\n"
        for index, box in zip(classes, bounds, strict=True)
        if box
    )
    return cv2.resize(pixels, FRAME_SIZE, interpolation=cv2.INTER_AREA), labels
