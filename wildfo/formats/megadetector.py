"""MegaDetector's JSON, of every version: read as a run, and written for Timelapse and the tools around it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import with_config

from wildfo.errors import WildfoError
from wildfo.formats import folder
from wildfo.formats.geometry import BAD_BOX, framed
from wildfo.formats.jsonfile import LENIENT, Confidence, Id, Items, Name, json_writer, read_json
from wildfo.formats.labelling import MAX_LABELS, TOO_MANY, run_key
from wildfo.formats.locate import NOT_MEDIA, locate, names_media, slashed
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.target import Export, below
from wildfo.labels import ANIMAL, GENERIC_CLASSES, generic_class, is_blank
from wildfo.media.decode import MediaError
from wildfo.media.headers import read_fingerprint
from wildfo.records import DEFAULT_THRESHOLD, REPEAT, XYWH, Box, ImageRecord, Prediction, RunInfo

FILE = "detections.json"
CLASSIFICATION_THRESHOLD = 0.5
"""Below this score a classifier's species is not taken, unless the file states its own threshold."""
_THRESHOLDS = {r"v?1000": 0.3, r"v5": 0.2, r"v4": 0.8}
_NOT_A_SPECIES = ("no cv result", "unknown", "other")


@with_config(LENIENT)
@dataclass(slots=True)
class _Detection:
    category: Id
    conf: Confidence
    bbox: XYWH
    classifications: list[tuple[Id, float]] | None = None
    frame_number: int = 0
    suppressed: tuple[str, ...] = ()


@with_config(LENIENT)
@dataclass(slots=True)
class _Image:
    file: str
    detections: list[_Detection] | None = None
    failure: str | None = None
    frame_rate: float | None = None
    frames_processed: list[int] | None = None


@with_config(LENIENT)
@dataclass
class _Metadata:
    megadetector_version: str | None = None
    typical_detection_threshold: Confidence | None = None
    typical_classification_threshold: Confidence | None = None


@with_config(LENIENT)
@dataclass
class _Info:
    format_version: str | None = None
    detector: str | None = None
    detector_metadata: _Metadata | None = None
    classifier_metadata: _Metadata | None = None
    classes: tuple[Name, ...] = ()


@with_config(LENIENT)
@dataclass
class _File:
    images: Items[_Image]
    detection_categories: dict[str, Name]
    classification_categories: dict[str, Name] | None = None
    info: _Info = field(default_factory=_Info)


def read(path: Path, options: ReadOptions) -> Source:
    if path.is_dir():
        path /= FILE
    file = read_json(path, _File, "a MegaDetector results file", {"file": _Image})
    source, info = Source("megadetector", attach=True), file.info
    detector = (info.detector or "").strip()
    name = re.sub(r"\.(pt|pb|onnx)$", "", slashed(detector).rpartition("/")[2])
    run = run_key(name if name not in ("", "unknown") else "megadetector")
    stated = (info.classifier_metadata or _Metadata()).typical_classification_threshold
    least = CLASSIFICATION_THRESHOLD if stated is None else stated
    categories = {
        key: name.lower() if name.lower() in GENERIC_CLASSES else name
        for key, name in file.detection_categories.items()
    }
    species = {key: species_name(name) for key, name in (file.classification_categories or {}).items()}
    unknown = {each.category for image in file.images for each in image.detections or ()} - {"0"}
    if unknown := unknown - set(file.detection_categories):
        raise WildfoError(f"{path} has boxes of category {min(unknown)!r}, which `detection_categories` does not list.")

    def box(detection: _Detection) -> Box | None:
        label = categories.get(detection.category)
        best, score = max(detection.classifications or [("", -1.0)], key=lambda pair: pair[1])
        if score >= least and (named := species.get(best)) and (label in (None, ANIMAL, generic_class(named))):
            label = named
        if label is None or is_blank(label):
            return None
        if (xywh := framed(*detection.bbox, source.notes)) is None:
            source.left_out[BAD_BOX] += 1
            return None
        # Repeat-detection elimination hides a box by flipping the sign of its confidence.
        reasons = detection.suppressed or ((REPEAT,) if detection.conf < 0 else ())
        return Box(label, xywh, abs(detection.conf), suppressed=reasons)

    def images() -> Iterator[ImageRecord]:
        for image, record in zip(
            file.images, result_records([each.file for each in file.images], path, options), strict=True
        ):
            if record is None:
                source.leave_out(NOT_MEDIA, image.file)
            elif len(image.detections or ()) > MAX_LABELS and not folder.is_video(record.filepath):
                raise WildfoError(f"{path}: {image.file} {TOO_MANY}.")
            elif image.failure is not None or image.detections is None:
                record.runs[run] = Prediction(error=image.failure or "the file gives no result")
                record.clip = record.filepath if folder.is_video(record.filepath) else None
                yield record
            elif not folder.is_video(record.filepath):
                record.runs[run] = Prediction(tuple(filter(None, map(box, image.detections))))
                yield record
            elif not image.frame_rate or not image.frame_rate > 0:
                source.leave_out("clips without a frame rate", image.file)
            else:
                frames: dict[int, list[_Detection]] = {number: [] for number in image.frames_processed or ()}
                for detection in image.detections:
                    frames.setdefault(detection.frame_number, []).append(detection)
                for number, detections in sorted((frames or {0: []}).items()):
                    runs = {run: Prediction(tuple(filter(None, map(box, detections))))}
                    yield replace(record, clip=record.filepath, clip_time=number / image.frame_rate, runs=runs, tags=[])

    named = (*categories.values(), *filter(None, species.values()))
    classes = info.classes or tuple(dict.fromkeys(label for label in named if not is_blank(label)))
    source.runs = [RunInfo(run, classes, _threshold(info), model=str(path))]
    source.images, source.total = images(), len(file.images)
    return source


