"""What a release has stored opens whole, and every step carries on from it. `make.py` wrote the files."""

from pathlib import Path

import fiftyone as fo
import polars as pl
import pytest

import wildfo
from tests.stored import dump
from tests.stored.dump import DATASET
from wildfo import store
from wildfo.inference.registry import resolve
from wildfo.store.datasets import FORMAT_VERSION
from wildfo.store.training_sets import trained_fingerprints


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format {}".format)
def then(request, database, tmp_path, monkeypatch):
    """What the release reported about the dataset, which is in the database for this test."""
    monkeypatch.setenv("WILDFO_HOME", str(tmp_path / "files/home"))
    yield dump.restore(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    fo.delete_dataset(DATASET)


@pytest.fixture
def dataset(then):
    return store.open_dataset(DATASET)


def holds(now, then, path=""):
    """Everything that was reported still is. More may be."""
    if isinstance(then, dict):
        for key in then:
            holds(now[key], then[key], f"{path}/{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            holds(*pair, f"{path}/{index}")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path


def labels(dataset):
    return [(each.id, each.boxes, each.origin, each.species) for each in store.records(store.select(dataset))]


def test_it_opens_whole(then, dataset):
    polars = then.pop("polars")
    holds(dump.reports(DATASET), then)
    assert then["list_evaluations"]["evaluations"][0]["state"] == "current"
    for sample in dataset:
        sample._doc.validate()
    assert {origin for _, _, origin, _ in labels(dataset)} == {None, "imported", "person", "accepted", "bulk"}
    assert dataset.exists("aps_heatmap").first().aps_heatmap.map.any()
    trained = trained_fingerprints(dataset, store.stored_runs(dataset)["aps"])
    assert trained == {dataset.skip(3).first().fingerprint}
    assert dataset.load_evaluation_results("eval_other").mAP() > 0
    if polars == pl.__version__:  # Its hashes tell an edit from a mere touch, and differ between its versions.
        dataset.tag_samples("touched")
        assert wildfo.list_evaluations(dataset).evaluations[0].state == "current"
    wildfo.review(dataset, dataset.first().id, "blank")
    assert wildfo.list_evaluations(dataset).evaluations[0].state == "stale"


def test_the_loop_carries_on(then, dataset, tmp_path):
    before, boxes = labels(dataset), dataset.values("other.detections.suppressed")
    for folder in ("cards", "videos"):
        assert wildfo.import_source(tmp_path / "files" / folder, dataset, frames="rate").added == 0

    done, first = dataset.exists("aps").values("id"), dataset.exists("aps").values("aps.detections.id")
    tally = wildfo.predict(dataset, "demo-aps", precision="fp32").runs["aps"]
    assert (tally.done_before, tally.processed, tally.failed) == (len(done), len(dataset) - len(done) - 1, 1)
    assert dataset.select(done).values("aps.detections.id") == first

    again = wildfo.refresh_evaluation(dataset, "eval_other").as_json()["runs"]["other"]
    stored = then["open_evaluations"]["runs"]["other"]
    holds(again, {name: stored[name] for name in ("tp", "fp", "fn", "map50", "map50_95")})
    wildfo.mine(dataset, "other", purpose="errors", budget=2, save_as="look again")
    assert dataset.load_saved_view("look again").count() == 2

    export = wildfo.export(dataset, tmp_path / "round-2")
    assert (export.round, export.added, export.images) == (2, 0, then["list_rounds"]["rounds"][0]["images"])
    assert not export.warnings
    assert labels(dataset) == before and dataset.values("other.detections.suppressed") == boxes


def test_what_was_decided_can_be_undone(then, dataset):
    assert [group.confirmed for group in wildfo.find_repeats(dataset, run="other", min_sequences=4).groups] == [True]
    wildfo.restore_repeats(dataset, run="other")
    wildfo.ignore_zones(dataset, undo=True)
    wildfo.apply_ranges(dataset, undo=True)
    wildfo.smooth(dataset, undo=True)
    assert not dataset.distinct("other.detections.suppressed")
    assert [(box.label, box.confidence) for box in dataset.skip(1).first().other.detections] == [
        ("deer", 0.5),
        ("boar", 0.4),
    ]
    wildfo.correct_clock(dataset, "marsh", undo=True)
    assert {time.hour for time in dataset.match({"site": "marsh"}).values("captured_at")} == {12}
    wildfo.undo_review(dataset)
    assert wildfo.info(dataset).counts["confirmed blank"] == then["info"]["counts"]["confirmed blank"] - 1


def test_the_releases_checkpoint_opens_and_finds_the_same(then, dataset):
    # If the demo gets new detectors, keep the old ones beside this file: checkpoints are stored things too.
    assert resolve("demo-aps").hash == then["list_runs"]["runs"]["aps"]["info"]["weights_hash"]
    done = dataset.exists("aps")
    wildfo.predict(done, "today=demo-aps", precision="fp32")
    for sample in done:
        old, new = (max(sample[run].detections, key=lambda box: box.confidence) for run in ("aps", "today"))
        assert new.label == old.label
        assert [new.confidence, *new.bounding_box] == pytest.approx([old.confidence, *old.bounding_box], abs=1e-3)
