"""A card or a tree of folders: which files are media, and what the folders' names say about them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wildfo import progress
from wildfo.errors import UsageError
from wildfo.formats.source import Source
from wildfo.labels import is_blank
from wildfo.records import ImageRecord, Origin, Species

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    *(".mp4", ".avi", ".mov", ".asf", ".wmv", ".mkv", ".m4v"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".webm", ".flv", ".3gp", ".tlv"),
)
MAX_DEPTH = 64
"""Of folders inside one another."""

_LITTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"),
    *("system volume information", "$recycle.bin", "recycler", "lost+found", "lost.dir"),
}
_NUMBERED = re.compile(r"[1-9]\d\d([A-Z_][A-Z0-9_]{4})")
_MAKERS = {"RECNX", "EK113", "_BTCF", "MEDIA", "DSCIM", "CUDDY", "MFCAM", "STLTH", "_WSCT", "SYCAM", "CANON", "GOPRO"}
_ROLES = {"site": "site", "station": "site", "deployment": "deployment", "camera": "deployment", "species": "species"}


def is_litter(name: str) -> bool:
    """Whether a file or folder is one that an operating system leaves on a card."""
    return name.startswith(".") or name.lower() in _LITTER


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def is_media(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES)


def read(path: Path) -> Source:
    """Every image and clip below a folder, in the order of their names, or a single one."""
    source = Source("folder")
    root = str(path if path.is_dir() else path.parent)
    names = (
        list(progress.track(_walk(path, "", source.left_out, ()), "Listing files")) if path.is_dir() else [path.name]
    )
    start = root.rstrip(os.sep) + os.sep
    source.images = (ImageRecord(start + name.replace("/", os.sep), root, name) for name in names)
    source.total = len(names)
    return source


def _walk(folder: Path, prefix: str, left_out: Counter[str], above: tuple[Path, ...]) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        left_out["links to a folder above them"] += 1
        return
    if len(above) > MAX_DEPTH:
        raise UsageError(f"{folder} lies more than {MAX_DEPTH} folders deep. Import a folder closer to the images.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        if not above:
            raise
        left_out[f"folders that could not be opened ({error.strerror})"] += 1
        return
    for entry in entries:
        name = entry.name
        if is_litter(name):
            left_out["hidden and system files or folders"] += 1
        elif not name.isascii() and re.search("[\ud800-\udfff]", name):
            left_out["files or folders whose names are not valid Unicode (rename them)"] += 1
        elif entry.is_dir():
            yield from _walk(folder / name, f"{prefix}{name}/", left_out, (*above, real))
        elif is_media(name):
            yield prefix + name
        elif name.lower().endswith((".json", ".csv", ".xml", ".yaml", ".zip")):
            left_out[
                f"{Path(name).suffix.lower()} files (import one by its own path if it holds labels or images)"
            ] += 1
        else:
            left_out[f"files that are neither images nor clips ({Path(name).suffix.lower() or 'no extension'})"] += 1


def below_root(record: ImageRecord) -> str:
    """The path of a record's file, or of its clip, below the source's folder. A results file may have it otherwise."""
    path, start = record.clip or record.filepath, (record.source_root or "").rstrip(os.sep) + os.sep
    return path[len(start) :].replace(os.sep, "/") if path.startswith(start) else record.relative_path or ""


def camera_folders(root: str, relative_folder: str) -> tuple[str, tuple[str, ...]]:
    """The source's own name, and the folders below it, without those that a camera makes (DCIM, 100RECNX)."""
    top = Path(root)
    while _made_by_camera(top):
        top = top.parent
    folder, names = Path(root), []
    for name in filter(None, relative_folder.split("/")):
        folder /= name
        if not _made_by_camera(folder):
            names.append(name)
    # A card on Windows is a bare drive.
    return top.name or top.drive.strip(":\\/") or "card", tuple(names)


def _made_by_camera(folder: Path) -> bool:
    name = folder.name.upper()
    if name == "DCIM" or (folder.parent.name.upper() == "DCIM" and re.match(r"\d{3}|(PHOTO|VIDEO|MOVIE)$", name)):
        return True
    if not (numbered := _NUMBERED.fullmatch(name)):
        return False
    # A site may be called 101NORTH. A camera starts counting at 100.
    return numbered[1] in _MAKERS or folder.with_name(f"100{folder.name[3:]}").is_dir()


@dataclass(frozen=True)
class Layout:
    """What each level of folders below the source stands for, as in `site/species`."""

    roles: tuple[str | None, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        words = [word.strip().lower() for word in re.split(r"[/\\]", text.strip().strip("/\\"))]
        roles = [_ROLES.get(word) for word in words if word not in ("*", "_")]
        if not roles or None in roles or len(set(roles)) < len(roles):
            raise UsageError(
                f"{text!r} is not a layout. Name each level of folders once, as site, deployment, species or _ "
                "(ignored), with slashes between: site/species, _/site/deployment."
            )
        return cls(tuple(map(_ROLES.get, words)))

    def apply(self, record: ImageRecord, source_name: str, folders: tuple[str, ...]) -> bool:
        """Give a record what its folders say. False if it lies in fewer folders than the layout has."""
        named = dict(zip(self.roles, folders, strict=False))
        if "site" in named or "deployment" in named:
            record.site = named.get("site") or named["deployment"]
            record.deployment = "/".join(named[role] for role in ("site", "deployment") if role in named)
        elif not record.site:
            record.site = record.deployment = source_name
        if (label := named.get("species")) and record.boxes is None and record.species is None:
            if is_blank(label):
                record.boxes, record.origin = [], Origin.IMPORTED
            else:
                record.species = [Species(label, origin=Origin.IMPORTED)]
        return len(folders) >= len(self.roles)
