"""Finding the images that an annotation file names, whichever system and folder it was written on."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wildfo.formats import folder
from wildfo.formats.source import ReadOptions
from wildfo.records import ImageRecord

MAX_PATH_CHARACTERS = 4096
NOT_MEDIA = "entries that name no image or clip"

_IMAGE_FOLDERS = ("images", "JPEGImages", "media", "data")
_ANCHOR = re.compile(r"[A-Za-z]:/|/+")


@dataclass(frozen=True)
class Located:
    """Where each written path leads, whether or not a file is there."""

    root: str
    paths: list[str]
    found: int

    def record(self, index: int) -> ImageRecord:
        path = self.paths[index]
        if path.startswith("../") or _ANCHOR.match(path):
            outside = Path(os.path.normpath(Path(self.root, path)))
            return ImageRecord(str(outside), str(outside.parent), outside.name)
        return ImageRecord(self.root.rstrip(os.sep) + os.sep + path.replace("/", os.sep), self.root, path)


def slashed(path: str) -> str:
    """A path from any system, with forward slashes."""
    path = path.strip().replace("\\", "/").removeprefix("file://")
    return posixpath.normpath(path) if "./" in path or "//" in path else path


def names_media(path: str | None) -> bool:
    """Whether a path could be an image's. Nothing else is ever opened on an annotation's word."""
    return bool(path and len(path) < MAX_PATH_CHARACTERS and _is_text(path) and folder.is_media(path.rstrip()))


def _is_text(path: str) -> bool:
    return path.isprintable() or not re.search("[\0\ud800-\udfff]", path)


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
    best = Located(str(fallback[0]), [path[fallback[1] :] for path in paths], 0)
    for root, cut in rules:
        if best.found < len(paths) and root.is_dir():
            best = max(best, _follow(root, cut, paths, groups, listings), key=lambda each: each.found)
    if options.media_root and not best.found:
        return _search(best, paths)
    return best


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


def _follow(root: Path, cut: int, paths: list[str], groups: dict[str, list[int]], listings: _Listings) -> Located:
    actual, found = [""] * len(paths), 0
    for written, members in groups.items():
        here, start = root, written[cut:]
        if start.startswith("../") or _ANCHOR.match(start):
            here = root / start
        else:
            parts = []
            for part in start.split("/")[:-1]:
                parts.append(listings[here].get(part) or listings[here].get(_folded(part), part))
                here /= parts[-1]
            start = "".join(f"{part}/" for part in parts)
        names = listings[here]
        for index in members:
            name = paths[index][len(written) :]
            if names and (real := names.get(name) or names.get(_folded(name))):
                name, found = real, found + 1
            actual[index] = start + name
    return Located(str(root), actual, found)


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
