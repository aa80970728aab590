"""Sequences: the stills and clip frames of one trigger.

A sequence that wildfo makes is named after its camera and its first image's time on that camera's own clock. So the
names do not depend on the order of imports, and survive a clock correction.
"""

from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path

import polars as pl

from wildfo.records import ImageRecord

SEQUENCE_GAP = timedelta(seconds=60)
"""A longer pause after the previous image starts a new sequence."""
REUSED_NAME_GAP = timedelta(days=1)
"""Images that a source gave one sequence name, this far apart, belong to two triggers."""
CLIP = pl.col("clip") + pl.col("filepath").str.replace(r"[^/\\]*$", "")
"""What the frames of one clip share. Every card may have a clip at the same path, but their frames' folders differ."""

_STAMP = "%Y%m%d-%H%M%S"
_MADE = r"#(\d{8}-\d{6}|[0-9a-f]{12})$"


class Sequencer:
    """Names sequences as images stream in. Where they come in order of time, `corrections` has nothing left to do."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[datetime, str]] = {}

    def name(self, record: ImageRecord) -> str | None:
        if (time := record.captured_at) is None:
            if not (record.deployment or record.clip):
                return None
            own = (record.clip, Path(record.filepath).parent) if record.clip else (record.filepath, record.fingerprint)
            alone = sha256("".join(map(str, own)).encode())
            return f"{record.deployment or ''}#{alone.hexdigest()[:12]}"
        # Without a deployment, the frame's size is the best sign of which camera took it.
        camera = record.deployment or f"{record.width or 0}x{record.height or 0}"
        last, name = self._open.get(camera, (None, ""))
        if last is None or abs(time - last) > SEQUENCE_GAP:
            name = f"{camera}#{time.year:04}{time:%m%d-%H%M%S}"
        self._open[camera] = time, name
        return name


def corrections(images: pl.DataFrame) -> pl.DataFrame:
    """The `id` and right `sequence` of each image whose sequence is wrong.

    `images` has id, deployment, width, height, filepath, clip, sequence and `camera_time`, which is uncorrected.
    """
    size = pl.format("{}x{}", pl.col("width").fill_null(0), pl.col("height").fill_null(0))
    images = images.select("id", "deployment", CLIP, "sequence", "camera_time", camera=pl.coalesce("deployment", size))
    ours = pl.col("sequence").is_null() | pl.col("sequence").str.contains(_MADE)
    right = pl.concat([_by_gap(images.filter(ours).drop_nulls("camera_time")), _made_unique(images.filter(~ours))])
    return right.filter(pl.col("right").ne_missing(pl.col("sequence"))).select("id", sequence="right")


def _by_gap(images: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("camera_time")
    # A clip is one trigger, however far apart its chosen frames are.
    until = pl.when(pl.col("clip").is_null()).then(time).otherwise(time.max().over("camera", "clip"))
    starts = (time - pl.col("until").cum_max().shift() > SEQUENCE_GAP).fill_null(True).over("camera")
    first = pl.when(starts).then(time).forward_fill()
    images = images.with_columns(until=until).sort("camera", "camera_time")
    return images.select("id", "sequence", right=pl.format("{}#{}", "camera", first.dt.strftime(_STAMP)))


def _made_unique(images: pl.DataFrame) -> pl.DataFrame:
    """Sources count their sequences from 1 at each camera, or in each season. The first to use a name keeps it."""
    time = pl.col("camera_time")
    starts = (
        pl.col("sequence").ne_missing(pl.col("sequence").shift())
        | pl.col("deployment").ne_missing(pl.col("deployment").shift())
        | (time.diff() > REUSED_NAME_GAP).fill_null(False)
    )
    images = images.with_row_index("age").sort("sequence", "deployment", "camera_time")
    images = images.with_columns(trigger=starts.cum_sum())
    owner = pl.col("age").min().over("trigger") == pl.col("age").min().over("sequence")
    where = pl.concat_str(
        "deployment", time.min().over("trigger").dt.strftime(_STAMP), separator=" ", ignore_nulls=True
    )
    right = pl.when(owner).then("sequence").otherwise(pl.format("{} ({})", "sequence", where))
    return images.select("id", "sequence", right=right)
