import re
from base64 import b64decode
from dataclasses import replace
from datetime import datetime
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

import wildfo
from wildfo.records import Box, Location, Species

HERE = (0.1, 0.0, 0.5, 0.5)
FOX, PERSON = Box("fox", HERE), Box("person", (0.7, 0.5, 0.1, 0.4), 0.02)


@pytest.fixture
def photo(tmp_path):
    """Fine grey stripes, below a red info bar."""

    def write(name, **fields):
        pixels = np.zeros((200, 200, 3), np.uint8)
        pixels[:, np.arange(200) % 8 < 4] = 255
        pixels[:14] = (0, 0, 255)
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels)
        return {"filepath": str(tmp_path / f"{name}.png"), **fields}

    return write


def embedded(page, kind):
    return [b64decode(data) for data in re.findall(rf"data:image/{re.escape(kind)};base64,([^\"]+)", page)]


def crops(page):
    return [cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) for data in embedded(page, "jpeg")]


def test_the_report_is_one_file_without_coordinates_in_which_names_stay_text(stored, tmp_path, cli):
    odd = Box(r"<script>$\frac$ & 狐", HERE)
    place = {"site": "<b>ridge", "location": Location(47.123456, 11.654321)}
    dataset = stored(
        *(
            (
                [odd],
                {"a": [replace(odd, confidence=0.9)], "b": []},
                place | {"captured_at": datetime(2024, 5, day, day)},
            )
            for day in range(1, 21)
        )
    )
    result = cli("report", dataset.name, tmp_path / "new" / "report.html", "--json")
    page = (tmp_path / "new" / "report.html").read_text("utf-8")
    assert result["sections"] == ["Comparison", "a", "b", "Survey"]
    assert "a is better than b" in page
    assert "Events are 30 minutes or more" in page
    plots = ["".join(ElementTree.fromstring(svg).itertext()) for svg in embedded(page, "svg+xml")]
    assert (len(plots), sum(odd.label in plot for plot in plots)) == (7, 6)
    assert not re.search(r"<script|<b>", page)
    assert not re.search(r"47\.12|11\.65|/none/", page + "".join(plots))
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_no_example_comes_from_a_sequence_with_a_person(stored, photo, tmp_path):
    dataset = stored(
        ([FOX], {"run": []}, photo("alone")),
        ([FOX, replace(PERSON, label="Hunter")], {"run": []}, photo("labelled")),
        ([FOX], {"run": []}, photo("listed", species=[Species("Homo sapiens")])),
        ([FOX], {"run": [], "other": [replace(PERSON, suppressed=("repeat",))]}, photo("faint")),
        ([FOX], {"run": []}, photo("before", sequence="s")),
        (None, {"other": [PERSON]}, photo("after", sequence="s")),
        ([FOX], {"run": []}),
    )
    page = wildfo.report(dataset, tmp_path / "report.html", "run").path.read_text("utf-8")
    assert re.findall(r"(\w+)\.png", page) == ["alone"]
    (crop,) = crops(page)
    assert crop[100:150, 100:150].std() > 80
    assert not ((crop[..., 2] > 200) & (crop[..., :2].max(axis=2) < 60)).any()  # Nothing of the info bar.


def test_examples_are_blurred_where_nothing_would_have_noticed_a_person(stored, photo, tmp_path):
    dataset = stored(([FOX], {"run": []}, photo("alone")))
    blurred, sharp, none = (
        crops(wildfo.report(dataset, tmp_path / "report.html", **options).path.read_text("utf-8"))
        for options in ({}, {"sharp": True}, {"pictures": False})
    )
    assert blurred[0][100:150, 100:150].std() < 30 < sharp[0][100:150, 100:150].std()
    assert not none


def test_a_survey_without_labels_gets_a_report_and_an_empty_one_a_message(stored, tmp_path, cli):
    dated = {"site": "ridge", "captured_at": datetime(2024, 5, 1), "tags": ["dated"]}
    dataset = stored((None, {"run": [replace(FOX, confidence=0.9)]}, dated), (None, {"run": []}, {"tags": ["undated"]}))
    assert wildfo.report(dataset, tmp_path / "report.html", tag="dated").sections == ["Survey"]
    assert "nothing to report" in cli("report", dataset.name, tmp_path / "no.html", "--tag", "undated", status=1)
    assert "ends in .html" in cli("report", dataset.name, tmp_path / "labels.csv", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
