"""Repeat detections: find them, suppress the groups that a person confirms, and restore them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from wildfo import progress, store
from wildfo.boxes import Array, Images
from wildfo.display import Block, Result, Table, counted, jsonable
from wildfo.errors import UsageError, WildfoError
from wildfo.media.decode import Pixels
from wildfo.records import REPEAT, TRUTH, XYWH
from wildfo.store import flags, summaries
from wildfo.survey import crops, repeats
from wildfo.survey.flags import with_reason
from wildfo.survey.repeats import CAMERA, MAX_AREA, MIN_CONFIDENCE, MIN_IOU, MIN_SEQUENCES, Frame, Spot, find_spots

MAX_GROUPS = 5000
"""Proposed for one run at a time. They are kept in the dataset's own document, which holds 16 MB."""
ONE_REST = timedelta(hours=12)
"""A group that is over within this time may be one sleeping animal, so it ranks below all others."""


@dataclass(frozen=True)
class RepeatGroup:
    id: str
    run: str
    deployment: str
    label: str
    """What the detector most often called it."""
    xywh: XYWH
    sequences: int
    boxes: int
    suppressed: int
    """How many of the boxes are suppressed as repeats."""
    confirmed: bool
    sameness: float | None
    """Near 1 where the pixels are always the same. None if the images cannot be read."""
    first: datetime | None
    last: datetime | None
    example_ids: list[str]
    """A few images from different sequences, to judge the group by."""
    sample_ids: list[str]
    box_ids: list[str]


@dataclass(frozen=True)
class Repeats(Result):
    groups: tuple[RepeatGroup, ...]
    """The likeliest false triggers first."""
    min_sequences: int
    unplaced_images: int
    sheet: Path | None = None

    def display(self) -> list[Block]:
        blocks: list[Block] = [
            f"{counted(len(self.groups), 'group')} of boxes at one spot in {self.min_sequences} or more sequences."
        ]
        if self.groups:
            columns = ("group", "run", "deployment", "label", "sequences", "boxes", "sameness", "suppressed")
            rows = [
                (g.id, g.run, g.deployment, g.label, g.sequences, g.boxes, g.sameness, g.suppressed)
                for g in self.groups
            ]
            blocks += [
                Table("Repeat detections", columns, rows),
                "A rock has a sameness near 1; animals that use one spot score lower. Look at a group before you "
                "confirm it: nothing is suppressed until then.",
            ]
        if self.unplaced_images:
            blocks.append(f"Left out: {counted(self.unplaced_images, 'image')} without a deployment or site.")
        if self.sheet and self.groups:
            blocks.append(f"Pictures of the first {min(len(self.groups), crops.MAX_SHEET_GROUPS)}: {self.sheet}")
        return blocks


@dataclass(frozen=True)
class RepeatChange(Result):
    suppressed: bool
    """False: restored."""
    groups: tuple[str, ...]
    boxes: int
    sample_ids: list[str]

    def display(self) -> list[Block]:
        return [
            f"{'Suppressed' if self.suppressed else 'Restored'} {counted(self.boxes, 'box', 'boxes')} of "
            f"{counted(len(self.groups), 'group')} in {counted(len(self.sample_ids), 'image')}."
        ]


