"""Repeat groups and decisions follow their images when a deployment is renamed, merged or split.

A step says which names may change before it moves an image. `settle` then looks where the images went.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import fiftyone as fo
import numpy as np
import polars as pl

from wildfo import store
from wildfo.boxes import iou
from wildfo.records import REPEAT
from wildfo.store import flags
from wildfo.survey.repeats import Frame, Spot, by_camera

Renames = Mapping[str, tuple[str, ...]]


def announce(dataset: fo.Dataset, renames: Iterable[tuple[str, str]]) -> None:
    """Note the old and the new deployment of images that are about to move."""
    if not (pairs := {(old, new) for old, new in renames if old != new}):
        return
    known, changed = flags.RENAMES.read(dataset), dict[str, tuple[str, ...]]()
    for old, new in sorted(pairs):
        if new not in (names := changed.get(old) or known.get(old, ())):
            changed[old] = (*names, new)
    if changed:
        flags.RENAMES.write(dataset, changed)


def follow(dataset: fo.Dataset, in_use: set[str]) -> None:
    """Finish the announced renames. `in_use` are the deployments that have images now."""
    if not (renames := flags.RENAMES.read(dataset)):
        return
    homes = {old: tuple(name for name in (old, *new) if name in in_use) for old, new in renames.items()}

    def now(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(sorted({new for name in names for new in homes.get(name) or (name,)}))

    decisions = {
        run: tuple(replace(each, deployments=now(each.deployments)) for each in made)
        for run, made in flags.DECISIONS.read(dataset).items()
    }
    flags.DECISIONS.write(dataset, decisions)
    flags.SPOTS.write(dataset, _regrouped(dataset, homes))
    flags.RENAMES.write(dataset, dict.fromkeys(renames))


def _regrouped(dataset: fo.Dataset, homes: Renames) -> dict[str, Spot | None]:
    spots = flags.SPOTS.read(dataset)
    moving = {key: spot for key, spot in spots.items() if homes.get(spot.deployment)}
    places: dict[tuple[str, str, str], dict[str, Spot]] = defaultdict(dict)

    def at(spot: Spot) -> dict[str, Spot]:
        return places[spot.run, spot.deployment, spot.kind]

    for key in spots.keys() - moving.keys():
        at(spots[key])[key] = spots[key]
    changes: dict[str, Spot | None] = dict.fromkeys(moving)
    for key, spot in _moved(dataset, moving, homes):
        # Merged deployments may each bring a group for the same rock.
        for other_key, other in at(spot).items():
            close = iou(np.array(other.anchors[:1]), np.array(spot.anchors[0])) >= spot.min_iou
            if close.all() and (other.confirmed, other.min_iou) == (spot.confirmed, spot.min_iou):
                key, spot = other_key, replace(other, anchors=tuple(dict.fromkeys(other.anchors + spot.anchors)))
                break
        changes[key] = at(spot)[key] = spot
    return changes


def _moved(dataset: fo.Dataset, spots: Mapping[str, Spot], homes: Renames) -> Iterator[tuple[str, Spot]]:
    """Each group at every new deployment that has some of its boxes. At the first it keeps its id."""
    for run in {spot.run for spot in spots.values()}:
        own = {key: spot for key, spot in spots.items() if spot.run == run}
        names = list({name for spot in own.values() for name in homes[spot.deployment]})
        selection = flags.of_cameras(store.Selection(dataset), names)
        images = store.read(selection, ("site", "deployment"), [run], extra=["suppressed"], raw=True)
        boxes = images.boxes[run]
        suppressed = np.array([REPEAT in (reasons or ()) for reasons in boxes.extra["suppressed"]], bool)
        cameras = by_camera(
            images.table, boxes.image, pl.Series(boxes.classes, dtype=pl.String).gather(boxes.label), boxes.xywh
        )
        frames = {camera: Frame(boxes.xywh[rows]) for camera, rows in cameras.items()}
        for key, spot in own.items():
            found = [
                name
                for name in homes[spot.deployment]
                if (camera := (name, spot.kind)) in frames
                and (suppressed[cameras[camera][frames[camera].members(spot)]] | (not spot.confirmed)).any()
            ]
            first, *others = (replace(spot, deployment=name) for name in found or homes[spot.deployment][:1])
            yield from ((key, first), *((other.new_id(), other) for other in others))
