import json
import random
import re
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator.results.words import dollars
from tests.support.browser import Dashboard
from tests.support.programs import REPOSITORY, orchestrate
from tests.support.showcase import CONFIG

TABLE = REPOSITORY / "examples" / "outcomes" / "made-up.csv"


@pytest.fixture(scope="module")
def shown(showcase):
    with Dashboard("--table", TABLE, cwd=showcase[0]) as dashboard:
        yield dashboard


@pytest.fixture
def visit(page, shown, showcase):
    runs = {"fix": showcase[1]["fix-double-refund"], "triage": showcase[1]["triage-tickets"]}
    page.goto(shown.url)
    return lambda path: page.goto(f"{shown.origin}/#/{path.format(**runs)}")


@pytest.mark.parametrize(("width", "scheme"), [(360, "light"), (900, "dark"), (1280, "dark")])
def test_every_page_draws_and_fits_the_width(page, visit, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    pages = {
        "runs": "triage-tickets",
        "runs/{fix}": "of the $3.00 budget",
        "runs/{fix}/graph": "map-code",
        "runs/{fix}/spend": "Always the top model",
        "runs/{fix}/timeline?task=plan": "gsd-plan-checker on haiku",
        "runs/{triage}/graph": "240 items",
        "runs/nothing": "There is no run 'nothing'",
        "spend": "On rejected work",
        "frontier": "Best single model",
        "routing": "gsd-planner",
        "auto": "No decisions yet",
        "auto/settings": "The depth question",
    }
    for path, text in pages.items():
        visit(path)
        expect(page.get_by_text(text).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_an_attempt_shows_its_prompt_findings_diff_rule_and_cost(page, visit):
    visit("runs/{fix}/timeline?task=fix-refunds")
    rejected, accepted = page.locator(".attempt:not(.delivery)").first, page.locator(".attempt").last
    expect(rejected).to_contain_text(re.compile(r"soft failure.*dynamic_routing.*\$0\.\d+", re.DOTALL))
    expect(rejected.locator("details[open] pre")).to_contain_text("assert 2400 == 1200")
    expect(accepted.locator(".diff.added", has_text="idempotency_key")).to_be_visible()
    accepted.get_by_text("Prompt").click()
    expect(accepted.get_by_text("Carry out the plan.")).to_be_visible()


def test_the_figures_are_those_of_report_and_tune(page, visit, showcase):
    top = json.loads(orchestrate("report", "--json", cwd=showcase[0]).stdout)["always_top"]
    visit("spend")
    expect(page.locator(".stat", has_text="top model")).to_contain_text(f"about ${top['top_cost_usd']:.2f}")
    expect(page.locator(".stat", has_text="top model")).to_contain_text(dollars(abs(top["saved_high_usd"])))
    tuning = json.loads(orchestrate("tune", TABLE, "--json").stdout)
    visit("frontier")
    expect(page.locator("tr", has_text="recommended").locator(".chip")).to_have_text(tuning["ladder"])
    expect(page.locator("#table .point:not(.aside)")).to_have_count(len(tuning["frontier"]))
    expect(page.locator(".card", has_text="Estimated from").first).to_contain_text("Ends passing")


def test_a_long_timeline_holds_few_lines_and_the_keyboard_reaches_them_all(page, visit):
    visit("runs/{triage}")
    page.locator("a.line").first.focus()
    assert page.locator("a.line").count() < 40
    assert page.locator("a.line b span").evaluate_all("names => names.every(one => one.scrollWidth <= one.clientWidth)")
    for index in range(45):
        expect(page.get_by_text(f"classify[{index}]", exact=True)).to_be_attached()
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Task classify[44]")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("a.line:focus-visible")).to_contain_text("classify[44]")
    page.keyboard.press("End")
    expect(page.locator("a.line").last).to_contain_text("publish")


def test_a_batch_in_the_graph_leads_to_its_items_which_can_be_filtered(page, visit):
    visit("runs/{triage}/graph")
    page.locator(".node.many").click()
    expect(page.locator(".timeline footer")).to_contain_text("240 tasks")
    page.get_by_label("Show", exact=True).select_option("failed")
    expect(page.locator("a.line")).to_contain_text(["400: the request was refused"])
    page.get_by_label("Find a task").fill("zebra")
    expect(page.get_by_text("No task fits")).to_be_visible()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline footer")).to_contain_text("243 tasks")
    for control in ("Find a task, item or reason", "Show"):
        expect(page.get_by_label(control, exact=True)).to_have_value("")


def test_the_layout_puts_each_task_after_its_needs_and_overlaps_none(page, visit):
    luck = random.Random(0)
    for size in (1, 2, 9, 60, 300):
        nodes = [{"name": n, "needs": luck.sample(range(n), min(n, luck.randrange(4)))} for n in range(size)]
        spots = page.evaluate(
            """async (nodes) => (await import("/static/layout.js")).layout(nodes).spots
                .map(({node, layer, at}) => [node.name, layer, at])""",
            luck.sample(nodes, size),
        )
        layers = {name: layer for name, layer, _ in spots}
        assert len(spots) == size
        assert all(layers[need] < layers[node["name"]] for node in nodes for need in node["needs"])
        assert all(one[1] != other[1] or abs(one[2] - other[2]) > 0.999 for one, other in combinations(spots, 2))


def test_a_saved_page_has_the_same_views_and_needs_no_server(page, showcase):
    folder, runs = showcase
    Path("run.html").write_text(orchestrate("show", runs["triage-tickets"], "--html", cwd=folder).stdout)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := Path("run.html").resolve().as_uri())
    expect(page.get_by_text("publish waits for you")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Approve|Stop"))).to_have_count(0)
    page.get_by_text("classify[2]", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("Escalated from haiku to sonnet")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("task="))
    page.get_by_label("Find a task").fill("classify[230]")
    page.get_by_text("classify[230]", exact=True).click()
    expect(page.locator(".panel .item")).to_have_text("Item230")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("task="))
    for tab, text in ("Graph", "240 items"), ("Spend", "Always the top model"):
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_text(text)).to_be_visible()
    assert [url for url in asked if not url.startswith("data:")] == [address]


