"""What checks, dependants and results get of a reply."""

from pathlib import Path

import pytest

from orchestrator import Orchestrator, Reply, Task
from orchestrator.checks import CheckInput, patterns, run_check
from orchestrator.core.events import Notice
from orchestrator.core.tasks import Check
from tests.support.repositories import repository

KEY = "sk-test-0123456789abcdefXYZ"


async def answered(reply, agents=None, subscribers=(), **fields):
    async def backend(call):
        return "VERDICT: PASS" if call.role == "checker" else reply

    orchestrator = Orchestrator(backend, {}, agents=agents or {}, subscribers=subscribers)
    return (await orchestrator.run([Task("t", prompt="x", ladder=["small"], **fields)])).tasks["t"]


@pytest.mark.parametrize(
    "reply",
    [
        "Verdict: Pass. The essay answers the question.",
        "Verdict: Fail. It does not.",
        "name: x\nverdict: flag\n",
        "## Verdict\n\nPASS",
        "VERDICT: FAIL",
        "```\nVERDICT: FLAG\n```",
    ],
)
async def test_an_agent_that_was_not_asked_for_a_verdict_gives_an_answer(reply):
    assert (await answered(reply)).output == reply


@pytest.mark.parametrize(
    ("reply", "mode", "output"),
    [
        ("42\nVERDICT: PASS", None, "42"),
        ("42\nVERDICT: FLAG", None, None),
        ("Essay 1\nVERDICT: PASS - 7 of 10", None, "Essay 1\nVERDICT: PASS - 7 of 10"),
        ("VERDICT: PASS WITH CONDITIONS", None, "VERDICT: PASS WITH CONDITIONS"),
        ("VERDICT: PASS WITH CONDITIONS", "required", "VERDICT: PASS WITH CONDITIONS"),
        ("42\nVERDICT: PASS.", None, "42"),
        ("42\nVERDICT: FLAG it is wrong", None, None),
        ("42\n**Verdict:** pass", "required", "42"),
        ("42\nVERDICT: PASS - checked twice", "required", "42"),
        ("Essay 1\nVERDICT: PASS. It gets 7.", "required", "Essay 1\nIt gets 7."),
        ("Essay 1\nVerdict: Pass, with 7.", "required", "Essay 1\nVerdict: Pass, with 7."),
        ("Verdict: Fail. It is weak.\nVERDICT: PASS", "required", "Verdict: Fail. It is weak."),
        ("**VERDICT: FLAG**\nVERDICT: PASS", "required", None),
        ("<think>\nVERDICT: FLAG\n</think>42", None, "42"),
        ("<think>\nVERDICT: PASS\n</think>42", "required", None),
        ("<think>hm</think>42", "off", "42"),
    ],
)
async def test_only_the_marker_is_taken_from_an_answer(reply, mode, output):
    assert (await answered(reply, verdict=mode)).output == output


@pytest.mark.parametrize("mode", [None, "required"])
@pytest.mark.parametrize("reply", ["VERDICT: PASS", Reply(verdict="PASS"), "<think>42", "<think>42</think>"])
async def test_a_reply_with_nothing_left_is_empty(reply, mode):
    task = await answered(reply, verdict=mode, checks=[{"command": "true"}])
    assert (task.status, task.reason) == ("exhausted", "the reply was empty")


async def test_a_verdict_alone_is_enough_from_a_checker_and_for_work_in_files():
    Path("made").touch()
    assert (await answered("42", checks=[{"agent": "default"}])).verified
    assert (await answered("VERDICT: PASS", checks=[{"files": ["made"]}])).verified
    assert (await answered("VERDICT: PASS", workspace="shared", checks=[{"command": "test -f made"}])).verified


async def test_a_verdict_alone_is_enough_in_a_worktree_only_with_edits():
    repository(Path.cwd(), {"a": "a"})

    def backend(call):
        if call.task == "edits":
            Path(call.cwd, "made").touch()
        return "VERDICT: PASS"

    run = await Orchestrator(backend, {}).run([Task(name, workspace="worktree") for name in ("edits", "idles")])
    assert [run.tasks[name].status for name in ("edits", "idles")] == ["succeeded", "exhausted"]


async def test_the_json_value_is_what_checks_dependants_and_results_get():
    async def backend(call):
        return call.prompt if call.task == "b" else '<think>{"n": 0}?</think>By [1]:\n```json\n{"n": 1.0}\n```\nDone.'

    first = Task("a", checks=[{"schema": {"type": "object"}}, {"command": "cat > seen"}])
    run = await Orchestrator(backend, {}).run([first, Task("b", prompt="{{ needs.a }}", needs=["a"])])
    assert run.tasks["a"].output == run.tasks["b"].output == Path("seen").read_text() == '{"n": 1.0}'


async def test_two_values_are_a_soft_failure_that_says_so():
    task = await answered('{"n": 1} or {"n": 2}', checks=[{"schema": {"type": "object"}}])
    assert (task.status, task.reason) == ("exhausted", "the reply is ambiguous: it has more than one JSON value")
    assert '{"type":"object"}' in task.attempts[0].checks[-1].findings


async def test_a_reply_that_a_journal_holds_with_its_fence_still_fits():
    scene = CheckInput("```json\n[1]\n```", ".", {}, str)
    assert (await run_check(Check(schema={"type": "array"}), scene)).verdict == "PASS"


@pytest.mark.parametrize(("reply", "told"), [(f"use {KEY}", 1), (f"<think>{KEY}</think>fine", 0)])
async def test_a_run_says_when_redaction_changed_a_reply(reply, told, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    events = []
    assert KEY not in (await answered(reply, subscribers=[events.append])).output
    assert sum("MY_API_KEY" in event.reason for event in events if isinstance(event, Notice)) == told


async def test_a_secret_is_redacted_before_a_label_is_shortened(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    task = await answered("42", checks=[{"command": f"true {'x' * 175} {KEY}"}])
    assert KEY[:12] not in task.attempts[0].checks[0].check


@pytest.mark.parametrize(
    ("reply", "status"),
    [("b", "succeeded"), ("b\naa", "exhausted"), ("a" * 99 + "!", "failed"), (("a" * 18 + "!\n") * 50_000, "failed")],
    ids=["no match", "match", "one slow line", "many lines"],
)
async def test_own_markers_have_a_time_limit(reply, status, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.2)
    task = await answered(reply, {"mine": {"markers": {"(a|aa)+$": "FLAG"}}}, agent="mine")
    assert task.status == status
    assert status != "failed" or "`(a|aa)+$` took over 0.2 s" in task.reason
