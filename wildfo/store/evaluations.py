"""Stored evaluations: FiftyOne's own, and beside each a run of wildfo's that holds its figures and per-box scores.

Both are FiftyOne runs, so they are cloned and deleted with their dataset. A token in the evaluation names its partner.
"""

import json
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from hashlib import sha256
from io import BytesIO
from itertools import count

import fiftyone as fo
import numpy as np
import polars as pl
from fiftyone import ViewField as F
from gridfs import GridFS
from pydantic import TypeAdapter

from wildfo.errors import WildfoError
from wildfo.evaluation.curves import Sweep
from wildfo.evaluation.figures import Draws, Figures, Measured
from wildfo.evaluation.ranking import Ranking
from wildfo.evaluation.scores import Scores
from wildfo.records import TRUTH, Origin
from wildfo.store import attached, husks, native, scoring
from wildfo.store.datasets import samples
from wildfo.store.documents import now
from wildfo.store.selection import Selection

_METHOD = "wildfo_scores"
_SUFFIXES = ("", "_tp", "_fp", "_fn", "_id", "_iou")
_TABLES = ("images", "truth", "found")
_FIGURES = TypeAdapter(Figures)


@dataclass(frozen=True)
class Settings:
    """All that it takes to make an evaluation again."""

    run: str
    threshold: float
    any_animal: bool = False
    raw: bool = False
    tag: str | None = None
    view: str | None = None
    """A digest of the ids, where a view chose the images."""

    @property
    def scope(self) -> tuple[str | None, str | None]:
        return self.tag, self.view


@dataclass(frozen=True)
class Stored:
    key: str
    settings: Settings
    token: str
    created: datetime
    """UTC."""
    finished: bool


@dataclass(frozen=True)
class Scope:
    """The images that an evaluation was asked for."""

    selection: Selection
    tag: str | None = None
    ids: pl.DataFrame | None = None
    """Where they are neither a whole dataset nor a tag."""

    @property
    def view(self) -> str | None:
        return None if self.ids is None else sha256(self.ids["id"].str.join().item().encode()).hexdigest()[:8]


def scope_of(selection: Selection) -> Scope:
    plain = selection.whole() if selection.tag is None else selection.whole().tagged(selection.tag)
    if (selection.ids, selection.conditions) != (None, plain.conditions):
        ids = scoring.stamps(selection).select("id")
        if len(ids) != plain.count():
            return Scope(selection, selection.tag, ids)
    return Scope(plain, selection.tag)


def stored_scope(dataset: fo.Dataset, stored: Stored) -> Scope:
    whole, tag = Selection(dataset), stored.settings.tag
    if stored.settings.view is None:
        return Scope(whole if tag is None else whole.tagged(tag), tag)
    ids = load_table(dataset, stored, "view")
    return Scope(whole.only(ids["id"]), tag, ids)


def stored_evaluations(dataset: fo.Dataset) -> dict[str, Stored]:
    """Those that wildfo made, as the database has them now, oldest first."""
    dataset._reload(hard=True)
    found = []
    for key, document in dataset._doc.evaluations.items():
        if (notes := getattr(document, "config", {}).get("wildfo")) and dataset.has_sample_field(
            run := document.config["pred_field"]
        ):
            settings = json.loads(notes)
            token = settings.pop("token")
            finished = bool(document.results) and _partner(token) in dataset._doc.runs
            found.append(Stored(key, Settings(run, **settings), token, document.timestamp, finished))
    return {each.key: each for each in sorted(found, key=lambda each: each.created)}


def find_evaluation(dataset: fo.Dataset, key: str) -> Stored:
    """A finished evaluation."""
    if (stored := (known := stored_evaluations(dataset)).get(key)) is None:
        raise WildfoError(
            f"{dataset.name!r} has no evaluation {key!r} of wildfo's. It has: {', '.join(known) or 'none'}."
        )
    if not stored.finished:
        raise WildfoError(f"The evaluation {key!r} is still running or was interrupted. Evaluate the run again.")
    return stored


