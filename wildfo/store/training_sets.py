"""Which images a run's weights were trained on. The list can be long, so it is a FiftyOne run's results, in GridFS."""

from dataclasses import replace

import fiftyone as fo

from wildfo.records import RunInfo
from wildfo.store import attached


def set_aside(dataset: fo.Dataset, run: RunInfo) -> RunInfo:
    """Store the fingerprints of `run.trained_on`, and return the record without them."""
    if not run.trained_on or "fingerprints" not in run.trained_on:
        return run
    about, key = dict(run.trained_on), _key(run)
    fingerprints = " ".join(about.pop("fingerprints"))
    if not _has_results(dataset, key):
        attached.add_run(dataset, key, dataset.init_run(method="wildfo_training_set"), fingerprints=fingerprints)
    return replace(run, trained_on=about)


def trained_fingerprints(dataset: fo.Dataset, run: RunInfo) -> set[str]:
    """Empty when the checkpoint does not say."""
    if not run.trained_on or not _has_results(dataset, _key(run)):
        return set()
    return set(dataset.load_run_results(_key(run), cache=False, load_view=False).fingerprints.split())


def _key(run: RunInfo) -> str:
    return f"trained_{(run.weights_hash or '')[:16]}"


def _has_results(dataset: fo.Dataset, key: str) -> bool:
    return dataset.has_run(key) and bool(dataset._doc.runs[key].results)
