"""Repeat detections and events over many boxes, from the database to the result, at two sizes to show the growth.

The boxes are synthetic: cameras with 2,500 images of two boxes each, in bursts of three, and a rock at each camera that
fires in a third of its images. All images are one synthetic JPEG, so that comparing the groups' pixels is timed too.
With --trail, one camera has them all, and its animals walk along one line, so that they pile up by chance.
"""

import argparse
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import harness
from wildfo.display import Table
from wildfo.records import Box, ImageRecord, Prediction, RunInfo

SPECIES = [f"species {number}" for number in range(20)]
ROCK = np.array([0.6, 0.6, 0.15, 0.1])


def records(boxes: int, per_camera: int, picture: Path, trail: bool) -> Iterator[ImageRecord]:
    rng = np.random.default_rng(0)
    for number in range(boxes // 2):
        camera, place = divmod(number, per_camera)
        burst, frame = divmod(place, 3)
        xywh = rng.uniform((0, 0, 0.03, 0.03), (0.7, 0.7, 0.3, 0.3), (2, 4))
        if trail:
            width = rng.lognormal(np.log(0.15), 0.25, 2)
            height = width * rng.normal(0.7, 0.07, 2)
            xywh = np.c_[rng.uniform(0, 0.8, 2), rng.normal(0.7, 0.02, 2) - height, width, height]
        if burst % 3 == 0:
            xywh[1] = ROCK + rng.normal(0, 0.001, 4)
        labels = (SPECIES[burst % 20], SPECIES[burst % 20 if rng.random() < 0.95 else 0])
        found = tuple(Box(label, tuple(box), 0.6) for label, box in zip(labels, xywh.tolist(), strict=True))
        yield ImageRecord(
            str(picture),
            site=f"site {camera}",
            deployment=f"camera {camera}",
            sequence=f"{camera}/{burst}",
            captured_at=datetime(2025, 1, 1) + timedelta(minutes=97 * burst, seconds=frame),
            runs={"det": Prediction(found)},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=1_000_000)
    parser.add_argument("--images-per-camera", type=int, default=2500)
    parser.add_argument("--trail", action="store_true")
    options = parser.parse_args()
    with harness.workspace() as folder:
        import wildfo
        from wildfo import store
        from wildfo.demo.camera import Camera
        from wildfo.demo.scenery import HABITATS, paint_scene

        rng = np.random.default_rng(0)
        pixels, _ = Camera(paint_scene(HABITATS["meadow"], 1536, rng)).shoot([], "day", "", rng)
        Image.fromarray(pixels).save(folder / "frame.jpg")
        steps = {name: getattr(wildfo, name) for name in ("find_repeats", "events", "survey_tables", "smooth")}
        sizes, seconds = (options.boxes // 4, options.boxes), []
        for boxes in sizes:
            dataset = store.open_dataset(f"survey-{boxes}", create=True)
            store.register_run(dataset, RunInfo("det"))
            per_camera = boxes if options.trail else options.images_per_camera
            store.insert(dataset, records(boxes, per_camera, folder / "frame.jpg", options.trail))
            seconds.append([harness.timed(partial(step, dataset)) for step in steps.values()])
        rows = [
            (name, small, large, f"{large / small:.1f}x") for name, small, large in zip(steps, *seconds, strict=True)
        ]
        print(Table("Seconds (synthetic boxes)", ("", *(f"{n:,} boxes" for n in sizes), "growth for 4x"), rows))


if __name__ == "__main__":
    main()
