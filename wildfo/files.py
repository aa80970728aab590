"""Where wildfo keeps its own files, and how it writes any file so that a half-written one never passes as whole."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from wildfo import progress
from wildfo.errors import WildfoError

FULL_BYTES = 300_000_000
"""With less room, a model or a database journal may not fit."""


def home(*parts: str) -> Path:
    """A folder for what datasets depend on: video frames, unpacked archives, weights, mongod."""
    return _made(Path(os.environ.get("WILDFO_HOME") or platformdirs.user_data_dir("wildfo", appauthor=False), *parts))


def cache(*parts: str) -> Path:
    """A folder for what can be deleted at any time: converted models, locks."""
    return _made(Path(os.environ.get("WILDFO_CACHE") or platformdirs.user_cache_dir("wildfo", appauthor=False), *parts))


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()


def bundled(name: str) -> Path:
    """`fiftyone.yml`, `plugins` or `datasets`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parent
    return (package.parent if (package.parent / "fiftyone.yml").exists() else package) / name


@contextmanager
def exclusive(key: str, activity: str, *, wait: bool = False) -> Iterator[None]:
    """Keep other threads and processes of this user out of a job. The lock goes with its process, even on a kill."""
    lock = FileLock(cache("locks") / sha256(os.fsencode(key)).hexdigest()[:32])
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise WildfoError(f"Another wildfo job is already {activity}. Try again when it has ended.") from None
        progress.report(f"Waiting for another job that is {activity}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say so if the block fails because the disk is full. The system's own error names no file."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # OpenVINO and torch give no cause, and OpenVINO has already removed what it wrote.
        if not (error.errno in (errno.ENOSPC, errno.EDQUOT) if isinstance(error, OSError) else is_full(path.parent)):
            raise
        shown = re.sub(r"(?<=[/\\])\.([^/\\]+)\.partial", r"\1", str(path))  # It may be a part of a new folder.
        raise WildfoError(f"The disk is full, so {shown} could not be written. Make room, and try again.") from error


def is_full(folder: Path) -> bool:
    return folder.exists() and (usage := shutil.disk_usage(folder)).free < min(FULL_BYTES, usage.total)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` when the block ends well."""
    with _aside(path) as aside:
        yield aside / path.name
        (aside / path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes `path`, which must be absent or empty, when the block ends well."""
    path = path.resolve()
    if os.path.ismount(path):  # The folder would fill on the disk above, and could not be renamed into place.
        raise WildfoError(f"{path} is the top of a drive. Name a new folder inside it.")
    with _aside(path) as aside:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise WildfoError(f"{path} already exists and is not an empty folder. Choose a new folder.")
        yield aside
        if path.exists():
            path.rmdir()
        aside.rename(path)


@contextmanager
def _aside(path: Path) -> Iterator[Path]:
    aside = path.absolute().with_name(f".{path.name}.partial")
    with exclusive(str(aside), f"writing {path}"):
        shutil.rmtree(aside, ignore_errors=True)  # What a killed run left.
        try:
            with writing(path.absolute()):
                aside.mkdir(parents=True)
                yield aside
        finally:
            shutil.rmtree(aside, ignore_errors=True)
