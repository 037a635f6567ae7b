import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.tuning.replay import CheckErrors, replay, score
from orchestrator.tuning.search import Ladders, frontier
from tests.support.outcomes import made_up, spelled_out

TABLE = spelled_out(small=("1100", 1), large=("1010", 10))
errors = st.builds(CheckErrors, st.floats(0, 1), st.floats(0, 1))


def test_a_ladder_pays_for_every_attempt_and_stops_at_the_first_pass():
    result = replay(TABLE, ["small", "large"])
    assert (result.pass_rate, result.cost_usd, result.dearer) == (0.75, 24, False)
    assert [(use.reached, use.cost_usd, use.alone.cost_usd) for use in result.rungs] == [(1, 4, 4), (0.5, 20, 40)]


def test_a_ladder_that_costs_more_than_its_last_rung_is_marked():
    assert replay(spelled_out(a=("1000", 5), b=("1110", 10)), ["a", "b"]).dearer


def test_a_faulty_check_gives_the_closed_form():
    result = replay(TABLE, ["small", "large"], CheckErrors(false_accept=0.2, false_reject=0.1))
    assert result.pass_rate == pytest.approx((1 + 0.9 + 0.8 + 0) / 4)
    assert result.cost_usd == pytest.approx(4 + 10 * (0.1 + 0.1 + 0.8 + 0.8))
    assert result.wrong_accepted == pytest.approx((0 + 0.1 * 0.2 + 0.2 + (0.2 + 0.8 * 0.2)) / 4)


@given(errors)
def test_one_model_does_the_same_whatever_the_check_says(errors):
    result = replay(TABLE, ["large"], errors)
    assert (result.pass_rate, result.cost_usd) == (0.5, 40)


@pytest.mark.parametrize("chance", [-0.1, 10, float("nan")])
def test_an_impossible_probability_is_refused(chance):
    with pytest.raises(InputError, match=r"--false-reject .* between 0 and 1"):
        CheckErrors(false_reject=chance)


def test_a_second_try_of_one_model_cannot_be_replayed():
    with pytest.raises(InputError, match="repeats 'small'"):
        replay(TABLE, ["small", "small"])


@given(errors, st.integers(1, 4), st.integers(0, 99))
def test_the_search_scores_every_ladder_as_replay_does(errors, models, seed):
    table = made_up(12, range(models), range(1, models + 1), seed)
    ladders = Ladders(models, errors)
    totals = ladders.totals(table)
    scores = [score(table, ladders.rungs(number), errors) for number in range(totals.shape[1])]
    assert len({one.ladder for one in scores}) == len(scores) == [1, 4, 15, 40][models - 1]
    assert totals[0] / 12 == pytest.approx([one.pass_rate for one in scores])
    assert totals[1] == pytest.approx([one.cost_usd for one in scores])
    kept = totals[:, frontier(totals)].T
    assert all(any(p >= passes - 1e-8 and c <= cost + 1e-8 for p, c in kept) for passes, cost in totals.T)
