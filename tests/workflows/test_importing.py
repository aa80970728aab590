import os
import shutil
import subprocess
import sys
from collections import Counter

import fiftyone as fo
import pytest

import wildfo
from tests.cards import at, card, groups, photo, stored, untidied  # noqa: F401
from wildfo import store
from wildfo.errors import WildfoError
from wildfo.media.headers import read_headers
from wildfo.workflows.settling import ACTIVITY

pytestmark = pytest.mark.usefixtures("untidied")


def test_a_survey_of_cards(tmp_path, cli, dataset_name, monkeypatch):
    monkeypatch.undo()
    card(tmp_path / "A/cam1/DCIM/100RECNX", [at(0), at(60)], first=9998)
    card(tmp_path / "A/cam1/DCIM/101RECNX", [at(120), at(181), None])
    card(tmp_path / "B", [at(0)], first=7)
    (tmp_path / "B/._IMG_0007.JPG").write_text("x")
    (tmp_path / "B/IMG_0008.JPG").touch()
    before = sorted(tmp_path.rglob("*"))
    summary = cli("import", tmp_path, "--dataset", dataset_name, "--json")
    assert (summary["added"], summary["sites"], summary["deployments"], summary["sequences"]) == (7, 2, 2, 5)
    assert summary["contents"]["errors"] == {"empty file": 1}
    assert summary["left_out"] == {"hidden and system files or folders": 1}
    records = stored(dataset_name)
    assert Counter((each.site, each.deployment) for each in records) == {("A", "A/cam1"): 5, ("B", "B"): 2}
    assert groups(records) == [[1, 9998, 9999], [2], [3], [7], [8]]
    assert all(each.boxes is None for each in records)
    assert sorted(tmp_path.rglob("*")) == before
    sample = fo.load_dataset(dataset_name).first()
    assert (sample.metadata.width, sample.captured_at) == (64, at(0))
    assert sample.dataset.has_saved_view("sequences")
    known = store.DEPLOYMENTS.read(sample.dataset)["A/cam1"]
    assert (known.start, known.end, known.inferred) == (at(0), at(181), True)
    assert cli("import", tmp_path, "--dataset", dataset_name, "--json")["known"] == 7
    assert stored(dataset_name) == records


def test_next_months_card_adds_only_what_is_new_and_joins_sequences(tmp_path, dataset_name):
    card(tmp_path / "A/100MEDIA", [at(0), at(100), at(5000)])
    wildfo.import_source(tmp_path, dataset_name)
    card(tmp_path / "A/101MEDIA", [at(50), at(5060), at(days=30)], first=4)
    result = wildfo.import_source(tmp_path / "A", dataset_name)
    assert (result.added, result.known, result.deployments) == (3, 3, 1)
    assert groups(stored(dataset_name)) == [[1, 2, 4], [3, 5], [6]]


@pytest.mark.parametrize(("later", "deployments"), [(at(days=30), ["SD"] * 4), (at(10), ["SD"] * 2 + ["SD (2)"] * 2)])
def test_two_cards_at_one_mount_point(tmp_path, dataset_name, later, deployments):
    mount = tmp_path / "SD"
    card(mount / "DCIM/100MEDIA", [at(0), at(20)])
    wildfo.import_source(mount, dataset_name)
    mount.rename(tmp_path / "first")
    card(mount / "DCIM/100MEDIA", [later, later])
    result = wildfo.import_source(mount, dataset_name)
    assert (result.added, result.replaced, result.sequences) == (2, 2, 2)
    assert [each.deployment for each in stored(dataset_name)] == deployments
    assert [bool(each.media_error) for each in stored(dataset_name)] == [True, True, False, False]
    assert wildfo.import_source(mount, dataset_name).replaced == 0

    mount.rename(tmp_path / "second")
    (tmp_path / "first").rename(mount)
    assert wildfo.import_source(mount, dataset_name).added == 0
    assert [bool(each.media_error) for each in stored(dataset_name)] == [False, False, True, True]
    assert wildfo.import_source(tmp_path / "second", dataset_name).moved == 2
    assert [(each.media_error, each.deployment) for each in stored(dataset_name)] == [
        (None, each) for each in deployments
    ]


