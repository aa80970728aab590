from collections import Counter
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image

import wildfo
from wildfo import store
from wildfo.demo.animals import SPECIES
from wildfo.demo.survey import ROCK_SITE, TRAIL_SITE, write_survey, write_training_set
from wildfo.media.decode import is_night, read_image
from wildfo.records import Box, Prediction, RunInfo


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("demo") / "survey")


def test_the_files_agree_with_the_records(survey):
    deployments = {each.name: each for each in survey.deployments}
    assert all(deployments[r.site].start < r.captured_at < deployments[r.site].end for r in survey.records)
    for record in survey.records[::9]:
        with Image.open(record.filepath) as image:
            taken = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
            assert image.size == (record.width, record.height)
        assert datetime.strptime(taken, "%Y:%m:%d %H:%M:%S") == record.captured_at
        assert is_night(read_image(record.filepath, 120)) == record.night


def test_it_has_every_species_blanks_nights_and_small_animals(survey):
    boxes = [box for record in survey.records for box in record.boxes]
    xywh = np.array([box.xywh for box in boxes])
    assert (xywh >= 0).all() and (xywh[:, :2] + xywh[:, 2:] <= 1 + 1e-9).all()
    assert min(Counter(box.label for box in boxes)[species] for species in SPECIES) > 40
    assert (xywh[:, 2] * xywh[:, 3] < 0.02).sum() > 10
    assert sum(not record.boxes for record in survey.records) > 40
    assert 0.2 < np.mean([record.night for record in survey.records]) < 0.6


def test_a_seed_gives_the_same_files(survey, tmp_path):
    for first, second in zip(survey.records, write_survey(tmp_path).records, strict=True):
        assert Path(first.filepath).read_bytes() == Path(second.filepath).read_bytes()


def test_the_training_set_has_a_label_file_per_image_in_both_splits(tmp_path):
    data = yaml.safe_load(write_training_set(tmp_path, 16, seed=1).read_text())
    assert data["names"] == list(SPECIES)
    for split, frames in (("train", 12), ("val", 4)):
        images = sorted((tmp_path / data[split]).iterdir())
        assert len(images) == frames
        text = "".join((tmp_path / "labels" / split / f"{path.stem}.txt").read_text() for path in images)
        rows = np.array(text.split(), float).reshape(-1, 5)
        assert len(rows) > frames and (rows[:, 1:] > 0).all() and (rows[:, 1:] < 1).all()


def test_the_rock_ranks_above_the_trail_and_the_resting_deer_is_not_proposed(survey, dataset_name, tmp_path):
    """With a stand-in for a detector: it boxes each animal exactly, and takes the rock for a boar."""
    records, sequence, last = [], 0, datetime.min
    for record in survey.records:
        sequence += abs((record.captured_at - last).total_seconds()) > 60
        last = record.captured_at
        found = [*record.boxes, *([Box("boar", survey.rock)] if record.site == ROCK_SITE else [])]
        runs = {"det": Prediction(tuple(Box(box.label, box.xywh, 0.8) for box in found))}
        records.append(replace(record, sequence=str(sequence), runs=runs))
    dataset = store.open_dataset(dataset_name, create=True)
    store.register_run(dataset, RunInfo("det"))
    store.insert(dataset, records)

    groups = wildfo.find_repeats(dataset, sheet=tmp_path / "sheet.jpg").groups
    rock, *others = groups
    assert (rock.deployment, rock.label) == (ROCK_SITE, "boar")
    assert rock.sequences >= 30
    assert {(group.deployment, group.label) for group in others} == {(TRAIL_SITE, "fox")}
    assert max(group.sequences for group in others) >= 20
    assert rock.sameness > 0.8 > 0.6 > max(group.sameness for group in others)
    assert read_image(tmp_path / "sheet.jpg").shape[0] > 100 * len(groups)

    overlaps = {(each.species, each.other): each.overlap for each in wildfo.survey_tables(dataset).overlaps}
    assert overlaps["boar", "crane"] < 0.2 < overlaps["boar", "fox"]
