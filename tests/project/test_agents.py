from pathlib import Path

import pytest

from orchestrator import InputError
from orchestrator.core.tasks import Agent
from orchestrator.core.verdicts import read_verdict
from orchestrator.project.agents import Agents
from orchestrator.project.root import Project
from tests.support.routing import write

# Each agent's replies, by the verdict that they carry.
REPLIES = {
    "planner": {
        "PASS": [
            "## PLANNING COMPLETE",
            "## REVISION COMPLETE",
            "## GAP CLOSURE PLANS CREATED",
            "## OUTLINE COMPLETE",
            "## PLAN COMPLETE",
        ],
        "INCONCLUSIVE": ["## PLANNING INCONCLUSIVE"],
        "NEEDS_HUMAN": [
            "## PHASE SPLIT RECOMMENDED",
            "## ⚠ Source Audit: Unplanned Items Found",
            "## CHECKPOINT REACHED",
        ],
        None: ["## ISSUES FOUND", "I will end with ## PLANNING COMPLETE"],
    },
    "plan-checker": {
        "PASS": [
            "## VERIFICATION PASSED",
            "```markdown\n## VERIFICATION PASSED\n```",
            "## ISSUES FOUND\n**Issues:** 0 blocker(s), 1 warning(s)\n- info: wordy\nBlocker: none\nVERDICT: PASS",
        ],
        "FLAG": [
            "## ISSUES FOUND",
            "## VERIFICATION PASSED\n## ISSUES FOUND",
            "## ISSUES FOUND\n**Issues:** 1 blocker(s), 0 warning(s)\nVERDICT: PASS",
            "## ISSUES FOUND\n  - severity: blocker\nVERDICT: PASS",
            "## ISSUES FOUND\n1. **Blocker:** no test\nVERDICT: PASS",
        ],
        None: ["## Verification Complete"],
    },
    "executor": {
        "PASS": ["## PLAN COMPLETE\n## Self-Check: PASSED"],
        "FLAG": ["## PLAN COMPLETE\n## Self-Check: FAILED"],
        "NEEDS_HUMAN": ["## CHECKPOINT REACHED\n**Type:** decision"],
    },
    "verifier": {
        "PASS": ["## Verification Complete\r\n\r\n**Status:** passed\r\n", "**Status**: ✓ Passed"],
        "FLAG": ["## Verification Complete\n**Status:** gaps_found"],
        "NEEDS_HUMAN": ["**Status:** `human_needed`"],
        None: [
            "## Verification Complete",
            "## VERIFICATION PASSED",
            "**Status:** verified",
            "**Status:** {passed | gaps_found | human_needed}",
        ],
    },
    "ui-checker": {
        "PASS": ["## UI-SPEC VERIFIED\n**Status:** APPROVED\nDimension 2 Visuals: FLAG\n| 3 Color | FLAG |"],
        "FLAG": ["## ISSUES FOUND", "**Status:** BLOCKED"],
    },
    "security-auditor": {"PASS": ["## SECURED"], "FLAG": ["## OPEN_THREATS"], "NEEDS_HUMAN": ["## ESCALATE"]},
    "nyquist-auditor": {"PASS": ["## GAPS FILLED"], "FLAG": ["## PARTIAL"], "NEEDS_HUMAN": ["## ESCALATE"]},
    "debugger": {
        "PASS": ["## DEBUG COMPLETE", "## ROOT CAUSE FOUND"],
        "INCONCLUSIVE": ["## INVESTIGATION INCONCLUSIVE", "## TDD CHECKPOINT"],
        "FLAG": ["## FIX REJECTED BY GUARDRAIL"],
        "NEEDS_HUMAN": ["## CHECKPOINT REACHED"],
    },
    "debug-session-manager": {
        "PASS": ["## DEBUG SESSION COMPLETE"],
        "INCONCLUSIVE": ["## CONTINUE_REQUIRED"],
        "FAILED": ["## DEBUG SESSION COMPLETE\n**Status:** ABANDONED — saved"],
    },
    "phase-researcher": {"PASS": ["## RESEARCH COMPLETE"], "NEEDS_HUMAN": ["## RESEARCH BLOCKED"]},
    "project-researcher": {"PASS": ["## RESEARCH COMPLETE"], "NEEDS_HUMAN": ["## RESEARCH BLOCKED"]},
    "research-synthesizer": {"PASS": ["## SYNTHESIS COMPLETE"], "NEEDS_HUMAN": ["## SYNTHESIS BLOCKED"]},
    "roadmapper": {"PASS": ["## ROADMAP CREATED", "## ROADMAP REVISED"], "NEEDS_HUMAN": ["## ROADMAP BLOCKED"]},
    "ui-researcher": {"PASS": ["## UI-SPEC COMPLETE"], "NEEDS_HUMAN": ["## UI-SPEC BLOCKED"]},
    "pattern-mapper": {"PASS": ["## PATTERN MAPPING COMPLETE"]},
    "ui-auditor": {"PASS": ["## UI REVIEW COMPLETE"]},
    "integration-checker": {
        "PASS": [
            f"## Integration Check Complete\n{line}"
            for line in ("WARNING: fragile", "**Broken:** 0 flows", "BLOCKERS: none", "No BLOCKER was found.")
        ],
        "FLAG": [
            f"## Integration Check Complete\n{line}"
            for line in ("1. **BLOCKER** no caller", "| login | BLOCKER | no route |", "**Broken:** 2 flows")
        ],
    },
    "intel-updater": {"PASS": ["## INTEL UPDATE COMPLETE"], "FAILED": ["## INTEL UPDATE FAILED"]},
    "doc-synthesizer": {"PASS": ["STATUS: READY — safe"], "NEEDS_HUMAN": ["STATUS: AWAITING USER", "STATUS: BLOCKED"]},
    "eval-auditor": {
        "PASS": ["**Verdict:** PRODUCTION READY"],
        "FLAG": ["**Verdict:** NEEDS WORK", "**Verdict:** SIGNIFICANT GAPS", "**Verdict:** NOT IMPLEMENTED"],
    },
}


