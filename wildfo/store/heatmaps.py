"""A run's Grad-CAM heatmaps: a field of FiftyOne Heatmaps whose small maps are kept in the database."""

from collections.abc import Iterable, Mapping

import fiftyone as fo
import numpy as np
from numpy.typing import NDArray

from wildfo.errors import WildfoError
from wildfo.store.datasets import declare
from wildfo.store.selection import Selection
from wildfo.store.writing import update, update_all

_MADE_WITH = "wildfo_grad_cam"  # in the field's info


def field_of(run: str) -> str:
    return f"{run}_heatmap"


def is_ours(dataset: fo.Dataset, field: str) -> bool:
    return dataset.has_sample_field(field) and _MADE_WITH in (dataset.get_field(field).info or {})


def prepare(dataset: fo.Dataset, field: str, settings: Mapping[str, object]) -> int:
    """Declare the field. Heatmaps that were made with other settings are cleared; returns how many."""
    if dataset.has_sample_field(field) and not is_ours(dataset, field):
        raise WildfoError(f"wildfo needs the field {field!r} for heatmaps, but {dataset.name!r} uses it. Rename it.")
    declare(dataset, {field: fo.EmbeddedDocumentField(fo.Heatmap, info={_MADE_WITH: dict(settings)})})
    declared = dataset.get_field(field)
    if declared.info[_MADE_WITH] == settings:
        return 0
    stale = Selection(dataset).lacking(field, [None])
    cleared = stale.count()
    update_all(stale, {field: None})
    declared.info = {_MADE_WITH: dict(settings)}
    declared.save()
    return cleared


def write(dataset: fo.Dataset, field: str, maps: Iterable[tuple[str, NDArray[np.uint8]]]) -> None:
    """Store maps by sample id. The App stretches each over its image."""
    update(dataset, [(sample, {field: fo.Heatmap(map=heat, range=[0, 255]).to_dict()}) for sample, heat in maps])
