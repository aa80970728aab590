"""Open the App: put the plugin where FiftyOne looks, and run the server and the worker for scheduled jobs."""

import os
import signal
import socket
import sys
import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Self
from urllib.parse import quote, urlencode

import fiftyone as fo
import fiftyone.plugins as fop
from fiftyone.core.service import ServerService, Service, ServiceException
from fiftyone.core.utils import to_slug

from wildfo import files, progress, store
from wildfo.errors import UsageError, WildfoError
from wildfo.store import appearance, husks
from wildfo.workflows import overview
from wildfo.workflows.review import chosen_run

PLUGIN = "@wildfo/wildfo"
MANIFEST = "fiftyone.yml"

ADDRESS = "127.0.0.1"
"""The App has no login and serves any file that its user can read, so no other machine may reach it."""
PORTS_TRIED = 50

_WORKER = """
import time, wildfo
from fiftyone.operators.delegated import DelegatedOperationService
jobs = DelegatedOperationService()
while True:
    for job in sorted(jobs.get_queued_operations(), key=lambda job: job.queued_at):
        jobs.execute_operation(job)
    time.sleep(1)
"""
"""Oldest first, so that an evaluation can be scheduled behind its prediction. FiftyOne's own takes the newest."""


class _Shielded(Service):
    """A service ignores Ctrl+C only once it has loaded FiftyOne. Until then, it would die in a traceback."""

    def start(self) -> None:
        if sys.platform == "win32":
            return super().start()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # A child inherits the mask.
        try:
            return super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Server(_Shielded, ServerService):
    pass


class _Worker(_Shielded):
    """FiftyOne's services end with the process that started them, even when that is killed."""

    service_name = "wildfo-worker"
    allow_headless = True

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-P", "-c", _WORKER]


@dataclass(frozen=True)
class App:
    """A running App. Close it, or use it in a `with` block."""

    url: str
    port: int
    services: tuple[Service, ...]

    def wait(self) -> None:
        """Say where the App is, serve until Ctrl+C, and close."""
        with self, suppress(KeyboardInterrupt):
            print(f"The App is at {self.url} (Ctrl+C stops it)", file=sys.stderr, flush=True)
            while True:
                time.sleep(1)

    def close(self) -> None:
        """Stop the server and the worker. A job that is cut short resumes when it is started again."""
        for service in self.services:
            service.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


_running: list[App] = []
"""A service stops when nothing refers to it."""


def launch_app(
    name: str | None = None,
    *,
    view: str | None = None,
    workspace: str | None = None,
    port: int | None = None,
    wait: bool = True,
    browser: bool = True,
) -> App:
    """Open the App with wildfo's plugin, on this machine only, and run the jobs that are scheduled in it.

    Args:
        name: the dataset to show.
        view: one of its saved views.
        workspace: one of its workspaces. By default `Curate` with a view, and `Survey` without.
        port: by default the first free one from FiftyOne's 5151.
        wait: print the address and serve until Ctrl+C. Otherwise the App runs until it is closed or Python ends.
        browser: open it in the web browser.
    """
    if name is None and (view or workspace):
        raise UsageError("A saved view or a workspace needs the name of its dataset.")
    store.connect()
    path = "" if name is None else _first_sight(name, view, workspace)
    register_plugin()
    if problem := plugin_problem():
        raise WildfoError(problem)
    progress.report("Starting the App")
    # The server and the worker inherit these. The first makes the App offer Schedule; the second spares each
    # request a new reading of all plugins.
    os.environ.setdefault("FIFTYONE_ALLOW_LEGACY_ORCHESTRATORS", "true")
    os.environ.setdefault("FIFTYONE_PLUGINS_CACHE_ENABLED", "true")
    # Not a FiftyOne session: that sends the dataset to the server in its own time, often after the browser has opened.
    with files.exclusive("ports", "starting the App", wait=True):  # A server takes its port only after seconds.
        port = _free_port(port)
        try:
            server = _Server(port, address=ADDRESS, do_not_track=fo.config.do_not_track)
        except ServiceException as error:
            raise WildfoError(f"The App's server did not start on port {port}: {error}") from error
    app = App(f"http://{ADDRESS}:{port}/{path}", port, (_Worker(), server))
    _running.append(app)
    if browser:
        webbrowser.open(app.url, new=2)
    if wait:
        app.wait()
    return app


