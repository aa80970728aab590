import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from wildfo.formats.copies import Copier, flat_name
from wildfo.media.decode import MediaError
from wildfo.media.headers import read_header
from wildfo.records import Box, ImageRecord, Prediction, Species

PERSON = Box("person", (0.25, 0.25, 0.25, 0.5), 0.15)


def tags(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: "2024:05:31 18:30:00",
        ExifTags.Base.MakerNote: b"SECRET",
    }
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (1.0, 30.0, 0.0), 3: "E", 4: (36.0, 15.0, 0.0)}
    return exif


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


@pytest.mark.parametrize("path", ["../../x.jpg", "C:\\a\\..\\CON.JPG", "=cmd.jpg", "ü" * 300 + ".jpg", "a./../.."])
def test_names_stay_in_their_folder_and_apart(path):
    first, second = (flat_name(ImageRecord(f"/{card}/{path}", relative_path=path)) for card in "ab")
    assert first != second and len(first) < 100
    assert first[0].isalnum() and first.count(".") == 1 and not set(first) & set("/\\:")


def test_links_but_not_to_a_file_that_a_trainer_would_rewrite(put, tmp_path):
    whole = put("a.jpg")
    padded = put("b.jpg", whole.read_bytes() + b"\0\0")
    for path in (whole, padded):
        Copier(link=True).put(ImageRecord(str(path)), tmp_path / f"copy-{path.name}")
    assert (tmp_path / "copy-a.jpg").is_symlink() and not (tmp_path / "copy-b.jpg").is_symlink()


def test_a_file_that_changed_or_went_is_reported_in_order(put, tmp_path):
    records = [ImageRecord(str(put("a.jpg")), fingerprint="0-0"), ImageRecord(str(tmp_path / "gone.jpg"))]
    records += [ImageRecord(records[0].filepath) for _ in range(200)]
    done = list(Copier().put_all((record, tmp_path / f"{n}.jpg") for n, record in enumerate(records)))
    assert [path.stem for _, path, _ in done] == list(map(str, range(202)))
    assert [error and error[:7] for *_, error in done] == ["changed", "missing", *[None] * 200]


def test_a_rotated_image_is_copied_upright(put, tmp_path):
    smooth = Image.linear_gradient("L").resize((64, 48)).convert("RGB")
    smooth.save(path := tmp_path / "a.jpg", exif=tags(6))
    Copier(link=True).put(ImageRecord(str(path)), copy := tmp_path / "copy.jpg")
    assert np.abs(pixels(copy) - np.asarray(ImageOps.exif_transpose(Image.open(path)))).mean() < 2
    assert read_header(copy)[:5] == (48, 64, 1, *read_header(path)[3:5])


@pytest.mark.parametrize(("name", "more"), [("a.jpg", {}), ("a.jpg", {"progressive": True}), ("a.png", {})])
def test_stripping_gps_keeps_pixels_and_nothing_that_could_hold_a_place(put, tmp_path, name, more):
    data, path = io.BytesIO(), put(name)
    Image.open(path).save(data, Image.open(path).format, exif=tags(), xmp=b"SECRET", comment="SECRET", **more)
    path.write_bytes(data.getvalue() + b"SECRET")
    assert read_header(path).location
    Copier(link=True, strip_gps=True).put(ImageRecord(str(path)), copy := tmp_path / f"copy-{name}")
    assert b"SECRET" not in copy.read_bytes() and read_header(copy).location is None
    assert (pixels(copy) == pixels(path)).all()
    assert name == "a.png" or read_header(copy).captured_at == read_header(path).captured_at


def test_an_image_tagged_private_is_never_published(put, tmp_path):
    record = ImageRecord(str(put("a.jpg")), boxes=[], tags=["private"])
    with pytest.raises(MediaError, match="not public"):
        Copier(blur_people=True, withhold_people=True).put(record, tmp_path / "copy.jpg")


def test_people_are_blurred_and_the_rest_is_not(put, tmp_path):
    path = put("a.png", size=(200, 200))
    record = ImageRecord(str(path), runs={"md": Prediction((PERSON,))})
    Copier(link=True, blur_people=True).put(record, copy := tmp_path / "copy.png")
    assert pixels(copy)[50:150, 50:100].std() < 10 < pixels(path)[50:150, 50:100].std()
    assert (pixels(copy)[:, 120:] == pixels(path)[:, 120:]).all()


@pytest.mark.parametrize(
    "known",
    [{}, {"runs": {"zebras": Prediction()}}, {"runs": {"md": Prediction(error="x")}}, {"species": [Species("Human")]}],
)
def test_an_image_whose_people_cannot_be_placed_is_not_copied(put, tmp_path, known):
    with pytest.raises(MediaError, match=r"person|people"):
        Copier(blur_people=True, watchers=["md"]).put(ImageRecord(str(put("a.jpg")), **known), tmp_path / "copy.jpg")
    assert not (tmp_path / "copy.jpg").exists()
