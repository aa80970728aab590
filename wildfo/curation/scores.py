"""Why an image deserves attention, and how much. Scores are in errors: 2.0 is about two wrong or missed boxes.

Each function takes one page of images and gives findings: rows of `image`, `cost` and `reason`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo.boxes import Array, Boxes
from wildfo.evaluation.classes import ClassMap
from wildfo.evaluation.error_types import Kind, classify
from wildfo.evaluation.matching import MATCH_IOU, NONE, confidences, match, overlaps

FINDINGS = pl.Schema({"image": pl.Int64, "cost": pl.Float64, "reason": pl.String})

FALSE_BOX_COST = {Kind.WRONG_SPECIES: 1.0, Kind.BACKGROUND: 1.0, Kind.DUPLICATE: 0.5, Kind.LOOSE_BOX: 0.5}
"""Times the box's confidence. A true box that is not found costs 1, or 0.5 if only its box is loose."""
CLASS_WEIGHT_RANGE = (0.5, 3.0)

SUSPECT_FROM = 0.25
"""The least suspicion, from 0 to 1, that is worth a person's time."""
LOOSE_IOU = 0.4
"""From this overlap up, a prediction is more and more likely a loose box around a labelled animal."""
LABEL_TRUST = 0.1
"""The confidence that a label has on its side before any detector supports it."""
IN_COMPANY = 0.5
"""Suspicion of a label is halved where the image has another of its class: animals keep to their own kind."""


@dataclass(frozen=True)
class Run:
    """One detector's boxes on a page, down to the confidence floor."""

    name: str
    boxes: Boxes
    threshold: float


def findings(image: Array, cost: Array, reason: str, **columns: Array | pl.Series) -> pl.DataFrame:
    """Findings whose reason has a `{}` for each of the columns, in order."""
    table = pl.DataFrame(
        {"image": image, "cost": cost, **columns}, schema_overrides={"image": pl.Int64, "cost": pl.Float64}
    )
    return table.select("image", "cost", reason=pl.format(reason, *columns) if columns else pl.lit(reason))


def names(boxes: Boxes, which: Array | slice = slice(None)) -> pl.Series:
    """Some boxes' class names."""
    return pl.Series(boxes.classes, dtype=pl.String).gather(boxes.label[which])


def class_weights(classes: Sequence[str], counts: Mapping[str, int]) -> Array:
    """AP is a mean over classes, so an error costs more where a class has few boxes. The root tempers that."""
    sizes = np.array([counts.get(name, 0) for name in classes], dtype=float)
    weights = np.ones(len(classes))
    if (sizes > 0).any():
        weights[sizes > 0] = np.sqrt(sizes[sizes > 0].mean() / sizes[sizes > 0])
    return np.clip(weights, *CLASS_WEIGHT_RANGE)


def errors(truth: Boxes, run: Run, classes: ClassMap, weights: Array) -> pl.DataFrame:
    """What a run gets wrong on labelled images, by the weights of `classes`."""
    truth, found = classes.apply(truth.where(run.boxes.known[truth.image]), run.boxes.above(run.threshold))
    verdicts = classify(truth, found)
    cost = confidences(found) * weights[found.label]
    for kind, factor in FALSE_BOX_COST.items():
        cost[verdicts.found == kind] *= factor
    # A true box that only a faulty prediction covers is lost too. That prediction carries its cost, once.
    aimed = np.flatnonzero(verdicts.target != NONE)
    aimed = aimed[(verdicts.truth[verdicts.target[aimed]] == verdicts.found[aimed])]
    aimed = aimed[np.unique(verdicts.target[aimed], return_index=True)[1]]
    cost[aimed] += weights[truth.label[verdicts.target[aimed]]] * np.where(
        verdicts.found[aimed] == Kind.LOOSE_BOX, 0.5, 1
    )

    blank = truth.counts[found.image] == 0
    background = verdicts.found == Kind.BACKGROUND
    wordings = {
        "sees {} on a confirmed blank": background & blank,
        "sees {} where there is none": background & ~blank,
        "boxes {} twice": verdicts.found == Kind.DUPLICATE,
        "boxes {} loosely": verdicts.found == Kind.LOOSE_BOX,
    }
    missed, confused = verdicts.truth == Kind.MISS, verdicts.found == Kind.WRONG_SPECIES
    real = names(truth, verdicts.target[confused])
    parts = [
        findings(truth.image[missed], weights[truth.label[missed]], "misses {}", name=names(truth, missed)),
        findings(found.image[confused], cost[confused], "takes {} for {}", real=real, said=names(found, confused)),
        *(findings(found.image[mask], cost[mask], text, name=names(found, mask)) for text, mask in wordings.items()),
    ]
    return _said_by(run, pl.concat(parts))


