from itertools import islice
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Conversation, Task, TransientError
from orchestrator.core import events as e
from orchestrator.core.errors import CallError
from orchestrator.journal.store import Journal
from orchestrator.results.timeline import Timeline
from orchestrator.testing import Harness
from orchestrator.web import saved_run
from orchestrator.web.nodes import nodes_of
from orchestrator.web.queries import Queries
from orchestrator.web.run_view import RunView
from tests.support.showcase import CONFIG

JOURNAL = Path(".orchestrator/journal.db")


async def climber(call):
    """Takes ten seconds, and passes on the attempt that its prompt names."""
    await anyio.sleep(10)
    return "done" if str(call.attempt) in call.prompt else "VERDICT: FLAG"


def harness(backend=climber, **options):
    return Harness(backend=backend, config=CONFIG, journal=JOURNAL, **options)


def followed(run):
    board = RunView(run.run)
    with Journal(JOURNAL) as journal:
        board.follow(journal)
    return board


def rows(view):
    return {row.name: row for row in view["rows"]}


async def test_a_step_has_its_tier_or_its_rung_and_a_pin_has_neither():
    tasks = [
        Task("tiers", "gsd-executor", "1"),
        Task("rungs", prompt="2", ladder=["a", "b", "c"]),
        Task("pinned", prompt="0", model="opus"),
    ]
    shown = rows(followed(await harness().run(tasks)).view())
    levels = {name: [step.level for step in row.steps] for name, row in shown.items()}
    assert levels == {"tiers": [2, 3], "rungs": [1, 2, 3], "pinned": [0]}
    assert [(step.start, step.end, step.outcome) for step in shown["tiers"].steps] == [
        (0, 10, "soft"),
        (10, 20, "success"),
    ]


async def test_the_clock_leaves_out_the_time_that_a_run_stood_paused():
    tasks, runner = [Task("first", prompt="0"), Task("then", prompt="0", needs=["first"], approval=True)], harness()
    await runner.run(tasks)
    runner.advance(86_400)
    runner.approve("then")
    view = followed(await runner.resume(tasks)).view()
    assert [(step.start, step.end) for step in rows(view)["then"].steps] == [(10, 20)]
    assert view["head"]["seconds"] == 20


async def test_a_rate_limit_lengthens_its_attempt_and_is_no_escalation():
    errors = [TransientError("429", retry_after=60)]

    async def limited(call):
        if errors:
            raise errors.pop()
        return await climber(call)

    board = followed(await harness(limited).run([Task("map", prompt="0")]))
    row = rows(board.view())["map"]
    assert (row.retries, len(row.steps)) == (1, 1) and row.steps[0].end >= 70
    assert [retry["reason"] for retry in board.details(board.task("map")).attempts[0].retries] == ["429"]


async def test_a_page_that_takes_only_the_changes_agrees_with_a_fresh_one_after_every_event():
    def tasks(prompt):
        return [
            Task("first", prompt=prompt, checks=[{"matches": "done"}]),
            Task("sized", prompt="{{ item }}", needs=["first"], for_each=[0, 1, 9]),
            Task("unsized", prompt="{{ item }}", for_each=iter([1, 0])),
            Task("skipped", prompt="0", needs=["sized"], for_each=[1, 2]),
            Task("asks", prompt="0", approval=True),
        ]

    runner = harness()
    run = await runner.run(tasks("1"))
    await runner.resume(tasks("2"), retry_failed=True)

    class SoFar(Journal):
        until = 0

        def events(self, run, after=0):
            return islice(super().events(run, after), self.until - after)

        def is_live(self, run):
            return True

    board, page, version, seen = RunView(run.run), {}, "", set()
    with SoFar(JOURNAL) as journal:
        for position, _ in Journal.events(journal, run.run):
            journal.until, fresh = position, RunView(run.run)
            board.follow(journal), fresh.follow(journal)
            change, whole = board.view(version), fresh.view()
            page, version = rows(change) if "nodes" in change else page | rows(change), change["version"]
            assert (page, change["head"]) == (rows(whole), whole["head"])
            assert all(board.details(board.task(name)) == fresh.details(fresh.task(name)) for name in page)
            assert "nodes" in change or len(change["rows"]) <= 1
            seen |= {(name, row.state) for name, row in page.items()}
    assert {("unsized[0]", "running"), ("sized[2]", "exhausted"), ("asks", "waiting")} <= seen


