import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import InputError, Rung, Task, next_tier
from orchestrator.core.tasks import Check
from orchestrator.routing.efforts import EFFORTS
from orchestrator.routing.router import Target
from tests.support.routing import SLOTS, dynamic, ladder, router


def models(found):
    return [found.route(attempt).model for attempt in range(4)]


def efforts(found):
    return [found.route(attempt).effort for attempt in range(4)]


def test_next_tier_climbs_and_stays_at_the_top():
    tiers = ["light", "standard", "heavy", "Light", None, []]
    assert [next_tier(tier) for tier in tiers] == ["standard", "heavy", "heavy", None, None, None]


def test_each_rule_gives_way_only_to_those_above_it():
    config = {"model_overrides": {"gsd-executor": "b"}, **dynamic(), "models": {"execution": "haiku"}}
    task = {"agent": "gsd-executor", "model": "a", "ladder": ["c"]}
    seen = []
    for holder, key in (task, "model"), (config, "model_overrides"), (task, "ladder"), (config, "dynamic_routing"):
        seen.append(ladder(config, **task).route(0))
        del holder[key]
    seen += [ladder(config, **task).route(0), ladder({}, **task).route(0)]
    assert [(route.rule, route.model) for route in seen] == [
        ("model", "a"),
        ("model_overrides", "b"),
        ("ladder", "c"),
        ("dynamic_routing", "sonnet"),
        ("models", "haiku"),
        ("model_profile", "sonnet"),
    ]


def test_the_default_agent_is_cheap_with_no_config_and_follows_a_tasks_tier():
    assert models(ladder({})) == ["haiku"] * 4
    assert models(ladder({}, tier="heavy")) == ["opus"] * 4


def test_a_tasks_tier_replaces_the_agents():
    assert models(ladder(dynamic(), agent="gsd-planner", tier="light")) == ["haiku", "sonnet", "sonnet", "sonnet"]


def test_an_unknown_agent_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'gsd-planner'"):
        ladder({}, agent="gsd-planer")


@pytest.mark.parametrize(
    ("written", "escalate", "rungs", "disabled", "cap"),
    [
        ({"escalate_on_failure": False, "enabled": True}, True, ["a", "b"], "kill-switch", 1),
        ({"enabled": False}, True, None, None, 2),
        ({"max_escalations": 0}, True, None, None, 0),
        ({"enabled": True}, False, None, None, 1),
        ({"enabled": False}, False, ["a", "b"], "--escalate", 1),
        ({}, False, ["a", "b", "c", "d"], None, 3),
        ({}, True, ["a", "b", "c", "d"], None, 3),
        ({"max_escalations": 5}, False, ["a", "b"], None, 5),
        ({}, False, None, "--escalate", 1),
    ],
)
def test_whether_and_how_often_a_soft_failure_is_respawned(written, escalate, rungs, disabled, cap):
    found = ladder({"dynamic_routing": written}, escalate=escalate, ladder=rungs)
    assert found.max_escalations == cap
    assert disabled in found.disabled if disabled else found.disabled is None


def test_escalate_fills_only_the_empty_slots():
    config = {"dynamic_routing": {"tier_models": {"light": "", "standard": "mine"}}}
    assert models(ladder(config, escalate=True)) == ["haiku", "mine", "opus", "opus"]


def test_a_cap_of_a_billion_stores_only_the_routes_that_differ():
    found = ladder(dynamic(max_escalations=10**9))
    assert len(found.routes) == 5
    assert (found.route(10**9).model, found.route(10**9).effort) == ("opus", "xhigh")


def test_a_repeat_in_the_middle_of_a_ladder_does_not_end_it():
    assert ladder({}, ladder=["a"] * 6 + ["b"]).route(6).model == "b"


def test_tasks_that_route_alike_share_a_ladder_and_others_do_not():
    policy = router(dynamic())
    assert policy.ladder(Task("a", ladder=[Rung("x")])) is policy.ladder(Task("b", ladder=(Rung("x"),)))
    fields = {"agent": "gsd-planner", "tier": "heavy", "model": "m", "effort": "low", "backend": "b", "ladder": ["r"]}
    assert all(policy.ladder(Task("a", **{key: fields[key]})) != policy.ladder(Task("a")) for key in fields)


