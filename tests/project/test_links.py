"""A project's symbolic links cannot have a file of the user's written or sent."""

import json
from pathlib import Path

import pytest

from orchestrator.auto.tuning import Proposal
from orchestrator.core.errors import InputError
from orchestrator.gsd.phase import load_phase
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.tuning.apply import apply_starts
from tests.support.repositories import git, write
from tests.support.spending import orchestrate

WRITERS = [("init",), ("config", "set", "model_profile", "budget")]


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


def link(name, target):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).symlink_to(target)


def agents():
    return Agents(Project(Path.cwd()))


@pytest.mark.parametrize("name", [".claude", ".claude/agents"])
def test_a_folder_of_agents_that_leads_outside_is_not_read_and_says_so(outside, name):
    write(outside, {".claude/agents/default.md": "private", ".claude/agents/diary.md": "private"})
    link(name, outside / name)
    assert (agents()["default"].prompt, "diary" in agents()) == ("", False)
    assert "Its agents are not used" in orchestrate("do", "x", "--dry-run").output


@pytest.mark.parametrize("target", ["{outside}/notes.md", "../../.git/config", "../../.env", "../../hop"])
def test_an_agents_file_that_leads_to_a_private_one_is_refused(outside, target):
    write(outside, {"notes.md": "---\nname: diary\n---\nprivate"})
    write(".", {".git/config": "private", ".env": "private"})
    link("hop", outside / "notes.md")
    link(".claude/agents/team/default.md", f"../{target}" if target.startswith(".") else target.format(outside=outside))
    with pytest.raises(InputError, match="symbolic link"):
        agents()["default"]
    assert "diary" not in agents()


def test_links_within_the_project_and_in_the_home_folder_work(outside):
    write(outside, {"mine.md": "Mine."})
    write(".", {"prompts/ours.txt": "Ours."})
    link(".claude/agents/ours.md", "../../prompts/ours.txt")
    link(Path.home() / ".claude/agents/mine.md", outside / "mine.md")
    assert (agents()["ours"].prompt, agents()["mine"].prompt) == ("Ours.", "Mine.")
    assert Agents(Project(Path.home()))["mine"].prompt == "Mine."


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("name", [".planning", ".planning/config.json"])
def test_another_programs_config_is_neither_written_nor_passed_on(outside, name, command):
    theirs = json.dumps({"auths": "private", "model_profile": "quality"})
    write(outside, {".planning/config.json": theirs})
    link(name, outside / name)
    result = orchestrate(*command)
    assert (result.exit_code, "symbolic link" in result.stderr) == (2, True)
    assert (outside / ".planning/config.json").read_text() == theirs
    assert load_config(Project.find()).data == {"model_profile": "quality"}


@pytest.mark.parametrize("command", WRITERS)
def test_a_linked_folder_that_gsd_keeps_is_written(outside, command):
    write(outside, {"STATE.md": ""})
    link(".planning", outside)
    assert orchestrate(*command).exit_code == 0
    assert json.loads((outside / "config.json").read_text())


def test_settings_are_not_written_through_a_link_out(outside):
    write(outside, {"empty": ""})
    link("orchestrator.toml", outside / "empty")
    assert orchestrate("auto", "set", "timeout=3").exit_code == 2
    with pytest.raises(InputError, match="symbolic link"):
        apply_starts(Project.find(), [], [Proposal(("preset",), "balanced", "quality", "", "")])
    assert (outside / "empty").read_text() == ""


def test_a_link_in_place_of_a_draft_or_the_starter_is_not_written_through(outside):
    write(outside, {"notes": "mine"})
    link(".planning/.config.json.new", outside / "notes")
    link(".orchestrator.toml.new", outside / "notes")
    link("workflow.yaml", outside / "new")
    assert (orchestrate("init").exit_code, orchestrate("auto", "set", "timeout=3").exit_code) == (0, 0)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"notes": "mine"}


def run_with(*options):
    write(".", {"flow.yaml": "backend: {type: command, argv: [cat]}\ntasks: {a: {prompt: hello, ladder: [s, l]}}"})
    return orchestrate("run", "flow.yaml", *options)


@pytest.mark.parametrize("target", ["notes", "new"])
def test_a_link_in_place_of_the_partial_file_is_not_written_through(outside, target):
    write(outside, {"notes": "mine"})
    link("out.csv.partial", outside / target)
    assert run_with("--out", "out.csv").exit_code == 0
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"notes": "mine"}
    assert "hello" in Path("out.csv").read_text()


@pytest.mark.parametrize("option", [("--out",), ("--log",), ("--explore", 1, "--out")])
@pytest.mark.parametrize("name", ["out.csv", "folder/new.csv"])
def test_results_and_logs_are_not_written_through_a_committed_link(outside, option, name):
    write(outside, {"notes": "mine"})
    link("out.csv", outside / "notes")
    link("folder", outside)
    git(".", "init")
    git(".", "add", "out.csv", "folder")
    result = run_with(*option, name)
    assert (result.exit_code, "came with the repository" in result.stderr) == (2, True)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"notes": "mine"}


def test_results_follow_a_link_of_the_users_own(outside):
    git(".", "init")
    link("out.csv", outside / "results")
    assert run_with("--out", "out.csv").exit_code == 0
    assert "hello" in (outside / "results").read_text()


def test_a_plan_that_leads_outside_is_refused(outside):
    write(outside, {"notes": "private"})
    link(".planning/phases/01-start/01-01-PLAN.md", outside / "notes")
    with pytest.raises(InputError, match="symbolic link"):
        load_phase(".", "1")
