"""Camera-trap detection in FiftyOne: import, predict, evaluate, mine, review, export and train."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from wildfo.deferring import deferring
from wildfo.errors import UsageError, WildfoError
from wildfo.workflows.failures import as_verb

# The libraries read these as they are imported. Nothing leaves the machine, and no checkpoint runs pickled code.
for _name, _value in {
    "FIFTYONE_DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "ULTRALYTICS_SAFE_LOAD": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "1",
    "YOLO_VERBOSE": "false",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from wildfo.workflows.ablate import ablate as ablate
    from wildfo.workflows.cards import correct_clock as correct_clock
    from wildfo.workflows.cards import relocate as relocate
    from wildfo.workflows.compare import compare as compare
    from wildfo.workflows.demo import run_demo as run_demo
    from wildfo.workflows.deploy import deploy as deploy
    from wildfo.workflows.deployments import edit_deployment as edit_deployment
    from wildfo.workflows.deployments import list_deployments as list_deployments
    from wildfo.workflows.diagnose import diagnose as diagnose
    from wildfo.workflows.doctor import doctor as doctor
    from wildfo.workflows.evaluate import evaluate as evaluate
    from wildfo.workflows.evaluations import images_behind as images_behind
    from wildfo.workflows.evaluations import list_evaluations as list_evaluations
    from wildfo.workflows.evaluations import open_evaluations as open_evaluations
    from wildfo.workflows.evaluations import refresh_evaluation as refresh_evaluation
    from wildfo.workflows.explain import explain as explain
    from wildfo.workflows.export import export as export
    from wildfo.workflows.importing import import_source as import_source
    from wildfo.workflows.info import info as info
    from wildfo.workflows.launch import launch_app as launch_app
    from wildfo.workflows.loop import run as run
    from wildfo.workflows.mine import mine as mine
    from wildfo.workflows.predict import predict as predict
    from wildfo.workflows.propose import accept_proposals as accept_proposals
    from wildfo.workflows.propose import propose as propose
    from wildfo.workflows.prune import prune as prune
    from wildfo.workflows.ranges import apply_ranges as apply_ranges
    from wildfo.workflows.repeats import find_repeats as find_repeats
    from wildfo.workflows.repeats import restore_repeats as restore_repeats
    from wildfo.workflows.repeats import suppress_repeats as suppress_repeats
    from wildfo.workflows.report import report as report
    from wildfo.workflows.review import review as review
    from wildfo.workflows.review import undo_review as undo_review
    from wildfo.workflows.rounds import list_rounds as list_rounds
    from wildfo.workflows.runs import delete_run as delete_run
    from wildfo.workflows.runs import list_runs as list_runs
    from wildfo.workflows.runs import rename_run as rename_run
    from wildfo.workflows.smooth import smooth as smooth
    from wildfo.workflows.split import audit as audit
    from wildfo.workflows.split import split as split
    from wildfo.workflows.tables import events as events
    from wildfo.workflows.tables import survey_tables as survey_tables
    from wildfo.workflows.train import train as train
    from wildfo.workflows.variants import list_models as list_models
    from wildfo.workflows.zones import ignore_zones as ignore_zones

# Each verb loads on first use: FiftyOne and torch take seconds to import.
_VERBS = {
    "ablate": "ablate",
    "accept_proposals": "propose",
    "apply_ranges": "ranges",
    "audit": "split",
    "compare": "compare",
    "correct_clock": "cards",
    "delete_run": "runs",
    "deploy": "deploy",
    "diagnose": "diagnose",
    "doctor": "doctor",
    "edit_deployment": "deployments",
    "evaluate": "evaluate",
    "events": "tables",
    "explain": "explain",
    "export": "export",
    "find_repeats": "repeats",
    "ignore_zones": "zones",
    "images_behind": "evaluations",
    "import_source": "importing",
    "info": "info",
    "launch_app": "launch",
    "list_deployments": "deployments",
    "list_evaluations": "evaluations",
    "list_models": "variants",
    "list_rounds": "rounds",
    "list_runs": "runs",
    "mine": "mine",
    "open_evaluations": "evaluations",
    "predict": "predict",
    "propose": "propose",
    "prune": "prune",
    "refresh_evaluation": "evaluations",
    "relocate": "cards",
    "rename_run": "runs",
    "report": "report",
    "restore_repeats": "repeats",
    "review": "review",
    "run": "loop",
    "run_demo": "demo",
    "smooth": "smooth",
    "split": "split",
    "suppress_repeats": "repeats",
    "survey_tables": "tables",
    "train": "train",
    "undo_review": "review",
}

__all__ = ["UsageError", "WildfoError", *_VERBS]


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'wildfo' has no attribute {name!r}")
    with deferring():
        return as_verb(getattr(importlib.import_module(f"wildfo.workflows.{_VERBS[name]}"), name))


def __dir__() -> list[str]:
    return __all__
