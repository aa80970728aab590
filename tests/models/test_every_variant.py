"""Each variant trains a step, is reloaded by another process, and gives torch's boxes through the fast path."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg

from wildfo.inference import loading
from wildfo.inference.accelerated import TorchDetector
from wildfo.inference.conversion import load_fused
from wildfo.inference.registry import resolve
from wildfo.models.checkpoints import NOTES, save_network
from wildfo.models.fitting import fit
from wildfo.models.layout import compose
from wildfo.models.network import build_network
from wildfo.models.recipes import find_recipe
from wildfo.models.variants import VARIANTS

# The trainer and the conversion take seconds a network, so by default they get a few that hold every block of wildfo's
# and every kind of head between them. WILDFO_ALL_VARIANTS=1 gives them all.
THOROUGH = tuple(VARIANTS) if os.environ.get("WILDFO_ALL_VARIANTS") else ("wildasm-narrow", "aps-narrow", "yolov10n")

RELOAD = """
import json, sys, torch
import ultralytics  # before wildfo, so that its switch for safe loading comes too late
from wildfo.models.checkpoints import load_network, notes_of
networks = map(load_network, sys.argv[1:])
print(json.dumps({notes_of(n)["variant"]: n(torch.rand(1, 3, 64, 96))[0].isfinite().all().item() for n in networks}))
"""


def stepped(variant, path):
    """One step on Ultralytics' loss, without the trainer around it."""
    network = build_network({**compose(variant), NOTES: {"variant": variant.name}}, 1)
    network.args, optimizer = get_cfg(), torch.optim.SGD(network.parameters(), 1e-4)
    labels = {"batch_idx": torch.zeros(1), "cls": torch.zeros(1, 1), "bboxes": torch.full((1, 4), 0.5)}
    network({"img": torch.rand(2, 3, 64, 64), **labels})[0].sum().backward()
    assert all(each.grad.isfinite().all() for each in network.parameters() if each.requires_grad)
    optimizer.step()
    network.args = {"imgsz": 64}
    save_network(network, path)
    return path


def test_each_trains_a_step_and_reloads_in_a_fresh_process(tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / kind / "train").mkdir(parents=True)
    for name in "ab":
        cv2.imwrite(
            str(tmp_path / f"images/train/{name}.jpg"), np.random.default_rng(0).integers(0, 255, (48, 64, 3), "u1")
        )
        (tmp_path / f"labels/train/{name}.txt").write_text("0 0.5 0.5 0.6 0.6\n")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: images/train\nnames: {0: fox}\n")
    recipe = find_recipe("quick", epochs=1, imgsz=64, batch=2)

    paths = [
        fit(tmp_path / "data.yaml", tmp_path / name, variant, None, recipe, {"variant": name}, device="cpu")
        if name in THOROUGH
        else stepped(variant, tmp_path / f"{name}.pt")
        for name, variant in VARIANTS.items()
    ]
    output = subprocess.run([sys.executable, "-c", RELOAD, *paths], capture_output=True, text=True, check=True).stdout
    assert json.loads(output.splitlines()[-1]) == dict.fromkeys(VARIANTS, True)


@pytest.mark.parametrize("name", THOROUGH)
def test_the_fast_path_gives_torchs_boxes(name, lively, tmp_path):
    network = lively(name)
    for branch in network.model[-1].cv3:
        torch.nn.init.constant_(branch[-1].bias, -2.0)
    save_network(network, tmp_path / "model.pt")
    setup = loading.set_up(resolve(tmp_path / "model.pt"), size=160, device="cpu", precision="fp32")
    fast, plain = loading.load(setup, 1), TorchDetector(*load_fused(tmp_path / "model.pt"), 160, "fp32", ("cpu",))

    assert setup.backend == "openvino"
    for shape in ((90, 160, 3), (160, 50, 3)):
        image = np.random.default_rng(0).integers(0, 255, shape, "u1")
        (actual,), (expected,) = fast([image]), plain([image])
        assert len(actual) == len(expected) > 0
        assert np.abs(expected[:10, None] - actual).max(2).min(1).max() < 1e-3
