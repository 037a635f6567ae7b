"""The Python interface on a real event loop, as design and docs give it."""

import asyncio
import enum
import json
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import anyio
import pytest
import structlog
from structlog.testing import capture_logs

import orchestrator
from orchestrator import InputError, Orchestrator, Reply, Task, TransientError, Usage
from orchestrator.journal.store import Journal
from orchestrator.testing import Harness

ROUTING = {"enabled": True, "tier_models": {"light": "haiku", "standard": "sonnet", "heavy": "opus"}}
CONFIG = {"dynamic_routing": ROUTING}
KEY = "sk-test-0123456789abcdef"


async def flags_haiku(call):
    return "VERDICT: FLAG" if call.model == "haiku" else "done"


async def test_a_function_is_a_back_end():
    run = await Orchestrator(flags_haiku, config=CONFIG).run([Task("map", agent="gsd-codebase-mapper", prompt="Map.")])
    task = run.tasks["map"]
    assert (task.status, task.output, [a.model for a in task.attempts]) == ("succeeded", "done", ["haiku", "sonnet"])
    assert not list(Path().iterdir())


async def test_a_reply_is_recorded_and_priced():
    def backend(call):
        return Reply("ok", usage=Usage(1_000_000, 0), served_model="mine-2")

    run = await Orchestrator(backend, {}, prices={"mine": {"input": 3, "output": 9}}).run(
        [Task("a", model="mine", effort="low")]
    )
    (attempt,) = run.tasks["a"].attempts
    assert (attempt.model, attempt.served_model, attempt.effort, attempt.cost_usd) == ("mine", "mine-2", "low", 3)


async def test_blocking_functions_run_at_the_full_concurrency():
    barrier = threading.Barrier(60, timeout=30)
    run = await Orchestrator(lambda call: str(barrier.wait()), {}, concurrency=60).run(
        [Task("each", for_each=range(60))]
    )
    assert run.counts == {"succeeded": 60}


@pytest.mark.parametrize("reply", [None, 3, Reply("ok", cost_usd=-1), Reply(None), Reply("ok", verdict=True)])
async def test_a_reply_of_the_wrong_shape_is_a_hard_failure(reply):
    assert (await Orchestrator(lambda call: reply, {}).run([Task("a")])).tasks["a"].status == "failed"


@pytest.mark.parametrize("options", [{"concurrency": 0}, {"budget_usd": -1}, {"deadline": float("nan")}])
async def test_a_bad_limit_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        await Orchestrator(flags_haiku, {}, **options).run([Task("a")])


async def test_an_edit_of_the_config_file_acts_on_the_run(capsys):
    config = Path(".planning/config.json")
    config.parent.mkdir()
    config.write_text(json.dumps(CONFIG))
    edits = {"killed": json.dumps({"dynamic_routing": {**ROUTING, "escalate_on_failure": False}}), "broken": "{"}

    async def backend(call):
        config.write_text(edits.get(call.task) or json.dumps(CONFIG))
        return await flags_haiku(call)

    run = await Orchestrator(backend, concurrency=1).run([Task("broken"), Task("killed"), Task("mended")])
    assert [len(task.attempts) for task in run.tasks.values()] == [1, 1, 2]
    assert "last good config" in capsys.readouterr().err


async def test_capture_logs_sees_every_event():
    try:
        with capture_logs() as logs:
            run = await Orchestrator(lambda call: "VERDICT: FLAG", CONFIG).run([Task("a", prompt="private words")])
    finally:
        structlog.reset_defaults()
    attempt = ["attempt started", "attempt finished"]
    assert [log["event"] for log in logs if log["log_level"] != "debug"] == [
        *("run started", *attempt, "escalating", *attempt, "max escalations reached", "task finished", "run finished")
    ]
    (warning,) = (log for log in logs if log["log_level"] == "warning")
    expected = {"run": run.run, "task": "a", "attempt": 1, "tier": "standard", "model": "sonnet", "max_escalations": 1}
    assert expected.items() <= warning.items()
    assert "private words" not in str(logs)


