"""The samples that stand for absent or unreadable clips, and how they give way once a clip has been read.

One that stayed would be an unread image for good, and would keep its days from counting as trap nights.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import fiftyone as fo

from wildfo import store
from wildfo.media import matching
from wildfo.media.frames import clip_fingerprint
from wildfo.records import TRUTH, ImageRecord
from wildfo.store import imports
from wildfo.store.writing import write
from wildfo.survey.clocks import DATE_SLACK


def retire(dataset: fo.Dataset) -> int:
    """Hand what each stand-in knows to its clip's frames, if there are any, and return how many went."""
    unread = store.Selection(dataset).lacking("clip", [None]).lacking("media_error", [None]).having("clip_time", [None])
    runs = list(store.stored_runs(dataset))
    if not (stand_ins := list(store.records(unread, runs))):
        return 0
    # Where a path has held several cards' clips, the last one counts.
    clips = list({clip[0]: clip for clip in imports.clips(dataset)}.values())
    found = matching.match(
        [matching.tail(str(each.clip if each.fingerprint else each.relative_path or each.clip)) for each in stand_ins],
        [matching.tail(path, relative) for path, relative, _ in clips],
    )
    frames = defaultdict(list)
    for frame in store.records(imports.frames(dataset).having("clip", [clips[at][0] for at in found if at >= 0]), runs):
        frames[Path(frame.filepath).parent].append(frame)
    corrections = {name: each.clock_correction for name, each in store.DEPLOYMENTS.read(dataset).items()}
    writes: list[Any] = []
    retired = []
    for stand_in, index in zip(stand_ins, found, strict=True):
        if stand_in.captured_at:
            stand_in.captured_at -= corrections.get(str(stand_in.deployment), timedelta())
        if index >= 0 and _stands_for(stand_in, (own := frames[Path(clips[index][2])])[0]):
            retired.append(stand_in.id)
            for frame in own:
                writes += imports.addition(str(frame.id), *_inherited(stand_in, frame))
    if retired:
        write(dataset, writes)
        dataset.delete_samples(retired)
    return len(retired)


def _stands_for(stand_in: ImageRecord, frame: ImageRecord) -> bool:
    if stand_in.fingerprint and str(frame.id) < str(stand_in.id):
        return False  # It is of the last card's clip at the same path.
    if stand_in.fingerprint and stand_in.media_error != "empty file":
        # A fingerprint is a size and the hash of the first bytes, which a clip that was cut short shares.
        return stand_in.fingerprint.partition("-")[2] == clip_fingerprint(Path(frame.filepath).parent).partition("-")[2]
    ours, theirs = stand_in.captured_at, frame.captured_at
    return not (ours and theirs and abs(ours - theirs) > DATE_SLACK)


def _inherited(stand_in: ImageRecord, frame: ImageRecord) -> tuple[ImageRecord, list[str]]:
    """The values for one frame, and which of them to store."""
    record = replace(
        stand_in,
        tags=list(dict.fromkeys(frame.tags + stand_in.tags)),
        species=stand_in.species and [replace(label, level="sequence") for label in stand_in.species],
        captured_at=stand_in.captured_at and stand_in.captured_at + timedelta(seconds=frame.clip_time or 0),
    )
    fields = ["tags", *(["captured_at"] if record.captured_at else [])]
    labels = ["species"] * (record.species is not None) + [TRUTH] * (record.boxes == [])
    if labels and frame.species is None and frame.boxes is None:
        fields += (*labels, *(name for name in ("site", "deployment", "location") if getattr(record, name)))
    fields += (run for run, result in record.runs.items() if not (result.error or result.boxes or run in frame.runs))
    return record, fields
