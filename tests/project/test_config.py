import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orchestrator import InputError, resolve_model_for_tier
from orchestrator.project.gsd_config import read_config, set_config_values
from orchestrator.project.root import Project
from tests.support.routing import dynamic, project_with, write


def test_the_config_is_found_from_a_subfolder_but_not_across_a_git_root(tmp_path):
    project_with({"model_profile": "quality"})
    write("src/deep/file", "")
    write("vendor/.git", "")
    write("vendor/lib/file", "")
    assert resolve_model_for_tier("src/deep", "gsd-executor") == "opus"
    assert resolve_model_for_tier("vendor/lib", "gsd-executor") == "sonnet"
    assert Project.find("vendor/lib").root == tmp_path / "vendor"


def test_a_negative_attempt_is_the_first_and_a_doubtful_config_warns():
    project_with(dynamic(max_escalations=-3))
    with pytest.warns(UserWarning, match="max_escalations"):
        assert [resolve_model_for_tier(".", "gsd-executor", attempt) for attempt in (-1, 1)] == ["sonnet", "opus"]


def test_a_bom_and_windows_line_ends_change_nothing():
    assert read_config(project_with('\ufeff{\r\n"a": 1\r\n}\r\n')) == {"a": 1}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n  "a": tru\n}', "line 2, column 8"),
        ('{"a": 1,\n}', "comma"),
        ('{\n// why\n"a": 1}', "no comments"),
        ("", "empty"),
        ("[]", "one JSON object"),
        ("[" * 100_000, "too deep"),
        (" " * 2**21, "too large"),
    ],
    ids=range(7),
)
def test_a_broken_config_is_refused_and_never_overwritten(text, said):
    project = project_with(text)
    with pytest.raises(InputError, match=rf"config\.json.*{said}"):
        set_config_values(project, {"model_profile": "budget"})
    assert project.config_path.read_text() == text


def test_setting_keeps_other_keys_their_order_the_mode_and_a_link():
    before = {"z": "é \ud800", "dynamic_routing": {"mine": 1, "enabled": True}, "a": [1.5, None]}
    shared = write("shared/config.json", json.dumps(before))
    shared.chmod(0o640)
    Path(".planning").mkdir()
    Path(".planning/config.json").symlink_to(shared.resolve())
    set_config_values(Project.find(), {"dynamic_routing.enabled": False, "effort.default": "low"})
    after = before | {"dynamic_routing": {"mine": 1, "enabled": False}, "effort": {"default": "low"}}
    assert json.dumps(json.loads(shared.read_text())) == json.dumps(after)
    assert shared.stat().st_mode & 0o777 == 0o640
    assert list(shared.parent.iterdir()) == [shared]


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("dynamic_routing", {}, "Set one of its keys"),
        ("max_escalations", 2, "'dynamic_routing.max_escalations'"),
        ("dynamic_routing.enabled", "maybe", "true or false"),
        ("dynamic_routing.max_escalations", -1, "whole number"),
        ("models.planning", "opsu", "'opus'"),
    ],
)
def test_one_bad_value_writes_nothing(key, value, said):
    project = project_with({})
    with pytest.raises(InputError, match=said):
        set_config_values(project, {"model_profile": "budget", key: value})
    assert read_config(project) == {}


def test_writers_at_the_same_time_lose_nothing():
    project = Project.find()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: set_config_values(project, {f"model_overrides.a{n}": "m"}), range(40)))
    assert len(read_config(project)["model_overrides"]) == 40


def test_a_routing_key_written_twice_is_refused_and_any_other_is_not():
    twice = '{"dynamic_routing": {"escalate_on_failure": false}, "dynamic_routing": {"enabled": true}}'
    with pytest.raises(InputError, match='"dynamic_routing" is written twice'):
        set_config_values(project_with(twice), {"runtime": "codex"})
    assert Path(".planning/config.json").read_text() == twice
    project = project_with('{"mode": "a", "mode": "b", "runtime": "codex", "runtime": "codex"}')
    assert read_config(project) == {"mode": "b", "runtime": "codex"}
