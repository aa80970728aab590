"""A record of the jobs that the App starts, so that any tab can follow one, stop it, or read its result later."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import psutil
from fiftyone.operators.delegated import DelegatedOperationService
from fiftyone.operators.store import ExecutionStore
from pydantic import TypeAdapter

from wildfo import WildfoError, progress
from wildfo.workflows.failures import explain
from wildfo.workflows.launch import PLUGIN

from . import page

RUNNING, DONE, FAILED = "running", "done", "failed"

KEPT = timedelta(days=14)
SAVE_SECONDS = 1.0
SHOWN = 5


@dataclass
class Job:
    label: str
    dataset: str
    started: int = field(default_factory=time.time_ns)
    pid: int = field(default_factory=os.getpid)
    thread: int | None = None
    state: str = RUNNING
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    error: str | None = None
    blocks: list[page.Block] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.started} {self.dataset}"

    def run(self, work: Callable[[], list[page.Block]], watcher: Callable[["Job"], object] | None = None) -> None:
        """Do the work, and end as done or failed whatever happens."""
        due, self.thread = 0.0, threading.get_native_id()

        def listen(stage: str, done: int, total: int | None) -> None:
            nonlocal due
            begun = stage != self.stage and not done
            self.stage, self.done, self.total = stage, done, total
            if begun or time.monotonic() >= due:
                due = time.monotonic() + SAVE_SECONDS
                self._save()
                if watcher:
                    watcher(self)
                if _records().has(f"stop {self.key}"):
                    raise WildfoError("Stopped. What was stored so far is kept; start it again to go on.")

        try:
            with progress.listening(listen):
                progress.report(self.stage)
                self.blocks, self.state = work(), DONE
        except (Exception, SystemExit) as error:
            self.fail(message(error))
            self.blocks += details(error)
        with suppress(Exception):  # The failure may be the database's own. The tab that waits still gets its answer.
            self._save()

    def fail(self, why: str) -> None:
        self.state, self.error, self.blocks = FAILED, why, [page.notice(why, tone="error")]

    def meter(self) -> page.Block:
        stop = page.button("Stop", page.execute("stop_job", job=self.key))
        return page.row(page.meter(f"{self.label}: {self.stage}", self.done, self.total), stop)

    def _save(self) -> None:
        _records().set(self.key, _ADAPTER.dump_json(self).decode(), ttl=int(KEPT.total_seconds()))


_ADAPTER = TypeAdapter(Job)


def message(error: BaseException) -> str:
    """Words for any failure."""
    unexpected = f"wildfo failed unexpectedly ({type(error).__name__}: {error}). What was stored before is kept."
    return explain(error) or unexpected


def details(error: BaseException) -> list[page.Block]:
    """The traceback of a failure that the user cannot mend. FiftyOne shows the server's log to nobody."""
    lines = map(page.hint, traceback.format_exception(error))
    return [] if explain(error) else [page.section("For a bug report", *lines, folded=True)]


def stop(key: str) -> None:
    """Make a job end at its next report of progress."""
    _records().set(f"stop {key}", True, ttl=int(KEPT.total_seconds()))


def recent(dataset: str) -> list[Job]:
    """Newest first."""
    records, threads = _records(), threading.enumerate()
    keys = [key for key in records.list_keys() if key.partition(" ")[2] == dataset]
    jobs = [_ADAPTER.validate_json(text) for key in sorted(keys, reverse=True)[:SHOWN] if (text := records.get(key))]
    alive = {thread.native_id for thread in threads + threading.enumerate()}  # At any time during the reading.
    for job in jobs:
        if job.state == RUNNING and not psutil.pid_exists(job.pid):
            job.fail("The App ended before this did. Start it again to go on.")
        elif job.state == RUNNING and job.pid == os.getpid() and job.thread not in alive:
            job.fail("This ended while the database was away. Start it again to go on.")
    return jobs


def scheduled(dataset: str) -> list[str]:
    """The labels of wildfo's jobs that wait for the worker."""
    queued = DelegatedOperationService().get_queued_operations(dataset_name=dataset)
    return [each.label for each in queued if each.operator.startswith(PLUGIN)]


def _records() -> ExecutionStore:
    return ExecutionStore.create("wildfo_jobs")  # Not a dataset's own store: an import's dataset may not exist yet.
