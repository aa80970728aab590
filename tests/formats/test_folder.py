import pytest

from wildfo.errors import UsageError
from wildfo.formats import folder


@pytest.mark.parametrize(
    ("root", "below", "expected"),
    [
        ("/d/survey", "A/cam 1/DCIM/101RECNX", ("survey", ("A", "cam 1"))),
        ("/d/survey", "A/100_btcf", ("survey", ("A",))),
        ("/d/survey", "101NORTH/20230415", ("survey", ("101NORTH", "20230415"))),
        ("/media/SD/DCIM/100ABCDE", "", ("SD", ())),
        ("/", "DCIM/100MEDIA", ("card", ())),
    ],
)
def test_folders_that_a_camera_makes_name_nothing(root, below, expected):
    assert folder.camera_folders(root, below) == expected


def test_overflow_folders_of_an_unknown_make(tmp_path):
    (tmp_path / "A/100ZZTOP").mkdir(parents=True)
    assert folder.camera_folders(str(tmp_path), "A/101ZZTOP")[1] == ("A",)


def test_litter_and_loops_are_counted_and_left_out(tmp_path):
    for name in ("A/IMG_1.JPG", "A/._IMG_1.JPG", "A/Thumbs.db", ".Trashes/1.jpg", "$RECYCLE.BIN/2.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "A/again").symlink_to(tmp_path)
    source = folder.read(tmp_path)
    assert [record.relative_path for record in source.images] == ["A/IMG_1.JPG"]
    assert sorted(source.left_out.values()) == [1, 1, 4]


def test_layouts_as_people_type_them():
    assert folder.Layout.parse(" */Station\\Camera/species/").roles == (None, "site", "deployment", "species")
    for text in ("site/site", "site/animal", "_"):
        with pytest.raises(UsageError, match="not a layout"):
            folder.Layout.parse(text)
