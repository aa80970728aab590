"""train, prune and ablate, with Ultralytics' own trainer on a few small synthetic frames."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ultralytics import YOLO
from ultralytics.utils.dist import generate_ddp_file

import wildfo
from wildfo import UsageError, WildfoError, progress
from wildfo.demo.survey import write_training_set
from wildfo.inference.registry import resolve
from wildfo.media.fingerprint import fingerprint
from wildfo.models import head, trainer
from wildfo.models.checkpoints import load_network, notes_of, trained_on
from wildfo.models.network import size_of
from wildfo.models.scoring import score
from wildfo.workflows.train import plan

SMALL = {"imgsz": 64, "batch": 6, "device": "cpu"}
OPTIONS = ("--imgsz", 64, "--batch", 6, "--epochs", 1, "--device", "cpu")


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Twelve frames to train on and four to score."""
    return write_training_set(tmp_path_factory.mktemp("painted") / "set", 16, seed=0).parent


@pytest.fixture
def folder(painted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(painted, tmp_path / "my photos"))


@pytest.fixture
def dataset(folder, dataset_name):
    import fiftyone as fo

    wildfo.import_source(folder, dataset=dataset_name)
    dataset = fo.load_dataset(dataset_name)
    dataset.set_values("site", ["=ridge" if "train" in tags else "creek" for tags in dataset.values("tags")])
    return dataset


