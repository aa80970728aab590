"""Small generated cards and clips."""

import os
from datetime import datetime, timedelta
from itertools import count

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from wildfo import store

NOON = datetime(2024, 5, 1, 12)
_shots = count()


def at(seconds=0, days=0):
    return NOON + timedelta(days, seconds)


def photo(path, time=NOON, *, orientation=None, gps=None, pixels=None):
    """A JPEG that is like no other."""
    exif = Image.Exif()
    if time:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    if gps:
        exif.get_ifd(ExifTags.IFD.GPSInfo).update(dict(enumerate(gps, 1)))
    if pixels is None:
        pixels = np.random.default_rng(next(_shots)).integers(0, 255, (48, 64, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif.tobytes())
    return path


def card(folder, times, first=1):
    return [photo(folder / f"IMG_{number:04}.JPG", time) for number, time in enumerate(times, first)]


def stored(name, *runs):
    return list(store.records(store.select(name), runs))


def groups(records):
    """File numbers by sequence."""
    found = {}
    for record in records:
        found.setdefault(record.sequence, []).append(int(record.filepath[-8:-4]))
    return sorted(map(sorted, found.values()))


def clip(path, seconds=2, visits=(), *, fps=10, size=(320, 240), created=None, written=None, wind=False, flat=False):
    """A scene with a running clock. A visit is (from, to, x, y, pixels a second)."""
    rng, (width, height) = np.random.default_rng(1), size
    scene = cv2.resize(rng.integers(60, 160, (height // 8, width // 8, 3), np.uint8), size)
    fur = np.full((18, 24, 3), 215, np.uint8) if flat else rng.integers(170, 255, (18, 24, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        if created:
            video.metadata["creation_time"] = f"{created.isoformat()}Z"
        stream = video.add_stream("mpeg4", fps, width=width, height=height, bit_rate=2_000_000)
        for number in range(round(seconds * fps)):
            time, pixels = number / fps, cv2.add(scene, rng.integers(0, 6, (height, width, 3), np.uint8))
            if wind:
                pixels[40:100, :70] = np.roll(scene, rng.integers(-5, 6, 2), (0, 1))[40:100, :70]
            for since, until, x, y, speed in visits:
                if since <= time < until:
                    left = round(x + speed * (time - since))
                    pixels[y : y + 18, left : left + 24] = fur
            pixels[-20:] = 0
            cv2.putText(pixels, f"{at(time):%Y-%m-%d %H:%M:%S}.{number % fps}", (8, height - 5), 0, 0.5, (255,) * 3, 2)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        video.mux(stream.encode())
    if written:
        os.utime(path, (written.timestamp(),) * 2)
    return path


@pytest.fixture
def untidied(monkeypatch):
    """Setting a new dataset up for the App takes longer than these small imports, and has tests of its own."""
    monkeypatch.setattr("wildfo.store.appearance.tidy", lambda dataset: None)
