"""Prompts for a phase's agents. A finished plan is recognised by its prompt's hash, so no prompt mentions progress."""

from collections.abc import Mapping, Sequence
from functools import cache

import msgspec
from msgspec import Struct

from orchestrator.gsd.plan_file import Checkpoint, Plan
from orchestrator.project.data import read_catalog_file


class PhasePrompts(Struct, frozen=True, forbid_unknown_fields=True):
    """The agents' names, and the prompts."""

    executor: str
    verifier: str
    planner: str
    plan_checker: str
    plan: str
    check_plan: str
    execute: str
    automatic: str
    close_gaps: str
    verify: str
    verify_after_gates: str
    gates: str


@cache
def phase_prompts() -> PhasePrompts:
    return msgspec.convert(read_catalog_file("phase.toml"), PhasePrompts)


def execute_prompt(plan: Plan, path: str, summary: str, automatic: bool) -> str:
    # A prompt's first line becomes the subject of its commit.
    return phase_prompts().execute.format(
        objective=plan.objective,
        path=path,
        summary=summary,
        automatic=phase_prompts().automatic * automatic,
        text=plan.text.strip(),
    )


def close_gaps_prompt(name: str, folder: str, plans: Mapping[str, Plan]) -> str:
    truths = [f"{key}: {truth}" for key, plan in plans.items() for truth in plan.truths]
    by_hand = [f"{key}: {check}" for key, plan in plans.items() for check in plan.human_checks]
    lists = _listed("These must be true:", truths) + _listed("These are left for a person to confirm:", by_hand)
    return phase_prompts().close_gaps.format(name=name, folder=folder) + lists


def verify_prompt(passed: Sequence[tuple[str, str]]) -> str:
    """`passed` has each check, with its plan's `<fails_when>` if it has one."""
    checks = [check + f"\n  Its plan says that it fails when: {meant}" * bool(meant) for check, meant in passed]
    return phase_prompts().verify_after_gates + _listed(phase_prompts().gates, checks)


def questions(plan: Plan, automatic: bool) -> list[str]:
    """What a person must answer in the course of a plan."""
    checkpoints = plan.checkpoints
    if not checkpoints and not plan.autonomous:
        checkpoints = [Checkpoint("human-verify", "", "The plan is marked `autonomous: false`. Look at its work.")]
    return [
        f"Checkpoint ({each.kind or 'human-verify'}): {each.text}"
        for each in checkpoints
        if not (automatic and each.kind in ("human-verify", "decision") and each.gate != "blocking-human")
    ]


def _listed(title: str, items: Sequence[str]) -> str:
    return f"\n\n{title}" + "".join(f"\n- {item}" for item in items) if items else ""