def find_repeats(
    target: store.Target,
    *,
    run: str | Sequence[str] | None = None,
    min_sequences: int = MIN_SEQUENCES,
    min_iou: float = MIN_IOU,
    conf: float = MIN_CONFIDENCE,
    max_area: float = MAX_AREA,
    tag: str | None = None,
    sheet: str | Path | None = None,
) -> Repeats:
    """Propose the groups of boxes that recur at one spot of a camera. No box is changed.

    Groups that are confirmed already are listed too. A view or tag chooses whole deployments.

    Args:
        run: one or more runs, or `ground_truth`. Default: every run.
        min_sequences: in how many separate sequences a spot must fire.
        min_iou: how closely its boxes must agree.
        conf: weaker boxes do not count towards a group, though they belong to it.
        max_area: nor do boxes that cover more than this share of the frame.
        sheet: a JPEG to write, with a row of crops for each group.
    """
    if min_sequences < 2:
        raise UsageError(f"A repeat needs at least 2 sequences, not {min_sequences}.")
    for name, value, low in (("The IoU", min_iou, 0.5), ("A confidence", conf, 0), ("The area", max_area, 0)):
        if not low <= value <= 1:
            raise UsageError(f"{name} must lie between {low} and 1, not {value}.")
    out = None if sheet is None else Path(sheet).expanduser()
    if out and out.suffix.lower() not in (".jpg", ".jpeg"):
        raise UsageError(f"The sheet is a JPEG, but {sheet} does not end in .jpg.")
    selection = flags.whole_deployments(store.select(target, tag))
    dataset = selection.dataset
    groups: list[RepeatGroup] = []
    runs = flags.box_fields(dataset, run)
    with flags.changing(dataset, [info.name for info in runs]):
        for info in runs:
            columns = ("site", "deployment", "sequence", "captured_at")
            images = store.read(selection, columns, [info.name], extra=("id", "suppressed"), raw=True)
            search = _Search(images, info.name, min_sequences, min_iou, conf, max_area)
            stored = {key: spot for key, spot in flags.SPOTS.read(dataset).items() if spot.run == info.name}
            found = list(search.groups(stored))
            if len(found) > MAX_GROUPS:
                raise WildfoError(
                    f"{info.name} has {len(found):,} groups, and at most {MAX_GROUPS:,} can be proposed at once. "
                    "Ask for more sequences per group, or take the deployments a few at a time."
                )
            searched = set(images.table.select(CAMERA).to_series().unique())
            gone = {key: None for key, spot in stored.items() if spot.deployment in searched and not spot.confirmed}
            flags.SPOTS.write(dataset, {**gone, **{group.id: spot for spot, group in found}})
            groups += [group for _, group in found]
    ranked = _ranked(selection, groups, out)
    # The App's panel shows the last search, wherever it was run.
    summaries.remember(dataset, "repeats", "", jsonable([replace(g, sample_ids=[], box_ids=[]) for g in ranked]))
    return Repeats(ranked, min_sequences, images.table.select(CAMERA).to_series().null_count(), out)


def suppress_repeats(
    target: store.Target, *, groups: str | Sequence[str], spare_tag: str | None = None
) -> RepeatChange:
    """Confirm groups as false triggers and suppress their boxes, in the whole dataset. Mining takes them as negatives.

    Boxes that the run later gets at a group's spot and deployment are suppressed too.

    Args:
        groups: ids from `find_repeats`.
        spare_tag: images with this tag keep their boxes, say because an animal stood on the very spot.
    """
    selection = store.select(target).whole()
    spots = _named(selection, groups)
    if not spots:
        raise UsageError("Name the groups to suppress. Their ids are in the list of repeat detections.")
    spared = [] if spare_tag is None else store.read(store.select(selection, spare_tag)).table["id"].to_list()
    runs = {spot.run for spot in spots.values()}
    with flags.changing(selection.dataset, runs):
        # The record goes first: after a kill, the group is listed as confirmed, with how many of its boxes are done.
        confirmed = {key: replace(spot, confirmed=True, spare_tag=spare_tag) for key, spot in spots.items()}
        flags.SPOTS.write(selection.dataset, confirmed)
        return _switch(selection, spots, runs, spared, on=True)


