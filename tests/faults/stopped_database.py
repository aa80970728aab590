"""mongod is killed in the middle of a step. `test_apart.py` runs these."""

import pytest

import wildfo
from tests.faults.steps import STEPS, checkpoint, midway


@pytest.mark.parametrize("step", STEPS)
def test_the_step_says_so_and_resumes(step, server, trial, undisturbed, cli):
    def stop():
        checkpoint()
        server.kill()

    run = trial(step)
    with midway(step, stop), pytest.raises(wildfo.WildfoError, match="The database has stopped"):
        run()
    assert not any(run.folder.iterdir())
    if step == "import":  # Once: each look at a stopped server waits for it.
        message = cli("import", run.source, "--dataset", run.dataset.name, status=1)
        assert message.startswith("Error: The database has stopped") and message.count("\n") == 1

    server.start()
    if step == "evaluate":
        assert wildfo.list_evaluations(run.dataset).evaluations[0].state != "current"
    run()
    assert run.outcome() == undisturbed(step)
