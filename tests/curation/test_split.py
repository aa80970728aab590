from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wildfo
from wildfo import UsageError, store
from wildfo.curation import duplicates, groups, splitting, thumbnails
from wildfo.records import SPLITS, Box, ImageRecord, Origin, Species

SPOT = (0.1, 0.2, 0.4, 0.2)


def frames(site, labels, first=0, **fields):
    """Three dated frames per label, which need no files."""
    return [
        ImageRecord(
            f"/{site}/{first + number}/{frame}.jpg",
            fingerprint=f"1-{site}{first + number}/{frame}",
            site=site,
            sequence=f"{site}/{first + number}",
            captured_at=datetime(2024, 1, 1) + timedelta(hours=first + number, seconds=frame),
            **({"boxes": [Box(label, SPOT)]} if number % 2 else {"species": [Species(label)]}) | fields,
        )
        for number, label in enumerate(labels)
        for frame in range(3)
    ]


def splits_by(dataset, column):
    found = defaultdict(set)
    for _, value, split in store.read(store.select(dataset), [column, "split"]).table.iter_rows():
        found[value].add(split)
    return found


def test_whole_sites_are_balanced_and_stay_when_data_is_added(stored, cli):
    dataset = stored(*(r for n in range(10) for r in frames(f"s{n}", ["deer"] * 5 + ["lynx" if n < 5 else "deer"])))
    result = cli("split", dataset.name, "--ratio", "6:2:2", "--json")
    assert (result["by"], result["sites"]) == ("site", {"train": 6, "val": 2, "test": 2})
    assert result["classes"]["lynx"] == {"train": 9, "val": 3, "test": 3}
    before = splits_by(dataset, "site")

    stored(*(record for n in range(15) for record in frames(f"s{n}", ["deer"], first=100)))
    assert wildfo.split(dataset, ratio=(0.6, 0.2, 0.2), seed=1).assigned == 45
    after = splits_by(dataset, "site")
    assert before.items() <= after.items() and all(len(found) == 1 and None not in found for found in after.values())
    assert wildfo.split(dataset).assigned == 0
    assert wildfo.split(dataset, ratio="1:1", reset=True).images["test"] == 0
    assert sum(dataset.count_sample_tags().values()) == len(dataset)


def test_few_sites_are_split_by_sequence(stored):
    dataset = stored(*frames("a", ["deer"] * 130 + ["fox"] * 10), *frames("b", ["deer"] * 50 + ["fox"] * 10))
    result = wildfo.split(dataset)
    assert result.by == "sequence" and result.classes["fox"] == {"train": 48, "val": 6, "test": 6}
    assert list(result.images.values()) == pytest.approx([480, 60, 60], abs=6)
    assert all(len(found) == 1 for found in splits_by(dataset, "sequence").values())
    assert (result.audit.leaks["sites"].groups, result.audit.leaks["sequences"].groups) == (2, 0)


def test_one_tag_on_every_image_is_no_split(stored):
    result = wildfo.split(stored(*(record for site in "abc" for record in frames(site, ["deer"], tags=["val"]))))
    assert (result.undivided, list(result.images.values())) == ("val", [3, 3, 3])


def test_each_split_gets_a_labelled_site(stored):
    unlabelled = [record for site in "xyz" for record in frames(site, ["deer"] * 2, boxes=None, species=None)]
    dataset = stored(*unlabelled, *frames("a", ["deer"] * 2), *frames("b", ["deer"] * 9), *frames("c", ["deer"] * 2))
    assert wildfo.split(dataset).classes["deer"] == {"train": 27, "val": 6, "test": 6}


def test_val_and_test_get_boxes_that_can_score_a_model(stored):
    unseen = {"boxes": [Box("deer", SPOT)], "origin": Origin.BULK}
    others = [r for n in range(16) for r in frames(f"s{n}", ["deer"], **(unseen if n % 2 else {}))]
    dataset = stored(*others, *(r for site in "abc" for r in frames(site, ["deer"] * 4)))
    wildfo.split(dataset)
    assert set.union(*map(splits_by(dataset, "site").get, "abc")) == set(SPLITS)


def test_what_an_export_trained_on_is_never_held_out(photo, stored, tmp_path):
    dataset = stored(*(photo([Box("deer", SPOT)], site=site) for site in "abcdef"))
    wildfo.export(dataset, tmp_path / "without-val")
    assert wildfo.split(dataset, ratio="1:1:1").images == {"train": 2, "val": 2, "test": 2}
    stored(*(photo([Box("deer", SPOT)], site=site) for site in "xyz"))
    wildfo.export(dataset, tmp_path / "trainable")
    stored(photo([], site="x"), photo([], site="y"))
    assert wildfo.split(dataset, ratio="1:1:1").images == {"train": 7, "val": 2, "test": 2}
    assert wildfo.split(dataset, ratio="1:1:1", reset=True).images["train"] < 5


