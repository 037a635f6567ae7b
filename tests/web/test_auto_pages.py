import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator.auto.ratings import read_ratings
from orchestrator.journal.store import Journal
from tests.support.browser import Dashboard
from tests.support.mock_api import HttpError, Raw
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.programs import orchestrate

WORKFLOW = """
backend: {type: command, argv: [echo, done]}
tasks:
  rename: {prompt: bounded lower}
"""


@pytest.fixture
def service():
    with MockDecisions() as service:
        service.write_settings()
        yield service


@pytest.fixture
def dashboard(service):
    with Dashboard(env={KEY_VARIABLE: KEY}) as dashboard:
        yield dashboard


def judged_run():
    Path("workflow.yaml").write_text(WORKFLOW)
    done = orchestrate("run", "workflow.yaml", env={KEY_VARIABLE: KEY})
    assert done.returncode == 0, done.stderr


def grades():
    with Journal(".orchestrator/journal.db") as journal:
        return [rating.grade for rating in read_ratings(journal)]


def written():
    return tomllib.loads(Path("orchestrator.toml").read_text())["auto"]


def test_a_decision_shows_its_figures_and_its_rating_can_be_changed_and_withdrawn(page, dashboard):
    judged_run()
    page.goto(f"{dashboard.url}#/auto")
    card = page.locator(".decision")
    expect(card.locator(".badge")).to_have_text("applied")
    expect(card.locator("h4")).to_have_text(["capabilitycertainty 60%", "depthcertainty 55%"])
    expect(card.locator(".chosen")).to_have_text(["bounded70%", "lower70%"])

    for label, grade in ("Too low", "too-low"), ("Right", "right"):
        card.get_by_role("button", name=label).click()
        expect(card.get_by_role("button", pressed=True)).to_have_text(label)
        assert grades() == [grade]
    card.get_by_role("button", name="Withdraw").click()
    expect(card.get_by_role("button", pressed=True)).to_have_count(0)
    assert grades() == []


def test_a_zero_share_is_kept_and_a_missing_one_is_marked(page, dashboard, service):
    depth = {"choice": "lower", "probabilities": {"lower": 1, "baseline": 0}}
    service.handler = lambda _: Raw({"answers": {"capability": {"choice": "bounded"}, "depth": depth}})
    judged_run()
    page.goto(f"{dashboard.url}#/auto")
    expect(page.locator(".shares").last.locator("li")).to_have_text(["lower100%", "baseline0%", "highernot provided"])
    expect(page.locator(".decision h4").last).to_contain_text("certainty not provided")


def test_a_decision_that_failed_gives_its_reason_and_cannot_be_rated(page, dashboard, service):
    service.handler = lambda _: HttpError(402)
    judged_run()
    page.goto(f"{dashboard.url}#/auto")
    expect(page.locator(".decision")).to_contain_text("out of credit")
    expect(page.locator(".decision .badge")).to_have_text("not routed")
    expect(page.locator(".decision button")).to_have_count(0)


def test_the_connection_test_asks_the_service_and_no_key_reaches_the_page(page, dashboard, service):
    page.goto(f"{dashboard.url}#/auto/settings")
    expect(page.locator("tr", has_text=KEY_VARIABLE)).to_contain_text("present")
    expect(page.locator("tr", has_text="OPENROUTER_API_KEY")).to_contain_text("not set")
    page.get_by_role("button", name="Test the connection").click()
    expect(page.get_by_text("Connected: judge-1 answered")).to_be_visible()
    assert ["pear, apple, fig" in state for state in service.states] == [True]

    service.handler = lambda _: HttpError(401, f"{KEY} is not a key")
    page.get_by_role("button", name="Test the connection").click()
    expect(page.locator(".note.is-failed")).to_contain_text("401")
    assert KEY not in page.content()


def test_the_mode_and_the_settings_are_written_and_a_bad_value_is_refused(page, dashboard):
    page.goto(f"{dashboard.url}#/auto/settings")
    page.get_by_role("button", name="MANUAL").click()
    expect(page.get_by_role("button", pressed=True)).to_have_text("MANUAL")

    page.get_by_label("Preset").select_option("effort-as-verification")
    expect(page.get_by_text("The Execution line", exact=True)).to_be_visible()
    page.get_by_label("Effort cap").select_option("high")
    page.get_by_label("Time-out").fill("999")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".toast .is-failed")).to_contain_text("timeout")
    assert "preset" not in written()

    page.get_by_label("Time-out").fill("2.5")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".toast")).to_contain_text("Saved")
    assert written().items() >= {"mode": "manual", "effort_cap": "high", "timeout": 2.5, "model": "judge-1"}.items()


def test_a_main_model_in_no_family_locks_the_mode_and_says_why(page, dashboard):
    page.goto(f"{dashboard.url}#/auto/settings")
    page.get_by_label("Main model").fill("llama-4")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("main > .note")).to_contain_text("locked to MANUAL")
    page.get_by_role("button", name="AUTO").click()
    expect(page.locator(".toast .is-failed")).to_contain_text("Nothing was written")
    assert written()["mode"] == "manual"


def test_save_accepts_the_endpoint_that_it_shows_and_the_mode_switch_does_not(page, dashboard, service):
    service.write_settings(endpoint="https://judge.invalid/decide", mode="manual")
    page.goto(f"{dashboard.url}#/auto/settings")
    caution = page.get_by_text("until you accept it")
    page.get_by_role("button", name="AUTO", exact=True).click()
    expect(page.get_by_text("The mode is AUTO.")).to_be_visible()
    expect(page.get_by_text("Saving accepts https://judge.invalid/decide")).to_be_visible()
    assert "until you accept it" in orchestrate("auto", "status").stderr

    page.get_by_role("button", name="Save").click()
    expect(caution).to_have_count(0)
    assert orchestrate("auto", "status").stderr == ""
