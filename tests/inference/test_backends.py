"""The fast paths against Ultralytics' own predict, and against each other."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional
from ultralytics import RTDETR, YOLO

from wildfo import UsageError
from wildfo.boxes import iou
from wildfo.inference import loading, registry
from wildfo.inference.accelerated import DeviceDecoder
from wildfo.inference.box_branch import BoxBranch
from wildfo.media.decode import decode, read_image
from wildfo.models.checkpoints import load_network


def reference(model, image, **options):
    boxes = model.predict(image, conf=0.01, verbose=False, device="cpu", **options)[0].boxes
    corners = boxes.xyxyn.numpy().clip(0, 1)
    rows = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2], boxes.conf, boxes.cls])
    return rows[(rows[:, 2:4] > 0).all(1)]


def assert_same(found, expected):
    assert len(found) == len(expected)
    if len(found):
        distance = np.abs(found[:, None] - expected).max(2)
        assert max(distance.min(0).max(), distance.min(1).max()) < 1e-3


def both_backends(path, **options):
    setup = loading.set_up(registry.resolve(path), device="cpu", precision="fp32", **options)
    assert setup.backend == "openvino"
    return loading.load(setup), loading.load(replace(setup, backend="torch"))


@pytest.fixture(scope="module")
def frames(survey):
    """Frames with animals: as taken, upright and as a panorama."""
    busy = [read_image(record.filepath) for record in survey.records if record.boxes][:60:20]
    return [busy[0], np.ascontiguousarray(busy[1][:, 210:750]), np.ascontiguousarray(busy[2][270:])]


@pytest.mark.parametrize("model", registry.DEMO_MODELS)
def test_both_backends_give_ultralytics_boxes(model, frames):
    path = registry.resolve(model).path
    expected = [reference(YOLO(path), frame) for frame in frames]
    assert sum(map(len, expected)) >= 3
    for detector in both_backends(path):
        for found, wanted in zip(detector(frames), expected, strict=True):
            assert_same(found, wanted)


@pytest.mark.parametrize("name", ["yolo11n", "yolov8n"])
def test_stock_detectors_on_real_photos(shared, name):
    path = shared / f"weights/{name}-african-wildlife.pt"
    photos = [cv2.imread(str(each)) for each in sorted((shared / "data/african-wildlife/test/images").iterdir())[::60]]
    exact, _ = both_backends(path)
    default = loading.load(loading.set_up(registry.resolve(path), device="cpu"))
    for photo, found, rounded in zip(photos, exact(photos), default(photos), strict=True):
        assert_same(found, reference(YOLO(path), photo))
        assert iou(rounded[:, :4], found[0, :4]).max() > 0.95


NOISE = np.random.default_rng(0).integers(0, 255, (128, 160, 3), np.uint8)


def untrained(model, path):
    """A checkpoint with random weights whose outputs vary: fresh BatchNorm statistics would flatten them."""
    network = model.model
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
        else:
            layer.training = False
    with torch.no_grad():
        network(torch.from_numpy(NOISE).flip(2).permute(2, 0, 1)[None] / 255)
    torch.save({"model": network.eval(), "train_args": {"imgsz": 160}}, path)
    return path


@pytest.mark.parametrize("name", ["yolov10n", "yolo26n"])
def test_a_head_without_nms(name, tmp_path):
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    head = model.model.model[-1]
    for branch in head.one2one_cv3:
        branch[-1].bias.data[:] = -5.6
    head.cv2 = head.cv3 = None
    path = untrained(model, tmp_path / "free.pt")
    expected = reference(YOLO(path), NOISE)
    assert len(expected) > 5
    for detector in both_backends(path):
        assert_same(detector([NOISE])[0], expected)


def test_rtdetr_runs_through_torch(tmp_path):
    torch.manual_seed(0)
    path = untrained(RTDETR("yolov8n-rtdetr.yaml"), tmp_path / "rtdetr.pt")
    setup = loading.set_up(registry.resolve(path), device="cpu")
    expected = reference(RTDETR(path), NOISE)
    assert setup.backend == "torch" and len(expected) > 5
    assert_same(loading.load(setup)([NOISE])[0], expected)


def test_the_sparse_box_branch_equals_the_dense_one_at_every_cell():
    weights = registry.resolve("demo-aps")
    head = load_network(weights.path).model[-1]
    features = torch.randn(1, head.cv2[0][0].conv.in_channels, 5, 7, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), np.load(loading.converted(weights) / loading.BOXES) as stored:
        bins = functional.softmax(head.cv2[0](features).reshape(4, head.reg_max, -1), 1)
        distances = torch.einsum("sbc,b->cs", bins, torch.arange(head.reg_max).float()).numpy()
        branch = BoxBranch(stored, 0, 8)
    for cell in range(35):
        (corners,) = branch(features[0].permute(1, 2, 0).numpy(), np.array([cell]))
        centre = np.array([cell % 7, cell // 7] * 2) + 0.5
        assert corners == pytest.approx((centre + distances[cell] * [-1, -1, 1, 1]) * 8, abs=0.01)


def test_the_device_decoder_agrees_with_the_cpus(survey):
    """Run on the CPU device here: the same torchvision call uses nvJPEG on a GPU."""
    from io import BytesIO
    from pathlib import Path

    from PIL import Image

    plain = Path(survey.records[0].filepath).read_bytes()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(BytesIO(plain)).save(rotated := BytesIO(), "JPEG", exif=exif)
    pixels, left = DeviceDecoder("cpu")([plain, rotated.getvalue()], 320)
    assert left is None
    assert np.abs(pixels.astype(int) - decode(plain, 320)).mean() < 1.5


@pytest.mark.parametrize("options", [{"device": "cuda:99"}, {"precision": "fp8"}, {"size": 100_000}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(UsageError):
        loading.set_up(registry.resolve("demo-aps"), **options)
