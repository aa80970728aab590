from random import Random

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wildfo.boxes import Boxes
from wildfo.evaluation import matching
from wildfo.evaluation.classes import ClassMismatchError, reconcile
from wildfo.evaluation.curves import sweep
from wildfo.evaluation.error_types import Kind, classify
from wildfo.evaluation.scores import IOU_THRESHOLDS, Scores
from wildfo.records import Box

CLASSES = ("a", "b", "c")
LEFT, RIGHT = (0.1, 0.1, 0.2, 0.2), (0.6, 0.6, 0.2, 0.2)
HALF_LEFT = (0.2, 0.1, 0.2, 0.2)


def crowded(seed, images=30):
    """Boxes on a coarse grid, so that overlaps and confidences often tie."""
    rng = Random(seed)

    def boxes(most, **fields):
        return [
            Box(
                rng.choice(CLASSES),
                tuple(rng.randint(*span) / 16 for span in ((0, 2), (0, 2), (5, 8), (5, 8))),
                **{name: draw() for name, draw in fields.items()},
            )
            for _ in range(rng.randint(0, most))
        ]

    true = [boxes(6, crowd=lambda: rng.random() < 0.1) for _ in range(images)]
    return true, [boxes(12, confidence=lambda: rng.randint(1, 20) / 20) for _ in range(images)]


def by_pycocotools(true, predicted):
    def annotations(images):
        return [
            {"image_id": image, "category_id": CLASSES.index(box.label), "bbox": list(box.xywh), "area": 1}
            | {"iscrowd": int(box.crowd), "score": box.confidence}
            for image, boxes in enumerate(images)
            for box in boxes
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(true))],
        "categories": [{"id": index} for index in range(len(CLASSES))],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations(true), 1)],
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(annotations(predicted)), "bbox")
    reference.params.iouThrs, reference.params.areaRng = np.array(IOU_THRESHOLDS), reference.params.areaRng[:1]
    reference.evaluate()
    reference.accumulate()
    return reference.eval["precision"][..., 0, -1].transpose(0, 2, 1), reference.eval["recall"][..., 0, -1]


@pytest.mark.parametrize("seed", range(8))
def test_curves_equal_pycocotools_with_ties_and_crowds(scored, seed, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 50)
    true, predicted = crowded(seed)
    ours = sweep(Scores.concatenate([scored(true[:11], predicted[:11]), scored(true[11:], predicted[11:])]))
    precision, recall = by_pycocotools(true, predicted)
    np.testing.assert_allclose(ours.precision, precision, atol=1e-9)
    np.testing.assert_allclose(ours.recall, recall, atol=1e-9)


def test_one_matching_holds_for_any_threshold_and_any_subset_of_images(scored):
    true, predicted = crowded(0)
    keep = np.arange(len(true)) % 3 > 0
    fewer = [
        [box for box in boxes if box.confidence >= 0.5] for boxes, kept in zip(predicted, keep, strict=True) if kept
    ]
    direct = scored([boxes for boxes, kept in zip(true, keep, strict=True) if kept], fewer)
    derived = scored(true, predicted).on_images(keep).above(0.5)
    assert derived.found.drop("slot").equals(direct.found.drop("slot"))
    assert derived.truth.equals(direct.truth)


def test_a_herd_of_more_than_a_hundred_can_score_full_marks(scored):
    herd = [(x / 15, y / 10, 0.05, 0.05) for x in range(15) for y in range(10)]
    assert sweep(scored([[Box("gnu", at) for at in herd]], [[Box("gnu", at, 0.9) for at in herd]])).precision.min() == 1


@pytest.mark.parametrize(
    ("predicted", "kinds", "fate"),
    [
        ([], [], Kind.MISS),
        ([("a", LEFT)], [Kind.CORRECT], Kind.CORRECT),
        ([("a", LEFT), ("a", LEFT)], [Kind.CORRECT, Kind.DUPLICATE], Kind.CORRECT),
        ([("b", LEFT)], [Kind.WRONG_SPECIES], Kind.WRONG_SPECIES),
        ([("b", LEFT), ("a", LEFT)], [Kind.WRONG_SPECIES, Kind.CORRECT], Kind.CORRECT),
        ([("a", HALF_LEFT)], [Kind.LOOSE_BOX], Kind.LOOSE_BOX),
        ([("b", HALF_LEFT)], [Kind.LOOSE_BOX], Kind.MISS),
        ([("a", RIGHT)], [Kind.BACKGROUND], Kind.MISS),
        ([("a", (0.1, 0.1, 0, 0))], [Kind.BACKGROUND], Kind.MISS),
    ],
)
def test_each_error_gets_its_kind(predicted, kinds, fate):
    found = Boxes.from_lists([[Box(label, at, 0.9 - rank / 10) for rank, (label, at) in enumerate(predicted)]])
    verdicts = classify(Boxes.from_lists([[Box("a", LEFT)]]).with_classes(CLASSES), found.with_classes(CLASSES))
    assert verdicts.found.tolist() == kinds
    assert verdicts.truth.tolist() == [fate]


COCO_NAMES = ["person", "car", "zebra", "mouse", "bench", "toothbrush"]


@pytest.mark.parametrize(
    ("labels", "run", "fold", "truth", "found", "said"),
    [
        (["Red_Fox"], ["red fox"], False, ["Red_Fox"], ["Red_Fox"], None),
        (["fox", "car"], ["animal", "vehicle"], False, ["animal", "vehicle"], ["animal", "vehicle"], "folded: fox"),
        (["animal"], ["fox", "hare"], False, ["animal"], ["animal", "animal"], "folded: fox, hare"),
        (["fox", "Human"], ["fox", "person"], False, ["fox", "person"], ["fox", "person"], "Human is scored as person"),
        (["fox", "hare"], ["fox"], False, ["fox", "hare"], ["fox"], "never says hare"),
        (["fox"], ["fox", "hare"], False, ["fox"], ["fox", "hare"], "No label here says hare"),
        (["fox", "empty"], ["hare"], True, ["animal", None], ["animal"], "folded: fox, hare"),
        (["mouse"], COCO_NAMES, True, ["animal"], ["person", "vehicle", "animal", None, None, None], "left out: bench"),
    ],
)
def test_classes_are_matched_by_name_and_every_misfit_is_said(labels, run, fold, truth, found, said):
    classes = reconcile(labels, run, fold=fold)
    assert [classes.truth.get(name) for name in labels] == truth
    assert [classes.found.get(name) for name in run] == found
    assert said in " ".join(classes.notes) if said else not classes.notes


def test_no_common_class_is_refused_rather_than_scored_zero():
    with pytest.raises(ClassMismatchError, match=r"zebra.*fox.*--any-animal"):
        reconcile(["fox"], ["zebra"])
