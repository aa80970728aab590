"""Mine: find the images most worth labelling, checking or training on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import polars as pl

from wildfo import progress, store
from wildfo.boxes import Array, Images
from wildfo.curation import budget as budgets
from wildfo.curation import duplicates, holdout, mining
from wildfo.curation.mining import ERRORS, LABELS, PURPOSES, UNLABELLED, Miner
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.media.headers import MISSING
from wildfo.records import HELD_OUT, REPEAT, TRUTH, RunInfo
from wildfo.store import husks, marks
from wildfo.store.documents import NO_LABEL

PICKS_SHOWN = 10

_AIMS = {ERRORS: "with the costliest errors", LABELS: "with suspect labels", UNLABELLED: "most worth labelling"}
_HELD = "held out, or at a held-out site (--tag val or --tag test mines those)"


@dataclass(frozen=True)
class Pick:
    id: str
    filepath: str
    score: float
    reasons: list[str]
    name: str
    """Its path below the imported folder, which tells its camera or clip."""


@dataclass(frozen=True)
class Mining(Result):
    """The picks, the best first. They carry the tag `tag` and fill the saved view `view`."""

    purpose: str
    tag: str
    view: str
    thresholds: dict[str, float]
    """By run."""
    scored: int
    picks: list[Pick]
    negatives: int
    """Picks that teach what is not an animal: confirmed blanks that fooled a run, and confirmed repeats."""
    sites: dict[str, int]
    species: dict[str, int]
    left_out: dict[str, int]
    notes: tuple[str, ...]

    def display(self) -> list[Block]:
        first, *rest = (name if self.purpose == LABELS else f"{name} at {at:g}" for name, at in self.thresholds.items())
        advised = self.purpose == UNLABELLED and rest
        runs = f"{first}, with second opinions from {', '.join(rest)}" if advised else ", ".join([first, *rest])
        blocks: list[Block] = [
            f"Picked the {counted(len(self.picks), 'image')} {_AIMS[self.purpose]} out of {self.scored:,}, by {runs}. "
            f"They have the tag and the saved view {self.view!r}."
            if self.picks
            else f"None of {counted(self.scored, 'image')} stands out for {self.purpose}, by {runs}.",
            *self.notes,
        ]
        if self.picks:
            rows = [(pick.name, pick.score, "; ".join(pick.reasons)) for pick in self.picks[:PICKS_SHOWN]]
            blocks.append(Table("The first picks", ("image", "score", "why"), rows))
        spread = [counted(len(self.sites), "site")] * bool(self.sites)
        spread += [counted(len(self.species), "class", "classes")] * bool(self.species)
        spread += [counted(self.negatives, "hard negative")] * bool(self.negatives)
        if spread:
            blocks.append(f"The picks cover {', '.join(spread)}.")
        return blocks + ([Table("Passed over", ("why", "images"), [*self.left_out.items()])] if self.left_out else [])


def mine(
    target: store.Target,
    runs: str | Sequence[str] | None = None,
    *,
    purpose: str | None = None,
    tag: str | None = None,
    budget: int = 200,
    save_as: str = "hard",
    conf: float | None = None,
    any_animal: bool = False,
    diverse: bool = True,
    per_sequence: int = 1,
    negatives: float = 0.1,
    embeddings: bool = False,
) -> Mining:
    """Score images, store `hard_score` and `hard_reasons`, and mark the best with a tag and a saved view.

    `errors` and `unlabelled` are for training, so they skip held-out images and sites unless `tag` names them.

    Args:
        target: a dataset, a view or a dataset's name.
        runs: by default, all. For `unlabelled`, the first is the detector to improve and the others advise.
        purpose: `errors` ranks boxed images by what the runs' errors cost; `labels` finds boxes that are probably
            missing or misnamed; `unlabelled` ranks unboxed images by uncertainty, disagreement, flicker and rarity.
            By default `errors` if there are boxed images to mine, and otherwise `unlabelled`.
        tag: only the images with this tag.
        budget: the most images to pick.
        save_as: the tag and the saved view. An earlier pass under this name is replaced.
        conf: a confidence threshold in place of each run's own.
        any_animal: fold species into animal, person and vehicle.
        diverse: spread the picks over sequences, sites and species, and drop near duplicates. `labels` never does,
            since every bad label needs mending.
        per_sequence: the most frames from one sequence.
        negatives: the budget's share for confirmed blanks that fooled a run, and for confirmed repeats.
        embeddings: judge near duplicates with DINOv2 instead of thumbnails. Needs the `hf` extra.
    """
    purpose = purpose and purpose.lower().replace("unlabeled", UNLABELLED)
    _check(purpose, budget, conf, per_sequence, negatives)
    selection = store.select(target, tag)
    dataset = selection.dataset
    detectors = store.find_runs(dataset, runs)
    marks.check_name(dataset, save_as)
    alike: budgets.Grouping = _lookalikes
    if embeddings:
        from wildfo.curation.embeddings import Embedder

        alike = Embedder()

    with store.exclusive(dataset.name, "mining"):
        husks.mend(dataset)
        purpose, pool, left_out = _pool(selection, purpose)
        miner = Miner(
            purpose, [_settled(selection, run, conf) for run in detectors], _count(selection, TRUTH), any_animal
        )
        names = [run.name for run in miner.runs]
        kind = selection.having(TRUTH, [None]) if purpose == UNLABELLED else selection.lacking(TRUTH, [None])
        repeats = mining.confirmed_repeats(
            page
            for name in (names if purpose != LABELS else ())
            for page in store.scan(
                kind.having(f"{name}.detections.suppressed", [REPEAT]), boxes=[name], extra=["suppressed"], raw=True
            )
        )
        ranked = miner.rank(_pages(kind, pool, names if purpose == UNLABELLED else [TRUTH, *names]), repeats)
        if not (scored := len(ranked)):
            raise WildfoError(f"{', '.join(names)} processed none of the {len(pool):,} images to mine. Predict first.")
        ranked = ranked.filter(pl.col("score") > 0)
        if diverse and purpose != LABELS:
            picks = budgets.diverse(ranked, budget, per_sequence, negatives, alike)
        else:
            picks = budgets.best(ranked, budget)
        rows = ranked.select("id", "score", "reasons").iter_rows()
        marks.write_scores(dataset, progress.track(rows, "Storing scores", len(ranked)))
        about = f"The images {_AIMS[purpose]}, by {', '.join(names)}"
        marks.save(dataset, save_as, picks.table["id"].to_list(), about, marks.SCORE, reverse=True)

    left_out["not processed, or failed"] = len(pool) - scored
    left_out["their sequence has a better frame"] = picks.same_sequence
    left_out["near duplicates of a pick"] = picks.near_duplicates
    notes = list(dict.fromkeys(miner.notes))
    if absent := selection.only(picks.table["id"]).having("media_error", [MISSING]).count():
        notes.append(f"The files of {counted(absent, 'pick')} are missing. Bring them back to view or export them.")
    return Mining(
        purpose=purpose,
        tag=save_as,
        view=save_as,
        thresholds={run.name: run.threshold for run in miner.runs},
        scored=scored,
        picks=_named(selection, picks.table),
        negatives=int(picks.table["negative"].sum()),
        sites=dict(Counter(picks.table["site"].drop_nulls())),
        species=dict(Counter(picks.table.filter(~pl.col("negative"))["label"].drop_nulls())),
        left_out=dict(+left_out),
        notes=tuple(notes),
    )


def _check(purpose: str | None, budget: int, conf: float | None, per_sequence: int, negatives: float) -> None:
    if purpose not in (None, *PURPOSES):
        raise UsageError(f"--for is one of {', '.join(PURPOSES)}, not {purpose!r}.")
    for option, number in (("--budget", budget), ("--per-sequence", per_sequence)):
        if not isinstance(number, int) or number < 1:
            raise UsageError(f"{option} is a number of images from 1 up, not {number}.")
    for option, share in (("--conf", conf), ("--negatives", negatives)):
        if share is not None and not 0 <= share <= 1:
            raise UsageError(f"{option} is from 0 to 1, not {share}.")


def _pool(selection: store.Selection, purpose: str | None) -> tuple[str, pl.Series, Counter[str]]:
    """The purpose, the ids of the images to score, and the others by reason."""
    columns = ("split", "site", "sequence", "fingerprint", "origin", "media_error")
    table = store.read(selection.whole(), columns).table.with_columns(filepath=pl.lit(None, pl.String))
    held = holdout.tagged(table)
    duplicate, mate = holdout.relatives(table, duplicates.exact(table))
    table = table.with_columns(
        held=pl.Series(held | holdout.at_held_out_sites(table)), relative=pl.Series(duplicate | mate)
    )
    if not selection.is_whole:
        table = table.join(store.read(selection).table, on="id", how="semi", maintain_order="left")
    named = selection.tag is not None and (selection.tag in HELD_OUT or table["held"].all())
    # Scores need no pixels, and a missing file may only be on a drive that is not plugged in.
    faults = {"their file is unreadable or replaced": pl.col("media_error").fill_null(MISSING) != MISSING}
    if purpose != LABELS and not named:
        faults = {_HELD: pl.col("held"), "duplicates or sequence-mates of held-out images": pl.col("relative")} | faults
    boxed = pl.col("origin").is_not_null()
    if purpose is None:
        purpose = UNLABELLED if table.filter(boxed, *(~fault for fault in faults.values())).is_empty() else ERRORS
    faults = ({"boxed already": boxed} if purpose == UNLABELLED else {"not boxed": ~boxed}) | faults

    left_out: Counter[str] = Counter()
    for reason, fault in faults.items():
        left_out[reason] = len(table) - len(table := table.filter(~fault))
    if table.is_empty():
        why = "; ".join(f"{count:,}: {reason}" for reason, count in (+left_out).items()) or "the selection is empty"
        raise WildfoError(f"There is no image to mine for {purpose} ({why}).")
    return purpose, table["id"], left_out


def _count(selection: store.Selection, field: str) -> dict[str, int]:
    """The whole dataset's boxes in a field, by class."""
    if not selection.dataset.has_sample_field(field):
        return {}
    counts = selection.dataset.count_values(f"{field}.detections.label")
    return {label or NO_LABEL: count for label, count in counts.items()}


