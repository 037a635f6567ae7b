"""Giving the executors what a person said when they approved a phase's new plans."""

from orchestrator.core.calls import Call
from orchestrator.core.extensions import Extension


class ApprovalNote(Extension):
    """A task's extra is the note. Its prompt stays as the plan has it, since a finished plan is known by that."""

    def prepare_call(self, note: str, call: Call, /) -> None:
        call.prompt += f"\n\nA person approved this phase's plans, with a note:\n{note}"


EXTENSION = ApprovalNote()
