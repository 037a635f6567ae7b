"""Whatever the engine writes to a journal, every view of it works, and they agree with each other."""

import random
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from orchestrator import AccountError, Conversation, Orchestrator, Reply, Task, TransientError, Usage
from orchestrator.core.errors import CallError
from orchestrator.engine.retries import Retries
from orchestrator.journal.store import Journal
from orchestrator.mcp.results import run_result
from orchestrator.tuning.learning import ledger_of
from orchestrator.web.export import run_page
from orchestrator.web.queries import Queries
from orchestrator.web.wire import to_json
from tests.support.judging import JOURNAL, OPUS
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.repositories import repository
from tests.support.sizes import scaled, slow
from tests.support.spending import MODELS, as_json, configure, orchestrate

FAULTS = ("quota", "login", "busy", "cut-off", "crash", "stop", "abort", "kill-switch", "VERDICT: NEEDS_HUMAN")


class Unreliable:
    def __init__(self, seed):
        self.luck = random.Random(seed)
        self.faults = self.luck.sample(FAULTS, 3)
        self.orchestrator = None

    async def __call__(self, call):
        luck = self.luck
        await anyio.lowlevel.checkpoint()
        fault = luck.choice(self.faults) if luck.random() < 0.15 else None
        if fault in ("quota", "login"):
            raise AccountError("refused", fault)
        if fault == "busy":
            raise TransientError("busy", retry_after=0)
        if fault == "cut-off":
            raise TransientError("cut off", retry_after=0, spent=Reply("", cost_usd=luck.choice([None, 0.5])))
        if fault == "crash":
            raise RuntimeError("boom")
        if fault == "kill-switch":
            configure(escalate_on_failure=False)
        if fault in ("stop", "abort") and self.orchestrator:
            self.orchestrator.stop(now=fault == "abort")
            await anyio.lowlevel.checkpoint()
        if call.cwd != str(Path.cwd()) and call.role == "producer":
            Path(call.cwd, "shared.txt").write_text(str(luck.random()))
        text = fault if fault and fault.startswith("VERDICT") else luck.choice(["ok\nVERDICT: PASS", "VERDICT: FLAG"])
        usage = luck.choice([None, Usage(0, 0), Usage(len(call.message), 9), Usage(50, 5, 40, 10)])
        return Reply(text, cost_usd=luck.choice([None, 0, *[luck.random()] * 8]), usage=usage)


def random_tasks(pick, worktrees):
    kinds = [{}, {}, {"ladder": ["small", "large"]}, {"ladder": ["large", "small", "large"]}, {"model": "small"}]
    extras = [{}, {}, {"check_first": True}, {"approval": True}, {"checkpoints": ["Go on?"]}, {"budget_usd": 1}]
    checks = [[{"matches": "ok"}], [{"agent": "gsd-verifier"}]]
    if worktrees:
        return [Task(f"t{at}", prompt="edit", workspace="worktree") for at in range(3)]
    if pick([True, False, False, False]):
        rungs = enumerate(MODELS[: pick([2, 3])], 1)
        return [Task(f"t@{at}", prompt="try", model=model, trial=True, for_each=range(12)) for at, model in rungs]
    return [
        Task(
            f"t{at}", prompt="go", for_each=range(pick([0, 1, 14])), checks=pick(checks), **pick(kinds), **pick(extras)
        )
        for at in range(pick([1, 3]))
    ]


async def make_history(seed, worktrees=False):
    """Returns what Python was last given for each run."""
    backend, results = Unreliable(seed), {}
    pick = backend.luck.choice
    for _ in range(pick([1, 2])):
        tasks = random_tasks(pick, worktrees)
        for stretch in range(sessions := pick([1, 3])):
            configure(provider_escalation=pick([[], ["spare"], ["large"]]))
            prices = {model: {"per_call": 0.4} for model in (*MODELS, "spare", "haiku", "sonnet", "opus")}
            budgeted = pick([True, False]) or any(task.budget_usd for task in tasks)
            options = {"prices": prices, "budget_usd": pick([3, 99])} if budgeted else {}
            retries = Retries(tries=pick([1, 2]), first_wait=0)
            orchestrator = Orchestrator(backend, cwd=".", journal=JOURNAL, retries=retries, **options)
            backend.orchestrator = orchestrator
            resumed = (
                orchestrator.resume(tasks, retry_failed=pick([True, False])) if stretch else orchestrator.run(tasks)
            )
            run = await resumed
            results[run.run] = run
            for name, result in run.tasks.items():
                if result.question and stretch < sessions - 1:
                    orchestrator.approve(name, "yes")
    return results


