"""Copies of one photograph: the same file, or the same picture resized or saved again."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from wildfo import progress
from wildfo.boxes import Array
from wildfo.curation import groups
from wildfo.curation.thumbnails import MIN_CONTRAST, SIDE, alike, contrast, thumbnails
from wildfo.media.headers import read_fingerprint

COLUMNS = ("filepath", "fingerprint", "captured_at", "media_error")
"""What the functions here need to know about each image."""

BLOCKS = 4
"""Candidates are found on a 4 x 4 reduction of the thumbnails, where a k-d tree is still fast."""
MAX_BLOCK_DIFFERENCE = 4.0
"""Grey levels."""
NEIGHBOURS = 6
"""Candidates per image. More copies than this still form one group, through each other."""
BATCH_IMAGES = 10_000


def fingerprinted(table: pl.DataFrame) -> pl.DataFrame:
    """The table, with fingerprints for the samples that came into FiftyOne without wildfo."""
    rows = (table["fingerprint"].is_null() & table["media_error"].is_null()).arg_true()
    if rows.is_empty():
        return table
    paths = table["filepath"].gather(rows)
    taken = pl.Series([read_fingerprint(path) for path in progress.track(paths, "Fingerprinting")], dtype=pl.String)
    return table.with_columns(table["fingerprint"].clone().scatter(rows, taken))


def exact(table: pl.DataFrame) -> Array:
    """Groups of images with the same content."""
    return groups.by_value(table["fingerprint"].fill_null(table["filepath"]))


def exact_and_near(table: pl.DataFrame, sides: Array) -> Array:
    """Groups of copies, complete wherever a group reaches across `sides`, such as splits or sequences.

    Two frames with different capture times are different photographs, however alike a still scene makes them.
    So on dated trap images almost nothing needs decoding.
    """
    same = exact(table)
    times = table["captured_at"].rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    suspects = np.flatnonzero(_may_have_copy(times, sides) & table["media_error"].is_null().to_numpy())
    suspects = suspects[np.unique(same[suspects], return_index=True)[1]]
    if len(suspects) < 2:
        return same
    first, second = _near_pairs(thumbnails(table[suspects]), times[suspects])
    return groups.joined(same, groups.linked(len(table), suspects[first], suspects[second]))


def lookalikes(table: pl.DataFrame) -> Array:
    """Groups of images that show the same picture, whenever they were taken."""
    first, second = _near_pairs(thumbnails(table), np.zeros(len(table), dtype=np.int64))
    return groups.joined(exact(table), groups.linked(len(table), first, second))


def _may_have_copy(times: Array, sides: Array) -> Array:
    """Whether an image has the time of one on another side. Time 0 is unknown, and could be any."""
    undated = np.unique(sides[times == 0])
    if len(undated):
        return np.full(len(times), sides.min() < sides.max())
    table = pl.DataFrame({"time": times, "side": sides})
    return table.select((pl.col("side").min() < pl.col("side").max()).over("time")).to_series().to_numpy()


def _near_pairs(cells: Array, times: Array) -> tuple[Array, Array]:
    batches = np.array_split(cells, len(cells) // BATCH_IMAGES + 1)
    textured = np.concatenate([contrast(batch) >= MIN_CONTRAST for batch in batches])
    shape = (-1, BLOCKS, SIDE // BLOCKS, BLOCKS, SIDE // BLOCKS)
    points = np.concatenate([batch.reshape(shape).mean(axis=(2, 4), dtype=np.float32) for batch in batches])
    points = points.reshape(len(cells), -1)
    dated, undated = np.flatnonzero(textured & (times > 0)), np.flatnonzero(textured & (times == 0))
    # As one more coordinate, the time keeps frames of different moments out of each other's reach.
    timed = np.column_stack([points, times * 2 * MAX_BLOCK_DIFFERENCE])
    found = [
        _matches(cells, timed, dated, dated, NEIGHBOURS),
        _matches(cells, points, undated, undated, NEIGHBOURS),
        # Only the closest, or one undated copy would tie together many frames of a still scene.
        _matches(cells, points, undated, dated, 1),
    ]
    first, second = np.concatenate(found, axis=1)
    return first, second


def _matches(cells: Array, points: Array, asking: Array, among: Array, neighbours: int) -> Array:
    """Pairs, as two rows, of an image of `asking` and one of its closest in `among` that shows the same picture."""
    pairs = [np.empty((2, 0), dtype=np.int64)]
    if not len(asking) or not len(among):
        return pairs[0]
    # A k-d tree cannot divide equal points and would compare them all with all. One stands for the rest.
    rows = np.ascontiguousarray(points[among])
    among = among[np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_index=True)[1]]
    tree = KDTree(points[among])
    for batch in np.array_split(asking, len(asking) // BATCH_IMAGES + 1):
        distance, closest = tree.query(
            points[batch], range(1, neighbours + 1), eps=0.5, p=np.inf, distance_upper_bound=1.5 * MAX_BLOCK_DIFFERENCE
        )
        row, rank = np.nonzero(np.isfinite(distance))
        pair = np.stack([batch[row], among[closest[row, rank]]])
        pair = pair[:, pair[0] != pair[1]]
        pairs.append(pair[:, alike(cells[pair[0]], cells[pair[1]])])
    return np.concatenate(pairs, axis=1)
