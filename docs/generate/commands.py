"""Each command and option, from click."""

import inspect

import click

from docs.generate.markdown import codes, table
from orchestrator.cli.main import SECTIONS, main


def page():
    yield "# Commands"
    yield "`orchestrate COMMAND --help` prints the same. [The loop](loop.md#results) has the exit codes."
    yield table(
        ["to", "commands"],
        [(title, ", ".join(f"[`{name}`](#{name})" for name in names)) for title, names in SECTIONS.items()],
    )
    described = {}
    for name in main.list_commands(None):
        yield from command(name, main.get_command(None, name), described)


def command(name, found, described):
    """`described` has the command under which each option was first described."""
    context = click.Context(found)
    usage = " ".join(piece for piece in found.collect_usage_pieces(context) if piece != "[OPTIONS]")
    yield f"{'#' * (len(name.split()) + 1)} {name}"
    yield f"`{f'orchestrate {name} {usage}'.strip()}`"
    yield inspect.cleandoc(found.help)
    own, shared = [], {}
    for option in found.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            # An option of `simulate` with no help of its own means what it does for `run`.
            first = described.setdefault(record, name) if option.help or name != "simulate" else "run"
            if first == name or option.name == "as_json":
                own.append((f"`{record[0]}`", " ".join(record[1].split())))
            else:
                shared.setdefault(first, []).append(option.opts[0])
    if own:
        yield table(["option", "meaning"], own)
    for first, options in shared.items():
        yield f"As for [`{first}`](#{first.replace(' ', '-')}): {codes(options)}."
    for word, inner in getattr(found, "commands", {}).items():
        yield from command(f"{name} {word}", inner, described)
