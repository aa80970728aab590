"""Score runs against the ground truth, and store each result as a FiftyOne evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wildfo import progress, store
from wildfo.boxes import Images
from wildfo.display import Block, Result, counted
from wildfo.errors import WildfoError
from wildfo.evaluation import tables
from wildfo.evaluation.bootstrap import Resampling
from wildfo.evaluation.classes import ClassMismatchError
from wildfo.evaluation.figures import Figures, measure
from wildfo.evaluation.matching import match
from wildfo.evaluation.ranking import Ranking
from wildfo.evaluation.scores import Scores
from wildfo.memory import rare_gc
from wildfo.records import TRUTH, RunInfo
from wildfo.store import evaluation_marks, evaluations, native, scoring
from wildfo.store.evaluations import Scope, Settings, Stored
from wildfo.workflows.scoring import NothingToScoreError, Reading, read_run, threshold_of


@dataclass(frozen=True)
class Evaluation(Result):
    runs: dict[str, Figures]
    keys: dict[str, str]
    """The FiftyOne evaluation of each run."""
    notes: list[str]

    def display(self) -> list[Block]:
        blocks: list[Block] = []
        for figures in self.runs.values():
            blocks += [tables.classes(figures), *tables.confusion(figures), *figures.notes]
        stored = f"Stored as {', '.join(self.keys.values())}, for the App's Model Evaluation panel."
        return [*blocks, *([tables.runs(self.runs)] if len(self.runs) > 1 else []), *self.notes, stored]


def evaluate(
    target: store.Target,
    runs: str | Iterable[str] | None = None,
    *,
    tag: str | None = None,
    conf: float | None = None,
    any_animal: bool = False,
    raw: bool = False,
) -> Evaluation:
    """Score runs on the images that are boxed or confirmed blank, and store each as `eval_<run>[_<scope>]`.

    Args:
        target: a dataset's name, a dataset or a view.
        runs: runs or Detections fields. By default all; then one that cannot be scored is named and skipped.
        tag: only the images with this tag.
        conf: the threshold for precision, recall, F1 and the marks. By default each run's own. AP uses every box.
        any_animal: fold all classes into animal, person and vehicle.
        raw: score the boxes as the detector made them, without suppression, smoothing or ranges.
    """
    scope = evaluations.scope_of(store.select(target, tag))
    chosen = store.find_runs(scope.selection.dataset, runs)
    settings = [Settings(run.name, threshold_of(run, conf), any_animal, raw, scope.tag, scope.view) for run in chosen]
    return evaluate_scope(scope, zip(chosen, settings, strict=True), skip_unfit=not runs)


def evaluate_scope(scope: Scope, jobs: Iterable[tuple[RunInfo, Settings]], *, skip_unfit: bool = False) -> Evaluation:
    figures, keys, notes = {}, {}, []
    with store.exclusive(scope.selection.dataset.name, "evaluating"):
        for run, settings in jobs:
            signature = scoring.signature(scope.selection)
            try:
                reading = read_run(scope.selection, run, raw=settings.raw, fold=settings.any_animal)
            except (ClassMismatchError, NothingToScoreError) as error:
                if not skip_unfit:
                    raise
                notes.append(str(error))
                continue
            stored, figures[run.name], skipped = _store(scope, settings, reading, signature)
            keys[run.name] = stored.key
            if skipped:
                notes.append(
                    f"{counted(skipped, 'image')} changed while {run.name} was scored, and got no marks. "
                    "The figures are from before; evaluate again to bring them up to date."
                )
    if not figures:
        raise WildfoError(" ".join(notes))
    if len({(each.images, each.boxes, tuple(each.thresholds)) for each in figures.values()}) > 1:
        notes.append("These runs were scored on different images or classes. Compare sets them on the same ones.")
    return Evaluation(figures, keys, notes)


@rare_gc()
def _store(scope: Scope, settings: Settings, reading: Reading, signature: str) -> tuple[Stored, Figures, int]:
    dataset, run = scope.selection.dataset, settings.run
    before = next((each for each in evaluations.stored_evaluations(dataset).values() if _same(each, settings)), None)
    class_map = repr((reading.classes.truth, reading.classes.found))
    intact = _intact(scope, before, settings, reading, class_map)
    stored = evaluations.begin(dataset, before.key if before else evaluations.new_key(dataset, settings), settings)
    if before:
        evaluation_marks.clear(intact.outdated, stored.key, run)

    rows, parts = native.Rows(), []
    with evaluation_marks.writing(scope.selection, stored.key, run, settings.raw) as writer:
        for page, part in reading.scored():
            truth, found = page.boxes[TRUTH], page.boxes[run].above(settings.threshold)
            found = found.where(truth.known[found.image])
            matches, wanted = match(truth, found), intact.lacks(page)
            writer.add(
                evaluation_marks.marks_of(
                    Images(page.table, {TRUTH: truth, run: found}), stored.key, run, matches, wanted
                )
            )
            rows.add(truth, found, matches)
            parts.append(part)
        progress.report(f"Storing the evaluation of {run}")
        scores = Scores.concatenate(parts)
        parts.clear()
        ranking = Ranking.of(scores, plan := Resampling.of(scores.images))
        measured = measure(run, scores, settings.threshold, plan=plan, notes=reading.notes, ranking=ranking)
        evaluations.save_scores(dataset, stored, scope, scores, ranking, measured)
    # The signature is from before the reading, so whatever changed since then will be looked at.
    evaluations.record_check(dataset, stored, signature=signature, stale=False, class_map=class_map)
    evaluations.finish(dataset, stored, rows, scores.classes, ranking.sweep)
    return stored, measured.figures, writer.skipped


def _same(stored: Stored, settings: Settings) -> bool:
    """Whether a new evaluation takes this one's place."""
    return replace(stored.settings, threshold=settings.threshold, any_animal=settings.any_animal) == settings


@dataclass(frozen=True)
class _Intact:
    """The images whose marks need no writing, which after a few edits is nearly all."""

    ids: frozenset[str]
    outdated: store.Selection

    def lacks(self, page: Images) -> np.ndarray:
        return np.array([image not in self.ids for image in page.table["id"]])


def _intact(scope: Scope, before: Stored | None, settings: Settings, reading: Reading, class_map: str) -> _Intact:
    whole = scope.selection.whole()
    if not (before and before.finished and before.settings == settings):
        return _Intact(frozenset(), whole)
    if evaluations.last_check(whole.dataset, before).get("class_map") != class_map:
        return _Intact(frozenset(), whole)
    state = ["id", scoring.STAMP, "digest"]
    old = evaluations.load_table(whole.dataset, before, "images").select(state)
    same = old.join(pl.concat([page.table.select(state) for page in reading.pages]), on=state, how="semi")
    return _Intact(frozenset(same["id"]), whole.only(old.join(same, on="id", how="anti")["id"]))
