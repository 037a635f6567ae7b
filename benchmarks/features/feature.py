"""What a feature's scenario holds: a project's files, what its models answer, and how each interface runs it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.mock_api import MockApi

RUN = ("run", "workflow.yaml")
PROGRAM = """\
import asyncio
from orchestrator import Hook, Orchestrator
{prelude}
async def main():
    async with Orchestrator({options}journal=".orchestrator/journal.db", logger=False) as orchestrator:
        {body}

asyncio.run(main())
"""


def program(body='await orchestrator.run("workflow.yaml")', options="", prelude=""):
    """A user's script. `options` go to its `Orchestrator`."""
    return PROGRAM.format(body=body.replace("\n", "\n        "), options=options and f"{options}, ", prelude=prelude)


def workflow(tasks, backend="anthropic", **keys):
    return {"workflow.yaml": json.dumps({"backend": backend, "concurrency": 20, "tasks": tasks, **keys}, indent=1)}


@dataclass
class Ran:
    """What a run has left: its folder, the API's mock, and its tasks as `show --json` gives them."""

    size: int
    folder: Path
    api: object
    tasks: dict


@dataclass
class Feature:
    """`python` and `commands` are None where the feature has no form in that interface."""

    title: str
    usual: int
    unit: str
    # The project's files at a size.
    files: Callable[[int], dict]
    # Whether a `Ran` shows the feature at work, so that no figure is that of a run which left it out.
    was_used: Callable[[Ran], object]
    # The mock of the API, for one run at a size.
    api: Callable[[int], object] = lambda size: MockApi()
    python: str | None = program()
    # In each argument, {size} stands for the size.
    commands: Sequence[Sequence[str]] | None = (RUN,)
    in_repository: bool = False
