from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.cards import NOON, photo
from wildfo.media.decode import MediaError, read_bytes, read_image
from wildfo.media.exif import read_exif
from wildfo.media.headers import read_header, read_headers


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_size_is_that_of_the_decoded_image(tmp_path, suffix, orientation):
    path = photo(tmp_path / f"a{suffix}", orientation=orientation)
    header = read_header(path)
    assert (header.height, header.width) == read_image(path, expected=header.fingerprint).shape[:2]
    assert (header.captured_at, header.orientation, header.error) == (NOON, orientation, None)


@pytest.mark.parametrize(
    ("gps", "place"),
    [
        (("S", (12, 30, 0), "W", (69, 15, 36)), (-12.5, -69.26)),
        (("N", (1, 0, 0), "E", (0, 0, 0)), (1, 0)),
        (("N", (0, 0, 0), "W", (0, 0, 0)), None),
        (("N", (120, 0, 0), "W", (3, 0, 0)), None),
    ],
)
def test_gps(tmp_path, gps, place):
    assert read_header(photo(tmp_path / "a.jpg", gps=gps)).location == (place and pytest.approx(place))


@pytest.mark.parametrize(
    ("suffix", "change", "error"),
    [
        (".jpg", lambda data: b"", "empty file"),
        (".jpg", lambda data: data[:-300], "truncated file"),
        (".jpg", lambda data: data[:40], "truncated file"),
        (".jpg", lambda data: data[:-300] + bytes(300), "truncated file"),
        (".jpg", lambda data: data + bytes(100_000), None),
        (".jpg", lambda data: b"<html>", "unreadable: not an image"),
        (".png", lambda data: data[:-300], "truncated file"),
    ],
)
def test_bad_files_are_told_apart(tmp_path, suffix, change, error):
    path = photo(tmp_path / f"a{suffix}")
    path.write_bytes(change(path.read_bytes()))
    assert read_header(path).error == error


def test_a_slow_drive_gives_the_same_headers(tmp_path, monkeypatch):
    paths = [photo(tmp_path / f"{number}.jpg") for number in range(20)]
    monkeypatch.setattr("wildfo.media.headers.SLOW_SECONDS", 0)
    assert read_headers(paths) == list(map(read_header, paths))


def test_absent_files(tmp_path):
    assert {read_header(path).error for path in (tmp_path / "a.jpg", "a\0.jpg")} == {"missing file"}
    assert read_header(tmp_path).error.startswith("unreadable")


@given(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=6))
def test_a_damaged_header_never_raises(tmp_path, changes):
    path = photo(tmp_path / "a.jpg", gps=("S", (12, 30, 0), "W", (69, 15, 36)), pixels=np.zeros((9, 9, 3), np.uint8))
    data = bytearray(path.read_bytes())
    for index, value in changes:
        data[index] = value
    path.write_bytes(data)
    header = read_header(path)
    assert header.error or read_bytes(path, header.fingerprint)


def test_an_unset_clock_is_no_time():
    exif = Image.Exif()
    exif[0x0132] = "0000:00:00 00:00:00"
    assert read_exif(exif.tobytes()[6:]).captured_at is None


def test_real_cameras_agree_with_pillow(shared):
    paths = [path for name in ("mixed-cameras", "odd-jpegs") for path in (shared / "data" / name).iterdir()]
    assert len(paths) == 14
    for path in paths:
        header, taken = read_header(path), Image.open(path).getexif().get_ifd(0x8769).get(0x9003)
        assert header.captured_at == (taken and datetime.strptime(taken, "%Y:%m:%d %H:%M:%S"))
        assert header.location is None
        assert header.error == ("truncated file" if "truncated" in path.name else None)
        with suppress(MediaError):
            assert (header.height, header.width) == read_image(path).shape[:2]
