"""Giving a task's producer the conversation that it continues."""

from collections.abc import Sequence

from orchestrator.core.calls import Call, Turn
from orchestrator.core.extensions import Extension


class EarlierTurns(Extension):
    def prepare_call(self, turns: Sequence[Turn], call: Call, /) -> None:
        call.conversation = turns


EXTENSION = EarlierTurns()
