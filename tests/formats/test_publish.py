"""Exports from the command line, judged by their real consumers and by importing them again."""

import json
from datetime import datetime, timedelta

import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wildfo import store
from wildfo.media.headers import read_header
from wildfo.records import REPEAT, Box, Deployment, ImageRecord, Location, Origin, Prediction, RunInfo, Species

FRAME = (0.25, 0.25, 0.5, 0.5)
PLACE = Location(-1.23456, 36.98765)
ROCK = Box("animal", (0, 0, 0.25, 0.25), 0.9, suppressed=(REPEAT,))
CONTENT = {
    "boxed": {
        "boxes": [Box("=SUM(A1)", FRAME)],
        "runs": {"md": Prediction((Box("animal", FRAME, 0.9), Box("animal", FRAME, 0.05), ROCK))},
    },
    "blank": {"boxes": [], "runs": {"md": Prediction()}},
    "present": {
        "species": [Species("Taï fox", scientific_name="Vulpes pallida")],
        "runs": {"md": Prediction(error="x")},
    },
    "person": {"runs": {"md": Prediction((Box("person", FRAME, 0.8),))}},
    "unchecked": {},
}


@pytest.fixture(scope="module")
def traps(database, tmp_path_factory):
    """A dataset with an image in each state. All are called IMG_0001.JPG, and all have a GPS tag."""
    root, exif, records = tmp_path_factory.mktemp("traps"), Image.Exif(), []
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (1.0, 14.0, 4.0), 3: "E", 4: (36.0, 59.0, 15.0)}
    for hour, (name, content) in enumerate(CONTENT.items()):
        (path := root / name / "IMG_0001.JPG").parent.mkdir()
        Image.new("RGB", (64, 48), (hour * 40, 90, 0)).save(path, exif=exif)
        about = {"site": "a.b", "deployment": "$x", "sequence": name, "captured_at": datetime(2024, 5, 31, hour)}
        file = str(path), str(root), f"{name}/IMG_0001.JPG", 64, 48, read_header(path).fingerprint
        records.append(ImageRecord(*file, **about, **content))
    dataset = store.open_dataset("formats-traps", create=True)
    store.register_run(dataset, RunInfo("md", ("animal", "person", "vehicle")))
    store.insert(dataset, records)
    store.DEPLOYMENTS.write(dataset, {"$x": Deployment("$x", "a.b", PLACE)})
    return dataset.name


def states(name):
    def state(record):
        outcome = record.runs.get("md")
        return (
            (record.captured_at, record.site, record.deployment, record.sequence),
            record.boxes and [(box.label, box.xywh) for box in record.boxes],
            record.species and [(label.label, label.scientific_name) for label in record.species],
            outcome and (outcome.error, [box for box in outcome.boxes if box.confidence > 0.25 and not box.suppressed]),
        )

    return [state(record) for record in store.records(store.select(name), ["md"])]


@pytest.mark.parametrize("more", [["coco"], ["csv", "--media", "link"], ["camtrap-dp", "--utc-offset", "+03:00"]])
def test_export_then_import_keeps_the_five_states(cli, traps, dataset_name, tmp_path, more):
    done = cli("export", traps, tmp_path / "out", "--format", *more, "--json")
    assert done["left_out"] == {"boxes of md below confidence 0.25": 1, "suppressed boxes of md": 1}
    cli("import", tmp_path / "out", "--dataset", dataset_name)
    assert states(dataset_name) == states(traps)


def test_pycocotools_reads_both_coco_files(cli, traps, tmp_path):
    cli("export", traps, tmp_path / "out", "--format", "coco")
    whole, plain = (COCO(str(tmp_path / "out" / name)) for name in ("annotations.json", "detection/instances.json"))
    assert (len(whole.imgs), len(whole.anns), len(plain.imgs), len(plain.anns)) == (5, 3, 2, 1)
    assert len({(tmp_path / "out" / image["file_name"]).read_bytes() for image in whole.imgs.values()}) == 5
    guess = {"image_id": 1, "category_id": plain.getCatIds(["=SUM(A1)"])[0], "bbox": [16, 12, 32, 24], "score": 0.9}
    scores = COCOeval(plain, plain.loadRes([guess]), "bbox")
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1)


def test_torchvision_reads_voc(cli, traps, tmp_path):
    from torchvision.datasets import VOCDetection

    cli("export", traps, tmp_path / "VOCdevkit" / "VOC2012", "--format", "voc")
    objects = [target["annotation"]["object"] for _, target in VOCDetection(tmp_path, image_set="trainval")]
    assert [[(each["name"], each["bndbox"]["xmax"]) for each in image] for image in objects] == [
        [("=SUM(A1)", "48")],
        [],
    ]


