from pathlib import Path

import pytest

from orchestrator import InputError
from orchestrator.project.catalog import load_catalog
from orchestrator.simulation.scenario import Model, Scenario, load_scenario

CLEAN = "models:\n  light: {pass_rate: 0.5, latency: 10, cost_usd: 0.1}\n"


def load(text):
    Path("s.yaml").write_bytes(text.encode())
    return load_scenario("s.yaml")


def test_a_file_saved_on_windows_reads_as_the_clean_one():
    assert load("\ufeff" + CLEAN.replace("\n", "\r\n")) == load(CLEAN) == Scenario({"light": Model(0.5, 10, 0.1)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "50"), r"s.yaml:2: models.light.pass_rate: expected a probability from 0 to 1"),
        (CLEAN.replace("0.5", "50%"), "such as 0.6 for 60%"),
        (CLEAN.replace("0.5", ".nan"), "expected a probability"),
        (CLEAN.replace("10", "-1"), "latency: expected a number of seconds"),
        (CLEAN.replace(", cost_usd: 0.1", ""), "`cost_usd` is missing"),
        (CLEAN + "checker: {false_accept: -0.1}", "s.yaml:3: checker.false_accept: expected a probability"),
        (CLEAN + "corelation: 0.5", "Did you mean 'correlation'"),
        (CLEAN + "crash_rate: 0.6\nhang_rate: 0.6", "add up to more than 1"),
        (CLEAN + "storms: [{at: 5}]", "`lasts` is missing"),
        (CLEAN + "  LIGHT: {pass_rate: 1, latency: 1, cost_usd: 1}", "'light' again"),
        ("", "no `models`"),
        ("- a", "expected a mapping"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_an_unknown_name_lists_the_shipped_scenarios():
    with pytest.raises(InputError, match=r"Did you mean 'storm'\? The scenarios are .*typical"):
        load_scenario("strom")


@pytest.mark.parametrize(
    ("model", "keys", "entry"),
    [
        ("claude-haiku-5-5", ["light", "haiku", "Claude-Haiku-5-5"], "Claude-Haiku-5-5"),
        ("anthropic/claude-haiku-5-5", ["light", "claude-haiku-5-5"], "claude-haiku-5-5"),
        ("haiku", ["light", "claude-haiku-5-5"], "claude-haiku-5-5"),
        ("gpt-6-luna", ["light", "haiku"], "haiku"),
        ("gpt-4o-mini", ["other", "light"], "light"),
        ("llama", ["light", "other"], "other"),
    ],
)
def test_a_model_is_found_by_id_then_alias_then_tier(model, keys, entry):
    assert Scenario(dict.fromkeys(keys, Model(1, 1, 1))).entry(model, load_catalog()) == entry
