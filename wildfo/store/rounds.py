"""Training exports, recorded as FiftyOne runs. Their config is the summary; their results list the training images."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import fiftyone as fo
import polars as pl
from pydantic import TypeAdapter

from wildfo.store import attached

METHOD = "wildfo_round"
ID_CHARACTERS = 24


@dataclass(frozen=True)
class Round:
    """One training export."""

    number: int
    export_id: str
    """Also in the export's `data.yaml`, and from there in each checkpoint that trained on it."""
    created: datetime
    folder: str
    tag: str | None
    classes: tuple[str, ...]
    renamed: dict[str, str]
    images: dict[str, int]
    """By split."""
    added: int
    """Selected training images that no earlier round had."""
    replayed: int
    held_out_digest: str
    """Equal for rounds with the same `val` and `test` images."""


_ADAPTER = TypeAdapter(Round)


def read(dataset: fo.Dataset) -> list[Round]:
    """Every round, oldest first."""
    rounds = [
        _ADAPTER.validate_json(dataset.get_run_info(key).config.round) for key in dataset.list_runs(method=METHOD)
    ]
    return sorted(rounds, key=lambda each: each.number)


def record(dataset: fo.Dataset, export: Round, trained_on: pl.Series) -> None:
    """Store a round with the ids of its training images."""
    # As JSON text, because class names are keys in it and MongoDB reads dots and dollars in keys as syntax.
    config = dataset.init_run(method=METHOD, round=_ADAPTER.dump_json(export).decode())
    # As one string: FiftyOne's serializer would visit a million list items one by one.
    attached.add_run(dataset, _key(export), config, train_ids=trained_on.str.join("").item())


def trained_on(dataset: fo.Dataset, rounds: Sequence[Round]) -> pl.Series:
    """The ids of the images that any of the rounds had in `train`."""
    ids = pl.Series("id", [], pl.String)
    for each in rounds:
        if results := dataset.load_run_results(_key(each), cache=False, load_view=False):
            text = results.train_ids
            ids = ids.append(pl.Series([text[at : at + ID_CHARACTERS] for at in range(0, len(text), ID_CHARACTERS)]))
            ids = ids.unique()
    return ids


def _key(export: Round) -> str:
    return f"wildfo_round_{export.number}"
