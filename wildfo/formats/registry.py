"""Which format a file or folder has, and its reader."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from wildfo.errors import UsageError, WildfoError
from wildfo.formats import (
    camtrap_dp,
    coco,
    deployments,
    folder,
    label_table,
    megadetector,
    speciesnet,
    tables,
    voc,
    yolo,
)
from wildfo.formats import wildlife_insights as insights
from wildfo.formats.jsonfile import glimpsed_keys
from wildfo.formats.source import ReadOptions, Source
from wildfo.records import ImageRecord, Prediction, RunInfo

_READERS: dict[str, Callable[[Path, ReadOptions], Source]] = {
    "yolo": yolo.read,
    "voc": voc.read,
    "coco": coco.read,
    "camtrap-dp": camtrap_dp.read,
    "wildlife-insights": insights.read,
    "megadetector": megadetector.read,
    "speciesnet": speciesnet.read,
    "csv": label_table.read,
    "deployments": deployments.read,
}
READABLE = tuple(_READERS)
WRITABLE = ("coco", "voc", "megadetector", "camtrap-dp", "csv")
"""Besides the YOLO training export."""

_ROLES = {"csv": label_table.ROLES, "deployments": deployments.ROLES}


def recognise(path: Path, options: ReadOptions | None = None) -> str | None:
    """The format of a file or folder. None: plain media."""
    path, options = Path(path), options or ReadOptions()
    if path.is_dir():
        return _of_folder(path, options)
    suffix = path.suffix.lower()
    if not path.exists():
        raise WildfoError(f"{path} does not exist.")
    if folder.is_media(path.name):
        return None
    if suffix in (".yaml", ".yml", ".xml"):
        return "voc" if suffix == ".xml" else "yolo"
    if suffix in (*tables.SUFFIXES, *tables.WORKBOOKS):
        return _of_table(path, options)
    if suffix == ".json" and (format := _of_json(glimpsed_keys(path))):
        return format
    problem = "is empty" if not path.stat().st_size else "is in no format that wildfo recognises"
    raise WildfoError(f"{path} {problem}. Formats for --format: {', '.join(READABLE)}.")


def _of_json(keys: set[str]) -> str | None:
    if "resources" in keys:
        return "camtrap-dp"
    if "detection_categories" in keys or {"images", "file"} <= keys:
        return "megadetector"
    if coco.is_coco(keys):
        return "coco"
    return "speciesnet" if "predictions" in keys else None


def _of_table(path: Path, options: ReadOptions) -> str:
    found = tables.read_table(path, {**label_table.ROLES, **deployments.ROLES, **_TELLTALES}, (), options).columns
    if "wi_taxon_id" in found:
        return "wildlife-insights"
    if found.keys() & {"mediaID", "observationID"} and camtrap_dp.is_package(path.parent):
        return "camtrap-dp"
    return "deployments" if "file" not in found and found.keys() & {"deployment", "site"} else "csv"


_TELLTALES = dict.fromkeys(("wi_taxon_id", "mediaID", "observationID"), ())


def _of_folder(path: Path, options: ReadOptions) -> str | None:
    """A results file or somebody's spreadsheet among the photos does not count: it may cover only some of them."""
    if camtrap_dp.is_package(path):
        return "camtrap-dp"
    if insights.export_in(path):
        return "wildlife-insights"
    if yolo.config_in(path):
        return "yolo"
    if coco.files_in(path):
        return "coco"
    if voc.is_voc(path):
        return "voc"
    if yolo.is_bare(path):
        return "yolo"
    if label_table.is_export(path):
        return "csv"
    return "megadetector" if [each.name for each in path.iterdir()] == [megadetector.FILE] else None


def read(path: Path, format: str, options: ReadOptions | None = None) -> Source:
    """Open a file or folder in one of the `READABLE` formats."""
    options = options or ReadOptions()
    if format not in READABLE:
        raise UsageError(f"wildfo cannot read {format!r}. Formats: {', '.join(READABLE)}.")
    if unknown := [role for role in options.columns if role not in _ROLES.get(format, ())]:
        roles = ", ".join(_ROLES.get(format, ())) or "none, since its columns are fixed"
        raise UsageError(f"--column {unknown[0]}= is not a role of the {format} format. Roles: {roles}.")
    if options.media_root:
        options = replace(options, media_root=_absolute(options.media_root))
    source = _READERS[format](_absolute(path), options)
    source.orientation = options.orientation
    return _as_run(source, options.run, str(path)) if options.run else source


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (resolving would swap a linked drive for its target)


def _as_run(source: Source, name: str, model: str) -> Source:
    """The file's one run under a new name or, if it has none, its boxes as a run."""
    if len(source.runs) > 1:
        raise UsageError(f"{model} holds several runs ({', '.join(run.name for run in source.runs)}). Leave out --as.")
    records, had_run = source.images, bool(source.runs)

    def renamed() -> Iterator[ImageRecord]:
        for record in records:
            record.runs = dict(zip([name], record.runs.values(), strict=False))
            yield record

    def converted() -> Iterator[ImageRecord]:
        for record in records:
            if record.boxes is None:
                source.left_out["images without boxes or a blank label, which a run cannot hold"] += 1
                continue
            boxes = tuple(replace(box, confidence=1.0, origin=None, crowd=False) for box in record.boxes)
            yield replace(record, boxes=None, origin=None, species=None, runs={name: Prediction(boxes)})

    if had_run:
        source.images, source.runs = renamed(), [replace(source.runs[0], name=name)]
    elif source.format == "deployments":
        raise UsageError(f"{model} holds deployments, not detections. Leave out --as.")
    else:
        source.images, source.runs = converted(), [RunInfo(name, source.classes, model=model)]
        source.classes, source.attach = (), True
    return source
