"""Mending what happens to cards and drives: a wrong clock, and media that has moved."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from wildfo import progress, store
from wildfo.display import Block, Result, Table, counted
from wildfo.errors import UsageError, WildfoError
from wildfo.formats.source import Source
from wildfo.media.frames import clip_fingerprint
from wildfo.media.headers import read_fingerprint, read_header
from wildfo.records import ImageRecord
from wildfo.store import documents, imports
from wildfo.survey.clocks import parse_shift, shift_text, typed_time
from wildfo.workflows.deployments import Deployments, find_deployment, one_deployment
from wildfo.workflows.merging import upright_truth
from wildfo.workflows.settling import ACTIVITY, camera_times, settle

MAX_SHIFT = timedelta(days=366 * 200)


@dataclass(frozen=True)
class ClockCorrection(Result):
    dataset: str
    deployment: str
    shift: timedelta
    """From the camera's own clock."""
    images: int
    record: Deployments

    def display(self) -> list[Block]:
        state = f"the camera's {shift_text(self.shift)}" if self.shift else "the camera's own again"
        return [
            f"The times of {counted(self.images, 'image')} of {self.deployment} are {state}.",
            *self.record.display(),
        ]


def correct_clock(
    dataset: store.Target,
    deployment: str,
    *,
    shift: timedelta | str | None = None,
    first_photo: datetime | str | None = None,
    undo: bool = False,
) -> ClockCorrection:
    """Correct a deployment's times, and those of its later cards. Give one of the three options.

    A correction always counts from the camera's own clock, so repeating it changes nothing.

    Args:
        shift: what to add to the camera's clock, such as `+1h` or `-2d 30m`.
        first_photo: when the deployment's first photo was really taken.
        undo: go back to the camera's own times.
    """
    if (shift is not None) + (first_photo is not None) + undo != 1:
        raise UsageError("Give either a shift, or the real time of the first photo, or undo.")
    target = store.select(dataset).dataset
    with store.exclusive(target.name, ACTIVITY):
        known = find_deployment(target, deployment)
        images = store.read(imports.of_deployments(target, [known.name]), ("captured_at", imports.CLOCK_SHIFT)).table
        times = camera_times(images).drop_nulls().sort()
        if times.is_empty() and not undo:
            raise WildfoError(f"No image of {known.name!r} has a time to correct.")
        if first_photo is not None:
            real = typed_time(first_photo)
            if not isinstance(real, datetime):
                raise UsageError("Give the first photo's time of day too, as in '2024-03-01 14:30'.")
            shift = real - times[0]
        amount = (
            parse_shift(shift)
            if isinstance(shift, str)
            else timedelta(seconds=round((shift or timedelta()).total_seconds()))
        )
        if abs(amount) > MAX_SHIFT:
            raise UsageError(f"No camera's clock is wrong by {shift_text(amount)}. Check the year.")
        store.DEPLOYMENTS.write(target, {known.name: replace(known, clock_correction=amount)})
        settle(target)
    return ClockCorrection(target.name, known.name, amount, len(times), one_deployment(target, known.name))


@dataclass(frozen=True)
class Relocation(Result):
    dataset: str
    root: str
    moved: int
    in_place: int
    """Images that were not found below the new folder, or were there already, and whose files are where they were."""
    lost: int
    examples: tuple[str, ...]
    """Some of the lost files."""

    def display(self) -> list[Block]:
        summary = f"Pointed {counted(self.moved, 'image')} of {self.dataset} at {self.root}."
        summary += f" {self.in_place:,} needed no change." if self.in_place else ""
        title = f"{counted(self.lost, 'image')} at neither place, such as"
        return [summary, *([Table(title, ("file",), [(path,) for path in self.examples])] if self.lost else [])]


