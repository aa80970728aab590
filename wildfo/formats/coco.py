"""Reading COCO and COCO Camera Traps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import Field, with_config

from wildfo.errors import WildfoError
from wildfo.formats import values
from wildfo.formats.geometry import NO_SIZE, fractions, size_of
from wildfo.formats.jsonfile import LENIENT, Confidence, Id, Items, Name, glimpsed_keys, read_json
from wildfo.formats.labelling import SEQUENCE, Labels, RunClasses, clean, origin_in, run_key, split_in
from wildfo.formats.locate import NOT_MEDIA, UNLISTED, locate, names_media
from wildfo.formats.source import ReadOptions, Source
from wildfo.labels import is_blank
from wildfo.records import XYWH, ImageRecord, Location, Prediction, RunInfo, Species

_ABSENT = ("", "nan", "none", "null", "unknown")
_Side = Annotated[float, Field(lt=10**6)]


@with_config(LENIENT)
@dataclass(slots=True)
class _Found:
    label: Name
    score: Confidence
    bbox_relative: XYWH


@with_config(LENIENT)
@dataclass(slots=True)
class _Outcome:
    detections: list[_Found] | None = None
    failure: str | None = None


@with_config(LENIENT)
@dataclass(slots=True)
class _Image:
    id: Id
    file_name: str
    width: _Side | None = None
    height: _Side | None = None
    location: Id | None = None
    deployment: Id | None = None
    seq_id: Id | None = None
    datetime: str | None = None
    date_captured: str | None = None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    split: str | None = None
    corrupt: bool | None = None
    predictions: dict[str, _Outcome] | None = None


@with_config(LENIENT)
@dataclass(slots=True)
class _Annotation:
    image_id: Id
    category_id: Id
    bbox: Annotated[list[float], Field(max_length=4)] | None = None
    bbox_relative: XYWH | None = None
    iscrowd: bool | None = None
    score: Confidence | None = None
    sequence_level_annotation: bool | None = None
    count: Id | None = None
    scientific_name: str | None = None
    sex: str | None = None
    life_stage: str | None = None
    behavior: str | None = None
    origin: str | None = None


@with_config(LENIENT)
@dataclass
class _Category:
    id: Id
    name: Name


@dataclass
class _Run:
    classes: tuple[Name, ...]
    threshold: Confidence


@dataclass
class _File:
    images: Items[_Image]
    annotations: Items[_Annotation] = field(default_factory=list)
    categories: Items[_Category] = field(default_factory=list)
    runs: dict[str, _Run] = field(default_factory=dict)


def is_coco(keys: set[str]) -> bool:
    return "file_name" in keys or {"image_id", "category_id"} <= keys


def files_in(path: Path) -> list[Path]:
    """A folder's COCO files: at its top, in `annotations`, or in a folder per split."""
    tops = [
        path,
        *(each for each in sorted(path.iterdir()) if each.name.lower() == "annotations" or split_in(each.name)),
    ]
    found = [(file, glimpsed_keys(file)) for top in tops for file in sorted(top.glob("[!.]*.[jJ][sS][oO][nN]"))]
    return [file for file, keys in found if "file_name" in keys and keys & {"category_id", "categories"}]


def read(path: Path, options: ReadOptions) -> Source:
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise WildfoError(f"{path} holds no COCO file.")
    source, runs = Source("coco", total=0), RunClasses()
    parts = [_read_file(file, options, source, runs) for file in files]
    stated = {run.name: run for run in source.runs}
    source.runs = [stated.get(run.name, run) for run in runs.infos(str(path))]
    source.attach = bool(source.runs) and not source.classes and not stated
    source.images = chain.from_iterable(parts) if len(parts) == 1 else _once(chain.from_iterable(parts), source)
    return source


def _once(records: Iterator[ImageRecord], source: Source) -> Iterator[ImageRecord]:
    seen = set()
    for record in records:
        if record.filepath in seen:
            source.leave_out("entries for an image that an earlier file has", record.relative_path or "")
        else:
            seen.add(record.filepath)
            yield record


