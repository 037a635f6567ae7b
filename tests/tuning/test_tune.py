import numpy as np
import pytest

from orchestrator.core.errors import InputError
from orchestrator.results.intervals import ratio, share
from orchestrator.tuning.replay import CheckErrors, replay
from orchestrator.tuning.tune import tune
from tests.support.outcomes import made_up, spelled_out


def test_a_cheap_first_rung_is_found_and_a_useless_model_left_out():
    tuning = tune(spelled_out(20, useless=("00000", 1), small=("11100", 1), large=("11110", 10)))
    assert (tuning.ladder, tuning.best_single.ladder) == (("small", "large"), ("large",))
    assert (tuning.held_out.gap.value, tuning.held_out.agreement) == (0, 1)
    assert tuning.held_out.cost_ratio.low < 0.5 < tuning.held_out.cost_ratio.high
    assert [(point.ladder, point.cost_usd) for point in tuning.frontier] == [(("small",), 100), (tuning.ladder, 500)]


def test_equal_results_on_a_few_tasks_do_not_rule_out_a_loss():
    few, many = (tune(spelled_out(repeats, a=("1100", 1), b=("0011", 1), top=("1111", 10))) for repeats in (5, 250))
    assert (few.ladder, many.ladder) == (("a", "b"), ("a", "b"))
    assert (few.held_out.gap.low, many.held_out.gap.low) == pytest.approx((-16.1, -0.4), abs=0.05)


def test_a_choice_that_cannot_lose_is_not_said_to():
    with_best = tune(spelled_out(4, small=("11100", 1), large=("11110", 10)))
    alone = tune(spelled_out(4, medium=("11000", 6), large=("11110", 10)))
    assert [(one.ladder, one.held_out.gap.low) for one in (with_best, alone)] == [
        (("small", "large"), 0),
        (("large",), 0),
    ]


def test_the_single_model_stands_when_no_ladder_is_cheaper():
    assert tune(spelled_out(20, medium=("11000", 6), large=("11110", 10))).ladder == ("large",)


def test_a_wider_tolerance_buys_a_cheaper_choice():
    table = spelled_out(100, small=("1111111000", 1), large=("1111111100", 10))
    assert [tune(table, points).ladder for points in (0, 15)] == [("small", "large"), ("small",)]


def test_a_check_that_accepts_wrong_work_ends_the_ladder_s_advantage():
    table = spelled_out(40, small=("11100", 1), large=("11110", 10))
    assert tune(table, errors=CheckErrors(false_accept=0.5)).ladder == ("large",)


def test_a_ladder_that_scrapes_over_the_bar_loses_to_a_safe_one_that_costs_little_more():
    tuning = tune(
        spelled_out(4, a=("1111110000", 1), b=("0000001100", 20), c=("0000001111", 22), top=("0011111111", 90))
    )
    assert (tuning.passed_over.ladder, tuning.ladder) == (("a", "b"), ("a", "c"))


def test_ladders_that_only_got_lucky_are_mostly_refused():
    # Any three of the twelve cheap models pass about 69% of the tasks, against the dear one's 80%.
    abilities, prices = [-0.75] * 12 + [1.39], [0.01] * 12 + [1]
    fresh = made_up(5000, abilities, prices, seed=99, spread=0)
    tunings = [tune(made_up(80, abilities, prices, seed, spread=0)) for seed in range(20)]
    fooled = sum(replay(fresh, tuning.ladder).pass_rate < 0.75 for tuning in tunings)
    plain = sum(replay(fresh, (tuning.passed_over or tuning).ladder).pass_rate < 0.75 for tuning in tunings)
    assert fooled <= plain / 2


def test_held_out_intervals_cover_what_fresh_tasks_give():
    abilities, prices = [-1, 0, 0.3, 0.6, 1.5, 1.7], [0.01, 0.03, 0.05, 0.3, 1, 1.2]
    fresh = made_up(20_000, abilities, prices, seed=99)
    tunings = [tune(made_up(150, abilities, prices, seed)) for seed in range(20)]
    rates = [(tuning.held_out.pass_rate, replay(fresh, tuning.ladder).pass_rate) for tuning in tunings]
    assert sum(estimate.low <= true <= estimate.high for estimate, true in rates) >= 17


def test_free_models_have_no_cost_ratio():
    tuning = tune(spelled_out(5, a=("1100", 0), b=("1110", 0)))
    assert (tuning.ladder, tuning.held_out.cost_ratio) == (("b",), None)


def test_one_model_is_its_own_recommendation():
    assert tune(spelled_out(5, a=("10", 1))).ladder == ("a",)


@pytest.mark.parametrize(
    ("digits", "message"), [("101", "too few tasks: the table has 3"), ("0" * 10, "no model passed")]
)
def test_a_table_that_cannot_decide_is_refused(digits, message):
    with pytest.raises(InputError, match=message):
        tune(spelled_out(a=(digits, 1), b=(digits, 2)))


def test_intervals_match_their_closed_forms():
    ten = share(np.ones(10))
    assert (ten.low, ten.high) == pytest.approx((10 / (10 + 1.96**2), 1))
    exact = ratio(np.array([1.0, 2, 3]), np.array([2.0, 4, 6]))
    assert (exact.low, exact.value, exact.high) == (0.5, 0.5, 0.5)
