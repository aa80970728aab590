"""Smoothing species over a sequence: an odd frame takes the species of the others, a real companion stays."""

import numpy as np
import polars as pl

from wildfo.boxes import Array, iou
from wildfo.labels import ANIMAL, generic_class, name_key

MIN_AGREEING_FRAMES = 2
FRAMES_PER_DISSENT = 4
"""Past the first, each odd frame needs this many that agree, and no two odd frames may follow each other."""
SAME_ANIMAL_IOU = 0.7
"""Boxes of two species that overlap this much are two guesses at one animal."""

_VAGUE = {ANIMAL, "unknown", "unidentified", "unknown animal", "other"}


def disputed(boxes: pl.DataFrame, threshold: float) -> pl.Expr:
    """Whether a box takes part in smoothing: a detected animal in a sequence with more than one species."""
    animals = [name for name in boxes["label"].unique() if generic_class(name) == ANIMAL]
    counts = pl.col("label").is_in(animals) & (pl.col("confidence").fill_null(1) >= threshold)
    return counts & pl.col("sequence").is_not_null() & (pl.col("label").filter(counts).n_unique().over("sequence") > 1)


def smoothed(boxes: pl.DataFrame, threshold: float) -> tuple[pl.Series, Array]:
    """For boxes as `flags.unsettled` gives them: each one's new label or null, and whether it is a second label."""
    relabel, second = pl.Series([], dtype=pl.String).extend_constant(None, len(boxes)), np.zeros(len(boxes), bool)
    if not boxes["smooth"].any():
        return relabel, second
    live = boxes.with_row_index("row").filter(
        pl.col("smooth").any().over("sequence"), pl.col("suppressed").list.len() == 0
    )
    live = live.filter(disputed(live, threshold)).with_columns(
        pl.col("confidence").fill_null(1),
        free=pl.col("smooth") & ~pl.col("edited"),
        vague=pl.col("label").is_in([name for name in live["label"].unique() if name_key(name) in _VAGUE]),
        in_range=pl.col("range_weight").is_null(),
    )
    shadowed = _shadowed(live)
    second[live.filter(shadowed, "free")["row"].to_numpy()] = True
    odd = _odd(live.filter(~shadowed)).filter("free")
    return relabel.scatter(odd["row"], odd["winner"]), second


def _shadowed(boxes: pl.DataFrame) -> Array:
    """Whether each box lies on a better box of another species."""
    ranked = boxes.with_row_index("at").sort("in_range", ~pl.col("vague"), "confidence", "label").with_row_index("rank")
    ranked = ranked.filter(pl.col("label").n_unique().over("image") > 1).select("image", "at", "rank", "label")
    pairs = ranked.join(ranked, "image").filter(
        pl.col("rank") < pl.col("rank_right"), pl.col("label") != pl.col("label_right")
    )
    weaker, better = pairs["at"].to_numpy(), pairs["at_right"].to_numpy()
    xywh = boxes.select("x", "y", "width", "height").to_numpy()
    shadowed = np.zeros(len(boxes), bool)
    shadowed[weaker[iou(xywh[weaker], xywh[better]) >= SAME_ANIMAL_IOU]] = True
    return shadowed


def _odd(boxes: pl.DataFrame) -> pl.DataFrame:
    """The boxes whose species is outvoted, each with the `winner` of its sequence."""
    frames = boxes.group_by("sequence", "label", "frame").agg(
        pl.col("in_range").all(), pl.first("vague"), pl.max("confidence"), animals=pl.len()
    )
    species = frames.group_by("sequence", "label").agg(
        pl.col("in_range").all(),
        pl.first("vague"),
        frames=pl.len(),
        evidence=pl.col("confidence").sort().sum(),
        herd=pl.max("animals"),
        lasting=(pl.col("frame").sort().diff() == 1).any(),
    )
    winners = (
        species.filter("in_range", ~pl.col("vague"), pl.col("frames") >= MIN_AGREEING_FRAMES)
        .sort("frames", "evidence", "label")
        .unique("sequence", keep="last")
        .select("sequence", "herd", winner="label", votes="frames", support="evidence")
    )
    beside = frames.select("sequence", "frame", winner="label", beside="animals")
    company = (
        frames.join(winners, "sequence")
        .join(beside, ["sequence", "frame", "winner"])
        .group_by("sequence", "label")
        # One more animal than the winner ever numbers cannot be one of the winner's, mislabelled.
        .agg(extra=(pl.col("animals") + pl.col("beside") > pl.col("herd")).any(), together=pl.len())
    )
    few = (pl.col("frames") == 1) | ((pl.col("frames") * FRAMES_PER_DISSENT <= pl.col("votes")) & ~pl.col("lasting"))
    outvoted = few & (pl.col("evidence") < pl.col("support")) & (pl.col("together").fill_null(0) < 2)
    losers = (
        species.join(winners, "sequence")
        .join(company, ["sequence", "label"], how="left")
        .filter(pl.col("label") != pl.col("winner"), ~pl.col("extra").fill_null(False), pl.col("vague") | outvoted)
    )
    return boxes.join(losers.select("sequence", "label", "winner"), ["sequence", "label"])
