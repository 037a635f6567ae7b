"""Scenarios whose agents edit files. A shell script stands in for each agent."""

import json

from benchmarks.features.feature import Feature, workflow
from tests.support.milestones import STATE, plan_for
from tests.support.repositories import git, run_branches

TESTS_IN_A_FILE = 50
AGENTS = 10


def script(line):
    return {"type": "command", "argv": ["sh", "-c", f"{line}; echo Done; echo 'VERDICT: PASS'"]}


def failing_suite(size):
    files = {"shop.py": "def same(n):\n    return n or 1\n", ".gitignore": "__pycache__\n"}
    for first in range(0, size, TESTS_IN_A_FILE):
        tests = (f"def test_{n}():\n    assert same({n}) == {n}\n" for n in range(first, first + TESTS_IN_A_FILE))
        files[f"tests/test_{first}.py"] = "from shop import same\n" + "".join(tests)
    fix = {"prompt": "Fix it.", "workspace": "worktree", "checks": [{"command": "python -m pytest -q"}]}
    return files | workflow({"fix": fix}, script("echo 'same = abs' > shop.py"))


def backlog(size):
    issue = {
        "for_each": list(range(size)),
        "prompt": "{{ item }}",
        "workspace": "worktree",
        "branch": "issue-{{ item }}",
        "checks": [{"command": "test -f fixed"}],
    }
    return workflow({"fix": issue}, script("cat > fixed"), concurrency=4)


def acting(size):
    """Claude Code's events, in which each agent runs its share of the commands."""
    model, events = "claude-haiku-5-5", []
    for number in map(str, range(size // AGENTS)):
        use = {"type": "tool_use", "id": number, "name": "Bash", "input": {"command": f"pytest test_{number}.py"}}
        events += [
            {"type": "stream_event", "event": {"type": "message_delta", "usage": {"input_tokens": 900}}},
            {"type": "assistant", "message": {"model": model, "content": [use]}},
            {"type": "user", "message": {"content": [{"tool_use_id": number, "content": "1 passed"}]}},
        ]
    events.append({"type": "result", "is_error": False, "result": "Done\nVERDICT: PASS", "total_cost_usd": 0.1})
    agent = {"type": "claude", "argv": ["sh", "-c", "head -1 > /dev/null; cat events.jsonl", "claude"]}
    tasks = {"mend": {"for_each": list(range(AGENTS)), "prompt": "Mend {{ item }}.", "model": model}}
    return {"events.jsonl": "".join(f"{json.dumps(event)}\n" for event in events)} | workflow(tasks, agent)


def milestone(size):
    """Each phase has two plans, and each plan makes the file that is named after it."""
    phases = range(1, size + 1)
    listed = "".join(f"- [ ] **Phase {n}: Part {n}** - Make it\n" for n in phases)
    details = "".join(f"### Phase {n}: Part {n}\n**Goal**: Part {n} is made\n**Plans:** 2 plans\n\n" for n in phases)
    agent = script('[ "$ORCHESTRATOR_AGENT" != gsd-executor ] || echo made > "$ORCHESTRATOR_TASK"')
    return {
        ".planning/ROADMAP.md": f"# Roadmap\n\n## Phases\n\n{listed}\n## Phase Details\n\n{details}",
        ".planning/STATE.md": STATE,
        "orchestrator.toml": f'[backends.mine]\ntype = "command"\nargv = {json.dumps(agent["argv"])}\n',
    } | {
        f".planning/phases/{n:02}-part-{n}/{plan}-PLAN.md": plan_for(plan, f"grep -q made {plan}")
        for n in phases
        for plan in (f"{n:02}-01", f"{n:02}-02")
    }


def is_verified(ran):
    return all(task["verified"] for task in ran.tasks.values())


def phases_are_ticked(ran):
    roadmap = git(ran.folder, "show", f"{run_branches(ran.folder)[0]}:.planning/ROADMAP.md")
    return is_verified(ran) and roadmap.count("- [x] **Phase") == ran.size


FEATURES = {
    "evidence": Feature("evidence from pytest", 200, "tests", failing_suite, is_verified, in_repository=True),
    "branches": Feature(
        "a `branch` for each task",
        5,
        "tasks",
        backlog,
        lambda ran: len(git(ran.folder, "branch", "--list", "issue-*").split()) == ran.size,
        in_repository=True,
    ),
    "activity": Feature(
        f"live activity of {AGENTS} agents",
        1000,
        "actions",
        acting,
        lambda ran: "pytest test_" in json.dumps(ran.tasks),
    ),
    "milestone": Feature(
        "a GSD milestone",
        2,
        "phases",
        milestone,
        phases_are_ticked,
        python=None,
        commands=[("phase", "1", "--through", "{size}", "--backend", "mine", "--escalate")],
        in_repository=True,
    ),
}
