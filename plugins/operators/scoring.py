"""Finding out how good a run is."""

from collections.abc import Iterator
from typing import Any

from wildfo import store
from wildfo.display import Result
from wildfo.errors import WildfoError
from wildfo.records import TRUTH
from wildfo.store import evaluations, summaries
from wildfo.workflows.evaluations import list_evaluations, refresh_evaluation

from .. import page
from ..forms import HALF, Form
from ..step import Step

RESAMPLED = ("site", "sequence", "image")
RAW = "As the detector made them: no suppression, smoothing or ranges"


class Evaluate(Step):
    """Score runs against the labelled images, for the Compare panel and FiftyOne's Model Evaluation."""

    verb, label = "evaluate", "Evaluate"

    def ask(self, form: Form) -> None:
        _ask_what(form)
        form.flag("raw", "Score the raw boxes", about=RAW)

    def afterwards(self, form: Form, result: Any) -> Iterator[object]:
        yield form.ctx.trigger(page.ACT, page.workspace("Compare"))


class RefreshEvaluations(Step):
    """Bring evaluations up to date after edits, with the same images and settings."""

    verb, label = "refresh_evaluations", "Refresh evaluations"

    def ask(self, form: Form) -> None:
        if not (keys := list(evaluations.stored_evaluations(form.dataset))):
            raise WildfoError("There is no evaluation yet. Make one with Evaluate.")
        form.several("keys", "Evaluations", keys, default=keys)

    def call(self, form: Form) -> Result:
        for key in form.options["keys"]:
            refresh_evaluation(form.dataset, key)
        return list_evaluations(form.dataset)


class Diagnose(Step):
    """Error types, slices, animal-or-blank measures and thresholds. Species labels without boxes will do."""

    verb, label = "diagnose", "Diagnose errors"
    changes = False

    def ask(self, form: Form) -> None:
        _ask_what(form, needs_boxes=False)
        form.flag("raw", "Score the raw boxes", about=RAW)
        _ask_goals(form)


class Compare(Step):
    """Runs side by side on the same images, with intervals that tell a real difference from noise."""

    verb, label = "compare", "Compare runs"
    changes = False

    def ask(self, form: Form) -> None:
        _ask_what(form)
        _ask_resampling(form)
        form.integer("resamples", "Resamples", 100)


class Report(Step):
    """One HTML file with plots and example errors. It holds no coordinates and no pictures of people."""

    verb, label = "report", "Write a report"
    changes = False

    def ask(self, form: Form) -> None:
        form.new_path("out", "File", "report", ".html")
        _ask_what(form, needs_boxes=False, needs_labels=False)
        _ask_resampling(form)
        _ask_goals(form)
        if form.flag("pictures", "Show example errors"):
            form.flag("sharp", "These images show no people", about="Otherwise unchecked examples are blurred")

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        link = {"download": str(result.path), "name": result.path.name}
        return [page.button("Download it", link, primary=True)]


def _ask_what(form: Form, *, needs_boxes: bool = True, needs_labels: bool = True) -> None:
    store.find_runs(form.dataset)
    fields = (TRUTH,) if needs_boxes else (TRUTH, "species")
    if needs_labels and not any(summaries.has(form.dataset, field) for field in fields):
        raise WildfoError("No image has labels to score against. Import some, or review some images first.")
    form.images()
    form.runs()
    form.more()
    form.number("conf", "Threshold", about="Empty: each run's own")
    form.flag("any_animal", "Any animal counts", about="Fold the species into animal, person and vehicle")


def _ask_resampling(form: Form) -> None:
    form.flag("with_raw", "Also show each run's raw boxes", about=RAW)
    form.choice("by", "Resample by", RESAMPLED, about="Empty: the largest unit of which there are enough")


def _ask_goals(form: Form) -> None:
    form.number("recall", "Target recall", width=HALF)
    form.number("precision", "Target precision", width=HALF)