def test_with_no_logging_set_up_only_warnings_are_printed():
    program = (
        "import anyio, sys; from orchestrator import Orchestrator, Task\n"
        "anyio.run(Orchestrator(lambda call: 'VERDICT: FLAG', {}).run, [Task('a')])\n"
        "assert not {'structlog', 'tenacity', 'jinja2', 'rich', 'openai', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "escalation disabled" in done.stderr


async def test_a_key_reaches_no_prompt_result_or_journal(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    feedback = []

    async def backend(call):
        feedback.append(call.feedback)
        if call.attempt:
            raise RuntimeError(f"bad key {KEY}")
        return f"my key is {KEY} \ud800"

    task = Task("a", prompt=f"use {KEY}", checks=[lambda text: f"the check saw {KEY}"])
    run = await Orchestrator(backend, CONFIG, journal="j.db").run([task])
    assert "[redacted:SOME_API_KEY]" in feedback[1]
    assert KEY not in run.to_json()
    assert KEY.encode() not in Path("j.db").read_bytes()


async def test_a_cancelled_run_is_left_resumable():
    async def backend(call):
        if call.task == "b" and not scope.cancel_called:
            scope.cancel()
            await anyio.sleep_forever()
        return "done"

    tasks, runner = [Task("a"), Task("b", needs=["a"])], Orchestrator(backend, {}, journal="j.db")
    with anyio.CancelScope() as scope:
        await runner.run(tasks)
    with Journal("j.db") as journal:
        assert journal.read().counts == {"succeeded": 1, "pending": 1}
    assert (await runner.resume(tasks)).status == "succeeded"


async def test_a_back_end_may_itself_run_an_orchestrator():
    async def outer(call):
        inner = await Orchestrator(lambda call: anyio.sleep_forever(), {}).run([Task("inner", timeout=0.05)])
        return inner.status

    assert (await Orchestrator(outer, {}).run([Task("a")])).tasks["a"].output == "failed"


def test_every_public_name_can_be_imported():
    assert all(getattr(orchestrator, name) for name in orchestrator.__all__)


async def test_values_as_real_clients_give_them_are_taken():
    class Answer(enum.StrEnum):
        YES = "yes"

    script = [TransientError("429", retry_after="0.01"), Reply(Answer.YES, cost_usd=Decimal("0.01"))]
    run = await Harness(script, {}).run(Task("a"))
    assert (run.tasks["a"].output, run.cost_usd) == ("yes", 0.01)


async def test_a_generator_that_fails_pauses_the_run_and_keeps_what_is_paid_for():
    def items():
        yield from range(3)
        raise OSError("the share is gone")

    run = await Harness("pass after 1s", {}).run([Task("each", for_each=items())])
    assert (run.status, run.counts["succeeded"], "the share is gone" in run.reason) == ("paused", 2, True)


async def test_a_subscriber_can_approve_as_it_hears_the_question():
    def approve(event):
        if event.event == "task paused":
            runner.approve(event.task)

    runner = Orchestrator(lambda call: "done", {}, subscribers=[approve])
    assert (await runner.run([Task("a", approval=True)])).status == "succeeded"


async def test_a_check_that_blocks_times_out_and_holds_up_nothing_else():
    released = threading.Event()
    tasks = [Task("stuck", timeout=0.05, checks=[lambda text: released.wait(30)]), Task("free", after=["stuck"])]
    run = await Orchestrator(flags_haiku, CONFIG).run(tasks)
    released.set()
    assert ("timed out" in run.tasks["stuck"].reason, run.tasks["free"].status) == (True, "succeeded")


@pytest.mark.parametrize("result", [(False, "why"), ["an error"]])
async def test_a_check_that_returns_a_pair_or_a_list_is_not_a_pass(result):
    run = await Orchestrator(lambda call: "done", {}).run([Task("a", checks=[lambda text: result])])
    assert run.tasks["a"].status == "failed"


def test_a_loop_that_shuts_down_under_a_run_fails_no_task():
    async def abandon():
        called = asyncio.Event()

        async def backend(call):
            called.set()
            await anyio.sleep_forever()

        running = asyncio.ensure_future(Orchestrator(backend, {}, journal="j.db").run([Task("a"), Task("b")]))
        await called.wait()
        return running

    asyncio.run(abandon())
    with Journal("j.db") as journal:
        assert journal.read().counts == {"pending": 2}


async def test_a_subscriber_that_raises_is_reported_once_and_ends_nothing():
    def faulty(event):
        raise KeyError("no such field")

    heard = []
    run = await Orchestrator(flags_haiku, CONFIG, subscribers=[faulty, heard.append]).run([Task("a"), Task("b")])
    (notice,) = (event.reason for event in heard if event.event == "notice")
    assert (run.status, heard[-1].event) == ("succeeded", "run finished")
    assert "faulty raised at 'run started'" in notice


@pytest.mark.parametrize("in_file", [True, False])
async def test_a_misspelt_input_is_refused(in_file):
    Path("w.yaml").write_text("inputs: {topic: tea}\ntasks: {a: {prompt: '{{ inputs.topic }}'}}")
    tasks = "w.yaml" if in_file else [Task("a", prompt="{{ inputs['topic'] | default('tea') }}")]
    harness = Harness("pass", {})
    with pytest.raises(InputError, match=r"no input 'topci'\. Did you mean 'topic'"):
        await harness.run(tasks, inputs={"topci": "coffee"})
    await harness.run(tasks, inputs={"topic": "coffee", "spare": 1})
    assert [call.prompt for call in harness.calls] == ["coffee"]
    assert [event.reason for event in harness.heard("notice")] == ["the workflow has no input 'spare'."]
