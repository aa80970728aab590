"""A clip's chosen frames as JPEG files in a folder of wildfo's own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path

import cv2
from pydantic import TypeAdapter

from wildfo import files
from wildfo.media.clips import ClipFrame, open_clip, stated_start
from wildfo.media.selection import FrameChoice

JPEG_QUALITY = 92
SAME_FRAME_SECONDS = 0.008
"""Half a frame at 60 a second."""


@dataclass(frozen=True)
class Extraction:
    times: tuple[float, ...]
    """Of the frames that were kept."""
    frames_read: int
    stated_start: datetime | None
    damaged: bool


_MANIFEST = TypeAdapter(Extraction)


def frames_folder(clip: str, fingerprint: str) -> Path:
    """Two copies of a clip are two clips, as two copies of an image are two samples."""
    return files.home("frames") / f"{fingerprint}_{sha256(clip.encode()).hexdigest()[:8]}"


def clip_fingerprint(folder: str | Path) -> str:
    """Of the clip whose frames are in a folder."""
    return Path(folder).name.partition("_")[0]


def frame_name(time: float) -> str:
    return f"{round(time * 1000):08}ms.jpg"


def extract(clip: str, folder: Path, choice: FrameChoice | Sequence[float]) -> Extraction:
    """Write the frames that a method chooses, or the ones at given times, unless they are there already."""
    key = choice if isinstance(choice, FrameChoice) else sha256(repr(list(choice)).encode()).hexdigest()[:12]
    manifest = folder / f"{key}.json"
    with files.exclusive(str(folder), f"reading {clip}", wait=True):
        if manifest.exists():
            done = _MANIFEST.validate_json(manifest.read_bytes())
            if all((folder / frame_name(time)).exists() for time in done.times):
                return done
        with open_clip(clip) as video:
            chosen = choice.select(video.frames()) if isinstance(choice, FrameChoice) else _at(video.frames(), choice)
            times = tuple(_write(frame, folder) for frame in chosen)
            done = Extraction(times, video.frames_read, stated_start(Path(clip), video.tags), video.damaged)
        if not done.damaged:  # The damage may have been the card's, pulled halfway through the clip.
            _save(manifest, _MANIFEST.dump_json(done))
    return done


def _at(frames: Iterable[ClipFrame], times: Sequence[float]) -> Iterator[ClipFrame]:
    wanted = sorted(times, reverse=True)
    for frame in frames:
        if wanted and frame.time >= wanted[-1] - SAME_FRAME_SECONDS:
            yield frame
        while wanted and frame.time >= wanted[-1] - SAME_FRAME_SECONDS:
            wanted.pop()


def _write(frame: ClipFrame, folder: Path) -> float:
    if not (path := folder / frame_name(frame.time)).exists():
        _save(path, cv2.imencode(".jpg", frame.pixels(), (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes())
    return round(frame.time, 3)


def _save(path: Path, content: bytes) -> None:
    # The folder's lock is held, and `files.new_file` would leave a lock file behind for every frame.
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(content)
    path.with_suffix(".partial").replace(path)
