"""A `max_tokens` that a back end cannot keep is warned of."""

import pytest

from orchestrator import Orchestrator, Task


@pytest.mark.parametrize(
    ("backend", "limit", "warnings"),
    [({"type": "command", "argv": ["cat"]}, 50, 1), ({"type": "command", "argv": ["cat"]}, None, 0), (str, 50, 0)],
)
def test_it_is_said_once_whichever_tasks_set_it(backend, limit, warnings):
    tasks = [Task(f"t{at}", prompt="Go", model="m", max_tokens=at * limit if at and limit else None) for at in range(3)]
    prepared = Orchestrator(backend).prepare(tasks)
    assert sum("`max_tokens` has no effect on the `command`" in one for one in prepared.warnings) == warnings
