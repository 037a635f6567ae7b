"""`resume` gives the true cause of each task that it redoes."""

from pathlib import Path

import pytest

from orchestrator import Task
from orchestrator.cli.progress import Progress
from tests.support.growing import Answering


def causes(harness):
    return {event.task: event.redo for event in harness.heard("task started") if event.redo}


@pytest.mark.parametrize("keys", [{}, {"for_each": [1]}])
async def test_an_edited_attachment_is_told_from_work_that_was_redone(keys, capsys):
    harness = Answering()
    tasks = [
        Task("first"),
        Task("lone", attach="a.txt", **keys),
        Task("later", needs=["first"], attach="a.txt"),
        Task("reader", needs=["lone"], attach="b.txt"),
    ]
    for name in ("a.txt", "b.txt"):
        Path(name).write_text("one")
    await harness.run(tasks)
    Path("a.txt").write_text("another")
    await harness.again(tasks)
    assert causes(harness) == {"lone[0]" if keys else "lone": "files", "later": "files", "reader": "dependency"}
    progress = Progress()
    for event in harness.heard("task started"):
        progress.hear(event)
    assert "later has an attached file that changed, so it is redone" in capsys.readouterr().err


async def test_a_condition_that_turns_a_task_on_is_named():
    harness, tasks = Answering(), [Task("a", when="{{ inputs.on }}")]
    await harness.run(tasks, inputs={"on": False})
    await harness.again(tasks, inputs={"on": True})
    assert causes(harness) == {"a": "condition"}
