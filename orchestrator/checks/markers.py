"""Reading a reply with a user's own markers, which are regular expressions and so get a time limit."""

from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import TypeVar

from orchestrator.checks import patterns
from orchestrator.core.errors import CallError
from orchestrator.core.tasks import Agent
from orchestrator.core.verdicts import Matcher
from orchestrator.processes.threads import in_thread
from orchestrator.project.agents import Agents

_Result = TypeVar("_Result")
# Nearly every reply is read within this time, and so needs no thread.
_BRIEF_SECONDS = 0.01


def has_own_markers(agent: Agent) -> bool:
    return agent.markers != _built_in(agent.name).markers


@cache
def _built_in(name: str) -> Agent:
    return Agents(None).get(name, Agent(name))


async def with_time_limit(read: Callable[[Matcher], _Result], seconds: float) -> _Result:
    """The limit is on all the markers and lines together. Raises `CallError` when it is reached."""
    try:
        return read(_matcher(_BRIEF_SECONDS))
    except TimeoutError:
        seconds = min(seconds, patterns.MAX_SECONDS)
    try:
        return await in_thread(read, _matcher(seconds))
    except TimeoutError as error:
        raise CallError(
            f"the marker `{error}` took over {seconds:g} s on this reply. "
            "Rewrite it so that no repeated part can match the same text in two ways."
        ) from None


def _matcher(seconds: float) -> Matcher:
    deadline = monotonic() + seconds

    def matches(pattern: str, line: str) -> object:
        try:
            return patterns.compiled(pattern).match(line, timeout=max(deadline - monotonic(), 0), concurrent=True)
        except TimeoutError:
            raise TimeoutError(pattern) from None

    return matches
