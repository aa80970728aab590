"""Every operator and panel, and their order in the menu that web/menu.js puts in the App's header."""

import fiftyone.operators as foo
from fiftyone.operators import ExecutionContext

from wildfo import store
from wildfo.records import IGNORE_ZONE, OUT_OF_RANGE, REPEAT
from wildfo.store import appearance

from . import jobs, page
from .operators import cards, curation, detectors, scoring, survey, training
from .panels.compare import ComparePanel
from .panels.curate import CuratePanel
from .panels.repeats import RepeatsPanel
from .panels.review import ReviewPanel, StartReview
from .panels.survey import SurveyPanel
from .step import Step

LOOP = (cards.Import, detectors.Predict, scoring.Evaluate, curation.Mine, StartReview, curation.Export, training.Train)
GROUPS: dict[str, tuple[type[Step], ...]] = {
    "Cards": (cards.ListDeployments, cards.EditDeployment, cards.CorrectClock, cards.Relocate),
    "Runs": (detectors.ListRuns, detectors.RenameRun, detectors.DeleteRun, detectors.Explain),
    "Scores": (scoring.Diagnose, scoring.Compare, scoring.Report, scoring.RefreshEvaluations),
    "Labels": (curation.Propose, curation.AcceptProposals, curation.Split, curation.Audit, curation.ListRounds),
    "False triggers": (survey.FindRepeats, survey.IgnoreZones, survey.Smooth, survey.ApplyRanges),
    "Results": (survey.Events, survey.SurveyTables),
    "Networks": (training.Prune, training.Ablate, training.Deploy, training.ListModels),
}
PANELS = (SurveyPanel, ComparePanel, CuratePanel, RepeatsPanel)


class Menu(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig("menu", label="wildfo", unlisted=True, view_target=False)

    def execute(self, ctx: ExecutionContext) -> dict[str, object]:
        runs = store.RUNS.read(ctx.dataset) if ctx.dataset is not None else {}
        return {
            "loop": [_entry(step) for step in LOOP],
            "panels": [page.button(panel.title, page.workspace(panel.title)) for panel in PANELS],
            "groups": [(title, [_entry(step) for step in steps]) for title, steps in GROUPS.items()],
            "thresholds": [(name, run.threshold) for name, run in runs.items()],
            "colours": list(appearance.colours(ctx.dataset).items()) if runs else [],
            "suppressed": (REPEAT, IGNORE_ZONE, OUT_OF_RANGE),
        }


class StopJob(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig("stop_job", label="wildfo: Stop a job", unlisted=True, view_target=False)

    def execute(self, ctx: ExecutionContext) -> None:
        jobs.stop(ctx.params["job"])
        ctx.ops.notify("The job stops at its next step.")


EVERYTHING = (*LOOP, *(step for steps in GROUPS.values() for step in steps), *PANELS, ReviewPanel, Menu, StopJob)


def _entry(step: type[foo.Operator]) -> page.Block:
    if not issubclass(step, Step):
        return page.button("Review", page.execute("review")) | {"title": StartReview().config.description}
    return page.button(step.label, page.prompt(step.verb)) | {"title": step.__doc__}