def test_routing_follows_the_config_and_names_a_fault_in_it(page, dashboard):
    page.goto(f"{dashboard.url}#/routing")
    ladder = page.locator("tr", has_text="gsd-codebase-mapper").locator(".chip")
    expect(ladder).to_have_text(["haiku"])
    expect(page.get_by_text("dynamic routing is off")).to_be_visible()
    Path(".planning").mkdir()
    Path(".planning/config.json").write_text(json.dumps(CONFIG))
    expect(ladder).to_have_text(["haiku", "sonnet", "opus"])
    Path(".planning/config.json").write_text("{,")
    expect(page.get_by_text("not valid JSON at line 1").first).to_be_visible()
    expect(page.get_by_role("switch")).to_be_disabled()
    expect(ladder).to_have_count(0)


def test_an_empty_project_says_what_to_do_and_gains_no_file(page, dashboard):
    for path, text in ("runs", "No runs yet"), ("spend", "Nothing spent yet"), ("frontier", "Nothing to learn"):
        page.goto(f"{dashboard.url}#/{path}")
        expect(page.get_by_text(text)).to_be_visible()
    assert list(Path().iterdir()) == []


def test_the_token_leaves_the_address_bar_and_outlasts_a_reload(page, dashboard):
    page.goto(dashboard.origin)
    expect(page.get_by_text("This page needs its token")).to_be_visible()
    referers = []
    page.on("request", lambda request: referers.append(request.headers.get("referer", "")))
    page.goto(dashboard.url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert page.url == f"{dashboard.origin}/"
    page.reload()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert dashboard.token not in "".join(referers)
    assert page.context.cookies() == []


def test_ctrl_c_ends_it_with_a_page_open_and_the_page_says_so(page, dashboard):
    page.goto(dashboard.url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    dashboard.interrupt()
    assert dashboard.process.returncode == 130
    assert dashboard.token not in dashboard.log and "Traceback" not in dashboard.log
    expect(page.get_by_text("The dashboard has stopped")).to_be_visible()


def test_the_theme_can_be_switched_and_is_remembered(page, dashboard):
    page.goto(dashboard.url)
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_back_leaves_a_run_however_many_panels_were_opened_and_closed(page, visit):
    page.get_by_role("link", name="fix-double-refund").click()
    for task in ("plan", "review"):
        page.get_by_text(task, exact=True).click()
        page.get_by_role("button", name="Close").click()
        expect(page).not_to_have_url(re.compile("task="))
    page.go_back()
    expect(page.locator("h1")).to_have_text("Runs")

    visit("runs/{fix}/timeline?task=plan")
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("h1")).to_contain_text("fix-double-refund")


def test_money_is_written_as_the_terminal_writes_it(page, visit):
    luck = random.Random(0)
    amounts = [None, 0, 0.03125, 1.005, 1.125, 0.99995, *(round(10 ** luck.uniform(-7, 4), n % 9) for n in range(500))]
    script = 'async (amounts) => amounts.map((await import("/static/format.js")).dollars)'
    assert page.evaluate(script, amounts) == list(map(dollars, amounts))


def test_a_saved_page_can_be_of_one_task_and_have_no_prompts(page, showcase):
    folder, runs = showcase

    def saved(*flags):
        return orchestrate("show", runs["fix-double-refund"], "--html", *flags, cwd=folder)

    one, brief = saved("--task", "fix-refunds").stdout, saved("--task", "fix-refunds", "--brief").stdout
    assert "Carry out the plan." in one and "map-code" not in one
    assert [text for text in ("Carry out the plan.", "idempotency_key", "The webhook calls") if text in brief] == []
    assert "has no task 'fix'" in saved("--task", "fix").stderr

    Path("run.html").write_text(brief)
    page.goto(Path("run.html").resolve().as_uri())
    expect(page.locator("a.line")).to_have_count(1)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Timeline"])
    page.locator("a.line").click()
    expect(page.get_by_role("dialog")).to_contain_text("Escalated from sonnet to opus")
    page.keyboard.press("Escape")
    expect(page.get_by_text("Prompts, replies and diffs are left out")).to_be_visible()


def test_every_point_of_the_frontier_is_named(page, visit):
    visit("frontier")
    points = page.locator("#table .point")
    expect(points.first).to_be_visible()
    expect(points.locator(".label")).to_have_count(points.count())
