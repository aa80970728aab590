"""What the database, or one dataset, holds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo import progress, store
from wildfo.boxes import Boxes
from wildfo.display import Block, Result, Table, counted
from wildfo.records import SPLITS, TRUTH
from wildfo.store import husks
from wildfo.workflows.runs import Runs, RunState, list_runs

SPECIES = "species labels"


@dataclass(frozen=True)
class Datasets(Result):
    datasets: list[str]

    def display(self) -> list[Block]:
        if not self.datasets:
            return ["There is no dataset yet. Start with `wildfo demo`, or `wildfo run FOLDER`."]
        return [Table("Datasets", ("name",), [(name,) for name in self.datasets])]


@dataclass(frozen=True)
class Contents(Result):
    dataset: str
    images: int
    counts: dict[str, int]
    classes: dict[str, dict[str, int]]
    """Images by source (the ground truth, the species labels, each run at its threshold), then by class."""
    runs: dict[str, RunState]

    def display(self) -> list[Block]:
        sources = {source: counts for source, counts in self.classes.items() if counts}
        names = sorted({name for counts in sources.values() for name in counts})
        rows = [(name, *(counts.get(name, 0) for counts in sources.values())) for name in names]
        return [
            Table(
                f"{self.dataset}: {counted(self.images, 'image')}",
                ("", "count"),
                [row for row in self.counts.items() if row[1]],
            ),
            *([Table("Images that show each class", ("class", *sources), rows)] if rows else []),
            *Runs(self.dataset, self.runs).display(),
        ]


def info(target: store.Target | None = None) -> Datasets | Contents:
    """Count a dataset's images by state, split and class. Without a dataset, list the datasets."""
    if target is None:
        return Datasets(store.dataset_names())
    selection = store.select(target)
    husks.mend(selection.dataset)
    runs = list_runs(selection).runs
    classes: dict[str, Counter[str]] = {source: Counter() for source in (TRUTH, SPECIES, *runs)}
    counts: Counter[str] = Counter()
    places: dict[str, set[str]] = {"site": set(), "deployment": set(), "sequence": set()}
    images = 0
    for page in store.scan(selection, [*places, "split", "species", "media_error"], [TRUTH, *runs]):
        truth, table = page.boxes[TRUTH], page.table
        named = table["species"].is_not_null().to_numpy()
        states = {
            "boxed": truth.counts > 0,
            "confirmed blank": truth.known & (truth.counts == 0),
            "labelled without boxes": ~truth.known & named,
            "not labelled": ~truth.known & ~named,
            "missing or unreadable": table["media_error"].is_not_null(),
            **{f"in {split}": table["split"] == split for split in SPLITS},
        }
        counts.update({state: int(mask.sum()) for state, mask in states.items()})
        for column, seen in places.items():
            seen.update(table[column].drop_nulls())
        labels = table["species"].list.eval(pl.element().struct.field("label").unique())
        classes[SPECIES].update(labels.explode().drop_nulls())
        classes[TRUTH].update(_images_by_class(truth))
        for name, run in runs.items():
            classes[name].update(_images_by_class(page.boxes[name].above(run.info.threshold)))
        progress.report("Counting", images := images + len(page))
    counts.update({f"{column}s": len(seen) for column, seen in places.items()})
    return Contents(selection.dataset.name, images, dict(counts), {k: dict(v) for k, v in classes.items()}, runs)


def _images_by_class(boxes: Boxes) -> Counter[str]:
    _, labels = np.unique([boxes.image, boxes.label], axis=1)
    return Counter(boxes.classes[label] for label in labels)
