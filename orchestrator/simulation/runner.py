"""One variant of a workflow, run again and again under a scenario."""

from typing import Any

from msgspec.structs import replace

from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.prepare import callers_of, routes_of
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.resources import Resources
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Scheduler
from orchestrator.engine.session import Session, drive
from orchestrator.extensions import extension
from orchestrator.simulation.fake_models import FakeBackend, FakeModels, Profile, profile_of
from orchestrator.simulation.hollow import CHANCE
from orchestrator.simulation.kill_switch import Overridden, killed
from orchestrator.simulation.results import Tally, tally_of
from orchestrator.simulation.scenario import Scenario
from orchestrator.simulation.timeline import Timeline

# More tasks side by side share more timers, but stop fitting in the processor's cache.
_TASKS_TOGETHER = 800


class VariantRunner:
    """`names` has all that an outage could call the models that this prepared can reach."""

    def __init__(self, prepared: PreparedRun, scenario: Scenario, timeline: Timeline) -> None:
        self.tasks = sum(prepared.sizes.get(task.name, 1) or 0 for task in prepared.tasks)
        self.names: set[str] = set()
        self._scenario, self._timeline = scenario, timeline
        self._router = prepared.policy.current()
        self._killed = killed(self._router, prepared.project)
        self._prepared = replace(prepared, warnings=[])
        self._checks = {task.name: len(task.checks) for task in prepared.tasks}
        self._profiles: dict[str, Profile] = {}
        routes = (
            route for task in prepared.tasks for caller in callers_of(task) for route in routes_of(prepared, caller)
        )
        for route in dict.fromkeys(routes):
            entry = scenario.entry(route.model, self._router.catalog)
            names = {name.lower() for name in (entry, route.model, route.provider) if name}
            self._profiles[route.model] = profile_of(scenario, entry, names)
            self.names |= names

    def play(self, runs: int, seed: int) -> list[Tally]:
        step, tallies = _TASKS_TOGETHER // max(self.tasks, 1) or 1, []
        for first in range(0, runs, step):
            tallies += self._timeline.play(self._run(f"{seed}/{n}") for n in range(first, min(first + step, runs)))
        return tallies

    async def _run(self, seed: str) -> Tally:
        timeline, prepared, at = self._timeline, self._prepared, self._scenario.kill_switch_at
        models = FakeModels(self._scenario, self._profiles, self._checks, seed, timeline)
        policy = Overridden(prepared.policy, self._killed if at == 0 else self._router)

        async def throw(scheduler: Scheduler) -> None:
            await timeline.sleep(at or 0)
            policy.router = self._killed
            scheduler.policy()

        own = {id(backend): FakeBackend(backend, models) for backend in prepared.backends.values()}
        backends = {name: own[id(backend)] for name, backend in prepared.backends.items()}
        resources = Resources(BackendPool(timeline))
        session = Session(seed, resources, extension, Retries(jitter=models.jitter), watchers=[throw] if at else [])
        schedulers: list[Any] = []
        session.on_start = schedulers.append
        if prepared.decided_late:
            inputs = {**prepared.workflow.inputs, CHANCE: models.chance}
            prepared = replace(prepared, workflow=replace(prepared.workflow, inputs=inputs))
        run = await drive(replace(prepared, backends=backends, policy=policy), session)
        graph = schedulers[0].tasks.graph
        count = graph.items_passed_over + sum(prepared.sizes.get(name, 1) or 0 for name in graph.passed_over)
        return tally_of(run, models.spent_usd, timeline.now(), count)
