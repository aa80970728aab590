"""Writing a Camera Trap Data Package (Camtrap DP 1.0.2) for publishing."""

import json
import math
import mimetypes
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from pathlib import Path
from typing import Any

from wildfo.errors import UsageError, WildfoError
from wildfo.formats import values
from wildfo.formats.camtrap_dp import BOX, MEDIA, OBSERVATIONS, PACKAGE, TABLES
from wildfo.formats.copies import flat_name
from wildfo.formats.geometry import framed
from wildfo.formats.labelling import SEQUENCE
from wildfo.formats.tables import table_writer, write_table
from wildfo.formats.target import Export
from wildfo.labels import ANIMAL, PERSON, generic_class, name_key
from wildfo.records import Box, Deployment, ImageRecord, Origin, Species

SPECIFICATION = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
"""Named in the package, as the standard requires. wildfo never fetches it."""
PRECISION_DEGREES = 0.1
METRES_PER_DEGREE = 111_320
NAMED_IN_ERRORS = 10
DESIGNS = ("opportunistic", "simpleRandom", "systematicRandom", "clusteredRandom", "experimental", "targeted")
BULK = "a model, accepted in bulk"

_DEPLOYMENTS = (
    *("deploymentID", "locationID", "locationName", "latitude", "longitude", "coordinateUncertainty"),
    *("deploymentStart", "deploymentEnd", "setupBy", "cameraID", "cameraModel", "cameraDelay", "cameraHeight"),
    *("cameraDepth", "cameraTilt", "cameraHeading", "detectionDistance", "timestampIssues", "baitUse", "featureType"),
    *("habitat", "deploymentGroups", "deploymentTags", "deploymentComments"),
)
_ALLOWED = {"sex": ("female", "male"), "lifeStage": ("adult", "subadult", "juvenile")}
_VALID_PATH = re.compile(r"[^./~=+@'-](?!.*\.\.)[^:\n\r]*")

Cells = dict[str, Any]


@dataclass(slots=True)
class _Event:
    start: datetime
    end: datetime
    stated: dict[Species | None, None] = field(default_factory=dict)
    """The labels of the sequence as a whole. None stands for blank."""
    most: dict[str, int | None] = field(default_factory=dict)
    """By label, the most animals in one frame."""
    all_blank: bool = True


