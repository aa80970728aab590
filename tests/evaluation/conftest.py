import numpy as np
import polars as pl
import pytest

from wildfo.boxes import Boxes
from wildfo.evaluation.classes import reconcile
from wildfo.evaluation.scores import score
from wildfo.records import ImageRecord, Prediction, RunInfo

SPECIES = pl.List(pl.Struct({"label": pl.String, "level": pl.String}))
COLUMNS = {"site": pl.String, "sequence": pl.String, "night": pl.Boolean, "seen": pl.Boolean, "species": SPECIES}


@pytest.fixture
def scored():
    """Scores from each image's true and predicted boxes, and any of COLUMNS."""

    def make(true, predicted, **columns):
        truth, found = Boxes.from_lists(true), Boxes.from_lists(predicted)
        truth.extra["iscrowd"] = np.array([box.crowd for boxes in true for box in boxes or ()], dtype=bool)
        table = pl.DataFrame({name: columns.get(name, [None] * len(true)) for name in COLUMNS}, COLUMNS)
        classes = reconcile({*truth.classes, *found.classes}, {*truth.classes, *found.classes})
        return score(table.with_columns(id=pl.int_range(pl.len()).cast(pl.String)), *classes.apply(truth, found))

    return make


@pytest.fixture
def stored(dataset_name):
    """A dataset from (true boxes, {run: boxes or Prediction}, other fields) for each image."""
    from wildfo import store

    def make(*images):
        dataset = store.open_dataset(dataset_name, create=True)
        for name in dict.fromkeys(run for _, found, *_ in images for run in found):
            store.register_run(dataset, RunInfo(name))
        records = [
            ImageRecord(
                **{"filepath": f"/none/{number}.jpg", **(fields[0] if fields else {})},
                boxes=boxes,
                runs={
                    run: each if isinstance(each, Prediction) else Prediction(tuple(each))
                    for run, each in found.items()
                },
            )
            for number, (boxes, found, *fields) in enumerate(images)
        ]
        store.insert(dataset, records)
        return dataset

    return make


@pytest.fixture
def survey(dataset_name):
    """A synthetic dataset of 60 images with the runs `good` and `weak`."""
    from benchmarks import synthetic

    return synthetic.fill(dataset_name, 60, sites=4, clutter=2)