def test_a_card_can_be_named(tmp_path, dataset_name):
    card(tmp_path / "DCIM/100MEDIA", [at(0)])
    for options in ({}, {"site": "Taï"}, {"site": "Taï"}):
        result = wildfo.import_source(tmp_path, dataset_name, **options)
    assert [(each.site, each.deployment) for each in stored(dataset_name)] == [("Taï", "Taï")]
    assert result.deployments == 1


def test_moves_keep_their_samples_and_copies_get_their_own(tmp_path, dataset_name):
    first, second = card(tmp_path / "old/A", [at(0), at(500)])
    (tmp_path / "old/B").mkdir()
    shutil.copy(first, tmp_path / "old/B")
    wildfo.import_source(tmp_path / "old", dataset_name)
    before = [(each.id, each.relative_path) for each in stored(dataset_name)]
    assert len(before) == 3
    (tmp_path / "old").rename(tmp_path / "new")
    assert wildfo.import_source(tmp_path / "new", dataset_name).moved == 3
    assert [(each.id, each.relative_path) for each in stored(dataset_name)] == before
    assert all(each.filepath.startswith(str(tmp_path / "new")) for each in stored(dataset_name))
    shutil.copy(tmp_path / "new/A" / second.name, tmp_path / "new/B")
    assert wildfo.import_source(tmp_path / "new", dataset_name).added == 1


def test_files_that_swap_names_keep_their_samples(tmp_path, dataset_name):
    first, second = card(tmp_path, [at(0), at(500)])
    wildfo.import_source(tmp_path, dataset_name)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    wildfo.import_source(tmp_path, dataset_name)
    assert [(each.filepath, each.media_error) for each in stored(dataset_name)] == [
        (str(second), None),
        (str(first), None),
    ]


def test_a_file_that_was_cut_short_is_mended_by_copying_it_again(tmp_path, dataset_name):
    path = card(tmp_path, [at(0), at(1)])[0]
    whole = path.read_bytes()
    path.write_bytes(whole[:-500])
    assert wildfo.import_source(tmp_path, dataset_name).contents.unusable == [(str(path), "truncated file")]
    path.write_bytes(whole)
    wildfo.import_source(tmp_path, dataset_name)
    assert [each.media_error for each in stored(dataset_name)] == [None, None]


def test_species_folders(tmp_path, dataset_name):
    for number, name in enumerate(["=SUM(A1)", "a.b", "$x", "Empty"]):
        photo(tmp_path / "$a.b" / name / "1.jpg", at(number))
    wildfo.import_source(tmp_path, dataset_name)
    result = wildfo.import_source(tmp_path, dataset_name, layout="site/species")
    assert (result.labelled, result.deployments, result.sequences) == (4, 1, 1)
    labels = [(each.boxes, each.species and each.species[0].label) for each in stored(dataset_name)]
    assert labels == [(None, "$x"), (None, "=SUM(A1)"), ([], None), (None, "a.b")]


def test_sources_with_nothing_usable(tmp_path, cli, dataset_name):
    (tmp_path / "notes.doc").touch()
    assert "holds no images" in cli("import", tmp_path, "--dataset", dataset_name, status=1)
    assert "Recipes: african-wildlife" in cli("import", tmp_path / "absent", "--dataset", dataset_name, status=2)
    assert "--format" in cli("import", tmp_path / "notes.doc", "--dataset", dataset_name, status=1)
    assert not fo.dataset_exists(dataset_name)
    (tmp_path / "a.jpg").touch()
    assert "empty file: 1" in cli("import", tmp_path, "--dataset", dataset_name, status=1)


def test_a_second_import_at_once_is_refused(tmp_path, dataset_name):
    card(tmp_path, [at(0)])
    with store.exclusive(dataset_name, ACTIVITY), pytest.raises(WildfoError, match="already importing"):
        wildfo.import_source(tmp_path, dataset_name)


