"""Zip and tar archives, unpacked once into wildfo's own folder, where the dataset's images then live."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path, PureWindowsPath
from typing import IO

from wildfo import files, progress
from wildfo.errors import WildfoError
from wildfo.formats.folder import MAX_DEPTH, is_litter

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

MAX_FILES = 5_000_000
MAX_GROWTH = 200
"""How many times its own size an archive may unpack to. Images hardly shrink, and annotations some twentyfold."""
ALWAYS_FINE_BYTES = 500_000_000
SPARE_BYTES = 200_000_000
"""Left free on the disk, for the database."""

Member = tuple[str, int, Callable[[], IO[bytes] | None]]


class DamagedArchive(WildfoError):
    """The file itself is at fault, not the disk or the limits."""


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def unpack(archive: Path) -> Path:
    """The folder with an archive's content, or the one file or folder that it holds."""
    name = next(archive.name[: -len(suffix)] for suffix in SUFFIXES if archive.name.lower().endswith(suffix))
    folder = files.home("archives") / _identity(archive) / (name.strip(". ") or "archive")
    with files.exclusive(f"{folder}/unpacking", f"unpacking {archive.name}", wait=True):
        if not folder.exists():
            with files.new_folder(folder) as aside:
                unpack_into(archive, aside)
    # The one folder of `survey.zip` is the survey. Further single folders are its sites and cameras.
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 else folder


def unpack_into(archive: Path, folder: Path) -> None:
    """Write an archive's plain files below a folder. Links and devices are never made, so no path can lead outside."""
    room = shutil.disk_usage(folder).free - SPARE_BYTES
    limit, total = max(archive.stat().st_size * MAX_GROWTH, ALWAYS_FINE_BYTES), 0
    try:
        for count, (name, size, opened) in enumerate(progress.track(_members(archive), f"Unpacking {archive.name}")):
            total += size
            if count >= MAX_FILES or total > limit:
                raise WildfoError(
                    f"{archive} unpacks to more than {MAX_FILES:,} files or {MAX_GROWTH} times its size. "
                    "If you trust it, unpack it yourself and import the folder."
                )
            if total > room:
                raise WildfoError(f"The disk of {folder} has no room for {archive}. Set WILDFO_HOME to a larger one.")
            if (parts := _parts(archive, name)) and not any(map(is_litter, parts)) and (content := opened()):
                folder.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
                with content, folder.joinpath(*parts).open("xb") as file:
                    shutil.copyfileobj(content, file)
    except (FileExistsError, NotADirectoryError):
        raise WildfoError(
            f"{archive} holds two entries for {name!r}. Unpack it yourself and import the folder."
        ) from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, KeyError) as error:
        raise DamagedArchive(f"{archive} is damaged, incomplete or locked by a password: {error}") from error


def _members(archive: Path) -> Iterator[Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.filename.endswith(("/", "\\")) and entry.external_attr >> 28 != 0xA:  # 0xA marks a link.
                    yield entry.filename, entry.file_size, partial(zipped.open, entry)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                # tar stores the second copy of a hard-linked image as a reference to the first.
                if member.isfile() or member.islnk():
                    size = tarred.getmember(member.linkname).size if member.islnk() else member.size
                    yield member.name, size, partial(tarred.extractfile, member)


def _parts(archive: Path, name: str) -> tuple[str, ...]:
    path = PureWindowsPath(name)  # It takes either slash.
    if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
        raise WildfoError(f"{archive} holds a path that leads outside its folder: {name!r}. Nothing was imported.")
    if len(path.parts) > MAX_DEPTH:
        raise WildfoError(f"{archive} holds a path more than {MAX_DEPTH} folders deep. Nothing was imported.")
    return path.parts


def _identity(archive: Path) -> str:
    """A zip lists every file's checksum. A tar has no such list, so it is read in full."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            digest = sha256(repr([(entry.filename, entry.CRC) for entry in zipped.infolist()]).encode())
    except zipfile.BadZipFile:
        with archive.open("rb") as file:
            digest = file_digest(file, sha256)
    return digest.hexdigest()[:16]
