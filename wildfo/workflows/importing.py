"""Import: a card, a folder, an annotation file, another tool's results, an archive or a public dataset."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import fiftyone as fo

from wildfo import progress, store
from wildfo.errors import UsageError, WildfoError
from wildfo.formats import archives, folder, recipes, registry
from wildfo.formats.source import ReadOptions, Source
from wildfo.media.headers import MISSING
from wildfo.media.selection import FRAMES_PER_SECOND, MOTION, FrameChoice
from wildfo.memory import rare_gc
from wildfo.records import Deployment, ImageRecord, RunInfo
from wildfo.store import appearance, flags, husks, imports
from wildfo.store.runs import check_unused
from wildfo.workflows import deployments as deployment_records
from wildfo.workflows import follow_up, stand_ins
from wildfo.workflows.import_summary import Imported
from wildfo.workflows.intake import Intake
from wildfo.workflows.merging import Batch, Merger, Tally
from wildfo.workflows.placing import Placer
from wildfo.workflows.settling import ACTIVITY, settle

FOLDER = "folder"
FORMATS = (FOLDER, *registry.READABLE)
NO_FRAMES = "none"

_FROM_FOLDERS = (FOLDER, "megadetector", "speciesnet", "csv")
"""The formats whose paths are a survey's folders. Those of a training set say nothing about sites."""
_ADDS_IMAGES = "adds_images"
_WRAPPERS = 3


@rare_gc()
def import_source(
    source: str | os.PathLike[str],
    dataset: str | fo.Dataset | None = None,
    *,
    format: str | None = None,
    media_root: str | os.PathLike[str] | None = None,
    layout: str | None = None,
    as_run: str | None = None,
    site: str | None = None,
    deployment: str | None = None,
    frames: str = MOTION,
    frame_rate: float = FRAMES_PER_SECOND,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    orientation: str | None = None,
    encoding: str = "utf-8-sig",
) -> Imported:
    """Add a source's images, labels and results to a dataset. Repeating it adds only what is new.

    Args:
        source: a folder, an annotation or results file, an archive, or a recipe's name.
        dataset: made if need be. By default it is named after the source.
        format: one of `FORMATS`. By default it is recognised.
        media_root: the folder that the source's image paths start from.
        layout: what the levels of folders stand for, such as `site/species` or `_/site/deployment`.
        as_run: store the source's boxes as a run of this name, not as ground truth.
        site: the site of every image, for a card that does not say.
        deployment: the deployment of every image.
        frames: how a clip's frames are chosen: `motion`, `posture`, `rate`, or `none` to leave clips out.
        frame_rate: frames a second, for `rate`.
        columns: for tables, the header of the column that holds a role, as in `{"species": "Art"}`.
        day_first: how to read a date such as 01/02/2024.
        orientation: whether boxes were drawn on images as `displayed` or on their `stored` pixels.
        encoding: of tables.
    """
    if format is not None and (format := format.lower()) not in FORMATS:
        raise UsageError(f"wildfo cannot read {format!r}. Formats: {', '.join(FORMATS)}.")
    choice = None if frames == NO_FRAMES else FrameChoice(frames, frame_rate)
    levels = folder.Layout.parse(layout) if layout else None
    root = _absolute(media_root) if media_root else None
    options = ReadOptions(
        root, as_run and store.run_name(as_run), dict(columns or {}), day_first, orientation, encoding
    )
    content, about = _opened(os.fspath(source), format, options)
    name = dataset.name if isinstance(dataset, fo.Dataset) else dataset or default_name(source)
    result = _import(name, str(source), content, choice, layout=levels, site=site, deployment=deployment)
    return replace(result, about=about)


def import_records(
    records: Sequence[ImageRecord], dataset: str, *, deployments: Iterable[Deployment] = (), source: str = "records"
) -> Imported:
    """Import images that a program has described itself, under the same rules as a source's."""
    content = Source("records", records, len(records), list(deployments))
    return _import(dataset, source, content, FrameChoice())


def default_name(source: str | os.PathLike[str]) -> str:
    """The dataset's name when none is given."""
    path = _absolute(source)
    return folder.camera_folders(str(path), "")[0] if path.is_dir() else path.name.partition(".")[0]


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Links stay as they are: a path such as /Volumes/SD is the one that the user will know again.
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _opened(source: str, format: str | None, options: ReadOptions) -> tuple[Source, tuple[str, ...]]:
    """The source's content, and what the summary should say about a public dataset."""
    if source and (path := _absolute(source)).exists():
        return _read(archives.unpack(path) if archives.is_archive(path) else path, format, options), ()
    known = recipes.recipes()
    if not (recipe := known.get(source.lower())):
        raise UsageError(f"{source!r} is not a file, a folder or a recipe. Recipes: {', '.join(known)}.")
    return recipes.read(source.lower(), recipe, options), recipe.about()


def _read(path: Path, format: str | None, options: ReadOptions) -> Source:
    progress.report("Opening the source")
    if not format:
        path, format = _recognised(path, options)
    if format != FOLDER:
        return registry.read(path, format, options)
    if path.is_file() and not folder.is_media(path.name):
        raise UsageError(f"{path} is not a folder, an image or a clip. Leave out --format, or name the file's.")
    if options.run:
        raise UsageError(f"{path} holds images but no detections to store as a run. Import the results file with --as.")
    return folder.read(path)


