import numpy as np
import pytest

from wildfo import UsageError
from wildfo.media.decode import read_image
from wildfo.models.checkpoints import load_network
from wildfo.models.gradcam import GradCam

IMAGE = np.random.default_rng(0).integers(0, 255, (100, 240, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "layer"), [("wildasm-narrow", "mhsa"), ("aps-narrow", "b10"), ("yolov10n", None), ("yolov9t", None)]
)
def test_a_map_has_the_images_shape_without_padding(lively, name, layer):
    heat = GradCam(lively(name), 192, 0.25, None, layer)(IMAGE)
    assert (heat.shape, heat.dtype) == ((67, 160), np.uint8)


def test_the_heat_lies_on_real_animals(shared):
    cam = GradCam(load_network(shared / "weights/yolo11n-african-wildlife.pt"), 320, 0.25, None, None)
    hits = []
    for label in sorted((shared / "data/african-wildlife/valid/labels").iterdir())[::15]:
        heat = cam(read_image(next(label.parents[1].glob(f"images/{label.stem}.*"))))
        boxes = np.loadtxt(label, ndmin=2)[:, 1:]
        peak = (np.array(np.unravel_index(heat.argmax(), heat.shape)) / heat.shape)[::-1]
        hits.append((np.abs(boxes[:, :2] - peak) < boxes[:, 2:] / 2).all(1).any())
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize(("label", "layer", "known"), [("lynx", None, "boar, crane"), (None, "mhsa", "b9, b10, td4")])
def test_an_unknown_class_or_layer_lists_the_known(lively, label, layer, known):
    with pytest.raises(UsageError, match=known):
        GradCam(lively("aps-narrow"), 96, 0.25, label, layer)
