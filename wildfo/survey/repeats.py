"""Repeat detections: the rock or branch that fires at one spot of a camera, sequence after sequence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from wildfo.boxes import Array, iou
from wildfo.labels import generic_class
from wildfo.records import XYWH

# The values of MegaDetector's batch notebook. It counts boxes where this counts sequences, which is stricter.
MIN_IOU = 0.85
MIN_SEQUENCES = 15
MIN_CONFIDENCE = 0.1
MAX_AREA = 0.2
"""Share of the frame. A larger box is an animal close to the lens far more often than a rock."""
EQUAL_IOU = 1 - 1e-9
"""Rounding can leave a box's overlap with itself short of 1."""

CAMERA = pl.coalesce("deployment", "site")

_CELLS_PER_TOLERANCE = 4
_MAX_ANCHORS = 8


@dataclass(frozen=True)
class Spot:
    """Where a group of repeats lies. Its boxes are those of `kind` at this deployment that lie on an anchor."""

    run: str
    deployment: str
    kind: str
    """Animal, person or vehicle. A detector may give one rock several species."""
    anchors: tuple[XYWH, ...]
    """The middle of the pile, then any smaller piles at its rim, as when a rock is boxed more tightly at night."""
    min_iou: float
    confirmed: bool = False
    spare_tag: str | None = field(default=None, repr=False)
    """Images with this tag were left out of the confirmation."""

    def new_id(self) -> str:
        """An id made from the spot itself can go stale, but never come to mean another spot."""
        return sha256(repr(self).encode()).hexdigest()[:8]


class Frame:
    """The boxes of one camera, indexed by where they are."""

    def __init__(self, xywh: Array) -> None:
        self.xywh = xywh
        self._tree = KDTree(_corners(xywh), balanced_tree=False, compact_nodes=False)

    def near(self, xywh: Array, min_iou: float) -> Array:
        """Indices, rising, of the boxes that lie close enough to a box that they may overlap it this much."""
        found = self._tree.query_ball_point(_corners(xywh), _reach(xywh, min_iou), p=1, return_sorted=False)
        return np.sort(np.array(found, int))

    def at(self, xywh: Array, min_iou: float) -> Array:
        """Indices, rising, of the boxes that overlap a box enough."""
        near = self.near(xywh, min_iou)
        return near[iou(self.xywh[near], xywh) >= min_iou]

    def members(self, spot: Spot) -> Array:
        return np.unique(np.concatenate([self.at(np.array(anchor), spot.min_iou) for anchor in spot.anchors]))


class _Pool:
    """The boxes of one camera that no group has taken yet."""

    def __init__(self, xywh: Array) -> None:
        self.taken = np.zeros(len(xywh), bool)
        self._xywh = xywh
        self._index()

    def _index(self) -> None:
        self._rows, self._wasted = np.flatnonzero(~self.taken), 0
        self._frame = Frame(self._xywh[self._rows])

    def at(self, xywh: Array, min_iou: float) -> tuple[Array, Array]:
        """Indices, rising, of the boxes that overlap a box enough, and how much each does."""
        # On a busy trail most boxes are soon taken. Meeting them at every search would take quadratic time.
        if self._wasted > len(self._rows):
            self._index()
        near = self._rows[self._frame.near(xywh, min_iou)]
        free = near[~self.taken[near]]
        self._wasted += len(near) - len(free)
        overlaps = iou(self._xywh[free], xywh)
        return free[overlaps >= min_iou], overlaps[overlaps >= min_iou]


def by_camera(images: pl.DataFrame, image: Array, labels: pl.Series, xywh: Array) -> dict[tuple[str, str], Array]:
    """Indices of the boxes by camera and kind."""
    kinds = labels.replace({name: generic_class(name) for name in labels.unique()})
    table = pl.DataFrame({"camera": images.select(CAMERA).to_series().gather(image), "kind": kinds}).with_row_index()
    usable = (np.abs(xywh) < 2).all(axis=1) & (xywh[:, 2:] > 0).all(axis=1)  # Others are not shares of a frame.
    parts = table.filter(np.asarray(usable)).drop_nulls().partition_by("camera", "kind", as_dict=True)
    return {key: part["index"].to_numpy() for key, part in parts.items()}  # type: ignore[misc]


def inside(images: pl.DataFrame, boxes: pl.DataFrame, spots: Sequence[Spot]) -> Array:
    """Whether each box, of a table as `flags` describes it, belongs to one of the groups."""
    xywh, found = boxes.select("x", "y", "width", "height").to_numpy(), np.zeros(len(boxes), bool)
    cameras = by_camera(images, boxes["image"].to_numpy(), boxes["label"], xywh)
    frame = cache(lambda camera: Frame(xywh[cameras[camera]]))
    for spot in spots:
        if (camera := (spot.deployment, spot.kind)) in cameras:
            found[cameras[camera][frame(camera).members(spot)]] = True
    return found