def _recognised(path: Path, options: ReadOptions) -> tuple[Path, str]:
    """Where the annotations are, and their format. A download often wraps them in one more folder, or an archive."""
    fallback = path
    for _ in range(_WRAPPERS):
        if format := registry.recognise(path, options):
            return path, format
        entries = (each for each in path.iterdir() if not folder.is_litter(each.name)) if path.is_dir() else ()
        parts = (each for each in entries if folder.is_media(each.name) or each.is_dir() or archives.is_archive(each))
        if len(inside := list(islice(parts, 2))) != 1 or folder.is_media(inside[0].name):
            break
        if archives.is_archive(path := inside[0]):
            path = fallback = archives.unpack(path)
    return fallback, FOLDER


def _import(
    name: str,
    label: str,
    source: Source,
    choice: FrameChoice | None,
    *,
    layout: folder.Layout | None = None,
    site: str | None = None,
    deployment: str | None = None,
) -> Imported:
    # A source that fails at once, or is empty, leaves no dataset behind.
    first = list(islice(records := iter(source.images), 1))
    if not first and not source.deployments:
        raise WildfoError(f"{label} holds no images or clips.{_reasons(source.left_out)}")
    with store.exclusive(name, ACTIVITY), ExitStack() as locks:
        dataset = store.open_dataset(name, create=True)
        runs = [store.run_name(run.name) for run in source.runs]
        locks.enter_context(flags.changing(dataset, runs))
        follow_up.expect(dataset, runs)
        husks.mend(dataset)
        if first:
            tally = _add_images(dataset, source, chain(first, records), choice, layout, site, deployment)
            if tally.contents.clips:
                source.notes["absent or unreadable clips whose frames took their place"] += stand_ins.retire(dataset)
        else:
            tally = Tally()
            deployment_records.apply_table(dataset, source.deployments, source.notes)
        settled = settle(dataset)
        source.notes.update(follow_up.apply(dataset, runs))
        progress.report("Indexing")
        appearance.tidy(dataset)
    if first:
        _check_something_came_in(label, source, tally)
    return Imported(
        dataset=name,
        source=label,
        format=source.format,
        added=tally.added,
        known=tally.known,
        moved=tally.moved,
        replaced=tally.replaced,
        labelled=tally.labelled,
        attached=tally.attached,
        contents=tally.contents,
        runs=tuple(run.name for run in source.runs),
        samples=settled.samples,
        sites=settled.sites,
        deployments=len(settled.deployments),
        sequences=settled.sequences,
        left_out=dict(source.left_out + tally.left_out),
        notes=dict(source.notes + tally.notes),
        clock_warnings={name: each.clock_warning for name, each in settled.deployments.items() if each.clock_warning},
    )


def _add_images(
    dataset: fo.Dataset,
    source: Source,
    records: Iterable[ImageRecord],
    choice: FrameChoice | None,
    layout: folder.Layout | None,
    site: str | None,
    deployment: str | None,
) -> Tally:
    records = _with_storable_runs(source, records)
    runs = [_run_record(dataset, run) for run in source.runs]
    deployment_records.fill_in(dataset, source.deployments)
    imports.add_classes(dataset, source.classes)
    from_folders = source.format in _FROM_FOLDERS
    placer = Placer(dataset, source.notes, from_folders=from_folders, layout=layout, site=site, deployment=deployment)

    def complete(batch: Batch) -> None:
        placer.complete(batch)
        # Only now, so that results that fit no image leave no run behind.
        while runs and (batch.new or batch.writes):
            store.register_run(dataset, runs.pop(0))

    # Results for absent images become samples only in a dataset that those results started.
    add_absent = not source.attach or all(run.options[_ADDS_IMAGES] for run in runs)
    merger = Merger(dataset, source, complete, add_absent, rename=bool(layout or site or deployment))
    intake = Intake(source, choice, imports.clips(dataset), merger.tally.contents)
    return merger.merge(intake.ready(placer.named(progress.track(records, "Importing", source.total))))


def _with_storable_runs(source: Source, records: Iterable[ImageRecord]) -> Iterator[ImageRecord]:
    """A file may call its run anything, even `site`."""
    names = {run.name: store.run_name(run.name) for run in source.runs}
    if len(set(names.values())) < len(names):
        raise WildfoError(f"The source's runs have names that are too alike to tell apart: {', '.join(names)}.")
    source.runs = [replace(run, name=names[run.name]) for run in source.runs]
    if all(old == new for old, new in names.items()):
        return iter(records)
    return (replace(each, runs={names[run]: result for run, result in each.runs.items()}) for each in records)


def _run_record(dataset: fo.Dataset, run: RunInfo) -> RunInfo:
    """A run's record with this source's classes. Next month's results go into the same run."""
    if not (known := store.RUNS.read(dataset).get(run.name)):
        check_unused(dataset, run.name)
        return replace(run, options={**run.options, _ADDS_IMAGES: imports.is_empty(dataset)})
    if _ADDS_IMAGES not in known.options:
        raise UsageError(f"{dataset.name!r} has a run named {run.name!r} that wildfo made. Name this one with --as.")
    return replace(known, classes=tuple(dict.fromkeys(known.classes + run.classes)))


def _check_something_came_in(label: str, source: Source, tally: Tally) -> None:
    contents = tally.contents
    if not tally.added + tally.known:
        raise WildfoError(f"Nothing of {label} could be imported.{_reasons(source.left_out + tally.left_out)}")
    if contents.errors.total() == contents.images and (source.format == FOLDER or not contents.errors[MISSING]):
        raise WildfoError(f"No file of {label} can be read: {_listed(contents.errors)}.")


def _reasons(left_out: Counter[str]) -> str:
    return f" Left out: {_listed(left_out)}." if +left_out else ""


def _listed(counts: Counter[str]) -> str:
    return "; ".join(f"{what}: {count:,}" for what, count in (+counts).most_common())
