import json
from pathlib import Path

import pytest

from tests.support.outcomes import spelled_out, write_table
from tests.support.spending import as_json, configure, orchestrate, spend

CONFIG = Path(".planning/config.json")


@pytest.fixture
def table(tmp_path):
    return write_table(
        tmp_path / "t.csv", spelled_out(20, small=("11100", 1), medium=("11100", 9), large=("11110", 10))
    )


def test_the_recommendation_is_shown_and_nothing_is_written(table):
    assert as_json("tune", table)["ladder"] == ["small", "large"]
    assert "Recommended: small → large" in orchestrate("tune", table).stdout
    assert not CONFIG.exists()


def test_a_task_climbs_the_applied_ladder(table):
    CONFIG.parent.mkdir()
    CONFIG.write_text(json.dumps({"mode": "yolo", "dynamic_routing": {"enabled": False, "max_escalations": 2}}))
    assert 'light_ladder          (unset) → ["small","large"]' in orchestrate("tune", table, "--apply").stdout
    assert spend("03") == {0: ["small"], 1: ["small", "large"]}
    assert json.loads(CONFIG.read_text())["mode"] == "yolo"
    assert as_json("tune", table, "--apply")["applied"] == []


def test_a_single_model_is_applied_with_no_escalation(table):
    assert "large alone" in orchestrate("tune", table, "--false-accept", 1, "--apply").stdout
    assert spend("3") == {0: ["large"]}


def test_applying_leaves_the_kill_switch_on_and_says_so(table):
    configure(escalate_on_failure=False)
    assert "kill-switch" in orchestrate("tune", table, "--apply").stderr
    assert spend("2") == {0: ["small"]}


@pytest.mark.parametrize("tolerance", ["-1", "101", "nan"])
def test_an_impossible_tolerance_is_refused(table, tolerance):
    result = orchestrate("tune", table, "--tolerance", tolerance)
    assert (result.exit_code, "from 0 to 100" in result.stderr) == (2, True)


def test_an_agent_that_mostly_fails_its_first_tier_is_started_higher():
    spend("1111111112" * 2)
    Path("orchestrator.toml").write_text("# Mine.\n")
    assert "default: start at standard, not light, and save $1.00" in orchestrate("tune", "--apply").stdout
    assert spend("0") == {0: ["medium"]}
    assert Path("orchestrator.toml").read_text().startswith("# Mine.\n")


def test_a_strong_model_is_not_blamed_for_the_hard_tasks_that_it_was_given():
    # As seen, large passes half its tasks at $50 each, against small's $2.80 on average.
    spend("0000000023" * 2, sizes=([1] * 8 + [10] * 2) * 2)
    [advice] = as_json("tune")["agents"]
    large = advice["starts"][2]
    assert (large["seen"], large["passed"], large["pass_rate"], large["cost_usd"]) == (4, 2, 0.9, pytest.approx(14))


def test_an_agent_that_mostly_passes_is_left_alone():
    spend("0000000002" * 2)
    assert "keep starting at light" in orchestrate("tune", "--apply").stdout
    assert not Path("orchestrator.toml").exists()


def test_thin_evidence_changes_nothing_and_points_to_explore():
    spend("222")
    shown = orchestrate("tune", "--apply").stdout
    assert "too thin" in shown
    assert "--explore" in shown
    assert not Path("orchestrator.toml").exists()


def test_a_start_that_the_task_chose_is_changed_in_the_workflow():
    spend("2" * 10, tier="standard")
    assert "In the workflow, set `tier: heavy` on tasks t0" in orchestrate("tune", "--apply").stdout
    assert not Path("orchestrator.toml").exists()


def test_an_empty_journal_points_to_explore():
    result = orchestrate("tune")
    assert (result.exit_code, "--explore" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("fields", "edit"),
    [
        ({}, "write `ladder: [small, large]` on tasks t0"),
        ({"ladder": ["small", "medium", "large"]}, "take medium out of the `ladder` of tasks t0"),
    ],
)
def test_a_middle_rung_that_passes_too_little_for_its_price_is_dropped(fields, edit):
    needs, prices = "0000001222" * 10, (1, 10, 20)
    before = spend(needs, prices, **fields)
    shown = orchestrate("tune").stdout
    assert (edit in shown, "at most 10% of the tasks" in shown) == (True, True)
    drop = as_json("tune")["agents"][0]["drop"]
    after = spend(needs, prices, ladder=drop["ladder"])
    price = dict(zip(("small", "medium", "large"), prices, strict=True))
    costs = [sum(price[model] for models in called.values() for model in models) for called in (before, after)]
    saving = drop["saving_usd"]
    assert (drop["model"], drop["passed"], drop["seen"]) == ("medium", 10, 40)
    assert 0 < saving["low"] < saving["value"] == pytest.approx((costs[0] - costs[1]) / 100)


@pytest.mark.parametrize("needs", ["0000001112" * 10, "0000000011222" * 3, "0" * 40 + "2" * 5])
def test_a_middle_rung_stays_when_it_pays_or_the_evidence_is_thin(needs):
    spend(needs, (1, 10, 20))
    assert as_json("tune")["agents"][0]["drop"] is None
