"""Perceptual signatures: 16 x 16 grey thumbnails, which survive resizing and saving again. Cached by fingerprint.

A 64-bit hash would not do: a camera's frames share their background, so nearly all of them get the same one.
"""

import os
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO

import cv2
import numpy as np
import polars as pl

from wildfo import files, progress
from wildfo.boxes import Array
from wildfo.media.decode import MediaError, read_image

SIDE = 16
CELLS = SIDE * SIDE
DECODE_PIXELS = 128
"""A JPEG decoded smaller than this gains a rounded-up edge that shifts the thumbnail's cells."""

MAX_CELL_DIFFERENCE = 12
"""Grey levels, of 255, by which any one cell of two near duplicates may differ. An animal changes a cell by more."""
MAX_RELATIVE_DIFFERENCE = 0.08
"""Their mean difference, as a share of their contrast."""
MIN_CONTRAST = 4.0
"""Standard deviation in grey levels. A black or fogged frame has less, and looks like any other such frame."""

CHUNK_IMAGES = 128
_UNREADABLE = bytes(CELLS)


def thumbnails(table: pl.DataFrame) -> Array:
    """One row per image of a table with `filepath` and `fingerprint`. An unreadable image is black."""
    folder = files.cache(f"thumbnails-{SIDE}")
    table = table.select("filepath", "fingerprint")
    cached = pl.DataFrame(schema={"fingerprint": pl.String, "cells": pl.Binary})
    if shards := sorted(folder.glob("*.parquet")):
        stored = pl.scan_parquet(shards, glob=False).join(table.lazy(), on="fingerprint", how="semi")
        cached = stored.unique("fingerprint").collect(engine="streaming")
    missing = table.drop_nulls().join(cached, on="fingerprint", how="anti").unique("fingerprint", maintain_order=True)
    if not missing.is_empty():
        made, content = _made(missing), BytesIO()
        made.write_parquet(content)  # Written by Python, a full disk gives an error that names its cause.
        with files.new_file(folder / f"{uuid.uuid4().hex}.parquet") as path:
            path.write_bytes(content.getbuffer())
        cached = pl.concat([cached, made])
    cells = table.join(cached, on="fingerprint", how="left", maintain_order="left")["cells"].fill_null(_UNREADABLE)
    return np.frombuffer(b"".join(cells), np.uint8).reshape(-1, CELLS)


def contrast(cells: Array) -> Array:
    """Of each thumbnail."""
    return cells.std(axis=-1, dtype=np.float32)


def alike(first: Array, second: Array) -> Array:
    """Whether thumbnails show the same picture. The arrays broadcast."""
    difference = np.maximum(first, second) - np.minimum(first, second)
    weaker = np.minimum(contrast(first), contrast(second))
    return (
        (weaker >= MIN_CONTRAST)
        & (difference.max(axis=-1) <= MAX_CELL_DIFFERENCE)
        & (difference.mean(axis=-1) <= MAX_RELATIVE_DIFFERENCE * weaker)
    )


def _made(table: pl.DataFrame) -> pl.DataFrame:
    cells: list[bytes | None] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # A slice at a time, so that an interrupt does not wait for a million queued images.
        for part in table.iter_slices(CHUNK_IMAGES * 32):
            progress.report("Looking for near duplicates", len(cells), len(table))
            for chunk in pool.map(_shrink, [chunk.rows() for chunk in part.iter_slices(CHUNK_IMAGES)]):
                cells += chunk
    return table.select("fingerprint", cells=pl.Series(cells, dtype=pl.Binary)).drop_nulls()


def _shrink(images: Sequence[tuple[str, str]]) -> list[bytes | None]:
    cells: list[bytes | None] = [None] * len(images)
    for index, (path, fingerprint) in enumerate(images):
        with suppress(MediaError):  # The step that needs the file reports it.
            grey = cv2.cvtColor(read_image(path, DECODE_PIXELS, fingerprint), cv2.COLOR_BGR2GRAY)
            cells[index] = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()
    return cells
