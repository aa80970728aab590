"""The scientific names that a dataset's labels state."""

from collections import defaultdict

import fiftyone as fo

from wildfo.store.datasets import samples


def scientific_names(dataset: fo.Dataset) -> dict[str, str]:
    """By label, where all the labels that state one agree."""
    labels = "$species.classifications"
    pairs: list[dict] = [{"$unwind": labels}, {"$group": {"_id": [f"{labels}.label", f"{labels}.scientific_name"]}}]
    names = defaultdict(list)
    for label, name in (pair["_id"] for pair in samples(dataset).aggregate(pairs)):
        if label and name:
            names[label].append(name)
    return {label: found[0] for label, found in names.items() if len(found) == 1}
