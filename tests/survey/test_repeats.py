from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wildfo
from wildfo import store
from wildfo.boxes import iou
from wildfo.records import REPEAT, Box
from wildfo.store.flags import move_decisions
from wildfo.survey import repeats
from wildfo.survey.repeats import Frame, find_spots

ROCK = Box("boar", (0.6, 0.6, 0.2, 0.1), 0.5)
FOX = Box("fox", (0.1, 0.1, 0.2, 0.1), 0.9)


@given(st.integers(0, 10**6), st.floats(0.5, 0.99))
def test_the_index_finds_what_comparing_every_box_finds(seed, min_iou):
    rng = np.random.default_rng(seed)
    centre = rng.uniform(0.02, 0.4, 4)
    xywh = np.abs(centre + rng.normal(0, 0.3 * (1 - min_iou), (300, 4)) * np.tile(centre[2:], 2))
    assert Frame(xywh).at(centre, min_iou).tolist() == np.flatnonzero(iou(xywh, centre) >= min_iou).tolist()


@given(st.integers(0, 10**6))
def test_a_jittering_rock_among_animals_is_found_once_in_any_order(seed):
    rng = np.random.default_rng(seed)
    rock = rng.uniform(0.02, 0.4, 4)
    jitter = rng.uniform(-0.015, 0.015, (15, 4)) * np.tile(rock[2:], 2)
    xywh = rng.permutation(np.vstack([rock + jitter, rng.uniform(0.02, 0.5, (200, 4))]))
    ((spot,),) = find_spots(xywh, np.arange(len(xywh)), 0.85, 15)
    assert iou(np.array(spot), rock) > 0.93


def test_a_rock_whose_box_wavers_is_still_one_group():
    xywh = np.array(ROCK.xywh) + np.random.default_rng(0).normal(0, 0.004, (5000, 4))
    (anchors,) = find_spots(xywh, np.arange(len(xywh)), 0.85, 15)
    assert (iou(xywh[:, None], np.array(anchors)).max(axis=1) >= 0.85).mean() > 0.98


@pytest.mark.parametrize("min_iou", [0.6, 0.85])
def test_a_busy_trail_gives_the_groups_of_a_search_without_shortcuts(min_iou):
    xywh = np.random.default_rng(0).normal((0.4, 0.5, 0.15, 0.1), (0.05, 0.01, 0.015, 0.01), (1500, 4))
    sequence, anchors = np.arange(len(xywh)) // 3, set()
    taken, tried = np.zeros((2, len(xywh)), bool)

    def free(centre, overlap=min_iou):
        return (iou(xywh, centre) >= overlap) & ~taken

    def recur(boxes):
        return len(set(sequence[boxes])) >= 15

    for seed in repeats._seeds(xywh, sequence, min_iou, 15):
        if taken[seed] or tried[seed]:
            continue
        tried |= free(xywh[seed], (1 + min_iou) / 2)
        if good := [each for each in (np.median(xywh[free(xywh[seed])], axis=0), xywh[seed]) if recur(free(each))]:
            taken |= free(good[0])
            anchors.add(tuple(good[0]))
        elif not recur(free(xywh[seed], 2 * min_iou - 1)):
            tried |= free(xywh[seed])
    with mock.patch.object(repeats, "_MAX_ANCHORS", len(xywh)):
        assert {anchor for spot in find_spots(xywh, sequence, min_iou, 15) for anchor in spot} == anchors
    assert len(anchors) > 5


def test_boxes_can_be_asked_to_agree_exactly(stored, image):
    boxes = [Box("boar", (n / 7, 0.3, 0.1, 0.1), 0.5) for n in range(6)]
    assert len(wildfo.find_repeats(stored(image(n, boxes) for n in range(15)), min_iou=1).groups) == 6


