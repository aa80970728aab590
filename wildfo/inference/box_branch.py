"""A YOLO head's box branch, computed only around the cells that hold a candidate.

The branch is two 3x3 convolutions and a 1x1, so a cell's box depends on the 5x5 cells around it and on nothing else.
Most frames have no candidate, and an animal has a few dozen among thousands of cells.
"""

from collections.abc import Mapping

import numpy as np

from wildfo.boxes import Array

_ROWS, _COLUMNS = np.mgrid[-1:2, -1:2].reshape(2, 9)


class BoxBranch:
    def __init__(self, weights: Mapping[str, Array], level: int, stride: int) -> None:
        self._layers = [(weights[f"weight{level}{index}"], weights[f"bias{level}{index}"]) for index in range(3)]
        self._stride = stride

    def __call__(self, features: Array, cells: Array) -> Array:
        """Corners in input pixels, from a height x width x channels map and some of its cells by flat index."""
        height, width, channels = features.shape
        around = _neighbours(cells, height, width)
        needed, position = np.unique(around, return_inverse=True)
        hidden = self._convolve(0, features.reshape(-1, channels), _neighbours(needed, height, width))
        hidden = self._convolve(1, hidden, np.where(around < 0, -1, position.reshape(around.shape)))
        weight, bias = self._layers[2]
        distances = _expectation((hidden @ weight + bias).reshape(len(cells), 4, -1))
        centres = np.column_stack([cells % width, cells // width]) + 0.5
        return np.hstack([centres - distances[:, :2], centres + distances[:, 2:]]) * self._stride

    def _convolve(self, layer: int, rows: Array, windows: Array) -> Array:
        patches = rows[windows]
        patches[windows < 0] = 0
        weight, bias = self._layers[layer]
        half = (patches.reshape(len(windows), -1) @ weight + bias) / 2
        return half + half * np.tanh(half)  # SiLU, in a form that cannot overflow.


def _neighbours(cells: Array, height: int, width: int) -> Array:
    """Each cell's 3x3 window by flat index, with -1 for the zero padding around the map."""
    rows, columns = cells[:, None] // width + _ROWS, cells[:, None] % width + _COLUMNS
    return np.where((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width), rows * width + columns, -1)


def _expectation(logits: Array) -> Array:
    """Each side's distance in cells: the mean of a distribution over bins or, with a single bin, its value."""
    if logits.shape[-1] == 1:
        return logits[..., 0]
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds @ np.arange(logits.shape[-1], dtype=np.float32) / odds.sum(-1)
