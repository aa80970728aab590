"""Undoing what FiftyOne does to absent labels.

Saving a view that sets something inside a label field, as `map_labels` and renaming an evaluation do, leaves
`{"detections": null}` wherever the field was None. That would read as a confirmed blank, or as nothing found.
"""

import fiftyone as fo

from wildfo.store.datasets import samples
from wildfo.store.selection import Selection
from wildfo.store.writing import update_all

_LISTS = {fo.Detections: "detections", fo.Classifications: "classifications"}


def mend(dataset: fo.Dataset) -> None:
    """Make such fields None again. A real label always names its class, so none is touched."""
    husks = {
        field: {field: {"$type": "object"}, f"{field}._cls": None, f"{field}.{labels}": None}
        for kind, labels in _LISTS.items()
        for field in dataset.get_field_schema(embedded_doc_type=kind)
    }
    if husks and samples(dataset).find_one({"$or": list(husks.values())}, {"_id": 1}):
        for field, husk in husks.items():
            update_all(Selection(dataset).matching(husk), {field: None})
