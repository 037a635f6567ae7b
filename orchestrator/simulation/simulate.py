"""Comparing configs of one workflow under a scenario."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends import create_backend
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import Options
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.prepare import Setup, prepare_run
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.project.root import Project
from orchestrator.simulation.fake_models import FakeBackend, simulated_check
from orchestrator.simulation.results import Result, result_of
from orchestrator.simulation.runner import VariantRunner
from orchestrator.simulation.scenario import Scenario
from orchestrator.simulation.timeline import Timeline
from orchestrator.simulation.variants import Variant
from orchestrator.workflow.items import read_items

USUAL_RUNS = 1000
# Tasks times runs: what the default number of runs keeps to, and the most that may be asked for.
USUAL_WORK, MAX_WORK = 20_000, 10_000_000

# What bears on scheduling and routing. The rest of a task reads replies, starts programs or waits for a person.
_KEPT = (
    *("name", "agent", "needs", "after", "allow_failures", "backend", "tier", "ladder", "model", "effort"),
    *("verdict", "timeout", "on_timeout", "budget_usd", "check_first"),
)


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
    tasks = [
        Task(
            **{key: getattr(task, key) for key in _KEPT},
            checks=[simulated_check(check, index, scenario, timeline) for index, check in enumerate(task.checks)],
            for_each=_numbers(task, workflow, cwd, options.limit),
        )
        for task in workflow.tasks
    ]
    hollow = replace(workflow, tasks=tasks)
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
    warnings += _idle_names(scenario, {name for runner in runners for name in runner.names}, {t.name for t in tasks})
    return Simulation(runs, seed, size, results, list(dict.fromkeys(warnings)))


def _numbers(task: Task, workflow: Workflow, cwd: str, limit: int | None) -> range | None:
    """A batch's items matter only by how many they are."""
    try:
        return None if task.for_each is None else range(sum(1 for _ in read_items(task, workflow, cwd, limit)))
    except InputError as error:
        where = workflow.locate(("tasks", task.name, "for_each")) if workflow.locate else task.name
        raise InputError(f"{where}: {error}") from None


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
    for name in (name for name in scenario.difficulty if name not in tasks):
        yield f"the scenario has a difficulty for '{name}', which is not a task.{did_you_mean(name, sorted(tasks))}"
