"""An image's copy in an export: under a name of its own, upright, and without what the user wants hidden."""

import os
import re
import shutil
import unicodedata
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice
from pathlib import Path

import cv2

from wildfo.errors import WildfoError
from wildfo.media import anonymise
from wildfo.media.decode import MediaError, Pixels, decode, read_bytes
from wildfo.media.headers import read_header
from wildfo.records import XYWH, ImageRecord

JPEG_QUALITY = 95
MAX_STEM_CHARACTERS = 60
CHUNK_IMAGES = 64
THREADS = min(os.cpu_count() or 1, 4)

WITHHELD = "not public"

_JPEG = (".jpg", ".jpeg", ".mpo")

Outcome = tuple[ImageRecord, Path, str | None]


def flat_name(record: ImageRecord) -> str:
    """A file name that recalls the image's path, is safe on every system and belongs to this image alone."""
    stem = (record.relative_path or Path(record.filepath).name).rsplit(".", 1)[0]
    plain = re.sub(r"[^A-Za-z0-9-]+", "_", unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode())
    unique = record.id or sha256(os.fsencode(f"{record.filepath}/{record.fingerprint}")).hexdigest()[:24]
    suffix = "." + record.filepath.rpartition(".")[2].lower()
    if suffix in _JPEG or not re.fullmatch(r"\.[a-z0-9]{2,4}", suffix):
        suffix = ".jpg"
    return f"{plain[-MAX_STEM_CHARACTERS:].strip('_-') or 'image'}_{unique}{suffix}"


@dataclass
class Copier:
    """Puts images into an export. The user's files are only read."""

    link: bool = False
    """Make symbolic links to the images that need no change."""
    blur_people: bool = False
    strip_gps: bool = False
    watchers: Collection[str] | None = None
    """The runs that have a class for people. By default, all."""
    withhold_people: bool = False
    """Copy no image that shows a person unblurred, that nobody has checked, or that is tagged private."""
    counts: Counter[str] = field(default_factory=Counter)
    """What was done, as plural phrases."""

    def put(self, record: ImageRecord, destination: Path) -> None:
        """Write one image and set the record's size, or raise MediaError."""
        self.counts[self._put(record, destination)] += 1

    def put_all(self, pairs: Iterable[tuple[ImageRecord, Path]]) -> Iterator[Outcome]:
        """`put` in threads. Gives each pair back, in order, with the reason if it failed."""
        pairs, last = iter(pairs), None
        pending: deque[Future[list[tuple[Outcome, str | None]]]] = deque()
        with ThreadPoolExecutor(THREADS) as pool:
            while (chunk := list(islice(pairs, CHUNK_IMAGES))) or pending:
                if chunk:
                    pending.append(pool.submit(lambda chunk: [self._attempt(*pair) for pair in chunk], chunk))
                if not chunk or len(pending) > THREADS:
                    for outcome, done in pending.popleft().result():
                        if done:
                            self.counts[done] += 1
                            last = outcome[0].filepath
                        elif last and outcome[2] != WITHHELD and not Path(last).exists():
                            # Otherwise the rest would be left out, as if each were lost.
                            raise WildfoError(f"{last} has gone during the export. Connect its drive, and try again.")
                        yield outcome

    def is_public(self, record: ImageRecord, blurred: bool = False) -> bool:
        """Whether an image may be published."""
        return anonymise.PRIVATE not in record.tags and (
            blurred or anonymise.shows_people(record, self.watchers) is False
        )

    def _attempt(self, record: ImageRecord, destination: Path) -> tuple[Outcome, str | None]:
        try:
            return (record, destination, None), self._put(record, destination)
        except MediaError as error:
            return (record, destination, str(error)), None

    def _put(self, record: ImageRecord, destination: Path) -> str:
        if self.withhold_people and not self.is_public(record, blurred=self.blur_people):
            raise MediaError(WITHHELD)
        header = read_header(record.filepath)
        if header.error:
            raise MediaError(header.error)
        if record.fingerprint and header.fingerprint != record.fingerprint:
            raise MediaError("changed since import: another file is at this path")
        record.width, record.height = header.width, header.height
        people = self._people(record) if self.blur_people else []
        # Half of the programs that read an export ignore EXIF rotation, so none is left for them to get wrong.
        if people or header.orientation > 1 or self.strip_gps:
            data = read_bytes(record.filepath, header.fingerprint)
            exif = anonymise.plain_exif(data, gps=not self.strip_gps)
            if people or header.orientation > 1 or not data.startswith(b"\xff\xd8"):
                pixels = decode(data)
                anonymise.blur(pixels, people)
                data = _encoded(pixels, destination.suffix)
            destination.write_bytes(anonymise.with_only_exif(data, exif) if data.startswith(b"\xff\xd8") else data)
            if people:
                return "images with people blurred"
            return "images turned upright" if header.orientation > 1 else "images copied without GPS"
        if self.link and not _would_be_rewritten(record.filepath):
            try:
                destination.symlink_to(record.filepath)
                return "images linked"
            except FileExistsError:
                raise
            except OSError:
                pass  # Windows without developer mode, and exFAT drives, have no links.
        shutil.copyfile(record.filepath, destination)
        return "images copied"

    def _people(self, record: ImageRecord) -> list[XYWH]:
        shown, boxes = anonymise.shows_people(record, self.watchers), anonymise.person_boxes(record)
        if shown is None:
            raise MediaError("not checked for people: predict with a detector that knows them, such as MegaDetector")
        if shown and not boxes:
            raise MediaError("a person without a box to blur")
        return boxes


def _encoded(pixels: Pixels, suffix: str) -> bytes:
    if not cv2.haveImageWriter(f"image{suffix}"):
        raise MediaError(f"cannot be written as {suffix}")
    return bytes(cv2.imencode(suffix, pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix in _JPEG else [])[1])


def _would_be_rewritten(path: str) -> bool:
    """Ultralytics' trainer saves a JPEG anew unless it ends on its end marker, and would do so through a link."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if file.read(2) != b"\xff\xd8":
            return False
        file.seek(-2, os.SEEK_END)
        return file.read(2) != b"\xff\xd9"
