"""Without FIFTYONE_DATABASE_URI, a program starts the database, or joins the one that runs."""

import os
import subprocess
import sys

import psutil
import pytest

# A name of its own keeps the test from joining the service of a user's open App.
PROGRAM = """
import sys, wildfo
wildfo.info
import fiftyone as fo
from wildfo import store
from wildfo.store import mongod
fo.core.service.DatabaseService.service_name = sys.argv[1]
fo.core.service.DatabaseService.find_mongod = staticmethod(lambda: sys.argv[2])
mongod._provide = lambda: None
try:
    store.open_dataset(sys.argv[3], create=True)
    print(*store.dataset_names())
except wildfo.WildfoError as error:
    print(error)
"""


@pytest.fixture
def start(mongod, tmp_path):
    environment = {**os.environ, "FIFTYONE_DATABASE_DIR": str(tmp_path)}
    del environment["FIFTYONE_DATABASE_URI"]

    def start(dataset):
        command = [sys.executable, "-c", PROGRAM, str(tmp_path), mongod, dataset]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    yield start
    ours = [each for each in psutil.process_iter(["cmdline"]) if str(tmp_path) in (each.info["cmdline"] or ())]
    psutil.wait_procs(ours, 30)
    assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in ours)


def test_programs_at_once_and_straight_after_each_other_share_one_database(start):
    assert start("first").communicate(timeout=90)[0] == "first\n"
    for process in [start("second"), start("third")]:
        assert process.communicate(timeout=90)[0].startswith("first ")
    assert start("first").communicate(timeout=90)[0] == "first second third\n"


def test_a_data_folder_that_does_not_open_is_reported_with_its_log(start, tmp_path):
    (tmp_path / "storage.bson").write_text("damaged")
    message = start("first").communicate(timeout=90)[0]
    assert message.startswith("MongoDB cannot be reached") and "mongo.log" in message
