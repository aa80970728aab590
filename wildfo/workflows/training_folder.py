"""What train, prune and ablate share: a folder that belongs to one request, with the data staged inside it.

request.json   the settings, and a digest of the data. The same request resumes here; another one is refused
export/        the round that was exported from a dataset
staged/        shrunken copies of the images, removed when the work has ended
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from wildfo import files
from wildfo.display import jsonable
from wildfo.errors import UsageError, WildfoError
from wildfo.formats import registry
from wildfo.models import provenance, staging
from wildfo.records import HELD_OUT, ImageRecord

if TYPE_CHECKING:
    from wildfo import store

Data: TypeAlias = "Path | store.Target"
"""A data.yaml, a YOLO folder, a dataset, a view or a dataset's name."""

DEFAULT_PARENT = Path("runs")
REQUEST, EXPORT, STAGED = "request.json", "export", "staged"


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    @property
    def request(self) -> dict[str, Any]:
        file = self.path / REQUEST
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}

    @property
    def data_yaml(self) -> Path:
        return self.path / STAGED / "data.yaml"

    @property
    def staged(self) -> staging.Staged:
        return staging.staged_in(self.data_yaml.parent)

    def trained_on(self, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
        """The record for a checkpoint that is trained here, from weights with the `earlier` record."""
        return provenance.record(Path(self.request["source"]), self.data_yaml.parent, earlier)


def find_data(data: Data, tag: str | None) -> "Path | store.Selection":
    """Only a dataset needs the database, so that a YOLO folder trains on a machine without one."""
    if isinstance(data, str | Path):
        path = Path(data).expanduser()
        # A folder of photos often has the name of the dataset that was imported from it.
        is_yolo = path.is_file() or (path.is_dir() and registry.recognise(path) == "yolo")
        if is_yolo and tag is not None:
            raise UsageError("--tag chooses images of a dataset. A YOLO folder is trained on as it is.")
        if is_yolo:
            return path.absolute()
        if isinstance(data, Path) or path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
            problem = "is not a YOLO folder with a data.yaml" if path.exists() else "does not exist"
            raise UsageError(f"{path} {problem}. Give a data.yaml, as `wildfo export` writes it, or a dataset's name.")
    from wildfo import store

    return store.select(data, tag)


@contextmanager
def claim(
    data: "Path | store.Selection", out: str | Path | None, name: str, settings: Mapping[str, Any], imgsz: int
) -> Iterator[TrainingFolder]:
    """`out`, or else the first of runs/NAME, runs/NAME-2, ... that is free or holds this very request."""
    request = {**jsonable(settings), "data": _digest(data)}
    if out is None:
        numbered = (DEFAULT_PARENT / (name if number == 1 else f"{name}-{number}") for number in count(1))
        out = next(path for path in numbered if not path.exists() or not _differences(path, request))
    folder = TrainingFolder(Path(out).expanduser().resolve())
    with _working_in(folder):
        if folder.path.exists() and (differences := _differences(folder.path, request)):
            _make_room(folder, differences)
        try:
            if not folder.data_yaml.exists():
                source = data if isinstance(data, Path) else folder.path / EXPORT / "data.yaml"
                with files.new_file(folder.path / REQUEST) as file:
                    file.write_text(json.dumps({**request, "source": str(source)}, indent=2), encoding="utf-8")
                _stage(data, source, folder, imgsz)
            yield folder
        except WildfoError:
            if {path.name for path in folder.path.glob("*")} <= {REQUEST, STAGED}:  # refused before any training
                shutil.rmtree(folder.path, ignore_errors=True)
            raise


@contextmanager
def reopen(out: str | Path | None) -> Iterator[TrainingFolder]:
    """An unfinished training, by default the latest under runs/, with its data as it was when it began."""
    places = [Path(out).expanduser()] if out else DEFAULT_PARENT.glob("*")
    folders = [TrainingFolder(place.resolve()) for place in places]
    unfinished = [each for each in folders if each.data_yaml.exists() and each.request.get("step") == "train"]
    if not unfinished:
        raise WildfoError(f"There is no unfinished training in {out or DEFAULT_PARENT}. Name its folder with --out.")
    folder = max(unfinished, key=lambda each: each.data_yaml.stat().st_mtime)
    with _working_in(folder):
        yield folder


@contextmanager
def _working_in(folder: TrainingFolder) -> Iterator[None]:
    with files.exclusive(str(folder.path), f"training in {folder.path}"):
        yield
        shutil.rmtree(folder.path / STAGED)


def _differences(path: Path, request: Mapping[str, Any]) -> list[str]:
    stored = TrainingFolder(path).request
    return [key for key in request if key not in stored or stored[key] != request[key]]


def _make_room(folder: TrainingFolder, differences: list[str]) -> None:
    """Only an empty folder is taken over, or one where an attempt ended before it had trained anything."""
    if "source" not in folder.request:
        if not folder.path.is_dir() or any(folder.path.iterdir()):
            raise WildfoError(f"{folder.path} already exists and is not an empty folder. Choose a new folder.")
    elif any(folder.path.rglob("*.pt")):
        raise WildfoError(
            f"{folder.path} holds another training, which differs in: {', '.join(differences)}. Choose a new folder. "
            "`wildfo train --resume` continues an interrupted one as it began."
        )
    else:
        for name in (STAGED, *([EXPORT] if "data" in differences else [])):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder.path / name)


def _stage(data: "Path | store.Selection", source: Path, folder: TrainingFolder, imgsz: int) -> None:
    left_out: dict[str, int] = {}
    if not isinstance(data, Path) and not source.exists():
        from wildfo.workflows.export import TrainingExport, export

        if not data.whole().tagged("val").count():
            raise WildfoError(f"{data.dataset.name!r} has no val images to score on. Run `wildfo split` first.")
        exported = export(data, source.parent, media="link")
        assert isinstance(exported, TrainingExport)
        reasons = {"no boxes and not confirmed blank": exported.needs_labels, **exported.left_out}
        left_out = {f"images ({reason})": number for reason, number in reasons.items() if number}
    staging.stage(registry.read(source, "yolo"), folder.data_yaml.parent, imgsz, left_out)


def _digest(data: "Path | store.Selection") -> str:
    """Changes with any image, box or split, and takes no decoding."""
    digest = sha256()
    records: Iterable[ImageRecord]
    if isinstance(data, Path):
        source = registry.read(data, "yolo")
        records = source.images
        digest.update(repr(source.classes).encode())
    else:
        from wildfo import store

        records = chain(store.records(data), store.records(data.whole().tagged(*HELD_OUT)))
    for record in records:
        size = None
        with suppress(OSError):
            size = Path(record.filepath).stat().st_size
        boxes = None if record.boxes is None else [(box.label, box.xywh) for box in record.boxes]
        digest.update(repr((record.relative_path or record.filepath, size, record.split, boxes)).encode())
    return digest.hexdigest()
