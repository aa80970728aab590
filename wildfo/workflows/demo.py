"""The loop on a synthetic survey, with two small detectors that come with wildfo. It needs no network."""

import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from wildfo import files, store
from wildfo.demo.survey import write_survey
from wildfo.display import Block, Result, counted
from wildfo.inference.registry import DEMO_MODELS
from wildfo.workflows.compare import Comparison, compare
from wildfo.workflows.evaluate import evaluate
from wildfo.workflows.importing import import_records
from wildfo.workflows.loop import MINED
from wildfo.workflows.mine import Mining, mine
from wildfo.workflows.predict import predict, resolve_models
from wildfo.workflows.repeats import find_repeats
from wildfo.workflows.runs import delete_run

DATASET = "wildfo-demo"
HELD_OUT_SITES = {"lakeside": "val", "birches": "test"}
UNLABELLED_DAYS = timedelta(days=5)
"""The survey's last days come without boxes, as the newest cards do, so that there is something to review."""


@dataclass(frozen=True)
class Demo(Result):
    dataset: str
    view: str
    images: int
    comparison: Comparison
    mining: Mining
    repeats: int

    def display(self) -> list[Block]:
        return [
            f"A synthetic survey of {self.images} painted images, as the dataset {self.dataset}. Its two detectors "
            "were trained on paintings too, so these figures say nothing about real animals.",
            *self.comparison.display(),
            *self.mining.display(),
            f"The detectors fire again and again at {counted(self.repeats, 'spot')}. One is a rock: see "
            f"`wildfo repeats {self.dataset}`.",
            "Next, your own images: wildfo run /path/to/card",
        ]


def run_demo() -> Demo:
    """Paint the survey, then import, predict, evaluate and mine. Repeating it keeps the labels that you have made."""
    folder = files.home("demo") / "survey"
    if not (folder.exists() and DATASET in store.dataset_names() and store.select(DATASET).count()):
        _paint_and_import(folder)
    dataset = store.open_dataset(DATASET)
    models, stored = resolve_models(list(DEMO_MODELS)), store.RUNS.read(dataset)
    for name, weights in models.items():
        if name in stored and stored[name].model == weights.model and stored[name].weights_hash != weights.hash:
            delete_run(dataset, name)  # It was made by another release's demo detector.
    predict(dataset, list(DEMO_MODELS))
    runs = list(models)
    evaluate(dataset, runs)
    repeats = find_repeats(dataset, run=runs[0])
    return Demo(
        DATASET, MINED, len(dataset), compare(dataset, runs), mine(dataset, runs, save_as=MINED), len(repeats.groups)
    )


def _paint_and_import(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    survey = write_survey(folder)
    newest = max(record.captured_at for record in survey.records if record.captured_at)
    first_unlabelled = (newest - UNLABELLED_DAYS).date()
    for record in survey.records:
        record.tags = [HELD_OUT_SITES.get(record.site or "", "train")]
        if record.captured_at and record.captured_at.date() >= first_unlabelled:
            record.boxes = record.origin = None
    import_records(survey.records, DATASET, deployments=survey.deployments, source="the synthetic survey")
