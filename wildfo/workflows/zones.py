"""Ignore zones: suppress the boxes in chosen parts of a deployment's frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wildfo import store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError
from wildfo.records import IGNORE_ZONE
from wildfo.store import flags
from wildfo.survey import zones as geometry
from wildfo.survey.flags import with_reason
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
        undo: restore the boxes, but keep the zones.
    """
    selection = store.select(target, tag)
    dataset = selection.dataset
    records = store.DEPLOYMENTS.read(dataset)
    runs = flags.box_fields(dataset, run) if run else list(store.stored_runs(dataset).values())
    if zones is not None and (deployment is None or undo):
        raise UsageError("New zones need the deployment that they belong to, and cannot go with undo.")
    if deployment is not None:
        record = find_deployment(dataset, deployment)
        deployment = record.name
        selection = selection.whole().having("deployment", [deployment])
        if zones is not None:
            outlines = tuple(map(geometry.polygon, [zones] if isinstance(zones, str) else zones))
            records[deployment] = replace(record, ignore_zones=outlines)
            store.DEPLOYMENTS.write(dataset, {deployment: records[deployment]})
    drawn = {name: r.ignore_zones for name, r in records.items() if r.ignore_zones and deployment in (None, name)}

    def mark(images: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
        inside = np.zeros(len(boxes), bool)
        placed = boxes.select("x", "y", "width", "height", deployment=images["deployment"].gather(boxes["image"]))
        zoned = placed.with_row_index().filter(pl.col("deployment").is_in([] if undo else list(drawn)))
        for (name,), part in zoned.group_by("deployment"):
            inside[part["index"]] = geometry.inside(part.drop("index", "deployment").to_numpy(), drawn[name])
        now = pl.col("suppressed").list.contains(IGNORE_ZONE)
        return boxes.with_columns(with_reason(IGNORE_ZONE, pl.when("chosen").then(pl.lit(inside)).otherwise(now)))

    suppressed, restored, sample_ids = {}, {}, set()
    for info in runs if selection.count() else ():
        edit = flags.edit(selection, info, mark)
        was, now = (
            t["suppressed"].list.contains(IGNORE_ZONE) & edit.after["chosen"] for t in (edit.before, edit.after)
        )
        suppressed[info.name], restored[info.name] = int(now.sum()), int((was & ~now).sum())
        sample_ids.update(edit.sample_ids(now))
    return Zones(drawn, suppressed, restored, sorted(sample_ids))
