"""From what the user calls a model to its weights: a registry name, a checkpoint or `hf:owner/name`."""

import os
from dataclasses import dataclass
from functools import cached_property
from hashlib import file_digest, sha256
from pathlib import Path

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from wildfo import files
from wildfo.downloads import DownloadError, fetch
from wildfo.errors import UsageError, WildfoError
from wildfo.labels import GENERIC_CLASSES

DEFAULT_MODEL = "sorrel"
HUB_PREFIX = "hf:"

_MEGADETECTOR = "https://github.com/agentmorris/MegaDetector/releases/download/v1000.0/md_v1000.0.0-{}.pt"


@dataclass(frozen=True)
class Entry:
    """A model that can be asked for by name."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    url: str
    hash: str
    about: str = ""
    input_size: int | None = None
    classes: tuple[str, ...] | None = None


_BUILT_IN = {
    "sorrel": Entry(
        _MEGADETECTOR.format("sorrel"),
        "md5:4339a2c8af7a381f18ded7ac2a4df03e",
        "MegaDetector v1000 sorrel (YOLO11s): animals, people and vehicles",
        960,
        GENERIC_CLASSES,
    ),
    "larch": Entry(
        _MEGADETECTOR.format("larch"),
        "md5:cab94ebd190c2278e12fb70ffd548b6d",
        "MegaDetector v1000 larch (YOLO11l): animals, people and vehicles",
        640,
        GENERIC_CLASSES,
    ),
}
DEMO_MODELS = {"demo-wildasm": "wildasm.pt", "demo-aps": "aps.pt"}


@dataclass(frozen=True)
class Weights:
    """A model's files on this machine."""

    model: str
    """As the user named it."""
    name: str
    """What its run is called by default."""
    path: Path
    """A checkpoint, or the folder of a model from the hub."""
    input_size: int | None = None
    classes: tuple[str, ...] | None = None
    trained_on: dict[str, str] | None = None

    @property
    def from_hub(self) -> bool:
        return self.model.startswith(HUB_PREFIX)

    @property
    def files(self) -> list[Path]:
        return sorted(self.path.glob("*.safetensors")) if self.from_hub else [self.path]

    @cached_property
    def hash(self) -> str:
        digest = sha256()
        for path in self.files:
            with path.open("rb") as file:
                file_digest(file, lambda: digest)
        return digest.hexdigest()


def registry() -> dict[str, Entry]:
    """The built-in models, and those of the YAML file that WILDFO_REGISTRY names, which take precedence."""
    if not (path := os.environ.get("WILDFO_REGISTRY")):
        return _BUILT_IN
    try:
        return _BUILT_IN | TypeAdapter(dict[str, Entry]).validate_python(yaml.safe_load(Path(path).read_bytes()))
    except (yaml.YAMLError, ValidationError) as error:
        raise WildfoError(f"{path} (WILDFO_REGISTRY) must map each name to a url and a hash: {error}") from error


def split_run(text: str) -> tuple[str | None, str]:
    """`RUN=MODEL` as its two parts. An `=` inside a path separates nothing."""
    run, found, model = text.partition("=")
    return (run, model) if found and not Path(text).exists() and not {"/", "\\"} & set(run) else (None, text)


def resolve(model: str | Path) -> Weights:
    """Find a model's weights, downloading them if they are not here yet."""
    text = str(model).strip()
    name, entries = text.lower(), registry()
    if text.startswith(HUB_PREFIX):
        from wildfo.inference.hub import download

        folder = download(text.removeprefix(HUB_PREFIX))
        return Weights(text, text.rpartition("/")[2], folder)
    if entry := entries.get(text) or entries.get(name):
        try:
            path = fetch(entry.url, entry.hash, files.home("weights"))
        except DownloadError as error:
            raise WildfoError(
                f"{error} Or choose another model: the path of an Ultralytics checkpoint, `hf:owner/name`, or "
                f"{' or '.join(DEMO_MODELS)}, which only know the demo's synthetic animals."
            ) from error
        return Weights(text, name, path, entry.input_size, entry.classes)
    if name in DEMO_MODELS:
        path = Path(__file__).parents[1] / "demo" / DEMO_MODELS[name]
        return Weights(name, path.stem, path, trained_on={"path": "other paintings than the demo's survey"})
    path = Path(os.path.normpath(Path(text).expanduser().absolute()))
    if not path.is_file():
        known = ", ".join([*entries, *DEMO_MODELS])
        raise UsageError(f"{text!r} is not a checkpoint file, `hf:owner/name` or a known model ({known}).")
    training = path.parents[1] if path.parent.name == "weights" else path.parent
    return Weights(str(path), training.name if path.stem in ("best", "last") else path.stem, path)
