"""Ignore zones: suppress the boxes in chosen parts of a deployment's frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from wildfo import store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError
from wildfo.records import IGNORE_ZONE
from wildfo.store import flags
from wildfo.survey import zones as geometry
from wildfo.survey.decisions import Decision, Step
from wildfo.survey.flags import with_reason
from wildfo.workflows.decisions import remember
from wildfo.workflows.deployments import find_deployment


@dataclass(frozen=True)
class Zones(Result):
    zones: dict[str, tuple[geometry.Polygon, ...]]
    """By deployment."""
    suppressed: dict[str, int]
    """By run: the boxes that are now suppressed by a zone."""
    restored: dict[str, int]
    sample_ids: list[str]
    """The images with a box that is suppressed by a zone."""
    later: str = ""
    """What this means for the boxes that the runs get later, in words."""

    def display(self) -> list[Block]:
        total = sum(map(len, self.zones.values()))
        rows = [(run, boxes, self.restored[run]) for run, boxes in self.suppressed.items()]
        outlines = [
            (name, " ".join(f"{x:g},{y:g}" for x, y in zone)) for name, zones in self.zones.items() for zone in zones
        ]
        tables = [
            Table("Zones", ("deployment", "corners"), outlines),
            Table("Boxes", ("run", "suppressed", "restored"), rows),
        ]
        return [
            f"{counted(total, 'ignore zone')} at {counted(len(self.zones), 'deployment')}.",
            *(t for t in tables if t.rows),
            *filter(None, [self.later]),
        ]


def ignore_zones(
    target: store.Target,
    *,
    deployment: str | None = None,
    zones: Sequence[str | Sequence[Sequence[float]]] | None = None,
    run: str | Sequence[str] | None = None,
    undo: bool = False,
    tag: str | None = None,
) -> Zones:
    """Suppress the boxes that lie in their deployment's ignore zones, and restore those that no longer do.

    Args:
        deployment: work on all images of this one. Default: the images of `target`.
        zones: polygons that replace the deployment's own, each as (x, y) shares of the frame from its top left, or as
            text such as `0,0 0.4,0 0.4,0.3`. An empty list removes them.
        run: one or more runs, or `ground_truth`. Default: every run.
        undo: restore the boxes, and leave later ones alone, but keep the zones.
    """
    selection = store.select(target, tag)
    dataset = selection.dataset
    stored = store.stored_runs(dataset)
    runs = flags.box_fields(dataset, run) if run else list(stored.values())
    if zones is not None and (deployment is None or undo):
        raise UsageError("New zones need the deployment that they belong to, and cannot go with undo.")
    names, decision = [info.name for info in runs], Decision(Step.ZONES, undo)
    with flags.changing(dataset, names):
        if deployment is not None:
            record = find_deployment(dataset, deployment)
            deployment = record.name
            selection = selection.whole().having("deployment", [deployment])
            decision = replace(decision, deployments=(deployment,))
            if zones is not None:
                outlines = tuple(map(geometry.polygon, [zones] if isinstance(zones, str) else zones))
                if not record.ignore_zones:  # The runs that are left out must not get zones on their later boxes alone.
                    remember(selection, stored.keys() - names, replace(decision, undo=True))
                store.DEPLOYMENTS.write(dataset, {deployment: replace(record, ignore_zones=outlines)})
        records = store.DEPLOYMENTS.read(dataset)
        drawn = {name: r.ignore_zones for name, r in records.items() if r.ignore_zones and deployment in (None, name)}
        suppressed, restored, sample_ids = {}, {}, set()
        for info in runs if selection.count() else ():
            edit = flags.edit(selection, info, partial(mark_zoned, zones={} if undo else drawn))
            was, now = (
                t["suppressed"].list.contains(IGNORE_ZONE) & edit.after["chosen"] for t in (edit.before, edit.after)
            )
            suppressed[info.name], restored[info.name] = int(now.sum()), int((was & ~now).sum())
            sample_ids.update(edit.sample_ids(now))
        later = remember(selection, names if run else [*names, flags.NEW_RUNS], decision)
    return Zones(drawn, suppressed, restored, sorted(sample_ids), later)


def mark_zoned(
    images: pl.DataFrame, boxes: pl.DataFrame, zones: Mapping[str, Sequence[geometry.Polygon]]
) -> pl.DataFrame:
    inside = np.zeros(len(boxes), bool)
    placed = boxes.select("x", "y", "width", "height", deployment=images["deployment"].gather(boxes["image"]))
    for (name,), part in placed.with_row_index().filter(pl.col("deployment").is_in(list(zones))).group_by("deployment"):
        inside[part["index"]] = geometry.inside(part.drop("index", "deployment").to_numpy(), zones[name])
    now = pl.col("suppressed").list.contains(IGNORE_ZONE)
    return boxes.with_columns(with_reason(IGNORE_ZONE, pl.when("chosen").then(pl.lit(inside)).otherwise(now)))
