"""Opening and creating datasets, and declaring their fields."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import fiftyone as fo
from bson.codec_options import CodecOptions
from pymongo.collection import Collection

from wildfo import files
from wildfo.errors import UsageError, WildfoError
from wildfo.records import TRUTH
from wildfo.store.mongod import connect

FORMAT_VERSION = 1


def standard_fields() -> dict[str, fo.Field]:
    """The fields that every import declares."""
    texts = ("site", "deployment", "sequence", "clip", "fingerprint", "source_root", "relative_path", "media_error")
    about_species = ("level", "scientific_name", "sex", "life_stage", "behaviour", "origin")
    return {
        TRUTH: fo.EmbeddedDocumentField(fo.Detections),
        f"{TRUTH}.origin": fo.StringField(),
        f"{TRUTH}.detections.origin": fo.StringField(),
        "species": fo.EmbeddedDocumentField(fo.Classifications),
        **{f"species.classifications.{name}": fo.StringField() for name in about_species},
        "species.classifications.count": fo.IntField(),
        "captured_at": fo.DateTimeField(),
        "location": fo.EmbeddedDocumentField(fo.GeoLocation),
        "night": fo.BooleanField(),
        "clip_time": fo.FloatField(),
        **{name: fo.StringField() for name in texts},
    }


def dataset_names() -> list[str]:
    """Every dataset in the database."""
    connect()
    return list(fo.list_datasets())


def open_dataset(name: str, *, create: bool = False) -> fo.Dataset:
    """A dataset by name, up to date. With `create`, it is made if need be, and made ready for an import."""
    connect()
    if fo.dataset_exists(name):
        dataset = checked(fo.load_dataset(name, reload=True))
    elif create:
        try:
            dataset = fo.Dataset(name, persistent=True)
        except ValueError as error:
            raise UsageError(f"{name!r} cannot be a dataset's name: {error}") from error
    else:
        known = ", ".join(dataset_names()) or "none yet; start with `wildfo import` or `wildfo demo`"
        raise WildfoError(f"There is no dataset named {name!r}. Datasets: {known}.")
    if create:
        if dataset.media_type is None:
            dataset.media_type = "image"
        if not dataset.persistent:
            dataset.persistent = True
        set_info(dataset, {})
        declare(dataset, standard_fields())
    return dataset


def checked(dataset: fo.Dataset) -> fo.Dataset:
    """The dataset, if this version of wildfo can work on it."""
    if dataset.media_type not in (None, "image"):
        raise WildfoError(f"{dataset.name!r} is a {dataset.media_type} dataset. wildfo works on image datasets.")
    if dataset.info.get("wildfo", {}).get("version", FORMAT_VERSION) > FORMAT_VERSION:
        raise WildfoError(f"{dataset.name!r} was written by a newer wildfo. Upgrade wildfo to open it.")
    # A Classification named ground_truth would read as a confirmed blank. A number serves as a site, though.
    for path, wanted in standard_fields().items():
        if "." not in path and (field := dataset.get_field(path)) and _document_of(field) != _document_of(wanted):
            raise _taken(dataset, path)
    return dataset


def _document_of(field: fo.Field) -> type | None:
    return getattr(field, "document_type", None)


def _taken(dataset: fo.Dataset, path: str) -> WildfoError:
    used_for = dataset.get_field(path)
    return WildfoError(f"wildfo needs the field {path!r}, but {dataset.name!r} uses it for a {used_for}. Rename it.")


def declare(dataset: fo.Dataset, fields: Mapping[str, fo.Field]) -> None:
    """Add the fields that are missing, by path. FiftyOne cannot load a sample with undeclared ones."""
    present = {path: dataset.get_field(path) for path in fields}
    for path, field in present.items():
        if field is not None and len({(type(each), _document_of(each)) for each in (field, fields[path])}) > 1:
            raise _taken(dataset, path)
        fields[path].null = True  # As FiftyOne's own are; otherwise a sample that lacks the value cannot be saved.
    for embedded in (False, True):
        if missing := {path: fields[path] for path in fields if present[path] is None and ("." in path) == embedded}:
            dataset._merge_sample_field_schema(missing)


def detection_fields(dataset: fo.Dataset) -> list[str]:
    """The top-level fields that hold boxes."""
    return list(dataset.get_field_schema(embedded_doc_type=fo.Detections))


def samples(dataset: fo.Dataset) -> Collection:
    """The raw samples. Its times are naive whatever FIFTYONE_TIMEZONE says, so a wall clock comes back unshifted."""
    return dataset._sample_collection.with_options(codec_options=CodecOptions())


def get_info(dataset: fo.Dataset, section: str) -> dict:
    """A section of `dataset.info["wildfo"]`, as the database has it now."""
    document = samples(dataset).database.datasets.find_one(dataset._doc.id, {f"info.wildfo.{section}": 1}) or {}
    return dict(document.get("info", {}).get("wildfo", {}).get(section, {}))


def set_info(dataset: fo.Dataset, changes: Mapping[str, object]) -> None:
    """Set paths below `dataset.info["wildfo"]` in one write that disturbs no other job's. None removes a path."""
    paths = {f"info.wildfo.{path}": value for path, value in {**changes, "version": FORMAT_VERSION}.items()}
    update = {
        "$set": {path: value for path, value in paths.items() if value is not None},
        "$unset": {path: "" for path, value in paths.items() if value is None},
    }
    samples(dataset).database.datasets.update_one({"_id": dataset._doc.id}, update)
    dataset._reload()


def refresh(dataset: fo.Dataset) -> None:
    """Bring the Sample objects that a program holds up to date after raw writes."""
    dataset._reload_docs(hard=True)


@contextmanager
def exclusive(dataset_name: str, activity: str) -> Iterator[None]:
    """Refuse to start an activity, such as 'importing', while another job on this machine does it on the dataset."""
    database = f"{fo.config.database_uri}/{fo.config.database_name}"
    with files.exclusive(f"{database}/{dataset_name}/{activity}", f"{activity} in {dataset_name!r}"):
        yield
