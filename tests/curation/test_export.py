import csv
import math
import shutil
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

import wildfo
from wildfo import UsageError, WildfoError, store
from wildfo.media.headers import read_fingerprint
from wildfo.records import Box, ImageRecord, Origin, RunInfo, Species

SPOT = (0.1, 0.2, 0.4, 0.2)
FOX, HARE = [Box("fox", SPOT)], [Box("hare", SPOT)]


def rows(out, name="manifest.csv"):
    with (out / name).open(encoding="utf-8-sig", newline="") as file:
        return {row["sample_id"]: row for row in csv.DictReader(file)}


def in_split(out, split):
    return {sample for sample, row in rows(out).items() if row["split"] == split}


def label_of(out, record):
    return (out / rows(out)[record.id]["file"].replace("images/", "labels/", 1)).with_suffix(".txt").read_text()


def ids(*records):
    return {record.id for record in records}


def test_only_boxed_images_and_confirmed_blanks_are_exported(photo, stored, tmp_path, cli):
    boxed, blank, val = photo(FOX, site="=1+1"), photo([]), photo(HARE, "val")
    unboxed, present = photo(), photo(species=[Species("fox")])
    broken, crowd = photo([], media_error="empty file"), photo([Box("fox", SPOT, crowd=True)])
    point, gone, swapped = photo([Box("fox", (0.5, 0.5, 0, 0))]), photo([]), photo([])
    dataset = stored(boxed, blank, val, unboxed, present, broken, crowd, point, gone, swapped)
    Path(gone.filepath).unlink()
    shutil.copy(boxed.filepath, swapped.filepath)

    out = tmp_path / "out"
    result = cli("export", dataset.name, out, "--json")
    assert (in_split(out, "train"), in_split(out, "val")) == (ids(boxed, blank), ids(val))
    assert label_of(out, boxed) == "0 0.300000 0.300000 0.400000 0.200000\n"
    assert (label_of(out, blank), label_of(out, val)[0]) == ("", "1")
    assert set(rows(out, "needs-labels.csv")) == ids(unboxed, present)
    assert set(rows(out, "left-out.csv")) == ids(broken, crowd, point, gone, swapped)
    assert (result["needs_labels"], sum(result["left_out"].values())) == (2, 5)
    assert len(list(out.glob("labels/*/*"))) == len(list(out.glob("images/*/*"))) == 3
    assert rows(out)[boxed.id]["site"] == "'=1+1"


def test_nothing_held_out_reaches_train(photo, stored, tmp_path):
    noon = datetime(2024, 5, 1, 12)
    val, test = photo(FOX, "val", look=1, sequence="a"), photo(None, "test", look=2, captured_at=noon)
    both = photo(FOX, "train", tags=["val"])
    copy, resized = photo(FOX, "train", look=1, sequence="b"), photo(FOX, look=2, size=(320, 240), captured_at=noon)
    mate, mate_of_copy = photo(FOX, "train", sequence="a"), photo(FOX, sequence="b")
    still_scene = photo(FOX, look=2, size=(200, 150), captured_at=noon.replace(hour=13))
    untagged = photo(FOX)
    dataset = stored(val, test, both, copy, resized, mate, mate_of_copy, still_scene, untagged)

    result = wildfo.export(dataset.exclude([val.id, test.id]), tmp_path / "out")
    assert in_split(tmp_path / "out", "train") == ids(still_scene, untagged)
    assert in_split(tmp_path / "out", "val") == ids(val, both)
    assert result.left_out == {"duplicates of a val or test image": 2, "in a sequence with a val or test image": 2}


def test_samples_added_without_wildfo_are_kept_apart_too(photo, stored, tmp_path):
    val, copy, other = photo(FOX, "val", look=1), photo(FOX, look=1), photo(FOX)
    val.fingerprint = copy.fingerprint = other.fingerprint = None
    wildfo.export(stored(val, copy, other), tmp_path / "out", near_duplicates=False)
    assert in_split(tmp_path / "out", "train") == ids(other)


def test_boxes_accepted_unseen_never_score_a_model(photo, stored, tmp_path):
    train, val, unseen = photo(FOX, origin=Origin.BULK), photo(FOX, "val"), photo(FOX, "val", origin=Origin.BULK)
    wildfo.export(stored(train, val, unseen), tmp_path / "out")
    assert set(rows(tmp_path / "out")) == ids(train, val)


def test_a_val_split_without_checked_boxes_is_not_blamed_on_the_split(photo, stored, tmp_path):
    dataset = stored(photo(FOX, "train"), photo(FOX, "val", origin=Origin.BULK))
    assert "check some val images" in wildfo.export(dataset, tmp_path / "out").warnings[0]


