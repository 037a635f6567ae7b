"""A command check that crashes has its error as the reason, wherever in the output that is."""

import pytest

from orchestrator import Orchestrator, Task

NODE = "/a/check.js:1\n  boom()\n  ^\n\nReferenceError: boom is not defined\n    at Object.<anonymous>\n\nNode.js v22"


@pytest.mark.parametrize(
    ("stdout", "stderr", "cause"),
    [
        ("", NODE, "ReferenceError: boom is not defined"),
        ("loading", NODE, "ReferenceError: boom is not defined"),
        ("loading", "Traceback (most recent call last):\n  File x\nshop.Refused: no stock", "shop.Refused: no stock"),
        ("", "\x1b[31merror\x1b[0m: no such table\nbye", "error: no such table"),
        ("ERROR test_a.py\n1 failed, 2 passed in 0.1s", "", "1 failed, 2 passed in 0.1s"),
        ("first\n\x1b[31mwrong total\x1b[0m", "a warning", "wrong total"),
    ],
)
async def test_the_reason_is_the_line_that_says_most(stdout, stderr, cause):
    command = ["sh", "-c", 'printf %s "$0"; printf %s "$1" >&2; exit 1', stdout, stderr]
    task = Task("t", prompt="Go", model="m", checks=[{"command": command, "name": "c"}])
    run = await Orchestrator(lambda call: "done", logger=False).run(task)
    assert run.tasks["t"].attempts[0].reason == f"`c` exited with 1: {cause}"
