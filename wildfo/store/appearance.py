"""How a dataset first looks in the App: sidebar, colours, indexes, saved views, workspaces and the box editor."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import chain, cycle

import fiftyone as fo
from fiftyone.core.utils import to_slug
from pymongo import IndexModel

from wildfo import files
from wildfo.labels import ANIMAL, GENERIC_CLASSES, PERSON
from wildfo.records import TRUTH, RunInfo
from wildfo.store import attached, states
from wildfo.store.catalog import Catalog
from wildfo.store.datasets import detection_fields, samples
from wildfo.store.documents import error_field
from wildfo.store.marks import REASONS, SCORE
from wildfo.store.runs import PROPOSALS, stored_runs

LABEL_COLOURS = {TRUTH: "#2fb36b", "species": "#1f9e9e", PROPOSALS: "#e0b000"}
HEATMAP_COLOUR = "#ff2050"
RUN_COLOURS = ("#ff7a1a", "#3d9bff", "#e455b4", "#9b7bff", "#e5484d", "#00b5d1", "#b5893f", "#8f9aa8")

WORKSPACES = {"Survey": "wildfo_survey", "Compare": "wildfo_compare", "Curate": "wildfo_curate"}
"""Each shows the grid beside one panel."""

INDEXED = (
    *("filepath", "created_at", "last_modified_at"),  # FiftyOne's own, unless it was killed as it made the dataset.
    *("site", "deployment", "sequence", "captured_at", "tags", states.BOX_LABEL, states.SPECIES_LABEL),
)

MAX_EDITOR_CLASSES = 1000
"""FiftyOne refuses more."""

_STOCK_GROUPS = ("metadata", "labels", "primitives", "other")
_FOLDED_GROUPS = ("files", "metadata", "primitives", "other")

_MADE = Catalog("appearance", str)
"""A digest of each thing as it was set here. Where the thing differs now, the user has changed it."""


def tidy(dataset: fo.Dataset) -> None:
    """Set up what is missing. Call it after any step that adds fields or classes. What the user changed stays."""
    with files.exclusive(f"{dataset._doc.id}/appearance", "tidying the dataset", wait=True):
        dataset._reload()
        _index(dataset)
        runs = list(stored_runs(dataset).values())
        known = states.kinds(labels := states.labels_in_use(dataset), runs)
        made = _MADE.read(dataset)
        before = dict(made)
        _arrange_sidebar(dataset, runs, made)
        _colour(dataset, runs, made)
        _set_up_editor(dataset, editor_classes(labels, runs), made)
        _save_views(dataset, _views(dataset, runs, known), made)
        _save_workspaces(dataset, made)
        if made != before:
            dataset.save()
            _MADE.write(dataset, made)


def colours(dataset: fo.Dataset) -> dict[str, str]:
    """The colour that the App draws each field in, where one is set."""
    fields = (dataset.app_config.color_scheme and dataset.app_config.color_scheme.fields) or ()
    return {field["path"]: field["fieldColor"] for field in fields if field.get("fieldColor")}


def editor_classes(labels: Sequence[str], runs: Sequence[RunInfo]) -> list[str]:
    """The names that a person can pick for a box. Where a classifier knows too many, those in use go first."""
    used = {*labels, *GENERIC_CLASSES}
    names = sorted((name for name, kind in states.kinds(labels, runs).items() if kind), key=lambda n: n not in used)
    return sorted(names[:MAX_EDITOR_CLASSES], key=str.casefold)


def workspace(panel: str) -> fo.Space:
    """The grid with a panel on its right."""
    sides = fo.Panel(type="Samples", pinned=True), fo.Panel(type=panel)
    # A space shows nothing unless it names its active child.
    spaces = [fo.Space(children=[side], active_child=side.component_id) for side in sides]
    return fo.Space(children=spaces, orientation="horizontal", sizes=[0.48, 0.52])


def _index(dataset: fo.Dataset) -> None:
    collection = samples(dataset)
    present = {index["key"][0][0] for index in collection.index_information().values()}
    wanted = [path for path in INDEXED if path not in present and dataset.get_field(path) is not None]
    if wanted:
        collection.create_indexes([IndexModel(path) for path in wanted])  # One pass builds them all.


def _first_time(made: dict[str, str], key: str) -> bool:
    new = key not in made
    made.setdefault(key, "")
    return new


def _keep_current(made: dict[str, str], key: str, current: object, wanted: object, put: Callable[[], object]) -> None:
    """Call `put` unless the thing is as wanted, or the user has made, changed or removed it. None stands for absent."""
    found, goal = (sha256(json.dumps(each, sort_keys=True).encode()).hexdigest()[:16] for each in (current, wanted))
    if found != goal and (found == made[key] if key in made else current is None):
        put()
        found = goal
    if found == goal:  # Also what a killed step put, and did not get to note.
        made[key] = goal


def _arrange_sidebar(dataset: fo.Dataset, runs: Sequence[RunInfo], made: dict[str, str]) -> None:
    layout = {
        "labels": [TRUTH, "species", PROPOSALS],
        "runs": [run.name for run in runs],
        "survey": ["site", "deployment", "captured_at", "night", "sequence", "location"],
        "mining": [SCORE, REASONS],
        "files": [
            *("filepath", "relative_path", "source_root", "clip", "clip_time", "fingerprint", "media_error"),
            *(error_field(run.name) for run in runs),
        ],
    }
    fields = dataset.get_field_schema()
    new = {
        name: [path for path in paths if path in fields and _first_time(made, f"sidebar {path}")]
        for name, paths in layout.items()
    }
    if not any(new.values()):
        return
    stock = dataset.app_config.sidebar_groups is None
    groups = list(dataset.app_config.sidebar_groups or fo.DatasetAppConfig.default_sidebar_groups(dataset))
    theirs = {path for group in groups if group.name not in _STOCK_GROUPS for path in group.paths}
    place = 0
    for name, paths in new.items():
        paths = [path for path in paths if path not in theirs]
        for group in groups:
            group.paths = [path for path in group.paths if path not in paths]
        target = next((group for group in groups if group.name == name), None)
        if target is None and paths:
            groups.insert(place + 1, target := fo.SidebarGroupDocument(name=name, paths=[]))
        if target is not None:
            target.paths, place = [*target.paths, *paths], groups.index(target)
    if stock:
        groups.sort(key=lambda group: group.name in _FOLDED_GROUPS)
        for group in groups:
            group.expanded = group.name not in _FOLDED_GROUPS
    dataset.app_config.sidebar_groups = groups


def _colour(dataset: fo.Dataset, runs: Sequence[RunInfo], made: dict[str, str]) -> None:
    taken = colours(dataset)
    free = chain((colour for colour in RUN_COLOURS if colour not in taken.values()), cycle(RUN_COLOURS))
    fixed = LABEL_COLOURS | dict.fromkeys(dataset.get_field_schema(embedded_doc_type=fo.Heatmap), HEATMAP_COLOUR)
    added = [
        {"path": path, "fieldColor": fixed.get(path) or next(free)}
        for path in (*fixed, *(run.name for run in runs))
        if dataset.has_sample_field(path) and _first_time(made, f"colour {path}") and path not in taken
    ]
    if added:
        scheme = dataset.app_config.color_scheme or fo.ColorScheme(
            color_by="field", color_pool=list(fo.app_config.color_pool), opacity=0.9
        )
        scheme.fields = [*(scheme.fields or ()), *added]
        dataset.app_config.color_scheme = scheme


def _set_up_editor(dataset: fo.Dataset, classes: list[str], made: dict[str, str]) -> None:
    # Written out, because a generated schema would offer the marks of evaluations for editing.
    wanted = {"type": "detections", "component": "dropdown", "classes": classes, "attributes": []}
    for field in [name for name in detection_fields(dataset) if name in (TRUTH, PROPOSALS)]:
        put = partial(dataset.set_label_schemas, {**dataset.label_schemas, field: wanted})
        _keep_current(made, f"editor {field}", dataset.label_schemas.get(field), wanted, put)
        if f"editor {field}" in made and _first_time(made, f"editing {field}"):
            dataset.activate_label_schemas(field)


def _views(
    dataset: fo.Dataset, runs: Sequence[RunInfo], known: dict[str, str | None]
) -> Iterator[tuple[str, str, fo.DatasetView]]:
    for name, kind in {"animals": ANIMAL, "people": PERSON}.items():
        showing = states.showing(states.of_kind(kind, known), runs)
        yield name, "By the labels or, where there are none, by any run", dataset.match(showing)
    yield "blanks", "Labelled as empty, or no run found anything", dataset.match(states.blank(known, runs))
    yield "failures", "Missing or unreadable, or a run failed", dataset.match(states.failed(runs))
    if dataset.has_sample_field("sequence") and dataset.has_sample_field("captured_at"):
        grouped = dataset.exists("sequence").group_by("sequence", order_by="captured_at", create_index=False)
        yield "sequences", "One tile for each trigger", grouped
    hard = dataset.match({SCORE: {"$ne": None}})
    if dataset.has_sample_field(SCORE):
        hard = hard.sort_by(SCORE, reverse=True, create_index=False)
    yield "hard examples", "The last mining pass, hardest first", hard


def _save_views(dataset: fo.Dataset, views: Iterator[tuple[str, str, fo.DatasetView]], made: dict[str, str]) -> None:
    saved = {view.slug: view for view in dataset._doc.get_saved_views()}
    for name, description, view in views:
        stored = saved.get(to_slug(name))
        current = stored and [_without_uuid(json.loads(stage)) for stage in stored.view_stages]
        put = partial(attached.save_view, dataset, name, view, description)
        _keep_current(made, f"view {name}", current, view._serialize(include_uuids=False), put)


def _without_uuid(stage: dict) -> dict:
    return {key: value for key, value in stage.items() if key != "_uuid"}


def _save_workspaces(dataset: fo.Dataset, made: dict[str, str]) -> None:
    for name, panel in WORKSPACES.items():
        if _first_time(made, f"workspace {name}") and to_slug(name) not in map(to_slug, dataset.list_workspaces()):
            dataset.save_workspace(name, workspace(panel), description=f"The images beside wildfo's {name} panel")
