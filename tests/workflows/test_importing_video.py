import json
import os
import shutil
from itertools import islice
from pathlib import Path

import pytest

import wildfo
from tests.cards import at, card, clip, stored, untidied  # noqa: F401
from wildfo.media.clips import Clip

pytestmark = pytest.mark.usefixtures("untidied")

WALKS = [(0.5, 2, 90, 150, 60)]


@pytest.mark.parametrize(
    ("name", "made", "start"),
    [
        ("IMG_0003.MP4", {"created": at(3)}, at(3)),
        ("IMG_0003.MP4", {"created": at(3 - 7200)}, at(3)),
        ("20240501_120004.MP4", {"created": at(-7200)}, at(4)),
        ("VID_0003.AVI", {"written": at(3605)}, at(5)),
        ("VID_0003.AVI", {}, at(1)),
    ],
    ids=["header", "header in UTC", "name", "file time", "file number"],
)
def test_a_clip_joins_the_stills_of_its_trigger(tmp_path, dataset_name, name, made, start):
    still = card(tmp_path / "A", [at(0), at(1)])[1]
    if "written" in made:
        os.utime(still, (at(3601).timestamp(),) * 2)
    path = clip(tmp_path / "A" / name, 2, WALKS, **made)
    result = wildfo.import_source(tmp_path, dataset_name)
    frames = [each for each in stored(dataset_name) if each.clip]
    assert (result.sequences, result.deployments, len(frames) > 1, len(list(tmp_path.rglob("*")))) == (1, 1, True, 4)
    assert {(each.clip, each.width, each.media_error) for each in frames} == {(str(path), 320, None)}
    assert [(each.captured_at - start).total_seconds() for each in frames] == [each.clip_time for each in frames]


def test_clips_follow_the_rules_of_files(tmp_path, dataset_name):
    first = clip(tmp_path / "old/A/1.avi", 2, WALKS)
    shutil.copy(first, first.with_name("2.avi"))
    result = wildfo.import_source(tmp_path / "old", dataset_name, frames="rate")
    assert (result.added, result.sequences) == (12, 2)
    (tmp_path / "old").rename(tmp_path / "new")
    Path(stored(dataset_name)[0].filepath).unlink()
    assert wildfo.import_source(tmp_path / "new", dataset_name, frames="rate").added == 0
    assert all(Path(each.clip).exists() and Path(each.filepath).exists() for each in stored(dataset_name))
    (tmp_path / "new").rename(tmp_path / "newer")
    assert wildfo.relocate(dataset_name, tmp_path / "newer").moved == 12
    clip(tmp_path / "newer/A/1.avi", 1)
    result = wildfo.import_source(tmp_path / "newer", dataset_name, frames="rate")
    assert (result.added, result.sequences) == (3, 3)


def test_bad_clips_are_reported(tmp_path, dataset_name):
    cut = clip(tmp_path / "cut.avi", 6, WALKS)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 3])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a clip")
    result = wildfo.import_source(tmp_path, dataset_name)
    assert result.contents.frames >= 1
    assert [why.split(":")[0] for _, why in result.contents.unusable] == ["empty file", "unreadable"]
    assert result.notes["damaged or truncated clips, read as far as they go"] == 1
    assert wildfo.import_source(tmp_path, dataset_name).added == 0


def test_a_clips_label_says_nothing_of_single_frames(tmp_path, dataset_name):
    clip(tmp_path / "A/deer/1.avi", 1)
    wildfo.import_source(tmp_path, dataset_name, layout="site/species")
    assert [(each.site, each.species[0].level, each.boxes) for each in stored(dataset_name)] == [
        ("A", "sequence", None)
    ]


def test_results_for_a_clips_frames_get_those_very_frames(tmp_path, dataset_name):
    clip(tmp_path / "far/cards/A/1.mp4", 2)
    wildfo.import_source(tmp_path / "far/cards", dataset_name)
    found = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2], "frame_number": 13}
    entry = {"file": r"D:\x\A\1.mp4", "frame_rate": 10, "frames_processed": [0, 13], "detections": [found]}
    content = {"info": {"format_version": "1.5"}, "detection_categories": {"1": "animal"}, "images": [entry]}
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/md.json").write_text(json.dumps(content))
    wildfo.import_source(tmp_path / "notes/md.json", dataset_name, as_run="md")
    records = stored(dataset_name, "md")
    assert [(each.clip_time, each.site, len(each.runs["md"].boxes)) for each in records] == [(0, "A", 0), (1.3, "A", 1)]
    assert len({each.sequence for each in records}) == 1
    wildfo.import_source(tmp_path / "far/cards", dataset_name, frames="rate")
    basis = wildfo.events(dataset_name).basis
    assert (basis.images > 2, basis.unread_images) == (True, 0)