@pytest.mark.parametrize(
    ("config", "runtime", "expected"),
    [
        ({}, None, "haiku"),
        ({"runtime": "codex"}, None, "gpt-6-luna"),
        ({"runtime": "cursor"}, None, "haiku"),
        ({"resolve_model_ids": True}, None, "claude-haiku-5-5"),
        ({"resolve_model_ids": "omit"}, None, "haiku"),
        ({"runtime": "codex", "model_overrides": {"default": "opus"}}, None, "gpt-6.2-sol"),
        ({"runtime": "codex"}, "claude", "claude-haiku-5-5"),
        ({"model_profile_overrides": {"claude": {"haiku": "mine"}}}, "claude", "mine"),
        ({}, "opencode", "anthropic/claude-haiku-5-5"),
        ({"runtime": "codex", "resolve_model_ids": True}, "", "haiku"),
    ],
)
def test_an_alias_becomes_the_id_that_the_back_end_knows(config, runtime, expected):
    assert ladder(dynamic() | config, {None: Target(runtime)}).route(0).model == expected


def test_each_rung_is_mapped_for_its_own_back_end():
    targets = {"local": Target(""), "api": Target("claude")}
    rungs = ["small", "gateway/claude-haiku-5-5", Rung("opus", backend="api")]
    assert [(r.model, r.backend, r.provider) for r in ladder({}, targets, backend="local", ladder=rungs).routes] == [
        ("small", "local", None),
        ("gateway/claude-haiku-5-5", "local", "gateway"),
        ("claude-opus-5-6", "api", "anthropic"),
    ]


def test_each_source_of_effort_gives_way_only_to_those_above_it():
    effort = {"agent_overrides": {"default": "max"}, "routing_tier_defaults": {"light": "high"}, "default": "low"}
    config = {"runtime": "codex", "effort": effort}
    seen = [ladder(config, effort="xhigh", ladder=[Rung("m", "minimal")]), ladder(config, effort="xhigh")]
    for key in list(effort):
        seen.append(ladder(config))
        del effort[key]
    seen += [ladder(config), ladder({})]
    assert [found.route(0).effort for found in seen] == ["minimal", "xhigh", "max", "high", "low", "medium", None]


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        ("sonnet", "minimal", "low"),
        ("claude-sonnet-4-6", "xhigh", "high"),
        ("claude-haiku-4-5-20251001", "high", None),
        ("google/gemini-3.8-flash", "max", "high"),
        ("a-stranger", "max", "max"),
    ],
)
def test_effort_is_fitted_to_the_model(model, asked, sent):
    assert ladder({}, model=model, effort=asked).route(0).effort == sent


def test_a_respawn_on_the_same_model_raises_an_unpinned_effort():
    config = dynamic(max_escalations=3)
    assert efforts(ladder(config, agent="gsd-planner")) == [None, "high", "xhigh", "xhigh"]
    assert efforts(ladder(config | {"effort": {"default": "low"}}, model="m")) == ["low", "medium", "high", "xhigh"]
    assert efforts(ladder(config | {"effort": {"default": "max"}}, model="opus")) == ["max"] * 4
    assert efforts(ladder(config, model="opus", effort="low")) == ["low"] * 4
    assert efforts(ladder(config, model="a-stranger")) == [None] * 4
    assert efforts(ladder(config, model="claude-sonnet-4-6")) == [None] * 4
    assert efforts(router(config, effort_cap="high").ladder(Task("t", model="opus"))) == [None, "high", "high", "high"]


def test_provider_escalation_goes_to_the_back_end_that_lists_the_model_and_skips_other_vendors():
    config = dynamic(max_escalations=2, provider_escalation=["gemini-3.8-flash", "gpt-5", "sonnet", "opus"])
    policy = router(config, {None: Target("claude"), "spare": Target("codex", ["gpt-5"])})
    assert [(route.model, route.backend, route.rule) for route in policy.ladder(Task("t")).fallbacks] == [
        ("gpt-5", "spare", "provider_escalation"),
        ("claude-sonnet-5-6", None, "provider_escalation"),
    ]
    [note] = policy.notes([Task("t")])
    assert 'models = ["gemini-3.8-flash"]' in note


