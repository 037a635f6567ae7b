"""Digests decide which stored results `resume` keeps. If one of these changes, users pay again for finished work."""

from dataclasses import dataclass

from orchestrator import Check, Task
from orchestrator.core.digests import Digests
from orchestrator.core.workflows import Workflow
from orchestrator.testing import Harness


@dataclass
class Row:
    name: str
    size: float


def is_short(reply):
    return len(reply) < 99


AGENTS = {"critic": {"prompt": "Be strict.", "tier": "standard", "markers": {"^BAD": "FLAG"}}}
INPUTS = {"topic": "tea", "unused": [1, 2]}
CHECKS = [
    {"matches": "by"},
    {"command": "true", "name": "always"},
    {"command": ["test", "{{ inputs.topic }}"], "timeout": 5},
    {"files": ["."]},
    Check(agent="critic", prompt="Look closely.", ladder=["haiku"]),
    is_short,
]
TASKS = [
    Task("bare"),
    Task("prompt", prompt="Write about {{ inputs.topic }}, café."),
    Task("any input", prompt="{{ inputs.get('topic') }}"),
    Task("literal", prompt="{{ inputs.topic }}", template=False),
    Task("limits", timeout=5, on_timeout="escalate", budget_usd=9, allow=["ls"], after=["bare"], workspace="shared"),
    Task("routed", "critic", tier="heavy", effort="low", max_tokens=50, verdict="off", env={"A": "b"}),
    Task("ladder", ladder=["haiku", {"model": "opus", "effort": "high"}], env=["A"], repo_settings=True),
    Task("checked", model="haiku", checks=CHECKS),
    Task("first", check_first=True, checks=[{"schema": {"type": "object", "required": ["b", "a"]}}]),
    Task("asks", checkpoints=["Go on?"]),
    Task("each", prompt="{{ item }}", for_each=["a", "a", 1.5, {"y": None, "x": [True]}, Row("r", 2.0)]),
    Task("after one", needs=["prompt"]),
    Task("after many", needs=["each", "after one"], for_each=[1]),
]
RELEASED = {
    "after many[0]": "1d69b4698703c146b725.a0d23e59525ea124631e",
    "after one": "b8350e8a35b7bcf8cc69.695e196d90731cd9c462",
    "any input": "edb3c021c6c1d5f2d9c2",
    "asks": "7058f450a89a683f9671",
    "bare": "afe2a0ff65735da5a4a1",
    "checked": "53a9a5cddc45bf49d287",
    "each[0]": "fa5549550b51939a3e16",
    "each[1]": "a826e3f9b70e961dc177",
    "each[2]": "7023334553ab567ebe5b",
    "each[3]": "e64211a947aa2a45c936",
    "each[4]": "1577a3394511a0ef6708",
    "first": "fcadbfa3a43e4f96bc44",
    "ladder": "2a31bb96a0a81c914ffe",
    "limits": "30da5e7bdd6e883a2beb",
    "literal": "cda0d97f40ee9c18477e",
    "prompt": "38d95be34ae4e3d7339a",
    "routed": "df44a088d5a1d0f42bbf",
}


async def test_tasks_have_the_digests_that_they_were_released_with():
    harness = Harness("pass $0", {}, agents=AGENTS)
    await harness.run(TASKS, inputs=INPUTS)
    assert {event.task: event.digest for event in harness.heard("task started")} == RELEASED


def test_a_task_of_a_phase_has_the_digest_that_it_was_released_with():
    worktree = {
        "setup": "make",
        "keep_edits": True,
        "protected": ("tests",),
        "borrow": (".env",),
        "builds_on": ("abc",),
    }
    task = Task(
        "01-01",
        "gsd-executor",
        "Do it.",
        checkpoints=("Go?",),
        trial=True,
        extras={"plan": ".planning/01-01-PLAN.md"},
        **worktree,
    )
    assert Digests(Workflow([task])).of(task) == "6a3c20806c652e5a664f"
