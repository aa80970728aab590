"""Public datasets by name. A recipe in `datasets/` says where the files are, what they hold and whom to credit."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import TypeAdapter

from wildfo import downloads, files
from wildfo.formats import archives


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None = None
    """Such as `sha256:…`. None where the publisher states none that could be confirmed."""


@dataclass(frozen=True)
class Recipe:
    title: str
    homepage: str
    licence: str
    credit: str
    format: str
    downloads: tuple[Download, ...]
    annotations: str = "."
    """A pattern for the file to read, among the downloads once unpacked."""

    def about(self) -> list[str]:
        """Sentences for the import's summary."""
        unchecked = [each.url.rpartition("/")[2] for each in self.downloads if not each.checksum]
        return [f"{self.title}: {self.credit} Licence: {self.licence}. {self.homepage}"] + [
            f"No checksum is known for {', '.join(unchecked)}, so the download was not verified."
        ] * bool(unchecked)


def recipes() -> dict[str, Recipe]:
    """Every recipe, by name."""
    paths = sorted(files.bundled("datasets").glob("*.yaml"))
    return {path.stem: TypeAdapter(Recipe).validate_python(yaml.safe_load(path.read_text("utf-8"))) for path in paths}


def fetch(name: str, recipe: Recipe) -> Path:
    """The folder with a recipe's files, which are downloaded and unpacked the first time."""
    folder = files.home("datasets") / name
    with files.exclusive(f"{folder}/fetching", f"fetching {name}", wait=True):
        if not folder.exists():
            fetched = [downloads.fetch(each.url, each.checksum, files.home("downloads")) for each in recipe.downloads]
            with files.new_folder(folder) as aside:
                for path in fetched:
                    if archives.is_archive(path):
                        archives.unpack_into(path, aside)
                    else:
                        (aside / path.name).write_bytes(path.read_bytes())
            for path in fetched:
                path.unlink()
    return folder
