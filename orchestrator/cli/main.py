"""The entry point: finds the subcommand, and turns our errors into a message and an exit code."""

import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from orchestrator.core.errors import InputError, JournalError, OutputError

# Each is the `command` of the module of that name. Only the one in use is imported.
SECTIONS = {
    "Start": ("demo", "init"),
    "Run": ("run", "do", "phase"),
    "Control": ("resume", "stop", "approve", "runs", "show", "prune"),
    "Routing": ("resolve", "config", "auto", "chat"),
    "Cost": ("simulate", "replay", "tune", "report"),
    "Serve": ("ui", "mcp", "worker"),
}
EXIT_FAILED, EXIT_BAD_INPUT, EXIT_PAUSED, EXIT_INTERRUPTED = 1, 2, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)
        command: click.Command = import_module(f"orchestrator.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{n:8}", self.get_command(ctx, n).get_short_help_str(70)) for n in names])

    def invoke(self, ctx: click.Context) -> Any:
        for name in ("stdout", "stderr"):
            # A closed stream, or one that cannot show a tick, is no reason to fail a run that has been paid for.
            if getattr(sys, name) is None:
                setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115, PTH123
            if isinstance(stream := getattr(sys, name), TextIOWrapper):
                stream.reconfigure(errors="replace")
        try:
            for argument in ctx.args:
                if argument != argument.encode(errors="replace").decode():
                    raise InputError(f"the argument {argument!a} is not UTF-8 text.")
            return super().invoke(ctx)
        except (InputError, JournalError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(EXIT_BAD_INPUT)
        except BrokenPipeError:
            raise
        except (OSError, OutputError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tier-orchestrator")
def main() -> None:
    """Run AI agents unattended: start on a cheap model, check the work, go up a tier only when it fails."""