@dataclass
class _Observer:
    """Turns labels into the cells of observations, and remembers the taxa."""

    scientific: dict[str, str]
    taxa: set[str] = field(default_factory=set)
    unnamed: set[str] = field(default_factory=set)
    """Labels that stand in for a scientific name."""

    def label(self, label: Species) -> Cells:
        name, tags = label.scientific_name or self.scientific.get(label.label), {}
        kind = generic_class(name or label.label)
        kind = "human" if PERSON in (kind, generic_class(label.label)) else kind
        if name_key(label.label) in ("unknown", "unidentifiable", "unidentified"):
            kind = "unknown"
        elif not name and kind == "human":
            name, tags["unnamed"] = "Homo sapiens", "true"
        elif not name and kind == ANIMAL and name_key(label.label) != ANIMAL:
            name, tags["unnamed"] = label.label, "true"
            self.unnamed.add(name)
        if name:
            self.taxa.add(name)
        if label.label != (name if name and kind == ANIMAL else kind):
            tags["label"] = label.label
        cells = {"observationType": kind, "scientificName": name, "count": label.count or None, "tags": tags}
        for column, value in (("sex", label.sex), ("lifeStage", label.life_stage)):
            if value and value.lower() in _ALLOWED[column]:
                cells[column] = value.lower()
            elif value:
                tags[column] = value
        return {**cells, "behavior": label.behaviour, **_made_by(label.origin)}

    def box(self, box: Box) -> Cells:
        cells = self.label(Species(box.label, count=None if box.crowd else 1, origin=box.origin))
        if box.crowd:
            cells["tags"]["crowd"] = "true"
        # FiftyOne's editor lets a box leave the frame, which the standard does not.
        if xywh := framed(*box.xywh, Counter()):
            cells |= zip(BOX, (round(side, 6) or (side and 1e-6) for side in xywh), strict=True)
        return cells

    def image(self, record: ImageRecord) -> Iterator[Cells]:
        own = [self.box(box) for box in record.boxes or ()]
        own += [self.label(label) for label in record.species or () if label.level != SEQUENCE]
        if record.boxes == []:
            own.append({"observationType": "blank", **_made_by(record.origin)})
        yield from own or [{"observationType": "unclassified"}]
        for run, outcome in record.runs.items():
            machine = {"classificationMethod": "machine", "classifiedBy": run}
            for box in outcome.boxes:
                confidence = box.confidence and round(min(max(box.confidence, 0), 1), 6)
                yield self.box(box) | machine | {"classificationProbability": confidence}
            if outcome.error:
                yield {"observationType": "unclassified", "tags": {"failed": outcome.error}, **machine}
            elif not outcome.boxes:
                yield {"observationType": "blank", **machine}

    def event(self, event: _Event) -> Iterator[Cells]:
        """Only people's labels count here: the counts of event rows are summed in analyses."""
        stated = [label for label in event.stated if label]
        yield from map(self.label, stated)
        rest = [
            self.label(Species(name, count=most))
            for name, most in event.most.items()
            if name not in {each.label for each in stated}
        ]
        if None in event.stated and not (stated or rest):
            yield {"observationType": "blank", **_made_by(None)}
        elif not (stated or rest):
            rest = [
                {"observationType": "blank", **_made_by(None)}
                if event.all_blank
                else {"observationType": "unclassified"}
            ]
        for cells in rest:
            yield cells | {"tags": cells.get("tags", {}) | {"derived": "media"}}


def _made_by(origin: Origin | None) -> Cells:
    if origin is Origin.BULK:
        return {"classificationMethod": "machine", "classifiedBy": BULK}
    return {"classificationMethod": "human"}


def write(export: Export, out: Path) -> None:
    design = _design(export)
    places = _complete(export)
    observer, events = _Observer(export.scientific_names), dict[tuple[str, str], _Event]()
    numbers, private = count(1), 0

    def stamp(moment: datetime, deployment: str) -> str:
        zone = timezone(places[deployment].utc_offset or timedelta())
        return moment.replace(tzinfo=zone).isoformat(timespec="seconds")

    with (
        table_writer(out / "media.csv", MEDIA, mark=False) as add_media,
        table_writer(out / "observations.csv", OBSERVATIONS, mark=False) as add_observation,
    ):

        def observe(rows: Iterable[Cells], shared: Cells, tags: dict[str, str]) -> None:
            for cells in rows:
                pairs = (f"{key}:{_escaped(value)}" for key, value in (cells.get("tags", {}) | tags).items())
                cells |= shared | {"observationID": f"o{next(numbers)}", "observationTags": " | ".join(pairs)}
                add_observation(map(cells.get, OBSERVATIONS))

        for number, (record, path, _, public) in enumerate(export.items, 1):
            deployment, moment = str(record.deployment or record.site), record.captured_at or datetime.min
            time = stamp(moment, deployment)
            shared: Cells = {"mediaID": record.id or f"m{number}", "deploymentID": deployment}
            media = shared | {
                "timestamp": time,
                "filePath": path if _VALID_PATH.fullmatch(path) else f"media/{flat_name(record)}",
                "filePublic": public,
                "fileName": Path(record.filepath).name,
                "fileMediatype": _media_type(record.filepath),
            }
            add_media(map(media.get, MEDIA))
            shared |= {"eventID": record.sequence, "eventStart": time, "eventEnd": time, "observationLevel": "media"}
            if (
                record.sequence
                or any(label.level == SEQUENCE for label in record.species or ())
                or record.species == []
            ):
                shared["eventID"] = record.sequence or shared["mediaID"]
                _join(events.setdefault((deployment, shared["eventID"]), _Event(moment, moment)), record, moment)
            observe(observer.image(record), shared, {"split": record.split} if record.split else {})
            export.count(record)
            private += not public
        for (deployment, name), event in events.items():
            span = {"eventStart": stamp(event.start, deployment), "eventEnd": stamp(event.end, deployment)}
            shared = {"deploymentID": deployment, "eventID": name, "observationLevel": "event", **span}
            observe(observer.event(event), shared, {})

    def deployment_row(each: Deployment) -> Iterable[object]:
        latitude, longitude = each.location or (0, 0)
        comments = ["Dates are those of the first and last photo."] * each.inferred
        comments += [f"Not working from {since} to {until}." for since, until in each.outages]
        cells = {
            "deploymentID": each.name,
            "locationID": each.site,
            "locationName": each.site,
            "latitude": latitude,
            "longitude": longitude,
            "coordinateUncertainty": _uncertainty(export.options.precision, latitude),
            "deploymentStart": each.start and stamp(each.start, each.name),
            "deploymentEnd": each.end and stamp(each.end, each.name),
            "timestampIssues": True if each.clock_warning else None,
            "deploymentComments": " ".join(comments),
        }
        return map(cells.get, _DEPLOYMENTS)

    write_table(out / "deployments.csv", _DEPLOYMENTS, map(deployment_row, places.values()), mark=False)
    package = _package(export, list(places.values()), sorted(observer.taxa), design, bool(events))
    (out / PACKAGE).write_text(json.dumps(package, indent=2) + "\n")
    export.remarks += _remarks(export, private, sorted(observer.unnamed))


