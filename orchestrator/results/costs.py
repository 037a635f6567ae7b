"""The parts of a run's cost that make its tasks add up to its total."""

from orchestrator.results.values import Run, TaskResult
from orchestrator.results.words import at_least, dollars


def known_usd(result: TaskResult) -> float:
    """A task's cost, less any calls whose cost is unknown."""
    if result.cost_usd is not None:
        return result.cost_usd
    return result.other_cost_usd + sum(call.cost_usd or 0.0 for call in result.calls)


def is_lower_bound(result: TaskResult, stopped: bool) -> bool:
    """Whether the task may have cost more than is known. `stopped` says that nothing records its call in flight."""
    return result.cost_usd is None or result.lost_tries > 0 or (stopped and result.pending_call is not None)


def task_cost(result: TaskResult, stopped: bool = False) -> str:
    return at_least(known_usd(result)) if is_lower_bound(result, stopped) else dollars(result.cost_usd)


def run_cost(run: Run) -> str:
    """A run on Temporal with no client may have made calls since."""
    is_partial = run.spend.unpriced_calls or run.status == "detached"
    return at_least(run.spend.known_usd) if is_partial and run.spend.known_usd else dollars(run.cost_usd)


def replaced_usd(run: Run, tasks_usd: float) -> float:
    """What was paid for work that has since been given a fresh start, redone or taken out of the workflow."""
    # Each task's cost is rounded, which leaves a trace in a long sum.
    left = run.spend.known_usd - tasks_usd
    return round(left, 10) if left > 1e-7 else 0.0
