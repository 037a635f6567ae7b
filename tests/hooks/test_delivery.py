"""Hooks from Python: what they are told, and that no fault of theirs reaches the run."""

import asyncio
import json
from pathlib import Path

import pytest

from orchestrator import AccountError, Hook, InputError, Orchestrator, Reply, Task, TransientError
from orchestrator.core.events import Notice
from orchestrator.hooks import announcer
from orchestrator.hooks.outbox import forget, missed_path

ONE = Task("one", prompt="Do it")


async def answer(call):
    asks = "ask" in call.message and "They answered" not in call.message
    return Reply("Which colour?\nVERDICT: NEEDS_HUMAN" if asks else "Done", cost_usd=0.25)


def batch(size):
    return Task("each", prompt="Do {{ item.n }}", for_each=[{"n": n} for n in range(size)])


def hooked(*hooks, backend=answer, **options):
    """An orchestrator, and the warnings that it gives."""
    warnings = []

    def hear(event):
        if type(event) is Notice:
            warnings.append(event.reason)

    return Orchestrator(backend, {}, hooks=hooks, logger=False, subscribers=[hear], **options), warnings


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


async def test_a_command_hears_of_each_accepted_item_and_then_of_the_end():
    run = await hooked("cat >> heard")[0].run(batch(3))

    *accepted, ended = lines("heard")
    assert [(one["event"], one["task"], one["item"], one["cost_usd"]) for one in accepted] == [
        ("accepted", f"each[{n}]", {"n": n}, 0.25) for n in range(3)
    ]
    assert (ended["event"], ended["run"], ended["status"], ended["cost_usd"]) == ("ended", run.run, "succeeded", 0.75)
    assert (ended["counts"], ended.keys()) == ({"succeeded": 3}, accepted[0].keys())


async def test_a_resume_announces_only_what_is_new():
    heard, tasks = [], [ONE, Task("two", prompt="ask")]
    orchestrator, _ = hooked(heard.append, journal="journal.db")

    def news():
        said, heard[:] = sorted((one["event"], one["task"] or "") for one in heard), []
        return said

    run = await orchestrator.run(tasks)
    assert ("Which colour?" in heard[-1]["question"], heard[-1]["reason"]) == (True, "two waits for an answer")
    assert news() == [("accepted", "one"), ("paused", ""), ("question", "two")]
    await orchestrator.resume(tasks)
    assert news() == [("paused", "")]
    orchestrator.approve("two", "Blue", run.run)
    await orchestrator.resume(tasks)
    assert news() == [("accepted", "two"), ("ended", "")]
    await orchestrator.resume(tasks)
    assert news() == []


async def test_a_task_that_sleeps_through_a_usage_limit_needs_nobody():
    heard = []

    async def refuse(call):
        raise TransientError("the weekly limit", retry_after=9000)

    handle = hooked(heard.append, backend=refuse, wait=True)[0].start(ONE)
    async for event in handle.events():
        if getattr(event, "waits", False) and event.event == "task paused":
            handle.stop()
    assert [(one["event"], one["reason"]) for one in heard] == [("paused", "it was told to stop")]


async def test_a_pause_says_which_account_is_closed():
    heard = []

    async def refuse(call):
        raise AccountError("log in again")

    await hooked(heard.append, backend=refuse)[0].run(batch(3))
    assert [(one["event"], "log in again" in one["message"]) for one in heard] == [("paused", True)]


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        (Hook("echo no route >&2; exit 7"), "exited with 7: no route"),
        (Hook(["./missing"]), "cannot start ./missing"),
        (Hook("sleep 600", timeout=0.2), "did not end within 0.2 s"),
        (Hook("yes", timeout=0.2), "did not end within 0.2 s"),
        (Hook(lambda event: 1 / 0), "ZeroDivisionError"),
    ],
)
async def test_a_faulty_hook_harms_neither_the_run_nor_another_hook_and_its_events_are_kept(hook, said):
    orchestrator, warnings = hooked(hook, "cat >> heard")
    run = await orchestrator.run(batch(4))

    assert (run.status, len(lines("heard"))) == ("succeeded", 5)
    assert sorted(map(str, lines(missed_path(run.run)))) == sorted(map(str, lines("heard")))
    assert sum(said in warning for warning in warnings) == 1


