"""What was decided for a run holds for the boxes that it gets later."""

import json
import shutil
import time
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest

import wildfo
from tests.cards import at, photo, stored, untidied  # noqa: F401
from wildfo import files, store
from wildfo.records import IGNORE_ZONE, OUT_OF_RANGE, REPEAT
from wildfo.store import flags

pytestmark = pytest.mark.usefixtures("untidied")

CLASSES = ["deer", "boar", "wolf", "person"]
ROCK, BRANCH = ("boar", [0.6, 0.6, 0.2, 0.1]), ("person", [0.0, 0.0, 0.1, 0.1])
ZONE = "0,0 0.2,0 0.2,0.2 0,0.2"
VISITS = [["deer", "boar", "deer"], ["wolf"]]
ALL = {REPEAT, IGNORE_ZONE, OUT_OF_RANGE, "smoothed"}


@pytest.fixture
def month(tmp_path, dataset_name):
    """Import one more month of two cameras, each with a rock, a branch, an odd frame and a wolf, and its results."""
    images = []

    def add(number, tag=None):
        for camera in "AB":
            for visit, labels in enumerate(VISITS):
                for frame, label in enumerate(labels):
                    name = f"{camera}/{number}-{visit}{frame}.JPG"
                    photo(
                        tmp_path / "cards" / name, at(frame, 30 * number + visit), gps=("N", (50,) * 3, "E", (9,) * 3)
                    )
                    boxes = [(label, [0.1 + 0.2 * visit + 0.05 * number, 0.3, 0.1, 0.1]), ROCK, BRANCH]
                    found = [{"category": str(CLASSES.index(c) + 1), "conf": 0.8, "bbox": xywh} for c, xywh in boxes]
                    images.append({"file": name, "detections": found})
        wildfo.import_source(tmp_path / "cards", dataset_name)
        if tag:
            store.add_tag(store.select(dataset_name).having("md", [None]).having("deployment", ["A"]), tag)
        content = {"detection_categories": {str(n): name for n, name in enumerate(CLASSES, 1)}, "images": images}
        (tmp_path / "md.json").write_text(json.dumps(content))
        return wildfo.import_source(tmp_path / "md.json", dataset_name, as_run="md")

    add(0)
    return add


@pytest.fixture
def wolf(tmp_path):
    (path := tmp_path / "wolf.geojson").write_text('{"type": "Polygon", "coordinates": [[[0,0], [9,0], [9,9], [0,0]]]}')
    return path


def rock_of(name, camera):
    groups = wildfo.find_repeats(name, min_sequences=2).groups
    return next(group for group in groups if (group.deployment, group.label) == (camera, "boar"))


def decide(name, wolf):
    wildfo.suppress_repeats(name, groups=rock_of(name, "A").id)
    wildfo.ignore_zones(name, deployment="A", zones=[ZONE])
    wildfo.smooth(name)
    wildfo.apply_ranges(name, wolf)


def treated(name, card, run="md"):
    """What has been done to the boxes of one month at one camera, such as `A/1`."""
    boxes = [box for each in stored(name, run) if each.relative_path.startswith(card) for box in each.runs[run].boxes]
    return {reason for box in boxes for reason in (*box.suppressed, *["smoothed"] * bool(box.raw_label))}


def test_next_months_results_are_treated_like_this_months(month, dataset_name, wolf):
    decide(dataset_name, wolf)
    wolf.unlink()
    result = month(1)
    assert treated(dataset_name, "A/1") == treated(dataset_name, "A/0") == ALL
    # The rock is confirmed at A only. At B it is a boar in every frame, and keeps the odd one company.
    assert treated(dataset_name, "B/1") == treated(dataset_name, "B/0")
    assert not treated(dataset_name, "B/1") & {REPEAT, IGNORE_ZONE}
    assert result.notes["new boxes of md suppressed as confirmed repeats"] == 4
    assert "new boxes of md outside their species' range" in str(result)

    rock = rock_of(dataset_name, "A")
    assert (rock.boxes, rock.suppressed) == (8, 8)
    assert wildfo.restore_repeats(dataset_name, groups=rock.id).boxes == 8
    wildfo.ignore_zones(dataset_name, undo=True)
    wildfo.smooth(dataset_name, undo=True)
    wildfo.apply_ranges(dataset_name, undo=True)
    assert not month(2).notes
    assert treated(dataset_name, "") == set()
    wildfo.import_source(wolf.with_name("md.json"), dataset_name, as_run="other")
    assert treated(dataset_name, "", "other") == set()


