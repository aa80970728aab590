"""Treating a run's new boxes as its earlier ones were: repeats, ignore zones, smoothing and ranges.

A job that adds boxes holds its runs' locks, calls `expect` before it writes, and `apply` at its end. The time from
which boxes are untreated is stored in between, so the next such job finishes what a killed one left.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import fiftyone as fo
import polars as pl

from wildfo import store
from wildfo.errors import WildfoError
from wildfo.records import IGNORE_ZONE, REPEAT, Deployment, RunInfo
from wildfo.store import documents, flags
from wildfo.survey import ranges, repeats
from wildfo.survey.decisions import Decision, Step, in_force
from wildfo.survey.flags import SECOND_LABEL, with_reason
from wildfo.survey.repeats import Spot
from wildfo.workflows.ranges import Prior
from wildfo.workflows.smooth import mark_disputed
from wildfo.workflows.zones import mark_zoned

_EFFECTS = {
    "suppressed as confirmed repeats": pl.col("suppressed").list.contains(REPEAT),
    "suppressed by ignore zones": pl.col("suppressed").list.contains(IGNORE_ZONE),
    "relabelled by smoothing": pl.col("raw_label").is_not_null(),
    "suppressed as second labels": pl.col("suppressed").list.contains(SECOND_LABEL),
    "outside their species' range": pl.col("range_weight").is_not_null(),
}


@dataclass(frozen=True)
class _Standing:
    """What is in force for one run."""

    spots: list[Spot]
    steps: list[tuple[Decision, pl.Expr]]
    deployments: Mapping[str, Deployment]


def expect(dataset: fo.Dataset, runs: Sequence[str]) -> None:
    """Note that these runs are about to get boxes."""
    if not (standing := _standing(dataset, runs)):
        return
    for run, each in standing.items():
        for decision, _ in each.steps:
            if decision.ranges and not (ranges.copies() / decision.ranges.copy).exists():
                raise WildfoError(
                    f"The ranges of {decision.ranges.source} hold for {run}, but their copy is not in "
                    f"{ranges.copies()}. Apply that file again with `wildfo ranges`, or take it back with --undo."
                )
    unfinished = flags.UNTREATED.read(dataset)
    flags.UNTREATED.write(dataset, {run: unfinished.get(run) or documents.now() for run in standing})


def apply(dataset: fo.Dataset, runs: Sequence[str]) -> Counter[str]:
    """Treat the boxes that have come since `expect`, and count what was done to them."""
    done: Counter[str] = Counter()
    if not (due := {run: since for run, since in flags.UNTREATED.read(dataset).items() if run in runs}):
        return done
    stored = store.stored_runs(dataset)
    for run, standing in _standing(dataset, [run for run in due if run in stored]).items():
        cameras = store.Selection(dataset)
        if all(decision.step == Step.ZONES for decision, _ in standing.steps):
            zoned = [name for name, each in standing.deployments.items() if each.ignore_zones and standing.steps]
            cameras = flags.of_cameras(cameras, [*zoned, *{spot.deployment for spot in standing.spots}])
        if (new := flags.boxed_since(cameras, run, due[run])).ids:
            done.update(dict(_treat(new, stored[run], standing)))
    flags.UNTREATED.write(dataset, dict.fromkeys(due))
    return +done


def sentences(done: Counter[str]) -> list[str]:
    return [f"{what[0].upper()}{what[1:]}: {count:,}." for what, count in done.items()]


def _standing(dataset: fo.Dataset, runs: Sequence[str]) -> dict[str, _Standing]:
    """For the runs about which anything is decided."""
    if not runs:
        return {}
    deployments, spots = store.DEPLOYMENTS.read(dataset), flags.SPOTS.read(dataset).values()
    zoned, found = any(each.ignore_zones for each in deployments.values()), {}
    for run, decisions in flags.decisions(dataset, runs).items():
        confirmed = [spot for spot in spots if spot.confirmed and spot.run == run]
        steps = [(each, where) for each, where in in_force(decisions) if zoned or each.step != Step.ZONES]
        if confirmed or steps:
            found[run] = _Standing(confirmed, steps, deployments)
    return found


def _treat(new: store.Selection, run: RunInfo, standing: _Standing) -> Iterator[tuple[str, int]]:
    zones = {name: each.ignore_zones for name, each in standing.deployments.items() if each.ignore_zones}
    priors: list[Prior] = []

    def mark(images: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
        fresh = boxes["chosen"]
        boxes = _mark_repeats(images, boxes, standing.spots)
        for decision, where in standing.steps:
            covered = images.select(where).to_series().gather(boxes["image"])
            # A new frame can turn its sequence's vote, so the older frames are smoothed along with it.
            boxes = boxes.with_columns(chosen=covered if decision.step == Step.SMOOTH else covered & fresh)
            if options := decision.ranges:
                priors.append(Prior(ranges.copies() / options.copy, options, standing.deployments))
                boxes = priors[-1].mark(images, boxes)
            elif decision.step == Step.SMOOTH:
                boxes = mark_disputed(images, boxes, run.threshold, on=True)
            else:
                boxes = mark_zoned(images, boxes, zones)
        return boxes.with_columns(chosen=fresh)

    edit = flags.edit(new, run, mark, ("tags", "latitude", "longitude"), around=flags.whole_sequences)
    steps = ["repeats"] * bool(standing.spots) + [decision.step.value for decision, _ in standing.steps]
    yield f"new images of {run.name} checked against its earlier steps ({', '.join(dict.fromkeys(steps))})", new.count()
    before, after = (table.filter(edit.after["chosen"]).select(**_EFFECTS) for table in (edit.before, edit.after))
    for effect in _EFFECTS:
        yield f"new boxes of {run.name} {effect}", int((after[effect] & ~before[effect]).sum())
    yield (
        f"new images of {run.name} without coordinates (once they have some, run `wildfo ranges` again)",
        max((prior.unlocated_images for prior in priors), default=0),
    )


def _mark_repeats(images: pl.DataFrame, boxes: pl.DataFrame, spots: Sequence[Spot]) -> pl.DataFrame:
    by_spare_tag = defaultdict(list)
    for spot in spots:
        by_spare_tag[spot.spare_tag].append(spot)
    found = (
        pl.lit(repeats.inside(images, boxes, own))
        & ~pl.lit(images["tags"].list.contains(pl.lit(tag or "")).fill_null(False).gather(boxes["image"]))
        for tag, own in by_spare_tag.items()
    )
    earlier = pl.col("suppressed").list.contains(REPEAT)
    return boxes.with_columns(with_reason(REPEAT, pl.any_horizontal(earlier, *(pl.col("chosen") & f for f in found))))
