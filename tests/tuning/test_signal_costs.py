"""`report` and `tune` on runs that climb by `agree` or `match_top`, against what the top model really costs."""

import random
from collections import Counter

import anyio
import pytest

from orchestrator import Orchestrator, Reply, Task
from orchestrator.project.root import Project
from tests.support.labelled import MODELS, answer
from tests.support.spending import as_json, orchestrate


def run(agent, count, **fields):
    task = Task("sort", prompt="{{ item }}", for_each=range(count), **{"ladder": list(MODELS), **fields})
    return anyio.run(Orchestrator(agent, cwd=".", journal=Project.find().journal_path, logger=False).run, task)


def price(model, number):
    """Hard items, which the top model gets, cost three times as much as easy ones."""
    return MODELS[model][1] * (1 + 2 * random.Random(number).random())


async def sure(call):
    text, confidence = answer(call.model, int(call.prompt))
    return Reply(text, confidence=confidence, cost_usd=price(call.model, int(call.prompt)))


def test_a_match_top_batch_is_one_line_whose_top_cost_comes_from_its_sample():
    result = run(sure, 1500, match_top=0.9)
    summary, report = result.matches["sort"], as_json("report")
    [line] = report["always_top"]["ladders"]
    assert (line["rule"], line["ladder"], line["tasks"], line["verdict"]) == ("match_top", [*MODELS], 1500, "saving")
    assert (line["cost_usd"], line["top_cost_usd"]) == pytest.approx((result.cost_usd, summary.top_cost_usd))
    # The sample is drawn anew each time, so a 95% interval is given room to miss.
    truly_saved = sum(price("large", number) for number in range(1500)) - result.cost_usd
    assert abs(line["saved_usd"] - truly_saved) < 3 * (line["saved_high_usd"] - line["saved_usd"])

    climbed = sum(len(task.attempts) > 1 for task in result.tasks.values())
    assert report["escalation_rate"] == pytest.approx((climbed - summary.sampled) / (1500 - summary.sampled))
    lower = sum(len(task.attempts) - 1 for task in result.tasks.values())
    assert report["rejected"]["calls"] == lower - report["by_outcome"]["sample"]["calls"] < lower - summary.sampled
    assert "too few tasks" in orchestrate("tune").stderr


def test_a_batch_that_went_to_the_top_lost_exactly_its_sample_and_gets_no_advice():
    async def poor(call):
        return Reply(f"{call.model} {call.prompt}", confidence=0.5, cost_usd=price(call.model, int(call.prompt)))

    run(poor, 400, match_top=0.9)
    report = as_json("report")
    [line] = report["always_top"]["ladders"]
    assert line["saved_low_usd"] == line["saved_high_usd"] == pytest.approx(-report["by_outcome"]["sample"]["cost_usd"])
    assert (line["change"], report["escalation_rate"], report["rejected"]["calls"]) == (None, 0, 0)


def wavering(every, prices):
    calls = Counter()

    async def agent(call):
        calls[call.task] += 1
        wavers = call.model == "small" and int(call.prompt) % every == 0
        return Reply(f"answer {calls[call.task] * wavers}", cost_usd=prices[call.model])

    return agent


def test_repeats_are_spend_and_the_top_model_alone_would_not_make_them():
    result = run(wavering(4, {"small": 4, "large": 10}), 40, ladder=["small", "large"], checks=[{"agree": 3}])
    report = as_json("report")
    [line] = report["always_top"]["ladders"]
    assert (line["cost_usd"], line["top_cost_usd"], line["verdict"]) == (result.cost_usd, 400, "loss")
    assert line["change"].endswith("at large, and take out the `agree` check")
    assert (report["by_outcome"]["success"]["calls"], report["escalation_rate"]) == (40, 0.25)
    assert report["by_outcome"]["repeat"]["calls"] == report["calls"] - 50


def test_a_higher_start_is_priced_with_its_own_repeats():
    fields = {"checks": [{"agree": 3}], "agent": wavering(2, {"small": 5, "large": 10}), "count": 40}
    run(ladder=["small", "large"], **fields)
    [advice] = as_json("tune")["agents"]
    assert advice["verdict"] == "keep"
    assert advice["starts"][1]["cost_usd"] == pytest.approx(run(ladder=["large"], **fields).cost_usd / 40)
