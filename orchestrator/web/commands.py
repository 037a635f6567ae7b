"""What the pages can do. Each struct is the body of one POST."""

from typing import Any

import anyio.from_thread
from msgspec import Struct

from orchestrator import control
from orchestrator.api import Orchestrator
from orchestrator.auto import decisions
from orchestrator.auto.load import set_auto
from orchestrator.auto.preview import check_connection
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from orchestrator.routing.keys import KILL_SWITCH
from orchestrator.web.frontier import TunedTable, apply_point, apply_start


class Write(Struct, forbid_unknown_fields=True):
    def perform(self, project: Project, table: TunedTable | None) -> object:
        """Runs in a worker thread."""
        raise NotImplementedError


class Stop(Write):
    run: str
    now: bool = False

    def perform(self, project: Project, table: TunedTable | None) -> object:
        Orchestrator(journal=project.journal_path).stop(self.now, self.run)
        return {}


class Approve(Write):
    run: str
    task: str
    note: str = ""

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return {"goes_on": Orchestrator(journal=project.journal_path).approve(self.task, self.note, self.run)}


class KillSwitch(Write):
    on: bool

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return {"unreached": control.set_config(project, {KILL_SWITCH: not self.on})}


class Rate(Write):
    """No grade withdraws the rating."""

    run: str
    task: str
    grade: str | None

    def perform(self, project: Project, table: TunedTable | None) -> object:
        with Journal(project.journal_path) as journal:
            if self.grade is None:
                return decisions.withdraw(journal, self.run, self.task)
            return decisions.rate(journal, self.grade, self.run, self.task)


class SetAuto(Write):
    changes: dict[str, Any]

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return set_auto(project, self.changes).settings


class CheckConnection(Write):
    """`changes` have been typed, and not saved."""

    changes: dict[str, Any] = {}

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return anyio.from_thread.run(check_connection, project, self.changes)


class ApplyPoint(Write):
    point: int

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return apply_point(project, table, self.point)


class ApplyStart(Write):
    agent: str
    tier: str

    def perform(self, project: Project, table: TunedTable | None) -> object:
        return apply_start(project, self.agent, self.tier)


WRITES: dict[str, type[Write]] = {
    "stop": Stop,
    "approve": Approve,
    "kill-switch": KillSwitch,
    "rate": Rate,
    "auto": SetAuto,
    "auto/test": CheckConnection,
    "frontier/point": ApplyPoint,
    "frontier/start": ApplyStart,
}
