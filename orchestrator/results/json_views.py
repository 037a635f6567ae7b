"""Runs, tasks and attempts as the JSON that `--json`, the dashboard and the MCP server give out."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from orchestrator.core.evidence import Evidence, Group
from orchestrator.results.check_logs import CheckLogs
from orchestrator.results.costs import known_usd, replaced_usd
from orchestrator.results.evidence import evidence_of, why_unverified
from orchestrator.results.values import Attempt, CheckResult, Run, TaskResult


def run_view(
    run: Run, full: bool = False, logs: CheckLogs | None = None, only: Iterable[str] | None = None
) -> dict[str, Any]:
    """With `only`, the other tasks are left out. The figures are still the whole run's."""
    tasks = {name: task_view(run.tasks[name], full, logs) for name in (run.tasks if only is None else only)}
    replaced = replaced_usd(run, sum(map(known_usd, run.tasks.values())))
    return {**run_head(run), "tasks": tasks, "replaced_cost_usd": replaced}


def run_head(run: Run) -> dict[str, Any]:
    return {
        "run": run.run,
        "name": run.name,
        "status": run.status,
        "reason": run.reason,
        "cost_usd": run.cost_usd,
        "known_cost_usd": round(run.spend.known_usd, 10),
        "unpriced_calls": run.spend.unpriced_calls,
        "notes": run.notes,
        **({"matches": run.matches} if run.matches else {}),
    }


def task_view(result: TaskResult, full: bool = False, logs: CheckLogs | None = None) -> dict[str, Any]:
    """`full` adds each attempt's prompt, feedback, reply, findings and diff, and `logs` what each check printed."""
    attempts = list(result.attempts)
    view: dict[str, Any] = {
        "status": result.status,
        "verified": result.verified,
        "output": result.output,
        "reason": result.reason,
        "cost_usd": result.cost_usd,
        "attempts": [attempt_view(attempt, full, logs) for attempt in attempts],
    }
    if why := why_unverified(result):
        view["unverified"] = why
    if attempts and attempts[-1].work:
        view |= {"branch": result.branch, "commit": result.commit, "files": result.files or {}}
        view["evidence"] = evidence_view(evidence_of(result))
    if result.pending_call:
        view["pending_call"] = attempt_view(result.pending_call, full)
    if result.cut_short:
        view["cut_short"] = attempt_view(result.cut_short, full)
    if result.other_cost_usd:
        view["other_cost_usd"] = round(result.other_cost_usd, 10)
    if result.question:
        view["question"] = result.question
    if result.judgement:
        view["judgement"] = result.judgement
    return view


def attempt_view(attempt: Attempt, full: bool = False, logs: CheckLogs | None = None) -> dict[str, Any]:
    view: dict[str, Any] = (
        {"check": attempt.check, "passed": attempt.passed} if isinstance(attempt, CheckResult) else {}
    )
    view |= {"reason": attempt.reason, "seconds": round(attempt.seconds, 3)}
    if attempt.rule:
        view |= {
            "attempt": attempt.attempt,
            "agent": attempt.agent,
            "model": attempt.model,
            "served_model": attempt.served_model,
            "effort": attempt.effort,
            "tier": attempt.tier,
            "rule": attempt.rule,
            "outcome": attempt.outcome,
            "verdict": attempt.verdict,
            "cost_usd": attempt.cost_usd,
            "usage": attempt.usage,
        }
    if attempt.confidence is not None:
        view["confidence"] = attempt.confidence
    if attempt.actions:
        view |= {"actions": [*map(asdict, attempt.actions)], "actions_left_out": attempt.actions_left_out}
    if full:
        view |= {"started": attempt.started, "findings": attempt.findings}
    if full and attempt.rule:
        view |= {"prompt": attempt.prompt, "feedback": attempt.feedback, "reply": attempt.reply, "work": attempt.work}
    if not isinstance(attempt, CheckResult):
        view["checks"] = [attempt_view(check, full, logs) for check in attempt.checks]
        return view
    if attempt.evidence:
        view["evidence"] = evidence_view(attempt.evidence)
    if logs and (log := logs.of(attempt)):
        view["log"] = log
    return view


def evidence_view(evidence: Evidence | None) -> dict[str, Any] | None:
    if evidence is None:
        return None
    groups = {name: asdict(group) for name, group in asdict(evidence).items() if isinstance(group, Group)}
    return {"summary": evidence.summary, **groups, "note": evidence.note or None}