def new_key(dataset: fo.Dataset, settings: Settings) -> str:
    """`eval_<run>[_<scope>]`, numbered if that, or a field that it needs, belongs to something else."""
    scope = f"view_{settings.view}" if settings.view else settings.tag
    parts = ["eval", settings.run, *([scope] if scope else []), *(["raw"] if settings.raw else [])]
    base = "".join(c if f"_{c}".isidentifier() else "_" for c in "_".join(parts))
    taken = {*dataset.get_field_schema(), *(key + suffix for key in dataset.list_evaluations() for suffix in _SUFFIXES)}
    keys = (base if number == 1 else f"{base}_{number}" for number in count(1))
    return next(key for key in keys if taken.isdisjoint(key + suffix for suffix in _SUFFIXES))


def begin(dataset: fo.Dataset, key: str, settings: Settings) -> Stored:
    """Put an unfinished evaluation in the place of any with this key."""
    token = uuid.uuid4().hex[:12]
    notes = {name: value for name, value in asdict(settings).items() if name != "run"} | {"token": token}
    with attached.replacing(dataset, dataset._doc.evaluations, key):
        native.register(dataset.view(), key, settings.run, json.dumps(notes))
    _set_view(dataset, key, settings)
    _drop_orphans(dataset)
    return Stored(key, settings, token, now(), finished=False)


def _set_view(dataset: fo.Dataset, key: str, settings: Settings) -> None:
    """The images and boxes that FiftyOne shows as the evaluation's."""
    if settings.view:  # A list of their ids might not fit in the run's document.
        view = dataset.exists(f"{key}_tp")
    else:
        view = dataset.exists(TRUTH).exists(settings.run).match({f"{TRUTH}.origin": {"$ne": Origin.BULK.value}})
        view = view if settings.tag is None else view.match({"tags": {"$eq": settings.tag}})
    # Not by the boxes' marks, which get another name when someone renames the evaluation in the App.
    confidence = F("raw_confidence").if_null(F("confidence")) if settings.raw else F("confidence")
    counts = confidence.if_null(1) >= settings.threshold
    counts = counts if settings.raw else counts & (F("suppressed").length() == 0)
    view = view.filter_labels(settings.run, counts, only_matches=False)
    document = dataset._doc.evaluations[key]
    document.view_stages = attached.stages_of(view)
    document.save()


def save_scores(
    dataset: fo.Dataset, stored: Stored, scope: Scope, scores: Scores, ranking: Ranking, measured: Measured
) -> None:
    tables = {name: getattr(scores, name) for name in _TABLES} | ({} if scope.ids is None else {"view": scope.ids})
    about = {
        "classes": scores.classes,
        "images": sha256(scores.images["id"].str.join().item().encode()).hexdigest(),
        "figures": _FIGURES.dump_python(measured.figures),
        "draws": [(each.metric, each.label, each.value, each.groups) for each in measured.draws],
    }
    key = _partner(stored.token)
    dataset.register_run(key, dataset.init_run(method=_METHOD))
    with tempfile.TemporaryFile() as spool:
        with zipfile.ZipFile(spool, "w") as archive:
            archive.writestr("about.json", json.dumps(about))
            np.savez(arrays := BytesIO(), draws=[each.values for each in measured.draws], **ranking.arrays())  # type: ignore[arg-type]
            archive.writestr("arrays.npz", arrays.getvalue())
            for name, table in tables.items():
                with archive.open(f"{name}.arrow", "w", force_zip64=True) as member:
                    table.write_ipc(member, compression="lz4")
        spool.seek(0)
        with native.new_results(dataset, dataset._doc.runs[key]) as file:
            shutil.copyfileobj(spool, file)


def finish(dataset: fo.Dataset, stored: Stored, rows: native.Rows, classes: tuple[str, ...], sweep: Sweep) -> None:
    """The last step, after marks and scores: only now does FiftyOne, or wildfo, see a whole evaluation."""
    with native.new_results(dataset, dataset._doc.evaluations[stored.key]) as file:
        rows.write(file, classes, sweep)


