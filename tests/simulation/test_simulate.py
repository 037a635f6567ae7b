"""Simulated figures against what can be worked out by hand."""

import math
from statistics import NormalDist

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Check, InputError, Task
from orchestrator.core.events import Options
from orchestrator.core.tasks import Agent
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.project.catalog import load_catalog
from orchestrator.simulation.scenario import Checker, Model, Outage, Scenario
from orchestrator.simulation.simulate import simulate
from orchestrator.simulation.variants import Variant, baselines
from tests.support.sizes import scaled

RATES, SECONDS, COSTS = (0.5, 0.7, 0.9), (10, 20, 40), (1, 3, 10)
TESTED, JUDGED = [Check(command="pytest")], [Check(agent="gsd-plan-checker")]
RUNS, ITEMS = 200, 20


def models(rates=RATES):
    return dict(zip(("light", "standard", "heavy"), map(Model, rates, SECONDS, COSTS), strict=True))


def batch(checks=TESTED, **more):
    return [Task("rows", for_each=range(ITEMS), checks=checks, **more)]


def compare(tasks, configs, *, rates=RATES, runs=RUNS, seed=0, options=None, workflow=None, **scenario):
    world = Scenario(models(rates), **scenario)
    options = Options(**{"escalate": True, **(options or {})})
    return simulate(Workflow(tasks, **(workflow or {})), world, configs, options, ".", runs=runs, seed=seed)


def result(tasks, **how):
    return compare(tasks, [Variant("it")], **how).configs[0]


def share(expected, count=RUNS * ITEMS):
    """Within four standard errors."""
    return pytest.approx(expected, abs=4 * math.sqrt(expected * (1 - expected) / count) + 1e-9)


def cascade(rates, false_accept=0.0, false_reject=0.0):
    """The chances of right and of wrong work being accepted, and the mean and the variance of a task's cost."""
    reach, right, wrong, paid, ends = 1.0, 0.0, 0.0, 0, []
    for rate, cost in zip(rates, COSTS, strict=True):
        good, bad, paid = reach * rate * (1 - false_reject), reach * (1 - rate) * false_accept, paid + cost
        right, wrong, reach = right + good, wrong + bad, reach - good - bad
        ends.append((good + bad, paid))
    ends.append((reach, paid))
    mean = sum(chance * cost for chance, cost in ends)
    return right, wrong, mean, sum(chance * (cost - mean) ** 2 for chance, cost in ends)


@pytest.mark.parametrize(
    ("errors", "checks"), [((0, 0), TESTED), ((0.2, 0.05), TESTED), ((0.2, 0.05), TESTED * 2 + JUDGED)]
)
def test_independent_failures_give_the_closed_form_of_a_cascade(errors, checks):
    found = result(batch(checks), checker=Checker(*errors, size=0))
    right, wrong, cost, variance = cascade(RATES, *errors)
    assert found.right_rate == share(right)
    assert found.wrong_accepted == share(wrong)
    assert found.success_rate == share((right + wrong) ** ITEMS, RUNS)
    assert found.cost_usd.mean == pytest.approx(ITEMS * cost, abs=4 * math.sqrt(ITEMS * variance / RUNS))


def test_fully_correlated_failures_leave_a_ladder_no_better_than_its_top_task_for_task():
    ladder, top = compare(batch(), [Variant("it"), Variant("top", ladder=["opus"])], correlation=1).configs
    assert ladder.right_rate == top.right_rate == share(0.9)
    assert ladder.extra_right_rate.margin == 0
    assert ladder.attempts_per_task == pytest.approx(1 + 0.5 + 0.3, abs=0.06)


def test_partly_correlated_failures_follow_the_orthant_formula():
    # Three normals that share a correlation are all above their mean with this chance.
    found = result(batch(), rates=(0.5, 0.5, 0.5), correlation=0.6)
    assert 1 - found.right_rate == share(1 / 8 + 3 * math.asin(0.6) / (4 * math.pi))


def test_a_harder_task_passes_less_and_with_no_check_its_wrong_work_is_accepted():
    found = result(batch([]), difficulty={"rows": 1})
    assert found.wrong_accepted == share(NormalDist().cdf(1))
    assert (found.success_rate, found.attempts_per_task) == (1, 1)


