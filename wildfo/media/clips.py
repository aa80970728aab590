"""Video clips: their frames, upright and in order, and when they were recorded."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from wildfo.formats.values import MAX_OFFSET
from wildfo.media.decode import MAX_PIXELS, MediaError, Pixels
from wildfo.media.headers import read_header
from wildfo.survey.clocks import LONGEST_PAUSE
from wildfo.survey.sequences import SEQUENCE_GAP

ZONE_STEP = timedelta(minutes=15)
MISSING_END_SECONDS = 2.0
"""A clip whose frames end this long before its header says is cut short."""

# A file that only claims to be a clip could be a playlist, which FFmpeg would follow to other files or hosts.
_CONTAINERS = "mov,avi,asf,matroska,mpeg,mpegts,mpegvideo,flv,h264,hevc,mjpeg"
_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_ T]{0,2}(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")
_NUMBER = re.compile(r"\D*(\d+)")


@dataclass(frozen=True)
class ClipFrame:
    time: float
    """Seconds since the first frame."""
    _picture: av.VideoFrame
    _shrinker: VideoReformatter

    def grey(self, long_side: int) -> Pixels:
        scale = long_side / max(self._picture.width, self._picture.height)
        width, height = (max(round(side * scale), 32) for side in (self._picture.width, self._picture.height))
        return self._upright(self._shrinker.reformat(self._picture, width, height, "gray", interpolation="AREA"))

    def pixels(self) -> Pixels:
        """At full size, in BGR."""
        return self._upright(self._picture.reformat(format="bgr24"))

    def _upright(self, picture: av.VideoFrame) -> Pixels:
        return np.ascontiguousarray(np.rot90(picture.to_ndarray(), round(self._picture.rotation / 90)), np.uint8)


class Clip:
    def __init__(self, container: av.container.InputContainer) -> None:
        self._container, self._stream = container, container.streams.video[0]
        self._stream.thread_type = "AUTO"
        self.frames_read = 0
        self.damaged = False
        """Known once the frames are read: some could not be decoded, or the end is missing."""

    @property
    def tags(self) -> Mapping[str, str]:
        return self._container.metadata

    @property
    def frame_rate(self) -> float:
        return float(self._stream.average_rate or self._stream.guessed_rate or 25)

    def frames(self) -> Iterator[ClipFrame]:
        """Every frame that can be decoded. There is at least one."""
        step, shrinker = 1 / self.frame_rate, VideoReformatter()
        first, time = None, -step
        for picture in self._pictures():
            first = (picture.time or 0.0) if first is None else first
            stated = None if picture.time is None else picture.time - first
            time = stated if stated is not None and stated > time else time + step
            self.frames_read += 1
            yield ClipFrame(time, picture, shrinker)
        if not self.frames_read:
            raise MediaError("unreadable: the clip has no frame that can be decoded")
        self.damaged |= self._stream.frames * step - (time + step) > MISSING_END_SECONDS

    def _pictures(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damaged = True
        except av.FFmpegError:
            self.damaged = True


@contextmanager
def open_clip(path: str | Path) -> Iterator[Clip]:
    try:
        if not Path(path).stat().st_size:
            raise MediaError("empty file")
        container = av.open(str(path), options={"format_whitelist": _CONTAINERS}, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        raise MediaError("unreadable: not a video, or cut short") from None
    with container:
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise MediaError("unreadable: the file holds no video")
        if container.streams.video[0].width * container.streams.video[0].height > MAX_PIXELS:
            raise MediaError(f"too large: over {MAX_PIXELS // 1_000_000} megapixels")
        yield Clip(container)


def stated_start(path: Path, tags: Mapping[str, str]) -> datetime | None:
    """When a clip began, by its name or its header. Camera traps write their wall clock where the header means UTC."""
    # HandBrake stamps the time of its own work.
    header = "" if tags.get("encoder", "").startswith("HandBrake") else tags.get("creation_time", "")
    for found in (_IN_NAME.search(path.stem), _IN_NAME.match(header.replace(":", "-"))):
        try:
            if found:
                return datetime(*map(int, found.groups()))  # type: ignore[arg-type]
        except ValueError:
            continue
    return None


class Stills:
    """The images in a clip's folder. They show the camera's clock, which many clips lack or have in another zone."""

    def __init__(self, paths: Iterable[Path]) -> None:
        paths = sorted(paths)
        self._numbered = sorted((number, path) for path in paths if (number := _file_number(path)) is not None)
        self._span = sorted(filter(None, (read_header(path).captured_at for path in paths[:1] + paths[-1:])))

    def start_of(self, clip: Path, stated: datetime | None) -> datetime | None:
        """When a clip began, on the clock of these images."""
        if stated and self._span and max(self._span[0] - stated, stated - self._span[-1]) > LONGEST_PAUSE:
            stated = None  # It is the time of a conversion, or of another device's clock.
        number = _file_number(clip)
        if number is None or not (at := bisect_right(self._numbered, number, key=lambda still: still[0])):
            return stated
        before, still = self._numbered[at - 1]
        if not (taken := read_header(still).captured_at):
            return stated
        follows = number - before <= 1
        if stated:
            # Some cameras do write UTC. A clip right after a still then lies a whole zone away from it.
            zone = round((stated - taken) / ZONE_STEP) * ZONE_STEP
            shifted = timedelta(hours=1) <= abs(zone) <= MAX_OFFSET and abs(stated - zone - taken) < SEQUENCE_GAP
            return stated - zone if follows and shifted else stated
        # A card's own file times are the camera's clock, in some zone. Those of a careless copy say nothing.
        written = still.stat().st_mtime
        if abs(datetime.fromtimestamp(written) - taken) <= 2 * MAX_OFFSET:
            return taken + timedelta(seconds=round(clip.stat().st_mtime - written))
        return taken if follows else None


def _file_number(path: Path) -> int | None:
    """The camera's count in a name such as IMG_0042.JPG."""
    return int(number[1]) if (number := _NUMBER.fullmatch(path.stem)) else None
