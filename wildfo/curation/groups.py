"""Sets of images that belong together, as one integer per image: equal numbers, same group."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildfo.boxes import Array


def by_value(column: pl.Series) -> Array:
    """Images that share a value. An image without one stands alone."""
    codes = column.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    return np.where(codes < 0, codes.max(initial=0) + np.cumsum(codes < 0), codes)


def linked(count: int, first: Array, second: Array) -> Array:
    """The groups that arise when each image of `first` is tied to its partner in `second`."""
    ties = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(count, count))
    return connected_components(ties, directed=False)[1].astype(np.int64)


def joined(*groupings: Array) -> Array:
    """The smallest groups that break up none of the given ones."""
    count = len(groupings[0])
    leaders = [first[inverse] for _, first, inverse in (np.unique(each, True, True) for each in groupings)]
    return linked(count, np.tile(np.arange(count), len(groupings)), np.concatenate(leaders))


def pooled(groups: Array, flags: Array) -> Array:
    """Per image, every flag that any image of its group has. Flags are booleans or bits."""
    shared = np.zeros(groups.max(initial=0) + 1, dtype=flags.dtype)
    np.bitwise_or.at(shared, groups, flags)
    return shared[groups]


def places(groups: Array, order: Array) -> Array:
    """Per image, how many of its group come before it in `order`, which lists every image once."""
    queue = order[np.argsort(groups[order], kind="stable")]
    result = np.empty(len(groups), dtype=np.int64)
    result[queue] = np.arange(len(queue)) - np.searchsorted(groups[queue], groups[queue])
    return result
