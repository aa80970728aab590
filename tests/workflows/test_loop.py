"""The README's commands, and the management of runs."""

import hashlib
import shutil
import zipfile
from pathlib import Path

import fiftyone as fo
import pytest

import wildfo
from wildfo import UsageError, store
from wildfo.demo.survey import ROCK_SITE, write_training_set
from wildfo.inference import registry


@pytest.fixture(scope="module")
def demo(database):
    return wildfo.run_demo()


@pytest.fixture
def stand_in(mirror, tmp_path, monkeypatch):
    """A demo detector, offered by the mirror as the default model."""
    url = registry.registry()[registry.DEFAULT_MODEL].url
    weights = Path(shutil.copy(registry.resolve("demo-aps").path, mirror / url.rpartition("/")[2]))
    digest = hashlib.md5(weights.read_bytes()).hexdigest()
    (tmp_path / "models.yaml").write_text(f"{registry.DEFAULT_MODEL}: {{url: '{url}', hash: 'md5:{digest}'}}")
    monkeypatch.setenv("WILDFO_REGISTRY", str(tmp_path / "models.yaml"))


def test_the_demo_compares_mines_and_finds_the_rock(demo):
    assert "synthetic" in str(demo)
    assert all(0.6 < run.map50 < 1 for run in demo.comparison.runs.values()) and len(demo.comparison.runs) == 2
    dataset = fo.load_dataset(demo.dataset)
    assert dataset.persistent and len(dataset.load_saved_view(demo.view)) == len(demo.mining.picks) > 10
    assert wildfo.find_repeats(dataset, run="wildasm").groups[0].deployment == ROCK_SITE
    assert sum(path.stat().st_size for path in Path(wildfo.__file__).parent.glob("demo/*.pt")) <= 6_000_000


def test_repeating_the_demo_adds_nothing_and_keeps_labels(demo, cli):
    sample = fo.load_dataset(demo.dataset).exists("ground_truth", False).first()
    sample.ground_truth = fo.Detections()
    sample.save()
    assert cli("demo", "--json")["images"] == demo.images
    sample.reload()
    assert sample.ground_truth.detections == []


def test_run_on_a_card(stand_in, survey, dataset_name, cli):
    card = Path(survey.records[0].filepath).parents[1]
    result = cli("run", card, "--dataset", dataset_name, "--json")
    assert result["predict"]["runs"]["sorrel"]["processed"] == result["import"]["added"] > 20
    assert result["count"]["counts"]["not labelled"] == result["import"]["added"]
    assert result["mine"]["purpose"] == "unlabelled" and not result["skipped"]
    assert len(fo.load_dataset(dataset_name).load_saved_view(result["view"])) > 10


def test_run_on_a_recipe(stand_in, mirror, tmp_path, dataset_name, cli):
    folder = write_training_set(tmp_path / "set", 30, 0).parent
    shutil.copytree(folder / "images/val", folder / "images/test")
    shutil.copytree(folder / "labels/val", folder / "labels/test")
    with zipfile.ZipFile(mirror / "african-wildlife.zip", "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    result = cli("run", "african-wildlife", "--dataset", dataset_name, "--json")
    assert result["evaluate"]["runs"]["sorrel"]["map50"] > 0.5
    assert not result["skipped"]


def test_a_mistyped_model_fails_before_the_import(survey, dataset_name, cli):
    cli("run", survey.records[0].source_root, "--dataset", dataset_name, "--model", "sorel", status=2)
    assert not fo.dataset_exists(dataset_name)


def test_runs_are_renamed_and_deleted_whole(demo, dataset_name, cli):
    dataset = fo.load_dataset(demo.dataset).clone(dataset_name)
    boxes, schema = dataset.count("wildasm.detections"), set(dataset.get_field_schema())
    with pytest.raises(UsageError, match="already has a field"):
        wildfo.rename_run(dataset, "wildasm", "aps")

    assert list(cli("rename-run", dataset_name, "wildasm", "new", "--json")["runs"]) == ["new", "aps"]
    dataset.reload()
    assert dataset.count("new.detections") == boxes
    assert set(dataset.get_field_schema()) == {name.replace("wildasm", "new") for name in schema}
    assert sorted(dataset.list_evaluations()) == ["eval_aps", "eval_new"]

    cli("delete-run", dataset_name, "new", status=1)
    assert list(cli("delete-run", dataset_name, "new", "--yes", "--json")["runs"]) == ["aps"]
    dataset.reload()
    assert set(dataset.get_field_schema()) == {name for name in schema if "wildasm" not in name}
    assert list(store.RUNS.read(dataset)) == ["aps"]
    for view in dataset.list_saved_views():
        assert "new." not in str(dataset.load_saved_view(view)._serialize())


def test_info_counts_each_state(demo, cli):
    dataset = fo.load_dataset(demo.dataset)
    assert demo.dataset in cli("info", "--json")["datasets"]
    found = cli("info", demo.dataset, "--json")
    counts = found["counts"]
    assert counts["boxed"] + counts["confirmed blank"] + counts["not labelled"] == len(dataset)
    assert counts["not labelled"] == len(dataset.exists("ground_truth", False)) > 0
    assert found["classes"]["ground_truth"]["fox"] == len(dataset.match({"ground_truth.detections.label": "fox"}))
    assert "no dataset named" in cli("info", "nowhere", status=1)


def test_doctor_notices_two_opencvs(database, cli, monkeypatch):
    assert all(check["ok"] for check in cli("doctor", "--json")["checks"])
    builds = {"cv2": ["opencv-python", "opencv-python-headless"]}
    monkeypatch.setattr("wildfo.workflows.doctor.packages_distributions", lambda: builds)
    assert "pip uninstall opencv-python opencv-python-headless" in cli("doctor", status=1)


def test_african_wildlife_scores_as_ultralytics_predict_does(shared, dataset_name, cli):
    cli("import", shared / "data/african-wildlife", "--dataset", dataset_name)
    cli("predict", dataset_name, "--model", f"net={shared}/weights/yolo11n-african-wildlife.pt", "--tag", "test")
    figures = cli("evaluate", dataset_name, "--tag", "test", "--json")["runs"]["net"]
    assert figures["map50"] >= 0.917 - 0.005
    assert figures["precision"] == pytest.approx(0.83, abs=0.02)
