"""What the benchmarks share: a throwaway database, timing, and a table of peers side by side.

Import this module before FiftyOne, which reads its database's address as it is imported.
"""

import atexit
import os
import platform
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from wildfo.display import Table

with socket.create_server(("127.0.0.1", 0)) as _probe:
    PORT = int(os.environ.get("WILDFO_TEST_PORT") or _probe.getsockname()[1])
os.environ.update(
    FIFTYONE_DATABASE_URI=f"mongodb://127.0.0.1:{PORT}",
    FIFTYONE_DATABASE_NAME=f"benchmark_{os.getpid()}",
    FIFTYONE_SHOW_PROGRESS_BARS="false",
)


@contextmanager
def workspace() -> Iterator[Path]:
    """An empty database and a scratch folder, which is also wildfo's home. Both are gone afterwards."""
    from fiftyone.core.odm import database

    from wildfo import store
    from wildfo.store.mongod import install
    from wildfo.store.scratch import scratch_server

    mongod, running = install(), os.environ.get("WILDFO_TEST_PORT")
    with (
        tempfile.TemporaryDirectory(prefix="wildfo-benchmark-") as folder,
        nullcontext() if running else scratch_server(mongod, Path(folder, "mongo"), PORT),
    ):
        os.environ["WILDFO_HOME"] = str(Path(folder, "home"))
        print(f"{processor()}, {os.cpu_count()} cores, MongoDB {store.connect()}")
        try:
            yield Path(folder)
        finally:
            database.get_db_client().drop_database(os.environ["FIFTYONE_DATABASE_NAME"])
            atexit.unregister(database._delete_non_persistent_datasets_if_allowed)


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
