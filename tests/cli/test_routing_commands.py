import json
from pathlib import Path

from orchestrator.project.gsd_config import read_config
from orchestrator.workflow.load import load_workflow
from tests.support.programs import orchestrate
from tests.support.routing import SLOTS, dynamic, project_with, write


def test_resolve_prints_one_route_as_json():
    project_with(dynamic())
    done = orchestrate("resolve", "gsd-executor", "--attempt", 1, "--json")
    assert json.loads(done.stdout) == {"attempt": 1, "model": "opus", "effort": None, "rule": "dynamic_routing"}


def test_resolve_shows_the_whole_ladder():
    project_with(dynamic(max_escalations=9))
    lines = [" ".join(line.split()) for line in orchestrate("resolve", "gsd-executor").stdout.splitlines()]
    assert lines[0] == "gsd-executor: sonnet (rule dynamic_routing)"
    assert "3-9 heavy opus xhigh dynamic_routing" in lines


def test_resolve_answers_for_an_unknown_agent_and_warns():
    done = orchestrate("resolve", "gsd-planer", "--json")
    assert (done.returncode, json.loads(done.stdout)["rule"]) == (0, "default")
    assert "Did you mean 'gsd-planner'" in done.stderr


def test_resolve_loads_no_heavy_library():
    imports = orchestrate("resolve", "gsd-planner", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "orchestrator.routing.router" in loaded
    assert not loaded & {"yaml", "anyio", "asyncio", "structlog", "rich", "sqlite3", "jinja2"}


def test_a_broken_config_exits_2_with_its_line():
    project_with('{\n"a": }')
    for args in ("resolve", "gsd-planner"), ("config", "check"), ("init",):
        done = orchestrate(*args)
        assert (done.returncode, done.stdout) == (2, "")
        assert "line 2, column 6" in done.stderr


def test_config_set_types_its_values_and_get_reads_them():
    project = project_with({"mode": "yolo"})
    typed = {"escalate_on_failure": "False", "max_escalations": "3", "provider_escalation": "a, b"}
    for key, text in typed.items():
        assert orchestrate("config", "set", f"dynamic_routing.{key}", text).returncode == 0
    written = {"escalate_on_failure": False, "max_escalations": 3, "provider_escalation": ["a", "b"]}
    assert read_config(project) == {"mode": "yolo", "dynamic_routing": written}
    assert json.loads(orchestrate("config", "get", "dynamic_routing").stdout) == written
    assert orchestrate("config", "get", "model_profile").stdout == "balanced\n"
    assert orchestrate("config", "get", "model_profil").returncode == 2
    assert "whole number" in orchestrate("config", "set", "dynamic_routing.max_escalations", "-1").stderr


def test_config_check_lists_what_cannot_work():
    project_with(dynamic(enabld=True) | {"model_overrides": {"gsd-planner": "opus"}})
    write(".claude/agents/broken.md", "---\ntier: huge\n---\n")
    report = json.loads(orchestrate("config", "check", "--json").stdout)
    assert report["escalation"] is True
    for warning, said in zip(report["warnings"], ("'enabled'", "broken.md", "pinned"), strict=True):
        assert said in warning


def test_init_turns_escalation_on_and_writes_a_workflow_that_loads(tmp_path):
    assert "orchestrate run workflow.yaml" in orchestrate("init").stdout
    assert json.loads(Path(".planning/config.json").read_text()) == dynamic(max_escalations=2)
    assert load_workflow("workflow.yaml", {}, str(tmp_path)).tasks[0].checks


def test_init_keeps_what_is_there_the_kill_switch_included():
    own = {"escalate_on_failure": False, "max_escalations": 0, "tier_models": {"light": "mine"}}
    project = project_with({"mode": "yolo", "dynamic_routing": own})
    workflow = write("workflow.yaml", "mine")
    assert "kill-switch" in orchestrate("init").stderr
    assert read_config(project) == {"mode": "yolo"} | dynamic(**own | {"tier_models": SLOTS | {"light": "mine"}})
    assert workflow.read_text() == "mine"
