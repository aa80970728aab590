from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

from wildfo.media.decode import MediaError, decode, is_night, read_image


def jpeg(orientation=1, **options):
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[:80, :160] = (250, 40, 10)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(data := BytesIO(), "JPEG", exif=exif, **options)
    return data.getvalue()


@pytest.mark.parametrize("orientation", [*range(1, 9), 35])
def test_reduced_pixels_are_upright(orientation):
    data = jpeg(orientation)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(data))).reduce(4))[..., ::-1]
    assert np.abs(decode(data, 80).astype(int) - expected).mean() < 2


@pytest.mark.parametrize(("long_side", "width"), [(None, 320), (161, 320), (160, 160), (41, 80), (10, 40)])
def test_the_scale_never_falls_below_what_is_asked(long_side, width):
    assert decode(jpeg(), long_side).shape[1] == width


@pytest.mark.parametrize("progressive", [False, True])
def test_a_file_cut_anywhere_is_truncated(progressive):
    data = jpeg(progressive=progressive, comment=b"a thumbnail's end marker: \xff\xd9")
    for size in range(2, len(data), 37):
        with pytest.raises(MediaError, match="truncated"):
            decode(data[:size])
    assert decode(data + bytes(5000)).shape == (240, 320, 3)


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty file"), (b"text", "not an image")])
def test_other_damage(data, reason):
    with pytest.raises(MediaError, match=reason):
        decode(data)


def test_another_file_at_the_same_path_is_not_read(tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg())
    with pytest.raises(MediaError, match="changed since import"):
        read_image(tmp_path / "a.jpg", expected="1-0")


def test_night(survey):
    some = survey.records[::15]
    assert [is_night(read_image(record.filepath, 320)) for record in some] == [record.night for record in some]
    assert {record.night for record in some} == {True, False}
