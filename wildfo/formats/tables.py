"""CSV files: read as spreadsheets and people save them, written so that no spreadsheet runs a cell."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from wildfo.errors import UsageError, WildfoError
from wildfo.formats import values
from wildfo.formats.source import ReadOptions
from wildfo.records import Location

T = TypeVar("T")
Roles = Mapping[str, Sequence[str]]
"""For each thing that a reader wants from a table, the headers that it may have, best first."""

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_LINE_CHARACTERS = 1_000_000

_MISSING = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "-"))
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_SHEET_ERRORS = frozenset(("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"))


class Row(dict[str, Any]):
    """Text by role. An empty cell, or a column that the table lacks, gives None."""

    __slots__ = ("line",)
    line: int

    def __missing__(self, role: str) -> None:
        return None


@dataclass(frozen=True)
class Sheet:
    """A table whose header has been found. Its rows can be read any number of times."""

    path: Path
    options: ReadOptions
    separator: str
    header_line: int
    header: list[str]
    columns: dict[str, int]
    """The position of each role that the table has."""
    dates: Sequence[str] = ()
    """The roles that hold dates. Together they settle whether the day comes first."""

    def rows(self) -> Iterator[Row]:
        width, columns = len(self.header), list(self.columns.items())
        with _lines(self.path, self.options) as lines:
            reader = _reader(islice(lines, self.header_line, None), self.separator, strict=True)
            line = self.header_line + 1
            try:
                for cells in reader:
                    if len(cells) != width:
                        cells = self._fitted(cells, line)
                    row = Row({role: text for role, at in columns if cells[at] and (text := _restored(cells[at]))})
                    row.line, line = line, self.header_line + reader.line_num + 1
                    if not _SHEET_ERRORS.isdisjoint(row.values()):
                        role = next(role for role in row if row[role] in _SHEET_ERRORS)
                        raise self.error(row, role, "is a spreadsheet's error, not a value")
                    # Files that were joined repeat their header.
                    if row and not all(cells[at].strip(" \ufeff") == self.header[at] for _, at in columns):
                        yield row
            except csv.Error as error:
                raise WildfoError(f"{self.path}, line {line}: {error}. Is a quotation mark not closed?") from None

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        if len(cells) == 1 and cells[0].startswith("#"):
            cells = []
        if any(map(str.strip, cells[len(self.header) :])):
            raise WildfoError(
                f"{self.path}, line {line} has {len(cells)} values under {len(self.header)} headers. "
                f"Put quotation marks around a value that holds {self.separator!r}."
            )
        return cells + [""] * (len(self.header) - len(cells))

    def value(self, row: Row, role: str, parse: Callable[[str], T]) -> T | None:
        """A cell through one of the parsers of `values`."""
        try:
            return None if row[role] is None else parse(row[role])
        except ValueError as error:
            raise self.error(row, role, str(error)) from None

    def number(self, row: Row, role: str) -> float | None:
        return self.value(row, role, values.parse_number)

    def time(self, row: Row, role: str) -> datetime | None:
        """With a zone if the cell has one."""
        text = row[role]
        # The pass that settles the order is only made for a table that needs it.
        order = self._day_first(role) if text and not text[:4].isdigit() else None
        return self.value(row, role, lambda text: values.parse_time(text, order))

    def location(self, row: Row) -> Location | None:
        """From the roles `latitude` and `longitude`. 0, 0 is how forms say that there is none."""
        latitude = self.value(row, "latitude", partial(values.parse_coordinate, sides="NS"))
        longitude = self.value(row, "longitude", values.parse_coordinate)
        if latitude is None or longitude is None:
            if latitude is not None or longitude is not None:
                given, absent = ("longitude", "latitude") if latitude is None else ("latitude", "longitude")
                raise self.error(row, given, f"comes without a {absent}")
            return None
        return Location(latitude, longitude) if latitude or longitude else None

    def required(self, row: Row, role: str) -> str:
        """A cell that may not be empty."""
        if row[role] is None:
            raise self.error(row, role, "is empty")
        return str(row[role])

    def error(self, row: Row, role: str, why: str) -> WildfoError:
        """The error to raise about a cell. `why` continues the sentence that its value begins."""
        cell = "the cell" if row[role] is None else repr(row[role][:80])
        column = self.header[self.columns[role]] if role in self.columns else role
        return WildfoError(f"{self.path}, line {row.line}, column {column!r}: {cell} {why}.")

    @cached_property
    def _orders(self) -> dict[tuple[str, ...], bool | None]:
        return {}

    def _day_first(self, role: str) -> bool | None:
        if self.options.day_first is not None:
            return self.options.day_first
        roles = tuple(self.dates) if role in self.dates else (role,)
        if roles not in self._orders:
            try:
                self._orders[roles] = values.date_order(row[each] for row in self.rows() for each in roles)
            except ValueError as error:
                raise WildfoError(f"{self.path}: {error}.") from None
        return self._orders[roles]


def read_table(
    path: Path,
    roles: Roles,
    required: Sequence[str] = (),
    options: ReadOptions | None = None,
    *,
    dates: Sequence[str] = (),
) -> Sheet:
    """Find a table's separator and header. Letter case, spaces, punctuation and a unit in brackets do not matter."""
    path, options = Path(path), options or ReadOptions()
    if path.suffix.lower() in WORKBOOKS:
        raise WildfoError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8', and use that file.")
    chosen = {role: (header,) if header else () for role, header in options.columns.items() if role in roles}
    taken = {header_key(header) for headers in chosen.values() for header in headers}
    keys = {role: [key for key in map(header_key, (role, *roles[role])) if key not in taken] for role in roles}
    keys |= {role: list(map(header_key, headers)) for role, headers in chosen.items()}
    with _lines(path, options) as lines:
        top = list(islice(lines, MAX_TITLE_LINES))
    if not any(map(str.strip, top)):
        raise WildfoError(f"{path} is empty.")
    sheets = []
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            if len(line) < csv.field_size_limit() and line.strip():
                header = [cell.strip() for cell in next(_reader([line], separator))]
                sheets.append(Sheet(path, options, separator, number, header, _positions(header, keys), dates))
    if not sheets:
        raise WildfoError(f"{path} is not a table: its first lines are too long for a header.")
    sheet = max(sheets, key=lambda each: (len(each.columns), 0 if each.columns else len(each.header)))
    for role in (*required, *chosen):
        if role not in sheet.columns and keys[role]:
            raise (UsageError if role in chosen else WildfoError)(
                f"{path} has no column for {role!r}. Name it with --column {role}=HEADER. "
                f"Its columns: {', '.join(filter(None, sheet.header))[:600]}."
            )
    for at in sheet.columns.values():
        if [cell.casefold() for cell in sheet.header].count(sheet.header[at].casefold()) > 1:
            raise WildfoError(f"{path} has two columns named {sheet.header[at]!r}. Rename or remove one.")
    return sheet


