"""From pages of boxes to one ranked table of images, each with its score and its reasons in words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import polars as pl

from wildfo.boxes import Array, Boxes, Images
from wildfo.curation import scores
from wildfo.curation.scores import Run
from wildfo.evaluation.classes import ClassMap, ClassMismatchError, generic_classes, reconcile
from wildfo.evaluation.matching import confidences
from wildfo.labels import ANIMAL, name_key
from wildfo.records import REPEAT, TRUTH, RunInfo

ERRORS, LABELS, UNLABELLED = PURPOSES = ("errors", "labels", "unlabelled")

COLUMNS = ("filepath", "fingerprint", "site", "sequence", "captured_at", "clip_time")
MAX_REASONS = 3

RARE_SHARE = 0.25
"""A species is rare below this share of the mean number of boxes per species."""
SPOTS = 8
"""An image's main box lies in one of 8 x 8 spots of the frame."""
LONE_FRAME_COST = 0.5
"""A detection between two empty frames may be a false alarm, or a fast animal."""


@dataclass
class Miner:
    """Scores images page by page, keeping a few numbers and sentences for each and none of its boxes."""

    purpose: str
    runs: Sequence[RunInfo]
    """With every class that each can give, and the threshold to use."""
    labelled: Mapping[str, int]
    """The dataset's true boxes, by class."""
    any_animal: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._maps: dict[tuple[str, str], ClassMap] = {}
        if self.purpose == UNLABELLED:
            for run, other in permutations(self.runs, 2):
                try:
                    self._maps[run.name, other.name] = reconcile(other.classes, run.classes, fold=self.any_animal)
                except ClassMismatchError:
                    self._maps[run.name, other.name] = reconcile(other.classes, run.classes, fold=True)
            return
        mismatches = []
        for run in self.runs:
            try:
                self._maps[run.name, TRUTH] = reconcile(self.labelled, run.classes, run=run.name, fold=self.any_animal)
                self.notes += self._maps[run.name, TRUTH].notes
            except ClassMismatchError as mismatch:
                mismatches.append(mismatch)
                self.notes.append(f"Left out: {mismatch}")
        if not self._maps:
            raise mismatches[0]
        self.runs = [run for run in self.runs if (run.name, TRUTH) in self._maps]

    def rank(self, pages: Iterable[Images], repeats: pl.DataFrame) -> pl.DataFrame:
        """Every image that a run has processed: its `COLUMNS`, `score` and `reasons`, and what the budget needs.

        Those are `label` and `spot`, of its main box, and `negative`: it teaches what is not an animal.
        `repeats` comes from `confirmed_repeats`.
        """
        tables, found, seen, first = [], [], [], 0
        for page in pages:
            page = page.where(np.any([page.boxes[run.name].known for run in self.runs], axis=0))
            runs = [Run(run.name, page.boxes[run.name], run.threshold) for run in self.runs]
            table, findings, sightings = self._score(page, runs)
            tables.append(table)
            found.append(findings.with_columns(pl.col("image") + first))
            if self.purpose == UNLABELLED:
                seen.append(sightings.with_columns(pl.col("image") + first).drop("spot"))
            first += len(page)
        table = pl.concat(tables, rechunk=True).with_row_index("image").with_columns(pl.col("image").cast(pl.Int64))
        later = [repeats.join(table.select("id", "image"), on="id").select(*scores.FINDINGS)]
        table = table.with_columns(repeat=_totals(later[0], len(table)))
        if self.purpose == UNLABELLED:
            sightings = pl.concat(seen)
            later += [self._flicker(table, sightings), self._rare(sightings)]
        score = pl.col("score") + _totals(pl.concat(later), len(table))
        ordered = pl.concat([*found, *later]).sort("cost", descending=True, maintain_order=True)
        reasons = ordered.group_by("image").agg(reasons=pl.col("reason").head(MAX_REASONS))
        table = table.with_columns(score=score, negative=pl.col("blank") | (pl.col("repeat") > pl.col("score")))
        table = table.join(reasons, on="image", how="left", maintain_order="left")
        return table.select("id", *COLUMNS[:4], "score", "reasons", "label", "spot", "negative")

    def _score(self, page: Images, runs: Sequence[Run]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        sightings = pl.concat(_sightings(run.boxes.above(run.threshold), number) for number, run in enumerate(runs))
        subjects = sightings.sort("confidence", descending=True, maintain_order=True)
        blank = np.zeros(len(page), dtype=bool)
        if self.purpose == UNLABELLED:
            findings = self._doubts(runs)
        else:
            truth = page.boxes[TRUTH]
            # The mean over the runs that saw an image, so that a score means the same with one run or five.
            witnesses = np.sum([run.boxes.known for run in runs], axis=0)
            findings = _weighted(pl.concat(self._against_labels(truth, run) for run in runs), 1 / witnesses)
            subjects = pl.concat([_sightings(truth, -1), subjects])
            blank = (truth.counts == 0) & (self.purpose == ERRORS)
        table = page.table.with_columns(
            image=pl.int_range(pl.len()),
            score=_totals(findings, len(page)),
            blank=pl.Series(blank),
            **{f"seen{number}": pl.Series(run.boxes.known) for number, run in enumerate(runs)},
        )
        main = subjects.unique("image", keep="first").select("image", "label", "spot")
        return (
            table.join(main, on="image", how="left", maintain_order="left").drop("image"),
            _worded(findings),
            sightings,
        )

    def _doubts(self, runs: Sequence[Run]) -> pl.DataFrame:
        """The errors to expect of the first run that saw each image. The other runs are second opinions."""
        known = np.array([run.boxes.known for run in runs])
        first, others = known.argmax(axis=0), np.maximum(known.sum(axis=0) - 1, 1)
        parts = []
        for number, run in enumerate(runs):
            if not (leads := first == number).any():
                continue
            parts.append(_weighted(scores.uncertainty(run), leads))
            for other in runs[number + 1 :]:
                for one, another in ((run, other), (other, run)):
                    # Where two runs differ, one of them is wrong: half an error for each.
                    differences = scores.disagreement(one, another, self._maps[one.name, another.name])
                    parts.append(_weighted(differences, leads / others / 2))
        return pl.concat([scores.FINDINGS.to_frame(), *parts])

    def _against_labels(self, truth: Boxes, run: Run) -> pl.DataFrame:
        classes = self._maps[run.name, TRUTH]
        if self.purpose == LABELS:
            return scores.suspect_labels(truth, run, classes)
        counts: Counter[str] = Counter()
        for name, scored_as in classes.truth.items():
            counts[scored_as] += self.labelled[name]
        return scores.errors(truth, run, classes, scores.class_weights(classes.classes, counts))

    def _flicker(self, table: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
        """Frames on which a run changes its mind for just a moment."""
        frames = table.select("image", "sequence", "captured_at", "clip_time", pl.col(r"^seen\d+$"))
        frames = frames.drop_nulls("sequence").sort("sequence", "captured_at", "clip_time", "image")
        label = pl.col("label")
        before, after = label.shift(1), label.shift(-1)
        parts = []
        for number, run in enumerate(self.runs):
            top = sightings.filter(run=number).unique("image", keep="first").select("image", "label")
            mine = frames.filter(f"seen{number}").join(top, on="image", how="left", maintain_order="left")
            inside = pl.col("sequence").shift(1) == pl.col("sequence").shift(-1)
            earlier, later = label.forward_fill().over("sequence"), label.backward_fill().over("sequence")
            lone = inside & label.is_not_null() & before.is_null() & after.is_null()
            reason = (
                pl.when(label.is_null() & earlier.is_not_null() & later.is_not_null())
                .then(pl.format(" loses {} between frames that show it", earlier))
                .when(inside & (before == after) & (label != before))
                .then(pl.format(" sees {} between frames of {}", label, before))
                .when(lone)
                .then(pl.format(" sees {} between empty frames", label))
            )
            cost = pl.when(lone).then(LONE_FRAME_COST).otherwise(1.0) / len(self.runs)
            parts.append(mine.select("image", cost=cost, reason=pl.lit(run.name) + reason).drop_nulls())
        return pl.concat(parts)

    def _rare(self, sightings: pl.DataFrame) -> pl.DataFrame:
        """Species that have few labels, or that are seldom seen where none has labels yet."""
        kinds = {name: kind for run in self.runs for name, kind in generic_classes(run.classes).items()}
        species = {name: name_key(name) for name, kind in kinds.items() if kind == ANIMAL and name_key(name) != ANIMAL}
        sightings = sightings.filter(pl.col("label").is_in(list(species)))
        from_labels = not set(species.values()).isdisjoint(map(name_key, self.labelled))
        counts: Counter[str] = Counter()
        for name, count in self.labelled.items() if from_labels else sightings["label"].value_counts().iter_rows():
            if name_key(name) in species.values():
                counts[name_key(name)] += count
        limit = RARE_SHARE * counts.total() / max(len(counts), 1)
        rarity = {name: 1 - counts[key] / limit for name, key in species.items() if counts[key] < limit}
        rare = sightings.filter(pl.col("label").is_in(list(rarity))).group_by("image", "label", maintain_order=True)
        return rare.agg(pl.col("confidence").max()).select(
            "image",
            cost=pl.col("confidence") * pl.col("label").replace_strict(rarity, default=0.0, return_dtype=pl.Float64),
            reason=pl.format("{} is rare " + ("among the labels" if from_labels else "here"), "label"),
        )


def confirmed_repeats(pages: Iterable[Images]) -> pl.DataFrame:
    """A finding, by `id`, for each image on which a run fell for something that a person confirmed as a repeat.

    The pages hold runs as the detectors made them, with `suppressed`.
    """
    parts = [pl.DataFrame(schema={"id": pl.String, "cost": pl.Float64, "reason": pl.String})]
    for page in pages:
        for run, boxes in page.boxes.items():
            boxes = boxes.where(np.array([REPEAT in (why or ()) for why in boxes.extra["suppressed"]], dtype=bool))
            reason = pl.lit(f"{run} takes a confirmed repeat for ") + scores.names(boxes)
            ids = page.table.select(pl.col("id").gather(boxes.image))
            parts.append(ids.with_columns(cost=pl.Series(confidences(boxes)), reason=reason))
    return pl.concat(parts).sort("cost", descending=True, maintain_order=True).unique("id", keep="first")


def _sightings(boxes: Boxes, run: int) -> pl.DataFrame:
    """The most confident box of each class on each image, the most confident first."""
    centre = np.clip(np.nan_to_num(boxes.xywh[:, :2] + boxes.xywh[:, 2:] / 2) * SPOTS, 0, SPOTS - 1).astype(np.int16)
    table = pl.DataFrame(
        {
            "image": boxes.image.astype(np.int64),
            "run": np.full(len(boxes), run, dtype=np.int16),
            "label": scores.names(boxes),
            "confidence": confidences(boxes),
            "spot": centre[:, 0] * SPOTS + centre[:, 1],
        }
    )
    ordered = table.sort("confidence", descending=True, maintain_order=True)
    return ordered.unique(["image", "label"], keep="first", maintain_order=True)


def _weighted(findings: pl.DataFrame, by_image: Array) -> pl.DataFrame:
    weights = pl.Series(by_image[findings["image"].to_numpy()].astype(float))
    return findings.with_columns(pl.col("cost") * weights).filter(pl.col("cost") > 0)


def _totals(findings: pl.DataFrame, images: int) -> pl.Series:
    return pl.Series(np.bincount(findings["image"].to_numpy(), findings["cost"].to_numpy(), images), dtype=pl.Float64)


def _worded(findings: pl.DataFrame) -> pl.DataFrame:
    """Each image's few costliest reasons, with repeated ones counted."""
    merged = findings.group_by("image", "reason", maintain_order=True).agg(pl.col("cost").sum(), pl.len())
    merged = merged.sort("cost", descending=True, maintain_order=True)
    merged = merged.filter(pl.int_range(pl.len()).over("image") < MAX_REASONS)
    times = pl.when(pl.col("len") > 1).then(pl.format("{} ({} times)", "reason", "len")).otherwise("reason")
    return merged.select("image", "cost", reason=times)
