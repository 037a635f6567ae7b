import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from orchestrator.cli.main import main
from orchestrator.simulation.scenario import shipped
from tests.support.programs import REPOSITORY, environment, orchestrate

FIX = str(REPOSITORY / "examples/fix-issue.yaml")
EXTRACT = str(REPOSITORY / "examples/extract/workflow.yaml")


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *arguments], catch_exceptions=False)


def configs(*arguments):
    return {config["name"]: config for config in json.loads(simulate(*arguments, "--json").stdout)["configs"]}


def test_it_starts_no_program_opens_no_connection_and_writes_no_file():
    settings = Path("orchestrator.toml")
    settings.write_text('[auto]\nmode = "auto"\nmain_model = "claude-opus-5-6"\n')
    watched = """
import os, sys
def hook(event, details):
    if event in ("subprocess.Popen", "os.posix_spawn", "os.fork", "os.system", "socket.connect", "socket.getaddrinfo"):
        os._exit(9)
sys.addaudithook(hook)
from orchestrator.cli.main import main
main()
"""
    command = [sys.executable, "-c", watched, "simulate", FIX, "--runs", "20"]
    done = subprocess.run(command, env=environment(PATH=""), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"as configured +always-cheapest +always-strongest", done.stdout)
    assert "AUTO is not simulated" in done.stderr
    assert list(Path().iterdir()) == [settings]


def test_the_same_seed_gives_the_same_output_in_any_process():
    Path("s.yaml").write_text(shipped()["flaky"].read_text() + "storms: [{at: 0, lasts: 300, rate: 0.4}]\n")
    first, again, other = (
        orchestrate("simulate", EXTRACT, "--scenario=s.yaml", "--runs=50", "--json", seed, env={"PYTHONHASHSEED": salt})
        for seed, salt in (("--seed=1", "1"), ("--seed=1", "2"), ("--seed=2", "1"))
    )
    assert json.loads(first.stdout)["configs"] != json.loads(other.stdout)["configs"]
    assert first.stdout == again.stdout


@pytest.mark.parametrize("name", shipped())
def test_each_shipped_scenario_runs_and_is_listed(name):
    assert 0 < configs(EXTRACT, "--scenario", name, "--runs", "20")["as configured"]["right_rate"] < 1
    assert name in simulate("--help").stdout.replace("-\n  ", "-")
    assert f"`{name}`" in (REPOSITORY / "docs/reference/catalog.md").read_text()


def test_the_scenario_in_the_docs_runs():
    Path("s.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/reference/simulation.md").read_text(), re.S)[1]
    )
    done = simulate(FIX, "--scenario", "s.yaml", "--runs", "5")
    assert (done.exit_code, done.stderr) == (0, "")


def test_configs_and_ladders_stand_side_by_side():
    Path("off.json").write_text('{"dynamic_routing": {"escalate_on_failure": false}}')
    found = configs(EXTRACT, "--runs", "30", "--config", "off.json", "--ladder", "haiku, opus", "--budget", "99")
    assert list(found) == ["as configured", "off.json", "haiku,opus", "always-cheapest", "always-strongest"]
    assert found["off.json"]["cost_usd"] == found["always-cheapest"]["cost_usd"]
    assert found["haiku,opus"]["cost_usd"]["mean"] > found["as configured"]["cost_usd"]["mean"]


def test_a_ladder_that_loses_money_is_shown_as_dearer():
    Path("w.yaml").write_text("tasks:\n  a: {prompt: x, checks: [command: pytest]}\n")
    done = simulate("w.yaml", "--scenario", "hard", "--ladder", "sonnet,opus", "--runs", "300")
    assert re.search(r"sonnet,opus +\$[\d.]+ ± \$[\d.]+ dearer", done.stdout)
    assert "'as configured' never escalates: dynamic routing is off" in done.stderr


def test_one_run_of_an_empty_batch_alone_still_reports():
    done = simulate(EXTRACT, "--limit", "0", "--runs", "1", "--no-baselines")
    assert "1 run of 0 tasks" in done.stdout
    assert "always" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scenario", "none.yaml"], "neither a file nor a scenario"),
        (["--scenario", FIX], "unknown key 'name'"),
        (["--ladder", "haiku,llama"], "'llama', which the scenario does not describe"),
        (["--ladder", "haiku,"], "empty rung"),
        (["--config", FIX], "expected the keys of .planning/config.json"),
        (["--config", "none.json"], "cannot read none.json"),
        (["--input", "messages=none.csv"], "workflow.yaml:17: there is no file 'none.csv'"),
        (["--runs", "0"], "--runs"),
        (["--concurrency", "0"], "concurrency must be"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    done = simulate(EXTRACT, *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
