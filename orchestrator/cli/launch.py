"""What `run`, `do`, `phase` and `resume` share: their options, and driving a plan in a terminal."""

import resource
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from orchestrator.cli.format import json_option, warn
from orchestrator.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PAUSED
from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.core.events import Options
    from orchestrator.core.tasks import Task
    from orchestrator.engine.prepared_run import PreparedRun
    from orchestrator.engine.scheduler import Driver
    from orchestrator.results.values import Run, TaskResult

Command = TypeVar("Command", bound=Callable[..., Any])

_STEERING = (
    click.option("--escalate", is_flag=True, help="Re-spawn after a soft failure, whatever the config's `enabled`."),
    click.option("--fail-fast", is_flag=True, help="End the run when a task fails or is exhausted."),
    click.option("--budget", "budget_usd", type=float, metavar="USD", help="Pause when the run has spent this."),
    click.option("--deadline", type=float, metavar="SECONDS", help="Pause after this long."),
    click.option("--concurrency", type=int, metavar="N", help="Tasks at once."),
    click.option("--backend", metavar="NAME", help="The default back end: a type, or a name you have defined."),
    click.option("--wait", is_flag=True, help="Sleep through a usage limit, and go on at its reset."),
    click.option("--limit", type=int, metavar="N", help="Take only the first N items of each batch."),
    click.option("--out", metavar="FILE", help="Write a result for each item to a .jsonl or .csv file."),
    click.option("--log", metavar="FILE", help="Append the events to a file as JSON lines."),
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


def options_of(given: Mapping[str, Any]) -> "Options":
    from orchestrator.core.events import Options

    fields = {name: given[name] for name in Options.__struct_fields__ if name in given}
    return Options(**{**fields, "out": str(Path(given["out"]).absolute()) if given.get("out") else None})


def plan_for(
    source: Mapping[str, Any], options: "Options", cwd: str | None = None, ready: bool = True
) -> "PreparedRun":
    from orchestrator.engine.prepare import prepare_run
    from orchestrator.project.root import Project
    from orchestrator.sources.load import load_source

    cwd = cwd or str(Path.cwd())
    return prepare_run(load_source(source, cwd), options, cwd, Project.find(cwd), ready=ready and not options.temporal)


def launch(source: Mapping[str, Any], **given: Any) -> NoReturn:
    """Run the workflow that `source` names with the values of `run_options`, report, and exit."""
    if given.get("dry_run") or given.get("mermaid"):
        from orchestrator.cli.dry_run import print_dry_run

        print_dry_run(plan_for(source, options_of(given), ready=False), given["as_json"], given.get("mermaid", False))
        raise SystemExit(0)
    conduct(plan_for(source, options_of(given)), given["as_json"], given["log"])


def conduct(plan: "PreparedRun", as_json: bool, log: str | None, **how: Any) -> NoReturn:
    """Drive a plan, write its results where they were asked for, and exit with the run's code."""
    from orchestrator.cli.summary import JsonReport, Summary

    with ExitStack() as cleanup:
        report = JsonReport(plan.needs, plan.sizes) if as_json else Summary(plan.needs)
        takers: list[Callable[[Task, TaskResult], None]] = [report.add]
        if plan.options.out:
            from orchestrator.results.export import ResultWriter

            writer = ResultWriter(plan.options.out, plan.tasks, plan.sizes, warn)
            cleanup.callback(writer.close)
            takers.append(writer.add)

        def on_result(task: "Task", history: Any) -> None:
            from orchestrator.results.values import task_result

            for take in takers:
                take(task, task_result(task.name, history))

        run, interrupted = execute(plan, log, [report.hear], on_result=on_result, keep=False, **how)
        report.print(run)
    codes = {"succeeded": 0, "failed": EXIT_FAILED}
    raise SystemExit(EXIT_INTERRUPTED if interrupted else codes.get(run.status, EXIT_PAUSED))


def execute(
    plan: "PreparedRun", log: str | None = None, subscribers: Sequence[Callable[[Any], None]] = (), **how: Any
) -> tuple["Run", bool]:
    """Drive a plan with the project's journal, showing progress. Also says whether a signal stopped it."""
    import asyncio

    from orchestrator.cli.progress import progress_for
    from orchestrator.cli.signals import GRACE, run_with_signals
    from orchestrator.cli.tracing import tracing
    from orchestrator.engine.log import json_logger, log_to

    drive = import_module(f"orchestrator.{'temporal.client' if plan.options.temporal else 'engine.session'}").drive
    # Each process that we start takes three descriptors, and macOS allows 256 unless asked.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        if 0 <= soft < (wanted := 256 + 8 * plan.concurrency):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    signals: list[int] = []
    drivers: list[Driver] = []

    async def obey(driver: "Driver") -> None:
        drivers[:] = [driver]
        if signals:
            driver.stop("it was interrupted", now=len(signals) > 1)

    async def hear(received: AsyncIterator[int]) -> None:
        async for number in received:
            progress.say("Ending the attempts in flight." if signals else _DRAINING)
            signals.append(number)
            for driver in drivers:
                await obey(driver)

    async def main(received: AsyncIterator[int]) -> "Run":
        listener = asyncio.ensure_future(hear(received))
        try:
            run: Run = await drive(plan, subscribers=subscribers, watchers=[obey], **how)
            return run
        finally:
            listener.cancel()

    with ExitStack() as cleanup:
        traces = cleanup.enter_context(tracing())
        progress = cleanup.enter_context(progress_for(plan))
        subscribers = [progress.hear, *traces, *subscribers]
        if log:
            try:
                subscribers.append(log_to(json_logger(cleanup.enter_context(Path(log).open("ab", buffering=0)))))
            except OSError as error:
                raise InputError(f"--log {log}: cannot write there: {error.strerror}.") from None
        how.setdefault("journal", plan.project.journal_path if plan.project else None)
        # A worker hears of a stop only with its next heartbeat.
        run = run_with_signals(main, _stopping_signals(plan), grace=GRACE * (3 if plan.options.temporal else 1))
    return run, bool(signals)


def _stopping_signals(plan: "PreparedRun") -> list[signal.Signals]:
    """A run on Temporal outlives its client. A local one stops when its terminal closes, unless `nohup` says not."""
    if plan.options.temporal:
        return [signal.SIGINT]
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


_DRAINING = "Stopping once the attempts in flight have finished. Press Ctrl-C again to end them now."
