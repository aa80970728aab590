"""The location prior: flag or down-weight a species outside its range."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import polars as pl

from wildfo import store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError
from wildfo.labels import name_key
from wildfo.records import TRUTH, Deployment, Location
from wildfo.store import flags
from wildfo.survey.decisions import Decision, RangeOptions, Step
from wildfo.survey.ranges import MARGIN_KM, MAX_MARGIN_KM, Range, keep_copy, read_ranges
from wildfo.workflows.decisions import remember

_NAMES_SHOWN = 8


@dataclass(frozen=True)
class OutOfRange:
    run: str
    species: str
    site: str | None
    boxes: int
    sample_ids: list[str]


@dataclass(frozen=True)
class Ranges(Result):
    undone: bool
    outside: tuple[OutOfRange, ...]
    """The boxes that are now outside their range or, after an undo, those that were."""
    weight: float
    margin_km: float
    without_range: tuple[str, ...] = ()
    unlocated_images: int = 0
    range_names: tuple[str, ...] = ()
    """Given only when no label has a range, to show how the file spells its species."""
    later: str = ""
    """What this means for the boxes that the runs get later, in words."""

    def display(self) -> list[Block]:
        boxes = counted(sum(each.boxes for each in self.outside), "box", "boxes")
        if self.undone:
            return [f"Restored {boxes} that lay outside their species' range. {self.later}".strip()]
        done = f"Multiplied by {self.weight:g} the confidence of" if self.weight else "Suppressed"
        blocks: list[Block] = [f"{done} {boxes} more than {self.margin_km:g} km outside their species' range."]
        if self.outside:
            rows = [(each.run, each.species, each.site, each.boxes) for each in self.outside]
            blocks.append(Table("Out of range", ("run", "species", "site", "boxes"), rows))
        if self.without_range:
            blocks.append(f"Unchanged, for want of a range: {_some(self.without_range)}.")
        if self.range_names:
            blocks.append(f"No label matches a range. The ranges are named {_some(self.range_names)}.")
        if self.unlocated_images:
            blocks.append(f"Unchanged, for want of coordinates: {counted(self.unlocated_images, 'image')}.")
        return [*blocks, *filter(None, [self.later])]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def apply_ranges(
    target: store.Target,
    ranges: str | Path | None = None,
    *,
    run: str | Sequence[str] | None = None,
    margin_km: float = MARGIN_KM,
    weight: float = 0.0,
    names: Mapping[str, str] | None = None,
    undo: bool = False,
    tag: str | None = None,
) -> Ranges:
    """Suppress or down-weight the boxes of a species outside its range. Without a range or coordinates, no change.

    Unless `target` is a view, the boxes that the runs get later are treated alike, from a copy of the file.

    Args:
        ranges: a GeoJSON file, or a folder of them.
        run: one or more runs, or `ground_truth`. Default: every run.
        margin_km: a camera this close to a range counts as inside it.
        weight: 0 suppresses the box. Up to 1, its confidence is multiplied by it instead.
        names: for labels that the ranges spell otherwise, such as `{"fox": "Vulpes vulpes"}`.
        undo: restore every box.
    """
    if (ranges is None) != undo:
        raise UsageError("Give either a GeoJSON file of ranges, or undo.")
    if not 0 <= margin_km <= MAX_MARGIN_KM:
        raise UsageError(f"The margin is in kilometres, from 0 to {MAX_MARGIN_KM:g}, not {margin_km}.")
    if not 0 <= weight < 1:
        raise UsageError(f"The weight is 0, which suppresses, or a factor below 1, not {weight}.")
    selection = store.select(target, tag)
    runs = flags.box_fields(selection.dataset, run)
    if weight and any(info.name == TRUTH for info in runs):
        raise UsageError("Labels have no confidence to weigh down. Leave the weight out to suppress them.")
    path = None if ranges is None else Path(ranges).expanduser()
    options = RangeOptions(str(path), dict(names or {}), margin_km, weight)
    prior = Prior(path, options, store.DEPLOYMENTS.read(selection.dataset))
    outside: list[OutOfRange] = []
    with flags.changing(selection.dataset, run_names := [info.name for info in runs]):
        for info in runs:
            edit = flags.edit(selection, info, prior.mark if path else _unmark, ("latitude", "longitude"))
            outside += _outside(info.name, edit, undo)
        decision = Decision(Step.RANGES, undo, ranges=replace(options, copy=keep_copy(path)) if path else None)
        later = remember(selection, run_names, decision)
    return Ranges(
        undone=undo,
        outside=tuple(outside),
        weight=weight,
        margin_km=margin_km,
        without_range=tuple(sorted(label for label, area in prior.ranges.items() if area is None)),
        unlocated_images=prior.unlocated_images,
        range_names=() if any(prior.ranges.values()) else tuple(prior.range_names),
        later=later,
    )


def _outside(run: str, edit: flags.Edit, undo: bool) -> Iterator[OutOfRange]:
    boxes = edit.before if undo else edit.after
    relabelled = pl.col("raw_label").is_not_null() & pl.col("label").eq_missing(pl.col("smoothed_label"))
    boxes = boxes.filter(edit.after["chosen"], pl.col("range_weight").is_not_null(), ~relabelled)
    found = edit.images[boxes["image"]].select("site", "id", label=boxes["label"]).sort("label", "site", "id")
    for (label, site), part in found.group_by("label", "site", maintain_order=True):
        yield OutOfRange(run, label, site, len(part), part["id"].unique().sort().to_list())


def _unmark(_: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
    return boxes.with_columns(range_weight=pl.when(~pl.col("chosen")).then("range_weight"))


class Prior:
    """Ranges by label, read as labels turn up: a file may hold thousands of species that no run knows."""

    def __init__(self, path: Path | None, options: RangeOptions, deployments: Mapping[str, Deployment]) -> None:
        self.ranges: dict[str, Range | None] = {}
        self.range_names: list[str] = []
        self.unlocated_images = 0
        self._path, self._weight = path, options.weight
        self._aliases = {name_key(label): name_key(name) for label, name in options.names.items()}
        self._places = {name: each.location for name, each in deployments.items() if each.location}
        self._reaches = cache(lambda area, place: area.reaches(place, options.margin_km))

    def mark(self, images: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
        labels = set(boxes["label"].unique()) - self.ranges.keys()
        if self._path and (labels or not self.ranges):
            keys = {label: self._aliases.get(name_key(label), name_key(label)) for label in labels}
            found, self.range_names = read_ranges(self._path, set(keys.values()))
            self.ranges |= {label: found.get(key) for label, key in keys.items()}

        cameras = images.select("deployment", "latitude", "longitude")
        distinct = cameras.unique().with_row_index("camera")
        camera = cameras.join(distinct, cameras.columns, nulls_equal=True, maintain_order="left")["camera"]
        places = [self._place(*row) for row in distinct.drop("camera").iter_rows()]
        self.unlocated_images = int(camera.is_in([n for n, place in enumerate(places) if place is None]).sum())

        boxes = boxes.with_columns(camera=camera.gather(boxes["image"]))
        verdicts = [
            (number, label, self._reaches(self.ranges[label], places[number]))
            for number, label in boxes.filter("chosen").select("camera", "label").unique().iter_rows()
            if self.ranges[label] and places[number]
        ]
        table = pl.DataFrame(verdicts, {"camera": pl.UInt32, "label": pl.String, "inside": pl.Boolean}, orient="row")
        judged = pl.col("chosen") & pl.col("inside").is_not_null()
        return boxes.join(table, ["camera", "label"], how="left", maintain_order="left").with_columns(
            range_weight=pl.when(~judged).then("range_weight").when(~pl.col("inside")).then(float(self._weight))
        )

    def _place(self, deployment: str, latitude: float | None, longitude: float | None) -> Location | None:
        place = self._places.get(deployment) if latitude is None or longitude is None else Location(latitude, longitude)
        # Cameras and spreadsheets write 0, 0 for "unknown".
        return None if place == (0, 0) else place
