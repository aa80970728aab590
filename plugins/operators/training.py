"""Training, pruning, ablating and deploying the networks."""

from typing import Any

from wildfo.models.recipes import PENALTIES, RECIPES
from wildfo.models.variants import FAMILIES, VARIANTS

from .. import page
from ..forms import HALF, THIRD, Form
from ..step import Step
from .detectors import check_model, known_models


class _Training(Step):
    trains = needs_torch = True

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        if not hasattr(result, "weights"):
            return []
        return [page.button("Predict with it", page.prompt("predict", models=[str(result.weights)]), primary=True)]


class Train(_Training):
    """Train a detector on an export or on the images here. The same folder again resumes it."""

    verb, label = "train", "Train"

    def ask(self, form: Form) -> None:
        _ask_data(form)
        form.choice("variant", "Architecture", list(VARIANTS), about="Empty: that of the weights, or else wildasm")
        _ask_model(form, "weights", "Start from", about="Empty: from scratch, which needs many more epochs")
        _ask_protocol(form, "train")
        form.flag("field_augment", "Field augmentation", about="Fog, blur, occlusion and more, on training images")
        form.number("learning_rate", "Learning rate", width=THIRD)
        form.integer("patience", "Patience", 0, width=THIRD)
        form.integer("freeze", "Frozen layers", 0, width=THIRD)
        form.integer("seed", "Seed", 0)


class Prune(_Training):
    """Train the head under a sparsity penalty, remove its dead channels, and fine-tune."""

    verb, label = "prune", "Prune"

    def ask(self, form: Form) -> None:
        _ask_data(form)
        _ask_model(form, "weights", "Checkpoint", required=True)
        form.number("remove", "Share of the head to remove", width=HALF)
        form.choice("penalty", "Penalty", PENALTIES, default=PENALTIES[0], width=HALF)
        _ask_protocol(form, "prune")
        form.integer("sparse_epochs", "Epochs under the penalty", width=HALF)
        form.number("strength", "Strength of the penalty", 0, None, width=HALF)
        form.flag("control", "Also train a copy without pruning, to compare")


class Ablate(_Training):
    """Train a family of variants under one protocol, and give the paper's table."""

    verb, label = "ablate", "Ablate"

    def ask(self, form: Form) -> None:
        _ask_data(form)
        family = form.radio("family", "Family", {name: name for name in FAMILIES})
        form.several("variants", "Variants", [each.name for each in FAMILIES.get(family, ())], about="Empty: all")
        _ask_model(form, "weights", "Start from", about="Empty: from scratch")
        _ask_protocol(form, "ablate")
        form.integer("seeds", "Seeds")
        form.flag("field_augment", "Field augmentation")


class Deploy(Step):
    """Write a checkpoint as ONNX and OpenVINO for field devices, checked against the original."""

    verb, label = "deploy", "Deploy"
    changes, needs_torch = False, True

    def ask(self, form: Form) -> None:
        _ask_model(form, "model", "Checkpoint", required=True)
        form.new_path("out", "New folder", "deployed")
        form.several("formats", "Formats", ("onnx", "openvino"), about="Empty: both")
        form.more()
        form.integer("imgsz", "Input width", 32, about="Empty: as trained", width=HALF)
        form.integer("height", "Input height", 32, about="Empty: as the width", width=HALF)
        form.flag("dynamic", "Take any batch and size")


class ListModels(Step):
    """Each architecture's parameters, GFLOPs and size."""

    verb, label = "list_models", "List architectures"
    changes, needs_torch = False, True

    def ask(self, form: Form) -> None:
        form.several("variants", "Architectures", list(VARIANTS), about="Empty: all")
        form.integer("classes", "Classes")
        form.flag("latency", "Time each on this machine")


def _ask_data(form: Form) -> None:
    sources = {"images": "Images of this dataset", "export": "An export's data.yaml"}
    if form.ctx.dataset is not None and form.radio("source", "Train on", sources, keep=False) == "images":
        form.images()
    else:
        form.target = [form.existing("data", "data.yaml", required=True, keep=False)]


def _ask_model(form: Form, name: str, label: str, **details: Any) -> None:
    if model := form.choice(name, f"{label} (a name or a path)", known_models(form), other=True, **details):
        with form.checking(name):
            check_model(model)


def _ask_protocol(form: Form, stem: str) -> None:
    form.choice("recipe", "Recipe", list(RECIPES), about="Empty: quick on a CPU, else standard", width=HALF)
    form.integer("epochs", "Epochs", about="Empty: the recipe's", width=HALF)
    form.new_path("out", "Folder", stem, reuse=True)
    form.more()
    form.integer("imgsz", "Input size", 32, width=THIRD)
    form.integer("batch", "Batch", width=THIRD)
    form.text("device", "Device, as cpu or 0,1", width=THIRD)
