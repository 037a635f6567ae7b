import pytest

from orchestrator.core.budget import Budget, Quote, Spend
from orchestrator.results.resuming import resuming
from orchestrator.results.values import Run


def paused_by(cap, spend, quote):
    denial = Budget(cap, spend).offer(quote, None, 1)
    return resuming(Run("r", "w", "paused", {}, spend, {}, denial.reason))


@pytest.mark.parametrize(
    ("cap", "spent", "following"), [(0, 0, 0.3), (0.5, 0.5, 0.25), (1, 0.2, 40), (2e-5, 2e-5, 1e-6), (25e3, 25e3, 3)]
)
def test_the_budget_that_is_advised_has_room_for_the_next_call(cap, spent, following):
    spend, quote = Spend(spent), Quote("m", following)
    advised = float(paused_by(cap, spend, quote).command.rpartition(" --budget ")[2])
    assert Budget(advised, spend).offer(quote, None, 1) == following
    assert advised < 2.3 * max(cap, spent + following)


def test_a_model_with_no_price_needs_a_price_and_no_larger_budget():
    spend = Spend()
    budget = Budget(1, spend)
    spend.blind["m"] = 5
    reason = budget.offer(Quote("m"), None, 1).reason
    first, command, _ = resuming(Run("r", "w", "paused", {}, spend, {}, reason))
    assert (first, command) == (["First set that price, or it will pause again."], "orchestrate resume r")
