"""Batches whose items can be read only once."""

import anyio
import pytest

from orchestrator import InputError, Orchestrator, Task


def batch(items):
    return [Task("each", prompt="{{ item }}", for_each=items, checks=[lambda reply: int(reply) % 2 == 0])]


def echoing():
    return Orchestrator(lambda call: call.prompt, {}, escalate=True, logger=False)


def test_exploring_a_generator_gives_the_table_of_a_list():
    rows = anyio.run(echoing().explore, batch(n for n in range(20)), 3).rows
    assert len({row.task for row in rows}) == 3
    assert rows == anyio.run(echoing().explore, batch(list(range(20))), 3).rows


def test_an_empty_generator_has_nothing_to_explore():
    with pytest.raises(InputError, match="nothing to explore"):
        anyio.run(echoing().explore, batch(n for n in ()), 3)


def test_a_generator_that_a_run_has_used_up_is_refused():
    tasks = batch(n for n in (0, 2))
    assert anyio.run(echoing().run, tasks).counts == {"succeeded": 2}
    with pytest.raises(InputError, match=r"each.*read to its end already"):
        anyio.run(echoing().run, tasks)