def assert_views_agree(run, journal):
    """`show`, the dashboard, MCP, `report` and the records that `tune` learns from all agree with `run`."""
    shown, report, page = as_json("show", run.run), as_json("report", run.run), Queries(".").run(run.run)
    spend = (run.cost_usd, run.spend.known_usd, run.spend.unpriced_calls)
    for view in shown, report, page["head"], run_result(run, False, [], None, None, 0):
        assert (view["cost_usd"], view["known_cost_usd"], view["unpriced_calls"]) == pytest.approx(spend)
    for split in "by_agent", "by_model", "by_outcome":
        assert sum(one["unpriced_calls"] for one in report[split].values()) == run.spend.unpriced_calls
    assert shown["status"] == page["head"]["status"] == run.status

    rows = {row.name: row for row in page["rows"]}
    records = {record.task: record for record in ledger_of(journal, run.run).tasks}
    assert rows.keys() == shown["tasks"].keys() == run.tasks.keys()
    for name, result in run.tasks.items():
        task, row = shown["tasks"][name], rows[name]
        assert task["status"] == {"waiting": "paused", "stopped": "pending"}.get(row.state, row.state) == result.status
        assert task["cost_usd"] == result.cost_usd
        assert row.unpriced if result.cost_usd is None else row.known_cost_usd == pytest.approx(result.cost_usd)
        attempts = [(one.attempt, one.outcome) for one in result.attempts]
        assert [(one["attempt"], one["outcome"]) for one in task["attempts"]] == attempts
        assert [(bar.attempt, bar.outcome) for bar in row.steps[: len(attempts)]] == attempts
        if paid := [one for one in result.attempts if not one.checks_only]:
            assert records[name].status == result.status
            assert [(one.model, one.outcome, one.cost_usd, len(one.checks)) for one in records[name].attempts] == [
                (one.model, one.outcome or "unfinished", one.cost_usd, sum(check.by_checker for check in one.checks))
                for one in paid
            ]


def read_everything():
    report = as_json("report")
    with Journal(JOURNAL) as journal:
        runs = [journal.read(summary.run) for summary in journal.runs()]
        assert b"".join(run_page(journal, None))
        for run in runs:
            assert_views_agree(run, journal)
    for split in "by_agent", "by_model", "by_outcome":
        total = sum(one["known_cost_usd"] for one in report[split].values())
        assert total == pytest.approx(sum(run.spend.known_usd for run in runs))
    for one in [top, *top["ladders"]] if (top := report["always_top"]) else ():
        assert one["saved_low_usd"] <= one["saved_usd"] <= one["saved_high_usd"]
    assert orchestrate("report").exit_code == 0
    tuned = orchestrate("tune", "--apply")
    assert tuned.exit_code == 0 or "too few tasks" in tuned.stderr
    assert to_json([Queries(".").spend(), Queries(".").frontier()])


SEEDS = range(scaled(40))


@pytest.mark.parametrize("seed", SEEDS)
def test_runs_with_random_faults(seed):
    results = anyio.run(make_history, seed)
    with Journal(JOURNAL) as journal:
        for run in results.values():
            assert_views_agree(run, journal)
    read_everything()


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_a_journal_that_a_crash_cut_off_at_any_event(seed):
    anyio.run(make_history, seed)
    with Journal(JOURNAL) as journal:
        cut = "DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id DESC LIMIT ?)"
        events = len(list(journal.events(journal.find())))
        journal.database.execute(cut, (random.Random(seed).randrange(events),))
    read_everything()


@pytest.mark.parametrize("seed", SEEDS[:3])
@slow
def test_runs_whose_work_conflicts(seed):
    repository(Path.cwd(), {"shared.txt": ""})
    anyio.run(make_history, seed, True)
    read_everything()


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_a_judged_conversation_with_random_faults(seed, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with MockDecisions() as service:
        service.write_settings()
        chat = Conversation(Unreliable(seed), OPUS, journal=JOURNAL)
        for send in (chat.send, chat.delegate) * 6:
            with suppress(CallError):
                anyio.run(send, "bounded")
    read_everything()
