"""Views and samples in the forms that the App's front end takes."""

import json
from collections.abc import Sequence

import fiftyone as fo
from bson import json_util
from fiftyone.core.json import stringify

from wildfo.store.selection import Document, select


def is_patches(view: fo.DatasetView) -> bool:
    return bool(view._is_generated)


def is_plain(view: fo.DatasetView) -> bool:
    """Whether each tile is one image."""
    return not is_patches(view) and not view._is_dynamic_groups


def ungrouped(view: fo.DatasetView) -> fo.DatasetView:
    """The same images, one to a tile."""
    if is_plain(view):
        return view
    if is_plain(before := fo.DatasetView._build(view._root_dataset, view._serialize()[:-1])) and not is_patches(view):
        return before
    return select(view).view()  # A list of ids, which is slow for a large view.


def stages(view: fo.DatasetView) -> list[Document]:
    return json.loads(json_util.dumps(view._serialize()))


def as_in_app(view: fo.DatasetView, ids: Sequence[str]) -> list[Document]:
    """Samples to put in the place of the App's own copies. Those that have left the view come without its filters."""
    if not ids:
        return []
    found = {sample["_id"]: sample for sample in view._root_dataset.select(ids)._aggregate()}
    if is_plain(view) and view._get_filtered_fields():
        found |= {sample["_id"]: sample for sample in view.select(ids)._aggregate()}
    return [stringify(sample) for sample in found.values()]
