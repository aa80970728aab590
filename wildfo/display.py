"""What a step tells its user, in a form that the terminal, the App and the report can each draw."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python


@dataclass(frozen=True)
class Table:
    """Rows of plain values. Whoever draws them escapes them."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def cells(self) -> list[list[str]]:
        """The rows as text."""
        return [[cell_text(value) for value in row] for row in self.rows]

    def __str__(self) -> str:
        rows = [list(self.columns), *self.cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *lines])


Block = str | Table


class Result(ABC):
    """The outcome of a step. Subclasses are frozen dataclasses."""

    @abstractmethod
    def display(self) -> list[Block]:
        """Sentences and tables, in reading order."""

    def as_json(self) -> dict[str, Any]:
        """The result as plain JSON values: by default, its fields."""
        return dict(jsonable(self))

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.display()))


def jsonable(value: object) -> Any:
    """Dataclasses, dates, paths and arrays as plain JSON values. NaN, which JSON lacks, becomes None."""
    return _without_nan(to_jsonable_python(value, fallback=lambda array: array.tolist()))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def cell_text(value: object) -> str:
    """One value as it is shown in a table."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """'1 image', '1,200 images'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
