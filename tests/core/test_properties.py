"""What must hold for any graph, any config and any outcomes."""

import asyncio
import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Task, resolve_model_for_tier
from orchestrator.testing import Harness
from tests.support.sizes import scaled

AGENTS = ("gsd-codebase-mapper", "gsd-executor", "gsd-planner")
MODELS = st.sampled_from(["haiku", "sonnet", "opus"])
STEPS = st.sampled_from(["pass", "pass after 3s", "flag", "inconclusive after 2s", "empty", "crash", "hang", "429"])

configs = st.fixed_dictionaries(
    {
        "dynamic_routing": st.fixed_dictionaries(
            {"enabled": st.sampled_from([True, True, False]), "max_escalations": st.integers(0, 4)},
            optional={
                "escalate_on_failure": st.booleans(),
                "tier_models": st.dictionaries(st.sampled_from(["light", "standard", "heavy"]), MODELS),
            },
        )
    },
    optional={
        "model_profile": st.sampled_from(["quality", "balanced", "budget", "adaptive"]),
        "model_overrides": st.dictionaries(st.sampled_from(AGENTS), MODELS, max_size=1),
    },
)


@st.composite
def workflows(draw):
    tasks, script = [], {}
    for number in range(draw(st.integers(1, 8))):
        needs = draw(st.lists(st.sampled_from([task.name for task in tasks]), max_size=2)) if tasks else []
        checks = [{"agent": "gsd-ui-checker"}] * draw(st.integers(0, 2))
        tasks.append(Task(f"t{number}", draw(st.sampled_from(AGENTS)), needs=needs, checks=checks))
        for key in (f"t{number}", f"t{number}/gsd-ui-checker")[: 1 + bool(checks)]:
            script[key] = ", ".join([*draw(st.lists(STEPS, max_size=5)), draw(st.sampled_from(["pass", "flag"]))])
    return draw(st.permutations(tasks)), script


@settings(max_examples=scaled(200))
@given(workflows(), configs, st.integers(1, 4))
def test_the_loop_keeps_its_promises(workflow, config, concurrency):
    tasks, script = workflow
    routing = config["dynamic_routing"]
    cap = routing["max_escalations"] if routing["enabled"] and routing.get("escalate_on_failure", True) else 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".planning").mkdir()
        Path(folder, ".planning/config.json").write_text(json.dumps(config))
        harness = Harness(script, cwd=folder, concurrency=concurrency, journal=None)
        run = asyncio.run(harness.run(tasks))
        for call in harness.calls:
            assert call.model == resolve_model_for_tier(folder, call.agent, call.attempt)

    succeeded = set()
    needs = {task.name: task.needs for task in tasks}
    for event in harness.events:
        if event.event == "attempt started":
            assert succeeded.issuperset(needs[event.task])
        elif event.event == "task finished" and event.status == "succeeded":
            succeeded.add(event.task)

    for task in tasks:
        history = run.tasks[task.name]
        assert history.ended
        assert [attempt.attempt for attempt in history.attempts] == list(range(len(history.attempts)))
        assert len(history.attempts) <= cap + 1
        assert all(attempt.outcome == "soft" for attempt in history.attempts[:-1])
        assert len(history.calls) <= (cap + 1) * (1 + len(task.checks) * (cap + 1))
        # Every call is an attempt or the repeat of one, and a repeat has the same number, and so the same model.
        repeats = harness.heard("retrying", task=task.name, role="producer")
        numbers = [attempt.attempt for attempt in history.attempts] + [event.attempt for event in repeats]
        assert [call.attempt for call in harness.calls_of(task.name)] == sorted(numbers)


@settings(max_examples=scaled(60))
@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.lists(st.floats(0, 12), min_size=1, max_size=4))
def test_crashes_at_any_moment_change_no_result_and_repeat_no_stored_reply(hardness, moments):
    tasks = [Task(f"t{n}", needs=[f"t{n // 2 - 1}"] if n > 1 else []) for n in range(len(hardness))]
    script = {
        f"t{n}@{model}": "flag after 1s" if rung < hard else "pass after 1s"
        for n, hard in enumerate(hardness)
        for rung, model in enumerate(["haiku", "sonnet", "opus"])
    }

    async def results(moments):
        harness = Harness(script, {}, escalate=True, concurrency=3)
        for moment in set(moments):
            harness.at(moment + 0.5, harness.crash)
        run = await harness.run(tasks)
        while run.status == "interrupted":
            stored = {(name, a.attempt) for name, history in run.tasks.items() for a in history.attempts}
            before = len(harness.calls)
            run = await harness.resume(tasks)
            assert not stored & {(call.task, call.attempt) for call in harness.calls[before:]}
        return {name: (t.status, t.output, [a.model for a in t.attempts]) for name, t in run.tasks.items()}

    assert asyncio.run(results(moments)) == asyncio.run(results([]))