def test_frames_stay_frames_when_their_export_is_imported(tmp_path, dataset_name):
    card(tmp_path / "cards/A", [at(0)])
    clip(tmp_path / "cards/A/IMG_0002.MP4", 1, created=at(3))
    wildfo.import_source(tmp_path / "cards", dataset_name, frames="rate")
    wildfo.correct_clock(dataset_name, "A", shift="+1h")
    before = [(each.clip, each.relative_path, each.captured_at) for each in stored(dataset_name)]
    wildfo.export(dataset_name, table := tmp_path / "labels.csv", format="csv")
    table.write_bytes(table.read_bytes().replace(b"not labelled,", b"not labelled,fox"))
    assert wildfo.import_source(table, dataset_name).labelled == 4
    assert [(each.clip, each.relative_path, each.captured_at) for each in stored(dataset_name)] == before
    assert wildfo.import_source(tmp_path / "cards", dataset_name, frames="rate").added == 0


@pytest.mark.parametrize("kept", [None, 0, 70_000], ids=["absent", "empty", "cut short"])
def test_a_clips_frames_take_the_place_of_its_flagged_sample(tmp_path, dataset_name, kept):
    card(tmp_path / "cards/A", [at(0)])
    whole = (path := clip(tmp_path / "cards/A/IMG_0002.MP4", 3, size=(640, 480))).read_bytes()
    path.unlink() if kept is None else path.write_bytes(whole[:kept])
    rows = f"file,species,captured_at\nA/IMG_0001.JPG,blank,\nA/IMG_0002.MP4,fox,{at(9)}\n"
    (tmp_path / "cards/labels.csv").write_text(rows)
    wildfo.import_source(tmp_path / "cards/labels.csv", dataset_name)
    wildfo.correct_clock(dataset_name, "A", shift="+1h")
    assert stored(dataset_name)[1].media_error
    path.write_bytes(whole)
    wildfo.import_source(tmp_path / "cards", dataset_name, format="folder", frames="rate", frame_rate=1)
    assert [(each.media_error, each.species[0].label, each.captured_at) for each in stored(dataset_name)[1:]] == [
        (None, "fox", at(3609 + second)) for second in range(3)
    ]


def test_an_empty_clip_does_not_give_way_to_the_last_cards(tmp_path, dataset_name):
    path = clip(tmp_path / "A/1.avi", 1)
    clip(tmp_path / "A/2.avi", 0.5)
    wildfo.import_source(tmp_path, dataset_name)
    path.write_bytes(b"")
    wildfo.import_source(tmp_path, dataset_name)
    assert [each.media_error for each in stored(dataset_name)] == [None, None, "empty file"]
    clip(path, 0.3)
    wildfo.import_source(tmp_path, dataset_name)
    assert [each.media_error for each in stored(dataset_name)] == [None] * 3


def test_a_clip_that_broke_off_is_read_again(tmp_path, dataset_name, monkeypatch):
    clip(tmp_path / "A/1.avi", 2)
    pictures = Clip._pictures

    def pulled(self):
        yield from islice(pictures(self), 5)
        self.damaged = True

    with monkeypatch.context() as patch:
        patch.setattr(Clip, "_pictures", pulled)
        assert wildfo.import_source(tmp_path, dataset_name, frames="rate").samples == 2
    assert wildfo.import_source(tmp_path, dataset_name, frames="rate").samples == 6


def test_a_label_finds_the_frames_of_a_clip_whose_card_is_gone(tmp_path, dataset_name):
    clip(tmp_path / "SD/A/1.avi", 0.5)
    wildfo.import_source(tmp_path / "SD", dataset_name)
    shutil.rmtree(tmp_path / "SD")
    (tmp_path / "labels.csv").write_text("file,species\nD:\\x\\A\\1.avi,fox\n")
    wildfo.import_source(tmp_path / "labels.csv", dataset_name)
    assert [(each.media_error, each.site, each.species[0].label) for each in stored(dataset_name)] == [
        (None, "A", "fox")
    ]


def test_two_cards_clips_at_one_path_stay_apart(tmp_path, dataset_name):
    found = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2]}
    for days, boxes in ((0, [found]), (30, [])):
        clip(tmp_path / "SD/1.mp4", 0.3, created=at(days=days))
        wildfo.import_source(tmp_path / "SD", dataset_name)
        entry = {"file": "SD/1.mp4", "frame_rate": 10, "detections": boxes}
        (tmp_path / "md.json").write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": [entry]}))
        result = wildfo.import_source(tmp_path / "md.json", dataset_name)
    assert (result.samples, result.sequences) == (2, 2)
    wildfo.export(dataset_name, tmp_path / "out.json", format="megadetector")
    assert [each["detections"] for each in json.loads((tmp_path / "out.json").read_text())["images"]] == [[]]
