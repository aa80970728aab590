"""Reading YOLO: a text file of boxes per image, with a `data.yaml` or a list of class names."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from wildfo.errors import WildfoError
from wildfo.formats import folder
from wildfo.formats.geometry import MAX_FRACTION
from wildfo.formats.labelling import Labels, clean, run_key, split_in
from wildfo.formats.locate import locate, names_media, slashed
from wildfo.formats.source import ReadOptions, Source
from wildfo.records import XYWH, ImageRecord, RunInfo

MAX_YAML_BYTES = 1_000_000
MAX_LABEL_BYTES = 1_000_000
PROBED_FILES = 200
"""So many label files are looked at to tell a model's output, which has confidences, from ground truth."""

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)

Line = tuple[int, XYWH, float | None]
Listing = dict[str, list[str]]
"""Each image's path, with its splits."""


def config_in(path: Path) -> Path | None:
    """A folder's dataset YAML."""
    found = [
        each
        for each in sorted(path.iterdir())
        if each.suffix.lower() in (".yaml", ".yml") and not folder.is_litter(each.name) and _is_config(each)
    ]
    usual = [each for each in found if each.stem.lower() in ("data", "dataset")]
    if len(usual or found) > 1:
        raise WildfoError(f"{path} holds {' and '.join(each.name for each in found)}. Import the one you mean.")
    return next(iter(usual or found), None)


def _is_config(path: Path) -> bool:
    with path.open("rb") as file:
        text = file.read(MAX_YAML_BYTES).replace(b"\0", b"")
    return bool(re.search(rb"\b(names|nc)\W? *:", text) and re.search(rb"\b(train|val|test)\W? *:", text))


def is_bare(path: Path) -> bool:
    """Whether a folder holds YOLO labels without a YAML."""
    tops = [path, *(each for each in path.iterdir() if split_in(each.name))]
    return _names_file(path) is not None or any((top / "labels").is_dir() and (top / "images").is_dir() for top in tops)


