"""Reading a reply with a user's own markers, which are regular expressions and so get a time limit."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from orchestrator.checks.patterns import found, time_limited
from orchestrator.core.tasks import Agent
from orchestrator.core.verdicts import Matcher
from orchestrator.project.agents import Agents

_Result = TypeVar("_Result")


def has_own_markers(agent: Agent) -> bool:
    return agent.markers != _built_in(agent.name).markers


@cache
def _built_in(name: str) -> Agent:
    return Agents(None).get(name, Agent(name))


async def with_time_limit(read: Callable[[Matcher], _Result], seconds: float) -> _Result:
    """The limit is on all the markers and lines together. Raises `CallError` when it is reached."""
    return await time_limited(lambda: read(partial(found, at_start=True)), seconds=seconds, noun="marker")
