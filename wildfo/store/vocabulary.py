"""The names that a dataset's labels use."""

from collections import defaultdict

import fiftyone as fo

from wildfo.records import TRUTH
from wildfo.store.datasets import samples


def true_classes(dataset: fo.Dataset) -> list[str]:
    """Every label of a true box or of a species, sorted."""
    paths = (f"{TRUTH}.detections.label", "species.classifications.label")
    return sorted({label for path in paths for label in samples(dataset).distinct(path) if label})


def scientific_names(dataset: fo.Dataset) -> dict[str, str]:
    """By label, where all the labels that state one agree."""
    labels = "$species.classifications"
    pairs: list[dict] = [{"$unwind": labels}, {"$group": {"_id": [f"{labels}.label", f"{labels}.scientific_name"]}}]
    names = defaultdict(list)
    for label, name in (pair["_id"] for pair in samples(dataset).aggregate(pairs)):
        if label and name:
            names[label].append(name)
    return {label: found[0] for label, found in names.items() if len(found) == 1}
