from datetime import datetime, timedelta

import pytest

import wildfo
from tests.cards import at, card, photo, stored, untidied  # noqa: F401
from wildfo.errors import UsageError

pytestmark = pytest.mark.usefixtures("untidied")


def records(name):
    return {each.name: each for each in wildfo.list_deployments(name).deployments}


def test_a_clock_is_flagged_corrected_and_restored(tmp_path, cli, dataset_name):
    reset = datetime(2000, 1, 1)
    card(tmp_path / "A", [reset, reset + timedelta(seconds=5), None])
    card(tmp_path / "B", [at(0)])
    assert list(wildfo.import_source(tmp_path, dataset_name).clock_warnings) == ["A"]
    before = stored(dataset_name)
    for _ in range(2):
        cli("clock", dataset_name, "A", "--first-photo", "2024-05-01 12:00")
    assert [each.captured_at for each in stored(dataset_name)] == [at(0), at(5), None, at(0)]
    assert (records(dataset_name)["A"].start, records(dataset_name)["A"].clock_warning) == (at(0), None)

    card(tmp_path / "A", [reset + timedelta(seconds=50)], first=4)
    wildfo.import_source(tmp_path, dataset_name)
    assert (stored(dataset_name)[-1].captured_at, stored(dataset_name)[-1].sequence) == (at(50), before[0].sequence)
    cli("clock", dataset_name, "A", "--shift", "-1h")
    assert stored(dataset_name)[0].captured_at == reset - timedelta(hours=1)
    cli("clock", dataset_name, "A", "--undo")
    assert stored(dataset_name)[:4] == before
    assert "Deployments: A, B" in cli("clock", dataset_name, "C", "--undo", status=2)


def test_editing_a_record(tmp_path, cli, dataset_name):
    card(tmp_path / "A/cam 1", [at(0)])
    wildfo.import_source(tmp_path, dataset_name)
    cli(
        *("edit-deployment", dataset_name, "Cam_1", "--site", "ridge", "--latitude", "-12.5", "--longitude", "69"),
        *("--start", "2024-04-30", "--end", "31.05.2024", "--utc-offset", "0", "--outage", "2024-05-10..2024-05-12"),
    )
    card(tmp_path / "A/cam 1", [at(days=3)], first=2)
    wildfo.import_source(tmp_path, dataset_name)
    known = records(dataset_name)["A/cam 1"]
    assert (known.start, known.end, known.inferred) == (datetime(2024, 4, 30), datetime(2024, 5, 31, 23, 59, 59), False)
    assert (known.utc_offset, known.outages) == (
        timedelta(),
        ((datetime(2024, 5, 10), datetime(2024, 5, 12, 23, 59, 59)),),
    )
    assert [(each.site, each.location) for each in stored(dataset_name)] == [("ridge", (-12.5, 69))] * 2
    assert "+00:00" in cli("deployments", dataset_name)
    for wrong in ({"start": "01/02/2024"}, {"end": "2020-01-01"}, {"latitude": 91}, {"utc_offset": "Europe/Paris"}):
        with pytest.raises(UsageError):
            wildfo.edit_deployment(dataset_name, "A/cam 1", **wrong)
    assert records(dataset_name)["A/cam 1"] == known


def test_a_place_comes_from_gps_only_where_the_photos_agree(tmp_path, dataset_name):
    for site, degrees in (("fixed", 10), ("carried", 11)):
        photo(tmp_path / site / "1.jpg", gps=("N", (10, 0, 0), "E", (20, 0, 0)))
        photo(tmp_path / site / "2.jpg", gps=("N", (degrees, 0, 0), "E", (20, 0, 0)))
    wildfo.import_source(tmp_path, dataset_name)
    assert {name: each.location for name, each in records(dataset_name).items()} == {"carried": None, "fixed": (10, 20)}


TABLE = """deployment,site,latitude,longitude,start,end,utc_offset
CAM1,A,1,2,2024-04-30,2024-06-30,+02:00
B,B,3,4,2024-04-30,2024-06-30,-05:00
C-may,C,5,6,2024-04-30,2024-05-20,+01:00
C-june,C,5,6,2024-05-21,2024-06-30,+01:00
stolen,D,7,8,2024-04-30,2024-05-02,+01:00
"""


