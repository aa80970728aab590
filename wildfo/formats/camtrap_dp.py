"""Reading a Camera Trap Data Package (Camtrap DP 1.0)."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from wildfo.errors import WildfoError
from wildfo.formats import deployments, values
from wildfo.formats.jsonfile import read_json
from wildfo.formats.labelling import BLANK, SEQUENCE, Labels, RunClasses, Statement, clean, run_key, split_in
from wildfo.formats.locate import NOT_MEDIA, locate, names_media, slashed
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.tables import Row, Sheet, read_table
from wildfo.media.anonymise import PRIVATE
from wildfo.records import Deployment, ImageRecord, Origin, Species

PACKAGE = "datapackage.json"
TABLES = ("deployments", "media", "observations")
BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
MEDIA = (
    *("mediaID", "deploymentID", "captureMethod", "timestamp", "filePath", "filePublic", "fileName", "fileMediatype"),
    *("exifData", "favorite", "mediaComments"),
)
OBSERVATIONS = (
    *("observationID", "deploymentID", "mediaID", "eventID", "eventStart", "eventEnd", "observationLevel"),
    *("observationType", "cameraSetupType", "scientificName", "count", "lifeStage", "sex", "behavior", "individualID"),
    *("individualPositionRadius", "individualPositionAngle", "individualSpeed", *BOX, "classificationMethod"),
    *("classifiedBy", "classificationTimestamp", "classificationProbability", "observationTags", "observationComments"),
)
MAX_EVENTS_PER_IMAGE = 50

_TYPES = ("animal", "human", "vehicle", "blank", "unknown", "unclassified")


@dataclass
class _Resource:
    name: str
    path: str | list[str] | None = None
    encoding: str = "utf-8"


@dataclass
class _Package:
    resources: list[_Resource]


@dataclass(slots=True)
class _Media:
    deployment: str
    time: datetime | None
    path: str
    online: bool
    private: bool
    event: str | None = None
    split: str | None = None
    own: list[Statement] = field(default_factory=list)
    of_event: list[Species] = field(default_factory=list)


def is_package(path: Path) -> bool:
    return (path / PACKAGE).is_file() or all((path / f"{name}.csv").is_file() for name in TABLES)


def read(path: Path, options: ReadOptions) -> Source:
    top, source = path if path.is_dir() else path.parent, Source("camtrap-dp")
    files = _tables(path if path.suffix.lower() == ".json" else top / PACKAGE, options)
    file, given = files["deployments"]
    places = deployments.of_export(file, given)
    file, given = files["media"]
    required = ["mediaID", "deploymentID", "timestamp", "filePath"]
    media = _media(read_table(file, dict.fromkeys(MEDIA, ()), required, given), places, source)
    file, given = files["observations"]
    required = ["deploymentID", "observationLevel", "observationType"]
    sheet = read_table(file, dict.fromkeys(OBSERVATIONS, ()), required, given, dates=("eventStart", "eventEnd"))
    classes = _observe(sheet, media, places, source)
    located = locate([each.path for each in media.values()], top, options)

    def records() -> Iterator[ImageRecord]:
        for index, each in enumerate(media.values()):
            record, labels, place = located.record(index), Labels(source), places[each.deployment]
            record.deployment, record.site, record.location = place.name, place.site or place.name, place.location
            record.captured_at, record.sequence, record.tags = (
                each.time,
                each.event,
                list(filter(None, [each.split, PRIVATE if each.private else None])),
            )
            for observation in each.own:
                labels.add(observation)
            if not (labels.boxes or labels.species or labels.blank):
                for species in each.of_event:
                    labels.add_species(species)
            if each.online:
                source.notes["media at a web address, which wildfo does not download"] += 1
            yield labels.onto(record)

    source.classes, source.deployments = tuple(sorted(classes.pop("", ()))), list(places.values())
    source.images, source.total, source.runs = records(), len(media), classes.infos(str(path))
    return source


def _tables(package: Path, options: ReadOptions) -> dict[str, tuple[Path, ReadOptions]]:
    if not package.is_file():
        return {name: (package.parent / f"{name}.csv", options) for name in TABLES}
    resources = {each.name: each for each in read_json(package, _Package, "a Camtrap DP package").resources}
    files = {}
    for name in TABLES:
        if not (resource := resources.get(name)) or not isinstance(resource.path, str):
            raise WildfoError(f"{package} names no single file for {name!r}, as Camtrap DP 1.0 requires.")
        if re.search(r"^/|:|\0|(^|/)\.\./", relative := slashed(resource.path)):
            raise WildfoError(f"{package} puts {name!r} at {resource.path!r}. wildfo reads only files in its folder.")
        stated = options.encoding == ReadOptions.encoding and resource.encoding.lower() not in ("utf-8", "utf8")
        files[name] = package.parent / relative, replace(options, encoding=resource.encoding) if stated else options
    return files


def _media(sheet: Sheet, places: dict[str, Deployment], source: Source) -> dict[str, _Media]:
    media: dict[str, _Media] = {}
    settled = set()
    for row in sheet.rows():
        key, name = sheet.required(row, "mediaID"), clean(sheet.required(row, "deploymentID"))
        path, time = sheet.required(row, "filePath"), sheet.time(row, "timestamp")
        if key in media:
            raise sheet.error(row, "mediaID", "is on an earlier row too")
        if name not in places:
            raise sheet.error(row, "deploymentID", "is not among the deployments")
        if online := bool(re.match(r"\w{2,}://", path)):
            path = "media/" + re.split(r"[/\\]", row["fileName"] or path.partition("?")[0])[-1]
            if not names_media(path):
                path = f"media/{run_key(key)}.{(row['fileMediatype'] or 'jpeg').rpartition('/')[2]}"
        if not names_media(path):
            source.leave_out(NOT_MEDIA, path)
            continue
        if name not in settled and time and (offset := time.utcoffset()) is not None:
            settled.add(name)
            places[name] = _in_zone(places[name], offset or places[name].utc_offset or offset)
            if not places[name].utc_offset:
                source.notes["deployments whose times are in UTC, which may not be the local time of day"] += 1
        private = sheet.value(row, "filePublic", values.parse_flag) is False
        media[key] = _Media(name, deployments.wall_clock(time, places[name].utc_offset), path, online, private)
    if not media:
        raise WildfoError(f"{sheet.path} lists no image or clip.")
    uses = Counter(each.path for each in media.values())
    for key, each in media.items():
        if each.online and uses[each.path] > 1:
            each.path = f"media/{run_key(key)}/{each.path.removeprefix('media/')}"
    return media


def _in_zone(place: Deployment, offset: timedelta) -> Deployment:
    """The photos' own offset is the camera's. Either table may be given in UTC instead, which says nothing about it."""
    shift = offset - (offset if place.utc_offset is None else place.utc_offset)
    return replace(
        place, start=place.start and place.start + shift, end=place.end and place.end + shift, utc_offset=offset
    )


def _observe(sheet: Sheet, media: dict[str, _Media], places: dict[str, Deployment], source: Source) -> RunClasses:
    classes = RunClasses()
    events: dict[tuple[str, str], tuple[datetime, datetime, list[Species]]] = {}
    for row in sheet.rows():
        level = sheet.required(row, "observationLevel").lower()
        if level not in ("media", "event"):
            raise sheet.error(row, "observationLevel", "is neither media nor event")
        pairs = (tag.partition(":") for tag in (row["observationTags"] or "").split("|"))
        tags = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
        observation = _observation(sheet, row, tags, SEQUENCE if level == "event" else "image")
        if level == "media" and (each := media.get(row["mediaID"])):
            each.own.append(observation)
            each.event, each.split = each.event or row["eventID"], split_in(tags.get("split", "")) or each.split
        elif level == "media" or not (place := places.get(clean(row["deploymentID"] or ""))):
            source.leave_out("observations of media or deployments that are not listed", f"line {row.line}")
            continue
        else:
            start, end = (
                deployments.wall_clock(sheet.time(row, role), place.utc_offset) if sheet.required(row, role) else None
                for role in ("eventStart", "eventEnd")
            )
            key = place.name, row["eventID"] or f"{place.name}/{start}"
            labels = events.setdefault(key, (start or datetime.min, end or datetime.min, []))[2]
            if observation.run or "derived" in tags:
                if "derived" not in tags:
                    source.left_out["machine-made labels of whole events"] += 1
                continue
            labels += filter(None, [observation.species])
        classes.note(observation)
    _spread(events, media, source)
    return classes


def _spread(
    events: dict[tuple[str, str], tuple[datetime, datetime, list[Species]]], media: dict[str, _Media], source: Source
) -> None:
    """An event's labels reach its media by `eventID`, or else by deployment and time."""
    loose: dict[str, list[tuple[datetime, str]]] = defaultdict(list)
    reached, budget = set(), MAX_EVENTS_PER_IMAGE * len(media)
    for key, each in media.items():
        if (named := (each.deployment, each.event or "")) in events:
            each.of_event = events[named][2]
            reached.add(named)
        elif each.time:
            loose[each.deployment].append((each.time, key))
    for timeline in loose.values():
        timeline.sort()
    for (deployment, event), (start, end, labels) in events.items():
        timeline = loose[deployment]
        within = timeline[bisect_left(timeline, (start,)) : bisect_right(timeline, end, key=lambda pair: pair[0])]
        if (budget := budget - len(within)) < 0:
            raise WildfoError(f"The package's events overlap more than {MAX_EVENTS_PER_IMAGE} deep. Check their times.")
        for _, key in within:
            media[key].event = media[key].event or event
            media[key].of_event += labels
            reached.add((deployment, event))
    if unreached := sum(len(labels) for key, (*_, labels) in events.items() if key not in reached):
        source.left_out["labels of events that have no media of their own"] += unreached


