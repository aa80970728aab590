"""A CSV file of image labels: Timelapse's, camtrapR's, wildfo's own, or one typed by hand."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path

from wildfo.errors import WildfoError
from wildfo.formats import deployments, values
from wildfo.formats.geometry import MAX_FRACTION, NO_SIZE, fractions, size_of
from wildfo.formats.labelling import BLANK, SEQUENCE, Labels, RunClasses, Statement, clean, origin_in, run_key, split_in
from wildfo.formats.locate import NOT_MEDIA, UNLISTED, locate, names_media, slashed
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.tables import Roles, Row, Sheet, read_table, table_writer
from wildfo.formats.target import Export
from wildfo.records import XYWH, Box, ImageRecord, Species

FILE = "labels.csv"

_FRACTIONS = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABOUT = ("scientific_name", "sex", "life_stage", "behaviour")
_FURTHER = [(f"species{number}", f"count{number}") for number in range(2, 6)]
_ABOUT_IMAGE = ("file", "site", "deployment", "sequence", "captured_at", "latitude", "longitude", "split")
COLUMNS = (
    *(*_ABOUT_IMAGE, "image_width", "image_height", "state", "species", "level", "count", *_ABOUT),
    *(*_FRACTIONS, "crowd", "origin", "run", "confidence", "error", "clip", "clip_time"),
)
ROLES: Roles = {
    **{role: () for role in chain(COLUMNS, _CORNERS, *_FURTHER) if role not in ("state", "clip", "clip_time")},
    **deployments.PLACE,
    "file": ("file_path", "path", "file_name", "image_path", "image", "image_name", "photo", "relative_path"),
    "folder": ("relative_path", "directory"),
    "species": ("species1", "common_name", "species_name", "label", "scientific_name", "class", "category", "animal"),
    "blank": ("empty", "is_blank", "is_empty"),
    "count": ("count1", "number_of_animals", "number_of_objects", "group_size", "individuals"),
    "captured_at": ("date_time", "date_time_original", "timestamp", "date_captured"),
    "date": (),
    "time": (),
    "sequence": ("sequence_id", "seq_id"),
    "life_stage": ("age", "age_class"),
    "behaviour": ("behavior",),
    "image_width": ("width",),
    "image_height": ("height",),
    "confidence": ("conf", "score", "probability"),
}


def is_export(path: Path) -> bool:
    """Whether a folder is one that `write` made."""
    if not (path / FILE).is_file():
        return False
    with (path / FILE).open("rb") as file:
        return b"image_height" in (start := file.read(500)) and b"state" in start


def read(path: Path, options: ReadOptions) -> Source:
    source = Source("csv")
    if path.is_dir():
        if (path / deployments.FILE).is_file():
            source.deployments = deployments.read(path / deployments.FILE, replace(options, columns={})).deployments
        path /= FILE
    sheet = read_table(path, ROLES, ["file", "species"], options, dates=("captured_at", "date", "time"))
    for group in (_FRACTIONS, _CORNERS):
        if sheet.columns.keys() & group:
            read_table(path, ROLES, group, options)
    # In a table typed by hand, `height` is the camera's and `run` a round of fieldwork.
    foreign = set() if sheet.columns.keys() & {*_FRACTIONS, *_CORNERS} else {"image_width", "image_height"}
    foreign |= set() if "confidence" in sheet.columns else {"run"}
    for role in foreign - options.columns.keys():
        sheet.columns.pop(role, None)
    images: dict[str, tuple[ImageRecord, list[Statement]]] = {}
    classes, stem = RunClasses(), run_key(path.stem)
    spellings: dict[tuple[str, str], str] = {}
    # wildfo's own tables, which have `origin`, were not typed by anyone.
    typed = set() if "origin" in sheet.columns else {"species", "site", "deployment", *dict(_FURTHER)}
    for row in sheet.rows():
        if not names_media(row["file"]):
            source.leave_out(NOT_MEDIA, f"line {row.line}: {row['file'] or '(empty)'}")
            continue
        for role in typed & row.keys():
            key = "species" if role.startswith("species") else role, " ".join(clean(row[role]).casefold().split())
            if clean(first := spellings.setdefault(key, row[role])) != clean(row[role]):
                source.notes["names that differ from an earlier one only in letter case or spaces, spelled as it"] += 1
                row[role] = first
        above = row["folder"] if sheet.columns.get("folder") != sheet.columns["file"] else None
        name = slashed(f"{above}/{row['file']}" if above and not re.search(r"[/\\]", row["file"]) else row["file"])
        described = _described(sheet, row, source)
        record, labels = images.setdefault(name, (described, []))
        if (described.site or record.site, described.deployment or record.deployment) != (
            record.site,
            record.deployment,
        ):
            if record.deployment:
                raise sheet.error(
                    row, "file", "is at two sites. Cameras reuse names: add each file's folder to the table"
                )
            record.site, record.deployment = described.site, described.deployment
        for label in _labels(sheet, row, stem):
            labels.append(label)
            classes.note(label)
    if not images:
        raise WildfoError(f"{path} names no image in its column {sheet.header[sheet.columns['file']]!r}.")
    located = locate(list(images), path.parent, options)
    if located.unlisted:
        source.left_out[UNLISTED] = located.unlisted

    def records() -> Iterator[ImageRecord]:
        for index, name in enumerate(list(images)):
            (record, found), place, labels = images.pop(name), located.record(index), Labels(source)
            record.filepath, record.source_root = place.filepath, place.source_root
            record.relative_path = place.relative_path
            for label in found:
                labels.add(_in_fractions(label, record, options, source))
            yield labels.onto(record)

    source.attach = bool(classes) and "" not in classes and "origin" not in sheet.columns
    source.classes = tuple(sorted(classes.pop("", ())))
    source.images, source.total, source.runs = records(), len(images), classes.infos(str(path))
    return source


def _described(sheet: Sheet, row: Row, source: Source) -> ImageRecord:
    record = ImageRecord("", location=sheet.location(row), captured_at=_time(sheet, row, source))
    record.site, record.deployment, record.sequence = (row[role] and clean(row[role]) for role in _ABOUT_IMAGE[1:4])
    record.deployment = record.deployment or record.site
    record.width, record.height = (
        sheet.value(row, f"image_{side}", values.parse_count) for side in ("width", "height")
    )
    if row["split"]:
        if not (split := split_in(row["split"])):
            raise sheet.error(row, "split", "is not train, val or test. To ignore the column, pass --column split=")
        record.tags = [split]
    return record


def _time(sheet: Sheet, row: Row, source: Source) -> datetime | None:
    role = next((role for role in ("captured_at", "date") if row[role]), "time")
    if not row[role]:
        return None
    if role == "time" and ":" in row[role][:3]:
        source.left_out["times of day without a date"] += 1
        return None
    moment = sheet.time(row, role)
    if moment and role == "date" and row["time"]:
        moment = datetime.combine(moment, sheet.value(row, "time", values.parse_clock) or moment.time())
    elif not values.has_clock(row[role]):
        source.left_out["dates without a time of day (the image's own time is used)"] += 1
        return None
    if moment and moment.tzinfo:
        source.notes["times with a zone, taken as the camera's clock as they stand"] += 1
    return moment and moment.replace(tzinfo=None)


def _labels(sheet: Sheet, row: Row, default_run: str) -> Iterator[Statement]:
    confidence = None
    # People grade their own labels in words. A number is a model's.
    if row["confidence"] and not row["confidence"][0].isalpha():
        confidence = sheet.number(row, "confidence")
        if not 0 <= (confidence or 0) <= 1:
            raise sheet.error(row, "confidence", "is not from 0 to 1. If no model gave it, pass --column confidence=")
    run = run_key(row["run"]) if row["run"] else None if confidence is None else default_run
    box = _box(sheet, row)
    origin, level = origin_in(row["origin"]), SEQUENCE if (row["level"] or "").lower() == SEQUENCE else "image"
    about = {role: clean(row[role]) for role in _ABOUT if row[role]}
    named = [(clean(row[role]), count) for role, count in [("species", "count"), *_FURTHER] if row[role]]
    if sheet.value(row, "blank", values.parse_flag):
        named.append((BLANK, ""))
    if box and not named:
        raise sheet.error(row, "species", "is empty, but the row has a box")
    crowd = bool(sheet.value(row, "crowd", values.parse_flag))
    for label, count in named:
        species = Species(label, level, sheet.value(row, count, values.parse_count) or None, origin=origin, **about)
        yield Statement(species, box, crowd, run, confidence)
        box, about = None, {}
    if run and not named:
        yield Statement(None, run=run, error=row["error"])


def _box(sheet: Sheet, row: Row) -> XYWH | None:
    for roles in (_FRACTIONS, _CORNERS):
        if any(row[role] for role in roles):
            a, b, c, d = (sheet.number(row, role) or 0.0 for role in roles if sheet.required(row, role))
            # A table that Excel saved with semicolons has its thousands grouped by points.
            grouped = r"[1-9],\d{3}" if sheet.separator == "," else r"[1-9][.,]\d{3}"
            if max(a, b, c, d) > 1 and (unclear := [role for role in roles if re.fullmatch(grouped, row[role])]):
                raise sheet.error(row, unclear[0], values.TWO_READINGS)
            return (a, b, c, d) if roles is _FRACTIONS else (a, b, c - a, d - b)
    return None


def _in_fractions(said: Statement, record: ImageRecord, options: ReadOptions, source: Source) -> Statement:
    if not said.box or max(said.box) <= MAX_FRACTION:
        return said
    if size := size_of(record, options.orientation):
        return said._replace(box=fractions(said.box, size))
    source.left_out[NO_SIZE] += 1
    return said._replace(box=None)


def write(export: Export, out: Path) -> None:
    """One row per box or label, and one for each state that has none."""
    with table_writer(out / FILE, COLUMNS) as add:
        for record, path, *_ in export.items:
            image = [record.filepath if export.media_root else path, record.site, record.deployment, record.sequence]
            about = [
                record.captured_at,
                *(export.place(record) or (None, None)),
                record.split,
                record.width,
                record.height,
            ]
            for cells in _rows(record):
                cells |= {"clip": record.clip, "clip_time": record.clip_time}
                add([*image, *about, *map(cells.get, COLUMNS[len(image) + len(about) :])])
            export.count(record)
    if export.deployments:
        rounded = [replace(each, location=export.rounded(each.location)) for each in export.deployments.values()]
        deployments.write(out / deployments.FILE, rounded)


def _rows(record: ImageRecord) -> Iterator[dict[str, object]]:
    def boxed(box: Box) -> dict[str, object]:
        return {"species": box.label, **dict(zip(_FRACTIONS, (round(side, 6) for side in box.xywh), strict=True))}

    for box in record.boxes or ():
        yield {"state": "boxed", **boxed(box), "crowd": box.crowd or None, "origin": box.origin}
    if record.boxes == []:
        yield {"state": "confirmed blank", "species": BLANK, "level": "image", "origin": record.origin}
    for label in record.species or ():
        about = {role: getattr(label, role) for role in ("level", "count", "origin", *_ABOUT)}
        yield {"state": "present, not boxed", "species": label.label, **about}
    if record.species == []:
        yield {"state": "blank sequence", "species": BLANK, "level": SEQUENCE}
    if record.boxes is None and record.species is None:
        yield {"state": "not labelled"}
    for run, outcome in record.runs.items():
        for box in outcome.boxes:
            yield {"state": "detected", **boxed(box), "origin": "machine", "run": run, "confidence": box.confidence}
        if not outcome.boxes:
            state = "failed" if outcome.error else "nothing found"
            yield {"state": state, "origin": "machine", "run": run, "error": outcome.error}