def register_plugin() -> Path:
    """Copy the plugin into FiftyOne's plugins folder, or bring the copy up to date. A stock App then has it too."""
    folder = _plugin_folder()
    with files.exclusive(str(folder), "installing the plugin", wait=True):
        if (outdated := _outdated(folder)) and folder.is_symlink():
            raise WildfoError(f"{folder} links to another version of wildfo's plugin. Remove that link.")
        for relative, content in outdated.items():
            with files.new_file(folder / relative) as path:
                path.write_bytes(content)
    return folder


def plugin_problem() -> str | None:
    """Why the App would lack wildfo's operators or show old ones, with what to do about it. None if all is well."""
    folder = _plugin_folder()
    if not (folder / MANIFEST).exists():
        return f"The plugin is not in {fo.config.plugins_dir} yet. `wildfo app` puts it there."
    if _outdated(folder):
        return f"The plugin in {folder} is from another version of wildfo. `wildfo app` updates it."
    if PLUGIN in fop.list_disabled_plugins():
        return f"The plugin is disabled. Run `fiftyone plugins enable {PLUGIN}`."
    return None


def _plugin_folder() -> Path:
    """Where the plugin is already, under whatever folder name, or else where FiftyOne would download it to."""
    found = (each.directory for each in fop.list_plugins(enabled="all") if each.name == PLUGIN)
    return Path(next(found, None) or Path(fo.config.plugins_dir, PLUGIN))


def _outdated(folder: Path) -> dict[Path, bytes]:
    """The plugin's files that a folder lacks or has otherwise. The manifest is last, so half a copy is no plugin."""
    manifest = files.bundled(MANIFEST)
    sources = [path for path in files.bundled("plugins").rglob("*.*") if path.suffix in (".py", ".js", ".css")]
    wanted = {path.relative_to(manifest.parent): path.read_bytes() for path in (*sources, manifest)}
    return {
        relative: content
        for relative, content in wanted.items()
        if not (folder / relative).is_file() or (folder / relative).read_bytes() != content
    }


def _first_sight(name: str, view: str | None, workspace: str | None) -> str:
    """The part of the address that opens a dataset."""
    dataset = store.open_dataset(name)
    husks.mend(dataset)
    appearance.tidy(dataset)
    for kind, asked, known in (
        ("saved view", view, dataset.list_saved_views()),
        ("workspace", workspace, dataset.list_workspaces()),
    ):
        if asked is not None and asked not in known:
            raise WildfoError(f"{name!r} has no {kind} named {asked!r}. It has: {', '.join(known) or 'none'}.")
    # While the server starts, so that the Survey panel finds its counts ready.
    Thread(target=overview.survey, args=(dataset, chosen_run(dataset, None)), daemon=True).start()
    workspace = workspace or ("Curate" if view else "Survey")
    query = {"view": view, "workspace": workspace if dataset.has_workspace(workspace) else None}
    slugs = urlencode({key: to_slug(value) for key, value in query.items() if value})
    return f"datasets/{quote(name, safe='')}" + (f"?{slugs}" if slugs else "")


def _free_port(asked: int | None) -> int:
    """FiftyOne would join any server that holds the port, with that server's database, plugins and address."""
    if asked is not None and not 0 < asked < 2**16:
        raise UsageError(f"A port is a number from 1 to 65535, not {asked}.")
    first = asked or fo.config.default_app_port
    for port in range(first, first + (1 if asked else PORTS_TRIED)):
        try:
            with socket.socket() as probe:
                # Without SO_REUSEADDR a port stays taken for a minute after the last App. With it, other systems
                # than Linux would grant a port on which a server listens for all addresses.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
                probe.bind((ADDRESS, port))
        except OSError:
            continue
        return int(port)
    raise WildfoError(f"Port {first} is in use, perhaps by another App. Stop that, or choose another with --port.")
