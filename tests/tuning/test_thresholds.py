from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.tuning.outcomes import read_outcomes
from orchestrator.tuning.replay import CheckErrors, replay
from orchestrator.tuning.thresholds import ThresholdLadders
from orchestrator.tuning.tune import tune
from tests.support.outcomes import made_up, spelled_out
from tests.support.sizes import slow


def with_confidence(tasks, seed, signal):
    """`signal` is how many standard deviations surer a right answer is. A third of the confidences are exactly 1."""
    table = made_up(tasks, [0.5, 1.2, 2.5], [0.05, 0.3, 1], seed)
    noise = np.random.default_rng([seed, 1]).normal(size=table.passed.shape)
    return replace(table, confidence=np.clip(0.6 + (noise + signal * (table.passed - 0.7)) / 3, 0, 1))


def test_the_search_s_totals_are_what_each_ladder_does_task_by_task():
    table, random = with_confidence(40, 0, 2), np.random.default_rng(0)
    table.confidence[random.random((40, 3)) < 0.2] = np.nan
    table = replace(table, accepted=(random.random((40, 3)) < 0.8).astype(float))
    ladders = ThresholdLadders(table)
    for number, totals in enumerate(ladders.totals(table).T):
        chosen, right, cost = ladders.score(table, number), 0, 0
        for task in range(40):
            for model in chosen.ladder:
                at, least = table.models.index(model), chosen.confidence.get(model)
                cost += table.cost[task, at]
                if table.accepted[task, at] and (least is None or table.confidence[task, at] >= least):
                    right += table.passed[task, at]
                    break
        assert (*totals, 40 * chosen.pass_rate, chosen.cost_usd) == pytest.approx((right, cost) * 2)


@pytest.mark.parametrize(("signal", "most_cost"), [(3, 0.5), (0, 1.001)])
@slow
def test_fresh_tasks_get_what_was_predicted_and_useless_confidences_are_not_trusted(signal, most_cost):
    fresh = with_confidence(20_000, 99, signal)
    top = replay(fresh, ["m02"])
    tunings = [tune(with_confidence(400, seed, signal)) for seed in range(20)]
    real = [replay(fresh, one.ladder, confidence=one.confidence) for one in tunings]
    rates = [(one.held_out.pass_rate, true.pass_rate) for one, true in zip(tunings, real, strict=True)]
    assert sum(rate.low <= true <= rate.high for rate, true in rates) >= 17
    assert np.mean([one.pass_rate for one in real]) > top.pass_rate - 0.01
    assert np.mean([one.cost_usd for one in real]) < most_cost * top.cost_usd


@pytest.mark.parametrize(("sure", "unsure", "least"), [(1, 0.9999999, 1), (0.9312, 0.9287, 0.93), (0.5, np.nan, 0.5)])
def test_a_threshold_is_the_shortest_number_that_parts_the_replies(sure, unsure, least):
    table = spelled_out(100, small=("1110", 1), large=("1111", 10))
    tuning = tune(replace(table, confidence=np.where(table.passed, sure, unsure)))
    assert (tuning.ladder, tuning.confidence, tuning.pass_rate) == (("small", "large"), {"small": least}, 1)


def test_a_model_that_is_always_sure_gets_no_threshold():
    table = spelled_out(100, small=("1110", 1), large=("1111", 10))
    assert tune(replace(table, confidence=np.ones((400, 2)))).ladder == ("large",)


def test_a_threshold_is_not_put_on_a_model_that_is_also_a_later_rung():
    table = spelled_out(100, **{"m low": ("1110", 1), "m high": ("1111", 10)})
    assert tune(replace(table, confidence=table.passed)).ladder == ("m high",)


def table_with(cell):
    Path("t.csv").write_text(f"Task;Model;Passed;Cost (USD);Confidence\n1;a;1;1;{cell}\n1;b;1;1;0\n")
    return read_outcomes("t.csv")


@pytest.mark.parametrize(
    ("cell", "value"), [("0,93", 0.93), ("93%", 0.93), ("9.3E-1", 0.93), ("", np.nan), ("N/A", np.nan)]
)
def test_confidences_are_read_as_spreadsheets_save_them(cell, value):
    np.testing.assert_equal(table_with(cell).confidence[0, 0], value)


@pytest.mark.parametrize("cell", ["93", "-0.1", "high", "inf"])
def test_anything_else_is_refused_with_its_line(cell):
    with pytest.raises(InputError, match=r"t\.csv:2: 'confidence'"):
        table_with(cell)


def test_rates_of_error_replace_confidences_but_not_recorded_verdicts():
    table, errors = with_confidence(50, 0, 2), CheckErrors(0.1)
    assert tune(table, errors=errors) == tune(replace(table, confidence=None), errors=errors)
    with pytest.raises(InputError, match="leave out --false-accept"):
        tune(replace(table, accepted=table.passed), errors=errors)
