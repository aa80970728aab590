"""How repeats, ignore zones, smoothing and ranges combine on the boxes of one field.

Each step sets only its own mark on a box. Label, confidence and reasons are then worked out afresh from the marks
and from what the detector said, so the steps can be made and undone in any order with the same result.

Boxes are rows of a table, in stored order, with these columns:

    label, confidence, suppressed    what every reader sees
    raw_label, raw_confidence        what the detector said, where that differs
    smoothed_label                   smoothing's mark: the label that it left on the box
    range_weight                     the mark of a species outside its range: 0 suppresses, more scales the confidence
    image, x, y, width, height       the row of its image, and where it is
    sequence, frame                  a number for its sequence, and its image's place in it
"""

import polars as pl

from wildfo.records import OUT_OF_RANGE
from wildfo.survey.smoothing import smoothed

SECOND_LABEL = "second label"
"""The reason on a box that smoothing found to be a weaker guess at an animal that has a box already."""

STORED = ("label", "confidence", "suppressed", "raw_label", "raw_confidence", "smoothed_label", "range_weight")

_LABEL, _RAW_LABEL, _SMOOTHED, _WEIGHT = map(pl.col, ("label", "raw_label", "smoothed_label", "range_weight"))
_EDITED = _LABEL.ne_missing(_SMOOTHED) & (_SMOOTHED.is_not_null() | _RAW_LABEL.is_not_null())
"""Somebody else has changed this label, and it stays as they left it."""


def with_reason(reason: str, present: pl.Expr) -> pl.Expr:
    """The `suppressed` column with one reason present or absent."""
    reasons = pl.col("suppressed")
    has = reasons.list.contains(reason)
    added, removed = reasons.list.concat(pl.lit(reason)).list.sort(), reasons.list.set_difference([reason]).list.sort()
    return pl.when(present & ~has).then(added).when(~present & has).then(removed).otherwise(reasons).alias("suppressed")


def unsettled(boxes: pl.DataFrame) -> pl.DataFrame:
    """The boxes without the effects of smoothing and ranges, but with their marks: `smooth` and `range_weight`."""
    weighted = _WEIGHT.is_not_null()
    return boxes.with_columns(
        with_reason(OUT_OF_RANGE, pl.col("suppressed").list.contains(OUT_OF_RANGE) & ~weighted),
        label=pl.when(_EDITED).then(_LABEL).otherwise(pl.coalesce(_RAW_LABEL, _LABEL)),
        raw_label=pl.when(_EDITED).then(_RAW_LABEL),
        confidence=pl.when(weighted).then(pl.coalesce("raw_confidence", "confidence")).otherwise("confidence"),
        raw_confidence=pl.when(~weighted).then("raw_confidence"),
        edited=_EDITED,
        smooth=_SMOOTHED.is_not_null(),
    ).with_columns(with_reason(SECOND_LABEL, pl.lit(False)))


def settled(boxes: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """Put the marks of `unsettled` boxes into effect."""
    relabel, second = smoothed(boxes, threshold)
    # Smoothing hands out no species that is out of range, so the weight of the old label no longer applies.
    weight = pl.when(pl.col("relabel").is_null()).then(_WEIGHT)
    label = pl.coalesce("relabel", _LABEL)
    return (
        boxes.with_columns(relabel=relabel, second=second)
        .with_columns(with_reason(SECOND_LABEL, pl.col("second")))
        .with_columns(
            with_reason(OUT_OF_RANGE, (weight == 0).fill_null(pl.col("suppressed").list.contains(OUT_OF_RANGE))),
            label=label,
            raw_label=pl.when(pl.col("relabel").is_not_null()).then(_LABEL).otherwise(_RAW_LABEL),
            smoothed_label=pl.when("edited").then(_SMOOTHED).when("smooth").then(label),
            confidence=pl.when(weight > 0).then(pl.col("confidence") * weight).otherwise("confidence"),
            raw_confidence=pl.when(weight > 0).then("confidence").otherwise("raw_confidence"),
        )
    )