def restore_repeats(
    target: store.Target, *, groups: str | Sequence[str] | None = None, run: str | Sequence[str] | None = None
) -> RepeatChange:
    """Bring back whole groups or, if none is named, every box that is suppressed as a repeat in a run, or anywhere."""
    selection = store.select(target).whole()
    if groups is None:
        spots = {key: spot for key, spot in flags.SPOTS.read(selection.dataset).items() if spot.confirmed}
        names = run or [*store.stored_runs(selection.dataset), *{spot.run for spot in spots.values()} & {TRUTH}]
        runs = {info.name for info in flags.box_fields(selection.dataset, names)}
        spots = {key: spot for key, spot in spots.items() if spot.run in runs}
    else:
        spots = _named(selection, groups)
        runs = {spot.run for spot in spots.values()}
    with flags.changing(selection.dataset, runs):
        change = _switch(selection, spots, runs, [], on=False, everywhere=groups is None)
        flags.SPOTS.write(selection.dataset, {key: replace(spot, confirmed=False) for key, spot in spots.items()})
    return change


def _named(selection: store.Selection, groups: str | Sequence[str]) -> dict[str, Spot]:
    stored = flags.SPOTS.read(selection.dataset)
    keys = [
        key.lower()
        for each in ([groups] if isinstance(groups, str) else groups)
        for key in each.replace(",", " ").split()
    ]
    if unknown := [key for key in keys if key not in stored]:
        raise WildfoError(f"There is no group {unknown[0]!r}. Search for repeat detections again to see their ids.")
    return {key: stored[key] for key in keys}


def _switch(
    selection: store.Selection,
    spots: Mapping[str, Spot],
    runs: set[str],
    spared: list[str],
    *,
    on: bool,
    everywhere: bool = False,
) -> RepeatChange:
    stored = flags.SPOTS.read(selection.dataset)
    boxes, sample_ids = 0, set()
    for info in flags.box_fields(selection.dataset, sorted(runs)) if runs else ():
        own = [spot for spot in spots.values() if spot.run == info.name]
        others = [spot for key, spot in stored.items() if spot.confirmed and spot.run == info.name and key not in spots]

        def mark(
            images: pl.DataFrame, table: pl.DataFrame, own: list[Spot] = own, others: list[Spot] = others
        ) -> pl.DataFrame:
            inside, now = pl.lit(repeats.inside(images, table, own)), pl.col("suppressed").list.contains(REPEAT)
            if on:
                spare = pl.lit(images["id"].is_in(spared).gather(table["image"]))
                return table.with_columns(with_reason(REPEAT, pl.when(inside).then(~spare).otherwise(now)))
            # A box that also lies in another confirmed group stays suppressed.
            stays = pl.lit(False) if everywhere else now & (~inside | pl.lit(repeats.inside(images, table, others)))
            return table.with_columns(with_reason(REPEAT, stays))

        cameras = [spot.deployment for spot in own]
        edit = flags.edit(selection if everywhere else flags.of_cameras(selection, cameras), info, mark)
        was, now = (table["suppressed"].list.contains(REPEAT) for table in (edit.before, edit.after))
        changed = (was != now) & (now == on)
        boxes += int(changed.sum())
        sample_ids.update(edit.sample_ids(changed))
    return RepeatChange(on, tuple(spots), boxes, sorted(sample_ids))


