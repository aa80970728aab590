import sys
import types
from pathlib import Path

import pytest
import torch
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.nn.tasks import ClassificationModel

from wildfo import WildfoError
from wildfo.inference.registry import DEMO_MODELS, resolve
from wildfo.models.checkpoints import load_network, load_starting_network, notes_of, save_network, trained_on


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_code_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr("ultralytics.nn.tasks.SAFE_LOAD", False)  # as when Ultralytics was imported before wildfo
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "model.pt")
    with pytest.raises(WildfoError, match="does not load"):
        load_network(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_an_old_yolov5_file_names_the_way_out(tmp_path, monkeypatch):
    old = type("Model", (torch.nn.Module,), {"__module__": "models.yolo"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "models", types.ModuleType("models"))
        patch.setitem(sys.modules, "models.yolo", types.SimpleNamespace(Model=old))
        torch.save({"model": old()}, tmp_path / "md_v5a.pt")
    with pytest.raises(WildfoError, match=r"MegaDetector v5.*sorrel"):
        load_network(tmp_path / "md_v5a.pt")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no checkpoint at"),
        (lambda path: path.write_bytes(b""), "not a whole"),
        (lambda path: path.write_text("<html>Not found</html>"), "not a whole"),
        (lambda path: torch.save({"weight": torch.ones(2)}, path), "no Ultralytics network"),
        (lambda path: torch.save([1, 2], path), "not an Ultralytics checkpoint"),
        (lambda path: torch.save({"model": ClassificationModel("yolo11n-cls.yaml", verbose=False)}, path), "classify"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, write, message):
    write(tmp_path / "yolo11n.pt")
    with pytest.raises(WildfoError, match=message):
        load_network(tmp_path / "yolo11n.pt")


def test_a_fused_checkpoint_loads_but_does_not_train(tmp_path, lively):
    save_network(lively("aps-narrow").fuse(verbose=False), tmp_path / "fused.pt")
    assert trained_on(tmp_path / "fused.pt") is None
    with pytest.raises(WildfoError, match="fused"):
        load_starting_network(tmp_path / "fused.pt")


def test_a_stock_trainer_cannot_rebuild_another_network_by_mistake(lively):
    trainer = types.SimpleNamespace(data={"nc": 4, "channels": 3}, set_model_names_for_load=lambda model: model)
    with pytest.raises(KeyError):
        DetectionTrainer.get_model(trainer, lively("wildasm-narrow").yaml, verbose=False)


def test_the_demo_checkpoints_still_load():
    """Between them they pickle every block, so this fails if a class is moved or an attribute renamed."""
    paths = [resolve(name).path for name in DEMO_MODELS]
    networks = list(map(load_network, paths))
    assert [notes_of(network)["variant"] for network in networks] == ["wildasm-narrow", "aps-narrow"]
    assert all(network(torch.zeros(1, 3, 64, 96))[0].isfinite().all() for network in networks)
    assert sum(path.stat().st_size for path in paths) < 6e6
    assert {name for path in paths for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)} == set()
