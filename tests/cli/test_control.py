"""Signals, kills and commands from another terminal, against real processes."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from orchestrator.journal.store import Journal
from tests.support.family import FAMILY, gone, started
from tests.support.programs import orchestrate, start, until
from tests.support.sizes import slow

HELD = 'echo $ORCHESTRATOR_TASK $ORCHESTRATOR_MODEL >> calls; until [ -e go ]; do sleep 0.02; done; echo "$(cat) done"'


def write(agent, tasks="{a: {}, b: {needs: a}}"):
    Path("agent.sh").write_text(agent)
    Path("w.yaml").write_text(f"backend: {{type: command, argv: [sh, agent.sh]}}\ntasks: {tasks}")


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def stored():
    with Journal(".orchestrator/journal.db") as journal:
        return journal.read()


def finish(process):
    process.communicate(timeout=60)
    return process.returncode


def stop_heard():
    with Journal(".orchestrator/journal.db") as journal:
        return not journal.database.execute("SELECT count(*) FROM requests").fetchone()[0]


@pytest.mark.parametrize(("how", "code"), [("stop", 3), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_stop_or_a_first_signal_lets_the_attempt_finish(how, code):
    write(HELD)
    process = start("run", "w.yaml")
    until(calls)
    if how == "stop":
        assert orchestrate("stop").returncode == 0
        until(stop_heard)
    else:
        process.send_signal(how)
        assert any("Ctrl-C again" in line for line in process.stderr)
    Path("go").touch()
    assert (finish(process), calls(), stored().tasks["a"].status) == (code, ["a haiku"], "succeeded")
    assert (orchestrate("resume").returncode, calls()) == (0, ["a haiku", "b haiku"])


@pytest.mark.parametrize(("how", "code"), [("stop", 3), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
@slow
def test_an_abort_or_a_kill_leaves_no_process_and_a_resumable_run(how, code):
    write(FAMILY)
    process = start("run", "w.yaml")
    pids = started()
    ours = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    if how == "stop":
        orchestrate("stop", "--now")
    else:
        process.send_signal(how)
        if any("Ctrl-C again" in line for line in process.stderr):
            process.send_signal(how)
    assert finish(process) == code
    until(lambda: gone(pids + ours))
    write("echo done")
    assert orchestrate("resume").returncode == 0


@slow
def test_a_timeout_leaves_no_process():
    write(FAMILY, "{a: {timeout: 2}}")
    assert orchestrate("run", "w.yaml").returncode == 1
    assert until(lambda: gone(started()))


def test_resume_ends_the_dead_runs_processes_and_no_others():
    write(FAMILY)
    process = start("run", "w.yaml")
    pids = started()
    for child in psutil.Process(process.pid).children():
        if child.pid not in pids:
            child.kill()
    process.kill()
    finish(process)
    assert not gone(pids[:1])
    write("echo done")
    with subprocess.Popen(["sleep", "600"]) as bystander:
        assert orchestrate("resume").returncode == 0
        assert bystander.poll() is None
        bystander.kill()
    assert until(lambda: gone(pids))


def test_the_kill_switch_works_from_another_terminal():
    write(HELD, "{a: {checks: [{matches: never}]}}")
    process = start("run", "w.yaml", "--escalate")
    until(calls)
    assert orchestrate("config", "set", "dynamic_routing.escalate_on_failure", "false").returncode == 0
    Path("go").touch()
    assert (finish(process), calls()) == (1, ["a haiku"])


def test_an_approval_reaches_a_run_in_progress():
    write(f"[ $ORCHESTRATOR_TASK = gated ] && touch go\n{HELD}", "{gated: {approval: true}, other: {}}")
    process = start("run", "w.yaml")
    until(lambda: calls() and stored().tasks["gated"].question)
    assert orchestrate("approve", stored().run, "gated", "--note", "use staging").returncode == 0
    assert finish(process) == 0
    assert "use staging" in stored().tasks["gated"].output


def test_two_processes_cannot_drive_one_run_but_two_runs_share_a_project():
    write(HELD, "{a: {}}")
    processes = [start("run", "w.yaml") for _ in range(4)]
    until(lambda: len(calls()) == 4)
    second = orchestrate("resume")
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    assert orchestrate("prune", stored().run).returncode == 2
    Path("go").touch()
    assert [finish(process) for process in processes] == [0] * 4
    assert [run["status"] for run in json.loads(orchestrate("runs", "--json").stdout)] == ["succeeded"] * 4


# Each task passes on the rung that its number gives, or on none. The pause makes a kill land anywhere in an attempt.
LADDERED = """
n=${ORCHESTRATOR_TASK#t}
echo $ORCHESTRATOR_TASK $ORCHESTRATOR_ATTEMPT >> calls
[ -e quick ] || sleep 0.0$((n % 5 + 2))
echo "$ORCHESTRATOR_MODEL saw $(cksum)"
[ $ORCHESTRATOR_ATTEMPT -ge $((n % 3 + (n % 50 == 49) * 3)) ] && echo good
true
"""


@slow
def test_a_hundred_kills_repeat_no_stored_attempt_and_change_no_result():
    def task(n):
        needs = f"needs: t{n - 7}, prompt: '{{{{ needs.t{n - 7} }}}}'" if n >= 7 and n % 2 else f"prompt: task {n}"
        return f"t{n}: {{{needs}, checks: [{{command: [grep, -q, good]}}]}}"

    def results():
        return {n: (t.status, t.output, [(a.model, a.reply) for a in t.attempts]) for n, t in stored().tasks.items()}

    write(LADDERED, "{" + ", ".join(map(task, range(200))) + "}")
    Path("quick").touch()
    orchestrate("run", "w.yaml", "--escalate")
    undisturbed = results()
    Path("quick").unlink()

    chance, command, journalled = random.Random(7), ("run", "w.yaml", "--escalate", "--concurrency", 3), set()
    for _ in range(100):
        Path("calls").write_text("")
        process = start(*command)
        until(calls)
        time.sleep(chance.uniform(0, 0.1))
        assert process.poll() is None
        children = [child.pid for child in psutil.Process(process.pid).children()]
        process.kill()
        finish(process)
        until(lambda: gone(children))  # noqa: B023
        assert not journalled.intersection(calls())
        journalled = {f"{name} {a.attempt}" for name, t in stored().tasks.items() for a in t.attempts}
        command = ("resume",)
    assert len(journalled) > 50
    Path("calls").write_text("")
    orchestrate("resume")
    assert not journalled.intersection(calls())
    assert results() == undisturbed


def test_a_refused_resume_leaves_the_live_runs_output_alone():
    write(HELD, "{a: {}}")
    process = start("run", "w.yaml", "--out", "out.jsonl")
    until(calls)
    assert orchestrate("resume").returncode == 2
    Path("go").touch()
    assert (finish(process), json.loads(Path("out.jsonl").read_text())["status"]) == (0, "succeeded")
