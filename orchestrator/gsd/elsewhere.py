"""Keeping another checkout's path from an executor, which would otherwise look or work there."""

from collections.abc import Sequence

from orchestrator.core.calls import Call
from orchestrator.core.extensions import Extension
from orchestrator.gsd.places import mentions_among


class OtherCheckouts(Extension):
    """A task's extra is the folders. Its prompt stays as the plan has it, since a finished plan is known by that."""

    def prepare_call(self, folders: Sequence[str], call: Call, /) -> None:
        call.prompt = mentions_among(folders).sub(".", call.prompt)


EXTENSION = OtherCheckouts()