def test_a_table_of_deployments_finds_its_cameras(tmp_path, dataset_name):
    for camera in ("A/cam1", "B/left", "B/right", "C"):
        card(tmp_path / "cards" / camera, [at(0), at(days=40)])
    wildfo.import_source(tmp_path / "cards", dataset_name)
    (tmp_path / "deployments.csv").write_text(TABLE)
    for _ in range(2):
        wildfo.import_source(tmp_path / "deployments.csv", dataset_name)
        listed = wildfo.list_deployments(dataset_name)
        assert listed.images == {"A/cam1": 2, "B/left": 2, "B/right": 2, "C-june": 1, "C-may": 1, "stolen": 0}
        assert [each.location.latitude for each in stored(dataset_name)] == [1, 1, 3, 3, 3, 3, 5, 5]
        assert [each.utc_offset.total_seconds() / 3600 for each in listed.deployments] == [2, -5, -5, 1, 1, 1]
        assert not any(each.inferred or each.clock_warning for each in listed.deployments)
        wildfo.import_source(tmp_path / "cards", dataset_name)


def test_the_table_may_come_before_the_cards(tmp_path, dataset_name):
    (tmp_path / "deployments.csv").write_text(TABLE)
    wildfo.import_source(tmp_path / "deployments.csv", dataset_name)
    for camera in ("A/cam1", "B", "C"):
        card(tmp_path / "cards" / camera, [at(0), at(days=40)])
    wildfo.import_source(tmp_path / "cards", dataset_name)
    assert [each.deployment for each in stored(dataset_name)] == ["CAM1", "CAM1", "B", "B", "C-may", "C-june"]
    assert [each.location.latitude for each in stored(dataset_name)] == [1, 1, 3, 3, 5, 5]


def test_a_correction_survives_a_new_name(tmp_path, dataset_name):
    card(tmp_path / "A", [at(0)])
    wildfo.import_source(tmp_path, dataset_name)
    wildfo.correct_clock(dataset_name, "A", shift="1h")
    wildfo.import_source(tmp_path / "A", dataset_name, site="ridge")
    assert [(each.deployment, each.captured_at) for each in stored(dataset_name)] == [("ridge", at(3600))]


def test_an_export_that_comes_back_with_labels_changes_no_time_or_place(tmp_path, dataset_name):
    card(tmp_path / "cards/A", [at(5)])
    wildfo.import_source(tmp_path / "cards", dataset_name)
    wildfo.correct_clock(dataset_name, "A", shift="+1d")
    wildfo.edit_deployment(dataset_name, "A", latitude=51.54321, longitude=4.54321)
    table = "file,deployment,species,captured_at,latitude,longitude\nA/IMG_0001.JPG,A,fox,2024-05-02 12:00,51.5,4.5\n"
    (tmp_path / "cards/labels.csv").write_text(table)
    assert wildfo.import_source(tmp_path / "cards/labels.csv", dataset_name).labelled == 1
    assert [(each.captured_at, each.location) for each in stored(dataset_name)] == [(at(5, 1), (51.54321, 4.54321))]


def test_a_renamed_deployment_keeps_what_was_stated(tmp_path, dataset_name):
    card(tmp_path / "A", [at(5)])
    wildfo.import_source(tmp_path, dataset_name)
    wildfo.edit_deployment(dataset_name, "A", start="2024-04-01", end="2024-06-01", utc_offset="+01:00")
    wildfo.import_source(tmp_path, dataset_name, site="North")
    new = records(dataset_name)["North/A"]
    assert (new.site, new.start, new.utc_offset) == ("North", datetime(2024, 4, 1), timedelta(hours=1))


def test_no_deployment_is_stored_or_published_as_ending_before_it_starts(tmp_path, dataset_name):
    card(tmp_path / "cards/A", [at(0), at(days=3)])
    wildfo.import_source(tmp_path / "cards", dataset_name)
    wildfo.edit_deployment(dataset_name, "A", latitude=1, longitude=2, utc_offset=0, start="2025-04-30")
    with pytest.raises(wildfo.WildfoError, match=r"'A' would start on 2025-04-30.*edit-deployment"):
        wildfo.export(dataset_name, tmp_path / "out", format="camtrap-dp")
    assert not (tmp_path / "out").exists()

    wildfo.edit_deployment(dataset_name, "A", start="2024-04-30", end="2024-05-31")
    (tmp_path / "deployments.csv").write_text("deployment,latitude,longitude,start\nA,1,2,2025-04-30\n")
    with pytest.raises(UsageError, match="before it starts"):
        wildfo.import_source(tmp_path / "deployments.csv", dataset_name)
    wildfo.export(dataset_name, tmp_path / "out", format="camtrap-dp")
    assert "2024-04-30T00:00:00+00:00,2024-05-31T23:59:59+00:00" in (tmp_path / "out/deployments.csv").read_text()
