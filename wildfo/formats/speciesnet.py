"""SpeciesNet's JSON, from its detector, its classifier or both, read as a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import with_config

from wildfo.formats.jsonfile import LENIENT, Confidence, Items, Name, read_json
from wildfo.formats.labelling import Labels, RunClasses, clean
from wildfo.formats.locate import NOT_MEDIA
from wildfo.formats.megadetector import CLASSIFICATION_THRESHOLD, result_records, species_name
from wildfo.formats.source import ReadOptions, Source
from wildfo.labels import ANIMAL, GENERIC_CLASSES, generic_class, is_blank
from wildfo.records import XYWH, ImageRecord, Prediction

RUN = "speciesnet"


@dataclass(slots=True)
class _Classifications:
    classes: list[str]
    scores: list[Confidence]


@with_config(LENIENT)
@dataclass(slots=True)
class _Detection:
    label: Name
    conf: Confidence
    bbox: XYWH
    classifications: _Classifications | None = None
    prediction: str | None = None


@dataclass(slots=True)
class _Image:
    filepath: str
    detections: list[_Detection] | None = None
    classifications: _Classifications | None = None
    prediction: str | None = None
    prediction_score: Confidence | None = None
    failures: list[str] | None = None


@dataclass
class _File:
    predictions: Items[_Image]


def read(path: Path, options: ReadOptions) -> Source:
    entries = read_json(path, _File, "a SpeciesNet results file", {"filepath": _Image}).predictions
    source, classes = Source("speciesnet", attach=True, total=len(entries)), RunClasses()
    classes.add(RUN, GENERIC_CLASSES if any(entry.detections is not None for entry in entries) else ())
    for entry in entries:
        classes.add(RUN, [label for label, *_ in _found(entry)])

    def images() -> Iterator[ImageRecord]:
        records = result_records([entry.filepath for entry in entries], path, options)
        for entry, record in zip(entries, records, strict=True):
            labels = Labels(source)
            if record is None:
                source.leave_out(NOT_MEDIA, entry.filepath)
                continue
            # A failed geolocation or classifier leaves the detector's boxes good.
            if entry.detections is None and (entry.failures or not (entry.classifications or entry.prediction)):
                labels.runs[RUN] = Prediction(error=f"failed in: {', '.join(entry.failures or ['no result']).lower()}")
            else:
                for found in _found(entry) or [(None, None, None)]:
                    labels.add_prediction(RUN, *found)
            yield labels.onto(record)

    source.images, source.runs = images(), classes.infos(str(path))
    return source


def _found(entry: _Image) -> list[tuple[str | None, XYWH | None, float | None]]:
    """The classifier names one species per image, which goes to all its animal boxes."""
    if entry.detections is None:
        name, score = (entry.prediction, entry.prediction_score) if entry.prediction else _best(entry.classifications)
        if name is None or is_blank(name.rpartition(";")[2]):
            return []
        return [(species_name(clean(name)) or "unknown", None, score)]
    found: list[tuple[str | None, XYWH | None, float | None]] = []
    for each in entry.detections:
        label, species = generic_class(each.label), _species(each) or _species(entry)
        named = species and label == ANIMAL == generic_class(species)
        found.append((species if named else label, each.bbox, abs(each.conf)))
    return found


def _best(raw: _Classifications | None) -> tuple[str | None, float]:
    pairs = zip(raw.classes, raw.scores, strict=False) if raw else ()
    return max(pairs, key=lambda pair: pair[1], default=(None, 0.0))


def _species(result: _Image | _Detection) -> str | None:
    """The final answer, after geofence and roll-up, wins over the classifier's raw one."""
    name, score = (result.prediction, 1.0) if result.prediction else _best(result.classifications)
    return species_name(clean(name)) if name and score >= CLASSIFICATION_THRESHOLD else None