def suspect_labels(truth: Boxes, run: Run, classes: ClassMap) -> pl.DataFrame:
    """Where a run is confident against the labels: an animal without a box, or a box under another name."""
    truth, found = classes.apply(truth.where(run.boxes.known[truth.image]), run.boxes)
    confidence, pairs = confidences(found), overlaps(truth, found)
    close = pairs.where(pairs.iou >= MATCH_IOU)

    nearest = np.zeros(len(found))
    np.maximum.at(nearest, pairs.found, pairs.iou)
    missing = confidence * np.clip((MATCH_IOU - nearest) / (MATCH_IOU - LOOSE_IOU), 0, 1)

    support = np.zeros(len(truth))
    np.maximum.at(support, close.truth[close.same_class], confidence[close.found[close.same_class]])
    matched = match(truth, found, pairs=pairs).truth_of != NONE
    # A detector that never says a class cannot speak against it.
    known = ~np.isin(np.array(classes.classes, dtype=object), classes.unknown_to_run)
    rivals = close.where(~close.same_class & ~close.crowd & ~matched[close.found] & known[truth.label[close.truth]])
    rivals = rivals.where(confidence[rivals.found] > support[rivals.truth])
    lead = confidence[rivals.found] / (confidence[rivals.found] + support[rivals.truth] + LABEL_TRUST)
    _, kind, company = np.unique(truth.image * len(truth.classes) + truth.label, False, True, True)
    lead *= np.where(company[kind[rivals.truth]] > 1, IN_COMPANY, 1)
    labelled, said = names(truth, rivals.truth), names(found, rivals.found)
    suspects = pl.concat(
        [
            findings(found.image, missing, "sees {} where no box is: the label may be missing", name=names(found)),
            findings(found.image[rivals.found], lead, "sees {} in a box labelled {}", said=said, labelled=labelled),
        ]
    )
    # The best evidence decides. A sum would rank crowded images by their many weak doubts.
    suspects = suspects.filter(pl.col("cost") >= SUSPECT_FROM).sort("cost", descending=True, maintain_order=True)
    return _said_by(run, suspects.unique("image", keep="first", maintain_order=True))


def uncertainty(run: Run) -> pl.DataFrame:
    """The errors that a run expects of itself, reading each confidence as the chance of being right."""
    found = run.boxes
    confidence, count = confidences(found), len(found.known)
    shown = confidence >= run.threshold
    pairs = overlaps(found, found, MATCH_IOU)
    beaten = pairs.where((confidence[pairs.found] < confidence[pairs.truth]) & shown[pairs.truth]).best()
    # Of two boxes on one animal, one is wrong. A faint box on a found animal hides no other.
    second = np.isin(np.arange(len(found)), beaten.found)
    twice = beaten.where(shown[beaten.found])
    same, other = twice.where(twice.same_class), twice.where(~twice.same_class)

    unsure = np.bincount(found.image, shown * (1 - confidence), count)
    boxes = np.bincount(found.image[shown], minlength=count)
    faint, weakest, strongest = ~shown & ~second, np.ones(count), np.zeros(count)
    np.minimum.at(weakest, found.image[shown], confidence[shown])
    np.maximum.at(strongest, found.image[faint], confidence[faint])
    hidden = np.bincount(found.image, faint * confidence, count)
    # An animal that is lost with its whole image is the error that nobody will notice later.
    hidden = np.where(boxes > 0, hidden, np.maximum(hidden, strongest / max(run.threshold, np.finfo(float).eps)))
    doubted, hiding = np.flatnonzero(unsure), np.flatnonzero(hidden)
    parts = [
        findings(doubted, unsure[doubted], "is unsure, down to confidence {}", low=weakest[doubted].round(2)),
        findings(hiding, hidden[hiding], "may miss something: a faint box at {}", high=strongest[hiding].round(2)),
        findings(found.image[same.found], np.ones(len(same.found)), "boxes {} twice", name=names(found, same.found)),
        findings(
            found.image[other.found],
            np.ones(len(other.found)),
            "wavers between {} and {}",
            first=names(found, other.truth),
            second=names(found, other.found),
        ),
    ]
    return _said_by(run, pl.concat(parts))


def disagreement(run: Run, other: Run, classes: ClassMap) -> pl.DataFrame:
    """A run's detections that another lacks. Each is an error of one of the two. `classes` has the other as truth."""
    theirs, ours = classes.apply(other.boxes.above(other.threshold), run.boxes.above(run.threshold))
    ours = ours.where(theirs.known[ours.image])
    # A species that the other was never taught is no sign of a hard image.
    taught = np.isin(np.array(classes.classes, dtype=object), list(classes.truth.values()))
    verdicts = classify(theirs, ours)
    renamed = (verdicts.found == Kind.WRONG_SPECIES) & taught[ours.label]
    alone = (verdicts.found != Kind.CORRECT) & ~renamed & taught[ours.label]
    rival = pl.lit(other.name)
    lone = findings(ours.image[alone], np.ones(alone.sum()), "sees {} where ", name=names(ours, alone))
    differing = findings(ours.image[renamed], np.ones(renamed.sum()), "sees {} where ", name=names(ours, renamed))
    parts = [
        lone.with_columns(pl.col("reason") + rival + " does not"),
        differing.with_columns(pl.col("reason") + rival + " sees " + names(theirs, verdicts.target[renamed])),
    ]
    return _said_by(run, pl.concat(parts))


def _said_by(run: Run, found: pl.DataFrame) -> pl.DataFrame:
    return found.with_columns(reason=pl.lit(f"{run.name} ") + pl.col("reason"))