def read(path: Path, options: ReadOptions) -> Source:
    source = Source("yolo")
    config = config_in(path) if path.is_dir() else path
    top = config.parent if config else path
    settings = _settings(config) if config else {}
    names = _names(settings, config or top, options)
    images = _listed(settings, top, options, source) if config else _unlisted(top, options)
    if not images:
        raise WildfoError(f"{path} leads to no image and no label file. Name the dataset's folder with --media-root.")
    root = str(options.media_root or top)
    start = os.path.join(root, "")  # noqa: PTH118
    keypoints = "kpt_shape" in settings

    def label_file(image: str) -> str:
        # Predictions saved by Ultralytics lie in a flat `labels` folder, away from their images.
        return _label_path(image) if config or not options.media_root else _flat_label_path(top, image)

    def probed() -> Iterator[Line]:
        for image in islice(images, 0, None, max(len(images) // PROBED_FILES, 1)):
            with suppress(ValueError, OSError):
                yield from _lines(label_file(image), keypoints, options)

    kinds = {confidence is not None for *_, confidence in probed()}
    run = run_key(top.name) if kinds == {True} else None
    if not names:
        source.notes["datasets without class names, whose classes are numbers (add a classes.txt)"] += 1

    def records() -> Iterator[ImageRecord]:
        read_well, problem = 0, None
        for image, splits in images.items():
            inside, name = (root, image[len(start) :]) if image.startswith(start) else os.path.split(image)
            record, labels = ImageRecord(image, inside, name.replace(os.sep, "/"), tags=splits), Labels(source)
            try:
                _label(labels, _lines(label_file(image), keypoints, options), names, run)
            except FileNotFoundError:
                source.notes["images without a label file, kept as unlabelled (an empty file marks a blank)"] += 1
                yield record
            except (ValueError, OSError) as error:
                problem = f"{label_file(image)}: {error}"
                source.leave_out("label files that cannot be read", problem)
                yield record
            else:
                read_well += 1
                yield labels.onto(record)
        if problem and not read_well:
            raise WildfoError(f"No label file could be read. {problem}.")

    source.images, source.total = records(), len(images)
    if run:
        source.runs, source.attach = [RunInfo(run, tuple(names.values()), model=str(path))], True
    else:
        source.classes = tuple(dict.fromkeys(names.values()))
    return source


def _label(labels: Labels, lines: list[Line], names: dict[int, str], run: str | None) -> None:
    for number, _, confidence in lines:
        if names and number not in names:
            raise ValueError(f"class {number} is not among the {len(names)} names")
        if confidence is not None and not run:
            raise ValueError("it has confidences, so a model made it")
    for number, box, confidence in lines:
        if run:
            labels.add_prediction(run, names.get(number, str(number)), box, confidence)
        else:
            labels.add_box(names.get(number) or str(number), box)
    if run:
        labels.add_prediction(run, None, None, None)
    else:
        labels.complete()


def _lines(path: str, keypoints: bool, options: ReadOptions) -> list[Line]:
    file = os.open(path, _READ_FLAGS)  # Twice as fast as open(), on the path that every image takes.
    try:
        data = os.read(file, 8192)
        if len(data) == 8192 and len(data := data + os.read(file, MAX_LABEL_BYTES)) > MAX_LABEL_BYTES:
            raise ValueError(f"it is larger than {MAX_LABEL_BYTES // 1_000_000} MB")
    finally:
        os.close(file)
    lines = []
    for line in data.decode(options.encoding).splitlines():
        if (words := line.replace(",", ".").split()) and not words[0].startswith("#"):
            try:
                lines.append(_line(list(map(float, words[:5] if keypoints else words))))
            except (ValueError, OverflowError):
                raise ValueError(f"{line[:60]!r} is not a class and a box in fractions of the image") from None
    return lines


def _line(numbers: list[float]) -> Line:
    confidence = numbers.pop() if len(numbers) > 5 and len(numbers) % 2 == 0 else None
    if len(numbers) > 5:  # An outline, or the corners of a turned box.
        xs, ys = numbers[1::2], numbers[2::2]
        left, top, width, height = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    else:
        _, x, y, width, height = numbers
        left, top = x - width / 2, y - height / 2
    if max(numbers[1:]) > MAX_FRACTION or numbers[0] != abs(int(numbers[0])) or not 0 <= (confidence or 0) <= 1:
        raise ValueError
    return int(numbers[0]), (left, top, width, height), confidence


def _label_path(image: str) -> str:
    before, found, after = image.rpartition(f"{os.sep}images{os.sep}")
    beside = image.rpartition(".")[0] + ".txt"
    if not found:
        return beside
    usual = f"{before}{os.sep}labels{os.sep}{after.rpartition('.')[0]}.txt"
    return usual if os.access(usual, os.F_OK) else beside


def _flat_label_path(top: Path, image: str) -> str:
    return str(top / ("labels" if (top / "labels").is_dir() else "") / f"{Path(image).stem}.txt")


def _settings(config: Path) -> dict[str, Any]:
    if config.stat().st_size > MAX_YAML_BYTES:
        raise WildfoError(f"{config} is larger than {MAX_YAML_BYTES // 1_000_000} MB, which no dataset YAML is.")
    try:
        # Every value stays text: YAML would turn a class called `no` into false.
        settings = yaml.load(config.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise WildfoError(f"{config} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(settings, dict) or not any(map(split_in, settings)):
        raise WildfoError(f"{config} is not a YOLO dataset's YAML: it names no train, val or test images.")
    return {key.lower(): value for key, value in settings.items()}


def _names_file(top: Path) -> Path | None:
    return next((file for name in _NAME_FILES for file in (top / name, top / "labels" / name) if file.is_file()), None)


def _text_lines(path: Path, options: ReadOptions) -> list[str]:
    try:
        return path.read_text(options.encoding).rstrip().splitlines()
    except UnicodeError:
        raise WildfoError(f"{path} is not UTF-8 text. Save it as UTF-8, or pass --encoding.") from None


def _names(settings: dict[str, Any], path: Path, options: ReadOptions) -> dict[int, str]:
    names = settings.get("names")
    if not names and (file := _names_file(path if path.is_dir() else path.parent)):
        names, path = _text_lines(file, options), file
    if not names:
        return {}
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(str(key).isdecimal() and isinstance(name, str) for key, name in pairs):
        raise WildfoError(f"{path}: `names` must list the classes, or give each number its name.")
    if unnamed := [key for key, name in pairs if not clean(name)]:
        raise WildfoError(f"{path}: class {unnamed[0]} has no name.")
    return dict(sorted((int(key), clean(name)) for key, name in pairs))


def _listed(settings: dict[str, Any], top: Path, options: ReadOptions, source: Source) -> Listing:
    stated = settings.get("path")
    # The YAML's own folder comes first: a copy of a dataset still names the original in `path`.
    roots = [Path(options.media_root)] if options.media_root else [top]
    if isinstance(stated, str) and stated and not options.media_root:
        roots.insert(0 if stated.startswith(".") else 1, top / slashed(stated))
        roots += [above / slashed(stated) for above in top.parents[:2]]
    images: Listing = {}
    for key, entries in settings.items():
        if not (key.isalpha() and (split := split_in(key))) or entries in ("", "null", "~"):
            continue
        entries = entries if isinstance(entries, list) else [entries]
        if not all(isinstance(entry, str) for entry in entries):
            raise WildfoError(f"`{key}` in the YAML of {top} must be a folder, a list file, or a list of those.")
        for entry in dict.fromkeys(entries):
            if (place := _split_place(roots, slashed(entry))) is None:
                source.left_out[f"splits whose images were not found ({key}: {entry[:200]})"] += 1
                continue
            for image in _below(place) if place.suffix.lower() != ".txt" else _in_list(place, options, source):
                if split not in (splits := images.setdefault(image, [])):
                    splits.append(split)
    return images


def _split_place(roots: list[Path], entry: str) -> Path | None:
    """Roboflow writes `../train/images` for `train/images`, and others the absolute path on their own machine."""
    parts = [part for part in entry.split("/") if part not in ("", "..")]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    # A tail that has lost its split's name could be another split's folder.
    tails = [tail for tail in tails if split_in(tail) == split_in(entry) or split_in(tail)]
    for place in (Path(os.path.normpath(root / tail)) for tail in (*tails[:1], entry, *tails[1:]) for root in roots):
        if os.access(place, os.F_OK) or os.access(_labels_folder(place), os.F_OK):
            return place
    return None


def _labels_folder(images: Path) -> Path:
    before, found, after = f"{images}{os.sep}".rpartition(f"{os.sep}images{os.sep}")
    return Path(before, "labels", after) if found else images


def _in_list(file: Path, options: ReadOptions, source: Source) -> list[str]:
    lines = [line for line in _text_lines(file, options) if line.strip()]
    for line in lines:
        if not names_media(line):
            source.leave_out("lines that name no image", line)
    located = locate(list(filter(names_media, lines)), file.parent, options)
    return [located.record(index).filepath for index in range(len(located.paths))]


def _below(place: Path) -> list[str]:
    """A folder's images, and those that its label files stand for."""
    listed = folder.read(place).images if place.is_dir() else ()
    images = [record.filepath for record in listed if not folder.is_video(record.filepath)]
    stems = {image.rpartition(".")[0] for image in images}
    for labels in {_labels_folder(place), place / "labels"} - {place}:
        home = str(place / "images" if labels == place / "labels" else place)
        for above, _, files in os.walk(labels):
            start = home + above[len(str(labels)) :] + os.sep
            absent = [name for name in sorted(files) if name.endswith(".txt") and start + name[:-4] not in stems]
            images += [f"{start}{name[:-4]}.jpg" for name in absent if name not in _NAME_FILES and name[0] != "."]
    return images


def _unlisted(top: Path, options: ReadOptions) -> Listing:
    place = Path(options.media_root or top)
    images = _below(place)
    if options.media_root:
        stems = [Path(image).stem for image in images]
        if len(set(stems)) < len(stems):
            raise WildfoError(f"Images below {place} share names, so a label file could belong to several.")
    splits = {above: _splits_of(above[len(str(place)) :]) for above in {os.path.dirname(each) for each in images}}  # noqa: PTH120
    return {image: list(splits[image.rpartition(os.sep)[0]]) for image in images}


def _splits_of(folders: str) -> list[str]:
    return [split] if (split := split_in(folders)) else []
