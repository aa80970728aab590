from dataclasses import replace
from datetime import datetime, timedelta

import fiftyone as fo
import numpy as np
import pytest
from fiftyone import ViewField as F

from wildfo import UsageError, WildfoError, store
from wildfo.records import Box, Deployment, ImageRecord, Location, Origin, Prediction, RunInfo, Species
from wildfo.store import datasets, mongod, selection

FOX = Box("fox", (0.1, 0.2, 0.3, 0.4), origin=Origin.IMPORTED)
FOUND = (
    Box("$x", (0.1, 0.1, 0.2, 0.2), 0.9, suppressed=("repeat",)),
    Box("a.b", (0.5, 0.5, 0.2, 0.2), 0.3, raw_label="Taï", raw_confidence=0.6),
)


def five_states():
    return [
        ImageRecord(
            "/cards/a.jpg",
            width=40,
            height=30,
            fingerprint="a-0",
            site="$site",
            sequence="1",
            location=Location(1.5, -2.5),
            captured_at=datetime(2026, 3, 29, 2, 30),
            tags=["train"],
            boxes=[FOX],
            origin=Origin.IMPORTED,
            runs={"md": Prediction(FOUND)},
        ),
        ImageRecord("/cards/b.jpg", sequence="1", boxes=[], origin=Origin.PERSON, runs={"md": Prediction()}),
        ImageRecord(
            "/cards/c.jpg",
            sequence="2",
            tags=["train", "test"],
            species=[Species("fox", "sequence", 2, origin=Origin.IMPORTED)],
            runs={"md": Prediction(error="truncated file")},
        ),
        ImageRecord("/cards/d.jpg", sequence="2", species=[]),
    ]


@pytest.fixture
def dataset(dataset_name):
    dataset = store.open_dataset(dataset_name, create=True)
    store.register_run(dataset, RunInfo("md"))
    store.insert(dataset, five_states())
    return dataset


def test_records_come_back_as_they_went_in(dataset):
    assert [replace(record, id=None) for record in store.records(store.select(dataset), ["md"])] == five_states()


def test_bulk_writes_equal_fiftyones_own(dataset):
    def comparable(value):
        if isinstance(value, dict):
            varying = ("_id", "_rand", "created_at", "last_modified_at")
            return {key: key in varying or comparable(item) for key, item in value.items() if item is not None}
        return list(map(comparable, value)) if isinstance(value, list) else value

    dataset.add_samples([sample.copy() for sample in dataset])
    stored = [comparable(document) for document in datasets.samples(dataset).find()]
    assert stored[:4] == stored[4:]


def test_arrays_keep_the_states_apart_and_honour_flags(dataset):
    images = store.read(store.select(dataset), ["split", "origin", "species", "latitude"], ["ground_truth", "md"])
    assert images.table["split"].to_list() == ["train", None, "test", None]
    assert images.table["origin"].to_list() == ["imported", "person", None, None]
    assert images.table["species"].list.len().to_list() == [None, None, 1, 0]
    assert images.table["latitude"][0] == 1.5
    assert (
        images.boxes["ground_truth"].known.tolist() == images.boxes["md"].known.tolist() == [True, True, False, False]
    )
    found = images.boxes["md"]
    assert (found.names.tolist(), found.slot.tolist(), found.confidence.tolist()) == (["a.b"], [1], [0.3])

    raw = store.read(store.select(dataset), boxes=["md"], extra=["id"], raw=True).boxes["md"]
    assert (raw.names.tolist(), raw.confidence.tolist()) == (["$x", "Taï"], [0.9, 0.6])
    assert [bytes(each).hex() for each in raw.extra["id"]] == [box.id for box in dataset.first().md.detections]


def test_pages_join_up(dataset, monkeypatch):
    monkeypatch.setattr(selection, "PAGE_IMAGES", 3)
    ids = dataset.values("id")
    for chosen in (store.select(dataset), store.select(dataset).only(ids[::-1])):
        assert [each for page in store.scan(chosen, page=2) for each in page.table["id"]] == ids
        assert chosen.count() == 4


def test_a_view_chooses_images_and_hides_no_box(dataset):
    assert store.select(dataset.group_by("sequence")).count() == 4
    assert store.select(dataset.to_patches("md")).count() == 1
    filtered = store.select(dataset.filter_labels("md", F("confidence") > 0.8))
    assert np.array_equal(store.read(filtered, boxes=["md"], raw=True).boxes["md"].counts, [2])
    assert len(store.read(store.select(dataset.limit(0)), ["site"], ["md"])) == 0


def test_the_wall_clock_ignores_fiftyones_zone(dataset, monkeypatch):
    monkeypatch.setattr(fo.config, "timezone", "Europe/Berlin")
    assert next(store.records(store.select(dataset))).captured_at == datetime(2026, 3, 29, 2, 30)


def test_catalog_takes_any_name(dataset):
    entries = {name: Deployment(name, utc_offset=timedelta(hours=-5)) for name in ("a.b", "$x", "Taï/1", "%2E")}
    store.DEPLOYMENTS.write(dataset, entries)
    store.DEPLOYMENTS.write(dataset, {"$x": None})
    del entries["$x"]
    assert store.DEPLOYMENTS.read(dataset) == store.DEPLOYMENTS.read(dataset.clone()) == entries


@pytest.mark.parametrize(
    ("text", "name"),
    [("yolo-v8.1", "yolo_v8_1"), ("site", "site_run"), ("11n", "run_11n"), ("Taï", "Tai"), ("a_error", "a_error_run")],
)
def test_run_names(text, name):
    assert store.run_name(text) == store.run_name(name) == name


def test_a_run_takes_over_no_field(dataset):
    dataset.add_sample_field("notes", fo.StringField)
    with pytest.raises(UsageError, match="already has a field"):
        store.register_run(dataset, RunInfo("notes"))


def test_a_newer_format_is_refused(dataset):
    dataset.info["wildfo"]["version"] = datasets.FORMAT_VERSION + 1
    dataset.save()
    with pytest.raises(WildfoError, match="newer wildfo"):
        store.select(dataset.name)


def test_mongod_follows_the_data_folder(tmp_path):
    assert mongod.series_for(tmp_path) == "7.0"
    (tmp_path / "WiredTiger.turtle").write_text("WiredTiger version string\nWiredTiger 11.3.0: (November 16, 2023)\n")
    assert mongod.series_for(tmp_path) == "8.0"
    (tmp_path / "WiredTiger.turtle").write_text("WiredTiger 12.0.0: (November 15, 2024)\n")
    with pytest.raises(WildfoError, match="left untouched"):
        mongod.series_for(tmp_path)


@pytest.mark.parametrize("fields", [{"ground_truth": fo.Classification(label="fox")}, {"species": "fox"}])
def test_a_stock_dataset_that_means_something_else_by_a_name_is_refused(dataset_name, fields):
    dataset = fo.Dataset(dataset_name)
    dataset.add_sample(fo.Sample("/cards/a.jpg", site=7, **fields))
    with pytest.raises(WildfoError, match=f"needs the field '{next(iter(fields))}'"):
        store.select(dataset)
