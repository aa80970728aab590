import io
import json
import shutil
import tarfile
import zipfile

import pytest

import wildfo
from tests.cards import at, card, photo, stored, untidied  # noqa: F401
from wildfo.errors import WildfoError
from wildfo.formats import archives, recipes

pytestmark = pytest.mark.usefixtures("untidied")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDFO_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def zipped(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def files_in(folder):
    return [path.name for path in folder.rglob("*") if not path.is_dir()]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_imports_as_its_folder_does(tmp_path, dataset_name, kind):
    for site in "AB":
        card(tmp_path / "survey" / site, [at(0), at(500)])
    archive = shutil.make_archive(tmp_path / "cards", kind, tmp_path, "survey")
    assert [wildfo.import_source(archive, dataset_name).added for _ in range(2)] == [4, 0]
    assert [record.site for record in stored(dataset_name)] == list("AABB")


@pytest.mark.parametrize("name", ["../out.jpg", "a/../../out.jpg", r"..\out.jpg", "C:/out.jpg", "{tmp}/out.jpg"])
def test_no_path_leads_outside(tmp_path, name):
    with pytest.raises(WildfoError, match="leads outside"):
        archives.unpack(zipped(tmp_path / "a.zip", {"fine.jpg": "x", name.format(tmp=tmp_path): "x"}))
    assert files_in(tmp_path) == ["a.zip"]


def test_links_are_not_made(tmp_path):
    (tmp_path / "outside").mkdir()
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link, file = tarfile.TarInfo("door"), tarfile.TarInfo("door/a.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")
        archive.addfile(link)
        archive.addfile(file, io.BytesIO())
    assert files_in(archives.unpack(tmp_path / "a.tar")) == ["a.jpg"]
    assert files_in(tmp_path / "outside") == []


def test_size_limit_and_damage(tmp_path, home, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_FINE_BYTES", 1000)
    archive = zipped(tmp_path / "a.zip", {"a.jpg": bytes(3_000_000)})
    with pytest.raises(WildfoError, match="times its size"):
        archives.unpack(archive)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(WildfoError, match="damaged, incomplete"):
        archives.unpack(archive)
    assert files_in(home) == []


def test_recipes_are_complete():
    found = recipes.recipes()
    assert set(found) == {"african-wildlife", "caltech-camera-traps", "ena24"}
    assert all(each.url.startswith("https://") for recipe in found.values() for each in recipe.downloads)


def test_a_recipe_downloads_once_and_says_what_was_not_verified(tmp_path, mirror, cli, dataset_name):
    entries = {}
    for split in ("train", "val", "test"):
        entries[f"images/{split}/1.jpg"] = photo(tmp_path / "1.jpg", None).read_bytes()
        entries[f"labels/{split}/1.txt"] = "3 0.5 0.5 0.2 0.2"
    (mirror / "african-wildlife.zip").write_text("<html>Sign in to the network</html>")
    assert "damaged" in cli("import", "african-wildlife", "--dataset", dataset_name, status=1)
    zipped(mirror / "african-wildlife.zip", entries)
    assert "No checksum is known" in cli("import", "african-wildlife", "--dataset", dataset_name)
    assert {(each.split, each.boxes[0].label) for each in stored(dataset_name)} == {
        (s, "zebra") for s in ("train", "val", "test")
    }
    (mirror / "african-wildlife.zip").unlink()
    assert wildfo.import_source("african-wildlife", dataset_name).known == 3


def test_a_wrong_checksum_is_refused(mirror, dataset_name):
    (mirror / "eccv_18_annotations.tar.gz").write_text("something else")
    with pytest.raises(WildfoError, match="checksum"):
        wildfo.import_source("caltech-camera-traps", dataset_name)


def test_a_recipe_of_several_files_keeps_their_splits(tmp_path, home, dataset_name):
    folder = home / "datasets/caltech-camera-traps"
    (folder / "labels").mkdir(parents=True)
    for part in ("train", "cis_val", "trans_val", "cis_test", "trans_test"):
        photo(folder / f"pictures/{part}.jpg")
        content = {
            "images": [{"id": part, "file_name": f"{part}.jpg", "width": 128, "height": 96, "location": 3}],
            "annotations": [{"id": part, "image_id": part, "category_id": 1, "bbox": [64, 48, 32, 24]}],
            "categories": [{"id": 1, "name": "opossum"}],
        }
        (folder / f"labels/{part}_annotations.json").write_text(json.dumps(content))
    assert wildfo.import_source("caltech-camera-traps", dataset_name).contents.splits == {
        "train": 1,
        "val": 2,
        "test": 2,
    }
    assert {(each.media_error, each.boxes[0].xywh) for each in stored(dataset_name)} == {(None, (0.5, 0.5, 0.25, 0.25))}


def test_a_zipped_table(tmp_path, dataset_name):
    archive = zipped(tmp_path / "labels.zip", {"labels.csv": "file,species\nA/1.jpg,fox\n"})
    assert wildfo.import_source(archive, dataset_name).contents.with_species == 1
