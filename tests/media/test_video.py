from itertools import pairwise

import av
import numpy as np
import pytest

from tests.cards import clip
from wildfo.media.clips import open_clip
from wildfo.media.decode import MediaError
from wildfo.media.selection import FrameChoice

WALKS, DARTS, FREEZES = (1.0, 3.0, 90, 150, 40), (5.3, 5.6, 120, 110, 300), (8.0, 12.0, 200, 170, 0)
ALONG_THE_TOP = (14.5, 16.0, 100, 4, 60)


def chosen(path, *choice):
    with open_clip(path) as video:
        return [frame.time for frame in FrameChoice(*choice).select(video.frames())]


@pytest.mark.parametrize("look", [{}, {"wind": True}, {"flat": True, "fps": 30}], ids=str)
def test_every_visit_keeps_a_frame(tmp_path, look):
    visits = [WALKS, DARTS, FREEZES, ALONG_THE_TOP]
    path = clip(tmp_path / "a.mp4", 17, visits, **look)
    for method in ("motion", "posture"):
        times = chosen(path, method)
        assert [visit for visit in visits if not any(visit[0] <= time < visit[1] for time in times)] == [], method
        assert len(times) <= 17 * look.get("fps", 10) / 4


def test_the_burnt_in_clock_is_no_motion(tmp_path):
    path = clip(tmp_path / "a.avi", 11)
    assert chosen(path) == [0]
    assert chosen(path, "posture") == [0, 5, 10]


def test_rates(tmp_path):
    path = clip(tmp_path / "a.mp4", 3, [(0, 3, 10, 100, 90)], fps=30)
    assert chosen(path, "rate") == pytest.approx(np.arange(9) / 3)
    assert chosen(path, "rate", 0.1) == [0]
    assert len(chosen(path, "rate", 1000)) == 90
    gaps = [after - before for before, after in pairwise(chosen(path, "posture"))]
    assert gaps == pytest.approx([1 / 3] * 8)


def test_a_turned_clip_comes_upright(tmp_path):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", 10, width=64, height=48)
        stream.set_display_rotation(-90)  # A quarter turn clockwise.
        video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        video.mux(stream.encode())
    with open_clip(tmp_path / "a.mp4") as video:
        shown = next(video.frames()).pixels()
    assert shown.shape[:2] == (64, 48)
    assert shown[4, -4].min() > 200


def test_a_list_of_other_files_is_not_a_clip(tmp_path):
    clip(tmp_path / "other.avi", 0.2)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(MediaError, match="not a video"):
        chosen(tmp_path / "a.mp4")


def test_real_trail_clips_keep_a_quarter_at_most(shared):
    for path in (shared / "data/videos").glob("*.mp4"):
        assert 1 <= len(chosen(path)) <= 50