def test_an_agent_that_admits_failure_climbs_with_no_check_unless_verdicts_are_off():
    assert result(batch([]), admits=1).right_rate == share(cascade(RATES)[0])
    assert result(batch([], verdict="off"), admits=1).right_rate == share(0.5)


def test_the_median_and_the_95th_percentile_are_those_of_the_ladders_ends():
    # 40% of runs end on the first rung, 42% on the second and 18% on the third.
    found = result([Task("a", checks=TESTED)], rates=(0.4, 0.7, 0.9), runs=1000, checker=Checker(latency=1))
    assert (found.cost_usd.median, found.cost_usd.p95) == (4, 14)
    assert (found.seconds.median, found.seconds.p95) == (32, 73)


def test_spread_keeps_the_mean_and_is_lognormal():
    found = result([Task("a")], runs=2000, spread=0.5)
    assert (found.cost_usd.mean, found.seconds.mean) == pytest.approx((1, 10), rel=0.05)
    assert found.seconds.p95 == pytest.approx(10 * math.exp(0.5 * 1.645 - 0.125), rel=0.1)


def test_the_real_scheduler_sets_the_duration():
    tasks = [*batch([]), Task("last", needs=["rows"])]
    assert result(tasks, runs=2, options={"concurrency": 4}).seconds.p95 == 5 * 10 + 10
    limited = {"backend": "one", "backends": {"one": BackendSpec("anthropic", concurrency=1)}}
    assert result(tasks, runs=2, workflow=limited).seconds.p95 == 21 * 10


def test_a_checker_agent_costs_money_and_climbs_when_it_cannot_tell():
    task, sure = [Task("a", checks=JUDGED)], {"rates": (1, 1, 1), "runs": 2}
    assert result(task, checker=Checker(size=0.5), **sure).cost_usd.mean == 1.5
    unsure = result(task, checker=Checker(inconclusive=1), **sure)
    assert (unsure.cost_usd.mean, unsure.attempts_per_task, unsure.success_rate) == (1 + 14, 1, 0)


def test_check_first_finds_nothing_done_yet():
    found = result([Task("a", checks=TESTED, check_first=True)], rates=(1, 1, 1), runs=2)
    assert (found.right_rate, found.cost_usd.mean) == (1, 1)


def test_crashes_and_hangs_fail_hard_and_are_paid_for():
    found = result(batch(timeout=500), rates=(1, 1, 1), crash_rate=0.1, hang_rate=0.2, options={"concurrency": ITEMS})
    assert found.right_rate == share(0.7)
    assert (found.attempts_per_task, found.cost_usd.mean, found.seconds.median) == (1, ITEMS, 500)


def test_a_storm_delays_a_run_and_changes_no_result_or_cost():
    calm, stormy = (result(batch(), runs=20, storms=storms) for storms in ([], [Outage(0, 100, retry_after=60)]))
    assert (stormy.right_rate, stormy.cost_usd) == (calm.right_rate, calm.cost_usd)
    assert stormy.seconds.mean >= calm.seconds.mean + 110


def test_an_outage_pauses_a_run_unless_another_provider_takes_over():
    fallback = Variant("fallback", {"dynamic_routing": {"provider_escalation": ["openai/gpt-6-luna"]}})
    how = {"rates": (1, 1, 1), "runs": 2, "workflow": {"backend": "opencode"}}
    stuck, moved = compare(
        [Task("a")], [Variant("it"), fallback], outages=[Outage(0, 999, ["anthropic"])], **how
    ).configs
    assert (stuck.paused_rate, stuck.cost_usd.mean, moved.success_rate) == (1, 0, 1)


@pytest.mark.parametrize(("at", "attempts"), [(0, 1), (5, 1), (15, 2), (35, 3), (9999, 3)])
def test_the_kill_switch_stops_the_climb_from_its_time_on(at, attempts):
    found = result([Task("a", checks=TESTED)], rates=(0, 0, 0), runs=2, kill_switch_at=at)
    assert (found.attempts_per_task, found.seconds.p95) == (attempts, sum(SECONDS[:attempts]))


def test_a_budget_pauses_a_run_at_its_cap():
    found = result(batch(), runs=20, spread=0.3, options={"budget_usd": 15})
    assert found.paused_rate == 1
    assert 0 < found.cost_usd.p95 <= 15


