"""Cards that are mounted at one path, one after the other."""

import shutil
from itertools import count

import pytest
from PIL import ExifTags, Image

import wildfo
from tests.cards import at, photo, stored, untidied  # noqa: F401
from wildfo.media.maker import Maker, read_maker

pytestmark = pytest.mark.usefixtures("untidied")

BUSHNELL, BROWNING = ("Bushnell", "Core"), ("Browning", "BTC-8E")


@pytest.fixture
def mount(tmp_path, dataset_name):
    """Import the card of a later month. Gives its deployment, and what the summary says."""
    months = count()

    def swap(make=None, model=None, serial=None, latitude=None):
        shutil.rmtree(tmp_path / "SD", ignore_errors=True)
        month = next(months)
        for frame in range(2):
            gps = latitude and ("N", (latitude, 0, 0), "E", (20, 0, 0))
            path = photo(tmp_path / f"SD/DCIM/100MEDIA/IMG_000{frame}.JPG", at(frame, 30 * month), gps=gps)
            with Image.open(path) as image:
                exif = image.getexif()
                exif.update({ExifTags.Base.Make: make or "", ExifTags.Base.Model: model or ""})
                exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.BodySerialNumber] = serial or ""
                image.copy().save(path, exif=exif)
        summary = str(wildfo.import_source(tmp_path / "SD", dataset_name))
        return stored(dataset_name)[-1].deployment, summary

    return swap


@pytest.mark.parametrize(
    ("cards", "deployments"),
    [
        ([BUSHNELL, BROWNING, BUSHNELL, ()], ["SD", "SD (2)", "SD", "SD (3)"]),
        ([(*BUSHNELL, serial) for serial in "1221"], ["SD", "SD (2)", "SD (2)", "SD"]),
        ([(*BUSHNELL, "1", latitude) for latitude in (10, 10, 11)], ["SD", "SD", "SD (2)"]),
    ],
    ids=["model", "serial number", "moved"],
)
def test_exif_tells_cameras_apart(mount, dataset_name, cards, deployments):
    assert [mount(*each)[0] for each in cards] == deployments
    assert [each.site for each in stored(dataset_name)[::2]] == deployments


def test_a_card_that_may_be_another_cameras_is_joined_aloud_and_can_be_parted(mount, dataset_name, tmp_path):
    assert "joined" not in mount(*BUSHNELL)[1]
    deployment, summary = mount(*BUSHNELL)
    assert (deployment, "joined to the existing deployment 'SD'" in summary, "--site" in summary) == ("SD", True, True)
    assert "joined" not in str(wildfo.import_source(tmp_path / "SD", dataset_name))
    wildfo.import_source(tmp_path / "SD", dataset_name, site="ridge")
    assert [(each.site, each.deployment) for each in stored(dataset_name)[::2]] == [("SD", "SD"), ("ridge", "ridge")]


def test_real_cameras(shared):
    def maker(pattern):
        return read_maker(sorted(map(str, (shared / "data").glob(pattern))))

    assert maker("odd-jpegs/blank.jpg") == Maker("RECONYX", "HC550 HYPERFIRE", "H550HH12223408")
    hyperfire = maker("camtrap-dp/example/media/*.JPG")
    assert (hyperfire.model, hyperfire.serial[:12], len(hyperfire.serial)) == ("HYPERFIRE 2 COVERT", "H2RXEM060436", 14)
    assert maker("peru-cards/S90/SDZG 1/*") == maker("nothing") == Maker()