def result_records(written: list[str], path: Path, options: ReadOptions) -> Iterator[ImageRecord | None]:
    """For each path of a results file, a record that keeps it as written. None where it names no image."""
    located = locate(list(filter(names_media, written)), path.parent, options)
    indices = iter(range(len(written)))
    for each in written:
        if not names_media(each):
            yield None
            continue
        record = located.record(next(indices))
        record.relative_path = slashed(each)
        yield record


def species_name(text: str) -> str | None:
    """A classifier's class, or None if it names nothing. SpeciesNet's are `id;class;order;…;common name`."""
    name = next((part for part in reversed(text.split(";")) if part), "") if text.count(";") >= 5 else text
    return None if not name or is_blank(name) or name.lower() in _NOT_A_SPECIES else name


def _threshold(info: _Info) -> float:
    metadata = info.detector_metadata or _Metadata()
    if metadata.typical_detection_threshold is not None:
        return metadata.typical_detection_threshold
    # Files began to name their detector with version 5.
    version = metadata.megadetector_version or info.detector or ("v4" if info.format_version else "")
    return next((value for name, value in _THRESHOLDS.items() if re.search(name, version)), DEFAULT_THRESHOLD)


def write(export: Export, out: Path) -> None:
    """One run. Its species go where a classifier's would, since Timelapse knows only the three generic classes."""
    (run,) = export.runs
    species: dict[str, str] = {}
    result: dict[str, Any]
    clips: dict[tuple[str, Path], list[tuple[float, Prediction]]] = defaultdict(list)

    def detection(box: Box) -> dict[str, Any]:
        confidence = round(float(1 if box.confidence is None else box.confidence), 6)
        category = str(GENERIC_CLASSES.index(generic_class(box.label)) + 1)
        entry = {"category": category, "conf": confidence, "bbox": [round(side, 6) for side in box.xywh]}
        if box.label not in GENERIC_CLASSES:
            entry["classifications"] = [[species.setdefault(box.label, str(len(species))), confidence]]
        if box.suppressed:
            entry |= {"conf": -confidence, "suppressed": box.suppressed}
        export.written[
            "suppressed boxes, marked by a negative confidence" if box.suppressed else "machine-made boxes"
        ] += 1
        return entry

    def rest() -> dict[str, Any]:
        info = {
            "format_version": "1.6",
            "detector": run.name,
            "detection_completion_time": f"{datetime.now():%Y-%m-%d %H:%M:%S}",
            "detector_metadata": {"typical_detection_threshold": run.threshold},
            "classes": run.classes,
        }
        categories = {str(number): name for number, name in enumerate(GENERIC_CLASSES, 1)}
        if not species:
            return {"info": info, "detection_categories": categories}
        # One network gave box and species together, so the detection threshold is the only one.
        info["classifier_metadata"] = {"typical_classification_threshold": 0.0}
        names = {key: name for name, key in species.items()}
        return {"info": info, "detection_categories": categories, "classification_categories": names}

    with json_writer(out / FILE, ("images",), rest) as (add,):
        for record, path, *_ in export.items:
            outcome = record.runs[run.name]
            if record.clip and export.media_root:
                clips[record.clip, Path(record.filepath).parent].append((record.clip_time or 0.0, outcome))
                continue
            result = (
                {"failure": outcome.error} if outcome.error else {"detections": list(map(detection, outcome.boxes))}
            )
            add({"file": path, **result})
            export.written["images"] += 1
        for (clip, extracted), frames in clips.items():
            if (rate := _frame_rate(clip, extracted)) is None:
                export.left_out["frames of clips that are gone, replaced or unreadable"] += len(frames)
                continue
            done = {round(time * rate): outcome for time, outcome in frames if not outcome.error}
            boxes = [detection(box) | {"frame_number": number} for number in sorted(done) for box in done[number].boxes]
            result = (
                {"frames_processed": sorted(done), "detections": boxes} if done else {"failure": frames[0][1].error}
            )
            add({"file": below(export.media_root, clip), "frame_rate": rate, **result})
            export.written["frames of clips"] += len(frames)


def _frame_rate(path: str, extracted: Path) -> float | None:
    """Of the clip at a path, if it is still the one whose frames are in a folder."""
    from wildfo.media.clips import open_clip  # FFmpeg takes a while to load.
    from wildfo.media.frames import clip_fingerprint

    if read_fingerprint(path) != clip_fingerprint(extracted):
        return None
    try:
        with open_clip(path) as clip:
            return clip.frame_rate
    except MediaError:
        return None
