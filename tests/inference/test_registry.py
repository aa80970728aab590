import hashlib
import shutil

import pytest

from wildfo import UsageError, WildfoError
from wildfo.inference import registry

SORREL = "md_v1000.0.0-sorrel.pt"


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDFO_HOME", str(tmp_path / "home"))


def test_a_model_is_fetched_once_and_checked(mirror, tmp_path, monkeypatch):
    (mirror / SORREL).write_bytes(b"stand-in")
    with pytest.raises(WildfoError, match="checksum"):
        registry.resolve("sorrel")
    assert not list((tmp_path / "home/weights").iterdir())

    entry = f"sorrel: {{url: https://example.invalid/{SORREL}, hash: 'md5:{hashlib.md5(b'stand-in').hexdigest()}'}}"
    (tmp_path / "models.yaml").write_text(entry)
    monkeypatch.setenv("WILDFO_REGISTRY", str(tmp_path / "models.yaml"))
    assert registry.resolve("Sorrel").path.read_bytes() == b"stand-in"
    (mirror / SORREL).unlink()
    assert registry.resolve("sorrel").hash == hashlib.sha256(b"stand-in").hexdigest()


def test_a_failed_download_says_where_to_put_the_file(mirror, tmp_path):
    with pytest.raises(WildfoError) as caught:
        registry.resolve(registry.DEFAULT_MODEL)
    assert str(tmp_path / "home/weights" / SORREL) in str(caught.value)
    assert "hf:owner/name" in str(caught.value)


def test_best_pt_takes_its_training_folders_name(tmp_path):
    (tmp_path / "round=2/weights").mkdir(parents=True)
    best = shutil.copy(registry.resolve("demo-aps").path, tmp_path / "round=2/weights/best.pt")
    assert registry.split_run(str(best)) == (None, str(best))
    assert registry.split_run(f"new={best}") == ("new", str(best))
    assert registry.resolve(best).name == "round=2"


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UsageError, match="sorrel, larch"):
        registry.resolve("yolo11n.pt")
