"""Comparing configs of one workflow under a scenario."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from orchestrator.backends import create_backend
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import Options
from orchestrator.core.tasks import SIGNALS
from orchestrator.core.workflows import Workflow
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.prepare import Setup, prepare_run
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.project.root import Project
from orchestrator.simulation.fake_models import FakeBackend
from orchestrator.simulation.hollow import hollowed
from orchestrator.simulation.results import Result, result_of
from orchestrator.simulation.runner import VariantRunner
from orchestrator.simulation.scenario import Scenario
from orchestrator.simulation.timeline import Timeline
from orchestrator.simulation.variants import Variant

USUAL_RUNS = 1000
# Tasks times runs: what the default number of runs keeps to, and the most that may be asked for.
USUAL_WORK, MAX_WORK = 20_000, 10_000_000


class Simulation(Struct, frozen=True):
    runs: int
    seed: int
    tasks: int
    configs: Sequence[Result]
    warnings: Sequence[str]


def simulate(
    workflow: Workflow,
    scenario: Scenario,
    configs: Sequence[Variant],
    options: Options,
    cwd: str,
    project: Project | None = None,
    runs: int | None = None,
    seed: int = 0,
) -> Simulation:
    """Each config's differences are taken from the last one's runs."""
    timeline = Timeline()
    hollow, assumptions = hollowed(workflow, scenario, timeline, cwd, project, options.limit)
    setup = Setup(BackendPool(timeline, lambda spec: FakeBackend(create_backend(spec))), timeline, auto=False)
    prepared_runs = [prepare_run(config.applied(hollow), options, cwd, project, setup) for config in configs]
    runners = [VariantRunner(prepared, scenario, timeline) for prepared in prepared_runs]
    size = runners[0].tasks
    runs = runs or max(min(USUAL_RUNS, USUAL_WORK // max(size, 1)), 2)
    if runs * max(size, 1) > MAX_WORK:
        raise InputError(f"{runs:,} runs of {size:,} tasks is over the limit of {MAX_WORK:,} in all. Lower --runs.")

    tallies = [runner.play(runs, seed) for runner in runners]
    results = [result_of(c.name, c.ladder, t, tallies[-1], size) for c, t in zip(configs, tallies, strict=True)]
    warnings = [
        warning
        for config, prepared in zip(configs, prepared_runs, strict=True)
        for warning in _warnings(config, prepared)
    ]
    warnings += [
        f"`match_top`, `confidence` and `agree` are not simulated, so the figures for '{task.name}' say nothing of "
        "them. `run --explore` tries real models."
        for task in workflow.tasks
        if task.match_top or any(check.kind in SIGNALS for check in task.checks)
    ]
    warnings += _idle_names(
        scenario, {name for runner in runners for name in runner.names}, {t.name for t in hollow.tasks}
    )
    warnings += assumptions
    return Simulation(runs, seed, size, results, list(dict.fromkeys(warnings)))


def _warnings(config: Variant, prepared: PreparedRun) -> Iterator[str]:
    yield from prepared.warnings
    router = prepared.policy.current()
    if len(config.ladder) != 1 and all(router.ladder(task).disabled for task in prepared.tasks):
        yield f"'{config.name}' never escalates: {router.ladder(prepared.tasks[0]).disabled}."
    if prepared.project and str(prepared.project.settings.auto.get("mode")).lower() == "auto":
        yield "AUTO is not simulated: every task takes its ordinary route."


def _idle_names(scenario: Scenario, models: set[str], tasks: set[str]) -> Iterator[str]:
    for name in (name for outage in (*scenario.storms, *scenario.outages) for name in outage.only):
        if name.lower() not in models:
            yield f"the scenario has trouble for '{name}', which is never called.{did_you_mean(name, sorted(models))}"
    for what, names in (
        ("a difficulty", scenario.difficulty),
        ("items", scenario.items),
        ("a branch", scenario.branches),
    ):
        for name in (name for name in names if name not in tasks):
            yield f"the scenario has {what} for '{name}', which is not a task.{did_you_mean(name, sorted(tasks))}"
