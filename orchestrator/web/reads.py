"""What the pages ask for. Each method is the answer to one GET."""

from typing import Any

from orchestrator.auto.decisions import decision_of, decisions_of
from orchestrator.auto.status import status
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Task
from orchestrator.journal.ratings import judged_runs, read_ratings
from orchestrator.journal.records import Approve
from orchestrator.journal.store import Journal
from orchestrator.project.agents import Agents
from orchestrator.project.config import load_config
from orchestrator.project.policy import build_router
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.routing.efforts import EFFORTS
from orchestrator.tuning.learning import learn, read_ledger
from orchestrator.tuning.report import Report, report
from orchestrator.web.boards import board, level_of, task_details
from orchestrator.web.folds import Folds


def approvals(journal: Journal, run: str) -> list[str]:
    """The tasks whose answers the run has yet to pick up."""
    return [request.task for request in journal.requests(run) if isinstance(request, Approve)]


class Reads:
    """`tuning` is what `tune` made of a table, if one was given."""

    def __init__(self, root: str, tuning: object = None) -> None:
        self._root = root
        self._tuning = tuning
        self._folds = Folds()

    def now(self) -> Project:
        """A new one each time, since a `Project` reads its settings once."""
        return Project(self._root)

    def journal(self) -> Journal:
        return Journal(self.now().journal_path)

    def project(self) -> dict[str, Any]:
        project = self.now()
        try:
            return {"name": project.root.name, "killed": not load_config(project).escalate_on_failure}
        except InputError as error:
            return {"name": project.root.name, "fault": str(error)}

    def runs(self) -> object:
        if not self.now().journal_path.exists():
            return []
        with self.journal() as journal:
            return journal.runs()

    def run(self, run: str, since: str = "") -> dict[str, Any] | None:
        """What has changed `since` the `version` of an earlier answer; None if nothing has."""
        with self.journal() as journal:
            # Asked before the events are read, or a run that ends in between would look interrupted.
            live, approved = journal.is_live(run), approvals(journal, run)
            with self._folds.current(journal, run) as fold:
                version = f"{fold.position}.{live:d}.{len(approved)}"
                if since == version:
                    return None
                position, _, rest = since.partition(".")
                after = int(position[:18]) if position.isdecimal() and rest.startswith(f"{live:d}") else 0
                return board(fold, live, approved, after) | {"version": version}

    def task(self, run: str, name: str = "") -> dict[str, Any]:
        with self.journal() as journal:
            live, approved = journal.is_live(run), approvals(journal, run)
            with self._folds.current(journal, run) as fold:
                view, history = task_details(fold, name, live, approved), fold.state.histories.get(name)
                rating = next((one for one in read_ratings(journal, run) if one.task == name), None)
                return view | {"decision": history and decision_of(history, rating)}

    def decisions(self, run: str) -> object:
        with self.journal() as journal, self._folds.current(journal, run) as fold:
            return list(decisions_of(journal, run, fold.state.histories).items())

    def spend(self, run: str | None = None) -> Report:
        project = self.now()
        return report(read_ledger(project, run), Prices(project.settings.prices).cost)

    def frontier(self) -> dict[str, Any]:
        return {"table": self._tuning, "agents": learn(self.now())}

    def routing(self, escalate: str = "") -> dict[str, Any]:
        project = self.now()
        agents = Agents(project)
        router = build_router(project, load_config(project), agents, escalate=bool(escalate))
        ladders, faults = {}, []
        for name in agents:
            try:
                ladders[name] = router.ladder(Task(name, name))
            except InputError as error:
                faults.append(str(error))
        return {
            "profile": router.config.model_profile,
            "runtime": router.config.runtime or router.catalog.home,
            "warnings": [*router.config.warnings, *faults, *router.notes(Task(name, name) for name in ladders)],
            "agents": [
                {
                    "name": name,
                    "tier": ladder.agent.tier,
                    "phase": ladder.agent.phase,
                    "routes": ladder.routes,
                    "levels": [level_of(route.rule, route.tier, at) for at, route in enumerate(ladder.routes)],
                    "max_escalations": ladder.max_escalations,
                    "disabled": ladder.disabled,
                    "fallbacks": [route.model for route in ladder.fallbacks],
                }
                for name, ladder in ladders.items()
            ],
        }

    def auto(self) -> dict[str, Any]:
        return {"status": status(self.now()), "efforts": EFFORTS}

    def judged(self) -> object:
        """The runs that hold a decision, newest first."""
        if not self.now().journal_path.exists():
            return []
        with self.journal() as journal:
            judged = set(judged_runs(journal))
            return [summary for summary in journal.runs() if summary.run in judged]