def test_the_baselines_make_one_attempt_each():
    cheapest, strongest = compare(batch(model="sonnet"), baselines(Scenario(models()), load_catalog())).configs
    assert (cheapest.cost_usd.p95, strongest.cost_usd.p95) == (ITEMS * 1, ITEMS * 10)
    assert (cheapest.right_rate, strongest.right_rate) == (share(0.5), share(0.9))


def test_a_ladder_replaces_pins_and_caps():
    config = {"model_overrides": {"default": "haiku"}, "dynamic_routing": {"enabled": False, "max_escalations": 0}}
    how = {"rates": (0, 0, 0), "runs": 2, "workflow": {"config": config}, "options": {"escalate": False}}
    found = compare([Task("a", checks=TESTED, model="haiku")], [Variant("it", ladder=["sonnet", "opus"])], **how)
    assert found.configs[0].cost_usd.mean == 13


@settings(max_examples=scaled(10))
@given(st.integers(), st.floats(0, 1))
def test_configs_that_route_alike_meet_the_same_luck(seed, correlation):
    configs = [Variant("tiers"), Variant("ladder", ladder=["haiku", "sonnet", "opus"])]
    tiers, ladder = compare(batch(), configs, runs=3, seed=seed, correlation=correlation, spread=0.5).configs
    assert (tiers.cost_usd, tiers.seconds, tiers.right_rate) == (ladder.cost_usd, ladder.seconds, ladder.right_rate)
    assert (tiers.extra_cost_usd.mean, tiers.extra_cost_usd.margin) == (0, 0)


def test_names_that_match_nothing_are_warned_of():
    found = compare(batch(), [Variant("it")], runs=1, difficulty={"row": 1}, outages=[Outage(0, 1, ["antropic"])])
    assert [warning.rpartition(" ")[2] for warning in found.warnings] == ["'anthropic'?", "'rows'?"]


def test_too_much_work_is_refused():
    with pytest.raises(InputError, match="Lower --runs"):
        result(batch(), runs=10**9)


def test_a_list_from_a_reply_has_the_scenarios_length_and_its_items_take_the_agents_in_turn():
    work = Task("work", needs=["plan"], for_each="{{ needs.plan | fromjson }}", agent="{{ item.who }}")
    tasks = [Task("plan"), work, Task("review", follows="work", when="{{ item.risky }}")]
    agents = {"agents": {"cheap": Agent("cheap", tier="light"), "dear": Agent("dear", tier="heavy")}}
    found = compare(tasks, [Variant("it")], rates=(1, 1, 1), runs=2, workflow=agents, items={"work": 4})
    assert (found.tasks, found.configs[0].cost_usd.mean) == (9, 1 + (1 + 10) * 2 + 4)
    assert found.warnings == ["the `when` of 'review' is taken to be true. A scenario's `branches` sets that."]


def test_branches_run_by_their_chances_and_exclude_each_other():
    def branch(name, tier):
        return Task(name, needs=["kind"], when=f"{{{{ needs.kind == '{name}' }}}}", tier=tier)

    tasks = [Task("kind"), branch("a", "light"), branch("b", "heavy"), Task("end", needs=["a", "b"])]
    found = result(tasks, rates=(1, 1, 1), runs=400, branches={"a": 0.75, "b": 0.25})
    assert (found.attempts_per_task, found.task_success_rate) == (1, 1)
    assert (found.cost_usd.median, found.cost_usd.p95) == (3, 12)
    assert found.cost_usd.mean == pytest.approx(2 + 0.75 + 2.5, abs=0.6)


def test_a_condition_on_a_known_item_is_worked_out_and_one_on_its_reply_is_drawn_for_each():
    work = Task("work", for_each=range(200), when="{{ item is even }}")
    tasks = [work, Task("review", follows="work", when="{{ needs.work == 'bad' }}")]
    cost = result(tasks, rates=(1, 1, 1), runs=5, branches={"review": 0.3}).cost_usd
    assert 115 < cost.median <= cost.p95 < 145


@pytest.mark.parametrize("fields", [{"checks": [], "match_top": 0.9}, {"checks": [Check(confidence=0.9)]}])
def test_it_says_that_signals_are_not_simulated(fields):
    assert "are not simulated" in compare(batch(**fields), [Variant("it")], runs=2).warnings[0]
