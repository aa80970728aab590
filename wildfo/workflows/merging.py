"""Adding records to a dataset so that nothing comes in twice and no label is overwritten.

A file is known by its path and its fingerprint. A known path with a new fingerprint is a new sample, and the old one
is marked as replaced. A known fingerprint whose old path is gone is a move. A file without a fingerprint on either
side (an annotation whose image is absent, another tool's result) is matched by how its path ends.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from tempfile import TemporaryFile
from typing import IO, Any

import fiftyone as fo
import numpy as np

from wildfo import files, progress, store
from wildfo.formats.folder import below_root
from wildfo.formats.source import Source
from wildfo.media import matching
from wildfo.media.headers import MISSING, Header, read_fingerprint, read_header
from wildfo.records import TRUTH, Box, ImageRecord, Origin
from wildfo.store import documents, imports
from wildfo.store.writing import batches, change, write
from wildfo.survey.clocks import DATE_SLACK
from wildfo.workflows.import_summary import Contents
from wildfo.workflows.precedence import new_place

REPLACED = "replaced: another file is now at this path"


@dataclass
class Tally:
    added: int = 0
    known: int = 0
    moved: int = 0
    replaced: int = 0
    labelled: int = 0
    """Known images that got labels."""
    attached: int = 0
    """Known images that got a run's results."""
    contents: Contents = field(default_factory=Contents)
    left_out: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)


@dataclass
class Batch:
    """What became of some records."""

    new: list[ImageRecord] = field(default_factory=list)
    in_place: list[tuple[ImageRecord, ImageRecord]] = field(default_factory=list)
    """Records that were found at their path, each with its sample."""
    replacing: list[ImageRecord] = field(default_factory=list)
    """Records whose path held another file before."""
    without_site: list[tuple[ImageRecord, ImageRecord]] = field(default_factory=list)
    """Records whose samples lack a site, as those of a dataset made in FiftyOne do."""
    renamed: set[tuple[str, str]] = field(default_factory=set)
    """The old and the new deployment of known images that get another."""
    writes: list[Any] = field(default_factory=list)


