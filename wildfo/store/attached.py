"""Saved views and FiftyOne runs: documents of their own, to which the dataset points.

FiftyOne replaces one by deleting it first, and its pointer second. A kill in between loses it and leaves a dataset that
FiftyOne calls corrupted. Here each change takes effect in one write.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import fiftyone as fo
from bson import json_util
from fiftyone.core.odm.runs import RunDocument
from fiftyone.core.utils import to_slug

from wildfo.store.documents import now


def stages_of(view: fo.DatasetView) -> list[str]:
    """As a saved view or a run stores them."""
    return [json_util.dumps(stage) for stage in view._serialize(include_uuids=False)]


def save_view(dataset: fo.Dataset, name: str, view: fo.DatasetView, description: str) -> None:
    """Save a view, in place of any of that name."""
    if stored := next((each for each in dataset._doc.get_saved_views() if each.slug == to_slug(name)), None):
        stored.modify(name=name, view_stages=stages_of(view), description=description, last_modified_at=now())
    else:
        dataset.save_view(name, view, description=description)


def add_run(dataset: fo.Dataset, key: str, config: fo.RunConfig, **results: object) -> None:
    """Store a run together with its results, in place of any with this key."""
    run = RunDocument(
        dataset_id=dataset._doc.id, key=key, version=fo.__version__, timestamp=now(), config=config.serialize()
    )
    content = fo.RunResults(dataset, config, key, **results).serialize()
    run.results.put(json_util.dumps(content).encode(), content_type="application/json")
    run.save(upsert=True)
    with replacing(dataset, dataset._doc.runs, key):
        dataset._doc.runs[key] = run


def delete_run(dataset: fo.Dataset, key: str) -> None:
    with replacing(dataset, dataset._doc.runs, key):
        pass


@contextmanager
def replacing(dataset: fo.Dataset, runs: dict[str, RunDocument], key: str) -> Iterator[None]:
    """Hide one of the dataset's runs or evaluations from FiftyOne, so that the block can register its successor."""
    old = runs.get(key)
    _point(runs, key, None)
    dataset._evaluation_cache.pop(key, None)
    try:
        yield
        dataset.save()
    except BaseException:
        # FiftyOne keeps the unsaved change, and would store it when this process next loads the dataset.
        _point(runs, key, old)
        raise
    if isinstance(old, RunDocument):
        old.results.delete()
        old.delete()


def _point(runs: dict[str, RunDocument], key: str, run: RunDocument | None) -> None:
    # After `pop` or `update`, FiftyOne would save all the keys, and so drop a run that another job has just added.
    if run is not None:
        runs[key] = run
    elif key in runs:
        del runs[key]
