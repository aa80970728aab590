"""Which images a step works on.

A view chooses images and nothing else. Its label filters never hide a box from wildfo: a hidden true box would turn
into a false alarm in an evaluation, and into background in an export.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import fiftyone as fo
from bson import ObjectId
from fiftyone.core.collections import SampleCollection

from wildfo.errors import UsageError, WildfoError
from wildfo.memory import rare_gc
from wildfo.store.datasets import checked, open_dataset, samples

PAGE_IMAGES = 5000

Document = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    """Some images of a dataset. They are always read in the order of their ids."""

    dataset: fo.Dataset
    conditions: tuple[Document, ...] = ()
    ids: tuple[ObjectId, ...] | None = None
    tag: str | None = None
    """The tag that the user chose the images by, if any."""

    @property
    def is_whole(self) -> bool:
        return not self.conditions and self.ids is None

    def whole(self) -> Self:
        """Every image of the same dataset."""
        return type(self)(self.dataset)

    def only(self, ids: Iterable[str]) -> Self:
        """The images among these that have one of the ids."""
        chosen = set(map(ObjectId, set(ids)))
        return replace(self, ids=tuple(sorted(chosen if self.ids is None else chosen.intersection(self.ids), key=str)))

    def tagged(self, *tags: str) -> Self:
        """The images that have any of the tags."""
        return self.having("tags", tags)

    def having(self, path: str, values: Sequence[object]) -> Self:
        """The images whose field holds one of the values. None stands for an absent value."""
        return self.matching({path: {"$in": list(values)}})

    def lacking(self, path: str, values: Sequence[object]) -> Self:
        """The images whose field holds none of the values. `[None]` leaves those where it is set."""
        return self.matching({path: {"$nin": list(values)}})

    def matching(self, condition: Document) -> Self:
        """For the store's own modules: narrowed by a MongoDB query."""
        return replace(self, conditions=(*self.conditions, condition))

    def count(self) -> int:
        collection = samples(self.dataset)
        return sum(collection.count_documents(query) for query in self.queries())

    def view(self) -> fo.DatasetView:
        """The same images as a FiftyOne view."""
        view = self.dataset.view() if self.ids is None else self.dataset.select([str(each) for each in self.ids])
        for condition in self.conditions:
            view = view.match(condition)
        return view

    def queries(self) -> Iterator[Document]:
        """MongoDB queries that together match each image once. Ids go in pages: a query holds 16 MB at most."""
        query = {"$and": list(self.conditions)} if self.conditions else {}
        if self.ids is None:
            yield query
        else:
            for start in range(0, len(self.ids), PAGE_IMAGES):
                yield {**query, "_id": {"$in": self.ids[start : start + PAGE_IMAGES]}}

    def pages(self, projection: Mapping[str, Any] | None, size: int = PAGE_IMAGES) -> Iterator[list[Document]]:
        """Raw documents. Each page is its own query, so no cursor times out under a slow consumer."""
        collection = samples(self.dataset)

        @rare_gc()
        def fetch(query: Document) -> list[Document]:
            return list(collection.find(query, projection, sort=[("_id", 1)], limit=size, batch_size=size))

        for query in self.queries():
            rest = query
            while page := fetch(rest):
                rest = {"$and": [query, {"_id": {"$gt": page[-1]["_id"]}}]}
                last = len(page) < size
                yield page
                if last:
                    break


Target: TypeAlias = str | SampleCollection | Selection
"""A dataset's name, a dataset or a view."""


def select(target: Target, tag: str | None = None) -> Selection:
    """The images of a dataset or view, grouped and patch views included, narrowed to a tag if one is given."""
    if isinstance(target, Selection):
        selection = target
    elif isinstance(target, str):
        selection = Selection(open_dataset(target))
    elif isinstance(target, SampleCollection):
        selection = _of_view(target.view())
    else:
        raise UsageError(f"Expected a dataset, a view or a dataset's name, not {type(target).__name__}.")
    if tag is None:
        return selection
    if not samples(selection.dataset).find_one({"tags": {"$eq": tag}}, {"_id": 1}):
        known = ", ".join(filter(None, samples(selection.dataset).distinct("tags"))) or "none"
        raise WildfoError(f"No image of {selection.dataset.name!r} is tagged {tag!r}. Tags: {known}.")
    return replace(selection.tagged(tag), tag=tag)


def _of_view(view: fo.DatasetView) -> Selection:
    view._root_dataset.reload()
    everything = Selection(checked(view._root_dataset))
    if view._is_dynamic_groups:
        view = view.flatten()  # Otherwise FiftyOne gives only the first image of each group.
    if view._is_generated:
        return everything.only(view.values("sample_id"))
    return everything.only(view.values("id")) if view._stages else everything
