"""Split a dataset into train, val and test, and audit a split for leaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo import store
from wildfo.boxes import Array
from wildfo.curation import duplicates, groups, splitting
from wildfo.curation.splitting import UNASSIGNED
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation.classes import listed
from wildfo.records import SPLITS, TRUTH, Origin
from wildfo.store import husks, marks, rounds

COLUMNS = (*duplicates.COLUMNS, "split", "site", "deployment", "sequence")
BLANK = "(blank)"
EXAMPLES = 5


@dataclass(frozen=True)
class Leak:
    """One kind of group that reaches into several splits."""

    groups: int
    images: int
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Audit(Result):
    """What ties the splits together. `leaks` has `duplicates`, `near_duplicates`, `sequences` and `sites`."""

    images: dict[str, int]
    leaks: dict[str, Leak]
    several_tags: int
    """Images that carry more than one split's tag."""
    view: str | None = None

    def display(self) -> list[Block]:
        found = {kind.replace("_", " "): leak for kind, leak in self.leaks.items() if leak.groups}
        blocks: list[Block] = []
        if found:
            rows = [(kind, leak.groups, leak.images) for kind, leak in found.items()]
            examples = [(kind, example) for kind, leak in found.items() for example in leak.examples]
            blocks += [
                Table("Shared between splits", ("what", "groups", "images"), rows),
                Table("Examples", ("what", "where"), examples),
            ]
        else:
            blocks.append("No site, sequence or duplicate is shared between splits.")
        if found.keys() - {"sites"}:
            blocks.append("A YOLO export keeps the duplicates and sequence-mates of val and test images out of train.")
        if "sites" in found:
            blocks.append("Scores at sites that training has seen overstate what a detector does at new ones.")
        if self.several_tags:
            blocks.append(f"{counted(self.several_tags, 'image')} with several split tags: test wins, then val.")
        if self.view and found.keys() - {"sites"}:
            blocks.append(f"The shared duplicates and sequences are in the saved view {self.view!r}.")
        return blocks


@dataclass(frozen=True)
class Split(Result):
    """The dataset's split after the step. Counts are by split."""

    by: str
    assigned: int
    kept: int
    conflicts: int
    """New images left without a split, because they are tied to two."""
    shares: dict[str, float]
    """As asked for."""
    images: dict[str, int]
    sites: dict[str, int]
    classes: dict[str, dict[str, int]]
    """Images by class, then by split."""
    audit: Audit
    undivided: str | None = None
    """The split tag that every image had before, and that was therefore replaced."""

    def display(self) -> list[Block]:
        total = max(sum(self.images.values()), 1)
        rows: list[Sequence[object]] = [
            ("images", *self.images.values()),
            ("share", *(f"{count / total:.0%}" for count in self.images.values())),
            ("asked for", *(f"{share:.0%}" for share in self.shares.values())),
            *([("sites", *self.sites.values())] if any(self.sites.values()) else []),
            *((f"images of {name}", *counts.values()) for name, counts in self.classes.items()),
        ]
        blocks: list[Block] = [
            f"Assigned {counted(self.assigned, 'image')}, {self.by} by {self.by}; {self.kept:,} kept their split."
            if self.assigned
            else f"No image was assigned; {self.kept:,} kept their split. --reset starts afresh.",
            Table("Split", ("", *SPLITS), rows),
        ]
        if self.undivided:
            blocks.append(f"Every image was tagged {self.undivided}, which divides nothing. That tag was replaced.")
        if self.conflicts:
            blocks.append(
                f"{counted(self.conflicts, 'image')} got no split: a site, sequence, copy or export ties them to two."
            )
        if empty := [name for name in SPLITS if self.shares[name] and not self.images[name]]:
            blocks.append(f"Nothing was left for {' or '.join(empty)}: too few separate {self.by}s were free to place.")
        for part in SPLITS:
            if self.images[part] and (absent := [name for name, counts in self.classes.items() if not counts[part]]):
                blocks.append(f"{part} has no image of {listed(absent)}.")
        return blocks + self.audit.display()


