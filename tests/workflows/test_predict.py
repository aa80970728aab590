from dataclasses import replace
from pathlib import Path

import pytest

import wildfo
from wildfo import UsageError, WildfoError, store
from wildfo.inference import pipeline, registry
from wildfo.records import ImageRecord


def filled(name, records):
    dataset = store.open_dataset(name, create=True)
    store.insert(dataset, [replace(record, night=None) for record in records])
    return dataset


def stored(dataset, run):
    return [record.runs.get(run) for record in store.records(store.select(dataset), [run])]


@pytest.fixture
def dataset(dataset_name, survey):
    return filled(dataset_name, survey.records[::25])


def test_two_models_share_one_decode(dataset, cli, monkeypatch):
    decoded = []
    monkeypatch.setattr(pipeline, "decode", lambda *a, real=pipeline.decode: decoded.append(1) or real(*a))
    runs = cli("predict", dataset.name, "--model", "demo-aps", "--model", "my-net=demo-wildasm", "--json")["runs"]
    assert [runs[name]["processed"] for name in ("aps", "my_net")] == [len(dataset)] * 2 == [len(decoded)] * 2
    dataset.reload()
    assert 0.01 <= dataset.min("aps.detections.confidence") < 0.25 < dataset.max("aps.detections.confidence")
    assert set(dataset.values("night")) == {True, False}
    info = store.RUNS.read(dataset)["aps"]
    assert (info.backend, info.input_size, info.threshold, info.images) == ("openvino", 320, 0.25, len(dataset))

    before = dataset.values("aps.detections.id")
    assert wildfo.predict(dataset, "demo-aps").runs["aps"].processed == 0
    assert dataset.values("aps.detections.id") == before


def test_a_view_leaves_the_rest_unprocessed(dataset):
    wildfo.predict(dataset.limit(3), "demo-aps")
    assert [each is not None for each in stored(dataset, "aps")] == [True] * 3 + [False] * (len(dataset) - 3)


def test_a_name_is_not_reused_for_other_weights_or_settings(dataset):
    wildfo.predict(dataset.limit(1), {"mine": "demo-aps"})
    with pytest.raises(WildfoError, match="other weights"):
        wildfo.predict(dataset, {"mine": "demo-wildasm"})
    with pytest.raises(WildfoError, match="input size of 320"):
        wildfo.predict(dataset, {"mine": "demo-aps"}, imgsz=640)
    with pytest.raises(UsageError, match="Two models"):
        wildfo.predict(dataset, ["a=demo-aps", "a=demo-wildasm"])


def test_bad_files_are_failures_and_never_blanks(dataset_name, survey, tmp_path):
    whole = Path(survey.records[0].filepath).read_bytes()
    for name, content in {"good": whole, "cut": whole[:9000], "empty": b""}.items():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    dataset = filled(dataset_name, [ImageRecord(str(tmp_path / f"{n}.jpg")) for n in ("good", "cut", "empty", "gone")])
    with pytest.raises(WildfoError, match="Every image failed"):
        wildfo.predict(dataset.skip(1), "demo-aps")
    assert wildfo.predict(dataset, "demo-aps").failures == {"truncated file": 1, "empty file": 1, "missing file": 1}
    assert dataset.values("aps_error") == [None, "truncated file", "empty file", "missing file"]
    assert dataset.values("media_error") == [None, "truncated file", "empty file", None]
    assert dataset.values("aps")[1:] == [None] * 3


def test_overlap_changes_no_box(dataset):
    wildfo.predict(dataset, {"together": "demo-aps"})
    wildfo.predict(dataset, {"in_turn": "demo-aps"}, overlap=False)
    assert stored(dataset, "together") == stored(dataset, "in_turn")


def test_only_unchanged_frames_of_one_sequence_are_skipped(dataset_name, survey):
    same_site = [record for record in survey.records if record.site == "birches" and not record.night]
    animal, blank = next(r for r in same_site if r.boxes), next(r for r in same_site if not r.boxes)
    frames = [(blank, "a"), (blank, "a"), (animal, "a"), (animal, "a"), (animal, "b")]
    dataset = filled(dataset_name, [replace(record, sequence=name, captured_at=None) for record, name in frames])
    assert "2 unchanged frames" in str(wildfo.predict(dataset, {"quick": "demo-aps"}, skip_unchanged=True))
    wildfo.predict(dataset, {"all": "demo-aps"})
    assert stored(dataset, "quick") == stored(dataset, "all")


def test_int8_reports_its_effect_and_stays_close(dataset):
    result = wildfo.predict(dataset, {"small": "demo-aps"}, precision="int8")
    assert "INT8 lost" in str(result)
    wildfo.predict(dataset, {"plain": "demo-aps"})
    best = [
        [max((box.confidence for box in each.boxes), default=0) for each in stored(dataset, run)]
        for run in ("small", "plain")
    ]
    assert best[0] != best[1]
    assert best[0] == pytest.approx(best[1], abs=0.3)
    with pytest.raises(WildfoError, match="int8 precision"):
        wildfo.predict(dataset, {"small": "demo-aps"})


def test_a_hub_detector_finds_the_elephants_however_the_file_is_stored(dataset_name, shared):
    names = ("african_elephants.jpg", "african_elephants_with_exif_orientation.jpg")
    dataset = filled(dataset_name, [ImageRecord(str(shared / "data/odd-jpegs" / name)) for name in names])
    wildfo.predict(dataset, f"{registry.HUB_PREFIX}facebook/detr-resnet-50", imgsz=640)
    plain, rotated = (each.boxes[0] for each in stored(dataset, "detr_resnet_50"))
    assert plain.label == rotated.label == "elephant"
    assert plain.xywh == pytest.approx(rotated.xywh, abs=0.02)
