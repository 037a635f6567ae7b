"""The keys of `.planning/config.json`, in dotted form."""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.routing.tiers import TIERS

PHASES = ("planning", "discuss", "research", "execution", "verification", "completion")
KILL_SWITCH = "dynamic_routing.escalate_on_failure"
LIGHT_LADDER = "dynamic_routing.light_ladder"

# A `*` stands for one name, such as an agent's.
ROUTING_KEYS = (
    "model_profile",
    "runtime",
    "resolve_model_ids",
    "dynamic_routing.enabled",
    KILL_SWITCH,
    "dynamic_routing.max_escalations",
    "dynamic_routing.provider_escalation",
    LIGHT_LADDER,
    *(f"dynamic_routing.tier_models.{tier}" for tier in TIERS),
    *(f"models.{phase}" for phase in PHASES),
    "model_overrides.*",
    "model_profile_overrides.*.*",
    "effort.default",
    "effort.agent_overrides.*",
    *(f"effort.routing_tier_defaults.{tier}" for tier in TIERS),
)

# The rest of the file is GSD's. Routing ignores it, but `config set` can write it.
_OTHER_KEYS = {
    "": "mode granularity parallelization commit_docs search_gitignored brave_search firecrawl exa_search context "
    "project_code phase_naming response_language context_window claude_md_path",
    "workflow.": "research plan_check verifier nyquist_validation ai_integration_phase ui_phase ui_safety_gate "
    "auto_advance node_repair node_repair_budget tdd_mode human_verify_mode text_mode research_before_questions "
    "discuss_mode skip_discuss auto_prune_state use_worktrees worktree_skip_hooks code_review code_review_depth "
    "code_review_command pattern_mapper plan_bounce plan_bounce_script plan_bounce_passes plan_chunked "
    "plan_review_convergence post_planning_gaps security_enforcement security_asvs_level security_block_on "
    "drift_threshold drift_action cross_ai_execution cross_ai_command cross_ai_timeout subagent_timeout "
    "inline_plan_threshold context_coverage_gate ui_review max_discuss_passes test_command test_gate_timeout "
    "_auto_chain_active",
    "agent_skills.": "*",
    "claude_md_assembly.": "mode blocks.*",
    "code_quality.fallow.": "enabled scope profile mcp",
    "executor.": "stall_detect_interval_minutes stall_threshold_minutes",
    "features.": "*",
    "git.": "branching_strategy base_branch create_tag phase_branch_template milestone_branch_template "
    "quick_branch_template",
    "graphify.": "enabled build_timeout",
    "hooks.": "context_warnings workflow_guard",
    "intel.": "enabled",
    "learnings.": "max_inject",
    "manager.flags.": "discuss plan execute",
    "parallelization.": "enabled max_concurrent_agents",
    "planning.": "commit_docs search_gitignored sub_repos",
    "review.": "ollama_host lm_studio_host llama_cpp_host default_reviewers models.*",
    "ship.": "pr_body_sections",
    "statusline.": "show_last_command context_position",
}
KEYS = (*ROUTING_KEYS, *(prefix + name for prefix, names in _OTHER_KEYS.items() for name in names.split()))


def is_valid_config_key(key: str) -> bool:
    """Whether `config set` may write this dotted key. A whole section, such as `dynamic_routing`, may not be set."""
    patterns = (re.escape(known).replace(r"\*", r"[\w-]+") for known in KEYS)
    return isinstance(key, str) and re.fullmatch("|".join(patterns), key) is not None


def nested(key: str, value: object) -> dict[str, Any]:
    """`a.b` and 1 as `{"a": {"b": 1}}`."""
    first, dot, rest = key.partition(".")
    return {first: nested(rest, value) if dot else value}


def lookup(data: Any, key: str) -> Any:
    """The value at a dotted key, or None."""
    for name in key.split("."):
        data = data.get(name) if isinstance(data, Mapping) else None
    return data


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid on `under`, section by section. Keys keep their places."""
    result = dict(under)
    for name, value in over.items():
        both_sections = isinstance(value, Mapping) and isinstance(under.get(name), Mapping)
        result[name] = merged(under[name], value) if both_sections else value
    return result