def split(
    target: store.Target,
    *,
    tag: str | None = None,
    ratio: str | Sequence[float] = "8:1:1",
    by: str | None = None,
    reset: bool = False,
    near_duplicates: bool = True,
    seed: int = 0,
) -> Split:
    """Tag images `train`, `val` or `test`, balancing the classes, and audit the result.

    Sites, sequences and duplicates stay whole. Images that have a split keep it, and new ones join their site.

    Args:
        target: a dataset, a view or a dataset's name.
        tag: only the images with this tag.
        ratio: train, val and test, such as `6:2:2`; or train and val.
        by: `site` or `sequence`. By default sites, if there are enough to fill each split.
        reset: forget the target's present split. Models that trained on it may then have seen the new `val`.
        near_duplicates: also keep resized and re-saved copies together.
        seed: another seed gives another split, where several are equally good.
    """
    shares = splitting.parse_ratio(ratio)
    if by not in (None, "site", "sequence"):
        raise UsageError(f"--by is site or sequence, not {by!r}.")
    selection = store.select(target, tag)
    whole = selection.whole()
    if not reset:
        marks.check_split_tags(whole.dataset)
    with store.exclusive(selection.dataset.name, "splitting"):
        husks.mend(whole.dataset)
        table, labels = _read_with_labels(whole)
        wanted = table["id"].is_in(store.read(selection).table["id"].implode()).to_numpy()
        if not wanted.any():
            raise WildfoError("There is no image to split.")
        if by == "site" and table["site"].is_null().all():
            raise UsageError("No image has a site. Import with --layout, or split --by sequence.")
        # A file named like cis_val.json tags every image alike. That divides nothing, so there is no split to keep.
        undivided = table["split"][0] if wanted.all() and table["split"].n_unique() == 1 else None
        if reset := reset or undivided is not None:
            table = table.with_columns(split=pl.when(pl.Series(~wanted)).then("split"))
        # A round without val cannot have been trained on.
        learnt = [each for each in rounds.read(whole.dataset) if "val" in each.images and not reset]
        table = table.with_columns(trained=pl.col("id").is_in(rounds.trained_on(whole.dataset, learnt).implode()))
        before = splitting.split_index(table)
        # Sides are the smallest sets that are sure to end up in one split.
        copies = _copies(table, groups.by_value(table["sequence"]) * (len(SPLITS) + 1) + before, near_duplicates)
        outcome = splitting.assign(table, copies, labels, wanted, shares, by, seed)
        if reset:
            chosen = whole.only(table["id"].filter(wanted))
            for name in SPLITS:
                store.remove_tag(chosen, name)
        # Held-out images first: after a kill, an untagged image would be exported for training.
        for index, name in reversed(list(enumerate(SPLITS))):
            store.add_tag(whole.only(table["id"].filter((outcome.split == index) & (before != index))), name)

    masks = {name: outcome.split == index for index, name in enumerate(SPLITS)}
    labels = labels.with_columns(split=outcome.split[labels["image"].to_numpy()]).filter(pl.col("split") != UNASSIGNED)
    classes = labels.group_by("label").agg((pl.col("split") == index).sum().alias(s) for index, s in enumerate(SPLITS))
    return Split(
        by=outcome.by if outcome.by == "site" or table["sequence"].is_not_null().any() else "image",
        assigned=int((outcome.split != before).sum()),
        kept=int((before != UNASSIGNED).sum()),
        conflicts=int((wanted & (outcome.split == UNASSIGNED)).sum()),
        shares=dict(zip(SPLITS, shares.tolist(), strict=True)),
        images={name: int(mask.sum()) for name, mask in masks.items()},
        sites={name: table["site"].filter(mask).drop_nulls().n_unique() for name, mask in masks.items()},
        classes={row.pop("label"): row for row in classes.sort("label").iter_rows(named=True)},
        audit=_audit(whole, table, outcome.split, copies),
        undivided=undivided,
    )


