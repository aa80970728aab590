"""What a writer writes, its reader reads: boxes, labels, times and all five states."""

import tempfile
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildfo.formats import camtrap_dp_export, coco_export, label_table, megadetector, voc
from wildfo.formats.labelling import clean
from wildfo.formats.target import Export, Item, PublishOptions
from wildfo.labels import is_blank
from wildfo.records import Box, Deployment, ImageRecord, Location, Origin, Prediction, RunInfo, Species

WIDTH, HEIGHT = 400, 200
TRICKY = [
    "=SUM(A1)",
    "a.b",
    "$x",
    "Taï",
    "NA",
    "'=x",
    "-",
    "a|b: 5%7C",
    'say "x", y; z',
    "<b>&",
    "person",
    "car",
    "007",
]
names = st.sampled_from(TRICKY) | st.text(
    st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6
).filter(lambda text: clean(text) == text and not is_blank(text))
corners = st.lists(st.integers(0, 100), min_size=2, max_size=2, unique=True).map(sorted)
frames = st.builds(lambda x, y: (x[0] / 100, y[0] / 100, (x[1] - x[0]) / 100, (y[1] - y[0]) / 100), corners, corners)
true_boxes = st.builds(Box, names, frames, origin=st.just(Origin.IMPORTED), crowd=st.booleans())
found_boxes = st.builds(Box, names, frames, st.integers(1, 1000).map(lambda n: n / 1000))
species = st.builds(
    Species,
    names,
    count=st.none() | st.integers(1, 2000),
    sex=st.sampled_from([None, "female", "mixed"]),
    life_stage=st.sampled_from([None, "adult"]),
    behaviour=st.none() | names,
    origin=st.just(Origin.IMPORTED),
)
truths = st.one_of(
    st.just({}),
    st.just({"boxes": []}),
    st.just({"species": []}),
    st.fixed_dictionaries({"boxes": st.lists(true_boxes, min_size=1, max_size=3)}),
    st.fixed_dictionaries({"species": st.lists(species, min_size=1, max_size=2)}),
    names.map(lambda name: {"species": [Species(name, "sequence", origin=Origin.IMPORTED)]}),
)
outcomes = st.one_of(
    st.none(),
    st.builds(Prediction, error=names),
    st.builds(Prediction, st.lists(found_boxes, max_size=3).map(tuple)),
)
times = st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)).map(lambda time: time.replace(microsecond=0, fold=0))
images = st.lists(
    st.tuples(truths, outcomes, times, names, st.sampled_from([[], ["train"], ["test"]])), min_size=1, max_size=5
)


def as_records(drawn):
    return [
        ImageRecord(
            f"/card/{number}.jpg",
            width=WIDTH,
            height=HEIGHT,
            site=site,
            deployment=site,
            sequence=f"s{number}",
            captured_at=time,
            tags=tags,
            origin=Origin.IMPORTED if "boxes" in truth else None,
            runs={"md": outcome} if outcome else {},
            **truth,
        )
        for number, (truth, outcome, time, site, tags) in enumerate(drawn)
    ]


def there_and_back(load, write, records):
    when = datetime(2024, 1, 1)
    places = {
        each.site: Deployment(each.site, each.site, Location(-1.5, 36.2), when, when, utc_offset=timedelta(hours=-5.5))
        for each in records
    }
    items = [Item(each, f"images/{Path(each.filepath).name}", True, True) for each in deepcopy(records)]
    export = Export("survey", PublishOptions(), [RunInfo("md")], places, None, [], {}, items)
    with tempfile.TemporaryDirectory() as folder:
        write(export, Path(folder))
        source = load(folder)
    assert not source.left_out
    return list(source.images.values())


def plain(boxes):
    return boxes and [(box.label, [round(side, 5) for side in box.xywh], box.confidence, box.crowd) for box in boxes]


def results(record):
    return {run: (outcome.error, plain(outcome.boxes)) for run, outcome in record.runs.items()}


@pytest.mark.parametrize("module", [coco_export, label_table, camtrap_dp_export])
@given(images)
def test_everything_comes_back(load, module, drawn):
    def state(record):
        place = record.site, record.deployment, record.sequence, record.captured_at, record.split
        return plain(record.boxes), record.species, results(record), place

    records = as_records(drawn)
    back = there_and_back(load, module.write, records)
    assert list(map(state, back)) == list(map(state, records))
    assert {record.location for record in back} == {Location(-1.5, 36.2)}


@given(images)
def test_megadetector_keeps_a_runs_states(load, drawn):
    records = [record for record in as_records(drawn) if record.runs]
    back = there_and_back(load, megadetector.write, records)
    assert list(map(results, back)) == list(map(results, records))
    assert all(record.boxes is None and record.species is None for record in back)


@given(st.lists(st.tuples(st.lists(true_boxes, max_size=3), st.sampled_from(["train", "val", "test"])), min_size=1))
def test_voc_keeps_boxes_blanks_and_splits(load, drawn):
    records = [
        ImageRecord(
            f"/card/{number:03}.jpg", width=WIDTH, height=HEIGHT, boxes=boxes, tags=[split], origin=Origin.PERSON
        )
        for number, (boxes, split) in enumerate(drawn)
    ]
    back = there_and_back(load, voc.write, records)
    assert [(plain(each.boxes), each.split) for each in back] == [(plain(each.boxes), each.split) for each in records]


@pytest.mark.parametrize("module", [coco_export, label_table, voc, camtrap_dp_export])
def test_boxes_accepted_unseen_never_come_back_as_checked(load, module):
    truth = {"boxes": [Box("fox", (0.1, 0.1, 0.5, 0.5), origin=Origin.BULK)]}
    (back,) = there_and_back(load, module.write, as_records([(truth, None, datetime(2024, 1, 1), "a", [])]))
    if module is camtrap_dp_export:
        assert back.boxes is None and back.runs
    else:
        assert (back.origin, back.boxes[0].origin) == (Origin.BULK, Origin.BULK)
