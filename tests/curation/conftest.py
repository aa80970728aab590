"""Small datasets with real files, for the curation steps."""

import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest

from wildfo import store
from wildfo.media.headers import read_fingerprint
from wildfo.records import ImageRecord, Prediction, RunInfo

_looks = itertools.count()


@pytest.fixture
def photo(tmp_path):
    """Make an image's record and file. Equal `look`s show the same picture; `runs` maps names to boxes."""
    numbers = itertools.count()

    def make(boxes=None, split=None, *, look=None, size=(160, 120), runs=None, name=None, **fields):
        path = tmp_path / "card" / (name or f"IMG_{next(numbers):04}.JPG")
        path.parent.mkdir(parents=True, exist_ok=True)
        cells = np.random.default_rng(1000 + next(_looks) if look is None else look).integers(
            0, 256, (6, 8, 3), np.uint8
        )
        Path(path).write_bytes(cv2.imencode(".jpg", cv2.resize(cells, size))[1].tobytes())
        return ImageRecord(
            str(path),
            fingerprint=read_fingerprint(path),
            boxes=boxes,
            tags=[*([split] if split else []), *fields.pop("tags", ())],
            runs={run: Prediction(tuple(found)) for run, found in (runs or {}).items()},
            **fields,
        )

    return make


@pytest.fixture
def stored(dataset_name):
    """Add records to the test's dataset, and give the dataset."""

    def add(*records):
        dataset = store.open_dataset(dataset_name, create=True)
        for run in dict.fromkeys(run for record in records for run in record.runs):
            store.register_run(dataset, RunInfo(run))
        store.insert(dataset, records)
        return dataset

    return add