def _read_file(path: Path, options: ReadOptions, source: Source, runs: RunClasses) -> Iterator[ImageRecord]:
    file = read_json(path, _File, "a COCO file with images", {"file_name": _Image, "image_id": _Annotation})
    names = {category.id: category.name for category in file.categories}
    if len({(category.id, category.name) for category in file.categories}) > len(names):
        raise WildfoError(f"{path} gives two categories the same id.")
    if len({image.id for image in file.images}) < len(file.images):
        raise WildfoError(f"{path} gives two images the same id, so its annotations could belong to either.")
    by_image, run = defaultdict(list), run_key(path.stem)
    for index, each in enumerate(file.annotations):
        if each.category_id not in names:
            raise WildfoError(f"{path}: annotations[{index}] has category {each.category_id}, which is not listed.")
        if each.bbox and len(each.bbox) < 4:
            raise WildfoError(f"{path}: annotations[{index}].bbox has {len(each.bbox)} numbers instead of 4.")
        by_image[each.image_id].append(each)
    scored = {each.score is not None for each in file.annotations}
    if True in scored:
        runs.add(run, names.values())
    if scored != {True}:
        source.classes = tuple(
            dict.fromkeys((*source.classes, *(name for name in names.values() if not is_blank(name))))
        )
    for name, stated in file.runs.items():
        source.runs.append(RunInfo(run_key(name), stated.classes, stated.threshold, model=str(path)))
    for image in file.images:
        if not names_media(image.file_name):
            source.leave_out(NOT_MEDIA, image.file_name)
        for name, outcome in (image.predictions or {}).items():
            runs.add(run_key(name), [found.label for found in outcome.detections or ()])
    images = [image for image in file.images if names_media(image.file_name)]
    split = split_in(path.stem) or (split_in(path.parent.name) if path.stem.startswith("_annotations") else None)
    named = [path.stem, path.stem.rpartition("_")[2], split or ""]
    also = [top / name for top in (path.parent, path.parent.parent, path.parent.parent / "images") for name in named]
    located = locate([image.file_name for image in images], path.parent, options, also)
    if located.unlisted:
        source.left_out[UNLISTED] += located.unlisted
    # In COCO an image without annotations is empty. COCO Camera Traps has a category for that.
    trap = any(map(is_blank, names.values())) or any(image.location or image.seq_id for image in images)
    complete = not trap and scored == {False} and all(each.bbox or each.bbox_relative for each in file.annotations)
    times = _times(path, images, trap, options, source)
    source.total = (source.total or 0) + len(images)

    def records() -> Iterator[ImageRecord]:
        for index, image in enumerate(images):
            record, labels = _described(located.record(index), image, times[index], split), Labels(source)
            for each in by_image.pop(image.id, ()):
                _add(labels, each, names[each.category_id], record, run, options)
            for name, outcome in (image.predictions or {}).items():
                labels.runs[run_key(name)] = Prediction(error=outcome.failure)
                for found in outcome.detections or ():
                    labels.add_prediction(run_key(name), found.label, found.bbox_relative, found.score)
            if scored == {True}:
                labels.add_prediction(run, None, None, None)
            if complete and not (labels.boxes or labels.species or labels.lost or labels.blank):
                source.notes["images without annotations, taken as blank as COCO has it"] += 1
                labels.complete()
            yield labels.onto(record)
        if orphans := sum(map(len, by_image.values())):
            source.left_out["annotations of images that the file does not list"] += orphans

    return records()


def _times(path: Path, images: list[_Image], trap: bool, options: ReadOptions, source: Source) -> list[datetime | None]:
    # Labelling tools fill plain COCO's `date_captured` with the time of the upload, or with 0.
    texts = [_stated(image.datetime) or (_stated(image.date_captured) if trap else None) for image in images]
    try:
        order = values.date_order(texts) if options.day_first is None else options.day_first
    except ValueError as error:
        raise WildfoError(f"{path}: {error}.") from None
    times: list[datetime | None] = []
    for text in texts:
        try:
            times.append(
                values.parse_time(text, order).replace(tzinfo=None) if text and values.has_clock(text) else None
            )
        except values.AmbiguousDate as error:
            raise WildfoError(f"{path}: {text!r} {error}.") from None
        except ValueError:  # Public sets have their share of unset clocks.
            times.append(None)
        if text and not times[-1]:
            source.leave_out("times that are not a date with a time of day", text)
    return times


def _stated(text: str | None) -> str | None:
    return None if text is None or text.strip().lower() in _ABSENT else clean(text)


def _described(record: ImageRecord, image: _Image, time: datetime | None, split: str | None) -> ImageRecord:
    if image.width and image.height and min(image.width, image.height) >= 1:
        record.width, record.height = round(image.width), round(image.height)
    record.site, record.sequence, record.captured_at = _stated(image.location), _stated(image.seq_id), time
    record.deployment = _stated(image.deployment) or record.site
    if image.latitude is not None and image.longitude is not None and (image.latitude or image.longitude):
        record.location = Location(image.latitude, image.longitude)
    if split := split_in(image.split) if image.split else split:
        record.tags.append(split)
    if image.corrupt:
        record.tags.append("corrupt")
    return record


def _add(labels: Labels, each: _Annotation, label: str, record: ImageRecord, run: str, options: ReadOptions) -> None:
    box, origin = each.bbox_relative, origin_in(each.origin)
    if each.bbox and not box:
        if size := size_of(record, options.orientation):
            box = fractions((each.bbox[0], each.bbox[1], each.bbox[2], each.bbox[3]), size)
        else:
            labels.source.left_out[NO_SIZE] += 1
    if each.score is not None:
        labels.add_prediction(run, label, box, each.score)
    elif box and not each.sequence_level_annotation and (each.origin or not is_blank(label)):
        labels.add_box(label, box, origin, bool(each.iscrowd))
    else:
        count = each.count or ""
        number = int(count) if count.isdecimal() and len(count) < 10 else None
        name, sex, stage, behaviour = map(_stated, (each.scientific_name, each.sex, each.life_stage, each.behavior))
        level = SEQUENCE if each.sequence_level_annotation else "image"
        labels.add_species(Species(label, level, number or None, name, sex, stage, behaviour, origin))
