"""Which known file a path means, when it was written on another machine: by how the two paths end."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_PLAIN_FOLDERS = re.compile(r"((images?|jpegimages|media|photos)/)*")


class Tail(NamedTuple):
    """A path in a form that is the same on every system."""

    text: str
    depth: int
    """How many of its last parts tell the file from the others of its source."""

    @property
    def folder(self) -> str:
        return self.text.rpartition("/")[0]

    def part(self, level: int) -> str | None:
        """The file's name at level 0, its folder's at 1, and so on."""
        parts = self.text.rsplit("/", level + 1)
        return parts[-1 - level] if level < len(parts) else None


def tail(path: str, relative_path: str | None = None) -> Tail:
    """Of a path, which counts from where `relative_path` starts if that is given."""
    text = _plain(path)
    relative = _plain(relative_path) if relative_path else text
    return Tail(text, _PLAIN_FOLDERS.sub("", relative, count=1).count("/") + 1)


def _plain(path: str) -> str:
    # Windows ignores case, and macOS takes accents apart.
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


AMBIGUOUS, UNKNOWN = -1, -2


def match(foreign: Sequence[Tail], known: Sequence[Tail]) -> list[int]:
    """For each foreign path the index of the known file that it means, or `AMBIGUOUS` or `UNKNOWN`.

    Cameras reuse names, so `camB/IMG_0001.JPG` must never land on `camA/IMG_0001.JPG`. The ends have to agree over the
    whole depth of one of the two, and a known folder takes only the paths that agree with it furthest.
    """
    found, levels = [UNKNOWN] * len(foreign), [0] * len(foreign)
    work: list[tuple[int, Iterable[int], Iterable[int]]] = [(0, range(len(foreign)), range(len(known)))]
    while work:
        level, asking, candidates = work.pop()
        groups = _by_part(known, candidates, level)
        for part, group in _by_part(foreign, asking, level).items():
            if part is None or not (agreeing := groups.get(part)):
                continue
            shallow = [each for each in agreeing if known[each].depth <= level + 1]
            for index in group:
                if fitting := agreeing if foreign[index].depth <= level + 1 else shallow:
                    found[index], levels[index] = fitting[0] if len(fitting) == 1 else AMBIGUOUS, level
                else:
                    found[index] = UNKNOWN  # It agrees further with a file that it does not fit.
            work.append((level + 1, group, agreeing))
    furthest: dict[str, int] = defaultdict(int)
    for index, level in zip(found, levels, strict=True):
        if index >= 0:
            furthest[known[index].folder] = max(furthest[known[index].folder], level)
    found = [
        UNKNOWN if index >= 0 and level < furthest[known[index].folder] else index
        for index, level in zip(found, levels, strict=True)
    ]
    claims = Counter(index for index, _ in {(index, path.text) for index, path in zip(found, foreign, strict=True)})
    return [AMBIGUOUS if index >= 0 and claims[index] > 1 else index for index in found]


def _by_part(paths: Sequence[Tail], indices: Iterable[int], level: int) -> dict[str | None, list[int]]:
    groups = defaultdict(list)
    for index in indices:
        groups[paths[index].part(level)].append(index)
    return groups
