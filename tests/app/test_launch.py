"""Installing the plugin, and choosing a port. The running App is tested in test_browser.py."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import fiftyone as fo
import pytest

import wildfo
from wildfo import files
from wildfo.workflows import launch


@pytest.fixture
def plugins_dir(tmp_path, monkeypatch):
    monkeypatch.setattr(fo.config, "plugins_dir", str(tmp_path))
    return tmp_path


def test_the_plugin_is_copied_and_kept_up_to_date(plugins_dir):
    assert "not in" in launch.plugin_problem()
    folder = launch.register_plugin()
    assert launch.plugin_problem() is None and not (folder / "plugins/__init__.py").exists()
    (folder / "plugins/web/app.js").write_text("// older")
    assert "another version" in launch.plugin_problem()
    launch.register_plugin()
    assert launch.plugin_problem() is None


def test_a_link_to_the_checkout_is_used_and_no_other_is_written_through(plugins_dir, tmp_path_factory):
    (link := plugins_dir / "mine").symlink_to(files.bundled("fiftyone.yml").parent)
    assert launch.register_plugin() == link and list(plugins_dir.iterdir()) == [link]
    other = tmp_path_factory.mktemp("other")
    (other / "fiftyone.yml").write_text(f'name: "{launch.PLUGIN}"')
    link.unlink()
    link.symlink_to(other)
    with pytest.raises(wildfo.WildfoError, match="Remove that link"):
        launch.register_plugin()
    assert [each.name for each in other.iterdir()] == ["fiftyone.yml"]


def test_a_taken_port_is_refused_if_named_and_passed_over_if_not(database, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli("app", "--port", port, "--no-browser", status=1)
        monkeypatch.setattr(fo.config, "default_app_port", port)
        assert launch._free_port(None) > port


def test_two_apps_that_start_at_once_get_two_ports(database, plugins_dir, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setattr(fo.config, "default_app_port", probe.getsockname()[1])
    with ThreadPoolExecutor(2) as pool:
        starting = [pool.submit(wildfo.launch_app, wait=False, browser=False) for _ in range(2)]
    with starting[0].result() as first, starting[1].result() as second:
        assert first.port != second.port


def test_ctrl_c_does_not_reach_a_worker_that_is_still_starting(database, capfd):
    worker = launch._Worker()
    worker.child.send_signal(signal.SIGINT)
    worker.stop()
    assert worker.child.returncode == 0 and "Traceback" not in capfd.readouterr().err


def test_wrong_names_are_refused_before_anything_starts(worked, cli):
    assert "no dataset named" in cli("app", "nowhere", status=1)
    assert "It has: animals" in cli("app", worked.name, "--view", "nothing", status=1)
    assert "needs the name" in cli("app", "--view", "animals", status=2)
