"""Runs the tests that need a process of their own: they kill its database, and mount small disks that only it sees."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import USER_FOLDERS

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def can_mount(folder):
    trial = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", folder]
    return bool(shutil.which("unshare")) and subprocess.run(trial, capture_output=True).returncode == 0


def test_a_database_that_stops_and_a_disk_that_fills(tmp_path):
    private = can_mount(tmp_path)
    apart = {"WILDFO_TEST_PORT": "", "WILDFO_TEST_APART": "with mounts" if private else "without mounts"}
    environment = os.environ | USER_FOLDERS | apart
    files = [Path(__file__).with_name(name) for name in ("stopped_database.py", "full_disk.py")]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "apart", *files]
    done = subprocess.run(PRIVATE_MOUNTS * private + command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if not private:
        pytest.skip("the stopped database passed; a full disk needs Linux with user namespaces (unshare -rm)")
    assert "skipped" not in done.stdout, done.stdout
