"""Fetching a public file once, with its checksum."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from wildfo import files, progress
from wildfo.errors import WildfoError

TIMEOUT_SECONDS = 30


class DownloadError(WildfoError):
    """A file could not be fetched. The message says where to put it by hand."""


def fetch(url: str, known_hash: str | None, folder: Path) -> Path:
    """The file of an address inside `folder`, downloaded unless it is there with the right hash, such as `md5:…`.

    WILDFO_MIRROR, a base address, takes the place of everything before the file's name.
    """
    import pooch

    path = folder / urlsplit(url).path.rpartition("/")[2]
    if mirror := os.environ.get("WILDFO_MIRROR"):
        url = f"{mirror.rstrip('/')}/{path.name}"
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_Bar(f"Downloading {path.name}"), timeout=TIMEOUT_SECONDS)
    with files.exclusive(str(path), f"downloading {path.name}", wait=True):
        try:
            with files.writing(path):
                pooch.retrieve(url, known_hash, path.name, folder, downloader=downloader)
        except ValueError as error:
            raise DownloadError(
                f"The file at {url} does not have the checksum {known_hash}, and was not kept."
            ) from error
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise DownloadError(
                f"Could not download {url} ({cause}). Fetch it on another machine and save it as {path}."
            ) from error
    return path


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, stage: str) -> None:
        self.stage, self.done, self.total = stage, 0, 0

    def update(self, size: int) -> None:
        if (self.done + size) >> 20 != self.done >> 20:
            progress.report(f"{self.stage} (MB)", (self.done + size) >> 20, self.total >> 20 or None)
        self.done += size

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