def test_a_view_or_tag_does_not_spread(month, dataset_name, wolf):
    dataset = store.open_dataset(dataset_name)
    wildfo.suppress_repeats(dataset, groups=[rock_of(dataset, camera).id for camera in "AB"])
    dataset.match({"deployment": "A"}).tag_samples("north")
    assert "only" in wildfo.smooth(dataset.match({"deployment": "A"})).later
    wildfo.apply_ranges(dataset, wolf, tag="north")
    month(1, tag="north")
    assert [treated(dataset, card) - {REPEAT} for card in ("A/1", "B/1")] == [{OUT_OF_RANGE}, set()]

    wildfo.smooth(dataset)
    wildfo.smooth(dataset.match({"deployment": "B"}), undo=True)
    wildfo.smooth(dataset.limit(1), undo=True)
    month(2)
    assert [treated(dataset, card) - {REPEAT} for card in ("A/2", "B/2")] == [{"smoothed"}, set()]


def test_zones_drawn_for_one_run_leave_the_others_alone(month, dataset_name, tmp_path):
    wildfo.import_source(tmp_path / "md.json", dataset_name, as_run="other")
    wildfo.ignore_zones(dataset_name, deployment="A", zones=[ZONE], run="other")
    month(1)
    wildfo.import_source(tmp_path / "md.json", dataset_name, as_run="other")
    assert (treated(dataset_name, "A"), treated(dataset_name, "A/1", "other")) == (set(), {IGNORE_ZONE})