def test_megadetector_file(cli, traps, tmp_path):
    done = cli("export", traps, path := tmp_path / "md.json", "--format", "megadetector", "--json")
    file = json.loads(path.read_text())
    boxed, blank, failed, _ = file["images"]
    assert (file["info"]["format_version"], boxed["file"]) == ("1.6", "boxed/IMG_0001.JPG")
    assert [each["conf"] for each in boxed["detections"]] == [0.9, 0.05, -0.9]
    assert (blank["detections"], failed) == ([], {"file": "present/IMG_0001.JPG", "failure": "x"})
    assert done["left_out"] == {"images that the run has not processed": 1}
    assert "already exists" in cli("export", traps, path, "--format", "megadetector", status=1)


def test_camtrap_dp_asks_for_a_missing_zone_and_writes_nothing(cli, traps, tmp_path):
    assert "a UTC offset for '$x'" in cli("export", traps, tmp_path / "out", "--format", "camtrap-dp", status=1)
    assert not list(tmp_path.iterdir())


def test_camtrap_dp_asks_for_missing_coordinates(cli, dataset_name, tmp_path):
    dataset = store.open_dataset(dataset_name, create=True)
    store.insert(dataset, [ImageRecord("/card/a.jpg", deployment="d", captured_at=datetime(2024, 1, 1))])
    store.DEPLOYMENTS.write(dataset, {"d": Deployment("d", utc_offset=timedelta())})
    said = cli("export", dataset_name, tmp_path / "out", "--format", "camtrap-dp", status=1)
    assert "coordinates for 'd'" in said and "--utc-offset" not in said


@pytest.mark.parametrize(("more", "public"), [([], "YYY--"), (["--blur-people", "--media", "link"], "YYYY-")])
def test_camtrap_dp_gives_away_neither_places_nor_people(cli, traps, tmp_path, more, public):
    said = cli("export", traps, out := tmp_path / "out", "--format", "camtrap-dp", "--utc-offset", "3", *more)
    assert "rounded to 0.1 degree" in said and ",-1.2,37.0," in (out / "deployments.csv").read_text()
    assert not any(text in file.read_text() for file in out.glob("*.*") for text in ("1.234", "36.98"))
    rows = [line.split(",") for line in (out / "media.csv").read_text().splitlines()[1:]]
    assert [(row[5] == "true", (out / row[4]).exists()) for row in rows] == [(each == "Y",) * 2 for each in public]
    assert all(read_header(file).location is None for file in (out / "media").iterdir())


def test_frictionless_accepts_camtrap_dp(cli, traps, dataset_name, shared, tmp_path):
    import frictionless
    import jsonschema

    official = shared / "data" / "camtrap-dp"
    profile = json.loads((official / "camtrap-dp-profile.json").read_text())["allOf"][1]
    profile["$defs"] = {"version": {"pattern": r"1\.0\.2"}}
    del profile["properties"]["spatial"]["$ref"]  # GeoJSON's schema is on the web.
    cli("import", official / "example", "--dataset", dataset_name)
    details = ["--utc-offset", "+03:00", "--license", "CC BY 4.0", "--contributor", "Museum <data@example.org>"]
    for name in (traps, dataset_name):
        cli("export", name, out := tmp_path / name, "--format", "camtrap-dp", *details)
        package = json.loads((out / "datapackage.json").read_text())
        jsonschema.Draft4Validator(profile).validate(package)
        del package["profile"]
        for resource in package["resources"]:
            resource["schema"] = json.loads((official / resource["schema"].rpartition("/")[2]).read_text())
        report = frictionless.Package(package, basepath=str(out)).validate()
        assert report.valid and len(report.tasks) == 3, report.flatten(["type", "message"])


@pytest.mark.parametrize(
    "more",
    [["voc", "--run", "md"], ["csv", "--precision", "-1"], ["coco", "--media", "move"], ["coco", "--license", "MIT"]],
)
def test_wrong_usage(cli, traps, tmp_path, more):
    cli("export", traps, tmp_path / "out", "--format", *more, status=2)
    assert not list(tmp_path.iterdir())


def test_a_box_accepted_unseen_is_published_as_machine_made(cli, dataset_name, tmp_path):
    record = ImageRecord("/card/a.jpg", site="s", location=PLACE, captured_at=datetime(2024, 1, 1), origin=Origin.BULK)
    record.boxes = [Box("fox", FRAME)]
    store.insert(store.open_dataset(dataset_name, create=True), [record])
    cli("export", dataset_name, tmp_path / "out", "--format", "camtrap-dp", "--utc-offset", "Z")
    text = (tmp_path / "out" / "observations.csv").read_text()
    assert ",machine," in text and ",human," not in text
