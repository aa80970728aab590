"""One list of classes for the labels and a run, whose names may differ in spelling and in detail."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from wildfo.boxes import Boxes
from wildfo.errors import WildfoError
from wildfo.labels import ANIMAL, GENERIC_CLASSES, PERSON, VEHICLE, generic_class, is_blank, name_key

_COCO_ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
_COCO_ONLY = {"toothbrush", "traffic light", "fire hydrant", "potted plant", "frisbee", "bench", "teddy bear"}
_GENERIC_NAMES = {
    ANIMAL: {"animal", "animals"},
    PERSON: {"person", "people", "human"},
    VEHICLE: {"vehicle", "vehicles"},
}
_NAMES_SHOWN = 8


class ClassMismatchError(WildfoError):
    """A run and the labels have no class in common."""


@dataclass(frozen=True)
class ClassMap:
    classes: tuple[str, ...]
    truth: dict[str, str]
    """Each name in the labels, and the class that it is scored as. A name that is absent here is left out."""
    found: dict[str, str]
    """The same for the run's names."""
    folded: tuple[str, ...] = ()
    """The generic classes into which finer ones were folded."""
    unknown_to_run: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user must be told about all this."""

    def apply(self, truth: Boxes, found: Boxes) -> tuple[Boxes, Boxes]:
        """Both sides with labels that index `classes`."""
        return self._renamed(truth, self.truth), self._renamed(found, self.found)

    def _renamed(self, boxes: Boxes, names: dict[str, str]) -> Boxes:
        return boxes.with_classes(self.classes, {name: names.get(name, "") for name in boxes.classes})


def generic_classes(names: Collection[str]) -> dict[str, str]:
    """`animal`, `person` or `vehicle` for each of a detector's names that is one of them."""
    kinds = {name: generic_class(name) for name in names if not is_blank(name)}
    if _COCO_ONLY.isdisjoint(map(name_key, names)):
        return kinds
    # A COCO detector's bench is no animal, and neither are its mouse and its kite.
    return {name: kind for name, kind in kinds.items() if kind != ANIMAL or name_key(name) in _COCO_ANIMALS}


def reconcile(
    truth: Iterable[str], found: Iterable[str], *, run: str = "The run", fold: bool | Collection[str] = False
) -> ClassMap:
    """Match names whatever their spelling. Where one side only says `animal`, fold the other side's species into it.

    Args:
        truth: the names in the labels.
        found: every name that the run can give: `RunInfo.classes` and those of its boxes.
        fold: True folds all classes into the three generic ones; a list folds only into those.

    Raises:
        ClassMismatchError: when no class fits, since every figure would be zero.
    """
    run_names = sorted(set(found))
    sides = {name: generic_class(name) for name in sorted(set(truth)) if not is_blank(name)}, generic_classes(run_names)
    asked = GENERIC_CLASSES if fold is True else fold or ()
    folded = tuple(kind for kind in GENERIC_CLASSES if kind in asked or _needs_folding(kind, *sides))
    spelling = {kind: kind for kind in GENERIC_CLASSES if folded}
    labelled, predicted = (
        {name: kind if kind in folded else spelling.setdefault(name_key(name), name) for name, kind in side.items()}
        for side in sides
    )
    ours, theirs = set(labelled.values()), set(predicted.values())
    if ours and run_names and ours.isdisjoint(theirs):
        raise ClassMismatchError(
            f"{run} and the labels have no class in common: it says {listed(run_names)}; they say {listed(labelled)}. "
            "Rename the classes, or score any animal as `animal` with --any-animal."
        )
    notes = [
        f"{listed(finer)} {'are' if len(finer) > 1 else 'is'} scored as {kind} for {run}."
        for kind in folded
        if (finer := {name for side in sides for name in side if side[name] == kind and name_key(name) != kind})
    ]
    notes = [f"Classes are folded: {note}" for note in notes]
    if unknown := sorted(ours - theirs):
        notes.append(f"{run} never says {listed(unknown)}, so each such animal or object counts as missed.")
    if ours and (unlabelled := theirs - ours):
        notes.append(f"No label here says {listed(unlabelled)}, so each such box of {run} counts as a false alarm.")
    if things := {name for name in run_names if name not in predicted and not is_blank(name)}:
        notes.append(f"{run}'s classes that are no animal, person or vehicle are left out: {listed(things)}.")
    return ClassMap(tuple(sorted(ours | theirs)), labelled, predicted, folded, tuple(unknown), tuple(notes))


def _needs_folding(kind: str, *sides: dict[str, str]) -> bool:
    ours, theirs = ({name_key(name) for name in side if side[name] == kind} for side in sides)
    return bool(ours and theirs) and ours != theirs and (ours <= _GENERIC_NAMES[kind] or theirs <= _GENERIC_NAMES[kind])


def listed(names: Iterable[str]) -> str:
    """'fox, hare and 12 more'."""
    ordered = sorted(names)
    rest = len(ordered) - _NAMES_SHOWN
    return ", ".join(ordered[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
