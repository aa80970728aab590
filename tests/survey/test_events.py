import csv
from datetime import datetime

import pytest

import wildfo
from wildfo import store
from wildfo.records import Box, Origin, Prediction, RunInfo, Species
from wildfo.store import documents

SPOT = (0.1, 0.1, 0.2, 0.2)


def summary(result):
    return [(e.site, e.species, f"{e.start:%H:%M}", e.images, e.count, e.checked) for e in result.events]


def test_both_rules_of_camtrapr(stored, image):
    dataset = stored([image(minutes, ["fox"]) for minutes in (0, 0, 20, 40, 60, 90)])

    def starts(**options):
        return [event.start.hour * 60 + event.start.minute for event in wildfo.events(dataset, **options).events]

    assert starts() == [0, 90]
    assert starts(since="last-independent-record") == [0, 40, 90]
    assert starts(interval=0) == starts(interval=0, since="last-independent-record") == [0, 20, 40, 60, 90]
    assert starts(interval=31) == [0]


def test_camtrapr_sample_gives_its_56_and_40_records(shared, dataset_name, cli):
    folder = shared / "data/camtrapr/sample_images_species_dir"
    wildfo.import_source(folder, dataset=dataset_name, layout="site/species")
    assert len(cli("events", dataset_name, "--interval", 0, "--json")["events"]) == 56
    assert len(cli("events", dataset_name, "--interval", 60, "--json")["events"]) == 40


def test_sites_and_species_count_apart_and_cameras_of_one_site_together(stored, image):
    records = [
        image(0, ["deer", "fox"]),
        image(1, ["deer", "deer", "deer"], deployment="second camera"),
        image(2, ["deer", Box("deer", SPOT, 0.2), Box("boar", SPOT, 0.9, suppressed=("repeat",))]),
        image(3, ["deer"], site="b"),
    ]
    result = wildfo.events(stored(records))
    assert summary(result) == [
        ("a", "deer", "00:00", 3, 3, False),
        ("a", "fox", "00:00", 1, 1, False),
        ("b", "deer", "00:03", 1, 1, False),
    ]
    assert result.events[0].sample_ids == [record.id for record in records[:3]]


def test_labels_win_over_the_run(stored, image):
    dataset = stored(
        [
            image(0, ["boar"], boxes=[Box("Red_Fox", SPOT)]),
            image(5, ["red fox"]),
            image(60, ["boar"], boxes=[]),
            image(120, ["boar"], species=[Species("deer", count=4), Species("crane")]),
            image(180, ["boar"], species=[Species("deer")], boxes=[Box("animal", SPOT)] * 2),
            image(240, ["boar"], boxes=[Box("deer", SPOT)], origin=Origin.BULK),
            image(300, ["boar"], boxes=[Box("boar", SPOT)], origin=Origin.BULK, species=[Species("deer")]),
            image(360, ["boar"], species=[Species("empty")]),
            image(420, ["boar"], species=[]),
        ]
    )
    result = wildfo.events(dataset)
    assert summary(result) == [
        ("a", "Red_Fox", "00:00", 2, 1, True),
        ("a", "crane", "02:00", 1, None, True),
        ("a", "deer", "02:00", 1, 4, True),
        ("a", "deer", "03:00", 1, 2, True),
        ("a", "deer", "04:00", 1, 1, False),
        ("a", "deer", "05:00", 1, None, True),
    ]
    assert (result.basis.checked_images, result.basis.run, result.basis.threshold) == (7, "det", 0.25)
    assert {event.species for event in wildfo.events(dataset, labels=False).events} == {"boar", "red fox"}
    assert wildfo.events(dataset, run="ground_truth").basis.unread_images == 1


def test_what_is_left_out_is_said_and_the_file_states_its_basis(stored, image, cli, tmp_path):
    failed = image(2, runs={"det": Prediction(error="truncated file")})
    dataset = stored([image(0, ["=fox"]), image(1), failed, image(None, ["deer"]), image(3, ["deer"], site=None)])
    text = cli("events", dataset.name, "--conf", 0.5, "--out", tmp_path / "events.csv")
    assert "already exists" in cli("events", dataset.name, "--out", tmp_path / "events.csv", status=1)
    assert "2 images failed or not processed; 1 image without a time; 1 image without a site" in text
    with (tmp_path / "events.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert not row["species"].startswith("=")
    assert datetime.fromisoformat(row["start"]) == datetime(2025, 5, 1)
    assert (row["interval_minutes"], row["threshold"], float(row["share_of_images_checked"])) == ("30", "0.5", 0)


def test_nothing_found_is_a_result_but_nothing_processed_is_not(stored, image):
    dataset = stored([image(0, [], tags=["done"]), image(1, tags=["waiting"])])
    assert wildfo.events(dataset, tag="done").events == ()
    assert wildfo.survey_tables(dataset).rates == ()
    with pytest.raises(wildfo.WildfoError, match="label or a prediction"):
        wildfo.events(dataset, tag="waiting")
    for options in ({"interval": -1}, {"interval": float("nan")}, {"since": "noon"}, {"conf": 25}, {"out": "a.jpg"}):
        with pytest.raises(wildfo.UsageError):
            wildfo.events(dataset, **options)


def test_saving_renamed_labels_confirms_no_blank(stored, image):
    dataset = stored([image(0, ["fox"]), image(60, boxes=[Box("dear", (0.1, 0.1, 0.2, 0.2))])])
    dataset.map_labels("ground_truth", {"dear": "deer"}).save()
    assert [event.species for event in wildfo.events(dataset).events] == ["deer", "fox"]


def test_a_trial_on_a_few_images_does_not_replace_a_whole_run(stored, image):
    dataset = stored([image(0, ["fox"], tags=["test"]), image(60, ["fox"])])
    first, second = dataset.values("id")
    store.register_run(dataset, RunInfo("trial"))
    store.update(dataset, [(first, documents.prediction("trial", Prediction()))])
    assert (wildfo.events(dataset).basis.run, wildfo.events(dataset, tag="test").basis.run) == ("det", "trial")
    store.update(dataset, [(second, documents.prediction("trial", Prediction(error="truncated file")))])
    assert wildfo.events(dataset).basis.run == "trial"
