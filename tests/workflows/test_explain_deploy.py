import shutil

import numpy as np
import pytest
from ultralytics import YOLO

import wildfo
from wildfo import WildfoError
from wildfo.demo.survey import write_training_set
from wildfo.inference.registry import resolve
from wildfo.models import deployment


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_training_set(tmp_path_factory.mktemp("painted") / "set", 14, seed=5).parent


@pytest.fixture
def dataset(painted, dataset_name, tmp_path):
    import fiftyone as fo

    wildfo.import_source(shutil.copytree(painted, tmp_path / "set"), dataset=dataset_name)
    wildfo.predict(dataset_name, {"aps": shutil.copy(resolve("demo-aps").path, tmp_path / "model.pt")})
    return fo.load_dataset(dataset_name)


def test_heatmaps_are_fiftyones_and_peak_on_the_animals(dataset, cli):
    assert cli("explain", dataset.name, "--tag", "val", "--json")["runs"]["aps"]["made"] == 2
    result = wildfo.explain(dataset, "aps").runs["aps"]
    assert (result.field, result.made, result.done_before) == ("aps_heatmap", 12, 2)

    hits = []
    for sample in dataset.match({"ground_truth.detections.0": {"$exists": True}}):
        heat = sample.aps_heatmap.map
        assert (heat.shape, sample.aps_heatmap.range) == ((120, 160), [0, 255])
        y, x = np.divide(np.unravel_index(heat.argmax(), heat.shape), heat.shape)
        boxes = [box.bounding_box for box in sample.ground_truth.detections]
        hits.append(any(left <= x <= left + w and top <= y <= top + h for left, top, w, h in boxes))
    assert np.mean(hits) > 0.8

    result = wildfo.explain(dataset, tag="val", label="Fox").runs["aps"]
    assert (result.made, result.cleared, dataset.exists("aps_heatmap").count()) == (2, 14, 2)


def test_a_moved_checkpoint_and_a_lost_image(dataset, tmp_path, cli):
    (tmp_path / "model.pt").unlink()
    next((tmp_path / "set/images/val").iterdir()).unlink()
    assert "--model" in cli("explain", dataset.name, status=1)
    assert "not the checkpoint that made aps" in cli("explain", dataset.name, "--model", "demo-wildasm", status=1)
    result = wildfo.explain(dataset, tag="val", model="demo-aps").runs["aps"]
    assert (result.made, result.failures) == (1, {"missing file": 1})


@pytest.mark.parametrize(("model", "options"), [("demo-aps", ["--dynamic"]), ("demo-wildasm", ["--height", 256])])
def test_ultralytics_gets_the_checkpoints_boxes_from_both_files(model, options, painted, tmp_path, cli):
    result = cli("deploy", model, tmp_path / "out", *options, "--json")
    image = max(
        (painted / "images/train").iterdir(), key=lambda p: (painted / f"labels/train/{p.stem}.txt").stat().st_size
    )
    expected = YOLO(resolve(model).path)(image, conf=0.5, verbose=False)[0]

    assert set(result["formats"]) == {"onnx", "openvino"}
    assert len(expected.boxes)
    for name, tolerance in (("onnx", 0.05), ("openvino", 2)):  # OpenVINO picks bfloat16 where the CPU has it
        actual = YOLO(result["formats"][name]["path"])(image, imgsz=(256, 320), conf=0.5, verbose=False)[0]
        assert actual.names == expected.names
        gaps = (actual.boxes.data[:, None] - expected.boxes.data).abs().amax(2).amin(0)
        assert gaps.max() < tolerance


def test_a_file_that_differs_is_not_left_behind(tmp_path, monkeypatch):
    real = deployment.exportable

    def faulty(*arguments):
        network = real(*arguments)
        network.model[-1].cv3[0][-1].bias += 1
        return network

    monkeypatch.setattr(deployment, "exportable", faulty)
    with pytest.raises(WildfoError, match="differs from the checkpoint"):
        wildfo.deploy("demo-wildasm", tmp_path / "out", formats="onnx")
    assert not list(tmp_path.iterdir())


def test_deploy_refuses_unknown_formats_and_full_folders(tmp_path, cli):
    (tmp_path / "notes.txt").touch()
    assert "onnx or openvino" in cli("deploy", "demo-aps", "--format", "tflite", status=2)
    assert "not an empty folder" in cli("deploy", "demo-aps", tmp_path, status=1)
