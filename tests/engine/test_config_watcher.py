import pytest

from orchestrator import InputError, Task
from orchestrator.engine.config_watcher import ConfigWatcher
from orchestrator.project.agents import Agents
from orchestrator.project.routers import default_backend
from orchestrator.routing.config import parse_config
from tests.support.routing import dynamic, project_with, write


def live(config, overlay=None):
    project, heard = project_with(config), []
    return ConfigWatcher(project, overlay or {}, Agents(project), {}, False, heard.append), heard


def disabled(policy):
    return policy.current().ladder(Task("t")).disabled


def test_the_router_is_the_same_until_an_edit_throws_the_kill_switch():
    policy, heard = live(dynamic(typo=1))
    assert policy.current() is policy.current()
    assert disabled(policy) is None
    project_with(dynamic(typo=1, escalate_on_failure=False, other=2))
    assert "kill-switch" in disabled(policy)
    assert ["other" in warning for warning in heard] == [True]


def test_an_overlay_is_merged_deeply_but_cannot_lift_the_kill_switch():
    overlay = {"dynamic_routing": {"escalate_on_failure": True, "tier_models": {"light": "mine"}}}
    policy, _ = live(dynamic(escalate_on_failure="false"), overlay)
    rebuilt = parse_config(policy.current().config.data)
    assert rebuilt.tier_models == {"light": "mine", "standard": "sonnet", "heavy": "opus"}
    assert not rebuilt.escalate_on_failure
    assert "kill-switch" in disabled(policy)


def test_a_fault_in_an_overlay_points_into_the_workflow():
    with pytest.raises(InputError) as caught:
        live({}, dynamic(enabled="perhaps"))
    assert caught.value.at == ("config", "dynamic_routing", "enabled")


def test_a_config_that_breaks_keeps_its_models_holds_escalations_and_warns_once():
    good = dynamic(tier_models={"light": "mine"})
    policy, heard = live(good)
    for broken in "{", dynamic(enabled="perhaps"):
        project_with(broken)
        assert "held" in disabled(policy)
        assert policy.current().ladder(Task("t")).route(0).model == "mine"
    assert len(heard) == 1
    project_with(good)
    assert disabled(policy) is None


def test_removing_the_file_does_not_lift_the_kill_switch(tmp_path):
    policy, heard = live(dynamic(escalate_on_failure=False), dynamic())
    (tmp_path / ".planning/config.json").unlink()
    assert "held" in disabled(policy)
    assert "is gone" in heard[0]


def test_with_no_project_no_file_is_read():
    project_with("{")
    assert disabled(ConfigWatcher(None, dynamic(), Agents(None), {}, False, print)) is None


def test_settings_add_models_cap_effort_and_move_an_agents_tier():
    models = '[models.Mine]\nefforts = ["low", "medium", "high"]\ndefault_effort = "low"\nprovider = "lab"'
    write("orchestrator.toml", f'[auto]\neffort_cap = "medium"\n[tiers]\ndefault = "heavy"\n{models}')
    policy, _ = live(dynamic(max_escalations=5, tier_models={"heavy": "mine"}))
    routes = policy.current().ladder(Task("t")).routes
    assert [(r.model, r.effort, r.provider) for r in routes] == [("mine", None, "lab"), ("mine", "medium", "lab")]


def test_the_runtime_picks_the_default_back_end():
    assert default_backend(None, {}) == "claude"
    assert default_backend(project_with({"runtime": "Codex"}), {}) == "codex"
    with pytest.raises(InputError, match="Name a `backend`"):
        default_backend(None, {"runtime": "cursor"})