def test_only_new_images_are_read_and_a_kill_is_mended(month, dataset_name, wolf, tmp_path, monkeypatch):
    decide(dataset_name, wolf)
    time.sleep(1)  # A box's id tells its age to the second.
    with monkeypatch.context() as patch:
        patch.setattr(flags, "_write", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            month(1)
    assert treated(dataset_name, "A/1") == set()
    wildfo.rename_run(dataset_name, "md", "renamed")
    read = []
    monkeypatch.setattr(flags, "_read", lambda s, *a, real=flags._read: read.append(s.count()) or real(s, *a))
    for _ in range(2):
        wildfo.import_source(tmp_path / "md.json", dataset_name, as_run="renamed")
    assert (treated(dataset_name, "A/1", "renamed"), read) == (ALL, [8])


def test_lost_ranges_stop_the_job_before_it_adds_a_box(month, dataset_name, wolf):
    wildfo.apply_ranges(dataset_name, wolf)
    shutil.rmtree(files.home("ranges"))
    with pytest.raises(wildfo.WildfoError, match=r"wolf\.geojson"):
        month(1)
    assert sum("md" in each.runs for each in stored(dataset_name, "md")) == 8
    wildfo.apply_ranges(dataset_name, wolf)
    month(2)
    assert treated(dataset_name, "A/1") == {OUT_OF_RANGE}


def test_predicting_in_two_goes_equals_deciding_afterwards(dataset_name, survey):
    from wildfo.demo.survey import ROCK_SITE

    dataset = store.open_dataset(dataset_name, create=True)
    store.insert(dataset, [replace(each) for each in survey.records if each.site == ROCK_SITE][:40])
    wildfo.predict(dataset.limit(20), "demo-aps")
    (rock, *_) = wildfo.find_repeats(dataset, min_sequences=2).groups
    steps = partial(wildfo.suppress_repeats, groups=rock.id), wildfo.smooth
    for step in steps:
        step(dataset)
    assert "suppressed as confirmed repeats" in str(wildfo.predict(dataset, "demo-aps"))
    followed = stored(dataset, "aps")
    for step in steps:
        step(dataset)
    assert stored(dataset, "aps") == followed


def test_one_lock_guards_a_run(month, dataset_name, wolf):
    rock = rock_of(dataset_name, "A").id
    dataset = store.open_dataset(dataset_name)
    steps = [
        partial(wildfo.find_repeats, dataset),
        partial(wildfo.suppress_repeats, dataset, groups=rock),
        partial(wildfo.restore_repeats, dataset),
        partial(wildfo.ignore_zones, dataset, deployment="A", zones=[ZONE]),
        partial(wildfo.smooth, dataset),
        partial(wildfo.apply_ranges, dataset, wolf),
        partial(wildfo.import_source, wolf.with_name("md.json"), dataset, as_run="md"),
    ]
    before = json.dumps(store.open_dataset(dataset_name).info)
    for step in steps:
        with store.changing_run(dataset, "md"), pytest.raises(wildfo.WildfoError, match="changing the run md"):
            step()
    assert json.dumps(store.open_dataset(dataset_name).info) == before


def listed(name):
    groups = wildfo.find_repeats(name, min_sequences=2).groups
    return sorted((group.deployment, group.boxes, group.suppressed) for group in groups if group.confirmed)


def test_groups_follow_a_renamed_deployment(month, dataset_name, tmp_path):
    rock = rock_of(dataset_name, "A").id
    wildfo.suppress_repeats(dataset_name, groups=rock)
    wildfo.ignore_zones(dataset_name, deployment="A", zones=[ZONE])
    wildfo.ignore_zones(dataset_name, undo=True)
    wildfo.import_source(tmp_path / "cards", dataset_name, site="North")
    assert {spot.deployment for spot in flags.SPOTS.read(store.open_dataset(dataset_name)).values()} == {
        "North/A",
        "North/B",
    }
    month(1)
    assert (listed(dataset_name), treated(dataset_name, "A/1")) == ([("North/A", 8, 8)], {REPEAT})
    assert wildfo.restore_repeats(dataset_name, groups=rock).boxes == 8


def test_groups_follow_a_split_and_a_merge(month, dataset_name, tmp_path):
    month(1)
    wildfo.suppress_repeats(dataset_name, groups=rock_of(dataset_name, "A").id)
    table = "deployment,site,start,end\nmay,A,2024-04-30,2024-05-20\njune,A,2024-05-21,2024-06-20\n"
    (tmp_path / "deployments.csv").write_text(table + "july,A,2024-06-21,2024-07-20\n")
    wildfo.import_source(tmp_path / "deployments.csv", dataset_name)
    assert listed(dataset_name) == [("june", 4, 4), ("may", 4, 4)]
    wildfo.import_source(tmp_path / "cards/A", dataset_name, deployment="whole")
    assert listed(dataset_name) == [("whole", 8, 8)]
    assert wildfo.restore_repeats(dataset_name, groups=rock_of(dataset_name, "whole").id).boxes == 8


def test_groups_follow_the_deployment_that_a_table_of_labels_names(month, dataset_name, tmp_path):
    wildfo.suppress_repeats(dataset_name, groups=rock_of(dataset_name, "A").id)
    rows = [f"D:/field/A/{path.name},ridge,deer" for path in (tmp_path / "cards/A").iterdir()]
    (tmp_path / "labels.csv").write_text("\n".join(["file,deployment,species", *rows]))
    wildfo.import_source(tmp_path / "labels.csv", dataset_name)
    assert listed(dataset_name) == [("ridge", 4, 4)]


def test_a_group_that_the_first_release_stored_holds_too(month, dataset_name):
    dataset = store.open_dataset(dataset_name)
    spot = {"run": "md", "deployment": "A", "kind": "animal", "anchors": [ROCK[1]], "min_iou": 0.85, "confirmed": True}
    dataset.info["wildfo"]["repeats"] = {"0123abcd": json.dumps(spot)}
    dataset.save()
    time.sleep(1)
    month(1)
    assert (treated(dataset, "A/0"), treated(dataset, "A/1")) == (set(), {REPEAT})