async def test_a_conversation_has_a_row_for_each_turn():
    async def reply(call):
        return "Hello."

    conversation, queries = Conversation(reply, config={}, journal=JOURNAL), Queries(".")
    for turns in (1, 2, 3):
        await conversation.send("Hi.")
        assert [row.state for row in queries.run(conversation.run)["rows"]] == ["succeeded"] * turns


async def test_a_run_that_has_not_changed_is_not_sent_again():
    run, queries = await harness().run([Task("map", prompt="0")]), Queries(".")
    whole = queries.run(run.run)
    assert queries.run(run.run, whole["version"]) is None
    for since in ("nonsense", "0123.1", whole["version"] + "²"):
        assert queries.run(run.run, since) == whole


def test_many_tasks_side_by_side_are_one_node():
    many = {f"part-{number}": ["split"] for number in range(500)}
    nodes = nodes_of({"split": [], **many, "batch": ["split"], "join": [*many, "batch"]}, {"batch": 3})
    assert {node.name: (node.kind, node.needs) for node in nodes.values()} == {
        "split": ("task", []),
        "part-0": ("group", ["split"]),
        "batch": ("batch", ["split"]),
        "join": ("task", ["part-0", "batch"]),
    }


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from([1, 2, 20]), st.sets(st.integers(0, 5))), max_size=6))
def test_grouping_keeps_every_need_and_adds_none(stages):
    names = [[f"{stage}-{number}" for number in range(size)] for stage, (size, _) in enumerate(stages)]
    needs = {
        name: [need for earlier in wanted if earlier < stage for need in names[earlier]]
        for stage, (_, wanted) in enumerate(stages)
        for name in names[stage]
    }
    nodes = nodes_of(needs, {})
    for name, needed in needs.items():
        assert {other for other in needs if nodes[other].name in nodes[name].needs} == set(needed)


async def test_a_saved_page_is_the_same_when_another_process_adds_up_its_spend(monkeypatch):
    run = await harness().run([Task("each", prompt="{{ item }}", for_each=[0, 1, 2])])

    def spend():
        with Journal(JOURNAL) as journal:
            return dict(saved_run.saved_blocks(journal, run.run, None, False))["saved"]["answers"][
                f"runs/{run.run}/spend"
            ]

    alone = spend()
    monkeypatch.setattr(saved_run, "MANY_EVENTS", 1)
    assert spend() == alone and alone.calls == 6


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ('Traceback (most recent call last):\n  File "a.py"\n    f()\nown.Refused: no row', "own.Refused: no row"),
        ("/a.js:1\nthrow e\n^\n\nTypeError: x is null\n    at f (/a.js:1)\n\nNode.js v22", "TypeError: x is null"),
        ("starting\npanic: index out of range\n\ngoroutine 1:\nmain.main()\n\t/a.go:5", "panic: index out of range"),
        ("the disk is\nread-only", "agent exited with 1: the disk is read-only"),
    ],
)
async def test_a_row_names_the_error_in_a_crashs_output(printed, cause):
    async def crash(call):
        raise CallError(f"agent exited with 1: {printed}")

    assert rows(followed(await harness(crash).run([Task("map", prompt="0")])).view())["map"].reason == cause


def test_a_call_that_a_crash_cut_short_ends_with_its_session():
    timeline = Timeline("run")
    about = ("slow", "default", "producer", 0, None, "haiku", None, "model", "0")
    for event in (
        e.RunStarted("w", {"slow": ()}, time=100),
        e.AttemptStarted(*about, time=101),
        e.Notice("still here", time=105),
        e.NoReply("slow", "haiku", time=9000),
        e.RunStarted("w", {"slow": ()}, time=9001),
    ):
        timeline.add(event)
    assert [(span.start, span.end) for span in timeline.spans(timeline.result().tasks["slow"])] == [(1, 5)]