@dataclass
class Merger:
    """One import's way into a dataset."""

    dataset: fo.Dataset
    source: Source
    complete: Callable[[Batch], None]
    """Called with each batch before it is stored."""
    add_absent: bool = True
    rename: bool = False
    """The user named the sites, so known images take those names too."""
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self.runs, self.attach = [run.name for run in self.source.runs], self.source.attach
        self._first = imports.is_empty(self.dataset)
        self._everything = store.Selection(self.dataset)
        self._seen: set[str] = set()
        self._taken: set[str | None] = set()
        self._lost: dict[str, dict[str, list[ImageRecord]]] = {}
        self._inserting: Future[int] | None = None
        self._has_absent = not self._first and self._everything.having("media_error", [MISSING]).count() > 0
        if not self._first:
            imports.index_fingerprints(self.dataset)

    def merge(self, records: Iterable[ImageRecord]) -> Tally:
        # A path can only be matched by its end once all its rivals are known, so those records wait on disk.
        with ThreadPoolExecutor(1) as self._writer, TemporaryFile(dir=files.cache()) as spool:
            tails: list[matching.Tail] = []
            absent: list[bool] = []
            for records_batch in batches(records):
                if waiting := self._by_identity(records_batch):
                    pickle.dump(waiting, spool)
                    tails += map(self._tail, waiting)
                    absent += (self.attach or not record.fingerprint for record in waiting)
            self._await_insert()
            if tails:
                found = iter(self._match(tails, absent))
                for waiting in batches(progress.track(_unspooled(spool), "Matching paths", len(tails))):
                    self._by_ending(waiting, [next(found) for _ in waiting])
        return self.tally

    def _by_identity(self, records: list[ImageRecord]) -> list[ImageRecord]:
        """Store the records that their path or fingerprint settles, and return the others."""
        batch, waiting, strangers = Batch(), [], []
        at_path = {} if self._first else self._at_paths(records)
        stale: list[ImageRecord] = []
        for record in records:
            if record.filepath in self._seen:
                waiting.append(record)
                continue
            self._seen.add(record.filepath)
            if not (there := at_path.get(record.filepath)):
                strangers.append(record)
                continue
            if self.attach and record.fingerprint and not any(_same_file_as(record, each) for each in there):
                self.tally.left_out["results for files that have changed since their import (import them first)"] += 1
                continue
            sample = self._same_file(record, there)
            if record.fingerprint and not self.attach:
                stale += (other for other in there if other is not sample and other.media_error != REPLACED)
            if sample:
                batch.in_place.append((record, sample))
                self._update(batch, sample, record)
            else:
                batch.replacing.append(record)
                strangers.append(record)
        self._find_lost({record.fingerprint for record in strangers if record.fingerprint and not self._first})
        for record in strangers:
            if self._lost and (sample := self._claim_lost(record)):
                self.tally.moved += 1
                self._update(batch, sample, record)
            elif not self._first and (self.attach or self._has_absent or not record.fingerprint):
                waiting.append(record)
            else:
                batch.new.append(record)
        stale = [sample for sample in stale if sample.id not in self._taken]
        batch.writes += (change(str(sample.id), {"media_error": REPLACED}) for sample in stale)
        self.tally.replaced += len(stale)
        self._store(batch)
        return waiting

    def _by_ending(self, records: list[ImageRecord], matches: list[str | int]) -> None:
        batch, at_path = Batch(), self._at_paths(records)
        ids = [each for each in matches if isinstance(each, str)]
        samples = {sample.id: sample for sample in imports.lookup(self.dataset, "id", ids, self.runs)}
        added = set()
        for record, found in zip(records, matches, strict=True):
            sample = self._same_file(record, at_path.get(record.filepath, []))
            if not sample and isinstance(found, str) and self._could_be(record, samples[found]):
                sample = samples[found]
            if sample:
                self._update(batch, sample, record)
            elif record.filepath in added:
                self.tally.left_out["second entries for one image"] += 1
            elif record.fingerprint or self.add_absent:
                added.add(record.filepath)
                batch.new.append(record)
                if record.filepath in at_path:
                    batch.replacing.append(record)
            elif found == matching.AMBIGUOUS:
                self.tally.left_out["results whose path fits several images (see --media-root)"] += 1
            else:
                self.tally.left_out["results whose path fits no image of the dataset (see --media-root)"] += 1
        self._store(batch)
        self._await_insert()

    def _at_paths(self, records: list[ImageRecord]) -> dict[str, list[ImageRecord]]:
        at_path = defaultdict(list)
        for sample in imports.lookup(self.dataset, "filepath", [record.filepath for record in records], self.runs):
            at_path[sample.filepath].append(sample)
        return at_path

    def _same_file(self, record: ImageRecord, there: list[ImageRecord]) -> ImageRecord | None:
        if record.fingerprint and not self.attach:
            fitting = [sample for sample in there if sample.fingerprint == record.fingerprint]
            return next(iter(fitting or [sample for sample in there if _is_copied_again(record, sample)]), None)
        if len(there) > 1:
            self.tally.notes["entries whose path has held several images, matched by time or else to the last"] += 1
        return max(there, default=None, key=lambda sample: (_same_time(record, sample), sample.media_error != REPLACED))

    def _could_be(self, record: ImageRecord, sample: ImageRecord) -> bool:
        """Last year's card has the same paths as this year's, and two projects may both have an `images/1.jpg`."""
        if self.attach:
            return True
        if record.captured_at and sample.captured_at and abs(record.captured_at - sample.captured_at) > DATE_SLACK:
            return False
        # The site of an image that is present may have come from its folders.
        return bool(record.fingerprint or sample.fingerprint) or len({record.site, sample.site} - {None}) < 2

    def _find_lost(self, fingerprints: set[str]) -> None:
        """Note the samples with these fingerprints whose files are no longer where they were."""
        if not (unasked := fingerprints - self._lost.keys()):
            return
        for sample in imports.lookup(self.dataset, "fingerprint", unasked, self.runs):
            by_name = self._lost.setdefault(str(sample.fingerprint), {})
            if read_fingerprint(sample.filepath) != sample.fingerprint:
                by_name.setdefault(PureWindowsPath(sample.filepath).name, []).append(sample)

    def _claim_lost(self, record: ImageRecord) -> ImageRecord | None:
        # All empty files are alike, so that one has gone says nothing about another.
        if (by_name := self._lost.get(record.fingerprint or "")) is None or record.media_error == "empty file":
            return None
        if not by_name:
            self.tally.notes["copies of images that the dataset has at another path"] += not self.attach
            return None
        path = PureWindowsPath(record.filepath)
        name = path.name if path.name in by_name else next(iter(by_name))

        def agreement(sample: ImageRecord) -> list[bool]:
            return [
                a == b for a, b in zip(path.parts[::-1], PureWindowsPath(sample.filepath).parts[::-1], strict=False)
            ]

        sample = max(by_name[name], key=agreement)
        by_name[name] = [other for other in by_name[name] if other is not sample]
        if not by_name[name]:
            del by_name[name]
        return sample

    def _tail(self, record: ImageRecord) -> matching.Tail:
        if record.fingerprint and not self.attach:
            return matching.tail(record.filepath, record.relative_path)
        return matching.tail(record.relative_path or record.filepath)

    def _match(self, tails: list[matching.Tail], absent: list[bool]) -> list[str | int]:
        """Each waiting record's sample id, or why it has none. A file that is present can only be an absent image."""
        columns = ("filepath", "relative_path", "media_error")
        rows = [
            (sample_id, matching.tail(path, relative), error == MISSING)
            for page in store.scan(self._everything.lacking("media_error", [REPLACED]), columns)
            for sample_id, path, relative, error in page.table.iter_rows()
            if sample_id not in self._taken
        ]
        found: list[str | int] = [matching.UNKNOWN] * len(tails)
        for kind, known in ((True, rows), (False, [row for row in rows if row[2]])):
            asking = [index for index, each in enumerate(absent) if each is kind]
            matches = matching.match([tails[index] for index in asking], [row[1] for row in known])
            for index, row in zip(asking, matches, strict=True):
                found[index] = known[row][0] if row >= 0 else row
        return found

    def _update(self, batch: Batch, sample: ImageRecord, record: ImageRecord) -> None:
        """Give a known sample what the record has and it lacks."""
        self.tally.known += sample.id not in self._taken
        self._taken.add(sample.id)
        self._align_boxes(batch, sample, record)
        # A table or an export names a frame by its own file, and does not know that it comes from a clip.
        record.clip = record.clip or (sample.clip if record.filepath == sample.filepath else None)
        # Only decoding finds damage in the middle of a file, and only the sample's own file can be missing.
        if not record.fingerprint or (
            record.fingerprint == sample.fingerprint and sample.media_error not in (REPLACED, MISSING)
        ):
            record.media_error = sample.media_error
        self.tally.contents.count(record)
        if not (self.attach or sample.site or record.site):
            batch.without_site.append((record, sample))
        fields = self._new_labels(sample, record)
        self.tally.labelled += bool(fields)
        fields += new_place(sample, record, labelled=bool(fields), rename=self.rename)
        if "deployment" in fields and (old := sample.deployment or sample.site):
            batch.renamed.add((old, str(record.deployment)))
        if record.fingerprint and _file_of(record) != _file_of(sample) and self._may_move(sample, record):
            record.relative_path = record.relative_path if record.clip else below_root(record)
            fields += (*imports.FILE_FIELDS, "clip")
        if record.split and not sample.split:
            record.tags = [*sample.tags, record.split]
            fields.append("tags")
        fields += self._new_results(sample, record)
        if fields:
            batch.writes += imports.addition(str(sample.id), record, fields)

    def _align_boxes(self, batch: Batch, sample: ImageRecord, record: ImageRecord) -> None:
        """Boxes that came without their image learn of its EXIF rotation when the two meet."""
        if record.fingerprint and not sample.fingerprint and sample.boxes:
            if turned := upright_truth(self.source, sample, read_header(record.filepath)):
                batch.writes.append(change(str(sample.id), turned))
        elif sample.fingerprint and not record.fingerprint and (record.width or self.source.orientation):
            header = read_header(sample.filepath)
            self.source.upright(record, header.orientation, header.width or 0, header.height or 0)

    def _may_move(self, sample: ImageRecord, record: ImageRecord) -> bool:
        """Results may lie beside another copy of their images, or at a path that has since held another card."""
        if not self.attach or not sample.fingerprint:
            return True
        return sample.fingerprint == record.fingerprint and read_fingerprint(sample.filepath) != sample.fingerprint

    def _new_labels(self, sample: ImageRecord, record: ImageRecord) -> list[str]:
        fields, differs = [], False
        if record.boxes is not None:
            unchecked = sample.origin is Origin.BULK and all(box.origin is Origin.BULK for box in sample.boxes or ())
            if (sample.boxes is None or unchecked) and (record.boxes or not sample.species):
                fields.append(TRUTH)
            else:
                differs = sample.boxes is None or not _same_boxes(record.boxes, sample.boxes)
        if record.species is not None:
            if sample.species is None and not (record.species and sample.boxes == [] and TRUTH not in fields):
                fields.append("species")
            else:
                differs |= {each.label for each in record.species} != {each.label for each in sample.species or ()}
        if differs:
            self.tally.left_out["labels of images that already have other labels, which are kept"] += 1
        return fields

    def _new_results(self, sample: ImageRecord, record: ImageRecord) -> list[str]:
        fields: list[str] = []
        for run, result in record.runs.items():
            stored = sample.runs.get(run)
            if stored is None or (stored.error and not result.error):
                fields += (run, store.error_field(run))
            elif not _same_boxes(result.boxes, stored.boxes, labels=False):
                self.tally.left_out[f"results for images that {run} has already processed (see --as)"] += 1
        self.tally.attached += bool(fields)
        return fields

    def _store(self, batch: Batch) -> None:
        self._await_insert()
        self.complete(batch)
        for record, sample in batch.without_site:
            batch.writes += imports.addition(str(sample.id), record, ("site", "deployment") if record.site else ())
        if batch.writes:
            write(self.dataset, batch.writes)
        for record in batch.new:
            self.tally.contents.count(record)
            if self.attach and not record.clip:
                record.relative_path = below_root(record)
        self.tally.added += len(batch.new)
        # The database stores one batch while the next one's headers are read.
        self._inserting = self._writer.submit(store.insert, self.dataset, batch.new)

    def _await_insert(self) -> None:
        if self._inserting:
            self._inserting.result()


