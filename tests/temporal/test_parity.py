"""The same workflows through the real command, locally and on Temporal: the same calls, attempts and events."""

import msgspec
import pytest

_VARYING = {"time", "seconds", "wait", "run", "mark", "options", "cwd", "root", "source", "code", "stderr"}
_KILL_SWITCH = ("config", "set", "dynamic_routing.escalate_on_failure", "false")


def steady(value):
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in _VARYING}
    return [steady(item) for item in value] if isinstance(value, list) else value


def story(project):
    """Each task's events and calls, in order. How tasks interleave is up to the machines."""
    told = {}
    for event in msgspec.to_builtins(project.events()):
        told.setdefault(event.get("task"), []).append(steady(event))
    for call in project.calls:
        told.setdefault((call["task"], "calls"), []).append({**call, "worker": None, "process": None})
    return told


def plain(project):
    return project.run()


def switched_off(project):
    project.command(*_KILL_SWITCH)
    return project.run()


def switched_off_midway(project):
    client = project.begin()
    project.await_calls(1)
    project.command(*_KILL_SWITCH)
    project.await_events("policy changed")
    project.touch("go")
    return project.finish(client)


def approved_and_resumed(project):
    assert project.run()["code"] == 3
    project.command("approve", project.run_id, "a", "--note", "Blue.")
    return project.resume()


def approved_live(project):
    client = project.begin()
    project.await_events("task paused")
    project.command("approve", project.run_id, "a", "--note", "Blue.")
    project.await_events("task finished")
    project.touch("go")
    return project.finish(client)


def budget_raised(project):
    first = project.run("--budget", 0.025, "--concurrency", 1)
    assert (first["code"], first["cost_usd"]) == (3, 0.02)
    return project.resume("--budget", 1)


def stopped_and_resumed(project):
    client = project.begin("--concurrency", 1)
    project.await_calls(1)
    project.command("stop")
    # The config is taken up after the stop, so its event shows that the stop has arrived.
    project.command("config", "set", "dynamic_routing.max_escalations", 1)
    project.await_events("policy changed")
    project.touch("go")
    assert project.finish(client)["code"] == 3
    assert project.called == [("a", "haiku")]
    return project.resume()


def retried(project):
    assert project.run()["code"] == 1
    project.touch("mended")
    return project.resume("--retry-failed")


def edited(project):
    project.run()
    project.write({"a": task("ok"), "b": task("hard"), "c": task("ok", needs=["b"])})
    return project.resume()


def task(script, **more):
    return {"prompt": f"do:{script}", **more}


def failing_fast(project):
    return project.run("--fail-fast", "--concurrency", 1)


_CHECKER = [{"agent": "default"}]
_BATCH = {
    "each": {"prompt": "do:{{ item.script }}", "for_each": [{"script": name} for name in ("ok", "hard", "crash")]},
    "sum": {"prompt": "do:ok {{ needs.each }}", "needs": ["each"], "allow_failures": True},
}
# For each: the tasks, how the user acts, the exit code, and the models that were called, task by task.
CASES = {
    "cheap pass": ({"a": task("ok", checks=[{"matches": "haiku"}])}, plain, 0, "haiku"),
    "escalation": ({"a": task("ok", checks=[{"command": ["grep", "sonnet"]}])}, plain, 0, "haiku sonnet"),
    "cap": ({"a": task("never")}, plain, 1, "haiku opus sonnet"),
    "kill-switch": ({"a": task("hard")}, switched_off, 1, "haiku"),
    "kill-switch midway": ({"a": task("hold,hard")}, switched_off_midway, 1, "haiku"),
    "hard failure": ({"a": task("crash")}, plain, 1, "haiku"),
    "timeout": ({"a": task("hold", timeout=2)}, plain, 1, "haiku"),
    "transient": ({"a": task("limited")}, plain, 0, "haiku haiku"),
    "checker rejects": ({"a": task("reject", checks=_CHECKER)}, plain, 0, "haiku haiku haiku sonnet"),
    "checker cannot tell": ({"a": task("unsure", checks=_CHECKER)}, plain, 0, "haiku haiku sonnet"),
    "dependants and skips": (
        {
            "a": task("ok"),
            "b": task("crash {{ needs.a }}", needs=["a"]),
            "c": task("ok", needs=["b"]),
            "d": task("ok", after=["b"], ladder=["opus"]),
        },
        plain,
        1,
        "haiku haiku opus",
    ),
    "batch with fan-in": (_BATCH, plain, 1, "haiku haiku sonnet haiku haiku"),
    "approval": ({"a": task("ok", approval=True)}, approved_and_resumed, 0, "haiku"),
    "live answer": ({"a": task("ask"), "b": task("hold")}, approved_live, 0, "haiku haiku haiku"),
    "budget": ({name: task("ok") for name in "abcd"}, budget_raised, 0, "haiku haiku haiku haiku"),
    "stop": ({"a": task("hold,hard"), "b": task("ok")}, stopped_and_resumed, 0, "haiku sonnet haiku"),
    "fail fast": ({"a": task("crash"), "b": task("ok")}, failing_fast, 1, "haiku"),
    "retry failed": ({"a": task("ok"), "b": task("crash"), "c": task("ok", needs=["b"])}, retried, 0, "haiku " * 4),
    "edited workflow": ({"a": task("ok"), "b": task("ok")}, edited, 0, "haiku haiku haiku sonnet haiku"),
}


@pytest.mark.parametrize(("tasks", "act", "code", "models"), CASES.values(), ids=CASES)
def test_both_drivers_make_the_same_calls_attempts_and_events(cluster, projects, tasks, act, code, models):
    here, there = projects(None, tasks), projects(cluster.address, tasks)
    local, remote = act(here), act(there)

    assert (local["code"], remote["code"]) == (code, code), remote
    assert [model for _, model in there.called] == models.split()
    assert {call["worker"] for call in there.calls} <= {worker.pid for worker in cluster.workers}
    assert steady(remote) == steady(local)
    assert story(there) == story(here)
    cluster.replay(cluster.legs(there.run_id))
