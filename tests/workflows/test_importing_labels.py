import json
from dataclasses import replace

import fiftyone as fo
import numpy as np
import pytest

import wildfo
from tests.cards import at, card, photo, stored, untidied  # noqa: F401
from wildfo import store
from wildfo.errors import UsageError, WildfoError
from wildfo.media.decode import read_image
from wildfo.records import Box, ImageRecord, Origin, RunInfo
from wildfo.workflows.importing import import_records

pytestmark = pytest.mark.usefixtures("untidied")


def coco(path, names, label="deer", bbox=(16, 12, 16, 12), size=(64, 48)):
    path.parent.mkdir(exist_ok=True)
    content = {
        "images": [{"id": name, "file_name": name, "width": size[0], "height": size[1]} for name in names],
        "annotations": [{"id": name, "image_id": name, "category_id": 1, "bbox": bbox} for name in names],
        "categories": [{"id": 1, "name": label}],
    }
    path.write_text(json.dumps(content))
    return path


def results(path, confidences):
    path.parent.mkdir(exist_ok=True)
    images = [
        {"file": name, "detections": [{"category": "1", "conf": confidence, "bbox": [0.1, 0.1, confidence / 2, 0.2]}]}
        for name, confidence in confidences.items()
    ]
    path.write_text(
        json.dumps({"info": {"format_version": "1.4"}, "detection_categories": {"1": "animal"}, "images": images})
    )
    return path


def confidences(name, run="md"):
    return [each.runs[run].boxes[0].confidence if each.runs else None for each in stored(name, run)]


def test_a_persons_labels_are_never_overwritten(tmp_path, dataset_name):
    names = [path.name for path in card(tmp_path, [at(0), at(1), at(2)])]
    wildfo.import_source(tmp_path, dataset_name)
    edited, confirmed, _ = fo.load_dataset(dataset_name)
    edited["ground_truth"] = fo.Detections(detections=[fo.Detection(label="fox", bounding_box=[0, 0, 1, 1])])
    confirmed["ground_truth"] = fo.Detections()
    edited.save()
    confirmed.save()
    result = wildfo.import_source(coco(tmp_path / "labels.json", names), dataset_name)
    assert (result.added, result.labelled, sum(result.left_out.values())) == (0, 1, 2)
    wildfo.import_source(coco(tmp_path / "labels.json", names, "boar"), dataset_name)
    assert [[box.label for box in each.boxes] for each in stored(dataset_name)] == [["fox"], [], ["deer"]]


def test_imported_labels_take_the_place_of_boxes_that_nobody_checked(tmp_path, dataset_name):
    record = ImageRecord(str(photo(tmp_path / "a.jpg")), boxes=[Box("fox", (0, 0, 1, 1))], origin=Origin.BULK)
    import_records([record, replace(record)], dataset_name)
    wildfo.import_source(coco(tmp_path / "labels.json", ["a.jpg"]), dataset_name)
    assert [(each.boxes[0].label, each.origin) for each in stored(dataset_name)] == [("deer", Origin.IMPORTED)]


@pytest.mark.parametrize("second", ["media root", "folder", "relocate", "images first"])
def test_absent_images_meet_their_labels(tmp_path, dataset_name, second):
    for camera in "AB":
        card(tmp_path / "far/drive" / camera, [at(0)])
    labels = coco(tmp_path / "notes/labels.json", ["A/IMG_0001.JPG", "B/IMG_0001.JPG"])
    if second == "images first":
        wildfo.import_source(tmp_path / "far/drive", dataset_name)
    assert wildfo.import_source(labels, dataset_name).samples == 2
    if second == "media root":
        wildfo.import_source(labels, dataset_name, media_root=tmp_path / "far/drive")
    elif second == "folder":
        wildfo.import_source(tmp_path / "far", dataset_name)
    elif second == "relocate":
        wildfo.relocate(dataset_name, tmp_path / "far/drive")
    wildfo.import_source(labels, dataset_name)
    found = [(each.filepath, each.media_error, each.captured_at, len(each.boxes)) for each in stored(dataset_name)]
    assert found == [(str(tmp_path / "far/drive" / camera / "IMG_0001.JPG"), None, at(0), 1) for camera in "AB"]


def test_results_from_windows_attach_to_the_right_images(tmp_path, cli, dataset_name):
    for camera in "ABC":
        card(tmp_path / "far/survey" / camera, [at(0)])
    wildfo.import_source(tmp_path / "far/survey", dataset_name)
    theirs = {r"D:\2024\b\img_0001.jpg": 0.2, r"D:\2024\A\IMG_0001.JPG": 0.1, r"D:\2024\Z\IMG_0001.JPG": 0.9}
    file = results(tmp_path / "notes/md.json", theirs)
    for attached in (2, 0):
        summary = cli("import", file, "--dataset", dataset_name, "--as", "md", "--json")
        assert (summary["added"], summary["attached"], sum(summary["left_out"].values())) == (0, attached, 1)
        assert not summary["contents"]["errors"]
        assert confidences(dataset_name) == [0.1, 0.2, None]
    assert all(each.boxes is None and not each.media_error for each in stored(dataset_name))
    wildfo.import_source(results(file, {"A/IMG_0001.JPG": 0.7, "C/IMG_0001.JPG": 0.3}), dataset_name, as_run="md")
    assert confidences(dataset_name) == [0.1, 0.2, 0.3]
    with pytest.raises(WildfoError, match="fits several images"):
        wildfo.import_source(results(file, {"IMG_0001.JPG": 0.5}), dataset_name, as_run="other")
    assert list(store.stored_runs(fo.load_dataset(dataset_name))) == ["md"]


