"""One image's annotations, from any format, sorted into boxed, confirmed blank, present but not boxed, or unknown."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from wildfo.errors import WildfoError
from wildfo.formats.geometry import BAD_BOX, framed
from wildfo.formats.source import Source
from wildfo.labels import is_blank
from wildfo.records import XYWH, Box, ImageRecord, Origin, Prediction, RunInfo, Species

BLANK = "blank"
SEQUENCE = "sequence"
WHOLE_FRAME = (0.0, 0.0, 1.0, 1.0)
MAX_LABEL_CHARACTERS = 500
MAX_LABELS = 10_000
"""On one image. A sample must fit in one of MongoDB's 16 MB documents."""
TOO_MANY = f"has more than {MAX_LABELS:,} boxes or labels"

_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff\u200b]")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")


def split_in(name: str) -> str | None:
    """The split that a file or folder is named after: `valid`, `instances_train2017`."""
    named = {_SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLITS}
    return named.pop() if len(named) == 1 else None


def clean(text: str) -> str:
    """A name without the differences that nobody can see."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", " ".join(_UNSEEN.sub("", text).split()))
    return text.strip()[:MAX_LABEL_CHARACTERS]


def origin_in(text: object) -> Origin:
    """Boxes that were accepted unseen stay marked so through an export and an import."""
    return Origin.BULK if text == Origin.BULK else Origin.IMPORTED


def run_key(text: str) -> str:
    """A model's name as a run's."""
    return re.sub(r"[\W_]+", "_", clean(text)).strip("_") or "model"


class Statement(NamedTuple):
    """What one row of a table says: a person's label or, with a `run`, a model's result."""

    species: Species | None
    box: XYWH | None = None
    crowd: bool = False
    run: str | None = None
    confidence: float | None = None
    error: str | None = None


@dataclass(slots=True)
class Labels:
    """Collects what a file says about one image."""

    source: Source
    boxes: list[Box] = field(default_factory=list)
    species: list[Species] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """The labels of boxes that could not be used."""
    blank: Origin | None = None
    blank_sequence: bool = False
    runs: dict[str, Prediction] = field(default_factory=dict)

    def add(self, said: Statement) -> None:
        if said.run and said.error:
            self.runs[said.run] = Prediction(error=said.error)
        elif said.run:
            self.add_prediction(said.run, said.species.label if said.species else None, said.box, said.confidence)
        elif said.species and said.box:
            self.add_box(said.species.label, said.box, origin_in(said.species.origin), said.crowd)
        elif said.species:
            self.add_species(said.species)

    def add_box(self, label: str, xywh: XYWH, origin: Origin = Origin.IMPORTED, crowd: bool = False) -> None:
        if box := framed(*xywh, self.source.notes):
            self.boxes.append(Box(label, box, None, origin, crowd))
        else:
            self.source.left_out[BAD_BOX] += 1
            self.lost.append(label)

    def add_species(self, species: Species) -> None:
        """A label without a box, which may be a word for 'nothing there'."""
        if not is_blank(species.label):
            self.species.append(species)
        elif species.level == SEQUENCE:
            self.blank_sequence = True
        else:
            self.blank = species.origin or Origin.IMPORTED

    def add_prediction(self, run: str, label: str | None, xywh: XYWH | None, confidence: float | None) -> None:
        """A model's box, its label for the whole image, or with neither, that it found nothing."""
        known = self.runs.setdefault(run, Prediction())
        if label is None or is_blank(label):
            return
        if len(known.boxes) >= MAX_LABELS:
            raise WildfoError(f"An image {TOO_MANY} from the run {run}.")
        if xywh is None:
            self.source.notes["machine-made labels without a box, kept as a box around the whole frame"] += 1
        if box := framed(*(xywh or WHOLE_FRAME), self.source.notes):
            self.runs[run] = Prediction((*known.boxes, Box(label, box, 1.0 if confidence is None else confidence)))
        else:
            self.source.left_out[BAD_BOX] += 1

    def complete(self) -> Self:
        """For formats that list every box of an image, so that none means blank."""
        if not (self.boxes or self.species or self.lost or self.blank):
            self.blank = Origin.IMPORTED
        return self

    def onto(self, record: ImageRecord) -> ImageRecord:
        species = self.species
        if len(species) + len(self.boxes) + len(self.lost) > MAX_LABELS:
            raise WildfoError(f"{record.relative_path} {TOO_MANY}.")
        if self.lost:  # An animal whose box is broken is still there: the image must not pass for blank.
            named = {each.label for each in self.boxes} | {each.label for each in species}
            species += [
                Species(label, origin=Origin.IMPORTED) for label in dict.fromkeys(self.lost) if label not in named
            ]
        if self.boxes:
            record.boxes = self.boxes
            record.origin = Origin.BULK if any(box.origin is Origin.BULK for box in self.boxes) else Origin.IMPORTED
        if self.blank and (self.boxes or any(label.level != SEQUENCE for label in species)):
            self.source.left_out["'blank' labels on images that also have an animal"] += 1
        elif self.blank:
            record.boxes, record.origin = [], self.blank
        if species or self.blank_sequence:
            record.species = species
        record.runs = self.runs
        return record


class RunClasses(dict[str, dict[str, None]]):
    """The runs that a file holds, with the classes that each names."""

    def note(self, said: Statement) -> None:
        """People's labels are kept under the empty name."""
        if said.species or said.run:
            self.add(said.run or "", [said.species.label] if said.species else [])

    def add(self, run: str, labels: Iterable[str | None]) -> None:
        self.setdefault(run, {}).update(dict.fromkeys(label for label in labels if label and not is_blank(label)))

    def infos(self, model: str) -> list[RunInfo]:
        return [RunInfo(name, tuple(classes), model=model) for name, classes in self.items()]
