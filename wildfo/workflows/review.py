"""A person's decision about an image: accept a run's boxes, name the species, confirm a blank, or keep the labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import fiftyone as fo

from wildfo import store
from wildfo.display import Block, Result, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation.classes import generic_classes
from wildfo.labels import ANIMAL, generic_class, is_blank
from wildfo.records import TRUTH, Box, Origin, RunInfo, Species
from wildfo.store import review as decisions
from wildfo.store import states
from wildfo.store.review import Image

ACCEPT, SPECIES, BLANK, KEEP = DECISIONS = ("accept", "species", "blank", "keep")


@dataclass(frozen=True)
class Reviewed(Result):
    """A decision, or its undoing."""

    words: str
    sample_ids: list[str]
    """The image, then those of its sequence that the decision reached."""

    def display(self) -> list[Block]:
        return [self.words]


@dataclass(frozen=True)
class Suggestion:
    """The boxes that accepting would make ground truth."""

    source: str | None
    """A run, or `proposals`."""
    boxes: dict[str, Box]
    """By id."""


def review(
    target: store.Target,
    sample_id: str,
    decision: str,
    *,
    run: str | None = None,
    label: str | None = None,
    box_ids: Collection[str] = (),
    sequence: bool = False,
) -> Reviewed:
    """Store what a person has decided on seeing an image. `undo_review` takes it back.

    Args:
        decision: `accept` makes the open proposals, or else the run's boxes from its threshold up, the ground truth.
            `species` gives the animals' boxes the name `label`: those of the ground truth or, if it has none, those
            that `accept` would take. Without any box the image gets a species label. `blank` confirms that nothing
            is there. `keep` confirms the labels as they are.
        run: by default the newest.
        box_ids: with `species`, only these boxes are renamed.
        sequence: the other frames of the sequence get what this one shows, as labels of the sequence. Frames that
            have labels of their own are left alone, and none gets boxes or counts as a confirmed blank.
    """
    if decision not in DECISIONS:
        raise UsageError(f"A decision is one of {', '.join(DECISIONS)}, not {decision!r}.")
    if (decision == SPECIES) != bool(label := (label or "").strip()):
        raise UsageError("The decision `species` needs a label, and no other takes one.")
    decision = BLANK if is_blank(label) else decision
    dataset = target if isinstance(target, fo.Dataset) else store.select(target).dataset
    detector = chosen_run(dataset, run)
    with decisions.deciding(dataset):
        image = load_image(dataset, sample_id, detector)
        if image.record.media_error:
            raise WildfoError(f"This image cannot be reviewed: {image.record.media_error}.")
        offer = suggestion(image, detector)
        if decision == ACCEPT:
            words = _accept(dataset, image, offer)
        elif decision == SPECIES:
            words = _name(image, offer, label, box_ids)
        else:
            words = _blank(image, sequence) if decision == BLANK else _keep(image)
        mates = _spread(dataset, image) if sequence else []
        words += f", and {counted(len(mates), 'more frame')} of its sequence" if mates else ""
        decisions.save(dataset, [image, *mates], words)
    return Reviewed(f"{words}.", [each.id for each in (image, *mates)])


def undo_review(target: store.Target) -> Reviewed:
    """Take back the dataset's last decision. Repeat it to go further back, up to a hundred decisions."""
    dataset = target if isinstance(target, fo.Dataset) else store.select(target).dataset
    with decisions.deciding(dataset):
        words, ids, edited = decisions.undo(dataset)
    kept = f" Left as they are, because they were edited since: {counted(edited, 'image')}." if edited else ""
    return Reviewed(f"Undone: {words}.{kept}", ids)


def chosen_run(dataset: fo.Dataset, name: str | None) -> RunInfo | None:
    """The named run, or else the newest, if there is one."""
    return store.find_runs(dataset, name)[0] if name else next(reversed(store.stored_runs(dataset).values()), None)


def load_image(dataset: fo.Dataset, sample_id: str, run: RunInfo | None, more: Sequence[str] = ()) -> Image:
    plausible = [sample_id] if len(sample_id) == 24 and set(sample_id) <= set("0123456789abcdef") else []
    if image := next(decisions.load(store.Selection(dataset).only(plausible), [run.name] if run else [], more), None):
        return image
    raise WildfoError(f"{dataset.name!r} has no image with the id {sample_id!r}.")


