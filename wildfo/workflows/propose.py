"""From species labels to boxes: propose them with a detector, then accept them singly or in bulk."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildfo import progress, store
from wildfo.curation import proposals as joining
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.evaluation.classes import generic_classes
from wildfo.labels import ANIMAL, is_blank
from wildfo.records import HELD_OUT, TRUTH, Box, Origin, RunInfo, Species
from wildfo.store import husks, proposals
from wildfo.store.proposals import Pending

CONFIDENCE_STEPS = (0.9, 0.8, 0.7, 0.5)


@dataclass(frozen=True)
class Proposals(Result):
    """What `propose` made. Counts are of images."""

    run: str
    threshold: float
    ready: int
    ready_from: dict[float, int]
    """Ready images whose weakest box reaches a confidence."""
    waiting: int
    reasons: dict[str, int]
    left_out: dict[str, int]
    view: str

    def display(self) -> list[Block]:
        blocks: list[Block] = [
            f"Model-labelled boxes from {self.run} (confidence {self.threshold:g} and up) are in the field "
            f"{store.PROPOSALS!r}: {counted(self.ready, 'image')} ready to accept, {self.waiting:,} waiting for review."
        ]
        if self.ready:
            rows = [(f"{step:g}", count) for step, count in self.ready_from.items()]
            blocks.append(Table("Ready, by their weakest box", ("from confidence", "images"), rows))
        if self.reasons:
            blocks.append(Table(f"Waiting in the saved view {self.view!r}", ("why", "images"), [*self.reasons.items()]))
        if self.left_out:
            blocks.append(Table("Left out", ("why", "images"), [*self.left_out.items()]))
        return blocks


@dataclass(frozen=True)
class Acceptance(Result):
    """What `accept_proposals` turned into ground truth. Counts are of images."""

    accepted: int
    origin: Origin
    left_out: dict[str, int]

    def display(self) -> list[Block]:
        how = "in bulk, which never counts as checked" if self.origin == Origin.BULK else "as checked by a person"
        blocks: list[Block] = [f"The boxes of {counted(self.accepted, 'image')} became ground truth, {how}."]
        return blocks + ([Table("Not accepted", ("why", "images"), [*self.left_out.items()])] if self.left_out else [])


def propose(
    target: store.Target,
    run: str | None = None,
    *,
    tag: str | None = None,
    conf: float | None = None,
    redo: bool = False,
) -> Proposals:
    """Join a run's boxes with the species labels of unboxed images. Ground truth is not touched.

    Args:
        target: a dataset, a view or a dataset's name.
        run: the detector. Its own species names are ignored. By default the dataset's only run.
        tag: only the images with this tag.
        conf: the confidence from which a box is proposed. By default the run's threshold.
        redo: replace earlier proposals too, with any edits to them.
    """
    selection = store.select(target, tag)
    dataset = selection.dataset
    detector, *others = store.find_runs(dataset, run)
    if others:
        raise UsageError(f"Choose the detector with --run: {', '.join(each.name for each in (detector, *others))}.")
    threshold = detector.threshold if conf is None else _confidence(conf, "--conf")
    husks.mend(dataset)
    unboxed = selection.having(TRUTH, [None]).lacking("species", [None])
    if not (total := unboxed.count()):
        raise WildfoError("No image has a species label and no boxes. Import the labels first, such as from a CSV.")
    fresh = unboxed if redo else unboxed.having(store.PROPOSALS, [None])
    left_out = Counter({"proposed before; --redo replaces that": total - fresh.count()})
    if not unboxed.lacking(detector.name, [None]).count():
        raise WildfoError(f"{detector.name} has processed none of the {total:,} images with species labels.")
    reasons: Counter[str] = Counter()
    ready, waiting = [], 0

    def tallied() -> Iterator[Pending]:
        nonlocal waiting
        for each in progress.track(_joined(fresh, detector, threshold, left_out), "Proposing boxes", total):
            reasons.update(each.review)
            waiting += bool(each.review)
            if not each.review:
                ready.append(each.confidence)
            yield each

    with store.exclusive(dataset.name, "proposing boxes"):
        proposals.save(dataset, tallied())
    steps = {step: int((np.array(ready) >= step).sum()) for step in CONFIDENCE_STEPS}
    return Proposals(
        detector.name, threshold, len(ready), steps, waiting, dict(reasons), dict(+left_out), proposals.REVIEW_VIEW
    )


def accept_proposals(
    target: store.Target,
    ids: str | Sequence[str] | None = None,
    *,
    tag: str | None = None,
    above: float | None = None,
    label: str | None = None,
) -> Acceptance:
    """Make proposed boxes the ground truth of their images. Existing ground truth is never replaced.

    Args:
        target: a dataset, a view or a dataset's name.
        ids: the samples whose proposals a person has looked at. Edits to them are kept.
        tag: only the images with this tag.
        above: instead of `ids`, accept unseen each image whose boxes all reach this confidence. This leaves out
            `val`, `test` and what waits for review.
        label: with `ids`, the species of the boxes that still say `animal`.
    """
    if (ids is None) == (above is None):
        raise UsageError("Either name the samples that you checked with --id, or accept in bulk with --above.")
    if label is not None and (ids is None or not label.strip()):
        raise UsageError("--label takes the species of the boxes that you checked, and goes with --id.")
    least = 0.0 if above is None else _confidence(above, "--above")
    selection = store.select(target, tag)
    if not selection.dataset.has_sample_field(store.PROPOSALS):
        raise WildfoError("There are no proposals yet. Make them with `wildfo propose`.")
    husks.mend(selection.dataset)
    left_out: Counter[str] = Counter()
    if ids is None:
        waiting = selection.lacking(store.PROPOSALS, [None]).having(TRUTH, [None])
        left_out["in val or test, where a person must check them"] = waiting.tagged(*HELD_OUT).count()
        selection, origin = selection.lacking("tags", HELD_OUT), Origin.BULK
    else:
        named = {ids} if isinstance(ids, str) else set(ids)
        selection, origin = _named(selection, named), Origin.ACCEPTED
        open_ = selection.lacking(store.PROPOSALS, [None]).having(TRUTH, [None]).count()
        left_out["they have ground truth already, or no proposal"] = len(named) - open_

    def passing() -> Iterator[tuple[str, list[Box]]]:
        for each in progress.track(proposals.pending(selection), "Accepting boxes"):
            boxes = [replace(box, label=label.strip()) if label and box.label == ANIMAL else box for box in each.boxes]
            if fault := _obstacle(each, boxes, origin, least):
                left_out[fault] += 1
            else:
                yield each.id, boxes

    return Acceptance(proposals.accept(selection.dataset, passing(), origin), origin, dict(+left_out))


def _confidence(value: float, option: str) -> float:
    if not 0 <= value <= 1:
        raise UsageError(f"{option} is a confidence from 0 to 1, not {value:g}.")
    return value


def _named(selection: store.Selection, ids: set[str]) -> store.Selection:
    plausible = {each for each in ids if len(each) == 24 and set(each) <= set("0123456789abcdef")}
    if unknown := ids - set(store.read(selection.only(plausible)).table["id"]):
        raise WildfoError(f"No image here has the id {min(unknown)!r}.")
    return selection.only(ids)


def _obstacle(proposal: Pending, boxes: Sequence[Box], origin: Origin, least: float) -> str | None:
    if origin == Origin.BULK and proposal.review:
        return "waiting for review"
    if not boxes:
        return "no box to accept; a labelled image never becomes a blank this way"
    if joining.SEVERAL_SPECIES in proposal.review and any(box.label == ANIMAL for box in boxes):
        return "boxes still say animal: name them in the App, or with --label"
    return f"a box is below {least:g}" if (proposal.confidence or 0.0) < least else None


def _joined(selection: store.Selection, run: RunInfo, threshold: float, left_out: Counter[str]) -> Iterator[Pending]:
    for page in store.scan(selection, ["species"], [run.name]):
        found = page.boxes[run.name].above(joining.FAINT_SHARE * threshold)
        kinds = generic_classes({*run.classes, *found.classes})
        confidences = [None if np.isnan(value) else value for value in found.confidence.tolist()]
        boxes = list(map(Box, found.names, map(tuple, found.xywh.tolist()), confidences))
        for index, (sample, labels) in enumerate(page.table.iter_rows()):
            species = [Species(each["label"], each["level"], each["count"]) for each in labels]
            if all(is_blank(each.label) for each in species):
                left_out["labelled as empty"] += 1
            elif not found.known[index]:
                left_out[f"{run.name} has not processed them, or failed"] += 1
            else:
                made = joining.propose(species, boxes[found.starts[index] : found.starts[index + 1]], kinds, threshold)
                yield Pending(sample, made.boxes, made.review, made.confidence, run.name)
