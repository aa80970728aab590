"""Starting FiftyOne's own database service, without the seconds that FiftyOne takes over it.

The service is a small process that keeps mongod alive for as long as any program of this user needs it.
"""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import fiftyone.service.util as processes
import psutil
from fiftyone.core.service import DatabaseService, ServiceException

from wildfo import files

WAIT_SECONDS = 60
POLL_SECONDS = 0.02

# The script needs one small module of FiftyOne. An empty package stands in for the rest, which takes seconds to import.
_LAUNCHER = (
    "import importlib.util as util, runpy, sys; "
    "sys.modules['fiftyone'] = util.module_from_spec(util.find_spec('fiftyone')); "
    "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)


@cache  # The service ends when its object is collected.
def started() -> DatabaseService:
    """The service, with mongod listening. FiftyOne then joins it as it joins any other program's."""
    with files.exclusive("mongod", "starting MongoDB", wait=True):
        return _Service()


class _Service(DatabaseService):  # type: ignore[misc]
    def start(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        # The last command's service may still be closing the data folder, which only one mongod can have.
        while others := list(processes.find_processes_by_args(self._service_args)):
            if any(map(_takes_us, others)):
                return
            _pause(deadline)
        script = Path(processes.__file__).with_name("main.py")
        command = [sys.executable, "-P", "-c", _LAUNCHER, str(script), *self._service_args, *self.command]
        self.child = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not _listens(self.child):
            if self.child.poll() is not None:
                raise ServiceException("mongod ended as it started")
            _pause(deadline)


def _takes_us(service: psutil.Process) -> bool:
    try:
        return processes.send_ipc_message(service, ("register", os.getpid())) is True
    except (OSError, EOFError, psutil.Error):
        return False


def _listens(service: psutil.Process) -> bool:
    try:
        below = processes.normalize_wrapper_process(service).children(recursive=True)
        return any(any(processes.get_listening_tcp_ports(each)) for each in below)
    except psutil.Error:
        return False


def _pause(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise ServiceException(f"mongod did not start within {WAIT_SECONDS} s")
    time.sleep(POLL_SECONDS)
