"""YOLO, Pascal VOC and COCO."""

from datetime import datetime

import numpy as np
import pytest
from PIL import Image, ImageOps

from wildfo.errors import WildfoError
from wildfo.formats import registry
from wildfo.formats.geometry import turned
from wildfo.formats.locate import UNLISTED

LINE = "1 0.5 0.5 0.5 0.25\n"
BOX = (0.25, 0.375, 0.5, 0.25)


@pytest.mark.parametrize(
    "config",
    [
        "train: train/images\nval: valid/images\nnames: [fox, no]",
        "path: /gone/set\ntrain: ../train/images\nval: ../valid/images\ntest: ''\nnames: {0: fox, 1: no}",
        "train: C:\\sets\\x\\train\\images\nvalidation: [valid]\nnames:\n  1: no\n  0: fox",
        "train: train.txt\nval: valid/images\nnames: [fox, no]",
        None,
    ],
)
def test_yolo_layouts(put, load, tmp_path, config):
    for split in ("train", "valid"):
        put(f"{split}/images/a.jpg"), put(f"{split}/labels/a.txt", LINE)
    put("train.txt", "./train/images/a.jpg\r\n")
    put(*(("data.yaml", config) if config else ("classes.txt", "fox\nno\n")))
    source = load(tmp_path)
    found = {path: (each.tags, each.boxes[0].label, each.boxes[0].xywh) for path, each in source.images.items()}
    assert found == {"train/images/a.jpg": (["train"], "no", BOX), "valid/images/a.jpg": (["val"], "no", BOX)}
    assert source.classes == ("fox", "no")


def test_yolo_states(put, load, tmp_path):
    put("data.yaml", "train: images/train\nval: images/val\nnames: [fox, deer]")
    labels = {
        "blank": "",
        "outline": "1 0.25 0.375 0.75 0.375 0.5 0.625",
        "commas": "\ufeff" + LINE.replace(".", ",").replace("\n", "\r\n"),
        "pixels": "1 320 240 50 50",
        "stranger": LINE + "7 0.5 0.5 0.1 0.1",
        "flat": "0 0.5 0.5 0 0.1",
        "scored": "0 0.5 0.5 0.1 0.1 0.9",
    }
    for name, text in labels.items():
        put(f"images/train/{name}.jpg"), put(f"labels/train/{name}.txt", text)
    put("images/train/unlabelled.jpg"), put("labels/train/absent.txt", LINE), put("images/train/._blank.jpg", "x")
    source = load(tmp_path)
    images = {path[13:-4]: record for path, record in source.images.items()}
    boxes = {name: record.boxes and [box.xywh for box in record.boxes] for name, record in images.items()}
    unknown = dict.fromkeys(("pixels", "stranger", "flat", "scored", "unlabelled"))
    assert boxes == {"blank": [], "outline": [BOX], "commas": [BOX], "absent": [BOX], **unknown}
    assert images["flat"].species[0].label == "fox"
    assert sorted(source.left_out.values()) == [1, 1, 3]


def test_yolo_predictions_are_a_run(put, load, tmp_path):
    put("card/a.jpg"), put("predict/labels/a.txt", "0 0.5 0.5 0.5 0.25 0.9"), put("predict/classes.txt", "fox")
    source = load(tmp_path / "predict", media_root=tmp_path / "card")
    assert source.attach and source.images["a.jpg"].boxes is None
    assert source.images["a.jpg"].runs["predict"].boxes[0].confidence == 0.9


def xml(name="a.jpg", size=(64, 48), box=(16, 18, 48, 30), more=""):
    corners = "".join(f"<{side}>{at}</{side}>" for side, at in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>fox</name>{more}<bndbox>{corners}</bndbox></object></annotation>"
    )


def test_voc(put, load, tmp_path):
    for name in ("north/a", "south/a", "renamed", "unsized", "scored", "bare"):
        put(f"JPEGImages/{name}.jpg")
    put("Annotations/north/a.xml", xml()), put("Annotations/south/a.xml", "<annotation/>")
    put("Annotations/renamed.xml", xml("C:\\old\\a.jpg")), put("Annotations/unsized.xml", xml(size=(0, 0)))
    put("Annotations/scored.xml", xml(more="<confidence>0.8</confidence>")), put("Annotations/absent.xml", xml())
    put("Annotations/cut.xml", xml()[:70]), put("Annotations/bomb.xml", '<!DOCTYPE a [<!ENTITY b "c">]>' + xml())
    put("ImageSets/Main/val.txt", "renamed\nnorth/a\n"), put("ImageSets/Main/fox_train.txt", "unsized 1\n")
    source = load(tmp_path)
    found = {path[11:-4]: (each.boxes and each.boxes[0].xywh, each.split) for path, each in source.images.items()}
    assert found == {
        **{"north/a": (BOX, "val"), "south/a": ([], None), "renamed": (BOX, "val")},
        **{"unsized": (BOX, None), "absent": (BOX, None), "bare": (None, None), "scored": (None, None)},
    }
    assert source.left_out.total() == 2


def coco(annotations, images=({},), categories=("fox",)):
    return {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48} | more for n, more in enumerate(images)
        ],
        "annotations": [{"image_id": n, "category_id": 0} | more for n, more in annotations],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories)],
    }


BOXED = {"bbox": [16, 18, 32, 12]}