def load_measured(dataset: fo.Dataset, stored: Stored) -> tuple[Measured, str]:
    """The figures as they were stored, and a digest of the images' ids."""
    with _archive(dataset, stored) as archive:
        about, values = json.loads(archive.read("about.json")), np.load(BytesIO(archive.read("arrays.npz")))["draws"]
    figures, run = _FIGURES.validate_python(about["figures"]), stored.settings.run
    notes = figures.notes + [f"{run} was named {figures.run} when it was evaluated."] * (run != figures.run)
    draws = [Draws(*head, drawn) for head, drawn in zip(about["draws"], values, strict=True)]  # type: ignore[call-arg]
    return Measured(replace(figures, run=run, notes=notes), draws), about["images"]


def load_scores(dataset: fo.Dataset, stored: Stored) -> Scores:
    with _archive(dataset, stored) as archive:
        classes = tuple(json.loads(archive.read("about.json"))["classes"])
    return Scores(classes, *(load_table(dataset, stored, name) for name in _TABLES))


def load_ranking(dataset: fo.Dataset, stored: Stored) -> Ranking:
    with _archive(dataset, stored) as archive:
        return Ranking.from_arrays(np.load(BytesIO(archive.read("arrays.npz"))))


def load_table(dataset: fo.Dataset, stored: Stored, name: str) -> pl.DataFrame:
    with _archive(dataset, stored) as archive:
        return pl.read_ipc(archive.read(f"{name}.arrow")).rechunk()


@contextmanager
def _archive(dataset: fo.Dataset, stored: Stored) -> Iterator[zipfile.ZipFile]:
    results = dataset._doc.runs[_partner(stored.token)].results
    with GridFS(samples(dataset).database).get(results.grid_id) as file, zipfile.ZipFile(file) as archive:
        yield archive


def last_check(dataset: fo.Dataset, stored: Stored) -> dict:
    """What `record_check` was last given."""
    return dict(dataset._doc.runs[_partner(stored.token)].results_meta)


def record_check(dataset: fo.Dataset, stored: Stored, **facts: object) -> None:
    changes = {f"results_meta.{name}": value for name, value in facts.items()}
    samples(dataset).database.runs.update_one({"_id": dataset._doc.runs[_partner(stored.token)].id}, {"$set": changes})


def delete_evaluation(dataset: fo.Dataset, key: str) -> None:
    """With its marks and scores."""
    dataset.delete_evaluation(key)
    _drop_orphans(dataset)


def delete_evaluations_of(dataset: fo.Dataset, run: str) -> list[str]:
    """Delete every evaluation of a run, whoever made it, and return their keys."""
    for key in (keys := _keys_of(dataset, run)):
        delete_evaluation(dataset, key)
    return keys


def rename_evaluations_of(dataset: fo.Dataset, run: str, new: str) -> dict[str, str]:
    """Call this once a run's field has its new name. Returns the new key for each old one."""
    for key in (keys := _keys_of(dataset, run)):
        document = dataset._doc.evaluations[key]
        document.config["pred_field"] = new
        document.save()
    ours, renamed = stored_evaluations(dataset), {key: key for key in keys}
    for key in ours.keys() & renamed:
        renamed[key] = new_key(dataset, ours[key].settings)
        dataset.rename_evaluation(key, renamed[key])
        _set_view(dataset, renamed[key], ours[key].settings)
    husks.mend(dataset)
    return renamed


def _keys_of(dataset: fo.Dataset, run: str) -> list[str]:
    dataset._reload(hard=True)
    return dataset.list_evaluations(pred_field=run)


def _partner(token: str) -> str:
    return f"{_METHOD}_{token}"


def _drop_orphans(dataset: fo.Dataset) -> None:
    """FiftyOne deletes and replaces an evaluation without knowing of its partner."""
    wanted = {_partner(stored.token) for stored in stored_evaluations(dataset).values()}
    for key in dataset.list_runs():
        if key.startswith(_partner("")) and key not in wanted:
            attached.delete_run(dataset, key)