def header_key(header: str) -> str:
    """What the spellings of one header share."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def _positions(header: list[str], keys: Mapping[str, Sequence[str]]) -> dict[str, int]:
    found = {header_key(re.sub(r"[(\[].{0,40}[)\]]$", "", cell)): at for at, cell in reversed(list(enumerate(header)))}
    found |= {header_key(cell): at for at, cell in enumerate(header)}
    return {role: found[key] for role, wanted in keys.items() for key in reversed(wanted) if key in found}


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@contextmanager
def _lines(path: Path, options: ReadOptions) -> Iterator[Iterator[str]]:
    def checked(line: str) -> str:
        if len(line) >= MAX_LINE_CHARACTERS:
            raise WildfoError(f"{path} is not a table: a line has over {MAX_LINE_CHARACTERS:,} characters.")
        if "\0" in line:
            raise UnicodeError
        return line.rstrip(" \n") + "\n"

    try:
        with path.open(encoding=options.encoding) as file:
            yield map(checked, iter(partial(file.readline, MAX_LINE_CHARACTERS), ""))
    except UnicodeError:
        raise WildfoError(
            f"{path} is not {options.encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or pass "
            "--encoding cp1252 for Excel's plain CSV in western Europe and the Americas, utf-16 for 'Unicode Text'."
        ) from None


@lru_cache(1024)  # Most cells repeat one above them.
def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'").strip()
    return bare.startswith(_FORMULA_STARTS) or (bool(bare) and bare in _MISSING)


def _restored(cell: str) -> str | None:
    if (text := cell.strip()) in _MISSING:
        return None
    if text[0] == "'" and _needs_guard(text):
        return text[1:]
    # ="007" is how other programs keep Excel from dropping zeros.
    return text[2:-1] if text[0] == "=" and text[1:2] == '"' == text[-1] and len(text) > 3 else text


def cell(value: object) -> object:
    """A value as it is written. Text that a spreadsheet would run, or a reader take for missing, gets an apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if _needs_guard(value) else value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return None if value != value else value


@contextmanager
def table_writer(
    path: Path, columns: Sequence[str], *, mark: bool = True
) -> Iterator[Callable[[Iterable[object]], None]]:
    """Yield a function that writes a row. Without the byte-order `mark`, Excel shows Taï as TaÃ¯."""
    with Path(path).open("w", encoding="utf-8-sig" if mark else "utf-8", errors="replace", newline="") as file:
        plain = csv.writer(file)
        # Where Excel splits at semicolons, the text after one would start a cell of its own.
        quoted = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)

        def write(row: Iterable[object]) -> None:
            cells = [None if value is None else cell(value) for value in row]
            text = "".join([value for value in filter(None, cells) if isinstance(value, str)])
            (quoted if ";" in text or "\t" in text else plain).writerow(cells)

        write(columns)
        yield write


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]], *, mark: bool = True) -> None:
    """Write a CSV file that `read_table` gives back unchanged. None and NaN are empty cells."""
    with table_writer(path, columns, mark=mark) as write:
        for row in rows:
            write(row)
