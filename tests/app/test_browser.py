"""The real App, in Chromium."""

import csv
import io
import json
import socket
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from PIL import Image, ImageColor
from playwright.sync_api import expect

import wildfo
from tests.app.browser import visiting
from wildfo import store
from wildfo.demo.survey import write_training_set
from wildfo.records import Box, Prediction, RunInfo
from wildfo.store import appearance, documents


@pytest.fixture(scope="module")
def app(database):
    before = set(psutil.Process().children(recursive=True))
    with wildfo.launch_app(wait=False, browser=False) as running:
        yield running
        started = set(psutil.Process().children(recursive=True)) - before
    assert psutil.wait_procs(started, timeout=60)[1] == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", running.port))


@pytest.fixture
def visitor(app):
    with visiting(app.port) as visitor:
        yield visitor


def until(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert outcome


def test_from_an_empty_app_to_a_correction_in_the_export(visitor, dataset_name, tmp_path):
    data = write_training_set(tmp_path / "source", images=30, seed=1)
    classes = yaml.safe_load(data.read_text())["names"]
    singles = [file for file in sorted(data.parent.glob("labels/train/*.txt")) if len(file.read_text().split()) == 5]
    damaged = max(singles, key=lambda file: float(file.read_text().split()[3]))
    number, box = damaged.read_text().split(" ", 1)
    right, wrong = classes[int(number)], classes[int(number) - 1]
    damaged.write_text(f"{classes.index(wrong)} {box}")

    visitor.open()
    visitor.page.get_by_role("button", name="Import camera-trap images").click()
    visitor.fill("Folder", str(tmp_path / "nothing"))
    expect(visitor.form).to_contain_text("There is nothing at")
    visitor.fill("Folder", str(data.parent))
    visitor.fill("Into the dataset", dataset_name)
    visitor.execute()
    visitor.expect_samples(30)

    visitor.panel.get_by_role("button", name="Predict").click()
    visitor.fill("Detectors", "demo-wildasm")
    visitor.fill("Detectors", "demo-aps")
    assert "wildasm" in visitor.execute(close=False)
    visitor.output.get_by_role("button", name="Evaluate").click()
    assert "aps" in visitor.execute()

    dataset = store.open_dataset(dataset_name)
    sample = next(each for each in dataset if Path(each.filepath).stem == damaged.stem)
    visitor.panel.get_by_title(f"labelled {wrong}, predicted {right}").click()
    visitor.expect_samples(1)

    visitor.menu("Mine")
    with visitor.changing('"dataset"'):
        visitor.form.get_by_text("The whole dataset").click()
    assert f"{wrong} for {right}" in visitor.execute()
    visitor.panel.get_by_role("button", name="Review", exact=True).click()
    while visitor.review.get_attribute("data-sample") != sample.id:
        visitor.press("s")
    said = visitor.review.locator(".wf-said")
    for key, words in (("b", "Confirmed as blank"), ("u", "Undone"), (sorted(classes).index(right) + 1, "Named 1 box")):
        expect(visitor.review).to_be_visible()
        visitor.page.keyboard.press(str(key))
        expect(said).to_contain_text(words)
    visitor.page.mouse.click(5, 500)

    expect(visitor.panel.get_by_title("hard: reviewed")).to_contain_text("1")
    visitor.panel.get_by_role("button", name="Export").first.click()
    visitor.fill("New folder", str(out := tmp_path / "export"))
    visitor.execute()
    row = next(
        row
        for row in csv.DictReader((out / "manifest.csv").open(encoding="utf-8-sig"))
        if row["sample_id"] == sample.id
    )
    exported = (out / "labels/train" / f"{Path(row['file']).stem}.txt").read_text().split()
    assert yaml.safe_load((out / "data.yaml").read_text())["names"][int(exported[0])] == right
    assert np.allclose(np.array(exported[1:], float), np.array(box.split(), float), atol=1e-4)

    visitor.menu("Compare")
    visitor.panel.get_by_role("button", name="Refresh").click()
    expect(visitor.output.locator("[data-outcome=done]")).to_be_visible()
    expect(visitor.panel).not_to_contain_text("have changed")
    assert visitor.errors == []


def test_a_rotated_images_box_is_on_the_animal_and_only_boxes_that_count_are_drawn(visitor, dataset_name, tmp_path):
    stored = Image.new("RGB", (600, 400), "black")
    stored.paste("yellow", (60, 40, 240, 160))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "turned.jpg", exif=exif)
    name = "<img src=x onerror=alert(1)>"
    labels = {
        "images": [{"id": 1, "file_name": "turned.jpg", "width": 600, "height": 400}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [60, 40, 180, 120]}],
        "categories": [{"id": 1, "name": name}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    wildfo.import_source(tmp_path / "labels.json", dataset_name)
    dataset, place = store.open_dataset(dataset_name), (0.1, 0.6, 0.3, 0.3)
    runs = {"sure": Box("a", place, 0.9), "faint": Box("a", (0.6, 0.6, 0.3, 0.3), 0.1)}
    runs["rock"] = Box("a", (0.1, 0.1, 0.3, 0.3), 0.9, suppressed=("repeat",))
    for run, box in runs.items():
        store.register_run(dataset, RunInfo(run))
        store.update(dataset, [(dataset.first().id, documents.prediction(run, Prediction((box,))))])
    appearance.tidy(dataset)
    colours = appearance.colours(dataset)

    visitor.open(f"datasets/{dataset_name}?workspace=survey")
    expect(visitor.panel.locator(".wf-name").first).to_have_text(name)
    visitor.open(f"datasets/{dataset_name}?id={dataset.first().id}")
    expect(visitor.cy("modal")).to_be_visible()

    def extent(colour):
        """Left, top, right and bottom of a colour in the open image."""
        pixels = np.array(
            Image.open(io.BytesIO(visitor.cy("modal").locator("canvas").first.screenshot())).convert("RGB")
        )
        ys, xs = np.nonzero(np.abs(pixels.astype(int) - ImageColor.getrgb(colour)).max(axis=2) < 30)
        return (xs.min(), ys.min(), xs.max(), ys.max()) if len(xs) > 200 else None

    until(lambda: extent(colours["sure"]))
    (left, top, right, bottom), box = extent("yellow"), extent(colours["ground_truth"])
    assert bottom - top > right - left  # The patch is wide as stored, and tall as displayed.
    assert abs(left - box[0]) < 8 and abs(bottom - box[3]) < 8  # The box's name lies above it, and runs to the right.
    assert extent(colours["faint"]) is None and extent(colours["rock"]) is None


def test_review_opened_again_starts_at_its_own_first_image(visitor, worked):
    first = worked.values("id")[:2]
    visitor.open(f"datasets/{worked.name}")
    for _ in range(2):
        visitor.menu("Review")
        expect(visitor.review).to_have_attribute("data-sample", first[0])
        assert visitor.press("s") == first[1]
        visitor.page.keyboard.press("Escape")
        expect(visitor.cy("modal")).to_have_count(0)


def test_the_app_listens_on_loopback_and_its_worker_runs_scheduled_jobs(app, plugin, dataset):
    processes = [each for service in app.services for each in service.child.children(recursive=True)]
    listening = [each.laddr for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", app.port)]
    plugin.start("mine", dataset, {"budget": 3}, request_delegation=True)
    until(lambda: "Mine: done" in plugin.panel("curate", dataset).words)
    assert len(dataset.match_tags("hard")) == 3
