"""What the pages ask for. Each method is the answer to one GET."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from orchestrator.auto.decisions import decisions_of
from orchestrator.auto.ratings import judged_runs
from orchestrator.auto.reach import auto_models, auto_note, auto_of
from orchestrator.auto.status import status
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Task
from orchestrator.journal.store import Journal
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.efforts import EFFORTS
from orchestrator.tuning.learning import learn, report_of
from orchestrator.tuning.report import Report
from orchestrator.web.details import TaskDetails
from orchestrator.web.frontier import TunedTable
from orchestrator.web.rows import level_of
from orchestrator.web.run_view import RunView
from orchestrator.web.waits import ListedWaits

_MOST_RUNS_KEPT = 4


class Queries:
    def __init__(self, root: str, table: TunedTable | None = None) -> None:
        self._root = root
        self.table = table
        self._view_of = lru_cache(_MOST_RUNS_KEPT)(RunView)
        self._waits = ListedWaits()

    def current_project(self) -> Project:
        """A new one each time, since a `Project` reads its settings once."""
        return Project(self._root)

    def journal(self) -> Journal:
        return Journal(self.current_project().journal_path)

    def project(self) -> dict[str, Any]:
        project = self.current_project()
        state: dict[str, Any] = {"name": project.root.name}
        try:
            state["killed"] = not load_config(project).escalate_on_failure
            state["prices"] = project.settings.prices
        except InputError as error:
            state["fault"] = str(error)
        return state

    def runs(self) -> object:
        if not self.current_project().journal_path.exists():
            return []
        with self.journal() as journal:
            return journal.runs()

    def waits(self) -> dict[str, list[str]]:
        with self.journal() as journal:
            return self._waits.by_run(journal)

    def run(self, run: str, since: str = "") -> dict[str, Any] | None:
        """What has changed `since` the `version` of an earlier answer; None if nothing has."""
        with self._current(run) as (_, view):
            return None if since == view.version else view.view(since)

    def task(self, run: str, name: str = "") -> TaskDetails:
        with self._current(run) as (journal, view):
            details = view.details(result := view.task(name))
            details.decision = decisions_of(journal, run, {name: result}).get(name)
            return details

    def decisions(self, run: str) -> object:
        with self._current(run) as (journal, view):
            return list(decisions_of(journal, run, view.tasks if view.timeline.judged else {}).items())

    def spend(self, run: str | None = None) -> Report:
        return report_of(self.current_project(), run)

    def frontier(self) -> dict[str, Any]:
        table = self.table
        checked = table is not None and table.outcomes.has_verdicts
        return {"table": table and table.tuning, "has_verdicts": checked, "agents": learn(self.current_project())}

    def routing(self, escalate: str = "") -> dict[str, Any]:
        project = self.current_project()
        agents = Agents(project)
        router = build_router(project, load_config(project), agents, escalate=bool(escalate), auto=auto_of(project))
        ladders, faults = {}, []
        for name in agents:
            try:
                ladders[name] = router.ladder(Task(name, name))
            except InputError as error:
                faults.append(str(error))
        return {
            "auto": auto_note(router),
            "profile": router.config.model_profile,
            "runtime": router.config.runtime or router.catalog.home,
            "warnings": [*router.config.warnings, *faults, *router.notes(Task(name, name) for name in ladders)],
            "agents": [
                {
                    "name": name,
                    "tier": ladder.agent.tier,
                    "phase": ladder.agent.phase,
                    "routes": ladder.routes,
                    "auto_models": auto_models(router, Task(name, name)),
                    "levels": [level_of(route.rule, route.tier, at) for at, route in enumerate(ladder.routes)],
                    "max_escalations": ladder.max_escalations,
                    "disabled": ladder.disabled,
                    "fallbacks": [route.model for route in ladder.fallbacks],
                }
                for name, ladder in ladders.items()
            ],
        }

    def auto(self) -> dict[str, Any]:
        return {"status": status(self.current_project()), "efforts": EFFORTS}

    def judged(self) -> object:
        """The runs that hold a decision, newest first."""
        if not self.current_project().journal_path.exists():
            return []
        with self.journal() as journal:
            judged = set(judged_runs(journal))
            return [summary for summary in journal.runs() if summary.run in judged]

    @contextmanager
    def _current(self, run: str) -> Iterator[tuple[Journal, RunView]]:
        """The run as it stands, which no other thread changes until the block ends."""
        view = self._view_of(run)
        with self.journal() as journal, view.lock:
            view.follow(journal)
            yield journal, view
