"""Ignore zones: parts of a camera's frame, such as a swaying branch, where detections do not count."""

import re
from collections.abc import Sequence

import numpy as np
import shapely

from wildfo.boxes import Array
from wildfo.errors import UsageError

Polygon = tuple[tuple[float, float], ...]

MIN_SHARE_INSIDE = 0.8
"""Of a box's area. An animal that passes in front of a zone and sticks out of it is kept."""
MAX_CORNERS = 1000


def polygon(corners: str | Sequence[Sequence[float]]) -> Polygon:
    """A checked polygon from (x, y) pairs, or from text such as `0,0 0.4,0 0.4,0.3`."""
    example = "Give at least three corners as x,y in shares of the frame, such as '0,0 0.4,0 0.4,0.3'."
    try:
        numbers = re.findall(r"[^\s,;()\[\]]+", corners) if isinstance(corners, str) else corners
        points = np.array(numbers, float).reshape(-1 if isinstance(corners, str) else len(corners), 2)
    except (ValueError, TypeError):
        raise UsageError(f"{corners!r} is not a polygon. {example}") from None
    if not 3 <= len(points) <= MAX_CORNERS:
        raise UsageError(f"A zone has from 3 to {MAX_CORNERS} corners, not {len(points)}. {example}")
    if not ((points >= 0) & (points <= 1)).all():
        raise UsageError(f"A zone's corners lie between 0 and 1, not in pixels or per cent: {corners!r}. {example}")
    if not shapely.Polygon(points).is_valid:
        raise UsageError(f"The outline {corners!r} crosses itself or has no area. List its corners in order.")
    return tuple(map(tuple, points.tolist()))


def inside(xywh: Array, zones: Sequence[Polygon]) -> Array:
    """Whether each box lies mostly within the zones, taken together."""
    area = shapely.union_all([shapely.make_valid(shapely.Polygon(zone)) for zone in zones])
    shapely.prepare(area)
    corners = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(0, 1)
    left, top, right, bottom = area.bounds
    near = np.flatnonzero((corners[:, :2] < (right, bottom)).all(axis=1) & (corners[:, 2:] > (left, top)).all(axis=1))
    boxes = shapely.box(*corners[near].T)
    within = shapely.covers(area, boxes)
    cut = ~within & shapely.intersects(area, boxes) & (shapely.area(boxes) > 0)
    within[cut] = shapely.area(shapely.intersection(area, boxes[cut])) >= MIN_SHARE_INSIDE * shapely.area(boxes[cut])
    found = np.zeros(len(xywh), bool)
    found[near[within]] = True
    return found
