"""The only code that knows MongoDB and FiftyOne's private parts."""

from wildfo.store.catalog import DEPLOYMENTS, RUNS, Catalog
from wildfo.store.datasets import dataset_names, declare, detection_fields, exclusive, open_dataset
from wildfo.store.documents import error_field
from wildfo.store.mongod import connect
from wildfo.store.reading import read, records, scan
from wildfo.store.runs import PROPOSALS, changing_run, find_runs, register_run, run_name, stored_runs
from wildfo.store.selection import Selection, Target, select
from wildfo.store.writing import add_tag, insert, remove_tag, update, update_all

__all__ = [
    "DEPLOYMENTS",
    "PROPOSALS",
    "RUNS",
    "Catalog",
    "Selection",
    "Target",
    "add_tag",
    "changing_run",
    "connect",
    "dataset_names",
    "declare",
    "detection_fields",
    "error_field",
    "exclusive",
    "find_runs",
    "insert",
    "open_dataset",
    "read",
    "records",
    "register_run",
    "remove_tag",
    "run_name",
    "scan",
    "select",
    "stored_runs",
    "update",
    "update_all",
]
