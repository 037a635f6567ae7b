import anyio
import pytest

from orchestrator import Orchestrator, Reply, Task, Usage
from tests.support.spending import as_json, orchestrate, spend
from tests.support.workloads import Workload, tally

CHEAP, TOP = "claude-haiku-4-5", "claude-sonnet-4-5"


async def test_the_interval_covers_what_the_top_model_alone_really_costs_and_the_word_is_right():
    workloads = [workload for workload in map(Workload, range(5000, 5120)) if workload.count < 200]
    made, covered, right, wrong = tally([await workload.judge() for workload in workloads])
    assert covered >= 0.93 * made
    assert right >= 0.6 * made > 40
    assert wrong == 0


def triage(failing, reply):
    """Run 50 items on a ladder, with a journal, and return what the top model alone really costs."""

    async def backend(call):
        wrong = call.model == CHEAP and int(call.prompt.split()[-1]) < failing
        return reply("wrong" if wrong else "right", Usage(len(call.message) // 4, 6), call)

    def check(text):
        return text == "right" or "That is no queue. " * 50

    def run(journal, **route):
        task = Task("t", for_each=range(50), prompt="Name the queue. " * 6 + "{{ item }}", checks=[check], **route)
        return anyio.run(Orchestrator(backend, {}, journal=journal).run, [task])

    run(".orchestrator/journal.db", ladder=[CHEAP, TOP])
    return run(None, model=TOP).cost_usd


def billed(rate):
    def reply(text, usage, call):
        listed = (usage.input_tokens + 5 * usage.output_tokens) * (1e-6 if call.model == CHEAP else 3e-6)
        return Reply(text, usage=usage, cost_usd=rate and rate * listed)

    return reply


@pytest.mark.parametrize("rate", [None, 0.1, 10])
@pytest.mark.parametrize(("failing", "verdict"), [(0, "saving"), (2, "saving"), (20, "loss"), (50, "loss")])
def test_the_top_model_is_priced_with_no_feedback_and_at_the_rate_that_was_billed(rate, failing, verdict):
    truth = triage(failing, billed(rate))
    top = as_json("report")["always_top"]
    assert (top["top_cost_usd"], top["verdict"]) == (pytest.approx(truth), verdict)
    assert f"is a {verdict} of" in orchestrate("report").stdout


def test_a_balance_within_its_interval_of_zero_is_neither_a_saving_nor_a_loss():
    spend("0002", prices=(2, 2, 5), sizes=[1, 2, 1, 1])
    top, shown = as_json("report")["always_top"], orchestrate("report").stdout
    assert top["saved_low_usd"] < 0 < top["saved_usd"] < top["saved_high_usd"]
    assert "is too close to call (95% interval: $" in shown
    assert "saving" not in shown
    assert "loss" not in shown


def test_escalations_of_unknown_cost_cannot_leave_a_loss_looking_like_a_saving():
    def reply(text, usage, call):
        return text if text == "wrong" else Reply(text, usage=usage)

    triage(45, reply)
    report = as_json("report")
    assert (report["unestimated"], report["always_top"]["verdict"]) == (45, "unclear")
