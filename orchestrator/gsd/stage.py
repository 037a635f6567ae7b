"""One phase's part of a run, as the run's source keeps it."""

from typing import Literal

from msgspec import Struct


class Stage(Struct, omit_defaults=True):
    """What was found as the phase went on, so that a resume builds the same tasks whatever has changed since.

    `step` is the last one whose tasks the run has.
    """

    folder: str
    step: Literal["plan", "review", "execute", "verify"]
    # Whether this run's planner writes the plans.
    is_planned_here: bool = False
    # The commits of earlier runs that the planner, and then the plans, build on.
    planned_on: list[str] = []
    builds_on: list[str] = []
    # The run's branch when the plans began.
    began_at: str = ""
    # A commit with none of the phase's work, whose failing tests are not the phase's to mend.
    before: str = ""
    # Whether each plan was finished at that time, or the unmerged commit that finished it.
    finished: dict[str, bool | str] = {}
    # Where each plan's executor is told to write its summary.
    summaries: dict[str, str] = {}
    # The folders that the plans take for the project's root.
    elsewhere: list[str] = []
    # The project's test command as it was found, or why its tests cannot be run.
    test_command: str = ""
    untested: str = ""
    # The questions before the plans run and after the phase is verified.
    review: str = ""
    confirm: str = ""
    # What the person said when they approved the plans.
    note: str = ""
