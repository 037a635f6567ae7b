"""What a coding agent does during a call."""

import anyio
import pytest

from orchestrator import Orchestrator, Reply, Retries, Task, TransientError
from orchestrator.core.actions import Action
from orchestrator.core.calls import Progress


def editor(function):
    function.edits_files = True
    return function


@pytest.mark.parametrize("in_a_thread", [False, True])
async def test_actions_are_bounded_and_redacted(monkeypatch, in_a_thread):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-proj-Zx81kQw93LmNb72VcXz1")

    def work(call):
        call.report(Progress(Action("command", "x" * 390 + key)))
        for number in range(1500):
            call.report(Progress(Action("edit", f"{number}.py")))
        return "done"

    async def work_on_the_loop(call):
        return work(call)

    events = []
    orchestrator = Orchestrator(editor(work if in_a_thread else work_on_the_loop), {}, subscribers=[events.append])
    [attempt] = (await orchestrator.run([Task("a")])).tasks["a"].attempts
    assert (len(attempt.actions), attempt.actions_left_out, attempt.actions[-1].text) == (200, 1301, "1499.py")
    assert len(attempt.actions[0].text) == 400 and "sk-proj" not in attempt.actions[0].text
    assert len(events) < 1020


async def test_the_cost_so_far_covers_earlier_tries_and_is_kept_when_the_call_is_cut_short():
    tries, working = [], anyio.Event()

    @editor
    async def work(call):
        tries.append(call)
        call.report(Progress(Action("command", f"try {len(tries)}"), Reply(cost_usd=0.25)))
        if len(tries) == 1:
            raise TransientError("overloaded", spent=Reply(cost_usd=0.25))
        if len(tries) == 2:
            working.set()
            await anyio.sleep_forever()
        return Reply("done", cost_usd=0.25)

    orchestrator = Orchestrator(work, {}, journal="j.db", retries=Retries(first_wait=0))
    handle = orchestrator.start([Task("a")])
    await working.wait()
    handle.stop(now=True)
    run = await handle
    assert (run.spend.known_usd, run.spend.unpriced_calls) == (0.5, 1)
    [attempt] = (await orchestrator.resume([Task("a")])).tasks["a"].attempts
    assert [action.text for action in attempt.actions] == ["try 1", "try 2", "try 3"]