@pytest.mark.parametrize("name", REPLIES)
def test_an_agents_markers_give_its_verdicts(name):
    markers = Agents(None)[f"gsd-{name}"].markers
    for verdict, replies in REPLIES[name].items():
        assert {reply: read_verdict(reply, markers)[0] for reply in replies} == dict.fromkeys(replies, verdict)


def test_all_35_agents_have_a_prompt_and_a_place_in_the_table():
    agents = dict(Agents(None))
    assert agents.pop("default") == Agent("default", tier="light")
    assert len(agents) == 35
    for name, agent in agents.items():
        assert agent.prompt and agent.tier and agent.phase and len(agent.profiles) == 3
        assert (agent.verdict == "required") == name.endswith(("checker", "verifier"))
        assert bool(agent.markers) == (name.removeprefix("gsd-") in REPLIES)


def test_a_users_file_replaces_the_prompt_and_the_projects_file_wins():
    write(Path.home() / ".claude/agents/gsd-planner.md", "The user's planner.")
    write(Path.home() / ".claude/agents/gsd-verifier.md", "The user's verifier.")
    front = "name: gsd-verifier\r\ndescription: Use when: done. <example>\r\nuser: 'go\r\ntools: *\r\nmodel: opus"
    write(".claude/agents/gsd-verifier.md", f"\ufeff---\r\n{front}\r\n---\r\nMine.\r\n")
    agents, built_in = Agents(Project.find()), Agents(None)["gsd-verifier"]
    assert agents["gsd-planner"].prompt == "The user's planner."
    mine = agents["gsd-verifier"]
    assert (mine.prompt, mine.tier, mine.verdict, mine.markers) == ("Mine.", "standard", "required", built_in.markers)


def test_a_users_file_adds_an_agent():
    front = (
        "description: a: b\ntier: Light # cheap\nverdict: off\nmarkers:\n  '## LGTM': PASS\n\n  No: FLAG\ncolor: red"
    )
    write(".claude/agents/critic.md", f"---\n{front}\n---\nCriticise.")
    write(".claude/agents/team/file.md", "---\nname: scout\nmodel: opus\n---\nScout.")
    agents = Agents(Project.find())
    markers = {"## LGTM": "PASS", "No": "FLAG"}
    assert agents["critic"] == Agent("critic", "Criticise.", "light", verdict="off", markers=markers)
    assert agents["scout"] == Agent("scout", "Scout.", "heavy")


@pytest.mark.parametrize(
    ("front", "said"),
    [
        ("tier: lite", "one of light, standard"),
        ("markers: {'(': PASS}", "regular expression"),
        ("markers: {a: GOOD}", "GOOD"),
        ("x: y\nmarkers:\n  a: b: c", ":4: not valid YAML"),
    ],
)
def test_a_broken_file_stops_only_what_uses_it(front, said):
    write(".claude/agents/broken.md", f"---\n{front}\n---\n")
    Path(".claude/agents/binary.md").write_bytes(b"\xff\xfe")
    agents = Agents(Project.find())
    assert agents["gsd-planner"].tier == "heavy"
    assert "broken" in list(agents)
    assert agents.get("missing") is None
    with pytest.raises(InputError, match=rf"broken\.md.*{said}"):
        agents["broken"]


def test_a_workflows_agent_keeps_what_it_does_not_restate():
    agent = Agents(None, {"gsd-planner": Agent("gsd-planner", "Mine.")})["gsd-planner"]
    assert (agent.prompt, agent.tier) == ("Mine.", "heavy")
    write(".claude/agents/critic.md", "Criticise.")
    agents = Agents(Project.find(), {"critic": Agent("critic", tier="light")})
    assert agents["critic"] == Agent("critic", "Criticise.", "light")


def test_a_prompt_that_gsd_installed_leaves_ours_in_place():
    write(Path.home() / ".claude/agents/gsd-executor.md", "---\ntier: heavy\n---\nRun `gsd_run query state.load`.")
    agent = Agents(Project.find())["gsd-executor"]
    assert (agent.prompt, agent.tier) == (Agents(None)["gsd-executor"].prompt, "heavy")
