"""Reading a Wildlife Insights export."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from wildfo.errors import WildfoError
from wildfo.formats import deployments, values
from wildfo.formats.labelling import BLANK, SEQUENCE, Labels, RunClasses, Statement, clean
from wildfo.formats.locate import NOT_MEDIA, Located, locate, names_media
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.tables import Roles, Row, Sheet, read_table
from wildfo.labels import is_blank
from wildfo.records import ImageRecord, Origin, Species

RUN = "wildlife_insights"

_PLAIN = (
    *("project_id", "deployment_id", "image_id", "sequence_id", "filename", "location", "timestamp", "is_blank"),
    *("identified_by", "cv_confidence", "class", "order", "family", "genus", "species", "common_name"),
    *("age", "sex", "behavior", "bounding_boxes"),
)
_ROLES: Roles = {**dict.fromkeys(_PLAIN, ()), "count": ("number_of_objects", "group_size")}
_NO_ANSWER = ("no cv result", "unknown")


@dataclass(slots=True)
class _Image:
    deployment: str
    name: str
    stored: str
    """Its path in the cloud bucket, which a download keeps."""
    time: datetime | None
    sequence: str | None
    labels: list[Statement] = field(default_factory=list)


def export_in(path: Path) -> Path | None:
    """The folder of the tables: this one, or the one that an export's archive holds."""
    inner = [each for each in path.iterdir() if each.is_dir() and each.name != "__MACOSX"]
    for top in [path, *inner[: len(inner) == 1]]:
        for file in _image_tables(top)[:1]:
            with file.open("rb") as text:
                if re.search(rb"(?i)wi.?taxon.?id|image.?id.*gs://", text.read(4000).replace(b"\0", b""), re.DOTALL):
                    return top
    return None


def _image_tables(top: Path) -> list[Path]:
    return sorted(top.glob("images*.[cC][sS][vV]"))


def read(path: Path, options: ReadOptions) -> Source:
    top = (export_in(path) or path) if path.is_dir() else path.parent
    files = _image_tables(top) if path.is_dir() or path.name.lower() == "sequences.csv" else [path]
    if not files:
        raise WildfoError(f"{path} holds no images.csv, which a Wildlife Insights export has.")
    source, table = Source("wildlife-insights"), top / deployments.FILE
    places = deployments.of_export(table, options) if table.is_file() else {}
    source.deployments = list(places.values())
    sequences: dict[str, list[Statement]] = defaultdict(list)
    if (top / "sequences.csv").is_file():
        sheet = read_table(top / "sequences.csv", _ROLES, ["deployment_id", "sequence_id"], options)
        for row in sheet.rows():
            sequences[f"{row['deployment_id']}/{row['sequence_id']}"] += _label(sheet, row, SEQUENCE)
    images = _images(files, options, source)
    classes = RunClasses()
    for image in images:
        # In a sequence project people label the sequence, and the image rows only repeat an earlier guess.
        image.labels = sequences.get(image.sequence or "", image.labels)
        for said in image.labels:
            classes.note(said)
    source.classes = tuple(sorted(classes.pop("", ())))
    located = _locate(images, top, options)

    def records() -> Iterator[ImageRecord]:
        for index, image in enumerate(images):
            record, labels, place = located.record(index), Labels(source), places.get(image.deployment)
            record.deployment, record.site = image.deployment, (place and place.site) or image.deployment
            record.location, record.captured_at = place.location if place else None, image.time
            record.sequence = image.sequence
            for said in image.labels:
                labels.add(said)
            yield labels.onto(record)

    source.images, source.total, source.runs = records(), len(images), classes.infos(str(path))
    return source


def _images(files: list[Path], options: ReadOptions, source: Source) -> list[_Image]:
    images: dict[tuple[str, str], _Image] = {}
    projects: dict[str, str] = {}
    for file in files:
        sheet = read_table(file, _ROLES, ["deployment_id", "image_id"], options)
        for row in sheet.rows():
            deployment, key = clean(sheet.required(row, "deployment_id")), sheet.required(row, "image_id")
            if row["project_id"] and projects.setdefault(deployment, row["project_id"]) != row["project_id"]:
                raise sheet.error(row, "deployment_id", "is in two projects. Export and import one project at a time")
            if not (image := images.get((deployment, key))):
                stored = re.sub("^gs://[^/]*/", "", row["location"] or "")
                name = re.split(r"[/\\]", row["filename"] or stored)[-1]
                if not names_media(name):
                    source.leave_out(NOT_MEDIA, f"{file.name}, line {row.line}")
                    continue
                time = deployments.wall_clock(sheet.time(row, "timestamp"), None)
                sequence = row["sequence_id"] and f"{row['deployment_id']}/{row['sequence_id']}"
                stored = stored if names_media(stored) else f"{key}{Path(name).suffix}"
                image = images[deployment, key] = _Image(deployment, name, stored, time, sequence)
            image.labels += _label(sheet, row, "image")
            if (row["bounding_boxes"] or "{}") not in ("{}", "[]"):
                source.left_out["rows' machine-made boxes, whose coordinate order is not documented"] += 1
    if not images:
        raise WildfoError(f"{files[0]} lists no image.")
    return list(images.values())


def _label(sheet: Sheet, row: Row, level: str) -> list[Statement]:
    taxon = [text for role in ("class", "order", "family", "genus") if (text := _known(row[role]))]
    scientific = " ".join(filter(None, (*taxon[-1:], _known(row["species"]))))
    name = _known(row["common_name"]) or scientific
    machine = (row["identified_by"] or "").lower().startswith("computer vision")
    # `is_blank` can be left over from computer vision's guess, so a name wins over it.
    if not name and sheet.value(row, "is_blank", values.parse_flag):
        name = BLANK
    if not name and (row["common_name"] or "").lower() == "unknown" and not machine:
        name = "unknown"
    if not name:
        return []
    confidence = None
    if machine:
        confidence = sheet.number(row, "cv_confidence") if row["cv_confidence"] else 1.0
        confidence = confidence / 100 if confidence and confidence > 1 else confidence
    count = None if is_blank(name) else sheet.value(row, "count", values.parse_count)
    sex, age, behaviour = ((_known(row[role]) or "").lower() or None for role in ("sex", "age", "behavior"))
    species = Species(name, level, count or None, scientific or None, sex, age, behaviour, Origin.IMPORTED)
    return [Statement(species, run=RUN if machine else None, confidence=confidence)]


def _known(text: str | None) -> str | None:
    return clean(text) if text and text.lower() not in _NO_ANSWER else None


def _locate(images: list[_Image], top: Path, options: ReadOptions) -> Located:
    """Images are either the originals, in a folder per deployment or all in one, or downloads named by their id."""
    namings = [
        [f"{image.deployment.replace('..', '_')}/{image.name}" for image in images],
        [image.stored for image in images],
        [image.stored.rpartition("/")[2] for image in images],
        [image.name for image in images],
    ]
    distinct = [paths for paths in namings if len(set(paths)) == len(paths)] or namings[1:2]
    return max((locate(paths, top, options) for paths in distinct), key=lambda located: located.found)
