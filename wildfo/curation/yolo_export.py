"""Writing a training set in the layout that Ultralytics' trainer reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from wildfo import progress
from wildfo.boxes import Boxes
from wildfo.curation.training_set import UNBOXED, TrainingSet
from wildfo.errors import WildfoError
from wildfo.formats.copies import Copier, flat_name
from wildfo.formats.tables import write_table
from wildfo.records import SPLITS, ImageRecord

DATA_YAML, MANIFEST, NEEDS_LABELS, LEFT_OUT = "data.yaml", "manifest.csv", "needs-labels.csv", "left-out.csv"
PAGE_IMAGES = 10_000


def bare_records(table: pl.DataFrame) -> Iterator[ImageRecord]:
    """Enough of each image to name and copy its file."""
    for sample, path, relative, fingerprint in table.select(
        "id", "filepath", "relative_path", "fingerprint"
    ).iter_rows():
        yield ImageRecord(path, id=sample, relative_path=relative, fingerprint=fingerprint)


def write(
    folder: Path, planned: TrainingSet, records: Iterable[ImageRecord], copier: Copier, about: Mapping[str, object]
) -> TrainingSet:
    """Fill an empty folder, and return the set without the images whose files failed.

    Args:
        folder: where to write.
        planned: what to write.
        records: one per image of the set, in its order.
        copier: puts the image files in place.
        about: goes into `data.yaml` under `wildfo`, for the checkpoints that train on it.
    """
    written = _write_images(folder, planned, records, copier)
    splits = [split for split in SPLITS if split in written.table["split"]]
    for split in set(planned.table["split"].unique()) - set(splits):
        failure = written.left_out.filter(pl.col("split") == split).row(-1, named=True)
        raise WildfoError(
            f"No image of {split} could be exported. The last, {failure['filepath']}: {failure['reason']}."
        )

    manifest = written.table.select("id", "file", "split", "fingerprint", "site", "sequence", "source")
    write_table(folder / MANIFEST, ["sample_id", *manifest.columns[1:]], manifest.iter_rows())
    unboxed = pl.col("reason") == UNBOXED
    for name, condition in ((NEEDS_LABELS, unboxed), (LEFT_OUT, ~unboxed)):
        # The path below the card or folder says enough, and does not carry the user's own folders into the export.
        path = pl.coalesce("relative_path", pl.col("filepath").str.extract(r"[^/\\]*$", 0))
        rows = written.left_out.filter(condition).select("id", path, "split", "site", "sequence", "reason")
        if not rows.is_empty():
            write_table(folder / name, ["sample_id", "image", *rows.columns[2:]], rows.iter_rows())

    # Without `path`, Ultralytics starts from this file's folder, so the export can be moved. It is written last,
    # so that not even the hidden folder that a killed export leaves can be trained on.
    config = {
        **{split: f"images/{split}" for split in splits},
        "names": dict(enumerate(planned.boxes.classes)),
        "wildfo": dict(about),
    }
    (folder / DATA_YAML).write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return written


def _write_images(folder: Path, planned: TrainingSet, records: Iterable[ImageRecord], copier: Copier) -> TrainingSet:
    splits = planned.table["split"]
    images = {split: folder / "images" / split for split in splits.unique()}
    for split, place in images.items():
        place.mkdir(parents=True)
        (folder / "labels" / split).mkdir(parents=True)
    jobs = ((record, images[split] / flat_name(record)) for record, split in zip(records, splits, strict=True))
    outcomes = progress.track(copier.put_all(jobs), "Exporting", len(splits))
    names, errors = [], []
    for (_, destination, error), split, text in zip(outcomes, splits, _label_texts(planned.boxes), strict=True):
        name = destination.name
        names.append(f"images/{split}/{name}")
        errors.append(error)
        if not error:
            with open(f"{folder}/labels/{split}/{name.rpartition('.')[0]}.txt", "wb") as file:  # noqa: PTH123
                file.write(text)
    table = planned.table.with_columns(file=pl.Series(names), reason=pl.Series(errors, dtype=pl.String))
    good = table["reason"].is_null().to_numpy()
    left_out = pl.concat([planned.left_out, table.filter(~good).drop("file")])
    return replace(planned, table=table.filter(good), boxes=planned.boxes.on_images(good), left_out=left_out)


def _label_texts(boxes: Boxes) -> Iterator[bytes]:
    """Each image's label file: class, centre and size per line. A confirmed blank's is empty."""
    for page in range(0, len(boxes.known), PAGE_IMAGES):
        starts = boxes.starts[page : page + PAGE_IMAGES + 1]
        xywh, label = boxes.xywh[starts[0] : starts[-1]], boxes.label[starts[0] : starts[-1]]
        rows = np.column_stack([label, xywh[:, :2] + xywh[:, 2:] / 2, xywh[:, 2:]])
        lines = [b"%d %.6f %.6f %.6f %.6f\n" % tuple(row) for row in rows.tolist()]
        bounds = (starts - starts[0]).tolist()
        yield from (b"".join(lines[start:end]) for start, end in pairwise(bounds))
