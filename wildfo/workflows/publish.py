"""Exports in the field's formats: COCO Camera Traps, Pascal VOC, MegaDetector JSON, Camtrap DP and CSV."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from wildfo import files, progress, store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.formats import camtrap_dp_export, coco_export, label_table, megadetector, voc
from wildfo.formats.copies import WITHHELD, Copier, flat_name
from wildfo.formats.target import Export, Item, PublishOptions, below
from wildfo.labels import PERSON, generic_class
from wildfo.records import Box, Deployment, ImageRecord, Location, Prediction, RunInfo
from wildfo.store import states, vocabulary
from wildfo.workflows.merging import REPLACED

MEDIA = ("copy", "link", "none")


@dataclass(frozen=True)
class _Format:
    write: Callable[[Export, Path], None]
    images: str = "images"
    """The folder of the copies."""
    file: str | None = None
    """For a format that is one file, and holds no images unless asked."""
    needs: Callable[[ImageRecord, list[str]], bool] = lambda record, runs: True
    """Whether the format can hold an image, given the runs to write."""
    lacks: str = ""


_FORMATS = {
    "coco": _Format(coco_export.write),
    "voc": _Format(
        voc.write,
        voc.IMAGES,
        needs=lambda record, runs: _true_boxes(record) is not None,
        lacks="images that are neither boxed nor confirmed blank",
    ),
    "megadetector": _Format(
        megadetector.write,
        file=megadetector.FILE,
        needs=lambda record, runs: runs[0] in record.runs,
        lacks="images that the run has not processed",
    ),
    "camtrap-dp": _Format(
        camtrap_dp_export.write,
        "media",
        needs=lambda record, runs: bool(record.captured_at and (record.deployment or record.site)),
        lacks="images without a time or a deployment",
    ),
    "csv": _Format(label_table.write, file=label_table.FILE),
}


@dataclass(frozen=True)
class Published(Result):
    """What an export holds, and what it does not."""

    format: str
    path: Path
    images: int
    runs: tuple[str, ...]
    written: dict[str, int]
    left_out: dict[str, int]
    remarks: tuple[str, ...]

    def display(self) -> list[Block]:
        tables = [
            Table("Written", ("", "count"), list(self.written.items())),
            Table("Left out", ("", "count"), list(self.left_out.items())),
        ]
        opening = f"Exported {counted(self.images, 'image')} as {self.format} to {self.path}."
        return [opening, *(table for table in tables if table.rows), *self.remarks]


def publish(selection: store.Selection, out: Path, format: str, options: PublishOptions | None = None) -> Published:
    """Write a new folder, or for `csv` and `megadetector` a new file. It appears whole or not at all."""
    kind, out = _FORMATS[format], Path(out).absolute()
    single = kind.file is not None and out.suffix.lower() == Path(kind.file).suffix
    options = _settled(options or PublishOptions(), format, single)
    stored = store.stored_runs(selection.dataset)
    runs = _runs(selection, stored, format, options)
    export = _export(selection, format, options, runs)
    watchers = [name for name, run in stored.items() if PERSON in map(generic_class, run.classes)]
    # A copy that kept its GPS tag would give away what the rounding hides.
    hide_gps = options.strip_gps or bool(options.precision)
    guard_people = format == "camtrap-dp"
    copier = Copier(options.media == "link", options.blur_people, hide_gps, watchers, withhold_people=guard_people)
    # Any run may know where the people are, whether it is exported or not.
    read = list(stored) if options.blur_people or guard_people else [run.name for run in runs]

    with _new_file(out, str(kind.file)) if single else files.new_folder(out) as folder:
        records = progress.track(store.records(selection, read), "Exporting", selection.count())
        records = _fitting(records, kind, export)
        if options.media == "none":
            items = _unmoved(records, export, copier)
        else:
            items = _copied(records, folder, kind.images, export, copier)
        export.items = _with_chosen_boxes(items, export, keep_all=format == "megadetector")
        kind.write(export, folder)
        if not (images := export.written["images"] + export.written["frames of clips"]):
            why = (
                "; ".join(f"{what}: {count:,}" for what, count in (+export.left_out).items())
                or "the selection is empty"
            )
            raise WildfoError(f"There is nothing to export as {format} ({why}).")
    written = export.written + copier.counts
    names = tuple(run.name for run in runs)
    return Published(format, out, images, names, dict(written), dict(+export.left_out), _remarks(export, format))


def _settled(options: PublishOptions, format: str, single: bool) -> PublishOptions:
    """The options, checked and with the format's defaults."""
    media = options.media or ("none" if _FORMATS[format].file and not options.blur_people else "copy")
    if media not in MEDIA:
        raise UsageError(f"--media is {', '.join(MEDIA)}, not {media!r}.")
    if single and media != "none":
        raise UsageError("An export with images needs a folder, not a file's name.")
    if options.conf is not None and not 0 <= options.conf <= 1:
        raise UsageError(f"--conf is a confidence from 0 to 1, not {options.conf}.")
    if options.precision is not None and not (options.precision == 0 or 1e-7 <= options.precision <= 10):
        raise UsageError(f"--precision is in degrees, such as 0.1, or 0 for exact ones. Not {options.precision}.")
    if format != "camtrap-dp":
        if options.utc_offset or options.contributors or options.sampling_design or options.license:
            raise UsageError("--utc-offset, --contributor, --sampling-design and --license need --format camtrap-dp.")
    elif options.precision is None:
        options = replace(options, precision=camtrap_dp_export.PRECISION_DEGREES)
    return replace(options, media=media)