def test_only_separate_sequences_of_one_camera_count(stored, image):
    lens = Box("deer", (0, 0, 0.6, 0.6), 0.9)
    records = [image(n, [ROCK], site="resting", sequence="one") for n in range(40)]
    records += [image(n, [ROCK], site=f"camera {n % 2}", sequence=f"two {n}") for n in range(28)]
    records += [image(n, [lens, replace(ROCK, confidence=0.05)], site="weak", sequence=f"w{n}") for n in range(20)]
    records += [image(n, [ROCK], site=None) for n in range(20)]
    found = wildfo.find_repeats(stored(records))
    assert (found.groups, found.unplaced_images) == ((), 20)


@pytest.fixture
def rocky(stored, image):
    """A rock that is called boar or deer in 20 sequences at each of two cameras, and a fox that moves."""
    return stored(
        image(
            n * 600,
            [replace(FOX, xywh=(n / 40, 0.1, 0.1, 0.1)), replace(ROCK, label="deer" if n % 4 == 0 else "boar")],
            site=site,
            sequence=f"{site}{n}",
            tags=["real"] if n == 3 else [],
        )
        for site in "ab"
        for n in range(20)
    )


def test_nothing_changes_until_a_group_is_confirmed_and_it_is_restored_whole(rocky, boxes_of, cli):
    before = boxes_of(rocky)
    groups = {group["deployment"]: group for group in cli("repeats", rocky.name, "--json")["groups"]}
    assert [(g["label"], g["sequences"], g["sameness"]) for g in groups.values()] == [("boar", 20, None)] * 2
    assert groups["a"]["box_ids"] == [ids[1] for ids in rocky.values("det.detections.id")[:20]]
    assert boxes_of(rocky) == before

    assert "Suppressed 20 boxes" in cli("suppress", rocky.name, groups["a"]["id"].upper())
    assert [[box.suppressed for box in boxes] for boxes in boxes_of(rocky)] == [[(), (REPEAT,)]] * 20 + [[(), ()]] * 20
    assert rocky.first().det.detections[1].suppressed == [REPEAT]
    assert {event.species for event in wildfo.events(rocky).events if event.site == "a"} == {"fox"}
    assert wildfo.suppress_repeats(rocky, groups=groups["a"]["id"]).boxes == 0
    again = {group.id: (group.confirmed, group.suppressed) for group in wildfo.find_repeats(rocky).groups}
    assert again == {groups["a"]["id"]: (True, 20), groups["b"]["id"]: (False, 0)}

    assert wildfo.suppress_repeats(rocky, groups=[groups["b"]["id"]], spare_tag="real").boxes == 19
    assert wildfo.restore_repeats(rocky.limit(1), groups=[groups["a"]["id"]]).boxes == 20
    assert "Restored 19 boxes of 1 group" in cli("restore", rocky.name)
    assert boxes_of(rocky) == before
    assert "no group 'nope'" in cli("suppress", rocky.name, "nope", status=1)


def test_boxes_that_another_program_adds_wait_for_another_confirmation(rocky, image):
    (group,) = wildfo.find_repeats(rocky.limit(1)).groups
    wildfo.suppress_repeats(rocky, groups=group.id)
    store.insert(rocky, [image(10**5, [ROCK], sequence="later")])
    (now,) = wildfo.find_repeats(rocky.limit(1)).groups
    assert (now.id, now.boxes, now.suppressed) == (group.id, 21, 20)
    assert wildfo.suppress_repeats(rocky, groups=group.id).boxes == 1
    move_decisions(rocky, "det", None)
    with pytest.raises(wildfo.WildfoError, match="no group"):
        wildfo.restore_repeats(rocky, groups=group.id)


def test_labels_are_searched_only_when_named(stored, image):
    dataset = stored(image(n * 600, [], boxes=[Box("boar", ROCK.xywh)], sequence=str(n)) for n in range(15))
    assert wildfo.find_repeats(dataset).groups == ()
    (group,) = wildfo.find_repeats(dataset, run="ground_truth").groups
    wildfo.suppress_repeats(dataset, groups=group.id)
    assert wildfo.events(dataset).events == ()
    assert wildfo.restore_repeats(dataset).boxes == 15
    assert len(wildfo.events(dataset).events) == 15
