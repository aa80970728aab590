"""A real disk fills: a small tmpfs in the test's own folder. `test_apart.py` runs these where nothing else sees it."""

import mmap
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from pymongo.errors import PyMongoError

import wildfo
from tests.cards import at, card, clip, stored
from tests.faults.steps import checkpoint, during, files_in, midway
from wildfo import downloads

pytestmark = pytest.mark.skipif(os.environ.get("WILDFO_TEST_APART") != "with mounts", reason="needs private mounts")

PAGE, PLENTY = mmap.PAGESIZE, 2**30


class Disk:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={PLENTY}", "tmpfs", folder], check=True)

    @property
    def used(self):
        return shutil.disk_usage(self.folder).used

    def leave(self, free):
        subprocess.run(["mount", "-o", f"remount,size={max(self.used + free, PAGE)}", self.folder], check=True)


@pytest.fixture
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("disk"))


@pytest.fixture
def refused(cli):
    """Run a command that must end in one line, which says that the disk at a path is full."""

    def run(place, *arguments):
        message = cli(*arguments, status=1)
        assert message.startswith("Error: The disk is full") and message.count("\n") == 1, message
        assert str(place) in message and ".partial" not in message, message

    return run


@pytest.fixture(scope="module")
def sightings(database, tmp_path_factory):
    """The name of a dataset with sites, times and species."""
    folder = tmp_path_factory.mktemp("cards")
    card(folder / "ridge/fox", [at(days=day) for day in range(40)])
    return wildfo.import_source(folder, "sightings", layout="site/species").dataset


@pytest.mark.parametrize(
    "command",
    [
        "export boxed OUT",
        "export boxed OUT --strip-gps",
        "export boxed OUT --format coco",
        "export boxed OUT --format voc",
        "export boxed OUT.json --format megadetector",
        "export boxed OUT.csv --format csv",
        "report sightings OUT.html",
        "tables sightings OUT",
        "events sightings --out OUT.csv",
    ],
)
def test_an_output_appears_whole_or_not_at_all(command, disk, original, sightings, cli, refused, tmp_path):
    def arguments(folder):
        dataset = {"boxed": boxed.name, "sightings": sightings}
        return [dataset.get(word, word.replace("OUT", str(folder / "out"))) for word in command.split()]

    boxed = original.clone()
    cli(*arguments(disk.folder / "calm"))
    need, whole, rounds = disk.used, files_in(disk.folder / "calm"), wildfo.list_rounds(boxed).rounds
    (folder := disk.folder / "tight").mkdir()
    for free in (need // PAGE // 2 * PAGE, need - PAGE):  # Halfway, and in the very last file.
        disk.leave(free)
        refused(folder / "out", *arguments(folder))
        assert not any(folder.iterdir()) and wildfo.list_rounds(boxed).rounds == rounds
    disk.leave(PLENTY)
    cli(*arguments(folder))
    assert files_in(folder).keys() == whole.keys() and disk.used == 2 * need


def test_the_top_of_a_drive_is_refused_before_anything_is_written(disk, original, cli):
    assert "Name a new folder inside it" in cli("export", original.name, disk.folder, status=1)
    assert not wildfo.list_rounds(original).rounds


def test_frames_of_clips(disk, dataset_name, cli, refused, tmp_path, monkeypatch):
    command = ["import", clip(tmp_path / "SD/fox.mp4").parent, "--frames", "rate", "--dataset"]
    cli(*command, f"{dataset_name}-calm")
    whole = [Path(frame.filepath).read_bytes() for frame in stored(f"{dataset_name}-calm")]
    monkeypatch.setenv("WILDFO_HOME", str(disk.folder))
    disk.leave(sum(map(len, whole)) // 2)
    refused(disk.folder / "frames", *command, dataset_name)
    assert stored(dataset_name) == []
    disk.leave(PLENTY)
    cli(*command, dataset_name)
    assert [Path(frame.filepath).read_bytes() for frame in stored(dataset_name)] == whole
    assert not list(disk.folder.rglob("*.partial"))


def test_an_archive(disk, source, dataset_name, cli, refused, tmp_path, monkeypatch):
    command = ["import", shutil.make_archive(tmp_path / "set", "zip", source), "--dataset", dataset_name]
    monkeypatch.setenv("WILDFO_HOME", str(disk.folder))
    disk.leave(10 * PAGE)
    assert "has no room" in cli(*command, status=1)
    disk.leave(PLENTY)
    with pytest.raises(wildfo.WildfoError, match="disk is full"), during("Unpacking", lambda: disk.leave(0), 10):
        wildfo.import_source(command[1], dataset_name)
    assert not files_in(disk.folder)
    disk.leave(PLENTY)
    assert cli(*command, "--json")["added"] == len(list(source.rglob("*.jpg")))


def test_a_download(disk, mirror):
    (mirror / "weights.pt").write_bytes(content := os.urandom(20 * PAGE))
    address = f"{os.environ['WILDFO_MIRROR']}/weights.pt"
    disk.leave(10 * PAGE)
    with pytest.raises(wildfo.WildfoError, match="The disk is full"):
        downloads.fetch(address, None, disk.folder)
    assert not files_in(disk.folder)
    disk.leave(PLENTY)
    assert downloads.fetch(address, None, disk.folder).read_bytes() == content


def test_a_half_converted_model_is_never_used(disk, trial, undisturbed, refused, monkeypatch):
    run, expected = trial("predict"), undisturbed("predict")
    need = sum(path.stat().st_size for path in Path(os.environ["WILDFO_CACHE"], "models").glob("*/*"))
    monkeypatch.setenv("WILDFO_CACHE", str(disk.folder))
    disk.leave(need * 3 // 4)
    refused(disk.folder / "models", "predict", run.dataset.name, "--model", "again=demo-aps")
    assert not disk.used
    disk.leave(PLENTY)
    run()
    assert run.outcome() == expected


@pytest.mark.parametrize("step", ["import", "predict"])
def test_the_databases_own_disk(step, disk, server, trial, undisturbed):
    def fill():
        disk.leave(0)
        with suppress(PyMongoError):
            checkpoint()
        assert server.process.wait(60) != 0

    run = trial(step)
    checkpoint()
    server.kill()
    server.folder = shutil.move(server.folder, disk.folder / "mongo")
    server.start()
    with midway(step, fill), pytest.raises(wildfo.WildfoError, match=r"database has stopped.* disk is not full"):
        run()
    disk.leave(PLENTY)
    server.start()
    run()
    assert run.outcome() == undisturbed(step)
