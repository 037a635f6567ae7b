"""`orchestrate auto`: see, set, try and rate judged routing."""

import sys
from typing import Any

import click

from orchestrator.cli.format import dollars, json_option, plain, print_json, table, warn
from orchestrator.cli.journal import open_journal
from orchestrator.cli.main import EXIT_FAILED
from orchestrator.core.calls import Turn
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import DEFAULT_AGENT, Task
from orchestrator.routing.efforts import EFFORTS

_MOST_TEXT = 2**24


@click.group("auto")
def command() -> None:
    """Have a decision service judge each task's model and effort."""


@command.command("status")
@json_option
def _status(as_json: bool) -> None:
    """Show the mode, the service, and the model in each slot."""
    from orchestrator.auto.status import status
    from orchestrator.cli.decisions import start_text
    from orchestrator.project.root import Project

    now = status(Project.find())
    if as_json:
        print_json(now)
        return
    settings, service = now.settings, now.services[now.settings.service]
    rows = [
        ("mode", now.mode.upper() + (f": {now.locked}" if now.locked else "")),
        ("service", f"{settings.service}: {service.model} at {service.endpoint}"),
        ("key", f"{service.key} is {'set' if service.key_present else 'not set'}"),
        ("preset", f"{settings.preset}. {now.presets[settings.preset].summary}"),
        ("main model", now.main_model + ("" if settings.main_model else " (from the config)")),
        ("effort cap", settings.effort_cap),
        ("allowed", ", ".join(settings.allow) or "any model in the catalog"),
    ]
    for name, slot in now.slots.items():
        effort = f"from {start_text(slot.start)}" if slot.start else "with no automatic effort"
        rows.append((name, f"unusable: {slot.unusable}" if slot.unusable else f"{slot.model} {effort}"))
    click.echo(table(rows))
    if now.unaccepted:
        warn(f"{now.unaccepted}.")


@command.command("set")
@click.argument("pairs", metavar="KEY=VALUE...", nargs=-1, required=True)
@json_option
def _set(pairs: tuple[str, ...], as_json: bool) -> None:
    """Write keys of [auto] in orchestrator.toml, such as mode=auto.

    `allow` takes models separated by commas, and `KEY=` unsets a key. Setting `endpoint` also accepts it.
    """
    from orchestrator.auto.load import main_lock, set_auto, unaccepted
    from orchestrator.project.root import Project

    project = Project.find()
    auto = set_auto(project, dict(map(_setting, pairs)))
    for warning in filter(None, (main_lock(project, auto), unaccepted(auto))):
        warn(f"{warning}.")
    if as_json:
        print_json(auto.settings)
    else:
        click.echo(plain(f"Wrote {project.settings_path}. The mode is {auto.settings.mode.upper()}."))


@command.command("preview")
@click.argument("text")
@click.option("--agent", default=DEFAULT_AGENT, metavar="NAME", help="The agent that would do the task.")
@click.option("--model", metavar="MODEL", help="An explicit model, which leaves only the effort to judge.")
@click.option("--effort", type=click.Choice(EFFORTS, case_sensitive=False), help="An explicit effort.")
@click.option("--main-model", metavar="MODEL", help="The model whose family and prefix the route keeps.")
@click.option("--preset", metavar="ID", help="Another wording of the questions.")
@click.option("--fork", is_flag=True, help="As a task that continues a conversation.")
@json_option
def _preview(text: str, agent: str, model: str | None, effort: Any, fork: bool, as_json: bool, **given: str) -> None:
    """Show the route that TEXT would get, and bind nothing. `-` reads it from stdin."""
    import anyio

    from orchestrator.auto.preview import preview
    from orchestrator.cli.decisions import decision_lines
    from orchestrator.project.root import Project

    if text == "-" and len(text := sys.stdin.buffer.read(_MOST_TEXT + 1).decode(errors="replace")) > _MOST_TEXT:
        raise InputError(f"the text is too long: the limit is {_MOST_TEXT:,} characters.")
    task = Task(
        "preview",
        agent,
        text,
        model=model,
        effort=effort,
        extras={"conversation": [Turn("user", "")]} if fork else None,
    )
    decision = anyio.run(preview, Project.find(), task, {key: value for key, value in given.items() if value})
    if as_json:
        print_json(decision)
        return
    click.echo(plain("\n".join(decision_lines(decision, preview=True))))
    if decision.choices:
        click.echo("Certainty and the distribution are the service's confidence in its answer, not a success rate.")


@command.command("test")
@json_option
def _test(as_json: bool) -> None:
    """Send the service a fixed sample. Exits with 1 if it gives no valid answer."""
    import anyio

    from orchestrator.auto.preview import check_connection
    from orchestrator.project.root import Project

    result = anyio.run(check_connection, Project.find())
    if as_json:
        print_json(result)
    else:
        said = f"answered in {result.seconds:.1f} s, cost {dollars(result.cost_usd)}" if result.ok else result.reason
        click.echo(plain(f"{'✓' if result.ok else '✗'} {result.model} at {result.endpoint}: {said}"))
    raise SystemExit(0 if result.ok else EXIT_FAILED)


@command.command("rate")
@click.argument("words", metavar="[[RUN] TASK] RATING", nargs=-1, required=True)
@json_option
def _rate(words: tuple[str, ...], as_json: bool) -> None:
    """Rate an applied decision, the latest by default.

    RATING is right, too-high, too-low or unsure; `withdraw` removes one. A rating changes no route: see `tune`.
    """
    from orchestrator.auto.decisions import rate, withdraw
    from orchestrator.cli.summary import rung

    if len(words) > 3:
        raise click.UsageError("Give at most a run, a task and a rating.")
    run, task = (None, None, *words[:-1])[-2:]
    withdrawn = words[-1].lower() == "withdraw"
    with open_journal() as journal:
        rating = withdraw(journal, run, task) if withdrawn else rate(journal, words[-1], run, task)
    if as_json:
        print_json({"withdrawn": withdrawn, "rating": rating})
        return
    first = rating.judgement.rungs[0]
    about = f"{rung(first.model, first.effort)} for {rating.task} in run {rating.run}"
    click.echo(plain(f"Withdrew the rating of {about}." if withdrawn else f"Rated {about}: {rating.grade}."))


def _setting(pair: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in pair.partition("="))
    if not equals:
        raise click.UsageError("Give each setting as KEY=VALUE, such as mode=auto.")
    if key == "allow":
        return key, value.replace(",", " ").split() or None
    return key, float(value) if key == "timeout" and value.replace(".", "", 1).isdecimal() else value or None
