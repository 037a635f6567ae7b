"""`orchestrate mcp`: the loop as tools for a coding agent."""

import math
import re
import signal
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.do import agent_options, evidence_options, task_of
from orchestrator.cli.tracing import tracing
from orchestrator.core.errors import InputError, how_to_install
from orchestrator.core.tasks import Check


@click.command("mcp")
@click.argument("workflows", nargs=-1, metavar="[WORKFLOW]...")
@click.option(
    "--check", "checks", multiple=True, metavar="NAME=COMMAND", help="A shell line that must pass. May be repeated."
)
@click.option("--backend", metavar="NAME", help="For delegated tasks, and workflows that name no back end.")
@click.option("--budget", "budget_usd", type=float, metavar="USD", help="Pause each run when it has spent this.")
@click.option("--escalate", is_flag=True, help="As for `run`. Delegated tasks escalate without it.")
@evidence_options
@agent_options
def command(workflows: tuple[str, ...], checks: tuple[str, ...], **options: Any) -> None:
    """Serve the loop to a coding agent, over MCP.

    The agent can start only the WORKFLOW files. Each task that it delegates gets every --check, unless it picks
    fewer, and the options from --protect on.
    """
    if find_spec("mcp") is None:
        raise InputError(f"the MCP server needs the `mcp` extra. {how_to_install('mcp')}")
    if not 0 <= (options["budget_usd"] or 0) < math.inf:
        raise InputError(f"--budget must be a number, 0 or more, not {options['budget_usd']}.")
    from orchestrator.core.events import Options
    from orchestrator.mcp.offer import Offer

    task = task_of([Check(line, name=name) for name, line in _named(checks).items()], options)
    offer = Offer(str(Path.cwd()), workflows, task, Options(**options))

    from orchestrator.cli.signals import run_with_signals
    from orchestrator.mcp.server import serve

    run_with_signals(partial(serve, offer, tracing), [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], last=1)


def _named(checks: tuple[str, ...]) -> dict[str, str]:
    lines: dict[str, str] = {}
    for check in checks:
        parts = re.fullmatch(r"\s*([\w.:-]+)\s*=\s*(\S.*)", check, re.DOTALL)
        # Otherwise `CI=true pytest` would be a check named CI that runs `true`, and passes anything.
        if parts is None or parts[1].isupper():
            raise InputError(f"--check {check}: expected NAME=COMMAND with a lower-case name, as in 'tests=pytest -q'.")
        if lines.setdefault(parts[1], parts[2]) != parts[2]:
            raise InputError(f"--check {check}: two checks are named '{parts[1]}'. Rename one.")
    return lines