@pytest.mark.parametrize(
    ("config", "task"),
    [
        (dynamic(provider_escalation=["x"], escalate_on_failure=False), {}),
        (dynamic(provider_escalation=["x"], enabled=False), {}),
        (dynamic(provider_escalation=["x"], max_escalations=0), {}),
        (dynamic(provider_escalation=["x"]), {"model": "opus"}),
        (dynamic(provider_escalation=["x"]) | {"model_overrides": {"default": "opus"}}, {}),
    ],
)
def test_no_other_provider_replaces_a_pinned_route_or_defies_a_switch(config, task):
    assert ladder(config, **task).fallbacks == ()


@pytest.mark.parametrize(
    ("config", "task", "said"),
    [
        (dynamic() | {"model_overrides": {"default": "opus"}}, {}, "pinned to opus by model_overrides.default"),
        (dynamic(), {"checks": [Check(agent="gsd-verifier", model="m")]}, "pinned to m"),
        (dynamic(tier_models={"light": "haiku"}), {}, "tier_models.standard is empty"),
        (dynamic(tier_models=None), {}, "no tier_models"),
        (dynamic(tier_models=SLOTS | {"light": "opus"}), {}, "goes down: opus, then sonnet"),
        (dynamic(max_escalations=1), {"ladder": ["a", "b", "c"]}, "never reaches its last rung"),
        (dynamic(enabled=False), {"ladder": ["a", "b"]}, "stays on its first rung"),
        ({}, {"agent": "gsd-planner", "tier": "light"}, "sets a tier"),
        ({"model_policy": {"provider": "openai"}}, {}, "model_policy"),
    ],
)
def test_notes_say_where_routing_cannot_work(config, task, said):
    [note] = router(config).notes([Task("t", **task)] * 2)
    assert said in note


def test_a_sound_config_has_no_notes():
    policy = router(dynamic(max_escalations=2))
    assert policy.notes([Task(name, name) for name in policy.agents]) == []


_models = st.sampled_from(["haiku", "sonnet", "opus", "claude-sonnet-4-6", "gpt-5", "other", "inherit"])
_dynamic = {
    "enabled": st.booleans(),
    "escalate_on_failure": st.booleans(),
    "max_escalations": st.integers(0, 12),
    "tier_models": st.dictionaries(st.sampled_from(list(SLOTS)), _models),
    "provider_escalation": st.lists(_models, max_size=4),
}


@given(
    written=st.fixed_dictionaries({}, optional=_dynamic),
    effort=st.none() | st.sampled_from(EFFORTS[:-1]),
    runtime=st.sampled_from(["claude", "codex", "gemini", "opencode"]),
    escalate=st.booleans(),
    agent=st.sampled_from(["default", "gsd-executor", "gsd-planner"]),
    rungs=st.none() | st.lists(_models, min_size=1, max_size=6),
)
def test_any_ladder_keeps_the_promises(written, effort, runtime, escalate, agent, rungs):
    config = {"dynamic_routing": written, "effort": {"default": effort}}
    found = ladder(config, {None: Target(runtime)}, escalate, agent=agent, ladder=rungs)
    assert 1 <= len(found.routes) <= found.max_escalations + 1
    assert len(found.fallbacks) <= found.max_escalations
    for route in found.routes + found.fallbacks:
        assert route.model not in SLOTS.values()
        assert route.effort != "max"
    if written.get("escalate_on_failure") is False:
        assert found.disabled
        assert (len(found.routes), found.fallbacks) == (1, ())


def test_a_trial_has_its_own_rule_and_is_not_called_pinned():
    routed = router({}, escalate=True)
    work, trial = Task("t", model="opus"), Task("t@1", model="opus", trial=True)
    assert [routed.ladder(task).route(0).rule for task in (work, trial)] == ["model", "explore"]
    assert routed.notes([trial]) == []


@pytest.mark.parametrize(
    ("model", "raised"), [("fable", "high"), ("claude-opus-5-5", "high"), ("claude-sonnet-5-5", "xhigh")]
)
def test_a_pinned_model_is_re_spawned_above_its_default_effort(model, raised):
    assert efforts(ladder(dynamic(), model=model))[:2] == [None, raised]
