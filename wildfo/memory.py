"""Making many small objects quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = (200_000, 100, 100)
"""More new objects than a batch of images makes, so that most are gone again before any search."""


@contextmanager
def without_gc() -> Iterator[None]:
    """Records and documents hold no cycles, yet Python's usual search for some takes as long as the work itself."""
    usual = gc.get_threshold()
    gc.set_threshold(*_RARELY)
    try:
        yield
    finally:
        if usual != _RARELY:  # Otherwise an outer block, or another thread's, puts them back.
            gc.set_threshold(*usual)
