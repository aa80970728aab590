import os
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import fiftyone as fo
import pytest

import wildfo
from tests.faults.steps import STEPS, files_in, human_labels, label_by_hand, state
from wildfo import store
from wildfo.demo.training import write_training_set

APART = os.environ.get("WILDFO_TEST_APART")
if APART:
    fo.config.database_uri += "/?serverSelectionTimeoutMS=1500"  # Each stop would otherwise cost 30 s.


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A small synthetic YOLO folder."""
    return write_training_set(tmp_path_factory.mktemp("source") / "set", 36, seed=0).parent


@pytest.fixture(scope="session")
def original(database, source):
    """Two thirds of `source` with the run `aps`, its evaluation, and a person's later corrections."""
    later = sorted(source.glob("images/*/*.jpg"))[::3]
    for path in later:
        path.rename(path.with_suffix(".later"))
    dataset = store.open_dataset(wildfo.import_source(source, f"original-{uuid.uuid4().hex[:8]}").dataset)
    for path in later:
        path.with_suffix(".later").rename(path)
    wildfo.predict(dataset, "demo-aps")
    wildfo.evaluate(dataset)
    label_by_hand(dataset)
    return dataset


@dataclass
class Trial:
    """One step on a copy of `original`. Call it to run the step."""

    step: str
    dataset: fo.Dataset
    source: Path
    folder: Path

    def __call__(self):
        return STEPS[self.step](self.dataset.name, self.source, self.folder / "out")

    def outcome(self):
        return {"by hand": human_labels(self.dataset), "files": files_in(self.folder), **state(self.dataset)}


@pytest.fixture(scope="session")
def trial(original, source, tmp_path_factory):
    """Makes a Trial of a step."""
    return lambda step: Trial(step, original.clone(uuid.uuid4().hex, True), source, tmp_path_factory.mktemp(step))


@pytest.fixture(scope="session")
def undisturbed(original, trial):
    """Gives the outcome of a step that nothing got in the way of, with the person's labels as they were."""

    @cache
    def outcome(step):
        (calm := trial(step))()
        return calm.outcome() | {"by hand": human_labels(original)}

    return outcome


@pytest.fixture
def server(database):
    """The mongod, for a test to kill. It runs again afterwards."""
    assert APART, "run test_apart.py"
    yield database
    if database.process.poll() is not None:
        database.start()