def upright_truth(source: Source, sample: ImageRecord, header: Header) -> dict[str, object]:
    """Turn the boxes of a sample that was imported without its file, and give the change to store, if there is one."""
    if sample.media_error != MISSING or any(box.origin is not Origin.IMPORTED for box in sample.boxes or ()):
        return {}
    turned = replace(sample, runs={})
    source.upright(turned, header.orientation, header.width or 0, header.height or 0)
    if turned.boxes == sample.boxes:
        return {}
    sample.boxes = turned.boxes
    return {TRUTH: documents.detections(turned.boxes or (), sample.origin)}


def _unspooled(spool: IO[bytes]) -> Iterator[ImageRecord]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield from pickle.load(spool)


def _file_of(record: ImageRecord) -> tuple[str | None, ...]:
    return record.filepath, record.fingerprint, record.media_error, record.clip


def _same_time(record: ImageRecord, sample: ImageRecord) -> bool:
    return record.captured_at is not None and record.captured_at == sample.captured_at


def _same_file_as(record: ImageRecord, sample: ImageRecord) -> bool:
    return record.fingerprint == sample.fingerprint or _is_copied_again(record, sample)


def _is_copied_again(record: ImageRecord, sample: ImageRecord) -> bool:
    """Whether a file is the one that was absent, empty or cut short at this path."""
    if sample.fingerprint is None or sample.media_error == "empty file":
        return True
    same_start = sample.fingerprint.partition("-")[2] == str(record.fingerprint).partition("-")[2]
    return sample.media_error == "truncated file" and (same_start or _same_time(record, sample))


def _same_boxes(ours: Sequence[Box], theirs: Sequence[Box], labels: bool = True) -> bool:
    return len(ours) == len(theirs) and all(
        (a.label == b.label or not labels) and (a.xywh == b.xywh or np.allclose(a.xywh, b.xywh, atol=1e-3))
        for a, b in zip(ours, theirs, strict=True)
    )
