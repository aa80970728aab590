"""Getting memory quickly: for many small objects, and for large arrays."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = (200_000, 100, 100)
"""More new objects than a batch of images makes, so that most are gone again before any search."""

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEP_ALL = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}
"""Where glibc's own tuning ends up in a program with large arrays. Any setting turns that tuning off."""


@contextmanager
def rare_gc() -> Iterator[None]:
    """Records and documents hold no cycles, yet Python's usual search for some takes as long as the work itself."""
    usual = gc.get_threshold()
    gc.set_threshold(*_RARELY)
    try:
        yield
    finally:
        if usual != _RARELY:  # Otherwise an outer block, or another thread's, puts them back.
            gc.set_threshold(*usual)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory until the block ends. Getting each tensor's pages anew takes a fifth of a training step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEP_ALL.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
