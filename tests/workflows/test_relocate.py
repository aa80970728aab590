import pytest

import wildfo
from tests.cards import at, card, photo, stored, untidied  # noqa: F401
from wildfo import store

pytestmark = pytest.mark.usefixtures("untidied")


@pytest.fixture
def imported(tmp_path, dataset_name):
    for site in "AB":
        card(tmp_path / "drive/2024/survey" / site, [at(0), at(1)])
    wildfo.import_source(tmp_path / "drive/2024/survey", dataset_name)
    return dataset_name


@pytest.mark.parametrize("named", ["other", "other/2024/survey"])
def test_a_moved_drive(tmp_path, cli, imported, named):
    (tmp_path / "drive").rename(tmp_path / "other")
    photo(tmp_path / "other/2024/survey/B/IMG_0002.JPG")
    summary = cli("relocate", imported, tmp_path / named, "--json")
    assert (summary["moved"], summary["lost"]) == (3, 1)
    assert {each.source_root for each in stored(imported)[:3]} == {str(tmp_path / "other/2024/survey")}
    assert "/drive/" in stored(imported)[3].filepath
    assert wildfo.relocate(imported, tmp_path / named).in_place == 3


@pytest.mark.parametrize("whole", [True, False])
def test_one_moved_site(tmp_path, monkeypatch, cli, imported, whole):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drive/2024/survey/A").rename(tmp_path / "elsewhere")
    cli("relocate", imported, tmp_path / "elsewhere", "--from", f"{tmp_path if whole else '.'}/drive/2024/survey/A")
    assert ["/elsewhere/" in each.filepath for each in stored(imported)] == [True, True, False, False]


def test_a_dataset_from_windows(tmp_path, imported):
    records = stored(imported)
    paths = [(each.id, {"filepath": "E:\\x\\" + each.relative_path.replace("/", "\\")}) for each in records]
    store.update(store.open_dataset(imported), paths)
    wildfo.relocate(imported, tmp_path / "drive/2024/survey")
    assert stored(imported) == records


def test_a_wrong_folder_changes_nothing(tmp_path, cli, imported):
    (tmp_path / "drive").rename(tmp_path / "other")
    card(tmp_path / "wrong/A", [at(0)])
    before = stored(imported)
    assert "No file of" in cli("relocate", imported, tmp_path / "wrong", status=1)
    assert stored(imported) == before
