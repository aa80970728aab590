"""FiftyOne's own evaluation run and results, written from arrays. Tests hold them equal to `evaluate_detections`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import fiftyone as fo
import numpy as np
from fiftyone.core.odm.runs import RunDocument
from fiftyone.utils.eval.coco import COCODetectionResults, COCOEvaluationConfig
from gridfs import GridFS, GridIn
from pydantic_core import to_json

from wildfo.boxes import Boxes
from wildfo.evaluation.curves import RECALLS, Sweep
from wildfo.evaluation.matching import MATCH_IOU, NONE, Matches
from wildfo.evaluation.scores import IOU_THRESHOLDS
from wildfo.records import TRUTH
from wildfo.store.datasets import declare, samples
from wildfo.store.evaluation_marks import box_ids

MISSING = "(none)"

_CHUNK_BYTES = 4 * 2**20


def register(view: fo.DatasetView, key: str, run: str, notes: str) -> None:
    """Start an evaluation, in place of any of the same key. It has no results yet, so nothing takes it for whole."""
    config = COCOEvaluationConfig(run, TRUTH, iou=MATCH_IOU, classwise=True, compute_mAP=True, wildfo=notes)
    config.max_preds = None  # COCO's cap of 100 boxes would count the rest of a herd as missed.
    method, dataset = config.build(), view._root_dataset
    # Always a new run document: the Model Evaluation panel caches by its id.
    method.register_run(view, key, cleanup=False)
    kinds = {"": fo.StringField, "_id": fo.StringField, "_iou": fo.FloatField}
    declare(
        dataset,
        {f"{key}_{count}": fo.IntField() for count in ("tp", "fp", "fn")}
        | {f"{field}.detections.{key}{suffix}": kind() for field in (TRUTH, run) for suffix, kind in kinds.items()},
    )
    method.add_fields_to_sidebar_group(dataset, key, omit_fields=(run, TRUTH))


class Rows:
    """The matches of FiftyOne's results, as compressed JSON: a million images' worth of objects would not fit."""

    def __init__(self) -> None:
        self.columns: dict[str, list[bytes]] = {
            name: [] for name in ("ytrue", "ypred", "ious", "confs", "ytrue_ids", "ypred_ids")
        }

    def add(self, truth: Boxes, found: Boxes, matches: Matches) -> None:
        """A row for each prediction, then one for each true box that has none."""
        missed = np.flatnonzero(matches.found_of == NONE)
        true = np.concatenate([matches.truth_of, missed])
        predicted = np.concatenate([np.arange(len(found)), np.full(len(missed), NONE)])
        values = (
            np.append(truth.names, MISSING)[true],
            np.append(found.names, MISSING)[predicted],
            np.append(matches.iou, np.nan)[predicted],
            np.append(found.confidence, np.nan)[predicted],
            box_ids(truth)[true],
            box_ids(found)[predicted],
        )
        for parts, column in zip(self.columns.values(), values, strict=True):
            if len(column):
                text = to_json(column.tolist(), inf_nan_mode="null")[1:-1]
                parts.append(zlib.compress(b"," * bool(parts) + text, 1))

    def write(self, file: GridIn, classes: tuple[str, ...], sweep: Sweep) -> None:
        curves = {"precision": sweep.precision, "thresholds": sweep.confidence, "recall_sweep": sweep.recall}
        head = {
            "cls": f"{COCODetectionResults.__module__}.{COCODetectionResults.__name__}",
            "classes": classes,
            "missing": MISSING,
            "iou_threshs": IOU_THRESHOLDS,
            "recall": RECALLS.tolist(),
            **{name: np.nan_to_num(values, nan=-1).tolist() for name, values in curves.items()},
        }
        file.write(to_json(head)[:-1])
        for name, parts in self.columns.items():
            file.writelines(chain([f',"{name}":['.encode()], map(zlib.decompress, parts), [b"]"]))
        file.write(b"}")


@contextmanager
def new_results(dataset: fo.Dataset, run: RunDocument) -> Iterator[GridIn]:
    """A file that becomes a run's results, in one step, when the block ends well."""
    database = samples(dataset).database
    with GridFS(database).new_file(chunk_size=_CHUNK_BYTES) as file:
        yield file
    database.runs.update_one({"_id": run.id}, {"$set": {"results": file._id}})
    run.reload()