def content(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def interrupted(step, after_batches):
    """Run a step until it has reported so many training batches."""
    seen = []

    def listen(stage, done, total):
        seen.extend([done] * stage.endswith("Training"))
        if len(seen) == after_batches:
            raise KeyboardInterrupt

    with progress.listening(listen), pytest.raises(KeyboardInterrupt):
        step()


def batches_of(step):
    seen = []
    with progress.listening(lambda stage, done, total: seen.extend([done] * stage.endswith("Training"))):
        return step(), seen


def test_a_users_folder_is_only_read_and_bad_files_are_counted(folder, cli):
    images = sorted((folder / "images/train").iterdir())
    images[0].write_bytes(images[0].read_bytes() + b"camera maker's trailer")
    images[1].write_bytes(images[1].read_bytes()[:900])
    shutil.copyfile(next((folder / "images/val").iterdir()), images[2])
    before = content(folder)

    result = cli("train", folder / "data.yaml", "--variant", "aps-narrow", *OPTIONS, "--json")

    assert content(folder) == before
    assert result["data"]["images"] == {"train": 10, "val": 4}
    assert sum(result["data"]["left_out"].values()) == 2
    assert result["weights"] == str(Path("runs/aps-narrow/weights/best.pt").resolve())
    assert not Path("runs/aps-narrow/staged").exists()
    seen = trained_on(result["weights"])["fingerprints"]
    assert len(seen) == 10
    assert fingerprint(before[images[0]], len(before[images[0]])) in seen


def test_a_view_is_exported_and_the_checkpoint_remembers_it(dataset):
    view = dataset.match_tags("train").limit(8)
    first = wildfo.train(view, weights="demo-wildasm", epochs=1, **SMALL)
    record = trained_on(first.weights)
    assert (record["dataset"], record["round"], record["sites"]) == (dataset.name, 1, ["=ridge"])
    assert set(record["fingerprints"]) == set(view.values("fingerprint"))
    assert (first.variant, first.data.images) == ("wildasm-narrow", {"train": 8, "val": 4})

    again, batches = batches_of(lambda: wildfo.train(view, weights="demo-wildasm", epochs=1, **SMALL))
    assert (again.weights, batches) == (first.weights, [])

    second = wildfo.train(dataset.match_tags("train").skip(8), weights=first.weights, epochs=1, **SMALL)
    record = trained_on(second.weights)
    assert (record["round"], len(record["fingerprints"])) == (2, 12)
    assert wildfo.predict(dataset, second.weights).runs["wildasm_tuned_tuned"].processed == 16


def test_an_interrupted_run_continues_with_its_augmentation(folder, monkeypatch):
    interrupted(lambda: wildfo.train(folder, variant="aps-narrow", recipe="aps", epochs=3, out="run", **SMALL), 3)
    with pytest.raises(WildfoError, match="differs in: recipe"):
        wildfo.train(folder, variant="aps-narrow", epochs=3, out="run", **SMALL)
    shutil.rmtree(folder)
    augmented, real = [], trainer.field_augment
    monkeypatch.setattr(trainer, "field_augment", lambda *given: augmented.append(1) or real(*given))

    result, batches = batches_of(lambda: wildfo.train(resume=True, out="run"))

    assert (batches, result.epochs) == ([3, 4, 5, 6], 3)
    assert len(augmented) == 12 * 4 + 12  # an epoch of mosaics and a plain one; none for val
    arguments = load_network(result.weights).args
    assert [arguments[key] for key in ("optimizer", "lr0", "weight_decay")] == ["SGD", 0.01, 0.005]


def test_the_script_for_ddp_workers_trains_our_network(folder, monkeypatch):
    def in_a_worker(self):
        subprocess.run([sys.executable, generate_ddp_file(self)], check=True, capture_output=True)

    monkeypatch.setattr(trainer.Trainer, "train", in_a_worker)
    network = load_network(wildfo.train(folder, weights="demo-aps", epochs=1, field_augment=True, **SMALL).weights)
    assert (network.model[13].type, notes_of(network)["field_augment"]) == ("VoVGSCSPC", True)


def test_scores_are_those_of_ultralytics_val(folder, monkeypatch):
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda name: None)  # which would download one
    (folder / "data.yaml").write_text(
        "train: images/val\nval: images/train\nnames: {0: boar, 1: crane, 2: deer, 3: fox}"
    )
    path = resolve("demo-aps").path
    theirs = YOLO(path).val(data=folder / "data.yaml", imgsz=160, plots=False, project=folder, verbose=False).box
    ours = score(load_network(path), folder / "data.yaml", "val", torch.device("cpu"), 160)
    assert 0.1 < ours.map50_95 < 0.9
    assert (ours.precision, ours.recall, ours.map50, ours.map50_95) == pytest.approx(theirs.mean_results(), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--variant", "wildsam"), 2, "no variant 'wildsam'"),
        (("--recipe", "fast"), 2, "standard, quick"),
        (("--epochs", 0), 2, "at least 1"),
        (("--weights", "lost.pt"), 2, "not a checkpoint"),
        (("--variant", "aps", "--weights", "demo-aps", "--out", "run"), 2, "another width than aps"),
        (("--device", "7"), 2, "Cannot use device"),
        (("--tag", "hard"), 2, "images of a dataset"),
        (("--out", "my photos"), 1, "not an empty folder"),
        (("--resume",), 1, "no unfinished training"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(folder, cli, arguments, status, message):
    before = content(folder.parent)
    assert message in cli("train", folder, *arguments, status=status)
    assert content(folder.parent) == before


def test_data_without_val_says_how_to_get_one(dataset, folder):
    dataset.untag_samples("val")
    for label in (folder / "labels/val").iterdir():
        label.write_text("")
    for data in (dataset, folder):
        with pytest.raises(WildfoError, match="wildfo split"):
            wildfo.train(data, out="run", **SMALL)
        assert not Path("run").exists()
    with pytest.raises(UsageError, match="does not exist"):
        wildfo.train("typo/data.yaml")


def test_pruned_widths_survive_resuming_training_and_export(folder):
    def prune():
        return wildfo.prune(folder, weights="demo-wildasm", remove=0.5, sparse_epochs=1, epochs=2, **SMALL)

    interrupted(prune, 5)  # in the second epoch of fine-tuning
    result, batches = batches_of(prune)

    assert batches == [3, 4]
    before, after = result.stages["before"], result.stages["pruned"]
    assert after.size.params < before.size.params
    assert after.latency_ms > 0
    assert result.strength > 0
    assert head.widths_of(load_network(result.weights).model[-1]) == result.widths
    assert "sparsity" not in notes_of(load_network(result.weights))
    tuned = load_network(wildfo.train(folder, weights=result.weights, epochs=1, **SMALL).weights)
    assert size_of(tuned) == after.size
    assert wildfo.deploy(result.weights, formats="onnx").formats["onnx"].agreement.box_pixels < 0.1


def test_the_penalty_silences_channels_and_leaves_the_rest_of_the_network(folder, monkeypatch):
    monkeypatch.setattr("wildfo.workflows.prune.milliseconds", lambda *_: 1.0)
    options = {"strength": 60, "remove": 0, "sparse_epochs": 2, "epochs": 1, "control": True}
    result = wildfo.prune(folder, weights="demo-aps", out="run", **options, **SMALL)
    assert result.dead_channels == result.removed_channels > 0
    original, thinned = load_network(result.stages["before"].weights), load_network("run/sparse/weights/best.pt")
    assert torch.equal(original.model[22].out.bn.weight, thinned.model[22].out.bn.weight)
    assert result.stages["same training, not pruned"].size == result.stages["before"].size


def test_pruning_needs_a_model_that_knows_the_classes(folder, cli):
    (folder / "data.yaml").write_text((folder / "data.yaml").read_text().replace("fox", "toy fox"))
    assert "does not know toy fox" in cli("prune", folder, "--weights", "demo-aps", *OPTIONS, status=2)


def test_an_ablation_trains_only_what_is_missing(folder, cli):
    options = {"family": "aps", "variants": ["yolo11n+pconv"], "epochs": 1, **SMALL}
    wildfo.ablate(folder, **options)
    result, batches = batches_of(lambda: wildfo.ablate(folder, seeds=2, **options))

    assert batches == [1, 2]
    first, second = (load_network(path).model[0].conv.weight for path in result.variants["yolo11n+pconv"].weights)
    assert not torch.equal(first, second)
    assert "2,271,252" in str(result)
    assert "±" in str(result)
    assert "not of the wildasm family" in cli("ablate", folder, "--variant", "aps", status=2)


def test_an_ablation_of_a_dataset_is_evaluated_there(dataset):
    result = wildfo.ablate(dataset.name, variants=["yolov8n+bifpn"], epochs=1, **SMALL)
    dataset.reload()
    assert result.runs == ("wildasm_ablation_yolov8n_bifpn_seed0",)
    assert dataset.exists(result.runs[0]).count() == 4
    assert len(dataset.list_evaluations()) == 1


def test_a_named_model_trains_at_the_size_that_it_predicts_at(mirror, tmp_path, monkeypatch):
    demo = resolve("demo-aps")
    shutil.copy(demo.path, mirror / "lynx.pt")
    entry = f"lynx: {{url: https://example.invalid/lynx.pt, hash: 'sha256:{demo.hash}', input_size: 960}}"
    (tmp_path / "models.yaml").write_text(entry)
    monkeypatch.setenv("WILDFO_REGISTRY", str(tmp_path / "models.yaml"))
    assert [plan(name, None, "cpu")[1].imgsz for name in ("lynx", "demo-aps")] == [960, 320]
