"""One config's plan, driven again and again under a scenario."""

from msgspec.structs import replace

from orchestrator.engine.prepare import callers_of, routes_of
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import drive
from orchestrator.simulation.fake_models import FakeBackend, FakeModels, Profile, profile_of
from orchestrator.simulation.results import Tally, tally_of
from orchestrator.simulation.scenario import Scenario
from orchestrator.simulation.switch import Switch, killed
from orchestrator.simulation.timeline import Timeline

# More tasks side by side share more timers, but stop fitting in the processor's cache.
_TASKS_TOGETHER = 800


class VariantRunner:
    """`names` has all that an outage could call the models that this plan can reach."""

    def __init__(self, plan: PreparedRun, scenario: Scenario, timeline: Timeline) -> None:
        self.tasks = sum(plan.sizes.get(task.name, 1) or 0 for task in plan.tasks)
        self.names: set[str] = set()
        self._scenario, self._timeline = scenario, timeline
        self._router = plan.policy.current()
        self._killed = killed(self._router, plan.project)
        # With no project, nothing looks at the config file again.
        self._plan = replace(plan, project=None, warnings=[])
        self._checks = {task.name: len(task.checks) for task in plan.tasks}
        self._profiles: dict[str, Profile] = {}
        routes = (route for task in plan.tasks for caller in callers_of(task) for route in routes_of(plan, caller))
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
        timeline, plan, at = self._timeline, self._plan, self._scenario.kill_switch_at
        world = FakeModels(self._scenario, self._profiles, self._checks, seed, timeline)
        switch = Switch(plan.policy, self._killed if at == 0 else self._router)

        async def throw(driver: Driver) -> None:
            await timeline.sleep(at or 0)
            switch.thrown = self._killed
            driver.refresh()

        own = {id(backend): FakeBackend(backend, world) for backend in plan.backends.values()}
        backends = {name: own[id(backend)] for name, backend in plan.backends.items()}
        plan = replace(plan, backends=backends, policy=switch, now=timeline.now, retries=Retries(jitter=world.jitter))
        run = await drive(plan, watchers=[throw] if at else [], poll=False)
        return tally_of(run, world.spent_usd, timeline.now())
