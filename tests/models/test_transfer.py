import itertools

import pytest
import torch

from wildfo.models.fitting import starting_network
from wildfo.models.network import layer_maps, size_of
from wildfo.models.transfer import imitate
from wildfo.models.variants import VARIANTS

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(("source", "target"), [("yolov8n", "yolov8n+bifpn+mhsa"), ("aps", "aps"), ("yolov10n", None)])
def test_a_network_that_can_equal_its_source_does(lively, source, target):
    old = lively(source)
    new, _ = starting_network(VARIANTS.get(target), old, old.names)
    torch.testing.assert_close(new.eval()(IMAGES)[0], old(IMAGES)[0], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("source", "target", "moved"),
    [
        ("yolov8n", "wildasm", {9: 9, 12: 13, 15: 16, 16: 23, 18: 25, 19: 26, 21: 28}),
        ("yolo11n", "yolo11n-asm", {10: 10, 13: 14, 16: 17, 17: 24, 19: 26, 20: 27, 22: 29}),
        ("yolo12n", "yolo12n-asm", {8: 8, 11: 12, 14: 15, 15: 22, 17: 24, 18: 25, 20: 27}),
    ],
)
def test_shifted_layers_get_their_weights(lively, source, target, moved):
    old = lively(source)
    new, _ = starting_network(VARIANTS[target], old, old.names)
    for before, after in moved.items():
        assert torch.equal([*old.model[before].parameters()][-1], [*new.model[after].parameters()][-1])
    assert torch.equal(old.model[-1].cv2[0][0].conv.weight, new.model[-1].cv2[1][0].conv.weight)


def test_classes_keep_their_scores_by_name(lively):
    old = lively("yolo11n")
    new, _ = starting_network(None, old, {0: "Fox", 1: "lynx", 2: "boar"})
    torch.testing.assert_close(new.eval()(IMAGES)[0][:, [4, 6]], old(IMAGES)[0][:, [7, 4]])


def test_a_source_with_80_classes_leaves_the_counts_alone(lively):
    new, _ = starting_network(VARIANTS["aps"], lively("yolo11n", [f"c{i}" for i in range(80)]), dict(enumerate("abcd")))
    assert size_of(new).params == 2_084_570


def test_a_trained_attention_keeps_its_form(lively):
    for residual in (False, True):
        old = lively("wildasm-narrow", residual=residual)
        assert starting_network(VARIANTS["wildasm-narrow"], old, old.names)[0].model[10].residual is residual


def test_imitation_trains_only_the_new_layers_towards_the_old(lively):
    old = lively("yolo11n")
    new, filled = starting_network(VARIANTS["yolo11n+slimneck"], old, old.names)

    def error():
        return (layer_maps(new.train(), IMAGES)[16] - layer_maps(old, IMAGES)[16]).square().mean().item()

    before = error()
    imitate(old, new, filled, itertools.repeat(IMAGES), 30)
    assert error() < 0.6 * before
    assert torch.equal(new.model[4].cv1.conv.weight, old.model[4].cv1.conv.weight)
    assert all(parameter.requires_grad for parameter in new.parameters())
