"""A step is killed, started a second time while it runs, or loses its images."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import wildfo
from tests.faults.steps import STEPS, during, midway
from wildfo import WildfoError

KILLED = """
import os, signal, sys
from tests.faults.steps import STEPS, midway
with midway(sys.argv[1], lambda: os.kill(os.getpid(), signal.SIGKILL)):
    STEPS[sys.argv[1]](*sys.argv[2:])
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize("step", STEPS)
def test_a_killed_step_passes_for_nothing_whole_and_resumes(step, trial, undisturbed):
    run = trial(step)
    command = [sys.executable, "-c", KILLED, step, run.dataset.name, run.source, run.folder / "out"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    if step == "predict":
        assert 0 < wildfo.list_runs(run.dataset.name).runs["again"].processed < len(run.dataset)
    if step == "evaluate":
        assert [each.state for each in wildfo.list_evaluations(run.dataset).evaluations] == ["unfinished"]
        assert run.dataset.load_evaluation_results("eval_aps", cache=False) is None
        with pytest.raises(WildfoError, match="interrupted"):
            wildfo.open_evaluations(run.dataset, "eval_aps")
    if step == "export":
        assert list(run.folder.rglob("*.txt")) and not list(run.folder.rglob("data.yaml"))
        assert not (run.folder / "out").exists()
    run()
    assert run.outcome() == undisturbed(step)


@pytest.mark.parametrize("step", STEPS)
def test_a_second_start_is_refused_and_disturbs_nothing(step, trial, undisturbed):
    def again():
        with pytest.raises(WildfoError, match="Another wildfo job is already"):
            run()

    run = trial(step)
    with midway(step, again):
        run()
    assert run.outcome() == undisturbed(step)


def test_an_export_keeps_what_another_process_stored_meanwhile(trial):
    run = trial("export")
    with midway("export", lambda: subprocess.run([sys.executable, "-m", "wildfo", "evaluate", run.dataset.name])):
        run()
    assert [each.state for each in wildfo.list_evaluations(run.dataset).evaluations] == ["current"]
    assert len(wildfo.list_rounds(run.dataset).rounds) == 1


@contextmanager
def unplugged(source, stage, done):
    away = source.with_name("away")
    try:
        with during(stage, lambda: source.rename(away), done):
            yield
    finally:
        away.rename(source)


def test_predict_retries_the_images_of_a_drive_that_went(trial, undisturbed, monkeypatch):
    monkeypatch.setattr("wildfo.inference.loading.threads", lambda: 1)  # Many would have read every image by then.
    run = trial("predict")
    with unplugged(run.source, "Predicting", 1):
        failed = run().runs["again"].failed
    assert 0 < failed == run().runs["again"].processed
    assert run.outcome() == undisturbed("predict")


def test_an_export_ends_when_its_drive_goes(trial, undisturbed, monkeypatch):
    monkeypatch.setattr("wildfo.formats.copies.CHUNK_IMAGES", 1)
    run = trial("export")
    with pytest.raises(WildfoError, match=str(run.source)), unplugged(run.source, "Exporting", 10):
        run()
    assert not any(run.folder.iterdir())
    run()
    assert run.outcome() == undisturbed("export")