def _runs(
    selection: store.Selection, stored: dict[str, RunInfo], format: str, options: PublishOptions
) -> list[RunInfo]:
    if format == "voc":
        if options.runs:
            raise UsageError("Pascal VOC cannot mark a box as machine-made. Export runs as coco, csv or megadetector.")
        return []
    if not (stored or options.runs or format == "megadetector"):
        return []
    runs = list(store.find_runs(selection.dataset, options.runs))
    if format == "megadetector" and len(runs) > 1:
        raise UsageError(
            f"A MegaDetector file holds one run. Choose with --run: {', '.join(run.name for run in runs)}."
        )
    return runs


def _export(selection: store.Selection, format: str, options: PublishOptions, runs: list[RunInfo]) -> Export:
    """All that a writer must know before the first image, so that it can refuse before anything is copied."""
    dataset = selection.dataset
    columns = ["deployment", "site", "captured_at", "latitude", "longitude", "source_root", "filepath"]
    spans, roots = [], set()
    for page in store.scan(selection, columns):
        table = page.table.with_columns(pl.coalesce("deployment", "site"))
        roots |= set(table["source_root"].fill_null(table["filepath"].str.replace(r"[/\\][^/\\]*$", "")))
        spans.append(_spans(table.with_columns(first="captured_at", last="captured_at")))
    known = store.DEPLOYMENTS.read(dataset)
    deployments = {}
    for name, site, latitude, longitude, first, last in _spans(pl.concat(spans)).iter_rows() if spans else ():
        each = known.get(name) or Deployment(name, site)
        if not each.location and latitude is not None:
            each = replace(each, location=Location(latitude, longitude))
        if format == "camtrap-dp" and not (each.start and each.end):
            each = replace(each, start=each.start or first, end=each.end or last, inferred=True)
        deployments[name] = each
    return Export(
        title=options.title or dataset.name,
        options=options,
        runs=runs,
        deployments=deployments,
        media_root=_common(roots) if options.media == "none" else None,
        # From the whole dataset, so that the exports of its splits number their classes alike.
        classes=states.labels_in_use(dataset) if format == "coco" else [],
        scientific_names=vocabulary.scientific_names(dataset) if format == "camtrap-dp" else {},
    )