def test_copies_stay_together_and_the_audit_finds_those_that_did_not(photo, stored, cli):
    pairs = [
        (photo([], "train", look=look), photo([], "val", look=look, size=size))
        for look, size in enumerate([(160, 120)] * 4 + [(400, 300)] * 6)
    ]
    dataset = stored(*sum(pairs, ()), photo([], "train", sequence="a"), photo([], "test", sequence="a", tags=["val"]))
    found = cli("audit", dataset.name, "--save-as", "leaks", "--json")
    counts = {kind: leak["groups"] for kind, leak in found["leaks"].items()}
    assert counts == {"duplicates": 4, "near_duplicates": 6, "sequences": 1, "sites": 0}
    assert found["several_tags"] == 1 and len(dataset.load_saved_view("leaks")) == 22

    wildfo.split(dataset, ratio="4:3:3", reset=True)
    split = splits_by(dataset, "filepath")
    assert all(split[first.filepath] == split[second.filepath] for first, second in pairs)
    assert "No site, sequence or duplicate is shared" in cli("audit", dataset.name)


@given(st.lists(st.tuples(*[st.none() | st.sampled_from("abcdefgh")] * 3, st.integers(-9, 2)), min_size=1, max_size=25))
def test_no_assignment_makes_a_new_leak(rows):
    site, sequence, copy, known = zip(*rows, strict=True)
    tags = [SPLITS[index] if index >= 0 else None for index in known]
    table = pl.DataFrame([site, sequence, tags], dict.fromkeys(("site", "sequence", "split"), pl.String), orient="col")
    table = table.with_columns(checked=False, trained=False)
    copies, before = groups.by_value(pl.Series(copy, dtype=pl.String)), splitting.split_index(table)
    labels = pl.DataFrame({"image": [0], "label": ["fox"]})
    made = splitting.assign(table, copies, labels, np.ones(len(rows), bool), splitting.parse_ratio("8:1:1"), None, 0)
    assert (made.split[before >= 0] == before[before >= 0]).all()
    assert (before >= 0).any() or (made.split >= 0).all()
    for grouping in [copies, *(groups.by_value(table[name]) for name in {"sequence", made.by})]:
        assert (splitting.straddling(grouping, made.split) == splitting.straddling(grouping, before)).all()


@pytest.mark.parametrize("text", ["8:1:1", "80/10/10", "0.8, 0.1, 0.1", "80% 10% 10%"])
def test_ratios_as_people_type_them(text):
    assert splitting.parse_ratio(text) == pytest.approx([0.8, 0.1, 0.1])


@pytest.mark.parametrize("text", ["", "8", "a:b", "0:1:1", "8:-1:1", "1:1:1:1", "1:nan", "inf:1", "0,8:0,2"])
def test_bad_ratios(text):
    with pytest.raises(UsageError):
        splitting.parse_ratio(text)


def test_dark_frames_and_frames_with_an_animal_are_no_copies():
    scene = np.random.default_rng(0).integers(60, 200, thumbnails.CELLS, np.uint8)
    visited, black = scene.copy(), np.zeros_like(scene)
    visited[100] += 30
    assert thumbnails.alike(scene, scene + 1)
    assert not thumbnails.alike(scene, visited) and not thumbnails.alike(black, black)


def test_thumbnails_are_cached_and_dated_frames_need_none(photo, monkeypatch):
    records = [photo(look=7), photo(look=7, size=(320, 240))]
    table = pl.DataFrame([{name: getattr(record, name) for name in duplicates.COLUMNS} for record in records])
    assert duplicates.exact_and_near(table, np.arange(2)).tolist() == [0, 0]
    monkeypatch.setattr(thumbnails, "read_image", None)
    assert duplicates.exact_and_near(table, np.arange(2)).tolist() == [0, 0]
    dated = table.with_columns(pl.col("fingerprint") + "new", captured_at=pl.int_range(2).cast(pl.Datetime))
    assert len(set(duplicates.exact_and_near(dated, np.arange(2)))) == 2


def test_african_wildlife_leaks_and_its_export_does_not(shared, dataset_name, tmp_path):
    wildfo.import_source(shared / "data/african-wildlife", dataset_name)
    assert wildfo.audit(dataset_name).leaks["duplicates"].groups == 20
    result = wildfo.export(dataset_name, tmp_path, media="link")
    assert (result.images["val"], result.images["test"]) == (225, 227)
    held_out = {path.read_bytes() for split in ("val", "test") for path in (tmp_path / "images" / split).iterdir()}
    assert not any(path.read_bytes() in held_out for path in (tmp_path / "images/train").iterdir())


def test_caltech_splits_with_no_site_shared(shared, dataset_name):
    wildfo.import_source(shared / "data/formats/coco-camera-traps/cis_val_annotations.json", dataset_name)
    result = wildfo.split(dataset_name, ratio="6:2:2")
    sites = splits_by(dataset_name, "site")
    assert len(sites) == 10 and all(len(found) == 1 for found in sites.values())
    assert [count / 3484 for count in result.images.values()] == pytest.approx([0.6, 0.2, 0.2], abs=0.1)
