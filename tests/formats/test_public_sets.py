"""Real files from other tools give the counts that their sources state."""

import shutil
from collections import Counter

import pytest


def count(source):
    records = source.images.values()
    return {
        "images": len(records),
        "boxes": sum(len(record.boxes or ()) for record in records),
        "blank": sum(record.boxes == [] for record in records),
        "labels": sum(len(record.species or ()) for record in records),
        "found": sum(len(run.boxes) for record in records for run in record.runs.values()),
        "failed": sum(bool(run.error) for record in records for run in record.runs.values()),
    }


@pytest.mark.parametrize(
    ("path", "format", "expected"),
    [
        ("voc", "voc", {"images": 12, "boxes": 36}),
        ("ena24", "coco", {"images": 8789, "boxes": 9772}),
        ("ena24/ena.md.4.1.0.json", "megadetector", {"images": 8789, "found": 15079}),
        ("camtrap-dp/example", "camtrap-dp", {"images": 423, "blank": 112, "labels": 381, "found": 20}),
        ("formats/megadetector/v1.3.json", "megadetector", {"images": 5, "found": 10}),
        ("formats/megadetector/v1.4-classifications.json", "megadetector", {"images": 21, "found": 21}),
        ("formats/megadetector/with-failures.json", "megadetector", {"images": 5, "found": 3, "failed": 2}),
        ("formats/speciesnet/output_detector.json", "speciesnet", {"images": 2, "found": 16}),
        ("formats/speciesnet/output_classifier.json", "speciesnet", {"images": 2, "found": 2}),
        ("formats/speciesnet/output_ensemble.json", "speciesnet", {"images": 2, "found": 16}),
    ],
)
def test_counts(shared, load, path, format, expected):
    source = load(shared / "data" / path)
    assert (source.format, +Counter(count(source))) == (format, expected)


def test_african_wildlife(shared, load):
    records = load(shared / "data" / "african-wildlife").images.values()
    assert Counter(record.split for record in records) == {"train": 1052, "val": 225, "test": 227}
    assert Counter(each.split for each in records for _ in each.boxes) == {"train": 1931, "val": 379, "test": 375}


def test_caltech(shared, load):
    source = load(shared / "data" / "formats" / "coco-camera-traps")
    counts, records = count(source), source.images.values()
    assert (counts["images"], counts["boxes"], counts["boxes"] + counts["blank"] + counts["labels"]) == (
        3484,
        1763,
        3582,
    )
    assert (len({each.site for each in records}), len({each.sequence for each in records})) == (10, 1421)


def test_wildlife_insights(shared, load, tmp_path):
    shutil.unpack_archive(shared / "data" / "formats" / "wildlife-insights" / "cristales.zip", tmp_path)
    source = load(tmp_path)
    assert (+Counter(count(source)), len(source.deployments)) == ({"images": 4950, "labels": 4950}, 19)


def test_megadetector_on_ena24(shared, cli, dataset_name):
    """The reference figures are pycocotools' on the same two files."""
    cli("import", shared / "data" / "ena24" / "metadata.json", "--dataset", dataset_name)
    cli("import", shared / "data" / "ena24" / "ena.md.4.1.0.json", "--dataset", dataset_name, "--as", "md")
    classes = cli("evaluate", dataset_name, "--any-animal", "--json")["runs"]["md"]["classes"]
    assert [classes[name]["ap50"] for name in ("animal", "vehicle")] == pytest.approx([0.9550, 0.8550], abs=5e-4)
