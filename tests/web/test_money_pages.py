"""Sums that add up, and advice about money that works when it is followed."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator import Reply, Task
from orchestrator.core.errors import CallError
from tests.support.browser import Dashboard
from tests.support.dashboard_pages import finish, open_run, stat
from tests.support.labelled import MODELS, QUEUES, answer
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.programs import REPOSITORY, orchestrate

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


def test_failures_among_many_items_are_found_by_item_and_reason_and_sorted_by_cost(page, dashboard):
    def backend(call):
        number = int(call.prompt)
        if number % 75 == 7:
            cause = "KeyError: 'customer'" if number % 2 else "TimeoutError: the ledger is slow"
            frames = '  File "agent.py", line 9, in main\n    answer(row)\n' * 20
            raise CallError(f"agent exited with 1: Traceback (most recent call last):\n{frames}{cause}")
        return Reply("done", cost_usd=3 if number == 1234 else 0.001)

    name = "sort-the-tickets-of-the-last-quarter-into-queues"
    items = [{"id": f"T-{n}", "number": n, "password": "hunter2", "text": "<b>Refund</b> me"} for n in range(3000)]
    finish([Task(name, prompt="{{ item.number }}", for_each=items)], backend)
    open_run(page, dashboard)
    footer, rows, find = page.locator(".timeline footer"), page.locator("a.line"), page.get_by_label("Find a task")

    page.get_by_label("Show", exact=True).select_option("trouble")
    expect(footer).to_contain_text("40 tasks")
    expect(rows.first.locator(".item")).to_have_text("T-7 · 7 · <b>Refund</b> me")
    expect(rows.first.locator("small")).to_have_text("failed · KeyError: 'customer'")
    assert rows.first.locator("b").evaluate("name => name.scrollWidth <= name.clientWidth")
    find.fill("ledger slow")
    expect(footer).to_contain_text("20 tasks")
    find.fill("t-2932")
    expect(rows).to_contain_text([f"{name}[2932]"])
    page.get_by_role("link", name="Timeline").click()
    page.get_by_label("Sort").select_option("cost")
    expect(rows.first).to_contain_text("T-1234")


def test_a_point_of_the_frontier_can_be_applied(page):
    with Dashboard("--table", REPOSITORY / "examples/outcomes/made-up.csv") as dashboard:
        page.goto(f"{dashboard.url}#/frontier")
        expect(page.get_by_text("assume a perfect check")).to_be_visible()
        row = page.locator("tbody tr").nth(1)
        row.get_by_role("button", name="Apply").click()
        expect(page.locator(".toast")).to_contain_text("Wrote")
        routing = json.loads(Path(".planning/config.json").read_text())["dynamic_routing"]
        chips = row.locator(".chip").all_inner_texts()
        assert list(routing["tier_models"].values()) == chips


def test_a_table_with_confidences_shows_its_thresholds_and_applies_them_to_its_workflow(page):
    Path("flow.yaml").write_text("tasks:\n  label:\n    prompt: Label it.\n    ladder: [small, medium, large]\n")
    with Path("table.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["task", "model", "passed", "cost_usd", "accepted", "confidence", "workflow"])
        for number in range(200):
            for model, (_, cost) in MODELS.items():
                text, sure = answer(model, number)
                table.writerow([f"label[{number}]", model, text == QUEUES[number % 4], cost, True, sure, "flow.yaml"])

    with Dashboard("--table", "table.csv") as dashboard:
        page.goto(f"{dashboard.url}#/frontier")
        row = page.locator("tbody tr", has_text="≥").first
        least = re.search(r"≥ ([\d.]+)", row.inner_text())[1]
        expect(page.get_by_text("perfect check")).to_have_count(0)
        row.get_by_role("button", name="Apply").click()
        expect(page.locator(".toast")).to_contain_text("Wrote")
    assert re.search(rf"confidence: .*{least}", Path("flow.yaml").read_text())


def test_a_rung_that_does_not_pay_is_named_with_its_edit(page, dashboard):
    def backend(call):
        right = call.model == "large" or (call.model == "small" and int(call.prompt) % 4)
        return Reply("done" if right else "VERDICT: FLAG", cost_usd=MODELS[call.model][1])

    finish([Task("each", prompt="{{ item }}", for_each=range(300), ladder=list(MODELS))], backend)
    page.goto(f"{dashboard.url}#/frontier")
    expect(page.locator(".card header")).to_contain_text(re.compile(r"Drop medium.*leaves \[small, large\]"))
