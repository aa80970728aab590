"""A step ends after its first write, then after its second, and so on. A kill at that moment leaves the same behind."""

from itertools import count

import pytest
from pymongo import MongoClient
from pymongo.errors import ServerSelectionTimeoutError

from tests.faults.steps import STEPS
from wildfo import WildfoError

WRITES = ("insert", "update", "delete", "findAndModify", "createIndexes")


def cut_off_after(writes, patch):
    select = MongoClient._select_server  # The driver asks this before each command.

    def selecting(client, selector, session, operation, *arguments, **options):
        nonlocal writes
        if writes <= 0:
            raise ServerSelectionTimeoutError("cut off")
        writes -= operation in WRITES
        return select(client, selector, session, operation, *arguments, **options)

    patch.setattr(MongoClient, "_select_server", selecting)


@pytest.mark.parametrize("step", STEPS)
def test_a_step_that_is_cut_off_again_and_again_ends_as_an_undisturbed_one(step, trial, undisturbed):
    run = trial(step)
    for writes in count(1):
        with pytest.MonkeyPatch.context() as patch:
            cut_off_after(writes, patch)
            try:
                run()
                break
            except WildfoError as error:
                assert "The database has stopped" in str(error)
        assert not any(run.folder.iterdir())
    assert writes > 3
    assert run.outcome() == undisturbed(step)
