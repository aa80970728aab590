"""JSON files: read into checked dataclasses, and written a list item at a time."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, FailFast, Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from wildfo import progress
from wildfo.errors import WildfoError
from wildfo.formats.labelling import clean
from wildfo.memory import rare_gc

T = TypeVar("T")

MAX_JSON_BYTES = 2_000_000_000
"""Reading takes about six times a file's size in memory. A million images are about 400 MB."""
GLIMPSE_BYTES = 100_000

LENIENT = ConfigDict(coerce_numbers_to_str=True)
"""Ids are numbers in one file and text in the next."""
Items = Annotated[list[T], FailFast()]
Id = Annotated[str, BeforeValidator(lambda value: int(value) if type(value) is float and value.is_integer() else value)]
"""pandas writes 38 as 38.0 once a column has a gap."""
Name = Annotated[str, AfterValidator(clean), Field(min_length=1)]
Confidence = Annotated[float, Field(ge=-1, le=1)]


@rare_gc()
def read_json(path: Path, kind: type[T], what: str, entries: Mapping[str, type] | None = None) -> T:
    """A file as a dataclass, or an error that says which entry does not fit.

    Args:
        entries: the dataclasses of the long lists, by a key that only they have. They are made as the file is parsed,
            since a million images as dicts would take gigabytes.
    """
    makers = [(key, _adapter(entry).validator.validate_python) for key, entry in (entries or {}).items()]

    def compact(entry: dict[str, Any]) -> Any:
        for key, make in makers:
            if key in entry:
                try:
                    return make(entry)
                except ValidationError:
                    makers.clear()  # The check of the whole file will say where it is.
        return entry

    if path.stat().st_size > MAX_JSON_BYTES:
        raise WildfoError(f"{path} is larger than {MAX_JSON_BYTES // 10**9} GB. Split it, by site for instance.")
    progress.report(f"Reading {path.name}")
    try:
        return _adapter(kind).validate_python(json.loads(path.read_bytes(), object_hook=compact))  # type: ignore[no-any-return, arg-type]
    except ValidationError as failure:
        error = failure.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
        value = "" if error["type"] == "missing" else f", not {str(error['input'])[:60]}"
        message = "Input should be an object" if error["type"] == "dataclass_type" else error["msg"]
        raise WildfoError(f"{path} is not {what}: {place or 'its content'}: {message}{value}.") from None
    except RecursionError:
        raise WildfoError(f"{path} is nested too deeply to be {what}.") from None
    except UnicodeError:
        raise WildfoError(f"{path} is not UTF-8 text, as JSON must be. Save it as UTF-8.") from None
    except ValueError as error:
        raise WildfoError(f"{path} is not valid JSON, or is cut short: {error}.") from None


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def glimpsed_keys(path: Path) -> set[str]:
    """The keys near a JSON file's two ends, which tell its format without the cost of reading it."""
    with path.open("rb") as file:
        ends = file.read(GLIMPSE_BYTES)
        file.seek(max(path.stat().st_size - GLIMPSE_BYTES, len(ends)))
        ends += file.read()
    return {key.decode() for key in re.findall(rb'"(\w{1,40})"\s{0,9}:', ends.replace(b"\0", b""))}


@contextmanager
def json_writer(path: Path, lists: tuple[str, ...], rest: Callable[[], Mapping[str, object]]) -> Iterator[Any]:
    """Yield one function per list, which adds an item to it. `rest` gives the other keys, once all are added."""
    spools = [path.with_name(f".{path.name}.{name}") for name in lists]
    files = [spool.open("w+b") for spool in spools]

    def adder(file: Any) -> Callable[[object], None]:
        return lambda item: file.write(b",\n" + _encoded(item))

    try:
        yield [adder(file) for file in files]
        with path.open("wb") as out:
            out.write(_encoded(rest())[:-1])
            for name, file in zip(lists, files, strict=True):
                out.write(f',\n"{name}":['.encode())
                file.seek(1)  # Past the first item's comma.
                shutil.copyfileobj(file, out)
                out.write(b"\n]")
            out.write(b"}\n")
    finally:
        for file, spool in zip(files, spools, strict=True):
            file.close()
            spool.unlink()


def _encoded(item: object) -> bytes:
    # pycocotools and MegaDetector open files in the system's encoding, which on Windows is not UTF-8.
    return to_json(item, ensure_ascii=True, inf_nan_mode="null")
