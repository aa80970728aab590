"""Precision-recall curves as COCO defines them, and what each kind of error costs."""

from dataclasses import dataclass

import numpy as np

from wildfo.boxes import Array
from wildfo.evaluation.error_types import ERRORS, Kind
from wildfo.evaluation.matching import NONE
from wildfo.evaluation.scores import IOU_THRESHOLDS, Scores

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Sweep:
    """By IoU threshold, class and recall. NaN for a class without true boxes."""

    precision: Array
    confidence: Array
    """The threshold that gives each recall, or 0 where none does."""
    recall: Array
    """The greatest that is reached."""


def sweep(scores: Scores) -> Sweep:
    totals, order = scores.totals(), grouped(scores.found["label"].to_numpy())
    label, confidence, hits, ignored = (
        scores.found[name].to_numpy()[order] for name in ("label", "confidence", "hits", "ignored")
    )
    precision, thresholds = np.full((2, len(IOU_THRESHOLDS), len(totals), len(RECALLS)), np.nan)
    recall, present = np.full(precision.shape[:2], np.nan), totals > 0
    for step in range(len(IOU_THRESHOLDS)):
        counted = (ignored & (1 << step)) == 0 if ignored.any() else slice(None)
        classes, hit = label[counted], (hits[counted] & (1 << step)) != 0
        precision[step, present], last = curves(classes, hit, totals)
        thresholds[step, present] = np.append(confidence[counted], 0)[last]
        recall[step, present] = np.bincount(classes[hit], minlength=len(totals))[present] / totals[present]
    return Sweep(precision, thresholds, recall)


def grouped(group: Array) -> Array:
    """The order that brings groups together and keeps the order within each."""
    # NumPy sorts 16-bit numbers in linear time.
    return np.argsort(group.astype(np.uint16) if group.max(initial=0) < 2**16 else group, kind="stable")


def curves(group: Array, hit: Array, totals: Array) -> tuple[Array, Array]:
    """For each group that has true boxes: the precision at RECALLS, and the prediction that reaches each (or NONE).

    The predictions are sorted by group, and by falling confidence within one.
    """
    every, present = np.arange(len(totals) + 1, dtype=group.dtype), np.flatnonzero(totals)
    at = np.flatnonzero(hit)
    owner = group[at]
    starts, firsts = np.searchsorted(group, every), np.searchsorted(owner, every)
    precision = (np.arange(1, len(at) + 1) - firsts[owner]) / (at + 1 - starts[owner])
    # The offset keeps one group's running maximum out of the next.
    precision = np.maximum.accumulate((precision - 2.0 * owner)[::-1])[::-1] + 2.0 * owner
    total = totals[present, None]
    needed = np.ceil(RECALLS * total).astype(int)
    needed -= (needed - 1) / total >= RECALLS  # COCO compares quotients, and products round differently.
    needed += needed / total < RECALLS
    index = firsts[present, None] + np.maximum(needed, 1) - 1
    index[index >= firsts[present + 1, None]] = NONE
    last = np.append(at, NONE)[index]
    last[:, 0] = np.where(starts[present] < starts[present + 1], starts[present], NONE)
    return np.append(precision, 0)[index], last


def average_precisions(group: Array, hit: Array, totals: Array) -> Array:
    """Per group, from predictions in the order of falling confidence. NaN for a group without true boxes."""
    order, result = grouped(group), np.full(len(totals), np.nan)
    result[totals > 0] = curves(group[order], hit[order], totals)[0].mean(axis=1)
    return result


def mean_of_known(values: Array, axis: int = -1) -> Array:
    """The mean without NaNs, or NaN."""
    return share(np.nansum(values, axis), (~np.isnan(values)).sum(axis))


def share(part: Array | float, whole: Array | float) -> Array:
    """NaN where there is nothing to divide by."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(part, whole)


def error_costs(scores: Scores) -> dict[Kind, float]:
    """How much mAP50 would rise if the errors of one kind were mended, and no others."""
    label, kind, target = (scores.found[name].to_numpy() for name in ("label", "kind", "target"))
    true_label, status, totals = scores.truth["label"].to_numpy(), scores.truth_kinds(), scores.totals()
    hit, false = scores.outcomes()
    counted = hit | false

    def mended(error: Kind) -> float:
        # The most confident of the faulty boxes on an animal that was not found becomes its match. The rest go.
        curable = np.flatnonzero((kind == error) & (np.append(status, Kind.CORRECT)[target] != Kind.CORRECT))
        cured = curable[np.unique(target[curable], return_index=True)[1]]
        labels, hits, keep = label.copy(), hit.copy(), counted & (kind != error)
        labels[cured], hits[cured], keep[cured] = true_label[target[cured]], True, True
        excused = np.bincount(true_label[status == error], minlength=len(totals)) if error == Kind.MISS else 0
        return float(mean_of_known(average_precisions(labels[keep], hits[keep], totals - excused)))

    before = float(mean_of_known(average_precisions(label[counted], hit[counted], totals)))
    return {error: float(np.maximum(mended(error) - before, 0)) for error in ERRORS}
