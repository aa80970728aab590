import json
import os
import shutil
from pathlib import Path

import pytest

import wildfo
from tests.cards import at, card, clip, stored, untidied  # noqa: F401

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
