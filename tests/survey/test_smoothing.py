from itertools import count

import pytest

import wildfo
from wildfo import store
from wildfo.records import Box

# A frame lists its boxes as label[@place][:confidence]. Boxes at one place coincide.
CASES = [
    ("deer | boar | deer", "deer | deer | deer"),
    ("deer | deer | deer | deer | boar", "deer | deer | deer | deer | deer"),
    ("deer | boar", "deer | boar"),
    ("deer:0.3 | boar:0.95 | deer:0.3", "deer | boar | deer"),
    ("deer | deer fox@1 | deer", "deer | deer fox | deer"),
    ("deer fox@1 | deer | deer | deer | deer | fox", "deer fox | deer | deer | deer | deer | fox"),
    ("deer deer@1 | deer boar@1 | deer deer@1", "deer deer | deer deer | deer deer"),
    ("deer boar:0.4 | deer boar:0.4 | deer boar:0.4", "deer | deer | deer"),
    ("deer | deer:0.4 boar:0.6 | deer", "deer | deer | deer"),
    ("deer | person | deer", "deer | person | deer"),
    ("person | dog | person", "person | dog | person"),
    ("animal | animal | animal | deer | deer", "deer | deer | deer | deer | deer"),
    ("deer | boar:0.1 | deer", "deer | boar | deer"),
    ("deer | " * 8 + "fox | fox", "deer | " * 8 + "fox | fox"),
    ("fox | " + "deer | " * 8 + "fox", "deer | " * 9 + "deer"),
]


def parse(frame):
    for word in frame.split():
        word, _, confidence = word.partition(":")
        label, _, place = word.partition("@")
        yield Box(label, (0.1 + 0.3 * int(place or 0), 0.1, 0.2, 0.2), float(confidence or 0.8))


@pytest.fixture
def sequences(stored, image):
    def make(texts):
        minutes = count()
        return stored(
            image(next(minutes), list(parse(frame)), sequence=str(number))
            for number, text in enumerate(texts)
            for frame in text.split("|")
        )

    return make


def test_odd_frames_give_way_and_companions_stay(sequences, boxes_of, cli):
    dataset = sequences(given for given, _ in CASES)
    before = boxes_of(dataset)
    cli("smooth", dataset.name)
    after = boxes_of(dataset)
    frames = iter(" ".join(box.label for box in boxes if not box.suppressed) for boxes in after)
    assert [(given, " | ".join(next(frames) for _ in given.split("|"))) for given, _ in CASES] == CASES
    assert (after[1][0].label, after[1][0].raw_label) == ("deer", "boar")
    raw = store.read(store.select(dataset), boxes=["det"], raw=True).boxes["det"]
    assert raw.names.tolist() == [box.label for boxes in before for box in boxes]

    wildfo.smooth(dataset)
    assert boxes_of(dataset) == after
    assert "raw label back" in cli("smooth", dataset.name, "--undo")
    assert boxes_of(dataset) == before


def test_a_view_is_smoothed_with_the_votes_of_its_whole_sequence(sequences, boxes_of):
    dataset = sequences(["deer | boar | deer"] * 2)
    odd = dataset.values("id")[1]
    (change,) = wildfo.smooth(dataset.select([odd])).changes
    assert (change.raw_label, change.label, change.sample_ids) == ("boar", "deer", [odd])
    assert [boxes[0].label for boxes in boxes_of(dataset)] == ["deer"] * 4 + ["boar", "deer"]


def test_a_label_that_a_person_changed_afterwards_is_kept(sequences, boxes_of):
    dataset = sequences(["deer | boar | deer"])
    wildfo.smooth(dataset)
    sample = dataset.skip(1).first()
    sample.det.detections[0].label = "elk"
    sample.save()
    for undo in (False, True):
        wildfo.smooth(dataset, undo=undo)
        assert (boxes_of(dataset)[1][0].label, boxes_of(dataset)[1][0].raw_label) == ("elk", "boar")
