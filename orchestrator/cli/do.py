"""`orchestrate do`: one task, with no workflow file."""

import sys
from collections.abc import Callable
from typing import Any, Literal

import click
import msgspec
from msgspec.structs import replace

from orchestrator.cli.launch import launch, run_options
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import DEFAULT_AGENT, Check, Task
from orchestrator.core.workflows import Workflow

protect_option = click.option(
    "--protect", multiple=True, metavar="PATH", help="A path that must not change. May be repeated."
)


def agent_options(function: Callable[..., None]) -> Callable[..., None]:
    """What a workflow file would say about the coding agent."""
    allow = click.option("--allow", multiple=True, metavar="RULE", help="Grant the agent more. May be repeated.")
    setup = click.option("--setup", metavar="COMMAND", help="Prepare each worktree with this shell line.")
    return setup(allow(function))


@click.command("do")
@click.argument("text")
@click.option(
    "--check", "checks", multiple=True, metavar="COMMAND", help="A shell line that must pass. May be repeated."
)
@click.option("--agent", default=DEFAULT_AGENT, metavar="NAME", help="Who does the task, and so its first tier.")
@protect_option
@agent_options
@run_options
def command(
    text: str,
    checks: tuple[str, ...],
    agent: str,
    protect: tuple[str, ...],
    setup: str | None,
    allow: tuple[str, ...],
    **options: Any,
) -> None:
    """Do one task, going up a tier each time a check fails.

    TEXT is the task, or - to read it from stdin.
    """
    prompt = sys.stdin.read() if text == "-" else text
    if not prompt.strip():
        raise InputError("the task is empty. Say what to do.")
    blank = blank_task(options["backend"], setup, protect, allow)
    task = replace(blank, agent=agent, prompt=prompt, checks=[Check(command=line) for line in checks])
    workflow = Workflow([task], name="do")
    launch({"type": "tasks", "workflow": msgspec.to_builtins(workflow)}, **options | {"escalate": True})


def blank_task(backend: str | None, setup: str | None, protect: tuple[str, ...], allow: tuple[str, ...]) -> Task:
    """What the options say of a task. Its prompt will be text, not a template."""
    workspace: Literal["worktree"] | None = "worktree" if setup or protect else _workspace(backend)
    return Task("task", template=False, workspace=workspace, setup=setup, protected=protect, allow=allow)


def _workspace(backend: str | None) -> Literal["worktree"] | None:
    """A program of the user's may edit files as a coding agent does, and here no file can ask for a worktree."""
    from orchestrator.git.command import checkout_of
    from orchestrator.project.root import Project

    spec = Project.find().settings.backends.get(backend or "")
    return "worktree" if spec and spec.type == "command" and checkout_of(".") else None
