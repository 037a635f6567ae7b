"""`orchestrate do`: one task, with no workflow file."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import click
import msgspec
from msgspec.structs import replace

from orchestrator.cli.launch import launch, run_options
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import DEFAULT_AGENT, DEFAULT_TIMEOUT, Check, Task
from orchestrator.core.workflows import Workflow

_REPEATED = {
    ("--protect", "protected", "PATH"): "Its files must not change, though new ones may be added.",
    ("--removable-test", "removable_tests", "PATTERN"): "Tests that the work may remove or skip: an id, file or '*'.",
    ("--ignore-failure", "ignore_failures", "PATTERN"): "Tests whose failure fails no check: an id, file or '*slow*'.",
    ("--junit", "junit", "PATH"): "The JUnit XML file that a check writes: one for each --check, or '' for none.",
}


def evidence_options(function: Callable[..., None]) -> Callable[..., None]:
    """What a workflow file would say about the tests. `task_of` takes them."""
    for (flag, name, metavar), text in reversed(_REPEATED.items()):
        function = click.option(flag, name, multiple=True, metavar=metavar, help=f"{text} May be repeated.")(function)
    return function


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
@click.option("--ladder", metavar="MODEL,MODEL", help="The models to try, cheapest first, in place of tiers.")
@click.option("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="The limit on each attempt.")
@evidence_options
@agent_options
@run_options
def command(text: str, checks: tuple[str, ...], agent: str, ladder: str | None, timeout: float, **options: Any) -> None:
    """Do one task, going up a tier each time a check fails.

    TEXT is the task, or - to read it from stdin.
    """
    prompt = sys.stdin.read() if text == "-" else text
    if not prompt.strip():
        raise InputError("the task is empty. Say what to do.")
    task = replace(task_of([Check(command=line) for line in checks], options), agent=agent, prompt=prompt)
    if not 0 < timeout < math.inf:
        raise InputError(f"--timeout is a number of seconds above 0, not {timeout:g}.")
    models = None if ladder is None else ladder.replace(",", " ").split()
    if models == []:
        raise InputError("--ladder names no model. Give them cheapest first, as in --ladder haiku,sonnet.")
    workflow = Workflow([replace(task, ladder=models, timeout=timeout)], name="do")
    launch({"type": "tasks", "workflow": msgspec.to_builtins(workflow)}, **options | {"escalate": True})


def task_of(checks: Sequence[Check], options: dict[str, Any]) -> Task:
    """The task that `evidence_options` and `agent_options` describe. It takes them out of `options`."""
    keys = {key: options.pop(key) for key in ("setup", "protected", "removable_tests", "ignore_failures")}
    if junit := options.pop("junit"):
        if len(junit) != len(checks):
            given = f"{len(junit)} --junit for {len(checks)} --check"
            raise InputError(f"there are {given}. Give one for each check, in order, and '' where it writes no file.")
        checks = [replace(check, junit=path or None) for check, path in zip(checks, junit, strict=True)]
    workspace: Literal["worktree"] | None
    workspace = "worktree" if any(junit) or any(keys.values()) else _workspace(options["backend"])
    # Its prompt will be text, not a template.
    return Task("task", checks=checks, template=False, workspace=workspace, allow=options.pop("allow"), **keys)


def _workspace(backend: str | None) -> Literal["worktree"] | None:
    """A program of the user's may edit files as a coding agent does, and here no file can ask for a worktree."""
    from orchestrator.git.command import checkout_of
    from orchestrator.project.root import Project

    spec = Project.find().settings.backends.get(backend or "")
    return "worktree" if spec and spec.type == "command" and checkout_of(".") else None
