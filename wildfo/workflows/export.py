"""Export: a training set for YOLO, or the dataset in one of the field's formats."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wildfo import files, store
from wildfo.boxes import Array, Images
from wildfo.curation import holdout, training_set, yolo_export
from wildfo.curation.training_set import REPLAYED, UNBOXED, TrainingSet
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.formats.copies import Copier
from wildfo.formats.registry import WRITABLE
from wildfo.formats.target import PublishOptions
from wildfo.labels import PERSON, generic_class, is_blank
from wildfo.memory import rare_gc
from wildfo.records import SPLITS, TRUTH
from wildfo.store import flags, husks, marks, rounds
from wildfo.store.documents import NO_LABEL

FORMATS = ("yolo", *WRITABLE)


@dataclass(frozen=True)
class TrainingExport(Result):
    """A YOLO export. Counts are by split; a split without images is absent."""

    data_yaml: Path
    round: int
    classes: tuple[str, ...]
    images: dict[str, int]
    blanks: dict[str, int]
    boxes: dict[str, dict[str, int]]
    """By class, then by split."""
    added: int
    replayed: int
    needs_labels: int
    left_out: dict[str, int]
    """Other images that could not be used, by reason."""
    notes: dict[str, int]
    warnings: tuple[str, ...]

    def display(self) -> list[Block]:
        rows = [("images", *self.images.values()), ("confirmed blanks", *self.blanks.values())]
        rows += [(f"{name} boxes", *counts.values()) for name, counts in self.boxes.items()]
        blocks: list[Block] = [
            f"Round {self.round} is in {self.data_yaml}. Of {counted(self.images['train'], 'training image')}, "
            f"{self.added:,} are new in this round and {self.replayed:,} are replayed.",
            Table("Exported", ("", *self.images), rows),
        ]
        if self.needs_labels:
            blocks.append(
                f"{counted(self.needs_labels, 'image')} without boxes or a confirmed blank stayed out. "
                f"{yolo_export.NEEDS_LABELS} lists them."
            )
        if self.left_out:
            blocks.append(Table(f"Left out (see {yolo_export.LEFT_OUT})", ("why", "images"), [*self.left_out.items()]))
        return [*blocks, Table("Done", ("what", "count"), [*self.notes.items()]), *self.warnings]


@rare_gc()
def export(
    target: store.Target,
    out: str | Path,
    *,
    format: str = "yolo",
    tag: str | None = None,
    media: str | None = None,
    blur_people: bool = False,
    strip_gps: bool = False,
    replay: float = 0.0,
    rename: Mapping[str, str] | None = None,
    any_animal: bool = False,
    near_duplicates: bool = True,
    seed: int = 0,
    runs: str | Sequence[str] | None = None,
    **details: Any,
) -> Result:
    """Write images and their labels to a new folder. It appears whole or not at all.

    A YOLO export is a training round. The target's boxed and confirmed-blank images fill `train`; `val` and `test` are
    always the dataset's own, and none of their images, duplicates or sequence-mates enters `train`.

    Args:
        target: a dataset, a view or a dataset's name.
        out: a folder that is absent or empty.
        format: one of `FORMATS`.
        tag: only the images with this tag.
        media: `copy` or `link`; other formats than YOLO also take `none`.
        blur_people: blur every box of a person in the copies.
        strip_gps: remove coordinates from the copies' EXIF.
        replay: YOLO: earlier training images to add per selected image; `math.inf` adds them all.
        rename: YOLO: new class names by old name. Classes that get the same name are merged.
        any_animal: YOLO: fold the classes into animal, person and vehicle.
        near_duplicates: YOLO: also keep resized and re-saved copies of held-out images out of `train`.
        seed: YOLO: of the replay's draw.
        runs: other formats: runs to write, marked as machine-made.
        **details: other formats: `conf`, `precision` and the rest of `PublishOptions`.
    """
    format, out = format.lower(), Path(out).expanduser()
    if format not in FORMATS:
        raise UsageError(f"wildfo cannot export {format!r}. Formats: {', '.join(FORMATS)}.")
    named = (runs,) if isinstance(runs, str) else tuple(runs or ())
    options = PublishOptions(runs=named, media=media, blur_people=blur_people, strip_gps=strip_gps, **details)
    selection = store.select(target, tag)
    dataset = selection.dataset
    husks.mend(dataset)
    if format != "yolo":
        if replay or rename or any_animal:
            raise UsageError("--replay, --rename and --any-animal shape a training set. They need --format yolo.")
        from wildfo.workflows.publish import publish

        return publish(selection, out, format, options)

    if replace(options, media=None, blur_people=False, strip_gps=False) != PublishOptions():
        raise UsageError("A YOLO export holds ground truth only. Runs and publishing details need another --format.")
    if media not in (None, "copy", "link"):
        raise UsageError(f"A YOLO export needs its images: --media is copy or link, not {media!r}.")
    if not replay >= 0:
        raise UsageError("--replay is a number of earlier images per selected image, from 0 up.")
    marks.check_split_tags(dataset)
    with store.exclusive(dataset.name, "exporting a training round"), files.new_folder(out) as folder:
        before = rounds.read(dataset)
        images, renamed = _read(selection, before, rename or {}, any_animal)
        ids = images.table["id"]
        trained = rounds.trained_on(dataset, before).implode()
        chosen = ids.is_in((ids if selection.is_whole else store.read(selection).table["id"]).implode()).to_numpy()
        planned = training_set.plan(
            images, chosen, ids.is_in(trained).to_numpy(), replay=replay, near_duplicates=near_duplicates, seed=seed
        )
        _require_training_images(planned, images, chosen)
        del images
        number, export_id = before[-1].number + 1 if before else 1, uuid.uuid4().hex
        about = {"dataset": dataset.name, "round": number, "export_id": export_id}
        written = _write(folder, selection, planned, options, about)
        train = written.table.filter(split="train")
        held_out = written.table.filter(pl.col("split") != "train").select(pl.col("id") + pl.col("split")).to_series()
        done = rounds.Round(
            number=number,
            export_id=export_id,
            created=datetime.now().astimezone(),
            folder=str(out.resolve()),
            tag=selection.tag,
            classes=written.boxes.classes,
            renamed=renamed,
            images={split: count for split in SPLITS if (count := int((written.table["split"] == split).sum()))},
            added=int((~train["id"].is_in(trained) & (train["source"] != REPLAYED)).sum()),
            replayed=int((train["source"] == REPLAYED).sum()),
            held_out_digest=sha256(held_out.str.join("").item().encode()).hexdigest()[:16],
        )
        rounds.record(dataset, done, train["id"])  # Before the folder appears, which would refuse a second try.
    return _summary(written, done, before)


def _read(
    selection: store.Selection, before: Sequence[rounds.Round], rename: Mapping[str, str], any_animal: bool
) -> tuple[Images, dict[str, str]]:
    """The whole dataset under the export's class names, and the names that changed."""
    dataset = selection.dataset
    images = store.read(selection.whole(), training_set.COLUMNS, [TRUTH], extra=training_set.BOX_ATTRIBUTES)
    declared = list(dataset.classes.get(TRUTH) or dataset.default_classes or ())
    order = [*(before[-1].classes if before else ()), *declared]
    classes, names = training_set.class_names([*declared, *images.boxes[TRUTH].classes], order, rename, any_animal)
    truth = images.boxes[TRUTH]
    flagged = store.read(flags.with_suppressed(selection.whole(), TRUTH)).table["id"]
    table = images.table.with_columns(
        unnamed=pl.Series(truth.with_classes([NO_LABEL], names).counts > 0),
        flagged=pl.col("id").is_in(flagged.implode()),
    )
    # As in an evaluation, a box that says `empty` is no object.
    truth = truth.with_classes([name for name in classes if name != NO_LABEL and not is_blank(name)], names)
    return Images(table, {TRUTH: truth}), {old: new for old, new in names.items() if old != new}


