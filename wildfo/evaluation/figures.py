"""Every figure of one run on some images."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wildfo.boxes import Array
from wildfo.evaluation.bootstrap import Interval, Resampling, effective_groups, interval
from wildfo.evaluation.curves import mean_of_known, share
from wildfo.evaluation.error_types import ERRORS, Kind
from wildfo.evaluation.matching import NONE
from wildfo.evaluation.ranking import Ranking
from wildfo.evaluation.scores import Scores
from wildfo.evaluation.screening import Screening, screen
from wildfo.evaluation.slices import Slice, slices
from wildfo.evaluation.thresholds import Advice, Goals, advise

NOTHING = "(nothing)"
"""In the confusion matrix: no box on this side."""


@dataclass(frozen=True)
class Counts:
    """At the confidence threshold and an IoU of 0.5. A ratio of nothing is NaN, here and in all figures."""

    boxes: int
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    intervals: dict[str, Interval]
    """The 95% interval of each ratio and AP, by its name."""


@dataclass(frozen=True)
class ClassFigures(Counts):
    ap50: float
    ap50_95: float
    curve: list[float]
    """The precision at recall 0, 0.01 ... 1, at an IoU of 0.5."""
    curve_thresholds: list[float]
    """The confidence that gives each of those points."""


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    """The classes, then NOTHING."""
    matrix: list[list[int]]
    """A row for each true class and a column for each predicted one, from a matching that is blind to classes."""


@dataclass(frozen=True)
class ErrorFigures:
    count: int
    """At the confidence threshold."""
    ap_cost: float
    """The mAP50 that mending this kind alone would add. Like AP, it uses every stored box."""


@dataclass(frozen=True)
class Figures(Counts):
    run: str
    threshold: float
    images: int
    """Those with boxes or confirmed blank. `screening` also counts those with only a species."""
    map50: float
    map50_95: float
    classes: dict[str, ClassFigures]
    confusion: Confusion
    errors: dict[str, ErrorFigures]
    slices: dict[str, dict[str, Slice]]
    screening: dict[str, Screening]
    goals: Goals
    thresholds: dict[str, Advice]
    resampled: str
    """`site`, `sequence` or `image`."""
    groups: int
    notes: list[str]


@dataclass(frozen=True)
class Draws:
    """One figure in each resample, for a paired comparison."""

    metric: str
    label: str | None
    value: float
    groups: float
    values: Array = field(repr=False)


@dataclass(frozen=True)
class Measured:
    figures: Figures
    draws: list[Draws]


def measure(
    run: str,
    scores: Scores,
    threshold: float,
    *,
    plan: Resampling | None = None,
    goals: Goals | None = None,
    notes: Sequence[str] = (),
    ranking: Ranking | None = None,
) -> Measured:
    """Compute the figures. `ranking` saves computing `Ranking.of(scores, plan)` again."""
    plan, goals, shown = plan or Resampling.of(scores.images), goals or Goals(), scores.above(threshold)
    ranking = ranking or Ranking.of(scores, plan)
    boxes = plan.by_class(scores, scores.truth, scores.wanted())
    tp, fp = (plan.by_class(shown, shown.found, mask) for mask in shown.outcomes())
    curves, resampled = ranking.sweep, ranking.resampled
    ap = curves.precision.mean(axis=2)
    classes, draws = {}, []
    for index in np.flatnonzero((boxes + fp).any(axis=1)):
        name = scores.classes[index]
        means = {"ap50": (ap[0, index], resampled[0, index]), "ap50_95": (ap[:, index].mean(), resampled[1, index])}
        values, drawn = _summary(plan, name, boxes[index], tp[index], fp[index], means)
        curve = {"curve": curves.precision[0, index].tolist(), "curve_thresholds": curves.confidence[0, index].tolist()}
        classes[name] = ClassFigures(**values, **curve)
        draws += [each for each in drawn if each.metric == "ap50" and not np.isnan(each.value)]
    means = {
        "map50": (mean_of_known(ap[0]), mean_of_known(resampled[0], 0)),
        "map50_95": (mean_of_known(ap.mean(axis=0)), mean_of_known(resampled[1], 0)),
    }
    values, drawn = _summary(plan, None, boxes.sum(axis=0), tp.sum(axis=0), fp.sum(axis=0), means)
    figures = Figures(
        **values,
        run=run,
        threshold=threshold,
        images=int(scores.images["boxed"].sum()),
        classes=classes,
        confusion=_confusion(shown, list(classes)),
        errors=_errors(shown, ranking.costs),
        slices=slices(shown, ranking.slices),
        screening=screen(scores.images, plan, threshold, goals.recall),
        goals=goals,
        thresholds=advise(scores, goals),
        resampled=plan.unit,
        groups=plan.groups,
        notes=list(notes),
    )
    return Measured(figures, drawn + draws)


def _summary(
    plan: Resampling, label: str | None, boxes: Array, tp: Array, fp: Array, means: dict[str, tuple[Array, Array]]
) -> tuple[dict, list[Draws]]:
    """The fields of Counts and of `means`, from tallies by block."""
    ratios = {"precision": (tp, tp + fp), "recall": (tp, boxes), "f1": (2 * tp, tp + fp + boxes)}
    figures = {name: (float(value), draws, boxes) for name, (value, draws) in means.items()} | {
        name: (float(share(part.sum(), whole.sum())), share(plan.sums(part), plan.sums(whole)), whole)
        for name, (part, whole) in ratios.items()
    }
    values = {
        **{name: int(tally.sum()) for name, tally in {"boxes": boxes, "tp": tp, "fp": fp, "fn": boxes - tp}.items()},
        **{name: value for name, (value, *_) in figures.items()},
        "intervals": {name: interval(*figure) for name, figure in figures.items()},
    }
    return values, [
        Draws(name, label, value, effective_groups(sizes), draws) for name, (value, draws, sizes) in figures.items()
    ]


def confused(scores: Scores) -> tuple[Array, Array, Array]:
    """Image, true class and predicted class of each entry in the confusion matrix. NONE stands for NOTHING."""
    blind, true_label = scores.found["blind"].to_numpy(), scores.truth["label"].to_numpy()
    unmatched = np.append(scores.wanted(), True)
    counted = unmatched[blind]
    unmatched[blind] = False
    missed = np.flatnonzero(unmatched[:-1])
    return (
        np.concatenate([scores.found["image"].to_numpy()[counted], scores.truth["image"].to_numpy()[missed]]),
        np.concatenate([np.append(true_label, NONE)[blind[counted]], true_label[missed]]),
        np.concatenate([scores.found["label"].to_numpy()[counted], np.full(len(missed), NONE)]),
    )


def _confusion(shown: Scores, labels: list[str]) -> Confusion:
    _, true, predicted = confused(shown)
    size = len(shown.classes) + 1
    matrix = np.bincount(true % size * size + predicted % size, minlength=size**2).reshape(size, size)
    used = [*map(shown.classes.index, labels), NONE]
    return Confusion([*labels, NOTHING], matrix[np.ix_(used, used)].tolist())


def _errors(shown: Scores, costs: Array) -> dict[str, ErrorFigures]:
    counts = np.bincount(shown.found["kind"].to_numpy(), minlength=len(Kind))
    counts[Kind.MISS] = (shown.truth_kinds() == Kind.MISS).sum()
    return {kind.words: ErrorFigures(int(counts[kind]), float(cost)) for kind, cost in zip(ERRORS, costs, strict=True)}
