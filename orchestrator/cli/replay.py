"""`orchestrate replay`: what a ladder would have done on recorded outcomes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli.format import dollars, json_option, plain, print_json, table
from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.tuning.replay import Score


def check_error_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, fault in (("--false-reject", "rejects right"), ("--false-accept", "accepts wrong")):
        option = click.option(name, type=float, default=0.0, metavar="P", help=f"Chance that a check {fault} work.")
        command = option(command)
    return command


def arrows(ladder: Sequence[str]) -> str:
    return plain(" → ".join(ladder))


def with_thresholds(score: "Score") -> str:
    least = score.confidence
    return arrows([f"{model} (≥ {least[model]!r})" if model in least else model for model in score.ladder])


def sentence(score: "Score") -> str:
    return f"{with_thresholds(score)} passes {score.pass_rate:.1%} for {dollars(score.cost_usd)}"


@click.command("replay")
@click.argument("path", metavar="TABLE")
@click.option("--ladder", required=True, metavar="A,B,C", help="The models to try, in order.")
@click.option("--confidence", multiple=True, metavar="MODEL=P", help="The least confidence at which its reply stands.")
@check_error_options
@json_option
def command(
    path: str, ladder: str, confidence: tuple[str, ...], false_accept: float, false_reject: float, as_json: bool
) -> None:
    """Show what a ladder would have done on recorded outcomes.

    TABLE is a CSV file with the columns task, model, passed and cost_usd.
    """
    from orchestrator.tuning.outcomes import read_outcomes
    from orchestrator.tuning.replay import CheckErrors, replay

    errors = CheckErrors(false_accept, false_reject)
    models = [model.strip() for model in ladder.split(",")]
    if not all(models):
        raise InputError(f"--ladder '{ladder}' has an empty rung. Write model names with commas between them.")
    result = replay(read_outcomes(path, models), models, errors, dict(map(_threshold, confidence)))
    if as_json:
        return print_json(result)

    click.echo(f"{sentence(result)} on {result.tasks:,} tasks.\n")
    rows = [
        (
            use.model,
            f"{use.reached:.1%}",
            dollars(use.cost_usd),
            f"{use.alone.pass_rate:.1%}",
            dollars(use.alone.cost_usd),
        )
        for use in result.rungs
    ]
    click.echo(table([("rung", "reached", "spent", "passes alone", "costs alone"), *rows]))
    if result.wrong_accepted:
        click.echo(f"\nThe check accepts wrong work on {result.wrong_accepted:.1%} of the tasks.")
    top = result.rungs[-1].alone
    if len(models) > 1 and top.cost_usd:
        click.echo(
            f"\n{'Dearer' if result.dearer else 'No dearer'} than going straight to {arrows(top.ladder)}: "
            f"{result.cost_usd / top.cost_usd:.2f} times its cost, "
            f"{100 * (result.pass_rate - top.pass_rate):+.1f} points of pass rate."
        )
    return None


def _threshold(pair: str) -> tuple[str, float]:
    model, _, least = pair.rpartition("=")
    with suppress(ValueError):
        if model and 0 <= float(least) <= 1:
            return model.strip(), float(least)
    raise InputError(f"--confidence {pair}: expected a model and a number from 0 to 1, as in small=0.9.")
