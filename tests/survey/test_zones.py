import numpy as np
import pytest

import wildfo
from wildfo.records import IGNORE_ZONE, Box
from wildfo.survey.zones import inside, polygon

TRIANGLE = ((0, 0), (0.4, 0), (0.4, 0.3))


@pytest.mark.parametrize(
    "text", ["0,0 0.4,0 0.4,0.3", "0, 0; .4, 0; .4, .3", "[(0,0), (0.4,0), (0.4,0.3)]\n", TRIANGLE]
)
def test_spellings_of_a_polygon(text):
    assert polygon(text) == TRIANGLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0 1,1", "from 3"),
        ("0,0 640,0 640,480", "pixels"),
        ("0,0 1,1 1,0 0,1", "crosses itself"),
        ("0,0 nan,1 1,0", "between 0 and 1"),
        ("top left", "not a polygon"),
        ([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], "not a polygon"),
    ],
)
def test_bad_polygons_are_refused(text, cause):
    with pytest.raises(wildfo.UsageError, match=cause):
        polygon(text)


def test_a_box_must_lie_mostly_inside_the_zones_together():
    zones = [polygon("0,0 0.25,0 0.25,0.5 0,0.5"), polygon("0.25,0 0.5,0 0.5,0.5 0.25,0.5")]
    xywh = [(0.2, 0.1, 0.1, 0.1), (0.41, 0.1, 0.1, 0.1), (0.44, 0.1, 0.1, 0.1), (0, 0, 1, 1), (-0.1, 0, 0.2, 0.1)]
    assert inside(np.array(xywh), zones).tolist() == [True, True, False, False, True]


def test_zones_belong_to_one_deployment_and_can_be_moved_undone_and_cleared(stored, image, boxes_of, cli):
    found = [Box("deer", (0.1, 0.1, 0.1, 0.1), 0.9), Box("deer", (0.7, 0.1, 0.1, 0.1), 0.9)]
    dataset = stored([image(0, found), image(0, found, site="b")])

    def after(*options):
        cli("zones", dataset.name, *options)
        return [box.suppressed == (IGNORE_ZONE,) for boxes in boxes_of(dataset) for box in boxes]

    assert after("--deployment", "a", "--zone", "0,0 0.5,0 0.5,1 0,1") == [True, False, False, False]
    assert after("--deployment", "a", "--zone", "1,0 0.5,0 0.5,1 1,1") == [False, True, False, False]
    assert after("--undo") == [False] * 4
    assert after() == [False, True, False, False]
    assert after("--deployment", "a", "--clear") == after() == [False] * 4
    assert "no deployment named 'z'" in cli("zones", dataset.name, "--deployment", "z", "--clear", status=2)
    cli("zones", dataset.name, "--zone", "0,0 1,0 1,1", status=2)