def relocate(
    dataset: store.Target, new_root: str | os.PathLike[str], *, old_root: str | os.PathLike[str] | None = None
) -> Relocation:
    """Point images and clips at the place their drive or folder has moved to. Each file is checked by its fingerprint.

    Args:
        new_root: the folder that was imported, or any folder above it, at its new place.
        old_root: what `new_root` was called before. Needed only when the folder lies below the one that was imported.
    """
    selection, root = store.select(dataset), Path(new_root).expanduser().absolute()
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder.")
    if old_root is not None and not PureWindowsPath(old_root).anchor:  # Whole paths of every system have an anchor.
        old_root = Path(old_root).expanduser().absolute()
    old = None if old_root is None else _parts(str(old_root))
    fingerprint_of = lru_cache(16)(read_fingerprint)  # A clip is asked for by each of its frames.
    moved, in_place, lost = 0, 0, []

    def changes() -> Iterator[tuple[str, dict[str, object]]]:
        nonlocal moved, in_place
        for record in progress.track(store.records(selection), "Looking for files", selection.count()):
            path, expected = _file(record)
            there = (
                new
                for new in _candidates(record, root, old)
                if (found := fingerprint_of(new)) and expected in (None, found)
            )
            if (new := next(there, None)) and (new != path or not expected):
                moved += 1
                yield str(record.id), _at(record, new)
            elif new or (expected and fingerprint_of(path) == expected):
                in_place += 1
            else:
                lost.append(path)

    with store.exclusive(selection.dataset.name, ACTIVITY):
        store.update(selection.dataset, changes())
        if moved:
            settle(selection.dataset)
    if lost and not moved + in_place:
        raise WildfoError(
            f"No file of {selection.dataset.name!r}, such as {lost[0]}, is below {root}. "
            "Name the folder that was imported at its new place, or give its old path with --from."
        )
    return Relocation(selection.dataset.name, str(root), moved, in_place, len(lost), tuple(dict.fromkeys(lost[:5])))


def _is_frame(record: ImageRecord) -> bool:
    return bool(record.clip and record.clip_time is not None and record.fingerprint)


def _file(record: ImageRecord) -> tuple[str, str | None]:
    """The user's own file behind a sample, and its fingerprint."""
    if _is_frame(record):
        return str(record.clip), clip_fingerprint(_parts(record.filepath)[-2])
    return record.filepath, record.fingerprint


def _parts(path: str) -> list[str]:
    """The dataset may come from another system."""
    return re.findall(r"[^/\\]+", path)


def _depth(record: ImageRecord) -> int:
    """How many parts of the file's path lie below the folder that was imported."""
    return len(_parts(record.relative_path)) - _is_frame(record) if record.relative_path else 1


def _candidates(record: ImageRecord, root: Path, old: list[str] | None) -> Iterator[str]:
    parts, start = _parts(_file(record)[0]), str(root).rstrip(os.sep)
    if record.clip and not record.fingerprint:
        return iter(())  # An absent clip has no frames yet, which only an import makes.
    if old is None:
        # Where no fingerprint can confirm a file, the path that agrees furthest is the surest.
        depths = range(_depth(record), len(parts) + 1)[:: 1 if record.fingerprint else -1]
    else:
        depths = range(len(parts) - len(old), len(parts) - len(old) + (parts[: len(old)] == old))
    return (os.sep.join((start, *parts[-depth:])) for depth in depths)  # noqa: PTH118 (a Path costs more than the read)


def _at(record: ImageRecord, path: str) -> dict[str, object]:
    values: dict[str, object] = {"clip": path} if record.clip else {}
    below = _parts(record.relative_path or "")[: _depth(record)]
    if below and _parts(path)[-len(below) :] == below:
        values["source_root"] = str(Path(path).parents[len(below) - 1])
    if _is_frame(record):
        return values
    values["filepath"] = path
    if not record.clip and (record.media_error or not record.fingerprint):
        header = read_header(path)
        found = replace(record, filepath=path, width=header.width, height=header.height, fingerprint=header.fingerprint)
        values |= {"fingerprint": header.fingerprint, "media_error": header.error}
        values |= upright_truth(Source("relocated"), record, header)
        values |= {"metadata": documents.metadata(found)} if header.width else {}
        values |= {} if record.captured_at else {"captured_at": header.captured_at}
    return values
