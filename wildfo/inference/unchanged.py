"""Telling whether a frame shows anything that the last detected frame of its sequence did not."""

import cv2
import numpy as np

from wildfo.boxes import Array
from wildfo.media.decode import Pixels

GRID = (80, 60)
"""Cells across and down. An animal much smaller than one cell can move unnoticed."""
CHANGE_LEVELS = 10
"""A cell has changed when its mean moves by more than this, out of 255, against the frame's overall exposure."""
INFO_BAR_ROWS = 4
"""Cells at the top and bottom where cameras burn in the time."""


class Scene:
    def __init__(self) -> None:
        self._reference: Array | None = None

    def changed(self, pixels: Pixels) -> bool:
        """Whether the frame differs from the last one that did, so that slow drift adds up."""
        grid = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), GRID, interpolation=cv2.INTER_AREA)
        grid = grid[INFO_BAR_ROWS:-INFO_BAR_ROWS].astype(np.float32)
        if self._reference is not None:
            difference = grid - self._reference
            if np.abs(difference - np.median(difference)).max() <= CHANGE_LEVELS:
                return False
        self._reference = grid
        return True
