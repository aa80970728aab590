"""From detections to survey results."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from wildfo import store
from wildfo.errors import UsageError
from wildfo.records import TRUTH
from wildfo.survey import clocks, zones
from wildfo.survey.events import Since
from wildfo.workflows import overview

from .. import page
from ..forms import HALF, Form
from ..step import Step
from .cards import choose_deployment


class FindRepeats(Step):
    """Find the rock or branch that fires at one spot again and again. Nothing is suppressed until you confirm it."""

    verb, label = "find_repeats", "Find repeat detections"
    changes = False

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.runs("run")
        form.integer("min_sequences", "In at least this many sequences", 2)
        form.more()
        form.number("conf", "From this confidence")
        form.number("min_iou", "Boxes overlap by at least", 0.5, width=HALF)
        form.number("max_area", "Largest share of the frame", width=HALF)

    def afterwards(self, form: Form, result: Any) -> Iterator[object]:
        yield form.ctx.trigger(page.ACT, page.workspace("Repeats"))


class IgnoreZones(Step):
    """Suppress the boxes in a part of one camera's frame, such as a road or a waving branch."""

    verb, label = "ignore_zones", "Ignore zones"

    def ask(self, form: Form) -> None:
        if not (name := choose_deployment(form)):
            return
        stored = store.DEPLOYMENTS.read(form.dataset)[name].ignore_zones
        ways = {"add": "Add a zone", "apply": "Apply to all runs", "remove": "Remove all zones"}
        way = form.radio("way", f"Zones so far: {len(stored)}", ways, keep=False)
        if way == "remove":
            form.options["zones"] = []
        elif way == "add":
            form.draw("corners", overview.picture_of(form.dataset, name), stored)
            about = "Click them in the picture, or type shares of the frame, as in 0,0 0.4,0 0.4,0.3"
            if corners := form.text("corners", "Corners", about=about, required=True, keep=False):
                with form.checking("corners"):
                    form.options["zones"] = [*stored, zones.polygon(corners)]


class Smooth(Step):
    """Give an odd frame the species of the rest of its sequence. The raw labels are kept."""

    verb, label = "smooth", "Smooth sequences"

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.runs("run")
        form.flag("undo", "Undo: go back to the raw labels")


class ApplyRanges(Step):
    """Suppress or down-weight a species outside its range. Without coordinates or a range, nothing changes."""

    verb, label = "apply_ranges", "Apply species ranges"

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.runs("run")
        if form.flag("undo", "Undo: restore every box"):
            return
        form.existing("ranges", "GeoJSON file", about="Or type the path of a folder of them", required=True)
        form.number("margin_km", "Margin in km", 0, None, width=HALF)
        form.number("weight", "Weight outside (0 suppresses)", width=HALF)
        form.pairs("names", "Names that the ranges spell otherwise", "fox=Vulpes vulpes; boar=Sus scrofa")


class Events(Step):
    """Independent events per site and species. Labels win over predictions."""

    verb, label = "events", "Independent events"
    changes = False

    def ask(self, form: Form) -> None:
        _ask_events(form, "CSV file", "events", ".csv")


class SurveyTables(Step):
    """Events, trap nights, detection rates, activity, overlap and detection histories, as CSV files."""

    verb, label = "survey_tables", "Survey tables"
    changes = False

    def ask(self, form: Form) -> None:
        _ask_events(form, "New folder", "tables", "")
        form.integer("occasion_days", "Days in each occasion of a detection history")
        for name in ("first_day", "last_day"):
            if typed := form.text(name, f"{name.replace('_', ' ').capitalize()}, as in 2024-05-31", width=HALF):
                with form.checking(name):
                    if isinstance(day := clocks.typed_time(typed), datetime):
                        raise UsageError("Give a day without a time.")
                    form.options[name] = day


def _ask_events(form: Form, label: str, stem: str, suffix: str) -> None:
    form.images(tags=False)
    about = f"It stands in where an image has no label. Empty: the fullest, then the newest. {TRUTH}: labels only"
    form.choice("run", "Run", [*store.stored_runs(form.dataset), TRUTH], about=about)
    form.number("interval", "Minutes between independent events", 0, None)
    form.new_path("out", label, stem, suffix)
    form.more()
    form.choice("since", "Counted from", [each.value for each in Since])
    form.number("conf", "Threshold", about="Empty: the run's own")
    form.flag("labels", "Use labels where there are any")
