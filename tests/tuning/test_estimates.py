import re

import anyio
import pytest

from orchestrator import Orchestrator, Reply, Task, Usage
from orchestrator.project.prices import Prices
from tests.support.sizes import slow
from tests.support.spending import as_json, orchestrate, spend
from tests.support.workloads import Workload, tally

CHEAP, TOP = "claude-haiku-4-5", "claude-sonnet-4-5"


@slow
async def test_the_interval_covers_what_the_top_model_alone_really_costs_and_the_word_is_right():
    workloads = [workload for workload in map(Workload, range(5000, 5120)) if workload.count < 200]
    made, covered, right, wrong = tally([await workload.judge() for workload in workloads])
    assert covered >= 0.93 * made
    assert right >= 0.45 * made > 30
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


def both_ways(failing, usage, prompt="{{ item }}", tokens=True):
    """What `report` says of 60 items on a ladder, and what the ladder truly saved."""

    async def backend(call):
        hard, top = int(re.search(r"\d+", call.prompt)[0]) < failing, call.model == TOP
        used, text = usage(top, hard, bool(call.feedback)), "wrong" if hard and not top else "right"
        return Reply(text, usage=used) if tokens else Reply(text, cost_usd=Prices({}).cost(call.model, used))

    def cost(journal, **route):
        task = Task("t", for_each=range(60), prompt=prompt, checks=[{"matches": "right"}], **route)
        return anyio.run(Orchestrator(backend, {}, journal=journal).run, [task]).cost_usd

    truth = cost(None, model=TOP) - cost(".orchestrator/journal.db", ladder=[CHEAP, TOP])
    return as_json("report")["always_top"], truth


@pytest.mark.parametrize("tokens", [True, False])
@pytest.mark.parametrize(
    "usage",
    [
        pytest.param(lambda top, hard, told: Usage(100, (4000 if hard else 50) if top else 400), id="long when hard"),
        pytest.param(lambda top, hard, told: Usage(100, (1500 if told else 90) if top else 300), id="long when told"),
    ],
)
def test_long_replies_to_escalated_tasks_do_not_make_a_loss_a_saving(usage, tokens):
    top, truth = both_ways(15, usage, tokens=tokens)
    assert top["saved_low_usd"] <= truth < 0


def test_short_replies_to_escalated_tasks_do_not_make_a_saving_a_loss():
    top, truth = both_ways(15, lambda top, hard, told: Usage(100, (40 if told else 900) if top else 300))
    assert 0 < truth <= top["saved_high_usd"]


@pytest.mark.parametrize("prompt", ["{{ item }}", "rule " * 4000 + "{{ item }}"], ids=["system", "prompt"])
def test_a_cache_that_only_first_attempts_would_read_is_allowed_for(prompt):
    top, truth = both_ways(6, lambda top, hard, told: Usage(5000, 20, 4900 * (top and not told)), prompt)
    assert top["saved_low_usd"] <= truth < 0


def test_a_cache_that_only_the_cheap_model_has_is_allowed_for():
    top, truth = both_ways(6, lambda top, hard, told: Usage(5000, 20, 4900 * (not top)))
    assert 0 < truth <= top["saved_high_usd"] + 1e-8


@pytest.mark.parametrize(
    ("usage", "prompt", "tokens"),
    [
        (Usage(200, 300), "{{ item }}", True),
        (Usage(200, 300), "{{ item }} " + "word " * 160, False),
        (Usage(20, 2000), "{{ item }}", True),
        (Usage(3000, 10), "{{ item }} " + "word " * 2400, True),
    ],
    ids=["short", "no tokens", "long replies", "long prompts that differ from the start"],
)
def test_a_plain_saving_is_called_one(usage, prompt, tokens):
    top, _ = both_ways(12, lambda *_: usage, prompt, tokens)
    assert top["verdict"] == "saving"
