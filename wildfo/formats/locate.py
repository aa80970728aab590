"""Finding the images that an annotation file names, whichever system and folder it was written on."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wildfo.formats import folder
from wildfo.formats.source import ReadOptions
from wildfo.records import ImageRecord

MAX_PATH_CHARACTERS = 4096
NOT_MEDIA = "entries that name no image or clip"
UNLISTED = "images in the same folders that the file does not list (import the folder with --format folder)"

_IMAGE_FOLDERS = ("images", "JPEGImages", "media", "data")
_ANCHOR = re.compile(r"[A-Za-z]:/|/+")


@dataclass(frozen=True)
class Located:
    """Where each written path leads, whether or not a file is there."""

    root: str
    paths: list[str]
    found: int
    unlisted: int = 0
    """Other images in the folders where some were found."""

    def record(self, index: int) -> ImageRecord:
        return record_at(self.root, self.paths[index])


def record_at(root: str, path: str) -> ImageRecord:
    """The record for a path with forward slashes. One that leaves the root gets its own folder as its root."""
    if path.startswith("../") or _ANCHOR.match(path):
        outside = Path(os.path.normpath(Path(root, path)))
        return ImageRecord(str(outside), str(outside.parent), outside.name)
    return ImageRecord(root.rstrip(os.sep) + os.sep + path.replace("/", os.sep), root, path)


def slashed(path: str) -> str:
    """A path from any system, with forward slashes."""
    path = path.strip().replace("\\", "/").removeprefix("file://")
    return posixpath.normpath(path) if "./" in path or "//" in path else path


def names_media(path: str | None) -> bool:
    """Whether a path could be an image's. Nothing else is ever opened on an annotation's word."""
    return bool(path and len(path) < MAX_PATH_CHARACTERS and _is_plain(path) and folder.is_media(path.rstrip()))


def _is_plain(path: str) -> bool:
    shallow = path.count("/") + path.count("\\") <= folder.MAX_DEPTH
    return shallow and (path.isprintable() or not re.search("[\0\ud800-\udfff]", path))


def locate(written: Sequence[str], beside: Path, options: ReadOptions, also: Iterable[Path] = ()) -> Located:
    """Find the one folder from which most of the paths lead to a file.

    Only folders that all paths share are ever dropped from them, since cameras reuse file names: a missing
    `north/IMG_0001.JPG` must not be taken for another camera's.

    Args:
        beside: the folder of the annotation file.
        also: folders where the format keeps its images.
    """
    paths = list(map(slashed, written))
    groups: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(paths):
        groups[path[: path.rfind("/") + 1]].append(index)
    shared = os.path.commonprefix(list(groups))  # noqa: RUF071
    shared = shared[: shared.rfind("/") + 1]
    anchor = match.end() if (match := _ANCHOR.match(shared)) else 0
    cuts = [anchor, *(at + 1 for at in range(anchor, len(shared)) if shared[at] == "/")]
    if options.media_root:
        root = Path(os.path.abspath(options.media_root))  # noqa: PTH100
        rules = [(root, cut) for cut in cuts]
        fallback = (root, len(shared) if anchor else 0)
    else:
        near = [beside, *also, *(top / name for top in (beside, beside.parent) for name in _IMAGE_FOLDERS)]
        rules = [(root, cut) for cut in cuts for root in (*near, beside.parent)]
        if Path(shared).is_absolute() or shared.startswith("../"):
            rules.insert(0, (Path(os.path.normpath(beside / shared)), len(shared)))
        fallback = rules[0]

    listings = _Listings()
    (root, cut), found = fallback, dict[int, str]()
    for rule in rules:
        if len(found) < len(paths) and len(more := _follow(*rule, paths, groups, listings)) > len(found):
            (root, cut), found = rule, more
    located = Located(str(root), [found.get(index) or path[cut:] for index, path in enumerate(paths)], len(found))
    if options.media_root and not found:
        return _search(located, paths)
    used = set(found.values())
    folders = [set(listings[root / above].values()) for above in {path.rpartition("/")[0] for path in used}]
    images = sum(folder.is_media(name) and not folder.is_litter(name) for names in folders for name in names)
    return replace(located, unlisted=max(images - len(used), 0))


class _Listings(dict[Path, dict[str, str]]):
    """Each folder's names, also under the spelling that Windows and macOS take for the same."""

    def __missing__(self, path: Path) -> dict[str, str]:
        try:
            names = os.listdir(path)  # noqa: PTH208
        except OSError:
            return {}
        self[path] = {_folded(name): name for name in names} | {name: name for name in names}
        return self[path]


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _follow(
    root: Path, cut: int, paths: list[str], groups: dict[str, list[int]], listings: _Listings
) -> dict[int, str]:
    """The paths that lead to a file, as the disk spells them."""
    found = {}
    for written, members in groups.items() if root.is_dir() else ():
        start = written[cut:]
        if start.startswith("../") or _ANCHOR.match(start):
            names = listings[root / start]
        else:
            names, parts, start = listings[root], start.split("/")[:-1], ""
            for part in parts:
                if not (real := names.get(part) or names.get(_folded(part))):
                    names = {}
                    break
                start += f"{real}/"
                names = listings[root / start]
        for index in members if names else ():
            name = paths[index][len(written) :]
            if real := names.get(name) or names.get(_folded(name)):
                found[index] = start + real
    return found


def _search(absent: Located, paths: list[str]) -> Located:
    """For files that give too little of each path: the one image anywhere below the root whose path ends so."""
    depths = {path.count("/") + 1 for path in paths}
    endings: dict[str, str | None] = {}
    for record in folder.read(Path(absent.root)).images:
        parts = _folded(record.relative_path or "").split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths}:
            endings[ending] = None if ending in endings else record.relative_path
    matches = [endings.get(_folded(path)) for path in paths]
    uses = Counter(dict(zip(paths, matches, strict=True)).values())
    matches = [match if uses[match] == 1 else None for match in matches]
    actual = [match or path for match, path in zip(matches, absent.paths, strict=True)]
    return Located(absent.root, actual, len(matches) - matches.count(None))
