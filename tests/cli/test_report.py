from pathlib import Path

import pytest

from tests.support.spending import as_json, configure, orchestrate, spend


def costs(totals):
    return {name: total["cost_usd"] for name, total in totals.items()}


def test_spend_is_split_by_agent_model_and_outcome():
    spend("0013", checks=[{"agent": "gsd-verifier", "model": "judge"}])
    report = as_json("report")
    assert costs(report["by_model"]) == {"medium": 6, "large": 5, "small": 4, "judge": 1.5}
    assert costs(report["by_agent"]) == {"default": 15, "gsd-verifier": 1.5}
    assert costs(report["by_outcome"]) == {"soft": 10, "success": 5, "check": 1.5}
    assert (report["cost_usd"], report["rejected"]["cost_usd"], report["escalation_rate"]) == (16.5, 10, 0.5)
    assert report["tasks"] == {"succeeded": 3, "exhausted": 1}
    assert (report["always_top"]["top_cost_usd"], report["always_top"]["saved_usd"]) == (21.5, 5)


def test_the_top_model_is_not_priced_by_the_long_hard_tasks_that_it_saw():
    spend("0002", sizes=[1, 1, 1, 10])
    assert as_json("report")["always_top"]["top_cost_usd"] == 5 + 5 + 5 + 50
    assert "$65.00 (an estimate)" in orchestrate("report").stdout


def test_a_loss_is_shown_as_a_loss_with_the_change_that_ends_it():
    spend("1122", prices=(3, 3, 5))
    shown = orchestrate("report").stdout
    assert "loss of $14.00" in shown
    assert "set `tier: heavy` on tasks t0, t1, t2, t3" in shown
    spend("1112", prices=(3, 3, 5), tier="standard")
    latest = as_json("show")["run"]
    assert as_json("report", latest)["always_top"]["saved_usd"] == 3
    assert as_json("report")["runs"] == 2


def test_a_task_s_own_ladder_is_mended_in_the_ladder():
    spend("22", ladder=["small", "large"])
    assert "begin the `ladder` of tasks t0, t1 at large" in orchestrate("report").stdout


def test_a_top_model_that_never_ran_is_estimated_only_from_its_price():
    spend("00")
    assert (as_json("report")["always_top"], as_json("report")["unestimated"]) == (None, 2)
    Path("orchestrator.toml").write_text("[prices.large]\nper_call = 7\n")
    assert as_json("report")["always_top"] is None
    # The back end reported half the listed price for the model that did run.
    Path("orchestrator.toml").write_text("[prices.large]\nper_call = 7\n[prices.small]\nper_call = 2\n")
    assert as_json("report")["always_top"]["top_cost_usd"] == 7


def test_an_unknown_cost_is_never_zero():
    spend("01", prices=None)
    report = as_json("report")
    assert (report["cost_usd"], report["rejected"]["cost_usd"], report["always_top"]) == (None, None, None)
    assert "$0" not in orchestrate("report").stdout


def test_with_escalation_off_no_saving_is_claimed():
    configure(escalate_on_failure=False)
    spend("02")
    assert "No task had a ladder to climb" in orchestrate("report").stdout


@pytest.mark.parametrize(("arguments", "code", "message"), [((), 0, "nothing to report"), (("nope",), 2, "no runs")])
def test_a_project_with_no_runs_says_so(arguments, code, message):
    result = orchestrate("report", *arguments)
    assert (result.exit_code, message in result.output) == (code, True)
