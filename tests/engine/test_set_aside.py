"""The money of a run that keeps its budget on other machines."""

from orchestrator.core.budget import Spend
from orchestrator.engine.resources import Resources


def test_a_run_that_goes_on_unseen_is_charged_its_whole_share_until_it_is_resumed():
    resources, spend = Resources(None, budget_usd=10), Spend()
    with resources.set_aside("lost", 4, spend, lambda: True):
        spend.known_usd = resources.spend.known_usd = 1
    resources.ended("lost", spend, 0, True)
    assert (resources.spend.charged_usd, resources.gate.budget.left_usd) == (4, 6)

    resources.resume("lost", Spend(known_usd=2))
    assert (resources.spend.charged_usd, resources.gate.budget.left_usd) == (2, 8)
