"""`orchestrate run`: the main job."""

from typing import Any

import click

from orchestrator.cli.launch import launch, run_options
from orchestrator.core.errors import InputError


def parse_inputs(pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if pair.find("=") < 1:
            raise InputError(f"--input {pair}: expected NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


input_option = click.option("--input", "inputs", multiple=True, metavar="NAME=VALUE", help="Set `inputs.NAME`.")


@click.command()
@click.argument("file")
@input_option
@run_options
@click.option("--explore", type=click.IntRange(1), metavar="N", help="Try N sampled tasks on every rung, for `tune`.")
@click.option("--label", metavar="COLUMN", help="With --explore: the items' column that holds the right answer.")
@click.option("--reuse", is_flag=True, help="With --explore: keep the trials that have been made already.")
def command(file: str, inputs: tuple[str, ...], explore: int | None, **options: Any) -> None:
    """Run a workflow file."""
    if not explore and (options["label"] is not None or options["reuse"]):
        raise InputError("--label and --reuse are for trials. Add --explore N, the number of items to try.")
    launch({"type": "file", "path": file, "inputs": parse_inputs(inputs)}, explore, **options)
