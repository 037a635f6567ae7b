import json
import re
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


def test_the_typed_service_is_tested_and_its_result_goes_when_the_form_changes(page, dashboard, service):
    page.goto(f"{dashboard.url}#/auto/settings")
    with MockDecisions() as other:
        page.get_by_label("Endpoint").fill(f"{other.url}/decide")
        page.get_by_role("button", name="Test the connection").click()
        expect(page.get_by_text("Connected:")).to_contain_text("not saved yet")
        assert (len(other.requests), service.requests) == (1, [])
    page.get_by_label("Endpoint").fill(f"{service.url}/elsewhere")
    expect(page.get_by_text("Connected:")).to_have_count(0)


def test_auto_is_turned_on_only_for_a_service_that_was_chosen_and_saved(page, dashboard, service):
    Path("orchestrator.toml").unlink()
    page.goto(f"{dashboard.url}#/auto")
    auto, toast = page.get_by_role("button", name="AUTO", exact=True), page.locator(".toast")
    auto.click()
    expect(toast).to_contain_text("Choose the service")
    page.get_by_label(re.compile("^Service")).select_option("custom")
    page.get_by_label("Endpoint").fill(f"{service.url}/decide")
    page.get_by_label("Decision model").fill("judge-1")
    auto.click()
    expect(toast).to_contain_text("Save the settings first")
    assert not Path("orchestrator.toml").exists()

    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Not saved yet")).to_have_count(0)
    auto.click()
    expect(toast).to_contain_text("The mode is AUTO")
    assert written() == service.settings()


def test_a_look_at_another_service_and_a_save_leave_the_rest_of_the_file_as_it_was(page, dashboard, service):
    service.write_settings("# What we pay\n[prices.own]\nper_call = 1\n")
    settings = Path("orchestrator.toml")
    settings.write_bytes(before := b"\xef\xbb\xbf" + settings.read_bytes().replace(b"\n", b"\r\n"))
    page.goto(f"{dashboard.url}#/auto/settings")
    for name, endpoints in ("typesafe", 0), ("custom", 1):
        page.get_by_label(re.compile("^Service")).select_option(name)
        expect(page.get_by_label("Endpoint")).to_have_count(endpoints)
    expect(page.get_by_label("Endpoint")).to_have_value(f"{service.url}/decide")

    page.get_by_label("Effort cap").select_option("high")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".toast")).to_contain_text("Saved")
    assert settings.read_bytes() == before.replace(b'"judge-1"\r\n', b'"judge-1"\r\neffort_cap = "high"\r\n')


def test_routing_and_resolve_say_that_auto_is_on_or_that_its_settings_are_broken(page, dashboard, service):
    page.goto(f"{dashboard.url}#/routing")
    expect(page.locator("main > .note").first).to_contain_text("AUTO is on")
    expect(page.locator("tr", has_text="gsd-executor")).to_contain_text("AUTO starts it on one of claude-")
    assert orchestrate("resolve", "gsd-executor").stdout.startswith("AUTO is on")
    assert json.loads(orchestrate("resolve", "gsd-executor", "--json").stdout)["auto_models"]

    service.write_settings(preset="nonsense")
    expect(page.get_by_text("there is no preset 'nonsense'")).to_be_visible()
    expect(page.locator("tr")).to_have_count(0)
    assert "there is no preset 'nonsense'" in orchestrate("resolve", "gsd-executor").stderr
