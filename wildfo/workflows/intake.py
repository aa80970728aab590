"""From a source's records to ones that are ready to store: headers read, and clips turned into frames."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from wildfo.errors import WildfoError
from wildfo.formats.folder import IMAGE_SUFFIXES, below_root, is_litter, is_video
from wildfo.formats.source import Source
from wildfo.media import clips, frames, matching
from wildfo.media.decode import MediaError
from wildfo.media.headers import MISSING, Header, read_fingerprint, read_header, read_headers
from wildfo.media.selection import FrameChoice
from wildfo.records import ImageRecord
from wildfo.store.writing import batches
from wildfo.workflows.import_summary import Contents

HEADERS_AT_ONCE = 500


class Intake:
    def __init__(
        self, source: Source, choice: FrameChoice | None, known_clips: list[tuple[str, str, str]], contents: Contents
    ) -> None:
        """`known_clips` are the dataset's, as `store.imports.clips` gives them. Without a `choice`, clips stay out."""
        self.contents = contents
        self._source, self._choice = source, choice
        self._by_fingerprint: dict[str, dict[str, str]] = defaultdict(dict)
        self._by_name: dict[str | None, dict[str, str]] = defaultdict(dict)
        for path, relative, folder in known_clips:
            self._by_fingerprint[frames.clip_fingerprint(folder)][path] = folder
            self._by_name[matching.tail(path).part(0)][path] = relative
        self._stills = lru_cache(1)(_stills_in)

    def ready(self, records: Iterable[ImageRecord]) -> Iterator[ImageRecord]:
        for clip, group in groupby(records, lambda record: is_video(record.filepath) and record.filepath):
            yield from self._of_clip(list(group)) if clip else self._of_stills(group)  # noqa: B031

    def _of_stills(self, records: Iterable[ImageRecord]) -> Iterator[ImageRecord]:
        for batch in batches(records, HEADERS_AT_ONCE):
            yield from map(self._with_header, batch, read_headers([record.filepath for record in batch]))

    def _with_header(self, record: ImageRecord, header: Header) -> ImageRecord:
        if not header.fingerprint:
            self._check_still_there(record.filepath)
        record.fingerprint, record.media_error = header.fingerprint, header.error
        if header.width and header.height:
            if header.orientation > 1:
                self._source.upright(record, header.orientation, header.width, header.height)
            record.width, record.height = header.width, header.height
        record.captured_at = record.captured_at or header.captured_at
        record.location = record.location or header.location
        return record

    def _check_still_there(self, path: str) -> None:
        """The rest of a pulled card must not come in as absent images: the next card's files would pass for them."""
        if self._source.format == "folder" and not (folder := Path(path).parent).is_dir():
            raise WildfoError(f"{folder} has gone during the import. Connect the card or drive, and import it again.")

    def _of_clip(self, records: list[ImageRecord]) -> list[ImageRecord]:
        """The frames for a clip's record, or for a tool's records of some of its frames."""
        if self._choice is None:
            self._source.left_out["clips (see --frames)"] += 1
            return []
        self.contents.clips += 1
        if found := self._found(records[0]):
            for record in records:
                record.filepath, record.source_root = found
        path = records[0].filepath
        timed = [record for record in records if record.clip_time is not None]
        if not (fingerprint := read_fingerprint(path)):
            self._check_still_there(path)
            return [_without_pixels(record, None, MISSING) for record in records]
        folder = self._folder(path, fingerprint)
        try:
            done = frames.extract(path, folder, [record.clip_time or 0.0 for record in timed] or self._choice)
        except MediaError as error:
            return [_without_pixels(record, fingerprint, str(error)) for record in records]
        if done.damaged:
            self._source.notes["damaged or truncated clips, read as far as they go"] += 1
        if timed:
            slots = [bisect_left(done.times, (record.clip_time or 0.0) - frames.SAME_FRAME_SECONDS) for record in timed]
            pairs = [(record, done.times[at]) for record, at in zip(timed, slots, strict=True) if at < len(done.times)]
            self._source.left_out["results for frames past their clip's end"] += len(timed) - len(pairs)
        else:
            whole = self._about_every_frame(records[0])
            pairs = [(whole, time) for time in done.times]
        self.contents.frames += len(pairs)
        self.contents.frames_read += done.frames_read
        start = self._stills(Path(path).parent).start_of(Path(path), done.stated_start)
        self._source.notes["clips without a time that fits their camera's clock"] += not (
            start or records[0].captured_at
        )
        return [self._frame(record, path, folder, time, start) for record, time in pairs]

    def _found(self, record: ImageRecord) -> tuple[str, str] | None:
        """The dataset's own path and source folder of a clip that a file names by another machine's path."""
        theirs = matching.tail(record.relative_path or record.filepath)
        if not (known := self._by_name.get(theirs.part(0))) or Path(record.filepath).exists():
            return None
        if (index := matching.match([theirs], [matching.tail(*each) for each in known.items()])[0]) < 0:
            return None
        path, relative = list(known.items())[index]
        return path, str(Path(path[: -len(relative)]))

    def _folder(self, path: str, fingerprint: str) -> Path:
        copies = self._by_fingerprint[fingerprint]
        if path not in copies and (gone := next((old for old in copies if read_fingerprint(old) != fingerprint), None)):
            copies[path] = copies.pop(gone)
        return Path(copies[path]) if path in copies else frames.frames_folder(path, fingerprint)

    def _about_every_frame(self, record: ImageRecord) -> ImageRecord:
        """What is said of a whole clip does not say in which of its frames the animal is."""
        runs = {name: result for name, result in record.runs.items() if not result.boxes}
        self._source.left_out["boxes on clips that name no frame"] += len(record.boxes or ()) + sum(
            len(result.boxes) for result in record.runs.values()
        )
        species = record.species and [replace(label, level="sequence") for label in record.species]
        return replace(record, boxes=None if record.boxes else record.boxes, species=species, runs=runs)

    def _frame(self, record: ImageRecord, clip: str, folder: Path, time: float, start: datetime | None) -> ImageRecord:
        name = frames.frame_name(time)
        if record.captured_at:
            start = record.captured_at - timedelta(seconds=record.clip_time or 0.0)
        frame = replace(
            record,
            filepath=str(folder / name),
            clip=clip,
            clip_time=time,
            captured_at=start and start + timedelta(seconds=time),
            tags=list(record.tags),
        )
        frame.relative_path = f"{below_root(frame)}/{name}"
        return self._with_header(frame, read_header(frame.filepath))


def _without_pixels(record: ImageRecord, fingerprint: str | None, error: str) -> ImageRecord:
    """A clip that is absent or unreadable stays on record, with its labels."""
    record = replace(record, clip=record.filepath, fingerprint=fingerprint, media_error=error)
    if record.clip_time is not None:
        name = frames.frame_name(record.clip_time)
        record.filepath += os.sep + name
        record.relative_path, record.fingerprint = f"{record.relative_path}/{name}", None
    return record


def _stills_in(folder: Path) -> clips.Stills:
    return clips.Stills(
        path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and not is_litter(path.name)
    )
