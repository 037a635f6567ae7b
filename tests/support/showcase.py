"""A made-up project whose runs, on the real engine and a fast clock, give the dashboard something of everything."""

import json
import random
import time
from pathlib import Path

import anyio

from orchestrator import Orchestrator, Reply, Task
from orchestrator.api import Parts
from orchestrator.core.calls import Usage
from orchestrator.core.errors import CallError
from orchestrator.core.workflows import Workflow
from orchestrator.engine.clock import SystemClock
from tests.support.repositories import repository

SPEED = 200
MODELS = ("haiku", "sonnet", "opus")
TIERS = dict(zip(("light", "standard", "heavy"), MODELS, strict=True))
CONFIG = {"dynamic_routing": {"enabled": True, "max_escalations": 2, "tier_models": TIERS}}
PRICES = {"haiku": {"input": 1, "output": 5}, "sonnet": {"input": 3, "output": 15}, "opus": {"input": 5, "output": 25}}

REFUND = "def refund(order, amount):\n    gateway.refund(order.charge, amount)\n    order.refunded += amount\n"
MENDED = """def refund(order, amount, key):
    if order.has_refund(key):
        return
    gateway.refund(order.charge, amount, idempotency_key=key)
    order.refunded += amount
"""
FAILING = "FAILED tests/test_refunds.py::test_a_repeated_webhook_refunds_once\nassert 2400 == 1200\n1 failed, 41 passed"
# For each task: the weakest model that gets it right, and about how many seconds a call takes.
NEEDS = {
    "map-code": (0, 35),
    "find-callers": (1, 25),
    "plan": (2, 50),
    "fix-refunds": (2, 60),
    "write-tests": (2, 30),
    "update-docs": (0, 30),
    "review": (1, 45),
}


def fix_issue():
    passes = {"command": ["sh", "check.sh"], "name": "pytest -q"}
    return [
        Task("map-code", "gsd-codebase-mapper", "Map the modules that handle refunds.", checks=[cites_lines]),
        Task("find-callers", "gsd-pattern-mapper", "List every caller of `refund`.", checks=[cites_lines]),
        Task(
            "plan",
            "gsd-planner",
            "Plan a fix: a repeated webhook refunds the customer twice.",
            needs=["map-code", "find-callers"],
            checks=[{"agent": "gsd-plan-checker"}],
        ),
        Task("fix-refunds", "gsd-executor", "Carry out the plan.", ["plan"], [passes], workspace="worktree"),
        Task("write-tests", prompt="Test a repeated webhook.", needs=["plan"], checks=[cites_lines]),
        Task("update-docs", prompt="Document the idempotency key.", needs=["plan"]),
        Task("review", "gsd-code-reviewer", "Review it.", ["fix-refunds", "write-tests", "update-docs"], [cites_lines]),
    ]


def triage(tickets):
    return [
        Task("taxonomy", prompt="List the product areas.", checks=[cites_lines]),
        Task("classify", prompt="File {{ item }}.", needs=["taxonomy"], for_each=range(tickets), checks=[cites_lines]),
        Task("digest", "gsd-doc-writer", "Sum up the week.", ["classify", "taxonomy"], allow_failures=True),
        Task("publish", prompt="Post the digest.", needs=["digest"], approval=True),
    ]


def cites_lines(reply):
    assert "refunds.py:" in reply, "the reply cites no file and line"
    return True


async def backend(call):
    luck = random.Random(call.task)
    need, seconds = NEEDS.get(call.task) or (luck.choices(range(4), (72, 19, 7, 2))[0], 4)
    strength = next(at for at, model in enumerate(MODELS) if model in call.model)
    seconds = 9 if call.role == "checker" else seconds
    await anyio.sleep(seconds * (1 + strength / 2) * luck.uniform(0.7, 1.3) / SPEED)
    if call.task == "classify[7]":
        raise CallError("400: the request was refused", spent=Reply(cost_usd=0.0))
    right = strength >= need or call.role == "checker"
    if call.task == "fix-refunds":
        Path(call.cwd, "refunds.py").write_text(MENDED if right else REFUND.replace("amount):", "amount, key):"))
    text = "The webhook calls `refund` with no key (refunds.py:1).\nVERDICT: PASS" if right else "It looks fine."
    usage = Usage(int(seconds * luck.uniform(500, 900)), int(seconds * luck.uniform(40, 70)))
    return Reply(text, usage=usage)


class Hurried(SystemClock):
    def __init__(self):
        self.began = time.time()

    def now(self):
        return self.began + SPEED * (time.time() - self.began)


async def play(folder, name, tasks, **options):
    journal = folder / ".orchestrator" / "journal.db"
    return await Orchestrator(backend, cwd=folder, journal=journal, parts=Parts(Hurried()), **options).run(
        Workflow(tasks, name)
    )


async def fill(folder, tickets=240):
    """Make the project in `folder`, and return its runs' ids by name."""
    check = f"grep -q idempotency refunds.py || {{ echo '{FAILING}'; exit 1; }}\n"
    prices = "".join(f"[prices.{model}]\ninput = {p['input']}\noutput = {p['output']}\n" for model, p in PRICES.items())
    files = {"refunds.py": REFUND, "check.sh": check, "orchestrator.toml": prices}
    repository(folder, {**files, ".planning/config.json": json.dumps(CONFIG)})
    runs = [
        await play(folder, "triage-tickets", triage(tickets), concurrency=16),
        await play(folder, "fix-double-refund", fix_issue(), budget_usd=3),
    ]
    return {run.name: run.run for run in runs}
