from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cards import at
from wildfo.errors import UsageError
from wildfo.records import Deployment
from wildfo.survey.clocks import clock_warnings, parse_shift, shift_text


@pytest.mark.parametrize(
    ("times", "record", "sign"),
    [
        ([at(0), at(5), at(days=90)], None, None),
        ([datetime(2023, 12, 31, 23), datetime(2024, 1, 1, 0, 5)], None, None),
        ([datetime(2000, 3, 1)], None, "never set"),
        ([datetime(2017, 1, 1, 0, 2)], None, "never set"),
        ([at(days=4000)], None, "future"),
        ([at(0), at(days=-40)], None, "backwards at /A/IMG_0001.JPG"),
        ([at(0), at(days=400)], None, "jumps by 400 days"),
        ([at(0)] * 30, None, "same time"),
        ([at(0)], Deployment("A", start=at(days=3)), "before the deployment's start"),
        ([at(0)], Deployment("A", end=at(days=-3)), "after the deployment's end"),
    ],
)
def test_signs_of_a_wrong_clock(times, record, sign):
    paths = [f"/A/IMG_{number:04}.JPG" for number in range(len(times))]
    images = pl.DataFrame({"deployment": "A", "captured_at": times, "filepath": paths, "media_error": None})
    found = clock_warnings(images, {"A": record} if record else {}, at(days=1000))
    assert sign in found["A"] if sign else not found


@pytest.mark.parametrize(
    ("text", "seconds"), [("+1h", 3600), ("-2D 30 min", -174600), ("−01:30", -5400), ("1.5 hours", 5400)]
)
def test_shifts_as_people_type_them(text, seconds):
    assert parse_shift(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["5", "1 month", "1y", "", "9999999999w"])
def test_unclear_shifts_are_refused(text):
    with pytest.raises(UsageError):
        parse_shift(text)


@given(st.integers(-(10**9), 10**9))
def test_a_shift_reads_back(seconds):
    assert parse_shift(shift_text(timedelta(seconds=seconds))) == timedelta(seconds=seconds)
