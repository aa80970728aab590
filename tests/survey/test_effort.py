import csv
from datetime import date, datetime

from fiftyone import ViewField as F

import wildfo
from wildfo.records import Deployment, Prediction

DAY = 24 * 60


def may(day, hour=0):
    return datetime(2025, 5, day, hour)


def histories(tables, species):
    return {history.site: history.detected for history in tables.histories(species)}


def test_failed_images_and_outages_are_never_absences(stored, image, cli, tmp_path):
    dataset = stored(
        [
            image(600, ["fox"]),
            image(1 * DAY, runs={"det": Prediction(error="truncated file")}),
            image(2 * DAY),
            image(2 * DAY + 60, ["deer"]),
            image(3 * DAY, []),
            image(8 * DAY, ["fox"]),
            image(20 * DAY, ["fox"]),
            image(0, ["deer"], site="b"),
            image(3 * DAY, [], site="b"),
        ],
        [
            Deployment("a", "a", start=may(1, 9), end=may(10, 9), outages=((may(5, 20), may(8)), (may(6), may(7)))),
            Deployment("card not in yet", "c", start=may(1), end=may(30)),
        ],
    )
    tables = wildfo.survey_tables(dataset)
    assert [(e.site, e.trap_nights, e.unread_nights, e.dates_inferred) for e in tables.effort] == [
        ("a", 6, 2, False),
        ("b", 4, 0, True),
    ]
    assert histories(tables, "fox") == {"a": [1, None, None, 0, 0, None, None, 0, 1, 0], "b": [0, 0, 0, 0]}
    assert histories(tables, "deer")["a"][2] == 1
    rates = {(r.species, r.site): (r.events, r.counted_events, r.per_100_trap_nights) for r in tables.rates}
    assert rates["fox", None] == (3, 2, 20)
    assert rates["fox", "b"] == (0, 0, 0)
    assert rates["deer", "a"] == (1, 0, 0)
    assert "1 deployment without images" in str(tables)

    printed = cli("tables", dataset.name, tmp_path / "out", "--occasion-days", 3, "--json")
    assert printed["effort"][0]["first_day"] == "2025-05-01"
    with (tmp_path / "out/histories/history_fox.csv").open() as file:
        a, b = csv.DictReader(file)
    assert [[row["site"], *(row[f"y.{n}"] for n in range(1, 5))] for row in (a, b)] == [
        ["a", "1", "", "1", ""],
        ["b", "0", "", "", ""],
    ]
    assert [a[f"effort.{n}"] for n in range(1, 5)] == ["3", "2", "2", "1"]
    for path in (tmp_path / "out").rglob("*.csv"):
        assert path.read_text().splitlines()[0].endswith("interval_since,source,threshold,share_of_images_checked")
    assert "already exists" in cli("tables", dataset.name, tmp_path / "out", status=1)


def test_a_day_that_two_deployments_share_counts_once_and_a_gap_not_at_all(stored, image):
    stays = {"first": (0, 2), "second": (2, 3), "third": (6, 6)}
    dataset = stored([image(day * DAY, ["fox"], deployment=name) for name, days in stays.items() for day in days])
    tables = wildfo.survey_tables(dataset)
    assert tables.effort[0].trap_nights == 5
    assert histories(tables, "fox") == {"a": [1, 0, 1, 1, None, None, 1]}

    season = wildfo.survey_tables(dataset, first_day=date(2025, 5, 2), last_day=date(2025, 5, 3))
    assert (histories(season, "fox"), len(season.events)) == ({"a": [0, 1]}, 1)
    assert wildfo.survey_tables(dataset, first_day=date(2030, 1, 1)).effort == ()


def test_an_undated_image_clouds_the_days_between_its_neighbours(stored, image):
    days = [(0, ["fox"]), (2, []), (None, None), (4, []), (None, []), (6, []), (None, ["fox"]), (7, [])]
    tables = wildfo.survey_tables(stored([image(day and day * DAY, found) for day, found in days]))
    assert histories(tables, "fox") == {"a": [1, 0, None, None, None, 0, None, None]}


def test_a_reset_clock_adds_no_effort_no_absence_and_no_activity(stored, image):
    reset = -25 * 365 * DAY
    days = [600, DAY + 600, *range(reset + 600, reset + 1200, 60)]
    dataset = stored(
        [image(minutes, ["fox"], site=site) for site in "ab" for minutes in days],
        [
            Deployment("a", clock_warning="time jumps"),
            Deployment("b", start=may(1), end=may(4), clock_warning="time jumps"),
        ],
    )
    tables = wildfo.survey_tables(dataset)
    assert [site.trap_nights for site in tables.effort] == [3, 1]
    assert histories(tables, "fox")["b"] == [1, 1, None, None]
    assert tables.activity == ()
    assert "activity curves for that reason: 22 events" in str(tables)


def test_photos_without_times_or_places_give_empty_tables(stored, image, tmp_path):
    for records in ([], [image(None, ["fox"], site=None)], [image(None, ["fox"])]):
        tables = wildfo.survey_tables(stored(records), out=tmp_path / str(len(list(tmp_path.iterdir()))))
        assert tables.events == tables.effort == tables.rates == ()


def test_a_view_cannot_turn_hidden_images_into_absences(stored, image):
    dataset = stored([image(0, ["fox"], night=True), image(DAY, ["fox"], night=False), image(0, ["fox"], site="b")])
    tables = wildfo.survey_tables(dataset.match(F("night") == True))  # noqa: E712
    assert histories(tables, "fox") == {"a": [1, 1]}
    assert "whole deployments" in str(tables)


def test_species_names_become_distinct_files_inside_the_folder(stored, image, tmp_path):
    wildfo.survey_tables(stored([image(0, ["../a/b", "a.b", "CON"])]), out=tmp_path / "out")
    assert len(list((tmp_path / "out/histories").iterdir())) == 3
