"""What `run`, `do`, `phase` and `resume` share: their options, and running in a terminal."""

import resource
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

import click

from orchestrator.cli.format import json_option
from orchestrator.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PAUSED
from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.api import Orchestrator
    from orchestrator.engine.options import RunOptions
    from orchestrator.engine.prepared_run import PreparedRun
    from orchestrator.engine.subscribers import Subscriber
    from orchestrator.hooks.hook import Hook

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])

_STEERING = (
    click.option("--escalate", is_flag=True, help="Re-spawn after a soft failure, whatever the config's `enabled`."),
    click.option("--fail-fast", is_flag=True, help="End the run when a task fails or is exhausted."),
    click.option("--budget", "budget_usd", type=float, metavar="USD", help="Pause when the run has spent this."),
    click.option("--deadline", type=float, metavar="SECONDS", help="Pause after this long."),
    click.option("--concurrency", type=int, metavar="N", help="Tasks at once."),
    click.option("--backend", metavar="NAME", help="The default back end: a type, or a name you have defined."),
    click.option("--wait", is_flag=True, help="Sleep through any outage or usage limit, and then go on."),
    click.option("--limit", type=int, metavar="N", help="Take only the first N items of each batch."),
    click.option("--out", metavar="FILE", help="Write a result for each item to a .jsonl or .csv file."),
    click.option("--log", metavar="FILE", help="Append the events to a file as JSON lines."),
    click.option(
        "--hook",
        "hooks",
        multiple=True,
        metavar="[EVENTS:]COMMAND",
        help="Run this with each event as JSON on stdin: ended, paused, question, accepted. May be repeated.",
    ),
    click.option("--no-hooks", is_flag=True, help="Run no hook of your settings, or of the run's earlier sessions."),
    json_option,
)
_STARTING = (
    click.option("--temporal", metavar="HOST:PORT", help="Run on the workers of a Temporal server."),
    click.option("--remote", metavar="URL", help="With --temporal, the git remote that worktree tasks share."),
    click.option("--dry-run", is_flag=True, help="Show the graph, models, commands and most calls; run nothing."),
    click.option("--mermaid", is_flag=True, help="With --dry-run, draw the graph as a Mermaid chart."),
)


def steering_options(command: Command) -> Command:
    for option in reversed(_STEERING):
        command = option(command)
    return command


def run_options(command: Command) -> Command:
    command = steering_options(command)
    for option in reversed(_STARTING):
        command = option(command)
    return command


def orchestrator_for(given: Mapping[str, Any] = {}) -> "Orchestrator":
    """One for the project of the current folder. The terminal says what a log would."""
    from orchestrator.api import Orchestrator
    from orchestrator.project.root import Project

    shared: dict[str, Any] = {name: given.get(name) for name in ("concurrency", "temporal", "remote")}
    return Orchestrator(journal=Project.find().journal_path, logger=False, hooks=_hooks(given), **shared)


def _hooks(given: Mapping[str, Any]) -> "list[Hook] | Literal[False]":
    from orchestrator.hooks.hook import from_option, users_hooks

    if given.get("no_hooks") and given["hooks"]:
        raise InputError("give --hook or --no-hooks, not both.")
    return False if given.get("no_hooks", True) else [*users_hooks(), *map(from_option, given["hooks"])]


def own_options(given: Mapping[str, Any]) -> "RunOptions":
    from orchestrator.engine.options import RunOptions

    options: Any = {name: value for name, value in given.items() if name in RunOptions.__optional_keys__}
    return options  # type: ignore[no-any-return]


def launch(source: Mapping[str, Any], explore: int | None = None, **given: Any) -> NoReturn:
    """Run the workflow that `source` names with the values of `run_options`, report, and exit."""
    from orchestrator.sources.load import load_source

    orchestrator, workflow = orchestrator_for(given), load_source(source, str(Path.cwd()))
    if given["dry_run"] or given["mermaid"]:
        from orchestrator.cli.dry_run import print_dry_run

        view = orchestrator.dry_run(workflow, explore=explore, label=given.get("label"), **own_options(given))
        print_dry_run(view, given["as_json"], given["mermaid"])
        raise SystemExit(0)
    if explore:
        from orchestrator.cli.explore import explore as try_every_rung

        try_every_rung(workflow, explore, given)
    run_and_exit(orchestrator, orchestrator.prepare(workflow, **own_options(given)), given)


def run_and_exit(orchestrator: "Orchestrator", prepared: "PreparedRun", given: Mapping[str, Any]) -> NoReturn:
    from orchestrator.cli.summary import JsonReport, Summary

    needs, limit = prepared.needs, prepared.options.limit
    report = JsonReport(needs, prepared.sizes, limit) if given["as_json"] else Summary(needs, limit)
    raise_file_limit(prepared.concurrency)
    run, interrupted = in_terminal(
        orchestrator,
        lambda heard: orchestrator.run(prepared, keep=False, on_result=report.add, subscribers=[*heard, report.hear]),
        given["log"],
        bool(prepared.options.temporal),
    )
    report.print(run)
    codes = {"succeeded": 0, "failed": EXIT_FAILED}
    raise SystemExit(EXIT_INTERRUPTED if interrupted else codes.get(run.status, EXIT_PAUSED))


def in_terminal(
    orchestrator: "Orchestrator",
    work: Callable[[Sequence["Subscriber"]], Awaitable[T]],
    log: str | None = None,
    on_temporal: bool = False,
) -> tuple[T, bool]:
    """Do `work` with subscribers that show its progress, and let signals stop it. Also says whether one did."""
    import asyncio

    from orchestrator.cli.progress import progress_display
    from orchestrator.cli.signals import GRACE, run_with_signals
    from orchestrator.cli.tracing import tracing
    from orchestrator.engine.log import json_logger, log_to
    from orchestrator.git.links import refuse_committed_link

    signals: list[int] = []

    async def hear(received: AsyncIterator[int]) -> None:
        async for number in received:
            progress.say("Ending the attempts in flight." if signals else _DRAINING)
            orchestrator.stop(now=bool(signals), reason="it was interrupted")
            signals.append(number)

    async def main(received: AsyncIterator[int]) -> T:
        listener = asyncio.ensure_future(hear(received))
        try:
            async with orchestrator:
                return await work(subscribers)
        finally:
            listener.cancel()

    with ExitStack() as cleanup:
        traces = cleanup.enter_context(tracing())
        progress = cleanup.enter_context(progress_display())
        subscribers = [progress.hear, *traces]
        if log:
            refuse_committed_link("--log", log)
            try:
                subscribers.append(log_to(json_logger(cleanup.enter_context(Path(log).open("ab", buffering=0)))))
            except OSError as error:
                raise InputError(f"--log {log}: cannot write there: {error.strerror}.") from None
        # A worker hears of a stop only with its next heartbeat.
        result = run_with_signals(main, _stopping_signals(on_temporal), grace=GRACE * (3 if on_temporal else 1))
    return result, bool(signals)


def raise_file_limit(concurrency: int) -> None:
    """Each process that we start takes three descriptors, and macOS allows 256 unless asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        if 0 <= soft < (wanted := 256 + 8 * concurrency):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _stopping_signals(on_temporal: bool) -> list[signal.Signals]:
    """A run on Temporal outlives its client. A local one stops when its terminal closes, unless `nohup` says not."""
    if on_temporal:
        return [signal.SIGINT]
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


_DRAINING = "Stopping once the attempts in flight have finished. Press Ctrl-C again to end them now."
