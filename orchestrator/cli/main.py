"""The entry point: finds the subcommand, and turns our errors into a message and an exit code."""

from importlib import import_module
from typing import Any

import click

from orchestrator.core.errors import InputError, JournalError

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
        try:
            return super().invoke(ctx)
        except (InputError, JournalError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(EXIT_BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tier-orchestrator")
def main() -> None:
    """Run AI agents unattended: start on a cheap model, check the work, go up a tier only when it fails."""
