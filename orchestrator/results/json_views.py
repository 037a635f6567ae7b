"""Runs, tasks and attempts as the JSON that `--json`, the dashboard and the MCP server give out."""

from typing import Any

from orchestrator.core.history import Attempt, History
from orchestrator.results.run_state import Run


def run_view(run: Run, full: bool = False) -> dict[str, Any]:
    return {**run_head(run), "tasks": {name: task_view(history, full) for name, history in run.tasks.items()}}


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
    }


def task_view(history: History, full: bool = False) -> dict[str, Any]:
    """`full` adds each attempt's prompt, feedback, reply, findings and diff."""
    view: dict[str, Any] = {
        "status": history.status,
        "verified": history.verified,
        "output": history.output,
        "reason": history.reason,
        "cost_usd": history.cost_usd,
        "attempts": [attempt_view(attempt, full) for attempt in history.attempts],
    }
    if history.question:
        view["question"] = history.question
    if history.judgement:
        view["judgement"] = history.judgement
    return view


def attempt_view(attempt: Attempt, full: bool = False) -> dict[str, Any]:
    view: dict[str, Any] = {"check": attempt.check, "passed": attempt.passed} if attempt.check else {}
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
    if full:
        view |= {"started": attempt.started, "findings": attempt.findings}
    if full and attempt.rule:
        view |= {"prompt": attempt.prompt, "feedback": attempt.feedback, "reply": attempt.reply, "work": attempt.work}
    if not attempt.check:
        view["checks"] = [attempt_view(check, full) for check in attempt.checks]
    return view
