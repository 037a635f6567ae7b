"""`orchestrate show`: a run's outcome, changes and evidence, and then its attempts."""

import gc
import sys
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from orchestrator.cli.format import counted, json_option, plain, print_json
from orchestrator.cli.journal import open_journal, run_argument
from orchestrator.core.events import Checked
from orchestrator.core.tasks import batch_of
from orchestrator.results.activity import doing
from orchestrator.results.check_logs import CheckLogs
from orchestrator.results.choosing import tasks_named
from orchestrator.results.words import rung

if TYPE_CHECKING:
    from orchestrator.results.values import Run

# The attempts of further tasks are printed only on request.
_MOST_TASKS = 20


@click.command()
@run_argument
@click.option("--task", metavar="NAME", help="Only this task, or this batch's items.")
@click.option("--full", is_flag=True, help="Add each prompt, reply and diff, and all that each check printed.")
@click.option("--brief", is_flag=True, help="Only the summary, with no attempts; in JSON or HTML, no long texts.")
@click.option("--markdown", is_flag=True, help="Print a summary that is fit for a pull request.")
@click.option("--html", is_flag=True, help="Print one self-contained page of the run: `> run.html`.")
@json_option
def command(
    run: str | None, task: str | None, full: bool, brief: bool, markdown: bool, html: bool, as_json: bool
) -> None:
    """Show a run's outcome, changes and evidence, and what each attempt did and cost."""
    from orchestrator.auto.decisions import decisions_of
    from orchestrator.cli.summary import Summary
    from orchestrator.hooks.outbox import count_missed, missed_path
    from orchestrator.results.json_views import run_view
    from orchestrator.results.markdown import run_markdown
    from orchestrator.results.waiting import waits_of

    if (full and brief) or markdown + html + as_json > 1:
        raise click.UsageError("Give at most one of --full and --brief, and one of --markdown, --html and --json.")
    with open_journal() as journal:
        if html:
            from orchestrator.web.export import run_page

            # The page's values live until the command ends, so looking for garbage among them is time lost.
            gc.disable()
            sys.stdout.buffer.writelines(run_page(journal, run, task, brief))
            return
        result = whole = journal.read(run)
        started = journal.started(result.run)
        needs = started.needs
        if task is not None:
            chosen = {name: result.tasks[name] for name in tasks_named(task, result.run, result.tasks, needs)}
            result, needs = replace(result, tasks=chosen), {task if task in needs else batch_of(task): ()}
        if markdown:
            click.echo(run_markdown(result).encode(), nl=False)
            return
        decisions = decisions_of(journal, result.run, result.tasks)
        checked = (event for _, event in journal.events(result.run, kind=Checked))
        logs = CheckLogs(result, checked) if full or (as_json and not brief) else None
        waits = waits_of(result, (event for _, event in journal.events(result.run)))
    missed = count_missed(result.run)
    if as_json:
        view = run_view(whole, full=not brief, logs=logs, only=result.tasks)
        view |= {"waits": waits} if waits else {}
        view |= {"missed_by_hooks": {"events": missed, "file": str(missed_path(result.run))}} if missed else {}
        for name in decisions.keys() & view["tasks"].keys():
            view["tasks"][name]["decision"] = decisions[name]
        print_json(view)
        return
    now = [
        *(wait.said(time.time()) for wait in waits),
        *(() if any(wait.kind == "batch" for wait in waits) else _at_work(result)),
    ]
    if missed:
        now.append(f"A hook failed on, or did not get, {counted(missed, 'event')}: see {missed_path(result.run)}")
    print(plain(Summary.of(result, needs, started.options.limit, started.source is None).overview(result, now)))
    for part in () if brief else _attempts(result, decisions, logs, every=full or task is not None):
        print(f"\n{plain(part)}")


def _at_work(run: "Run") -> Iterator[str]:
    calls = [(name, one.pending_call) for name, one in run.tasks.items() if one.pending_call]
    for name, call in calls[:_MOST_TASKS] if run.status == "running" else ():
        who = f"{rung(call.model, call.effort)} for {max(time.time() - call.started, 0):,.0f} s"
        yield f"At work on {name}: {', '.join(filter(None, (who, doing(call.actions, call.cost_usd))))}"


def _attempts(run: "Run", decisions: Mapping[str, Any], logs: CheckLogs | None, every: bool) -> Iterator[str]:
    from orchestrator.cli.attempts import attempt_lines
    from orchestrator.cli.decisions import decision_lines

    begun = [one for one in run.tasks.values() if one.attempts or one.judgement or one.pending_call or one.cut_short]
    shown = begun
    if not every and len(begun) > _MOST_TASKS:
        notable = (one for one in begun if one.status != "succeeded" or one.files)
        shown = sorted(notable, key=lambda one: (one.ended, one.status == "succeeded", one.verified))[:_MOST_TASKS]
    for one in shown:
        judged = [f"  {line}" for line in decision_lines(decisions[one.name])] if one.name in decisions else []
        yield "\n".join([f"{one.name}: {one.status}", *judged, *attempt_lines(one, logs)])
    if len(begun) > len(shown):
        yield f"The attempts of {counted(len(begun) - len(shown), 'task')} are left out. Ask with --task NAME."
    if begun and not logs:
        yield f"Prompts, replies, diffs and logs: orchestrate show {run.run} --full"