async def test_a_misspelt_program_is_named_while_the_run_still_goes():
    async def until_warned(call):
        while not warnings:
            await asyncio.sleep(0.01)
        return "Done"

    orchestrator, warnings = hooked(Hook("notfy --now", on="paused"), backend=until_warned)
    await orchestrator.run(ONE)
    assert warnings == [f"the hook notfy is not a program that can be run from {Path.cwd()}."]


async def test_a_slow_hook_holds_up_no_task_runs_alone_and_gets_a_question_before_its_backlog():
    heard, last_call, at_once = [], asyncio.Event(), []

    async def slow(event):
        at_once.append(event)
        await last_call.wait()
        heard.append((event["event"], len(at_once)))
        at_once.pop()

    async def backend(call):
        if "ask" in call.message:
            last_call.set()
        return await answer(call)

    await hooked(slow, backend=backend)[0].run([batch(300), Task("last", prompt="ask", after=["each"])], keep=False)
    assert sorted(heard[:2]) == [("accepted", 1), ("question", 1)]
    assert heard[2:] == [("accepted", 1)] * 299 + [("paused", 1)]


async def test_a_backlog_that_outlasts_the_wait_is_given_out_by_the_resume(monkeypatch):
    heard = []
    orchestrator, warnings = hooked(heard.append, journal="journal.db")
    with monkeypatch.context() as patched:
        patched.setattr(announcer, "BACKLOG_SECONDS", 0)
        patched.setattr("orchestrator.hooks.delivery.POLL_SECONDS", 600)
        await orchestrator.run(batch(5))
    assert ([one["event"] for one in heard], "has yet to get 5 events" in warnings[-1]) == (["ended"], True)

    await orchestrator.resume(batch(5))
    assert [one["item"]["n"] for one in heard[1:]] == [0, 1, 2, 3, 4]


async def test_a_cancelled_run_is_announced_and_stays_cancelled():
    heard, called = [], asyncio.Event()

    async def hang(call):
        called.set()
        await asyncio.Event().wait()

    running = asyncio.create_task(hooked(heard.append, backend=hang)[0].run(ONE))
    await called.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [(one["event"], one["status"]) for one in heard] == [("paused", "interrupted")]


async def test_a_hook_has_the_users_tokens_but_its_json_and_our_warnings_do_not(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", token := "ghp_0123456789abcdefghij")
    orchestrator, warnings = hooked('cat >> heard; echo "$GH_TOKEN" | tee seen >&2; false')
    await orchestrator.run(Task("each", prompt="Go", for_each=[{"note": token, "odd": Path("x")}]))

    assert Path("seen").read_text().strip() == token
    assert lines("heard")[0]["item"] == {"note": "[redacted:GH_TOKEN]", "odd": "x"}
    assert warnings and token not in Path("heard").read_text() + "".join(warnings)


async def test_hooks_run_where_no_state_can_be_kept(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("file").absolute()))
    orchestrator, warnings = hooked("cat >> heard", journal="journal.db")
    await orchestrator.run(ONE)
    assert (len(lines("heard")), "a resume will know nothing" in warnings[0]) == (2, True)


async def test_all_that_is_stored_for_a_runs_hooks_is_private_and_can_be_deleted():
    run = await hooked(Hook("false", kept=True), journal="journal.db")[0].run(ONE)
    folder = missed_path(run.run).parent
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o600, 0o600]
    forget("journal.db", run.run)
    await hooked("true", journal="journal.db")[0].run(ONE)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("hook", ["", [], ["a", 1], Hook("a", on=[]), Hook("a", timeout=0), Hook(print, kept=True)])
def test_a_bad_hook_is_refused_at_once(hook):
    with pytest.raises(InputError, match="hook"):
        hooked(hook)


async def test_a_hook_is_told_to_resume_a_programs_run_in_that_program():
    async def refuse(call):
        raise AccountError("no credit")

    await hooked(Hook("cat >> heard", on="paused"), backend=refuse)[0].run([ONE])
    assert [one["next"] for one in lines("heard")] == [["Go on with: `resume()` in the program that started the run"]]
