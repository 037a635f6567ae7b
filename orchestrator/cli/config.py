"""`orchestrate config`: read, edit and check the routing config."""

import json
from typing import Any

import click

from orchestrator.cli.format import json_option, plain, print_json, warn
from orchestrator.core.errors import InputError


@click.group()
def command() -> None:
    """Read, edit and check .planning/config.json."""


@command.command("get")
@click.argument("key", required=False)
@json_option
def get(key: str | None, as_json: bool) -> None:
    """Print a dotted KEY, or its default if it is not written; with no KEY, the whole file."""
    from orchestrator.project.gsd_config import check_key, read_config
    from orchestrator.project.root import Project
    from orchestrator.routing.config import DEFAULTS
    from orchestrator.routing.keys import KEYS, lookup

    data = read_config(Project.find())
    value = data if key is None else lookup(data, key)
    if key is not None and value is None:
        if key not in data and not any(known.startswith(f"{key}.") for known in KEYS):
            check_key(key)
        value = DEFAULTS.get(key)
    if isinstance(value, str) and not as_json:
        click.echo(plain(value).encode(errors="backslashreplace"))
    else:
        click.echo(json.dumps(value, indent=None if as_json else 2))


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@json_option
def set_(key: str, value: str, as_json: bool) -> None:
    """Write one dotted KEY, and keep the rest of the file.

    VALUE is JSON or plain text, and `null` unsets the key. A list of models may be written A,B.
    """
    from orchestrator.control import set_config
    from orchestrator.project.agents import Agents
    from orchestrator.project.gsd_config import load_config
    from orchestrator.project.root import Project
    from orchestrator.project.routers import build_router

    project, typed = Project.find(), _typed(key, value)
    unreached = set_config(project, {key: typed})
    if as_json:
        print_json({"key": key, "value": typed, "path": str(project.config_path)})
    else:
        click.echo(f"{key} = {json.dumps(typed)}")
    # The value is written by now, so a fault elsewhere is no reason to report failure.
    try:
        warnings = build_router(project, load_config(project), Agents(project)).config.warnings
    except InputError as error:
        warnings = (str(error),)
    for warning in warnings:
        warn(warning)
    # A kill-switch that did not arrive must not look like success.
    if unreached:
        raise click.ClickException("\n".join(unreached))


def _typed(key: str, text: str) -> Any:
    from msgspec import DecodeError
    from msgspec.json import decode

    try:
        return decode(text.lower() if text.lower() in ("true", "false") else text)
    except (DecodeError, UnicodeError, RecursionError):
        if text.lstrip().startswith(("[", "{")) and key.startswith(("dynamic_routing.", "model")):
            raise InputError(f"{key}: the value is not valid JSON. Put it in single quotes for the shell.") from None
    if key == "dynamic_routing.provider_escalation":
        return [model.strip() for model in text.split(",") if model.strip()]
    return text


@command.command("check")
@json_option
def check(as_json: bool) -> None:
    """Say what in the config, settings and agent files is broken, ignored or cannot work.

    Exits with 2 if a run could not start, and with 0 otherwise.
    """
    from orchestrator.auto.load import load_auto
    from orchestrator.core.tasks import Task
    from orchestrator.project.agents import Agents
    from orchestrator.project.gsd_config import load_config
    from orchestrator.project.root import Project
    from orchestrator.project.routers import build_router

    project = Project.find()
    agents = Agents(project)
    router = build_router(project, load_config(project), agents, auto=load_auto(project))
    warnings, tasks = [*router.config.warnings, *agents.warnings()], []
    for name in agents:
        try:
            tasks.append(Task(name, agents[name].name))
        except InputError as error:
            warnings.append(str(error))
    warnings += router.notes(tasks)
    ladder = router.ladder(tasks[0])
    path = str(project.config_path) if project.config_path.exists() else None
    if as_json:
        print_json({"path": path, "escalation": not ladder.disabled, "warnings": warnings})
        return
    for warning in warnings:
        warn(warning)
    count = f"{len(warnings) or 'no'} warning{'' if len(warnings) == 1 else 's'}"
    click.echo(plain(f"{path or 'No config file, so the defaults apply'}: {count}."))
    state = f"off: {ladder.disabled}" if ladder.disabled else f"on, with max_escalations {ladder.max_escalations}"
    click.echo(f"Escalation is {state}.")
