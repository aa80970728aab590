"""The steps that the faults hit, and what must be the same afterwards."""

from contextlib import contextmanager

import fiftyone as fo
import pytest

import wildfo
from wildfo import progress

STEPS = {
    "import": lambda name, source, out: wildfo.import_source(source, name),
    "predict": lambda name, source, out: wildfo.predict(name, "again=demo-aps"),
    "evaluate": lambda name, source, out: wildfo.evaluate(name),
    "export": lambda name, source, out: wildfo.export(name, out),
}

_VARYING = ("_id", "created_at", "last_modified_at")


@contextmanager
def during(stage, fault, done=0):
    """Let a fault strike once, when a stage has come so far."""
    waiting = [fault]

    def listen(now, count, total):
        if waiting and now.startswith(stage) and count >= done:
            waiting.pop()()

    with progress.listening(listen), pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress, "REPORT_SECONDS", 0)
        patch.setattr("wildfo.workflows.predict.WRITE_SECONDS", 0)
        yield
    assert not waiting, f"{stage} never came"


def midway(step, fault):
    """Let a fault strike when one of STEPS has done a part of its writing."""
    stages = {"import": "Finding sequences", "predict": "Predicting", "evaluate": "Storing", "export": "Exporting"}
    return during(stages[step], fault, 10 if step in ("predict", "export") else 0)


def checkpoint():
    """Have mongod write to its disk now. By itself it does so ten times a second, and in full once a minute."""
    fo.core.odm.get_db_client().admin.command("fsync")


def label_by_hand(dataset):
    """Draw a box as the App's editor does, and confirm a blank and name a species in review."""
    drawn, blank, named = dataset.limit(3)
    drawn["ground_truth"] = fo.Detections(detections=[fo.Detection(label="fox", bounding_box=[0.1, 0.2, 0.3, 0.4])])
    drawn.save()
    wildfo.review(dataset, blank.id, "blank")
    wildfo.review(dataset, named.id, "species", label="deer")


def human_labels(dataset):
    """Those of `label_by_hand`, as the database has them now."""
    boxes = [f"ground_truth.detections.{name}" for name in ("id", "label", "bounding_box", "origin")]
    return dataset.limit(3).values([*boxes, "ground_truth.origin", "species.classifications.label", "reviewed_at"])


def state(dataset):
    """All that the dataset holds, without the ids and times in which two runs of one step differ."""
    dataset.reload()
    evaluations = {each.key: each.state for each in wildfo.list_evaluations(dataset).evaluations}
    return {
        "samples": sorted((_steady(sample.to_dict()) for sample in dataset), key=lambda sample: sample["filepath"]),
        "fields": set(dataset.get_field_schema(flat=True)),
        "views": {name: dataset.load_saved_view(name).count() for name in dataset.list_saved_views()},
        "classes": dataset.classes,
        "deployments": wildfo.list_deployments(dataset).as_json()["deployments"],
        "runs": {name: run.processed for name, run in wildfo.list_runs(dataset).runs.items()},
        "evaluations": evaluations,
        "figures": {key: wildfo.open_evaluations(dataset, key).as_json()["runs"] for key in evaluations},
        "attached": [len(dataset._doc.runs), len(dataset._doc.evaluations), len(dataset._doc.saved_views)],
        "rounds": [(each.number, each.images, each.added) for each in wildfo.list_rounds(dataset).rounds],
    }


def files_in(folder):
    """Every file below a folder, hidden ones too, with its content. A data.yaml holds a new id each time."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.name == "data.yaml" or path.read_bytes() for path in paths}


def _steady(value):
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in value.items() if not key.endswith(_VARYING)}
    return list(map(_steady, value)) if isinstance(value, list) else value
