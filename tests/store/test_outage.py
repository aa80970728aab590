"""The database stops in the middle of a command."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pymongo

from wildfo.store.scratch import scratch_server

PREDICT = """
import sys, wildfo, wildfo.workflows.predict as predict
from wildfo.cli.main import app
predict.WRITE_SECONDS = 0
wildfo.import_source(sys.argv[1], "survey")
app(["predict", "survey", "--model", "demo-aps"])
"""


def test_predict_ends_with_a_message_and_then_resumes(mongod, survey, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"mongodb://127.0.0.1:{port}/?serverSelectionTimeoutMS=1500"
    environment = {**os.environ, "FIFTYONE_DATABASE_URI": address, "FIFTYONE_DATABASE_NAME": "outage"}
    command = [sys.executable, "-c", PREDICT, Path(survey.records[0].source_root)]

    def processed():
        with pymongo.MongoClient(address) as client:
            names = client.outage.list_collection_names(filter={"name": {"$regex": "^samples"}})
            return sum(client.outage[name].count_documents({"aps": {"$ne": None}}) for name in names)

    with scratch_server(mongod, tmp_path, port) as server:
        process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        while not processed() and process.poll() is None:
            time.sleep(0.01)
        server.kill()
    _, message = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "The database failed" in message and "Traceback" not in message

    with scratch_server(mongod, tmp_path, port):
        assert processed() < len(survey.records)
        subprocess.run(command, env=environment, check=True, capture_output=True)
        assert processed() == len(survey.records)
