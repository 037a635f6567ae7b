import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Orchestrator, Reply, Task, TransientError
from orchestrator.engine.retries import Retries
from orchestrator.journal.store import Journal
from orchestrator.results.ledger import Ledger
from orchestrator.tuning.learning import ledger_of
from orchestrator.tuning.report import report
from tests.support.sizes import scaled
from tests.support.spending import ROUTING

PRICES = {"small": 1, "medium": 3, "large": 5, "spare": 2}


def record(replies, tasks, **routing):
    """Run tasks against a script of replies for each, and return the run with its ledger."""
    events = []

    async def backend(call):
        reply = next(replies[call.task], "done")
        if reply == "429":
            raise TransientError("busy")
        if reply == "crash":
            raise RuntimeError("boom")
        return Reply(reply, cost_usd=PRICES[call.model])

    config = {"dynamic_routing": ROUTING | routing}
    orchestrator = Orchestrator(backend, config, subscribers=[events.append], retries=Retries(tries=1))
    run, ledger = anyio.run(orchestrator.run, tasks), Ledger()
    ledger.add_run(events)
    return run, ledger


def test_a_task_that_crashed_on_a_cheap_model_is_no_saving():
    ledger = record({"t": iter(["VERDICT: FLAG", "crash"])}, [Task("t")])[1]
    result = report(ledger, lambda model, usage: PRICES[model])
    assert (result.always_top, result.cut_short, result.unestimated) == (None, 1, 0)


REPLIES = st.sampled_from(
    ["VERDICT: FLAG", "ok\nVERDICT: PASS", "VERDICT: INCONCLUSIVE", "VERDICT: NEEDS_HUMAN", "429", "crash"]
)


@settings(max_examples=scaled(60))
@given(st.lists(st.lists(REPLIES, max_size=6), min_size=1, max_size=4), st.booleans())
def test_every_split_adds_up_to_what_the_run_spent(scripts, check_first):
    tasks = [Task(f"t{at}", checks=[{"agent": "gsd-verifier"}], check_first=check_first) for at in range(len(scripts))]
    replies = {task.name: iter(script) for task, script in zip(tasks, scripts, strict=True)}
    run, ledger = record(replies, tasks, provider_escalation=["spare"])
    result = report(ledger, lambda model, usage: PRICES[model])
    assert (result.cost_usd or 0) == (run.cost_usd or 0) == result.known_cost_usd
    for split in result.by_agent, result.by_model, result.by_outcome:
        assert sum(total.known_cost_usd for total in split.values()) == run.spend.known_usd


@pytest.mark.parametrize(
    ("script", "fields"), [(["429"], {}), ([], {"check_first": True})], ids=["stand-in", "check_first"]
)
def test_a_task_keeps_its_ladder_when_its_first_call_is_not_on_it(script, fields):
    task = Task("t", checks=[{"matches": "done"}], **fields)
    [task] = record({"t": iter(script)}, [task], provider_escalation=["spare"])[1].tasks
    assert (task.ladder.rungs, task.ladder.tier_of(1), len(task.attempts)) == (
        ("small", "medium", "large"),
        "standard",
        1,
    )


async def test_work_that_was_retried_is_paid_for_twice_and_work_that_was_kept_once():
    async def backend(call):
        return Reply("done" if call.task == "kept" else "VERDICT: FLAG", cost_usd=1)

    tasks = [Task("kept"), Task("retried")]
    orchestrator = Orchestrator(backend, {"dynamic_routing": ROUTING}, journal="j.db")
    run = await orchestrator.run(tasks)
    await orchestrator.resume(tasks, retry_failed=True)
    with Journal("j.db") as journal:
        ledger = ledger_of(journal, run.run)
    assert sorted((task.task, len(task.attempts)) for task in ledger.tasks) == [
        ("kept", 1),
        ("retried", 3),
        ("retried", 3),
    ]