def _require_training_images(planned: TrainingSet, images: Images, chosen: Array) -> None:
    if not planned.boxes.classes and "train" in planned.table["split"]:
        raise WildfoError("There is nothing to train on: the dataset has confirmed blanks but not one box.")
    if "train" in planned.table["split"]:
        return
    reasons = Counter(planned.left_out.filter(split="train")["reason"])
    reasons["they are in val or test"] = int((holdout.tagged(images.table) & chosen).sum())
    why = "; ".join(f"{count:,}: {reason}" for reason, count in (+reasons).most_common()) or "it is empty"
    advice = " Box them in the App, or export with --format csv to list them." if reasons[UNBOXED] else ""
    raise WildfoError(f"No image of the selection can go into train ({why}).{advice}")


def _write(
    folder: Path, selection: store.Selection, planned: TrainingSet, options: PublishOptions, about: Mapping[str, object]
) -> TrainingSet:
    runs = store.stored_runs(selection.dataset)
    watchers = [name for name, run in runs.items() if PERSON in map(generic_class, run.classes)]
    copier = Copier(options.media == "link", options.blur_people, options.strip_gps, watchers)
    records = yolo_export.bare_records(planned.table)
    if options.blur_people:  # Any label or run may know where the people are.
        records = store.records(selection.whole().only(planned.table["id"]), list(runs))
    written = yolo_export.write(folder, planned, records, copier, about)
    return replace(written, notes=written.notes + copier.counts)


def _summary(written: TrainingSet, done: rounds.Round, before: Sequence[rounds.Round]) -> TrainingExport:
    truth = written.boxes
    masks = {split: (written.table["split"] == split).to_numpy() for split in done.images}
    counts = {
        split: np.bincount(truth.label[mask[truth.image]], None, len(done.classes)) for split, mask in masks.items()
    }
    boxes = {name: {split: int(counts[split][index]) for split in masks} for index, name in enumerate(done.classes)}
    left_out = Counter(written.left_out["reason"])
    warnings = []
    if "val" not in done.images:
        fix = "Box or check some val images in the App" if "val" in written.left_out["split"] else "Run `wildfo split`"
        warnings.append(f"This export has no val split, which a trainer needs. {fix}, then export again.")
    if before and before[-1].held_out_digest != done.held_out_digest:
        warnings.append(f"val or test changed since round {before[-1].number}: scores from training do not compare.")
    if untrained := [name for name, count in boxes.items() if not count["train"] and any(count.values())]:
        warnings.append(f"train has no box of {', '.join(untrained)}. --replay adds earlier training images.")
    return TrainingExport(
        data_yaml=Path(done.folder, yolo_export.DATA_YAML),
        round=done.number,
        classes=done.classes,
        images=done.images,
        blanks={split: int((truth.counts[mask] == 0).sum()) for split, mask in masks.items()},
        boxes=boxes,
        added=done.added,
        replayed=done.replayed,
        needs_labels=left_out.pop(UNBOXED, 0),
        left_out=dict(left_out),
        notes=dict(written.notes),
        warnings=tuple(warnings),
    )
