"""Fixtures for all tests. The environment is set before FiftyOne is imported, so no test can reach a user's data."""

import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import scratch

SCRATCH = Path(tempfile.mkdtemp(prefix="wildfo-tests-"))
SHARED = Path(__file__).resolve().parents[2] / "shared"

USER_FOLDERS = {name: os.environ.get(name, "") for name in ("WILDFO_HOME", "WILDFO_CACHE")}
os.environ.update(
    FIFTYONE_PLUGINS_DIR=str(SCRATCH / "plugins"),
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Keeps Ray on 127.0.0.1. It is read once, when anything imports Ray.
    WILDFO_HOME=str(SCRATCH / "home"),
    WILDFO_CACHE=str(SCRATCH / "cache"),
    YOLO_CONFIG_DIR=str(SCRATCH),
)

import wildfo  # noqa: E402, F401  (sets the libraries' privacy switches)

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session")
def mongod():
    """The mongod binary, kept in the user's data folder so that it is downloaded once."""
    from wildfo.store.mongod import install

    with mock.patch.dict(os.environ, USER_FOLDERS):
        return install()


@pytest.fixture(scope="session")
def database(mongod):
    """A mongod of the tests' own, on loopback."""
    with scratch.database(mongod, SCRATCH / "mongo") as server:
        yield server


@pytest.fixture
def dataset_name(database):
    """The name of a dataset that does not exist yet."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and weights beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the shared data folder")
    return SHARED


@pytest.fixture
def cli():
    """Run a command in this process and check its exit status. Gives the parsed JSON with --json, else the text."""
    from typer.testing import CliRunner

    from wildfo.cli.main import app

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments and not status else result.output

    return run


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """The demo's synthetic survey. Tests only read its files."""
    from wildfo.demo.survey import write_survey

    return write_survey(tmp_path_factory.mktemp("synthetic") / "survey")


@pytest.fixture
def mirror(tmp_path_factory, monkeypatch):
    """A folder that a loopback server offers as WILDFO_MIRROR."""
    import threading
    from functools import partial
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    folder = tmp_path_factory.mktemp("mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("WILDFO_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()
