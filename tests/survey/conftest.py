from datetime import datetime, timedelta
from itertools import count

import pytest

from wildfo.records import Box, ImageRecord, Prediction, RunInfo


@pytest.fixture
def image():
    """An image of camera `site`, `minutes` after midnight on 1 May 2025, with boxes of run `det` unless None."""
    numbers = count()

    def make(minutes, found=None, site="a", **fields):
        boxes = [each if isinstance(each, Box) else Box(each, (0.1, 0.1, 0.2, 0.2), 0.9) for each in found or ()]
        defaults = {
            "deployment": site,
            "captured_at": None if minutes is None else datetime(2025, 5, 1) + timedelta(minutes=minutes),
            "runs": {} if found is None else {"det": Prediction(tuple(boxes))},
        }
        return ImageRecord(f"/cards/{site}/{next(numbers):05}.jpg", site=site, **defaults | fields)

    return make


@pytest.fixture
def stored(dataset_name):
    """Store records and deployments in a new dataset with the run `det`."""
    from wildfo import store

    def make(records, deployments=()):
        dataset = store.open_dataset(dataset_name, create=True)
        store.register_run(dataset, RunInfo("det"))
        store.insert(dataset, records)
        store.DEPLOYMENTS.write(dataset, {each.name: each for each in deployments})
        return dataset

    return make


@pytest.fixture
def boxes_of():
    """Each image's stored boxes of run `det`, flags included."""
    from wildfo import store

    return lambda dataset: [list(r.runs["det"].boxes) for r in store.records(store.select(dataset), ["det"])]