def _corners(xywh: Array) -> Array:
    return np.concatenate([xywh[..., :2], xywh[..., :2] + xywh[..., 2:]], axis=-1)


def _reach(xywh: Array, min_iou: float) -> Array:
    """No box with this IoU has edges that lie farther off than this in sum."""
    return xywh[..., 2:].max(axis=-1) * (1 - min_iou) / min_iou + 1e-9


def find_spots(
    xywh: Array, sequence: Array, min_iou: float, min_sequences: int, settled: Iterable[Spot] = ()
) -> list[tuple[XYWH, ...]]:
    """The `anchors` of each place where one camera's boxes recur in enough sequences, apart from settled ones."""
    if len(np.unique(sequence)) < min_sequences:
        return []
    pool = _Pool(xywh)
    taken, tried = pool.taken, np.zeros(len(xywh), bool)
    for spot in settled:
        for anchor in spot.anchors:
            taken[pool.at(np.array(anchor), spot.min_iou)[0]] = True

    def recur(boxes: Array) -> bool:
        return len(boxes) >= min_sequences and len(set(sequence[boxes].tolist())) >= min_sequences

    # 1 - IoU is a distance, so this is as far as a neighbour's neighbour can be.
    twice_removed = max(2 * min_iou - 1, 0.01)
    spots: list[list[Array]] = []
    firsts = np.zeros((0, 4))
    for seed in _seeds(xywh, sequence, min_iou, min_sequences).tolist():
        if taken[seed] or tried[seed]:
            continue
        wider, overlaps = pool.at(xywh[seed], twice_removed)
        around = wider[overlaps >= min_iou]
        tried[wider[overlaps >= (1 + min_iou) / 2]] = True
        # The middle of the pile holds more of it than a box at its rim does, and moves less as images are added.
        centre = np.median(xywh[around], axis=0)
        # A middle that is the seed's neighbour has no neighbour beyond the seed's neighbours' neighbours.
        overlaps = iou(xywh[np.append(wider, seed)], centre)
        members = wider[overlaps[:-1] >= min_iou] if overlaps[-1] >= min_iou else pool.at(centre, min_iou)[0]
        if not recur(members):
            centre, members = xywh[seed], around
        if recur(members):
            taken[members] = True
            overlaps = iou(firsts, centre)
            if len(spots) and overlaps.max() >= twice_removed:
                spots[overlaps.argmax()].append(centre)
            else:
                spots.append([centre])
                firsts = np.vstack([firsts, centre])
        elif not recur(wider):  # A resting animal: none of its boxes will do better.
            tried[around] = True
    return [tuple(tuple(centre.tolist()) for centre in centres[:_MAX_ANCHORS]) for centres in spots]


def _seeds(xywh: Array, sequence: Array, min_iou: float, min_sequences: int) -> Array:
    """The boxes that have enough close neighbours to start a group, the most crowded first."""
    corners, reach = _corners(xywh), _reach(xywh, min_iou)
    # Near-identical boxes count once per sequence, and only until there are enough: a search for neighbours among
    # thousands of equal points would take quadratic time.
    scale = np.floor(np.log2(reach / _CELLS_PER_TOLERANCE))[:, None]
    cells = np.hstack([scale, np.floor(corners / 2**scale)]).astype(np.int64)
    order = np.lexsort((sequence, *cells.T))
    new_cell = np.r_[True, (np.diff(cells[order], axis=0) != 0).any(axis=1)]
    distinct = new_cell | np.r_[True, np.diff(sequence[order]) != 0]
    order, new_cell = order[distinct], new_cell[distinct]
    position = np.arange(len(order))
    kept = order[position - np.maximum.accumulate(np.where(new_cell, position, 0)) < min_sequences]
    seeds = order[new_cell]
    tree, distance = KDTree(corners[kept]), np.empty(len(seeds))
    # Boxes of about one size are asked for together, so that no search goes much farther than its box reaches.
    sizes = np.ceil(4 * np.log2(reach[seeds]))
    for size in np.unique(sizes):
        alike = seeds[sizes == size]
        found, _ = tree.query(corners[alike], [min_sequences], p=1, distance_upper_bound=1.001 * reach[alike].max())
        distance[sizes == size] = found[:, 0]
    crowding = distance / reach[seeds]
    return seeds[np.argsort(crowding, kind="stable")[: np.count_nonzero(crowding <= 1)]]
