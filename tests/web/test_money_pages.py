"""Sums that add up, and advice about money that works when it is followed."""

import json
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator import Reply, Task
from tests.support.dashboard_pages import finish, open_run, stat
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.programs import orchestrate

PAID = {"type": "command", "argv": ["sh", "-c", """cat >/dev/null; echo '{"text": "done", "cost_usd": 0.25}'"""]}
PAID["reply"] = "json"
EACH = {"prompt": "bounded lower {{ item }}", "for_each": [1, 2, 3]}


def write_workflow(tasks, backend=PAID):
    Path("flow.yaml").write_text(json.dumps({"backend": backend, "tasks": tasks}))


def amounts(cells):
    return [float(text.removeprefix("$")) for text in cells.all_inner_texts()]


def test_after_a_fresh_start_the_rows_add_up_to_the_total(page, dashboard):
    write_workflow({"good": {"prompt": "Go."}, "each": {**EACH, "checks": [{"matches": "never"}]}})
    orchestrate("run", "flow.yaml")
    printed = json.loads(orchestrate("resume", "--retry-failed", "--json").stdout)

    open_run(page, dashboard)
    expect(stat(page, "Spent")).to_contain_text("$1.75")
    assert amounts(page.locator(":is(a.line, .replaced) .cost")) == [0.25, 0.25, 0.25, 0.25, 0.75]
    for run in (printed, json.loads(orchestrate("show", "--json").stdout)):
        assert sum(task["cost_usd"] for task in run["tasks"].values()) + run["replaced_cost_usd"] == run["cost_usd"]
    assert "$0.7500 was for earlier work" in orchestrate("show").stdout


def test_after_exploring_and_judging_spend_adds_up_and_has_the_lines_of_report(page, dashboard):
    write_workflow({"each": {**EACH, "ladder": ["haiku", "sonnet"], "checks": [{"matches": "done"}]}})
    assert orchestrate("run", "flow.yaml", "--explore", 3).returncode == 0
    finish([Task("alone", prompt="Go.", model="opus")], lambda call: Reply("done", cost_usd=2))
    with MockDecisions() as service:
        service.write_settings("[prices.haiku]\nper_call = 0.25\n[prices.sonnet]\nper_call = 1\n")
        assert orchestrate("run", "flow.yaml", env={KEY_VARIABLE: KEY}).returncode == 0
    report = json.loads(orchestrate("report", "--json").stdout)
    top = report["always_top"]

    page.goto(f"{dashboard.url}#/spend")
    expect(stat(page, "On exploring")).to_contain_text("in 6 trials")
    expect(page.get_by_text("It made 3 decisions")).to_be_visible()
    *rows, total = amounts(page.locator("td[data-label=Spent]"))
    assert (rows, total) == ([0.75, 2, 0.003, 1.5], 4.25)
    parts = [top["other_usd"], top["judging_usd"], report["exploring"]["cost_usd"]]
    assert sum(one["cost_usd"] for one in top["ladders"]) + sum(parts) == pytest.approx(report["cost_usd"])


def test_the_command_that_a_spent_budget_advises_goes_on(page, dashboard):
    write_workflow({"each": EACH})
    paused = orchestrate("run", "flow.yaml", "--budget", 0.5, "--concurrency", 1)
    open_run(page, dashboard)
    command = page.locator(".note.is-paused code").inner_text()
    assert f"Go on with: {command}\n" in paused.stdout
    assert orchestrate(*shlex.split(command)[1:]).returncode == 0


def test_a_task_that_ran_out_of_its_own_budget_is_named(page, dashboard):
    task = {"prompt": "Go.", "budget_usd": 0.25, "ladder": ["a", "b"], "checks": [{"matches": "never"}]}
    write_workflow({"dear": task})
    orchestrate("run", "flow.yaml")
    open_run(page, dashboard)
    expect(page.locator(".note.is-paused")).to_contain_text("First raise the budget_usd of each task")


def test_a_price_that_is_set_later_counts_for_the_calls_that_had_none(page, dashboard):
    finish([Task("each", prompt="{{ item }}", for_each=range(3), ladder=["own-small", "own-large"])])
    page.goto(f"{dashboard.url}#/spend")
    expect(page.get_by_text("Set the price of each model")).to_be_visible()

    Path("orchestrator.toml").write_text("[prices.own-small]\nper_call = 0.5\n[prices.own-large]\nper_call = 2\n")
    expect(stat(page, "Against the top model")).to_contain_text("$4.50 saved")
    expect(page.get_by_text("comes from today's prices")).to_be_visible()
    assert json.loads(orchestrate("report", "--json").stdout)["cost_usd"] == 1.5
    open_run(page, dashboard)
    expect(stat(page, "Spent")).to_contain_text("$1.50 with the prices set since")


def test_a_run_that_paused_for_want_of_a_price_goes_on_once_it_is_set(page, dashboard):
    unpriced = {**PAID, "argv": ["sh", "-c", """cat >/dev/null; echo '{"text": "done"}'"""]}
    write_workflow({"each": {**EACH, "model": "own"}}, unpriced)
    orchestrate("run", "flow.yaml", "--budget", 5)
    open_run(page, dashboard)
    note = page.locator(".note.is-paused")
    expect(note).to_contain_text("First set that price")

    Path("orchestrator.toml").write_text("[prices.own]\nper_call = 0.5\n")
    assert orchestrate(*shlex.split(note.locator("code").last.inner_text())[1:]).returncode == 0
    expect(stat(page, "Spent")).to_contain_text("$1.50 with the prices set since")
