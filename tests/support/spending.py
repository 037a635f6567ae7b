"""Real runs against a priced back end whose tasks each need a certain strength, for the journal that they leave."""

import json
from pathlib import Path

import anyio
from click.testing import CliRunner

from orchestrator import Orchestrator, Reply, Task
from orchestrator.cli.main import main

MODELS = ("small", "medium", "large")
ROUTING = {
    "enabled": True,
    "max_escalations": 2,
    "tier_models": dict(zip(("light", "standard", "heavy"), MODELS, strict=True)),
}


def configure(**routing):
    Path(".planning").mkdir(exist_ok=True)
    Path(".planning/config.json").write_text(json.dumps({"dynamic_routing": ROUTING | routing}))


def spend(needs, prices=(1, 3, 5), sizes=None, **fields):
    """Run a task for each digit of `needs`, the weakest model that passes it. Returns the models called, by task."""
    called = {}

    async def backend(call):
        if call.role == "checker":
            return Reply("VERDICT: PASS", cost_usd=0.5)
        at, strength = int(call.prompt), MODELS.index(call.model)
        called.setdefault(at, []).append(call.model)
        cost = prices and prices[strength] * (sizes[at] if sizes else 1)
        return Reply("done" if strength >= int(needs[at]) else "VERDICT: FLAG", cost_usd=cost)

    tasks = [Task(f"t{at}", prompt=str(at), **fields) for at in range(len(needs))]
    if not Path(".planning").exists():
        configure()
    Path(".orchestrator").mkdir(exist_ok=True)
    anyio.run(Orchestrator(backend, cwd=".", journal=".orchestrator/journal.db").run, tasks)
    return called


def orchestrate(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    return json.loads(orchestrate(*arguments, "--json").stdout)
