"""Small named records that belong to a dataset as a whole, kept in `dataset.info["wildfo"]`."""

from collections.abc import Mapping
from typing import Generic, TypeVar
from urllib.parse import quote, unquote

import fiftyone as fo
from pydantic import TypeAdapter

from wildfo.records import Deployment, RunInfo
from wildfo.store.datasets import get_info, set_info

T = TypeVar("T")


class Catalog(Generic[T]):
    """One section of dataclasses by name. All sections share one 16 MB document, so nothing per image goes here."""

    def __init__(self, section: str, kind: type[T]) -> None:
        self._section = section
        self._adapter = TypeAdapter(kind)

    def read(self, dataset: fo.Dataset) -> dict[str, T]:
        """Every entry, oldest first."""
        stored = get_info(dataset, self._section)
        return {unquote(key): self._adapter.validate_json(value) for key, value in stored.items()}

    def write(self, dataset: fo.Dataset, entries: Mapping[str, T | None]) -> None:
        """Add or replace entries, all or none. None removes one."""
        set_info(dataset, {f"{self._section}.{key}": text for key, text in self._stored(entries).items()})

    def rename(self, dataset: fo.Dataset, old: str, new: str, entry: T) -> None:
        """Put an entry in another's place, keeping the order."""
        entries = {new if name == old else name: each for name, each in self.read(dataset).items()} | {new: entry}
        set_info(dataset, {self._section: self._stored(entries)})

    def _stored(self, entries: Mapping[str, T | None]) -> dict[str, str | None]:
        # MongoDB reads dots and dollars in keys as syntax. Hence escaped names, and values kept as JSON text.
        return {
            quote(name, safe="").replace(".", "%2E"): None if entry is None else self._adapter.dump_json(entry).decode()
            for name, entry in entries.items()
        }


DEPLOYMENTS = Catalog("deployments", Deployment)
RUNS = Catalog("runs", RunInfo)
