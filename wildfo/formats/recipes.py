"""Public datasets by name. A recipe in `datasets/` says where the files are, what they hold and whom to credit."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml
from pydantic import TypeAdapter

from wildfo import downloads, files
from wildfo.errors import WildfoError
from wildfo.formats import archives, registry
from wildfo.formats.source import ReadOptions, Source
from wildfo.records import ImageRecord


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None = None
    """Such as `sha256:…`. None where none could be confirmed."""


@dataclass(frozen=True)
class Recipe:
    title: str
    homepage: str
    licence: str
    credit: str
    format: str
    downloads: tuple[Download, ...]
    annotations: dict[str, tuple[str, ...] | None]
    """A pattern for each file to read among the unpacked downloads, and the tags that its images get."""
    images: str | None = None
    """A pattern for a file in the folder that the annotations' paths start from."""
    otherwise: dict[str, str] = field(default_factory=dict)
    """Files to write if the downloads bring no annotation file."""

    def about(self) -> tuple[str, ...]:
        """Sentences for the import's summary."""
        credit = f"{self.title}: {self.credit} Licence: {self.licence}. {self.homepage}"
        unchecked = ", ".join(each.url.rpartition("/")[2] for each in self.downloads if not each.checksum)
        return (credit, f"No checksum is known for {unchecked}, so it was not verified.") if unchecked else (credit,)


def recipes() -> dict[str, Recipe]:
    """Every recipe, by name."""
    paths = sorted(files.bundled("datasets").glob("*.yaml"))
    return {path.stem: TypeAdapter(Recipe).validate_python(yaml.safe_load(path.read_text("utf-8"))) for path in paths}


def read(name: str, recipe: Recipe, options: ReadOptions) -> Source:
    """A recipe's annotation files as one source. They are downloaded and unpacked the first time."""
    folder = _fetched(name, recipe)
    if recipe.images and not options.media_root:
        options = replace(options, media_root=_first(folder, recipe.images).parent)
    parts = [registry.read(_first(folder, pattern), recipe.format, options) for pattern in recipe.annotations]
    whole = replace(parts[0], total=sum(part.total or 0 for part in parts) or None)

    def images() -> Iterator[ImageRecord]:
        for part, tags in zip(parts, recipe.annotations.values(), strict=True):
            for record in part.images:
                record.tags = list(tags or record.tags)
                yield record
            if part is not parts[0]:
                whole.left_out.update(part.left_out)
                whole.notes.update(part.notes)

    whole.images = images()
    return whole


def _first(folder: Path, pattern: str) -> Path:
    if not (path := next(folder.glob(pattern), None)):
        raise WildfoError(f"The download holds no {pattern}. Import what is in {folder} by its path.")
    return path


def _fetched(name: str, recipe: Recipe) -> Path:
    folder = files.home("datasets") / name
    with files.exclusive(f"{folder}/fetching", f"fetching {name}", wait=True):
        if folder.exists():
            return folder
        fetched = [downloads.fetch(each.url, each.checksum, files.home("downloads")) for each in recipe.downloads]
        with files.new_folder(folder) as aside:
            for path in fetched:
                try:
                    archives.unpack_into(path, aside) if archives.is_archive(path) else shutil.copy(path, aside)
                except archives.DamagedArchive:
                    path.unlink()  # Without a checksum, nothing else would make the next try download it again.
                    raise
            if not any(any(aside.glob(pattern)) for pattern in recipe.annotations):
                for file, text in recipe.otherwise.items():
                    (aside / file).write_text(text, "utf-8")
        for path in fetched:
            path.unlink()
    return folder
