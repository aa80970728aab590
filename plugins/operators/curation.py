"""Choosing what to label and what to train on."""

import math
from collections.abc import Iterator
from typing import Any

from wildfo import store
from wildfo.errors import WildfoError
from wildfo.records import TRUTH
from wildfo.store import marks, summaries

from .. import page
from ..forms import HALF, Form
from ..step import Step

PURPOSES = {
    "errors": "Labelled images that the detector gets wrong",
    "unlabelled": "Unlabelled images that are worth labelling",
    "labels": "Labels that are probably missing or wrong",
}
FORMATS = {
    "yolo": "For training: a recorded round",
    "coco": "COCO Camera Traps",
    "voc": "Pascal VOC",
    "megadetector": "MegaDetector JSON, for Timelapse",
    "camtrap-dp": "Camtrap DP, for publishing",
    "csv": "A table",
}
SAMPLING_DESIGNS = ("simpleRandom", "systematicRandom", "clusteredRandom", "experimental", "targeted", "opportunistic")


class Mine(Step):
    """Pick the images most worth a person's time, each with its reasons, as a queue for review."""

    verb, label = "mine", "Mine"

    def ask(self, form: Form) -> None:
        store.find_runs(form.dataset)
        labelled = summaries.has(form.dataset, TRUTH)
        purpose = form.radio("purpose", "Look for", PURPOSES, default="errors" if labelled else "unlabelled")
        form.images()
        form.runs(about="Empty: all. The first is the one to improve")
        form.integer("budget", "At most this many images", width=HALF)
        _ask_queue(form, "Name of the queue", width=HALF)
        form.more()
        form.number("conf", "Threshold", about="Empty: each run's own")
        form.flag("any_animal", "Any animal counts", about="Fold the species into animal, person and vehicle")
        if purpose != "labels" and form.flag("diverse", "Spread the picks over sequences, sites and species"):
            form.integer("per_sequence", "Frames per sequence", width=HALF)
            form.number("negatives", "Share for false triggers", width=HALF)
            form.flag("embeddings", "Find near duplicates with DINOv2", about="Needs wildfo's hf extra")

    def afterwards(self, form: Form, result: Any) -> Iterator[object]:
        yield from super().afterwards(form, result)
        yield form.ctx.trigger(page.ACT, page.workspace("Curate"))


class Propose(Step):
    """Join a detector's boxes with species labels that have none. They stay proposals until they are accepted."""

    verb, label = "propose", "Propose boxes"

    def ask(self, form: Form) -> None:
        form.images()
        form.runs("run", one=True)
        form.number("conf", "From this confidence", about="Empty: the run's threshold")
        form.flag("redo", "Replace earlier proposals, with any edits to them")

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        return [page.button("Accept in bulk", page.prompt("accept_proposals"))]


class AcceptProposals(Step):
    """Make confident proposals ground truth, unseen. Never in val or test, and never counted as checked."""

    verb, label = "accept_proposals", "Accept proposals in bulk"

    def ask(self, form: Form) -> None:
        if not form.dataset.has_sample_field(store.PROPOSALS):
            raise WildfoError("There are no proposals yet. Make them with Propose boxes.")
        form.images()
        form.number("above", "Images whose every box reaches this confidence", required=True)
        form.say("To accept proposals one by one, open them in Review.")


class Split(Step):
    """Tag images train, val or test. Sites, sequences and duplicates stay whole, and earlier tags stay."""

    verb, label = "split", "Split"

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.choice("ratio", "train : val : test", ("8:1:1", "6:2:2", "7:1.5:1.5"), other=True, width=HALF)
        form.choice("by", "Keep together (empty: sites, if enough)", ("site", "sequence"), width=HALF)
        form.more()
        form.flag("near_duplicates", "Keep resized and re-saved copies together too")
        form.flag("reset", "Forget the present split", about="Models that trained on it may have seen the new val")
        form.integer("seed", "Seed", 0)


class Audit(Step):
    """Find the duplicates, sequences and sites that reach into several splits."""

    verb, label = "audit", "Audit the split"

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.flag("near_duplicates", "Look for resized and re-saved copies too")
        _ask_queue(form, "Tag the leaks as", default="leaks")


class Export(Step):
    """Write a training set, or the field's formats. A training set's val and test are always the dataset's own."""

    verb, label = "export", "Export"

    def ask(self, form: Form) -> None:
        form.images()
        kind = form.choice("format", "Format", FORMATS)
        form.new_path("out", "New folder", "export")
        if kind == "yolo":
            if form.flag("replay_all", "Add all earlier training images", keep=False):
                form.options["replay"] = math.inf
            else:
                form.number("replay", "Earlier training images to add for each of these", 0, None)
        elif names := list(store.stored_runs(form.dataset)):
            form.several("runs", "Runs to write", names, about="They are marked as machine-made")
        if kind == "camtrap-dp":
            form.text("title", "Project title", width=HALF)
            form.text("license", "Licence, as in CC-BY-4.0", width=HALF)
            if people := form.text("contributors", "Contributors", about="Name <email>, separated by ;"):
                form.options["contributors"] = tuple(filter(None, map(str.strip, people.split(";"))))
            form.choice("sampling_design", "Sampling design", SAMPLING_DESIGNS, width=HALF)
            form.text("utc_offset", "UTC offset where none is stored", width=HALF)
        form.flag("blur_people", "Blur people", width=HALF)
        form.flag("strip_gps", "Remove GPS from the copies", width=HALF)
        form.more()
        form.choice("media", "Images", ("copy", "link") if kind == "yolo" else ("copy", "link", "none"))
        if kind == "yolo":
            form.pairs("rename", "Rename or merge classes", "roe deer=deer; red deer=deer")
            form.flag("any_animal", "Fold the species into animal, person and vehicle")
        else:
            form.number("conf", "Runs' boxes from this confidence", about="Empty: each run's threshold")
            about = "0 keeps them exact. Empty: 0.1 for Camtrap DP, else exact"
            form.number("precision", "Round coordinates to degrees", 0, 10, about=about)

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        if not hasattr(result, "data_yaml"):
            return []
        return [page.button("Train on it", page.train_on(result.data_yaml.parent), primary=True)]


class ListRounds(Step):
    """What each training export added, and what the detector trained on it gained."""

    verb, label = "list_rounds", "List rounds"
    changes = long = False


def _ask_queue(form: Form, label: str, **details: Any) -> None:
    if name := form.text("save_as", label, **details):
        with form.checking("save_as"):
            marks.check_name(form.dataset, name)
