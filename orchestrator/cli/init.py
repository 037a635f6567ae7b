"""`orchestrate init`: start a project with escalation on."""

from pathlib import Path

import click

from orchestrator.cli.format import json_option, plain, print_json, warn
from orchestrator.core.errors import InputError

_CAP = "dynamic_routing.max_escalations"

STARTER = """\
name: starter
# backend: anthropic    # or claude, codex, gemini, opencode, openai; left out, the config's `runtime` picks
tasks:
  extract:
    prompt: |
      Sam, 70, of Rome, has a friend Maria, who is 34 and moved from Berlin to Lisbon.
      Reply with JSON alone: the friend's "name", "age" and current "city".
    workspace: shared
    # A reply that fails its check is tried again a tier up, with the findings as feedback.
    checks:
      - schema:
          type: object
          required: [name, age, city]
          properties:
            age: {type: integer}
            city: {const: Lisbon}
"""


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Start a project with escalation on, keeping what is there."""
    from orchestrator.project.catalog import load_catalog
    from orchestrator.project.gsd_config import load_config, set_config_values
    from orchestrator.project.root import Project
    from orchestrator.routing.config import FULL_CAP
    from orchestrator.routing.keys import KILL_SWITCH

    project = Project.find()
    config = load_config(project)
    values: dict[str, object] = {} if config.enabled else {"dynamic_routing.enabled": True}
    for tier, alias in load_catalog().tiers.items():
        if tier not in config.tier_models:
            values[f"dynamic_routing.tier_models.{tier}"] = alias
    if config.max_escalations is None:
        # Unwritten, the cap is 1 here and in GSD, and a task that starts light would never reach the heavy tier.
        values[_CAP] = FULL_CAP
    if values:
        set_config_values(project, values)
    workflow = Path("workflow.yaml")
    started = _write_starter(workflow)
    for warning in config.warnings:
        warn(warning)
    if not config.escalate_on_failure:
        warn(f"the kill-switch is on, and was left so. Lift it with `orchestrate config set {KILL_SWITCH} true`.")
    if as_json:
        print_json({"config": str(project.config_path), "set": values, "workflow": str(workflow), "wrote": started})
        return
    click.echo(plain(f"{'Wrote' if values else 'Kept'} {project.config_path}"))
    for key, value in values.items():
        note = f"   # up to {FULL_CAP + 1} attempts for a task, however long its own `ladder` is" * (key == _CAP)
        click.echo(f"  {key} = {str(value).lower()}{note}")
    click.echo(f"{'Wrote' if started else 'Kept'} {workflow}\n\nNext:")
    click.echo(f"  orchestrate run {workflow} --dry-run   # see the models and commands; spends nothing")
    click.echo(f"  orchestrate run {workflow}")


def _write_starter(path: Path) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(STARTER)
    except FileExistsError:
        return False
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return True