KILLED_AFTER_ONE_BATCH = """
import os, sys, wildfo
from wildfo import store
insert = store.insert
store.insert = lambda dataset, records: (insert(dataset, records[:7]), os._exit(9))
wildfo.import_source(*sys.argv[1:])
"""


def test_a_killed_import_resumes_to_the_same_result(tmp_path, dataset_name):
    card(tmp_path / "SD", [at(40 * (number * 7 % 30)) for number in range(20)])
    command = [sys.executable, "-c", KILLED_AFTER_ONE_BATCH, tmp_path / "SD", dataset_name]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ, check=False).returncode == 9
    assert wildfo.import_source(tmp_path / "SD", dataset_name).added == 13
    wildfo.import_source(tmp_path / "SD", f"{dataset_name}-whole")
    resumed, whole = (
        sorted((each.filepath, each.sequence) for each in stored(dataset_name + end)) for end in ("", "-whole")
    )
    assert resumed == whole


def test_a_stock_dataset_gains_what_it_lacks(tmp_path, dataset_name):
    dataset = fo.Dataset(dataset_name)
    dataset.add_sample(fo.Sample(str(card(tmp_path / "A", [at(0)])[0]), tags=["mine"]))
    assert wildfo.import_source(tmp_path, dataset).added == 0
    assert [(each.tags, each.site, each.width, each.captured_at) for each in stored(dataset_name)] == [
        (["mine"], "A", 64, at(0))
    ]


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ("peru-cards", {}, {"samples": 30, "deployments": 2, "sequences": 10}),
        ("mixed-cameras", {}, {"samples": 8, "errors": {}}),
        ("odd-jpegs", {}, {"samples": 6, "errors": {"truncated file": 1}}),
        ("african-wildlife", {}, {"splits": {"train": 1052, "val": 225, "test": 227}, "boxes": 2685, "sites": 0}),
        ("voc", {}, {"boxed": 12, "errors": {}}),
        (
            "camtrapr/sample_images_species_dir",
            {"layout": "site/species"},
            {"with_species": 69, "frames": 1, "sites": 3},
        ),
        ("camtrap-dp", {}, {"samples": 423, "deployments": 4, "boxes": 0, "errors": {"missing file": 413}}),
        ("formats/coco-camera-traps/cis_val_annotations.json", {}, {"samples": 3484, "sites": 10, "sequences": 1421}),
        ("formats/wildlife-insights", {}, {"format": "wildlife-insights", "deployments": 19}),
        ("videos/containers", {"frames": "rate", "frame_rate": 0.1}, {"clips": 19, "errors": {}}),
    ],
)
def test_real_sets(shared, dataset_name, source, options, expected):
    summary = wildfo.import_source(shared / "data" / source, dataset_name, **options).as_json()
    summary |= summary["contents"]
    assert {name: summary[name] for name in expected} == expected


def test_a_file_elsewhere_is_not_a_stock_samples(tmp_path, dataset_name):
    fo.Dataset(dataset_name).add_sample(fo.Sample(str(card(tmp_path / "A", [at(0)])[0])))
    card(tmp_path / "B", [at(0)])
    assert wildfo.import_source(tmp_path / "B", dataset_name).added == 1


def test_a_pulled_card_stops_the_import_and_leaves_no_absent_images(tmp_path, dataset_name, monkeypatch):
    card(tmp_path / "SD/DCIM/100MEDIA", [at(0), at(1)])

    def pulled(paths):
        (tmp_path / "SD").rename(tmp_path / "out")
        return read_headers(paths)

    with monkeypatch.context() as patch, pytest.raises(WildfoError, match="has gone during the import"):
        patch.setattr("wildfo.workflows.intake.read_headers", pulled)
        wildfo.import_source(tmp_path / "SD", dataset_name)
    assert stored(dataset_name) == []
    (tmp_path / "out").rename(tmp_path / "SD")
    assert wildfo.import_source(tmp_path / "SD", dataset_name).added == 2
