"""A throwaway database on loopback, for tests and benchmarks, which must never reach a user's.

Import this module before FiftyOne, which reads its database's address as it is imported.
"""

import atexit
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

START_SECONDS = 60

RUNNING = os.environ.get("WILDFO_TEST_PORT")
"""The port of a throwaway mongod that is already running, which saves its start."""

with socket.create_server(("127.0.0.1", 0)) as _probe:
    PORT = int(RUNNING or _probe.getsockname()[1])
NAME = f"scratch_{uuid.uuid4().hex[:12]}"
os.environ.update(
    FIFTYONE_DATABASE_URI=f"mongodb://127.0.0.1:{PORT}",
    FIFTYONE_DATABASE_NAME=NAME,
    FIFTYONE_SHOW_PROGRESS_BARS="false",
)


@dataclass
class Server:
    """A mongod with its data in `folder`. It can be killed and started again."""

    mongod: Path
    folder: Path
    process: subprocess.Popen = field(init=False)

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "mongod.log"
        command = [self.mongod, "--dbpath", self.folder, "--logpath", log, "--bind_ip", "127.0.0.1", "--port", PORT]
        command += ["--nounixsocket"] * (os.name != "nt")
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + START_SECONDS
        while not _listens():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"mongod did not start. Its log is {log}.")
            time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def database(mongod: Path, folder: Path) -> Iterator[Server | None]:
    """Connect FiftyOne to an empty database, which is gone afterwards. Yields its server, unless that is RUNNING."""
    from fiftyone.core.odm import database as odm

    from wildfo import store

    with ExitStack() as afterwards:
        if server := None if RUNNING else Server(mongod, folder):
            server.start()
            afterwards.callback(server.kill)
        store.connect()
        # Its work is done here, and it would wait for a server that has gone.
        atexit.unregister(odm._delete_non_persistent_datasets_if_allowed)
        if RUNNING:
            afterwards.callback(odm.get_db_client().drop_database, NAME)
        yield server


def _listens() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0