def test_results_can_start_a_dataset(tmp_path, dataset_name):
    card(tmp_path / "A", [at(0)])
    wildfo.import_source(
        results(tmp_path / "md.json", {"A/IMG_0001.JPG": 0.5, "B/1.JPG": 0.6}), dataset_name, as_run="md"
    )
    assert [(each.site, each.media_error) for each in stored(dataset_name)] == [("A", None), ("B", "missing file")]
    assert confidences(dataset_name) == [0.5, 0.6]


def test_results_never_mix_with_a_run_of_wildfos_own(tmp_path, dataset_name):
    store.register_run(store.open_dataset(dataset_name, create=True), RunInfo("md", weights_hash="abc"))
    with pytest.raises(UsageError, match="--as"):
        wildfo.import_source(results(tmp_path / "md.json", {"a.jpg": 0.5}), dataset_name, as_run="md")


@pytest.mark.parametrize(("orientation", "option"), [(6, None), (8, None), (5, None), (3, "stored")])
@pytest.mark.parametrize("order", ["together", "images first", "labels first"])
def test_boxes_drawn_on_stored_pixels_land_on_the_animal(tmp_path, dataset_name, orientation, option, order):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[8:24, 8:24] = 255
    path = photo(tmp_path / "far/drive/a.jpg", orientation=orientation, pixels=pixels)
    labels = coco(tmp_path / "notes/labels.json", ["a.jpg"], bbox=(8, 8, 16, 16))
    if order == "images first":
        wildfo.import_source(path.parent, dataset_name)
    if order != "together":
        wildfo.import_source(labels, dataset_name, orientation=option)
    if order != "images first":
        wildfo.import_source(labels, dataset_name, orientation=option, media_root=path.parent)
    (record,) = stored(dataset_name)
    x, y, width, height = np.round(np.multiply(record.boxes[0].xywh, (record.width, record.height) * 2)).astype(int)
    assert read_image(path)[y : y + height, x : x + width].mean() > 240


def test_ena24_with_megadetectors_results(shared, cli, dataset_name):
    found = cli("import", shared / "data/ena24/metadata.json", "--dataset", dataset_name, "--json")["contents"]
    assert (found["images"], found["boxes"], found["errors"]) == (8789, 9772, {"missing file": 8768})
    summary = cli("import", shared / "data/ena24/ena.md.4.1.0.json", "--dataset", dataset_name, "--as", "md", "--json")
    assert (summary["added"], summary["attached"], summary["contents"]["predictions"]) == (0, 8789, {"md": 15079})
    classes = cli("evaluate", dataset_name, "--json")["runs"]["md"]["classes"]
    assert classes["animal"]["ap50"] == pytest.approx(0.955, abs=0.0005)


def test_last_years_labels_do_not_land_on_this_years_card(tmp_path, dataset_name):
    old = ImageRecord(
        str(tmp_path / "gone/A/IMG_0001.JPG"), relative_path="A/IMG_0001.JPG", captured_at=at(days=-365), boxes=[]
    )
    import_records([old], dataset_name)
    card(tmp_path / "now/A", [at(0)])
    wildfo.import_source(tmp_path / "now", dataset_name)
    assert [each.boxes for each in stored(dataset_name)] == [[], None]


def test_results_for_a_card_that_is_not_imported_yet_stay_off_the_last_one(tmp_path, dataset_name):
    card(tmp_path / "SD", [at(0)])
    wildfo.import_source(tmp_path / "SD", dataset_name)
    card(tmp_path / "SD", [at(days=30)])
    file = results(tmp_path / "SD/md.json", {"IMG_0001.JPG": 0.5})
    with pytest.raises(WildfoError, match="changed since their import"):
        wildfo.import_source(file, dataset_name, as_run="md")
    wildfo.import_source(tmp_path / "SD", dataset_name)
    wildfo.import_source(file, dataset_name, as_run="md")
    assert confidences(dataset_name) == [None, 0.5]


def test_labels_bring_only_the_time_that_they_state(tmp_path, dataset_name):
    paths = card(tmp_path / "A", [at(0), at(0)])
    import_records([ImageRecord(str(path), site="A", captured_at=at(days=9)) for path in paths], dataset_name)
    wildfo.correct_clock(dataset_name, "A", shift="1h")
    labelled = [ImageRecord(str(paths[0]), boxes=[]), ImageRecord(str(paths[1]), boxes=[], captured_at=at(days=5))]
    import_records(labelled, dataset_name)
    assert [each.captured_at for each in stored(dataset_name)] == [at(3600, days=9), at(3600, days=5)]


def test_ignore_zones_apply_to_imported_results(tmp_path, dataset_name):
    card(tmp_path / "cards/A", [at(0)])
    wildfo.import_source(tmp_path / "cards", dataset_name)
    wildfo.ignore_zones(dataset_name, deployment="A", zones=["0,0 0.5,0 0.5,1 0,1"])
    found = [{"category": "1", "conf": 0.9, "bbox": [x, 0.1, 0.2, 0.2]} for x in (0.1, 0.7)]
    content = {"detection_categories": {"1": "animal"}, "images": [{"file": "A/IMG_0001.JPG", "detections": found}]}
    (tmp_path / "md.json").write_text(json.dumps(content))
    wildfo.import_source(tmp_path / "md.json", dataset_name, as_run="md")
    assert [box.suppressed for box in stored(dataset_name, "md")[0].runs["md"].boxes] == [("ignore zone",), ()]