def _spans(table: pl.DataFrame) -> pl.DataFrame:
    first_known = (pl.col(name).drop_nulls().first() for name in ("site", "latitude", "longitude"))
    grouped = table.drop_nulls("deployment").group_by("deployment")
    return grouped.agg(*first_known, pl.col("first").min(), pl.col("last").max()).sort("deployment")


def _common(roots: set[str]) -> Path:
    try:
        return Path(os.path.commonpath(roots))
    except ValueError:  # No images, or images on several of Windows' drives: their paths stay absolute.
        return Path(os.sep)


@contextmanager
def _new_file(path: Path, name: str) -> Iterator[Path]:
    """Yield a folder. Its file of the given name becomes `path`."""
    if path.exists():
        raise WildfoError(f"{path} already exists. Choose a new name.")
    with files.new_file(path) as aside:
        yield aside.parent
        (aside.parent / name).replace(aside)


def _fitting(records: Iterable[ImageRecord], kind: _Format, export: Export) -> Iterator[ImageRecord]:
    names = [run.name for run in export.runs]
    for record in records:
        if export.media_root and record.media_error == REPLACED:
            export.left_out["images whose path now holds another file"] += 1
        elif kind.needs(record, names):
            yield record
        else:
            export.left_out[kind.lacks] += 1


def _unmoved(records: Iterable[ImageRecord], export: Export, copier: Copier) -> Iterator[Item]:
    for record in records:
        public = copier.withhold_people and copier.is_public(record)
        yield Item(record, below(export.media_root, record.filepath), False, public)


def _copied(
    records: Iterable[ImageRecord], folder: Path, images: str, export: Export, copier: Copier
) -> Iterator[Item]:
    (folder / images).mkdir()
    for record, path, error in copier.put_all((each, folder / images / flat_name(each)) for each in records):
        if error and error != WITHHELD:
            export.left_out[f"image files ({error})"] += 1
        public = copier.withhold_people and (not error or copier.is_public(record))
        yield Item(record, f"{images}/{path.name}", not error, public)


def _with_chosen_boxes(items: Iterable[Item], export: Export, keep_all: bool) -> Iterator[Item]:
    """MegaDetector's format marks suppressed boxes, and leaves the threshold to its reader."""
    conf = export.options.conf
    floors = {run.name: (0 if keep_all else run.threshold) if conf is None else conf for run in export.runs}
    dropped = export.left_out
    for item in items:
        runs = {name: item.record.runs[name] for name in floors if name in item.record.runs}
        for name, outcome in runs.items():
            above = [box for box in outcome.boxes if box.confidence is None or box.confidence >= floors[name]]
            kept = tuple(box for box in above if keep_all or not box.suppressed)
            dropped[f"boxes of {name} below confidence {floors[name]:g}"] += len(outcome.boxes) - len(above)
            dropped[f"suppressed boxes of {name}"] += len(above) - len(kept)
            runs[name] = Prediction(kept, outcome.error)
        dropped["suppressed true boxes"] += sum(bool(box.suppressed) for box in item.record.boxes or ())
        item.record.boxes, item.record.runs = _true_boxes(item.record), runs
        yield item


def _true_boxes(record: ImageRecord) -> list[Box] | None:
    """An image whose boxes are all suppressed was never confirmed as blank."""
    return record.boxes and ([box for box in record.boxes if not box.suppressed] or None)


def _remarks(export: Export, format: str) -> tuple[str, ...]:
    remarks = []
    if export.options.precision and format not in ("voc", "megadetector"):
        remarks.append(f"Coordinates are rounded to {export.options.precision:g} degree, and copies carry no GPS tag.")
    if export.media_root and export.media_root.name and format != "csv":
        remarks.append(f"The export holds no images. Its paths start from {export.media_root}.")
    return (*remarks, *export.remarks)
