"""Running detectors, and managing their runs."""

from pathlib import Path
from typing import Any

from wildfo import store
from wildfo.errors import UsageError
from wildfo.inference import registry
from wildfo.records import TRUTH
from wildfo.store import summaries
from wildfo.store.runs import check_unused

from .. import page
from ..forms import HALF, Form
from ..step import Step


class Predict(Step):
    """Run one or more detectors and store their boxes. Repeating it resumes."""

    verb, label = "predict", "Predict"

    def ask(self, form: Form) -> None:
        about = "Pick several to compare them. You can also type a checkpoint's path or hf:owner/name"
        models = form.several("models", "Detectors", known_models(form), other=True, about=about) or []
        with form.checking("models"):
            for model in models:
                check_model(registry.split_run(model)[1])
        if checkpoint := form.existing("checkpoint", "Or browse to a checkpoint", keep=False):
            name = form.text("run", "Name its run", about="Empty: after the file", keep=False)
            form.options["models"] = [*models, f"{name}={checkpoint}" if name else checkpoint]
        elif not models:
            form.say(f"With none chosen, {registry.DEFAULT_MODEL} runs: it finds animals, people and vehicles.")
        form.images()
        form.more()
        form.number("threshold", "Threshold", about="Empty: 0.25", width=HALF)
        form.integer("imgsz", "Input size", 32, about="Empty: as trained", width=HALF)
        form.choice("device", "Device", ("auto", "cpu", "mps", "cuda:0"), other=True, width=HALF)
        form.choice("precision", "Precision", ("auto", "fp32", "int8"), width=HALF)
        form.flag("skip_unchanged", "Skip unchanged frames", about="Faster, but it can lose detections")
        form.text("ray", "Ray cluster", about="Its address, to spread the work over several machines")

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        labelled = summaries.has(form.dataset, TRUTH)
        step, words = ("evaluate", "Evaluate") if labelled else ("mine", "Mine images to label")
        return [page.button(words, page.prompt(step), primary=True)]


class ListRuns(Step):
    """Each run's model, images, threshold and speed."""

    verb, label = "list_runs", "List runs"
    changes = long = False

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        return [page.button("Rename", page.prompt("rename_run")), page.button("Delete", page.prompt("delete_run"))]


class RenameRun(Step):
    """Give a run another name. Its evaluations and flags follow."""

    verb, label = "rename_run", "Rename a run"
    long = False

    def ask(self, form: Form) -> None:
        form.whole_dataset()
        form.runs("run", one=True)
        if new := form.text("new", "New name", required=True):
            with form.checking("new"):
                check_unused(form.dataset, store.run_name(new))


class DeleteRun(Step):
    """Delete a run's boxes and evaluations. Labels that were accepted from it stay."""

    verb, label = "delete_run", "Delete a run"
    long = False

    def ask(self, form: Form) -> None:
        form.whole_dataset()
        run = form.choice("run", "Run", [each.name for each in store.find_runs(form.dataset)], required=True)
        if run and not form.flag("sure", f"Delete {run} from every image. This cannot be undone.", keep=False):
            form.say("Tick the box to go on.", blocking=True)


class Explain(Step):
    """Grad-CAM heatmaps of what a detector looked at, drawn over the images."""

    verb, label = "explain", "Grad-CAM heatmaps"
    needs_torch = True

    def ask(self, form: Form) -> None:
        form.images()
        form.runs()
        classes = sorted({name for run in store.find_runs(form.dataset) for name in run.classes})
        form.choice("label", "Class", classes, about="Empty: whatever was detected")
        form.more()
        form.text("layer", "Layer", about="Such as b9, mhsa or td3. Empty: the inputs of the head")
        form.existing("model", "Checkpoint", about="If the run's own has moved")

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        # The App leaves heatmaps unticked, and knows a new field only after its reload. Hence a button.
        shown = {run: [run, made.field] for run, made in result.runs.items()}
        return [
            page.button(f"Show those of {run}", {"execute": "set_active_fields", "params": {"fields": fields}})
            for run, fields in shown.items()
        ]


def known_models(form: Form) -> dict[str, str]:
    """The registry's names, then the checkpoints that this dataset's runs came from."""
    known = {name: entry.about for name, entry in registry.registry().items()}
    known |= dict.fromkeys(registry.DEMO_MODELS, "Trained on the synthetic demo survey only")
    for run in store.stored_runs(form.dataset).values() if form.ctx.dataset is not None else ():
        if run.weights_hash and run.model and Path(run.model).is_absolute():
            known.setdefault(run.model, f"Made the run {run.name}")
    return known


def check_model(model: str) -> None:
    """What can be told without a download."""
    path = Path(model).expanduser()
    named = model.lower() in (*registry.registry(), *registry.DEMO_MODELS) or model.startswith(registry.HUB_PREFIX)
    if not named and not (path.is_absolute() and path.exists()):
        raise UsageError(f"{model} is neither a known detector nor the whole path of a checkpoint.")