def test_coco_camera_traps_states(put, load):
    annotations = [
        (0, BOXED),
        (1, {"category_id": 1}),
        (2, {"count": 3}),
        (3, {"sequence_level_annotation": True}),
        (4, {"category_id": 1, "sequence_level_annotation": True}),
        (6, BOXED),
        (99, BOXED),
    ]
    images = [{"location": 33.0, "datetime": "2012:05:08 19:23:36"}, *[{}] * 5, {"width": None}]
    source = load(put("set.json", coco(annotations, images, ("fox", "empty"))))
    boxed, blank, present, nearby, quiet, unlabelled, unsized = source.images.values()
    assert (boxed.boxes[0].xywh, boxed.site, boxed.captured_at) == (BOX, "33", datetime(2012, 5, 8, 19, 23, 36))
    assert blank.boxes == [] and all(each.boxes is None for each in (present, nearby, quiet, unlabelled, unsized))
    assert (present.species[0].count, nearby.species[0].level, quiet.species) == (3, "sequence", [])
    assert (unlabelled.species, unsized.species[0].label, source.left_out.total()) == (None, "fox", 2)


def test_plain_coco_with_a_file_per_split(put, load, tmp_path):
    for split in ("train", "val"):
        put(f"{split}2017/0.jpg")
        put(f"annotations/instances_{split}2017.json", coco([(0, BOXED)], [{"date_captured": "2024-01-01 1:00"}, {}]))
    source = registry.read(tmp_path, registry.recognise(tmp_path))
    found = [(each.filepath, each.split, len(each.boxes), each.captured_at) for each in source.images]
    assert found == [
        (str(tmp_path / f"{split}2017/{n}.jpg"), split, 1 - n, None) for split in ("train", "val") for n in (0, 1)
    ]


def test_scores_make_a_run_and_so_does_the_option(put, load):
    scored = load(put("yolo.json", coco([(0, BOXED | {"score": 0.5})], [{}, {}])))
    asked = load(put("labels.json", coco([(0, BOXED)], [{}, {}])), run="yolo")
    for source in (scored, asked):
        assert source.attach and [run.name for run in source.runs] == ["yolo"]
        assert [(each.boxes, len(each.runs["yolo"].boxes)) for each in source.images.values()] == [(None, 1), (None, 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco([(0, {"bbox": [1, 2, "x", 4]})]), r"annotations\[0\].bbox\[2\]"),
        (coco([(0, {"category_id": 5})]), "category 5"),
        (coco([(0, BOXED)] * 10_001), "more than 10,000 boxes"),
        (coco([], [{}, {"id": 0}]), "same id"),
        (coco([], [{"datetime": "01/02/2024 10:00"}]), "--day-first"),
        ('{"images": [{"file_name": "a.jpg"', "cut short"),
        ('{"file_name": ' + "[" * 100_000, "nested too deeply"),
        ('{"weather": 1}', "no format that wildfo recognises"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_json(put, load, content, message):
    with pytest.raises(WildfoError, match=message):
        load(put("set.json", content))


def test_paths_lead_to_the_right_file_or_to_none(put, load, tmp_path):
    put("survey/North/IMG_1.JPG"), put("survey/IMG_2.JPG"), put("survey/Tai\u0308/IMG_3.JPG")
    names = ["north\\img_1.jpg", "South\\IMG_2.JPG", "Taï\\IMG_3.JPG", "..\\notes.txt"]
    source = load(put("survey/set.json", coco([], [{"file_name": f"D:\\traps\\{name}"} for name in names])))
    assert list(source.images) == ["North/IMG_1.JPG", "South/IMG_2.JPG", "Tai\u0308/IMG_3.JPG"]
    assert source.left_out.total() == 1


def test_images_that_a_file_does_not_list_are_counted(put, load):
    put("images/0.jpg"), put("images/other.jpg"), put("images/._0.jpg", "x")
    assert load(put("set.json", coco([(0, BOXED)]))).left_out == {UNLISTED: 1}


def test_bare_names_are_found_below_the_media_root_when_unique(put, load, tmp_path):
    put("card/a/0.jpg"), put("card/a/1.jpg"), put("card/b/1.jpg")
    assert list(load(put("set.json", coco([], [{}, {}])), media_root=tmp_path / "card").images) == ["a/0.jpg", "1.jpg"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_a_box_agrees_with_pillow(orientation):
    pixels = np.zeros((40, 100), np.uint8)
    pixels[4:12, 20:50] = 255
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    shown = ImageOps.exif_transpose(image)
    left, top, right, bottom = np.divide(shown.getbbox(), shown.size * 2)
    assert turned((0.2, 0.1, 0.3, 0.2), orientation) == pytest.approx((left, top, right - left, bottom - top))


@pytest.mark.parametrize(
    ("size", "convention", "expected"),
    [
        ((100, 50), None, (0.6, 0.1, 0.4, 0.2)),
        ((50, 100), None, (0.2, 0, 0.4, 0.2)),
        ((100, 50), "displayed", (0.1, 0, 0.2, 0.4)),
    ],
)
def test_the_stated_size_shows_the_sources_convention(put, load, size, convention, expected):
    source = load(put("a.xml", xml(size=size, box=(10, 0, 30, 20))), orientation=convention)
    (record,) = source.images.values()
    source.upright(record, 6, 50, 100)
    assert record.boxes[0].xywh == pytest.approx(expected)