def suggestion(image: Image, run: RunInfo | None) -> Suggestion:
    """Open proposals, or else what counts of a run's boxes."""
    found = image.record.runs
    if store.PROPOSALS in found and image.record.boxes is None and found[store.PROPOSALS].boxes:
        source, least = store.PROPOSALS, 0.0
    elif run and run.name in found and not found[run.name].error:
        source, least = run.name, run.threshold
    else:
        return Suggestion(None, {})
    boxes = dict(zip(image.box_ids(source), found[source].boxes, strict=True))
    known = generic_classes({*(run.classes if run else ()), *(box.label for box in boxes.values())})
    return Suggestion(
        source,
        {
            key: box
            for key, box in boxes.items()
            if box.label in known and not box.suppressed and (box.confidence is None or box.confidence >= least)
        },
    )


def tally(names: Iterable[str]) -> str:
    """'2 deer, 1 fox'."""
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())


def _accept(dataset: fo.Dataset, image: Image, offer: Suggestion) -> str:
    if not (boxes := list(offer.boxes.values())):
        found = f"{offer.source} found nothing here" if offer.source else "No run has processed this image"
        raise WildfoError(f"{found}, so there is nothing to accept. Confirm it as blank, or name the species.")
    if any(box.label == ANIMAL for box in boxes):
        if len(animals := _animals(image)) == 1:
            boxes = [replace(box, label=animals[0]) if box.label == ANIMAL else box for box in boxes]
        elif states.names_species(dataset):
            raise WildfoError("These boxes only say animal, and this dataset has species. Name the species instead.")
    image.set_boxes(boxes, Origin.ACCEPTED)
    return f"Accepted {tally(box.label for box in boxes)} from {offer.source}"


def _name(image: Image, offer: Suggestion, label: str, box_ids: Collection[str]) -> str:
    truth = dict(zip(image.box_ids(TRUTH), image.record.boxes or (), strict=True))
    if not (boxes := truth or offer.boxes):
        image.unbox()
        image.set_species([Species(label, origin=Origin.PERSON)])
        return f"Labelled as {label}, without a box"
    if box_ids and boxes.keys().isdisjoint(box_ids):
        raise WildfoError(f"The selected boxes are not those of {TRUTH if truth else offer.source}.")
    # A walker beside a misnamed dog stays a person.
    alike = [key for key, box in boxes.items() if generic_class(box.label) == generic_class(label)]
    chosen = [key for key in boxes if key in (box_ids or alike or boxes)]
    if truth:
        image.confirm_boxes({slot: label for slot, key in enumerate(truth) if key in chosen})
    else:
        renamed = {key: replace(boxes[key], label=label, origin=Origin.PERSON) for key in chosen}
        image.set_boxes(list((boxes | renamed).values()), Origin.ACCEPTED)
    if overruled := set(_animals(image)) - {box.label for box in image.after().boxes or ()}:
        kept = [each for each in image.record.species or () if each.label not in overruled or each.level != "image"]
        image.set_species(kept or None)
    return f"Named {counted(len(chosen), 'box', 'boxes')} {label}"


def _blank(image: Image, sequence: bool) -> str:
    image.set_boxes([], Origin.PERSON)
    # A label of the sequence stays, unless the whole sequence is blank: this frame need not show its animal.
    if labels := image.record.species:
        image.set_species([each for each in labels if each.level != "image" and not sequence] or None)
    return "Confirmed as blank"


def _keep(image: Image) -> str:
    if image.record.boxes is not None:
        image.confirm_boxes({})
    elif image.record.species is None:
        raise WildfoError("This image has no labels to keep. Accept the boxes, name the species, or confirm a blank.")
    return "Kept the labels"


def _animals(image: Image) -> list[str]:
    """The species that the image's labels without boxes name."""
    kinds = generic_classes([each.label for each in image.record.species or ()])
    return [name for name, kind in kinds.items() if kind == ANIMAL and name != ANIMAL]


def _spread(dataset: fo.Dataset, image: Image) -> list[Image]:
    if image.record.sequence is None:
        raise WildfoError("This image belongs to no sequence.")
    decided = image.after()
    names = [each.label for each in ((decided.species or ()) if decided.boxes is None else decided.boxes)]
    labels = [Species(name, "sequence", origin=Origin.PERSON) for name in dict.fromkeys(names)]
    others = store.Selection(dataset).having("sequence", [image.record.sequence]).having("media_error", [None])
    mates = [
        mate
        for mate in decisions.load(others.having(TRUTH, [None]))
        if mate.id != image.id and all(each.level == "sequence" for each in mate.record.species or ())
    ]
    for mate in mates:
        mate.set_species(labels)
    return mates
