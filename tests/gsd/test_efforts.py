"""The efforts of GSD's agents, beside what GSD's current release gives them."""

import json
import subprocess

import pytest

from tests.support.programs import tool
from tests.support.repositories import write
from tests.support.scripted_agent import report

AGENTS = ("gsd-plan-checker", "gsd-executor", "gsd-planner")


@pytest.mark.parametrize(
    "effort",
    [
        {"default": "high"},
        {"default": "low", "routing_tier_defaults": {"standard": "medium"}},
        {"default": "low", "routing_tier_defaults": {"heavy": "inherit"}, "agent_overrides": {AGENTS[0]: "inherit"}},
    ],
)
def test_a_config_with_a_default_effort_gives_each_agent_what_gsd_does(tmp_path, effort):
    resolver = tool("gsd/node_modules/@opengsd/gsd-core/gsd-core/bin/lib/model-resolver.cjs", "gsd")
    config = {"effort": effort, "model_overrides": dict.fromkeys(AGENTS, "any-model")}
    tasks = {agent: {"agent": agent, "prompt": "Go."} for agent in AGENTS}
    flow = {"backend": "cat", "backends": {"cat": {"type": "command", "argv": ["cat"]}}, "tasks": tasks}
    write(".", {".planning/config.json": json.dumps(config), "flow.yaml": json.dumps(flow)})
    script = "const [, m, ...all] = process.argv; for (a of all) console.log(require(m).resolveEffortInternal('.', a))"
    theirs = subprocess.run(["node", "-e", script, resolver, *AGENTS], capture_output=True, text=True, check=True)

    dry = report("run", "flow.yaml", "--dry-run", cwd=tmp_path)

    assert [task["routes"][0]["effort"] or "inherit" for task in dry["tasks"].values()] == theirs.stdout.split()
    assert dry["warnings"] == []
