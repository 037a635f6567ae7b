"""A workflow that grows between the sessions of one run."""

from orchestrator import Orchestrator, Reply, Task
from orchestrator.core.errors import InputError
from orchestrator.core.workflows import Workflow
from orchestrator.journal.store import Journal


def growing(size, last=3):
    def after_session(run, options):
        return ["a note"], growing(size + 1, last) if run.status == "succeeded" and size < last else None

    return Workflow([Task(f"t{n}", prompt=str(n), model="m") for n in range(size)], after_session=after_session)


def orchestrator(calls, then=lambda: None):
    async def backend(call):
        calls.append(call.task)
        then()
        return Reply("done")

    return Orchestrator(backend, {}, journal="journal.db", logger=False, prices={"m": {"per_call": 1}})


async def test_each_stage_adds_its_tasks_to_the_same_run(tmp_path):
    calls = []
    run = await orchestrator(calls).run(growing(1), out="rows.jsonl")
    assert (run.status, [*run.tasks], run.cost_usd, run.notes) == ("succeeded", calls, 3, ["a note"])
    assert calls == ["t0", "t1", "t2"]
    assert len((tmp_path / "rows.jsonl").read_text().splitlines()) == 3


async def test_the_stages_share_a_budget():
    calls = []
    run = await orchestrator(calls).run(growing(1), budget_usd=2)
    assert (run.status, calls) == ("paused", ["t0", "t1"])


async def test_a_stop_during_a_stages_last_call_leaves_the_next_stage_to_do():
    calls = []
    own = orchestrator(calls, lambda: own.stop())
    run = await own.run(growing(1))
    assert (run.status, calls, run.tasks["t1"].status) == ("paused", ["t0"], "pending")


async def test_a_stage_that_cannot_be_prepared_pauses_the_run_with_the_reason():
    def after_session(run, options):
        raise InputError("the next plan is faulty.")

    run = await orchestrator([]).run(Workflow([Task("a", model="m")], after_session=after_session))
    assert (run.status, run.reason) == ("paused", "the next plan is faulty.")
    with Journal("journal.db") as journal:
        stored, [listed] = journal.read(run.run), journal.runs()
    assert (stored.status, stored.reason, listed.status) == ("paused", run.reason, "paused")
