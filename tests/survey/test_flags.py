import json
from itertools import permutations

import polars as pl
import pytest

import wildfo
from wildfo import store
from wildfo.records import Box, Location, RunInfo
from wildfo.store import flags
from wildfo.survey.flags import with_reason

ROCK = Box("boar", (0.6, 0.6, 0.2, 0.1), 0.6)
BRANCH = Box("crane", (0.0, 0.0, 0.1, 0.1), 0.6)


@pytest.mark.parametrize("weight", [0, 0.5])
def test_the_steps_give_one_result_in_any_order_and_undo_in_any_order(stored, image, boxes_of, tmp_path, weight):
    # Unless the rock and the branch are suppressed, they outvote the deer or seem to keep it company.
    visits = [["deer", "boar", "deer"], ["deer", "wolf", "deer"], ["wolf", "wolf", "fox"], ["deer", "crane", "deer"]]
    dataset = stored(
        image(
            600 * number + frame,
            [Box(label, (0.1 * number, 0.3, 0.1, 0.1), 0.8), ROCK, BRANCH],
            sequence=str(number),
            location=Location(50, 10),
        )
        for number, labels in enumerate(visits)
        for frame, label in enumerate(labels)
    )
    wolf = tmp_path / "wolf.geojson"
    wolf.write_text(json.dumps({"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}))
    (rock,) = (group.id for group in wildfo.find_repeats(dataset, min_sequences=4).groups if group.label == "boar")
    steps = [
        (lambda: wildfo.suppress_repeats(dataset, groups=rock), lambda: wildfo.restore_repeats(dataset)),
        (
            lambda: wildfo.ignore_zones(dataset, deployment="a", zones=["0,0 0.2,0 0.2,0.2 0,0.2"]),
            lambda: wildfo.ignore_zones(dataset, undo=True),
        ),
        (lambda: wildfo.smooth(dataset), lambda: wildfo.smooth(dataset, undo=True)),
        (lambda: wildfo.apply_ranges(dataset, wolf, weight=weight), lambda: wildfo.apply_ranges(dataset, undo=True)),
    ]
    untouched, results = dataset.values("det"), []
    for order in list(permutations(steps))[:: 7 if weight else 5]:
        for do, _ in order:
            do()
        results.append(boxes_of(dataset))
        for _, undo in order:
            undo()
        assert [each.to_dict() for each in dataset.values("det")] == [each.to_dict() for each in untouched]
    assert all(result == results[0] for result in results)
    seen = [(box.label, box.confidence) for boxes in results[0] for box in boxes if not box.suppressed]
    assert seen == [("deer", 0.8)] * 6 + [("wolf", 0.4)] * (2 if weight else 0) + [("fox", 0.8)] + [("deer", 0.8)] * 3


def test_a_box_that_is_edited_meanwhile_is_left_alone(stored, image, boxes_of):
    dataset = stored([image(0, ["fox", "deer"])])

    def mark(_, boxes):
        sample = dataset.first()
        sample.det.detections = sample.det.detections[1:]
        sample.save()
        return boxes.with_columns(with_reason("repeat", pl.col("label") == "fox"))

    with pytest.raises(wildfo.WildfoError, match="changed meanwhile"):
        flags.edit(store.select(dataset), RunInfo("det"), mark)
    assert [(box.label, box.suppressed) for box in boxes_of(dataset)[0]] == [("deer", ())]


def test_flags_that_came_with_an_import_survive_other_steps(stored, image, boxes_of):
    spot = (0.1, 0.1, 0.2, 0.2)
    imported = Box("fox", spot, 0.3, suppressed=("out of range",), raw_label="wolf", raw_confidence=0.6)
    dataset = stored([image(0, [imported], sequence="s"), image(1, [], site="b"), image(1, site="b", tags=["bare"])])
    for view in (dataset, dataset.match_tags("bare")):
        wildfo.smooth(view)
        wildfo.smooth(view, undo=True)
        wildfo.apply_ranges(view, undo=True)
        wildfo.ignore_zones(view)
        assert wildfo.find_repeats(view).groups == ()
    assert boxes_of(dataset.limit(1)) == [[imported]]
