"""What the benchmarks share: a throwaway database, timing, and a table of peers side by side.

Import this module before FiftyOne, which reads its database's address as it is imported.
"""

import os
import platform
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks import scratch
from wildfo.display import Table


@contextmanager
def workspace() -> Iterator[Path]:
    """An empty database and a scratch folder, which is also wildfo's home. Both are gone afterwards."""
    from wildfo import store
    from wildfo.store.mongod import install

    with (
        tempfile.TemporaryDirectory(prefix="wildfo-benchmark-") as folder,
        scratch.database(install(), Path(folder, "mongo")),
    ):
        os.environ["WILDFO_HOME"] = str(Path(folder, "home"))
        print(f"{processor()}, {os.cpu_count()} cores, MongoDB {store.connect()}")
        yield Path(folder)


def processor() -> str:
    import openvino

    return str(openvino.Core().get_property("CPU", "FULL_DEVICE_NAME")).strip() or platform.machine()


def timed(work: Callable[[], object]) -> float:
    """Wall seconds."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(title: str, images: int, seconds: Mapping[str, float], ours: str = "wildfo") -> None:
    """Print each contender's time and rate, and how many times faster `ours` is."""
    rows = [(name, taken, images / taken, f"{taken / seconds[ours]:.2f}x") for name, taken in seconds.items()]
    print(
        Table(f"\n{title} ({images:,} images)", ("", "seconds", "images/s", f"{ours} is faster by"), rows), flush=True
    )