def _escaped(value: str) -> str:
    return value.replace("%", "%25").replace("|", "%7C")


def _media_type(path: str) -> str:
    guess = mimetypes.guess_type(f"file.{path.rpartition('.')[2]}")[0] or ""
    return guess if guess.startswith(("image/", "video/")) else "image/jpeg"


def _join(event: _Event, record: ImageRecord, moment: datetime) -> None:
    event.start, event.end = min(event.start, moment), max(event.end, moment)
    event.all_blank &= record.boxes == [] and record.origin is not Origin.BULK
    if record.species == []:
        event.stated[None] = None
    boxed = Counter(box.label for box in record.boxes or () if box.origin is not Origin.BULK)
    counted: Counter[str] = Counter()
    for label in record.species or ():
        if label.level == SEQUENCE:
            event.stated[label] = None
        elif label.origin is not Origin.BULK:
            counted[label.label] += label.count or 0
    for name in (*boxed, *counted):
        event.most[name] = max(boxed[name], counted[name], event.most.get(name) or 0) or None


def _design(export: Export) -> str:
    asked = export.options.sampling_design or DESIGNS[0]
    for design in DESIGNS:
        if design.lower() == re.sub("[^a-z]", "", asked.lower()):
            return design
    raise UsageError(f"{asked!r} is not a sampling design of Camtrap DP. Designs: {', '.join(DESIGNS)}.")


def _complete(export: Export) -> dict[str, Deployment]:
    """The deployments as they are published. What the standard requires and nobody has said is asked for."""
    try:
        offset = None if export.options.utc_offset is None else values.parse_offset(export.options.utc_offset)
    except ValueError as error:
        raise UsageError(f"{export.options.utc_offset!r} {error}.") from None
    places = {
        name: replace(
            each,
            location=export.rounded(each.location),
            utc_offset=offset if each.utc_offset is None else each.utc_offset,
        )
        for name, each in export.deployments.items()
        if each.start and each.end
    }
    if not places:
        raise WildfoError("Camtrap DP needs a deployment and a time for each image, and none of these has both.")
    for name, each in places.items():
        if each.start and each.end and each.end < each.start:
            raise WildfoError(
                f"The deployment {name!r} would start on {each.start} and end before that, on {each.end}. Where a date "
                "is not stated, it is that of the first or last photo. Correct the dates with "
                "`wildfo edit-deployment`, or the camera's clock with `wildfo clock`."
            )
    needs = {
        "coordinates": [name for name, each in places.items() if each.location is None],
        "a UTC offset": [name for name, each in places.items() if each.utc_offset is None],
    }
    if lacking := [f"{what} for {_some(names)}" for what, names in needs.items() if names]:
        shared = " If all cameras' clocks were set alike, --utc-offset +02:00 gives the offset."
        raise WildfoError(
            f"Camtrap DP needs {', and '.join(lacking)}. wildfo does not guess them: import a CSV file with "
            f"deployment, latitude, longitude and utc_offset.{shared if needs['a UTC offset'] else ''}"
        )
    return places


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED_IN_ERRORS:,} more" if len(names) > NAMED_IN_ERRORS else ""
    return ", ".join(map(repr, names[:NAMED_IN_ERRORS])) + more


