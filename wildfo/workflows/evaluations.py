"""Stored evaluations: list them, open them side by side, find the images behind a figure, and bring them up to date."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

import fiftyone as fo

from wildfo import store
from wildfo.display import Block, Result, Table
from wildfo.errors import WildfoError
from wildfo.evaluation import behind
from wildfo.store import evaluations, freshness
from wildfo.store.evaluations import Stored
from wildfo.workflows.compare import Comparison, Entry, compare_entries, comparison_of, on_common_images
from wildfo.workflows.evaluate import Evaluation, evaluate_scope
from wildfo.workflows.scoring import run_title, threshold_of

QUICK_IMAGES = 3000
"""A quick check for staleness reads no dataset that is larger."""


@dataclass(frozen=True)
class Listed:
    key: str
    run: str
    title: str
    """The run's name in a comparison."""
    scope: str
    """In words. Evaluations with the same scope belong side by side."""
    threshold: float
    any_animal: bool
    raw: bool
    created: datetime
    state: str
    """`current`; `stale`; `unfinished`; or `unchecked`, when a quick check would have had too much to read."""


@dataclass(frozen=True)
class Evaluations(Result):
    evaluations: list[Listed]
    """Oldest first."""

    def display(self) -> list[Block]:
        if not self.evaluations:
            return ["There is no evaluation yet. Make one with evaluate."]
        rows = [(each.key, each.title, each.scope, each.threshold, each.state) for each in self.evaluations]
        return [Table("Evaluations", ("key", "run", "images", "threshold", "state"), rows)]


def list_evaluations(target: store.Target, *, quick: bool = False) -> Evaluations:
    """A dataset's evaluations, each with whether labels, boxes or flags have changed since it was made.

    That takes one look at an index if no sample was touched. Otherwise the touched ones are read, once; `quick` says
    `unchecked` rather than read many.
    """
    dataset, listed = store.select(target).dataset, []
    stored = list(evaluations.stored_evaluations(dataset).values())
    for each, state in zip(stored, freshness.states(dataset, stored, QUICK_IMAGES if quick else None), strict=True):
        made = each.settings
        scope = f"view {made.view}" if made.view else "all" if made.tag is None else f"tag {made.tag}"
        settings = made.threshold, made.any_animal, made.raw
        listed.append(Listed(each.key, made.run, run_title(made.run, made.raw), scope, *settings, each.created, state))
    return Evaluations(listed)


def open_evaluations(
    target: store.Target, keys: Iterable[str] | None = None, *, conf: float | None = None
) -> Comparison:
    """Stored evaluations side by side, from what was stored with them. No sample is read.

    Args:
        keys: by default the newest evaluation, and the others with its scope. `runs` of the result keeps their order.
        conf: another confidence threshold for all of them.
    """
    dataset = store.select(target).dataset
    chosen = _chosen(dataset, keys)
    runs = [store.find_runs(dataset, each.settings.run)[0] for each in chosen.values()]
    measured, images = zip(*(evaluations.load_measured(dataset, each) for each in chosen.values()), strict=True)
    if len(set(images)) == 1 and all(conf in (None, each.figures.threshold) for each in measured):
        titled = [replace(m, figures=replace(m.figures, run=title)) for title, m in zip(chosen, measured, strict=True)]
        return comparison_of(titled, runs)
    entries = {}
    for (title, stored), run, each in zip(chosen.items(), runs, measured, strict=True):
        threshold = threshold_of(run, stored.settings.threshold if conf is None else conf)
        scores, ranking = evaluations.load_scores(dataset, stored), evaluations.load_ranking(dataset, stored)
        entries[title] = Entry(run, threshold, scores, each.figures.notes, ranking)
    return compare_entries(on_common_images(entries))


def _chosen(dataset: fo.Dataset, keys: Iterable[str] | None) -> dict[str, Stored]:
    """By title."""
    if keys:
        chosen = [
            evaluations.find_evaluation(dataset, key)
            for key in dict.fromkeys([keys] if isinstance(keys, str) else keys)
        ]
    elif finished := [each for each in evaluations.stored_evaluations(dataset).values() if each.finished]:
        chosen = [each for each in finished if each.settings.scope == finished[-1].settings.scope]
        chosen.sort(key=lambda each: each.key)
    else:
        raise WildfoError(f"{dataset.name!r} has no evaluation yet. Make one with evaluate.")
    titles = [run_title(each.settings.run, each.settings.raw) for each in chosen]
    return {title if titles.count(title) == 1 else each.key: each for title, each in zip(titles, chosen, strict=True)}


def images_behind(
    target: store.Target,
    key: str,
    *,
    conf: float | None = None,
    outcome: str | None = None,
    label: str | None = None,
    within: tuple[str, str] | None = None,
    confusion: tuple[str, str] | None = None,
    beside: Iterable[str] = (),
) -> list[str]:
    """The ids of the images behind a figure of a stored evaluation, those with the most such boxes first.

    Args:
        conf: the threshold of the figure, if it is not the evaluation's.
        outcome: `tp`, `fp`, `fn`, `error` (fp or fn), a key of `Figures.errors`, or `missed image`, `missed sequence`,
            `false alarm image` or `false alarm sequence`. By default, any box.
        label: only this class.
        within: only this slice, as the two keys into `Figures.slices`.
        confusion: instead of all these, a cell of the confusion matrix, as (true, predicted).
        beside: the keys that were opened with this one, since only their common images were compared.
    """
    dataset = store.select(target).dataset
    stored = evaluations.find_evaluation(dataset, key)
    scores = evaluations.load_scores(dataset, stored)
    for other in set(beside) - {key}:
        theirs = evaluations.load_table(dataset, evaluations.find_evaluation(dataset, other), "images")["id"]
        scores = scores.on_images(scores.images["id"].is_in(theirs.implode()).to_numpy())
    threshold = stored.settings.threshold if conf is None else conf
    return behind.images_behind(scores, threshold, outcome=outcome, label=label, within=within, confusion=confusion)


def refresh_evaluation(target: store.Target, key: str) -> Evaluation:
    """Evaluate again with the same images and settings. Only the images that changed get their marks rewritten."""
    dataset = store.select(target).dataset
    stored = evaluations.stored_evaluations(dataset).get(key)
    if stored is None or (stored.settings.view and not stored.finished):  # A view's ids are stored last.
        stored = evaluations.find_evaluation(dataset, key)
    run = store.find_runs(dataset, stored.settings.run)[0]
    return evaluate_scope(evaluations.stored_scope(dataset, stored), [(run, stored.settings)])
