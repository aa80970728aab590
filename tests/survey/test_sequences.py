import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tests.cards import at
from wildfo.records import ImageRecord
from wildfo.survey.sequences import Sequencer, corrections

SCHEMA = {"deployment": pl.String, "camera_time": pl.Datetime("us"), "sequence": pl.String, "clip": pl.String}


def settled(rows):
    table = pl.DataFrame(rows, SCHEMA, orient="row").with_row_index("id")
    table = table.with_columns(width=4, height=3, filepath=pl.format("/frames/{}.jpg", "id"))
    return table.update(corrections(table), on="id")["sequence"].to_list()


@given(st.lists(st.tuples(st.sampled_from("AB"), st.integers(0, 20).map(lambda step: 30 * step)), min_size=1))
def test_images_share_a_sequence_exactly_when_no_long_gap_lies_between(shots):
    sequencer = Sequencer()
    records = [ImageRecord("", deployment=camera, captured_at=at(time)) for camera, time in shots]
    names = settled([(each.deployment, each.captured_at, sequencer.name(each), None) for each in records])
    for (camera, time), name in zip(shots, names, strict=True):
        while earlier := [other for each, other in shots if each == camera and time - 60 <= other < time]:
            time = min(earlier)
        assert name == f"{camera}#{at(time):%Y%m%d-%H%M%S}"


def test_a_clip_is_one_sequence_however_long():
    names = settled(
        [("A", at(time), None, clip) for time, clip in [(0, None), (2, "c"), (200, "c"), (250, None), (311, None)]]
    )
    assert len(set(names[:4])) == 1
    assert names[4] != names[0]


def test_a_sources_names_are_kept_unless_it_reuses_them():
    rows = [("B", at(0), "1", None), ("B", at(900), "1", None), ("A", at(0), "1", None), ("B", at(days=30), "1", None)]
    names = settled(rows)
    assert names[:2] == ["1", "1"]
    assert len(set(names)) == 3
    assert settled([(*row[:2], name, None) for row, name in zip(rows, names, strict=True)]) == names
