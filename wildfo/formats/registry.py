"""Which format a file or folder has, and its reader."""

from importlib import import_module
from pathlib import Path

from wildfo.errors import UsageError
from wildfo.formats.source import ReadOptions, Source

READABLE = (
    *("yolo", "voc", "coco", "camtrap-dp", "wildlife-insights"),
    *("megadetector", "speciesnet", "csv", "deployments"),
)
WRITABLE = ("coco", "voc", "megadetector", "camtrap-dp", "csv")
"""Besides the YOLO training export."""


def recognise(path: Path) -> str | None:
    """The format of a file or folder. None: plain media."""
    return None


def read(path: Path, format: str, options: ReadOptions | None = None) -> Source:
    """Open a file or folder in one of the `READABLE` formats."""
    if format not in READABLE:
        raise UsageError(f"wildfo cannot read {format!r}. Formats: {', '.join(READABLE)}.")
    source: Source = import_module(f"wildfo.formats.{format.replace('-', '_')}").read(path, options or ReadOptions())
    return source
