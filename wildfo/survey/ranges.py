"""Species ranges from GeoJSON, and how far a camera lies outside them."""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wildfo import files
from wildfo.boxes import Array
from wildfo.errors import WildfoError
from wildfo.labels import name_key
from wildfo.records import Location

MARGIN_KM = 50.0
"""Range maps are coarse and animals wander."""
MAX_MARGIN_KM = 2000.0
MAX_FILE_BYTES = 300_000_000

NAME_PROPERTIES = (
    *("species", "label", "name", "common name", "commonname", "vernacularname"),
    *("scientific name", "scientificname", "sci name", "sciname", "binomial"),
)
"""The properties of a feature that may name its species, as `name_key` spells them."""

_SUFFIXES = (".geojson", ".json")
_KM_PER_DEGREE = 111.195


class Range:
    """Where one species lives."""

    def __init__(self, parts: Sequence[shapely.Geometry]) -> None:
        self._parts = shapely.STRtree(parts)
        shapely.prepare(self._parts.geometries)

    def reaches(self, place: Location, margin_km: float) -> bool:
        """Whether a place is inside the range, or within the margin of its edge or of the edge of a hole."""
        margin = margin_km / _KM_PER_DEGREE
        poleward = abs(place.latitude) + margin
        wide = 180.0 if poleward >= 90 else min(margin / np.cos(np.radians(poleward)), 180.0)
        # Outlines run on past 180 degrees where they cross the antimeridian, so the place is tried a turn to each side.
        for longitude in place.longitude + np.array([0, -360, 360]):
            point = shapely.Point(longitude, place.latitude)
            if shapely.intersects(self._parts.geometries[self._parts.query(point)], point).any():
                return True
            window = shapely.box(longitude - wide, place.latitude - margin, longitude + wide, place.latitude + margin)
            near = self._parts.geometries[self._parts.query(window)] if margin else []
            for part in near[shapely.intersects(near, window)] if len(near) else ():
                edge = shapely.get_coordinates(shapely.segmentize(shapely.intersection(part, window), margin / 50))
                if len(edge) and _degrees_between(edge, longitude, place.latitude).min() <= margin:
                    return True
        return False


def _degrees_between(points: Array, longitude: float, latitude: float) -> Array:
    """Great-circle distances, by the haversine formula."""
    lon, lat, here = np.radians(points[:, 0] - longitude), np.radians(points[:, 1]), np.radians(latitude)
    half_chord = np.sin((lat - here) / 2) ** 2 + np.cos(lat) * np.cos(here) * np.sin(lon / 2) ** 2
    return np.degrees(2 * np.arcsin(np.sqrt(half_chord.clip(0, 1))))


def read_ranges(path: Path, wanted: Collection[str]) -> tuple[dict[str, Range], list[str]]:
    """The ranges of the wanted name keys in a GeoJSON file or a folder of them, and every name found there.

    A feature goes by each of its `NAME_PROPERTIES` and by the name of its file.
    """
    parts: dict[str, list[shapely.Geometry]] = defaultdict(list)
    names: dict[str, None] = {}
    for file in _files(path):
        if file.stat().st_size > MAX_FILE_BYTES:
            raise WildfoError(f"{file} is over {MAX_FILE_BYTES // 1_000_000} MB. Simplify it, or split it by species.")
        try:
            for own, geometry in _features(json.loads(file.read_bytes()), file.stem):
                names |= dict.fromkeys(own)
                if keys := {name_key(name) for name in own}.intersection(wanted):
                    polygons = list(_polygons(geometry))
                    for key in keys:
                        parts[key] += polygons
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise WildfoError(f"{file} cannot be read as GeoJSON ranges: {cause}.") from None
    return {key: Range(polygons) for key, polygons in parts.items() if polygons}, list(names)


def copies() -> Path:
    return files.home("ranges")


def keep_copy(path: Path) -> str:
    """Copy a file or folder of ranges, which may be gone when the next card comes. Gives its path below `copies`."""
    digest = hashlib.sha256()
    for file in _files(path):
        digest.update(os.fsencode(file.name) + file.read_bytes())
    if not (folder := copies() / digest.hexdigest()[:16]).exists():
        with files.new_folder(folder) as aside:
            for file in _files(path):
                shutil.copyfile(file, aside / file.name)
    return folder.name if path.is_dir() else f"{folder.name}/{path.name}"


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := [p for p in path.iterdir() if p.suffix.lower() in _SUFFIXES and not p.name.startswith(".")]):
        raise WildfoError(f"{path} holds no .geojson file.")
    return sorted(found)


def _features(document: Any, file_name: str) -> Iterator[tuple[list[str], Any]]:
    if not isinstance(document, dict):
        raise ValueError("expected a FeatureCollection, a Feature or a polygon")
    for feature in document["features"] if document["type"] == "FeatureCollection" else [document]:
        properties = (feature.get("properties") or {}).items()
        names = [value for key, value in properties if name_key(key) in NAME_PROPERTIES and isinstance(value, str)]
        # A file called fox.geojson is the fox's range even if its features are named after regions.
        regional = all(name_key(key) == "name" for key, _ in properties if name_key(key) in NAME_PROPERTIES)
        if geometry := feature["geometry"] if feature["type"] == "Feature" else feature:
            yield [*names, *([file_name] if regional or not names else [])], geometry


def _polygons(geometry: dict[str, Any]) -> Iterator[shapely.Geometry]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            if "Polygon" in member["type"]:
                yield from _polygons(member)
        return
    if kind not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"a range must be a Polygon or MultiPolygon, not a {kind}")
    for rings in filter(None, geometry["coordinates"] if kind == "MultiPolygon" else [geometry["coordinates"]]):
        shell, *holes = (_ring(ring, hole=index > 0) for index, ring in enumerate(rings))
        if holes:
            turned = [
                shapely.transform(hole, lambda xy, by=by: np.add(xy, (by, 0)))
                for hole in holes
                for by in (0, -360, 360)
            ]
            shell = shell.difference(shapely.union_all(turned))
        yield shell


def _ring(coordinates: list[list[float]], hole: bool) -> shapely.Geometry:
    points = np.array([point[:2] for point in coordinates], float)
    if not (np.abs(points) <= (360.001, 90.001)).all():
        raise ValueError("its coordinates are not longitude and latitude in degrees; save it as WGS 84 (EPSG:4326)")
    points = np.vstack([points, points[:1]])
    points[1:, 0] -= 360 * np.cumsum(_crossings(points, hole))
    if abs(points[-1, 0] - points[0, 0]) > 180:  # The ring goes round a pole.
        pole = np.copysign(90, points[:, 1].mean())
        points = np.vstack([points, (points[-1, 0], pole), (points[0, 0], pole)])
    return shapely.make_valid(shapely.Polygon(points))


def _crossings(points: Array, hole: bool) -> Array:
    """1 or -1 for each edge that jumps over the antimeridian, else 0.

    GeoJSON wants shapes cut there, but many files just go on from 179 to -179.
    """
    flat, steps = shapely.Polygon(points), np.diff(points[:, 0])
    long = np.abs(steps) > 180
    # A belt round the world runs from -180 to 180 on purpose. A ring that merely has a corner on both spellings of
    # that meridian turns back there, and so overlaps itself.
    belt = (np.abs(steps[long]) > 359.999).all() and flat.is_valid
    # Edges of up to 270 degrees are taken as written if the ring is wound as the standard asks.
    wide = (np.abs(steps) <= 270).all() and flat.exterior.is_ccw != hole
    return np.sign(steps) * long * (not (belt or wide))