def _observation(sheet: Sheet, row: Row, tags: dict[str, str], level: str) -> Statement:
    kind, method = sheet.required(row, "observationType").lower(), (row["classificationMethod"] or "").lower()
    if kind not in _TYPES:
        raise sheet.error(row, "observationType", f"is not one of {', '.join(_TYPES)}")
    if method not in ("", "human", "machine"):
        raise sheet.error(row, "classificationMethod", "is neither human nor machine")
    confidence = sheet.number(row, "classificationProbability")
    if not 0 <= (confidence or 0) <= 1:
        raise sheet.error(row, "classificationProbability", "is not from 0 to 1")
    machine = method == "machine" or (not method and confidence is not None)
    run = run_key(row["classifiedBy"] or "machine") if machine else None
    if kind == "unclassified":
        return Statement(None, None, False, run if "failed" in tags else None, None, tags.get("failed"))
    scientific = row["scientificName"] and clean(row["scientificName"])
    label = BLANK if kind == "blank" else clean(tags.get("label") or (scientific if kind == "animal" else "") or kind)
    species = Species(
        label,
        level,
        sheet.value(row, "count", values.parse_count),
        None if "unnamed" in tags else scientific,
        tags.get("sex") or row["sex"],
        tags.get("lifeStage") or row["lifeStage"],
        row["behavior"],
        Origin.IMPORTED,
    )
    x, y, width, height = (sheet.number(row, role) for role in BOX)
    # X and Y alone mark a point.
    box = None if x is None or y is None or width is None or height is None else (x, y, width, height)
    return Statement(species, box, "crowd" in tags, run, confidence, None)
