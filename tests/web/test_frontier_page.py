import csv
import json
import re
from pathlib import Path

from playwright.sync_api import expect

from orchestrator import Reply, Task
from tests.support.browser import Dashboard
from tests.support.dashboard_pages import finish
from tests.support.labelled import MODELS, QUEUES, answer
from tests.support.programs import REPOSITORY, orchestrate
from tests.support.showcase import CONFIG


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


def test_an_agents_better_start_can_be_applied(page, dashboard):
    def backend(call):
        return Reply("VERDICT: FLAG" if call.model == "haiku" else "done", cost_usd=0.01 + 0.01 * call.attempt)

    Path(".planning").mkdir()
    Path(".planning/config.json").write_text(json.dumps(CONFIG))
    finish([Task("each", prompt="{{ item }}", for_each=range(100))], backend)
    page.goto(f"{dashboard.url}#/frontier")
    page.get_by_role("button", name="Apply standard to default").click()
    expect(page.locator(".toast")).to_contain_text("Wrote")
    assert json.loads(orchestrate("resolve", "default", "--json").stdout)["model"] == "sonnet"
