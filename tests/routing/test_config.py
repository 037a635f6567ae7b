import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import InputError, Task, is_valid_config_key
from orchestrator.routing.config import parse_config
from orchestrator.routing.keys import ROUTING_KEYS, merged, nested
from tests.support.routing import dynamic, router


def test_a_quoted_boolean_or_number_means_what_it_spells():
    config = parse_config(dynamic(enabled="True", escalate_on_failure="false", max_escalations="3"))
    assert (config.enabled, config.escalate_on_failure, config.max_escalations, config.warnings) == (True, False, 3, ())


@pytest.mark.parametrize("key", ["dynamic_routing.enabled", "dynamic_routing.escalate_on_failure", "resolve_model_ids"])
@pytest.mark.parametrize("value", ["no", 0, 1, "", []])
def test_any_other_value_for_a_switch_is_an_error(key, value):
    with pytest.raises(InputError, match=f"{key} must be true"):
        parse_config(nested(key, value))


@pytest.mark.parametrize("value", [-1, 1.5, "many", True, [2], float("inf")])
def test_a_bad_cap_becomes_one_with_a_warning(value):
    config = parse_config(dynamic(max_escalations=value))
    assert config.max_escalations == 1
    assert "max_escalations must be a whole number" in config.warnings[0]


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"dynamic_routng": {}}, "'dynamic_routing'"),
        ({"escalate_on_failure": False}, "Move it into dynamic_routing"),
        ({"dynamic_routing.enabled": True}, "Nest it"),
        ({"dynamic_routing": True}, "must be an object"),
        (dynamic(escalate_on_fail=False), "'escalate_on_failure'"),
        (dynamic(tier_models={"lite": "haiku"}), "are light, standard"),
        (dynamic(provider_escalation="gpt-5"), "must be a list"),
        ({"model_overrides": {"gsd-planer": "opus"}}, "'gsd-planner'"),
        ({"model_profile": "qualty"}, "'quality'"),
        ({"models": {"planing": "opus"}}, "'planning'"),
        ({"models": {"planning": "gpt-5"}}, "full id in model_overrides"),
        ({"effort": {"default": "hihg"}}, "'high'"),
        ({"effort": {"agent_overrides": {"gsd-verifer": "low"}}}, "'gsd-verifier'"),
        ({"model_profile_overrides": {"codex": {"opsu": "x"}}}, "'opus'"),
    ],
)
def test_what_is_ignored_gets_a_warning_that_says_what_to_write(config, said):
    [warning] = router(config).config.warnings
    assert said in warning


def test_nulls_and_keys_unrelated_to_routing_pass_in_silence():
    config = {"mode": "yolo", "depth": "standard", "model_overrides": None, "mempalace": {"enabled": 3}, "effort": None}
    assert router(config).config.warnings == ()


def test_only_the_listed_keys_under_dynamic_routing_are_valid():
    valid = ["enabled", "escalate_on_failure", "max_escalations", "provider_escalation", "tier_models.heavy"]
    invalid = ["", "tier_models", "tier_models.jumbo", "tier_models.light.x", "enabled\n", "other"]
    assert [name for name in valid + invalid if is_valid_config_key(f"dynamic_routing.{name}")] == valid
    assert not is_valid_config_key("dynamic_routing")
    assert is_valid_config_key("model_profile_overrides.codex.opus")


_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(ROUTING_KEYS), _json, max_size=3), st.integers(1, 3))
def test_any_json_at_any_routing_key_routes_or_is_refused_clearly(values, depth):
    config = dynamic()
    for key, value in values.items():
        config = merged(config, nested(".".join(key.replace("*", "default").split(".")[:depth]), value))
    try:
        policy = router(config)
    except InputError as error:
        assert "must be true" in str(error)
    else:
        assert isinstance(policy.ladder(Task("t")).route(1).model, str)
        assert all(policy.notes([Task("t")]))
