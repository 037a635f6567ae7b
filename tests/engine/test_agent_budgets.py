"""What a budget is charged when a coding agent's call is cut short. Its share may be the whole budget."""

import anyio
import pytest

from orchestrator import Reply, Task
from orchestrator.core.calls import Progress
from orchestrator.core.errors import ShareSpentError
from tests.support.editor import Editor, orchestrator_in, writes
from tests.support.repositories import repository

TASK = Task("fix", prompt="Mend it", ladder=["small", "large"], checks=[{"files": ["done"]}], on_timeout="escalate")
# A usual request costs $0.034 at this price.
PRICES = {"small": {"input": 1, "output": 1}}


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"README": ""})


def spends(*totals, then):
    async def act(call):
        for total in totals:
            call.report(Progress(spent=Reply(cost_usd=total)))
        then()
        await anyio.sleep_forever()

    return act


@pytest.mark.parametrize(
    ("totals", "assumed"),
    [((0.1, 0.4, 0.5), 0.3), ((0.0,), 0.034), ((19.9,), 0.1), ((), 20)],
    ids=["its dearest request", "a usual one before the first", "never more than its share", "all if it reports none"],
)
async def test_a_stop_is_charged_one_more_request(repo, totals, assumed):
    editor = Editor(spends(*totals, then=lambda: handle.stop(now=True)))
    handle = orchestrator_in(repo, editor, budget_usd=20, prices=PRICES).start([TASK])
    spend = (await handle).spend

    assert (spend.known_usd, spend.assumed_usd) == pytest.approx((max(totals, default=0), assumed))
    assert spend.unpriced_calls == 1


async def test_a_timeout_keeps_the_known_cost_and_leaves_the_budget_to_the_next_rung(repo, monkeypatch):
    scopes = []

    def timeout(seconds):
        scopes.append(anyio.CancelScope())
        return scopes[-1]

    monkeypatch.setattr("orchestrator.engine.model_call.timeout", timeout)
    editor = Editor(spends(0.1, 0.4, 0.5, then=lambda: scopes[-1].cancel()), writes("done"))
    run = await orchestrator_in(repo, editor, budget_usd=20, prices=PRICES).run([TASK])

    attempts = [(attempt.outcome, attempt.cost_usd) for attempt in run.tasks["fix"].attempts]
    assert attempts == [("soft", 0.5), ("success", 0.01)]
    assert (run.cost_usd, run.spend.assumed_usd, run.spend.unpriced_calls) == (0.51, pytest.approx(0.3), 1)


async def test_a_little_more_budget_lets_a_long_call_go_on(repo):
    editor = Editor(writes("half", ShareSpentError("spent", spent=Reply(cost_usd=20))), writes("done"))
    assert (await orchestrator_in(repo, editor, budget_usd=20).run([TASK])).status == "paused"
    run = await orchestrator_in(repo, editor, budget_usd=22).resume([TASK])

    assert (run.status, [one.call.budget_usd for one in editor.tries]) == ("succeeded", [20, 2])