def _settled(selection: store.Selection, run: RunInfo, conf: float | None) -> RunInfo:
    classes = tuple(sorted({*run.classes, *_count(selection, run.name)}))
    return replace(run, classes=classes, threshold=run.threshold if conf is None else conf)


def _pages(selection: store.Selection, pool: pl.Series, fields: Sequence[str]) -> Iterator[Images]:
    done = 0
    for page in store.scan(selection, mining.COLUMNS, fields, extra=["iscrowd"] if TRUTH in fields else []):
        progress.report("Scoring", done, len(pool))
        # Both are in the order of their ids, so only the stretch of the pool that this page covers is searched.
        ids = page.table["id"]
        stretch = pool[done : pool.search_sorted(ids[-1], "right")]
        done += len(stretch)
        yield page.where(ids.is_in(stretch.implode()).to_numpy())


def _lookalikes(table: pl.DataFrame) -> Array:
    return duplicates.lookalikes(duplicates.fingerprinted(table.with_columns(media_error=None)))


def _named(selection: store.Selection, picks: pl.DataFrame) -> list[Pick]:
    paths = store.read(selection.only(picks["id"]), ["relative_path"]).table
    names = dict(paths.select("id", "relative_path").iter_rows())
    rows = picks.select("id", "filepath", "score", "reasons").iter_rows()
    return [
        Pick(sample, path, score, why, names.get(sample) or PurePath(path).name) for sample, path, score, why in rows
    ]