def test_new_images_of_a_held_out_site_stay_out_of_train(photo, stored, tmp_path):
    late, new = photo(FOX, site="a"), photo(FOX, site="b")
    dataset = stored(photo(FOX, "val", site="a"), late, new)
    wildfo.export(dataset, tmp_path / "by-hand")
    assert in_split(tmp_path / "by-hand", "train") == ids(late, new)
    stored(train := photo(FOX, "train", site="c"))
    wildfo.export(dataset, tmp_path / "out")
    assert in_split(tmp_path / "out", "train") == ids(train, new)
    assert set(rows(tmp_path / "out", "left-out.csv")) == ids(late)
    with pytest.raises(WildfoError, match="they are in val or test"):
        wildfo.export(dataset, tmp_path / "none", tag="val", replay=math.inf)


def test_a_box_without_a_class_becomes_none(photo, stored, tmp_path):
    fox, empty, unnamed = photo(FOX), photo([Box("Empty", SPOT)]), photo([*FOX, Box(None, SPOT)])
    dataset = stored(fox, empty, unnamed)
    result = wildfo.export(dataset, tmp_path / "out")
    assert (result.classes, result.blanks, result.left_out) == (("fox",), {"train": 1}, {"a box has no label": 1})
    assert wildfo.export(dataset, tmp_path / "any", any_animal=True).boxes == {"animal": {"train": 3}}


def test_renaming_classes_in_fiftyone_makes_no_blanks(photo, stored, tmp_path):
    dataset = stored(photo(FOX), photo([]), photo())
    dataset.map_labels("ground_truth", {"fox": "red fox"}).save()
    result = wildfo.export(dataset, tmp_path / "out")
    assert (result.classes, result.blanks, result.needs_labels) == (("red fox",), {"train": 1}, 1)


def test_fiftyones_validation_tag_is_not_trained_on(photo, stored, tmp_path):
    dataset = stored(photo(FOX, "train"), photo(FOX, "validation"))
    for step in (lambda: wildfo.export(dataset, tmp_path / "out"), lambda: wildfo.split(dataset)):
        with pytest.raises(WildfoError, match="tagged 'validation' but not 'val'"):
            step()
    dataset.match_tags("validation").tag_samples("val")
    assert wildfo.export(dataset, tmp_path / "out").images == {"train": 1, "val": 1}


def test_a_label_filter_hides_no_box(photo, stored, tmp_path):
    from fiftyone import ViewField

    mixed = photo(FOX + HARE)
    view = stored(mixed, photo(HARE)).filter_labels("ground_truth", ViewField("label") == "fox")
    result = wildfo.export(view, tmp_path / "out")
    assert result.boxes == {"fox": {"train": 1}, "hare": {"train": 1}}
    assert "no val split" in str(result)


def test_rounds_replay_and_class_numbers(photo, stored, tmp_path, cli):
    old = [*(photo(HARE) for _ in range(8)), photo(FOX)]
    dataset = stored(*old, photo(FOX, "val"), photo(HARE, "test"))
    wildfo.export(dataset, tmp_path / "1")
    mined = [photo([Box("badger", SPOT)], tags=["hard"]), photo([Box("Hare", SPOT)], tags=["hard"])]
    stored(*mined, photo(tags=["hard"]), photo(HARE))

    second = cli("export", dataset.name, tmp_path / "2", "--tag", "hard", "--replay", 1, "--json")
    train = in_split(tmp_path / "2", "train")
    assert ids(*mined, old[-1]) < train < ids(*mined, *old)  # The rare class is replayed first.
    assert [second[key] for key in ("round", "added", "replayed", "needs_labels")] == [2, 2, 2, 1]
    assert second["classes"] == ["fox", "hare", "badger"]
    assert all(in_split(tmp_path / "1", split) == in_split(tmp_path / "2", split) for split in ("val", "test"))

    third = wildfo.export(dataset, tmp_path / "3", tag="hard", replay=math.inf, rename={"FOX": "c.$", "badger": "c.$"})
    assert (third.classes, third.images["train"], third.boxes["c.$"]["train"]) == (("hare", "c.$"), 11, 2)
    assert [each["added"] for each in cli("rounds", dataset.name, "--json")["rounds"]] == [9, 2, 0]
    assert len(dataset.list_runs()) == 3


@pytest.mark.parametrize(("order", "verdict"), [(("weak", "good"), "better"), (("good", "weak"), "worse")])
def test_a_round_shows_what_its_model_gained(photo, stored, tmp_path, order, verdict):
    hit = [Box("fox", SPOT, 0.9)]
    tests = [photo(FOX, "test", runs={"good": hit, "weak": hit * (number % 2)}) for number in range(30)]
    dataset = stored(photo(FOX), *tests)
    for run in order:
        about = yaml.safe_load(wildfo.export(dataset, tmp_path / run).data_yaml.read_text())["wildfo"]
        store.register_run(dataset, RunInfo(run, ("fox",), trained_on=about))
    result = wildfo.list_rounds(dataset)
    first, second = result.outcomes
    assert (first.round, first.gain, second.against, second.verdict) == (1, None, order[0], verdict)
    assert second.gain == pytest.approx(second.map50 - first.map50) and abs(second.gain) == pytest.approx(0.5, abs=0.01)
    assert verdict in str(result)


