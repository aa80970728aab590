"""A stored survey as one zip: its database as extended JSON, its files, and what its release reported about it."""

import json
import zipfile

import fiftyone as fo
import polars as pl
from bson import json_util
from fiftyone.core.odm import get_db_conn

import wildfo

DATASET = "stored-survey"
ROOT = "<root>"
"""Stands for the survey's folder in every path."""


def reports(name):
    """What the steps that only read say about a dataset."""
    verbs = ("info", "list_runs", "list_deployments", "list_evaluations", "open_evaluations", "list_rounds")
    said = {verb: getattr(wildfo, verb)(name).as_json() for verb in verbs}
    said["events"] = wildfo.events(name, run="other").as_json()
    said["images_behind"] = wildfo.images_behind(name, "eval_other", outcome="fn")
    dataset = fo.load_dataset(name)
    said["views"] = {view: dataset.load_saved_view(view).count() for view in dataset.list_saved_views()}
    return said


def save(path, root):
    database, said = get_db_conn(), reports(DATASET)
    collections = {
        name: {"documents": documents, "indexes": [index["key"] for index in database[name].list_indexes()]}
        for name in sorted(database.list_collection_names())
        if name != "config" and (documents := list(database[name].find()))
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("database.json", json_util.dumps(collections).replace(str(root), ROOT))
        archive.writestr("reports.json", json.dumps(said | {"polars": pl.__version__}).replace(str(root), ROOT))
        for file in sorted(file for file in root.rglob("*") if file.is_file()):
            archive.write(file, f"files/{file.relative_to(root)}")


def restore(path, folder):
    """Put the dataset into the database and its files into `folder / "files"`. Returns its release's reports."""

    def read(name):
        return (folder / name).read_text().replace(ROOT, (folder / "files").as_posix())

    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    for name, content in json_util.loads(read("database.json")).items():
        get_db_conn()[name].insert_many(content["documents"])
        for keys in content["indexes"] if name.startswith("samples.") else ():
            get_db_conn()[name].create_index(list(keys.items()))
    return json.loads(read("reports.json"))