def audit(
    target: store.Target, *, tag: str | None = None, near_duplicates: bool = True, save_as: str | None = None
) -> Audit:
    """Find the duplicates, sequences and sites that reach into several splits. No split is changed.

    Args:
        target: a dataset, a view or a dataset's name.
        tag: only the images with this tag.
        near_duplicates: also look for resized and re-saved copies.
        save_as: a tag and saved view for the images of shared duplicates and sequences.
    """
    selection = store.select(target, tag).tagged(*SPLITS)
    if save_as is not None:
        marks.check_name(selection.dataset, save_as)
    table = _prepared(store.read(selection, COLUMNS).table)
    if table.is_empty():
        raise WildfoError("No image is tagged train, val or test. Make a split with `wildfo split`.")
    index = splitting.split_index(table)
    return _audit(selection, table, index, _copies(table, index, near_duplicates), save_as)


def _prepared(table: pl.DataFrame) -> pl.DataFrame:
    """A deployment stands in for a site that is not known."""
    return duplicates.fingerprinted(table).with_columns(pl.coalesce("site", "deployment")).drop("deployment")


def _copies(table: pl.DataFrame, sides: Array, near: bool) -> Array:
    return duplicates.exact_and_near(table, sides) if near else duplicates.exact(table)


def _read_with_labels(selection: store.Selection) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The images, and a row for each class that an image shows: from its boxes, or else from its species labels."""
    tables, labels, first = [], [], 0
    for page in store.scan(selection, (*COLUMNS, "species", "origin"), [TRUTH]):
        truth = page.boxes[TRUTH]
        named = pl.col("species").list.eval(pl.element().struct.field("label"))
        unboxed = page.table.select(image=pl.int_range(pl.len()), label=named).filter(~truth.known).drop_nulls()
        blank = np.flatnonzero(truth.known & (truth.counts == 0))
        schema = {"image": pl.Int64, "label": pl.String}
        rows = [
            pl.DataFrame([truth.image, truth.names.tolist()], schema, orient="col"),
            pl.DataFrame([blank, [BLANK] * len(blank)], schema, orient="col"),
            unboxed.explode("label", empty_as_null=True).fill_null(BLANK),
        ]
        labels.append(pl.concat(rows).unique(maintain_order=True).with_columns(pl.col("image") + first))
        checked = (pl.col("origin") != Origin.BULK.value).fill_null(False)
        tables.append(page.table.with_columns(checked=checked).drop("species", "origin"))
        first += len(page)
    if not tables:
        raise WildfoError("There is no image to split.")
    return _prepared(pl.concat(tables, rechunk=True)), pl.concat(labels)


def _audit(
    selection: store.Selection, table: pl.DataFrame, index: Array, copies: Array, save_as: str | None = None
) -> Audit:
    placed = index != UNASSIGNED
    table, index, copies = table.filter(placed), index[placed], copies[placed]
    exact = duplicates.exact(table)
    resaved = pl.DataFrame({"copy": copies, "file": exact}).select(pl.col("file").n_unique().over("copy") > 1)
    kinds = {
        "duplicates": (exact, "filepath", True),
        "near_duplicates": (copies, "filepath", resaved.to_series().to_numpy()),
        "sequences": (groups.by_value(table["sequence"]), "sequence", True),
        "sites": (groups.by_value(table["site"]), "site", True),
    }
    table = table.with_columns(split=pl.Series(SPLITS).gather(index))
    leaks, shared = {}, {}
    for kind, (grouping, column, eligible) in kinds.items():
        shared[kind] = splitting.straddling(grouping, index) & eligible
        members = table.select("split", name=column, group=pl.Series(grouping)).filter(shared[kind])
        firsts = members.unique(["group", "split"], keep="first", maintain_order=True)
        text = pl.format("{} in {}", "name", "split").str.join(", ")
        examples = firsts.group_by("group", maintain_order=True).agg(text=text)["text"]
        leaks[kind] = Leak(len(examples), len(members), tuple(examples.head(EXAMPLES)))
    if save_as is not None:
        ids = table["id"].filter(shared["duplicates"] | shared["near_duplicates"] | shared["sequences"]).to_list()
        about = "Duplicates and sequences that reach into several splits"
        marks.save(selection.dataset, save_as, ids, about, "fingerprint", reverse=False)
    several = selection.tagged("train").tagged("val", "test").count()
    several += selection.lacking("tags", ["train"]).tagged("val").tagged("test").count()
    return Audit({name: int((index == at).sum()) for at, name in enumerate(SPLITS)}, leaks, several, save_as)