def _uncertainty(step: float | None, latitude: float) -> int | None:
    """Metres from a rounded point to the farthest corner of its cell."""
    if not step:
        return None
    widest = math.cos(math.radians(max(abs(latitude) - step / 2, 0)))
    return math.ceil(METRES_PER_DEGREE * step / 2 * math.hypot(1, widest))


def _package(export: Export, places: list[Deployment], taxa: list[str], design: str, events: bool) -> Cells:
    options = export.options
    latitudes, longitudes = zip(*(each.location for each in places if each.location), strict=True)
    west, south, east, north = min(longitudes), min(latitudes), max(longitudes), max(latitudes)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    table = {"profile": "tabular-data-resource", "format": "csv", "mediatype": "text/csv", "encoding": "utf-8"}
    package = {
        "resources": [
            {"name": name, "path": f"{name}.csv", **table, "schema": f"{SPECIFICATION}/{name}-table-schema.json"}
            for name in TABLES
        ],
        "profile": f"{SPECIFICATION}/camtrap-dp-profile.json",
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "title": export.title,
        "contributors": [_contributor(text) for text in options.contributors] or [{"title": export.title}],
        "project": {
            "title": export.title,
            "samplingDesign": design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["media", "event"] if events else ["media"],
        },
        "spatial": {"type": "Polygon", "bbox": [west, south, east, north], "coordinates": [ring]},
        "temporal": {
            "start": min(each.start for each in places if each.start).date().isoformat(),
            "end": max(each.end for each in places if each.end).date().isoformat(),
        },
        "taxonomic": [{"scientificName": name} for name in taxa],
    }
    if options.precision:
        package["coordinatePrecision"] = options.precision  # type: ignore[assignment]
    if options.license:
        name = re.sub(r"[^\w.]+", "-", options.license.strip(), flags=re.ASCII)
        package["licenses"] = [{"name": name, "scope": scope} for scope in ("data", "media")]
    return package


def _contributor(text: str) -> Cells:
    name, _, email = text.removesuffix(">").partition("<")
    return {"title": name.strip() or email, "role": "contributor"} | ({"email": email.strip()} if email else {})


def _remarks(export: Export, private: int, unnamed: list[str]) -> Iterator[str]:
    options = export.options
    if not options.precision:
        yield "Coordinates are exact. Anyone who gets this package can find the cameras."
    if private:
        yield (
            f"Marked as not public, and not copied: {private:,} of the images. They show a person, are tagged "
            "private, or were never checked for people. Predict with MegaDetector to check them, and pass "
            "--blur-people to include people blurred."
        )
    if unnamed:
        yield f"No scientific name is known for {_some(unnamed)}, so the label stands in its place."
    defaults = {
        "the title as its contributor (--contributor)": options.contributors,
        f"its sampling design as {DESIGNS[0]} (--sampling-design)": options.sampling_design,
        "no licence (--license)": options.license,
    }
    if unset := [text for text, given in defaults.items() if not given]:
        yield f"Check before publishing: the package gives {', '.join(unset)}."