class _Search:
    """One run's boxes, searched camera by camera."""

    def __init__(
        self, images: Images, run: str, min_sequences: int, min_iou: float, conf: float, max_area: float
    ) -> None:
        self.table, self.boxes, self.run = images.table, images.boxes[run], run
        self.min_sequences, self.min_iou = min_sequences, min(min_iou, repeats.EQUAL_IOU)
        # An image without a sequence stands alone.
        sequences = self.table.select(pl.coalesce("sequence", "id").rank("dense").cast(int)).to_series().to_numpy()
        self.sequence = sequences[self.boxes.image]
        self.counts = ~(self.boxes.confidence < conf) & (self.boxes.xywh[:, 2:].prod(axis=1) <= max_area)

    def groups(self, stored: Mapping[str, Spot]) -> Iterator[tuple[Spot, RepeatGroup]]:
        boxes = self.boxes
        confirmed: dict[tuple[str, str], dict[str, Spot]] = defaultdict(dict)
        for key, spot in stored.items():
            if spot.confirmed:
                confirmed[spot.deployment, spot.kind][key] = spot
        labels = pl.Series(boxes.classes, dtype=pl.String).gather(boxes.label)
        cameras = repeats.by_camera(self.table, boxes.image, labels, boxes.xywh)
        for camera, rows in progress.track(cameras.items(), "Searching for repeats"):
            spots, voters = confirmed[camera], rows[self.counts[rows]]
            xywh, sequence = boxes.xywh[voters], self.sequence[voters]
            for anchors in find_spots(xywh, sequence, self.min_iou, self.min_sequences, spots.values()):
                spot = Spot(self.run, *camera, anchors, self.min_iou)
                spots[spot.new_id()] = spot
            if spots:
                frame = Frame(boxes.xywh[rows])
                for key, spot in spots.items():
                    if len(members := rows[frame.members(spot)]):
                        yield spot, self._group(key, spot, members)

    def _group(self, key: str, spot: Spot, members: Array) -> RepeatGroup:
        boxes = self.boxes
        images = self.table[boxes.image[members]]
        voters = members[self.counts[members]] if self.counts[members].any() else members
        _, firsts = np.unique(self.sequence[voters], return_index=True)
        firsts = np.sort(voters[firsts])
        spread = np.unique(np.linspace(0, len(firsts) - 1, crops.SAMPLES).round().astype(int))
        first, last = images.select(pl.min("captured_at").alias("first"), pl.max("captured_at")).row(0)
        return RepeatGroup(
            id=key,
            run=spot.run,
            deployment=spot.deployment,
            label=boxes.classes[np.bincount(boxes.label[voters]).argmax()],
            xywh=spot.anchors[0],
            sequences=len(firsts),
            boxes=len(members),
            suppressed=sum(REPEAT in (reasons or ()) for reasons in boxes.extra["suppressed"][members]),
            confirmed=spot.confirmed,
            sameness=None,
            first=first,
            last=last,
            example_ids=self.table["id"].gather(boxes.image[firsts[spread]]).to_list(),
            sample_ids=images["id"].unique(maintain_order=True).to_list(),
            box_ids=[each.hex() for each in boxes.extra["id"][members].tolist()],
        )


def _ranked(selection: store.Selection, groups: list[RepeatGroup], sheet: Path | None) -> tuple[RepeatGroup, ...]:
    examples = selection.whole().only(each for group in groups for each in group.example_ids)
    sources = {key: file for key, *file in store.read(examples, ("filepath", "fingerprint")).table.iter_rows()}

    def pictures(group: RepeatGroup, context: bool = False) -> list[Pixels]:
        found = (
            crops.crop(sources[each][0], sources[each][1], group.xywh, context=context) for each in group.example_ids
        )
        return [pixels for pixels in found if pixels is not None]

    def rank(group: RepeatGroup) -> tuple[object, ...]:
        brief = bool(group.first and group.last and group.last - group.first < ONE_REST)
        # Sameness is rough. Among groups that are about equally static, the one that fires most matters most.
        return brief, -round(group.sameness or 0, 1), -group.sequences, group.id

    with ThreadPoolExecutor(4) as pool:
        scored = pool.map(lambda group: replace(group, sameness=crops.sameness(pictures(group))), groups)
        ranked = sorted(progress.track(scored, "Comparing pixels", len(groups)), key=rank)
        if sheet:
            shown = ranked[: crops.MAX_SHEET_GROUPS]
            captions = [f"{g.id}   {g.run}   {g.deployment}   {g.label} in {g.sequences} sequences" for g in shown]
            crops.write_sheet(sheet, list(zip(captions, pool.map(partial(pictures, context=True), shown), strict=True)))
    return tuple(ranked)
