"""A throwaway database on loopback, for tests and benchmarks, which must never reach a user's."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wildfo.errors import WildfoError

START_SECONDS = 60


@contextmanager
def scratch_server(mongod: Path, folder: Path, port: int) -> Iterator[subprocess.Popen]:
    """Run a mongod with its data in `folder` until the block ends."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "mongod.log"
    command = [mongod, "--dbpath", folder, "--logpath", log, "--bind_ip", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise WildfoError(f"mongod did not start. Its log is {log}.")
                time.sleep(0.05)
            yield server
        finally:
            server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
