"""What evaluate, diagnose and compare share: reading a run with its labels, and what the user must know about both."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wildfo import progress
from wildfo.boxes import Images
from wildfo.display import counted
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation.classes import ClassMap, reconcile
from wildfo.evaluation.scores import Scores, score
from wildfo.labels import ANIMAL
from wildfo.memory import rare_gc
from wildfo.records import TRUTH, RunInfo
from wildfo.store import Selection, husks, scoring
from wildfo.store.training_sets import trained_fingerprints


class NothingToScoreError(WildfoError):
    """No image has both labels and the run's boxes."""


@dataclass(frozen=True)
class Reading:
    """A run and the labels, as they stood when they were read."""

    run: str
    pages: list[Images]
    classes: ClassMap
    notes: list[str]

    def scored(self) -> Iterator[tuple[Images, Scores]]:
        """Each page with its boxes in the common classes, and its scores. This lets go of the pages one by one."""
        total, done = sum(map(len, self.pages)), 0
        while self.pages:
            page = self.pages.pop(0)
            truth, found = self.classes.apply(page.boxes[TRUTH], page.boxes[self.run])
            yield Images(page.table, {TRUTH: truth, self.run: found}), score(page.table, truth, found)
            progress.report(f"Scoring {self.run}", done := done + len(page), total)

    def scores(self) -> Scores:
        return Scores.concatenate([scores for _, scores in self.scored()])


def threshold_of(run: RunInfo, conf: float | None) -> float:
    if conf is not None and not 0 <= conf <= 1:
        raise UsageError(f"A confidence threshold lies from 0 to 1, such as 0.25, not {conf}.")
    return run.threshold if conf is None else float(conf)


def run_title(run: str, raw: bool) -> str:
    return f"{run} (raw)" if raw else run


@rare_gc()
def read_run(
    selection: Selection,
    run: RunInfo,
    *,
    raw: bool = False,
    fold: bool | Collection[str] = False,
    together: Sequence[str] = (),
    needs_boxes: bool = True,
) -> Reading:
    """Read the labelled images that a run has processed, and that those `together` with it have too."""
    husks.mend(selection.dataset)
    runs = list(together or [run.name])
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in scoring.left_out(selection, runs).items())
    trained = trained_fingerprints(selection.dataset, run)
    sites = run.trained_on.get("sites") if run.trained_on else scoring.training_sites(selection)
    pages, done = [], 0
    column, taught = ("fingerprint", trained) if run.trained_on else ("split", {"train"})
    for page in scoring.pages(scoring.scorable(selection, runs), run.name, raw=raw, columns=[column]):
        familiar = [value in taught for value in page.table[column]]
        seen = pl.col("site").is_in(sites) if sites else pl.lit(None, pl.Boolean)
        pages.append(replace(page, table=page.table.drop(column).with_columns(trained=np.array(familiar), seen=seen)))
        progress.report(f"Reading {run.name}", done := done + len(page))
    if not pages or (needs_boxes and not any(page.boxes[TRUTH].known.any() for page in pages)):
        advice = "Diagnose works with species labels alone." if pages else "Label some images, and predict on them."
        if not selection.dataset.has_sample_field(TRUTH):
            advice = f"If another field holds the true boxes, rename it to {TRUTH}."
        raise NothingToScoreError(
            f"No image has both ground-truth boxes and results of {' and '.join(runs)} "
            f"({reasons or 'there are no images here'}). {advice}"
        )
    labelled, predicted = ({name for page in pages for name in _used(page, field)} for field in (TRUTH, run.name))
    classes = reconcile(labelled, {*run.classes, *predicted}, run=run.name, fold=fold)
    # A species classifier knows thousands of classes, of which few turn up. FiftyOne's results need at least one.
    used = {classes.truth.get(name) for name in labelled} | {classes.found.get(name) for name in predicted}
    classes = replace(classes, classes=tuple(name for name in classes.classes if name in used) or (ANIMAL,))
    notes = [*classes.notes, *_warnings(run.name, pages, bool(trained))]
    return Reading(run.name, pages, classes, [*notes, f"Images left out: {reasons}."] if reasons else notes)


def _used(page: Images, field: str) -> list[str]:
    return [page.boxes[field].classes[index] for index in np.unique(page.boxes[field].label)]


def _warnings(run: str, pages: list[Images], training_known: bool) -> Iterator[str]:
    if familiar := sum(int(page.table["trained"].sum()) for page in pages):
        images = f"{familiar:,} of the {counted(sum(map(len, pages)), 'image')}"
        yield (
            f"Warning: {run} was trained on {images}, so its figures are too good. Use others, as with --tag test."
            if training_known
            else f"Warning: the train split holds {images}. If {run} was trained on them, its figures are too good; "
            "use --tag test."
        )
    if unsure := sum(int(np.isnan(page.boxes[run].confidence).sum()) for page in pages):
        yield f"{run} has {counted(unsure, 'box', 'boxes')} without a confidence, taken as certain. That blurs AP."