@pytest.mark.parametrize("media", ["copy", "link"])
def test_ultralytics_reads_a_moved_export_and_leaves_the_originals_alone(photo, stored, tmp_path, media):
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    padded = photo([Box("fox", (0.8, -0.1, 0.4, 0.5))], name="a/IMG.JPG")
    with Path(padded.filepath).open("ab") as file:
        file.write(bytes(100))  # As many cameras do. The trainer "repairs" such a file.
    padded.fingerprint = read_fingerprint(padded.filepath)
    upright = np.zeros((120, 160, 3), np.uint8)
    upright[24:48, 16:80] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "card/.turned.jpg", exif=exif)
    turned = ImageRecord(str(tmp_path / "card/.turned.jpg"), boxes=FOX)
    dataset = stored(padded, turned, photo(HARE, name="b/IMG.JPG"), photo([], name="b/IMG.png"), photo(FOX, "val"))
    originals = {path: path.is_file() and path.read_bytes() for path in (tmp_path / "card").rglob("*")}

    wildfo.export(dataset, tmp_path / "out", media=media)
    moved = (tmp_path / "out").rename(tmp_path / "images")
    assert not (moved / rows(moved)[padded.id]["file"]).is_symlink()
    data = check_det_dataset(moved / "data.yaml")
    loaded = YOLODataset(data["train"], data=data, augment=False, cache="disk")
    assert sorted(len(label["cls"]) for label in loaded.labels) == [0, 1, 1, 1]
    assert originals == {path: path.is_file() and path.read_bytes() for path in (tmp_path / "card").rglob("*")}
    assert label_of(moved, padded) == "0 0.900000 0.200000 0.200000 0.400000\n"

    index = next(index for index, path in enumerate(loaded.im_files) if turned.id in path)
    pixels = loaded.load_image(index)[0]
    x, y, width, height = cv2.boundingRect((pixels[..., 0] > 128).astype(np.uint8))
    animal = np.array([x + width / 2, y + height / 2, width, height]) / (pixels.shape[1::-1] * 2)
    assert animal == pytest.approx(loaded.labels[index]["bboxes"][0], abs=0.01)


def test_people_are_blurred_on_request(photo, stored, tmp_path):
    walker = photo([Box("person", (0.0, 0.0, 0.5, 1.0))])
    wildfo.export(stored(walker), tmp_path / "out", blur_people=True)
    before, after = cv2.imread(walker.filepath), cv2.imread(str(next(tmp_path.glob("out/images/train/*"))))
    change = cv2.absdiff(before, after)
    assert change[:, :70].mean() > 3 * change[:, 110:].mean()


def test_refusals_leave_nothing(photo, stored, tmp_path, cli):
    lost = photo(FOX, "val")
    dataset, out = stored(photo(FOX), photo(tags=["new"]), lost), tmp_path / "out"
    assert "nobody has boxed" in cli("export", dataset.name, out, "--tag", "new", status=1)
    assert "in val or test" in cli("export", dataset.name, out, "--tag", "val", status=1)
    assert "not an empty folder" in cli("export", dataset.name, tmp_path / "card", status=1)
    for wrong in (["--format", "x"], ["--rename", "fox"], ["--rename", "owl=x"], ["--media", "none"], ["--conf", 0.5]):
        cli("export", dataset.name, out, *wrong, status=2)
    with pytest.raises(UsageError, match="--format yolo"):
        wildfo.export(dataset, out, format="coco", replay=1)
    Path(lost.filepath).unlink()
    with pytest.raises(WildfoError, match=r"No image of val .* missing file"):
        wildfo.export(dataset, out)
    assert [path.name for path in tmp_path.iterdir()] == ["card"] and not dataset.list_runs()


def test_other_formats_are_passed_on(photo, stored, tmp_path, cli):
    dataset = stored(photo(FOX, tags=["hard"]), photo(HARE))
    cli("export", dataset.name, tmp_path / "table.csv", "--format", "csv", "--tag", "hard")
    text = (tmp_path / "table.csv").read_text(encoding="utf-8")
    assert "fox" in text and "hare" not in text


def test_an_image_with_only_suppressed_boxes_is_no_blank(photo, stored, tmp_path):
    kept, hidden = photo(FOX), photo([Box("fox", SPOT, suppressed=("ignore zone",))])
    result = wildfo.export(stored(kept, hidden), tmp_path / "out")
    assert in_split(tmp_path / "out", "train") == ids(kept)
    assert result.left_out == {"all their true boxes are suppressed": 1}
