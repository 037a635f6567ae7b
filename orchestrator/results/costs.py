"""The parts of a run's cost that make its tasks add up to its total."""

from orchestrator.results.values import Run, TaskResult


def known_usd(result: TaskResult) -> float:
    """A task's cost, less any calls whose cost is unknown."""
    if result.cost_usd is not None:
        return result.cost_usd
    return result.other_cost_usd + sum(call.cost_usd or 0.0 for call in result.calls)


def replaced_usd(run: Run, tasks_usd: float) -> float:
    """What was paid for work that has since been given a fresh start, redone or taken out of the workflow."""
    # Each task's cost is rounded, which leaves a trace in a long sum.
    left = run.spend.known_usd - tasks_usd
    return round(left, 10) if left > 1e-7 else 0.0
