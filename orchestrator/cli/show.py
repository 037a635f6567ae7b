"""`orchestrate show`: what happened in a run, attempt by attempt."""

from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from orchestrator.cli.format import dollars, json_option, plain, print_json
from orchestrator.cli.journal import open_journal, run_argument
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import Checked
from orchestrator.core.evidence import MAX_NAMES
from orchestrator.core.tasks import batch_of
from orchestrator.results.check_logs import CheckLogs
from orchestrator.results.evidence import evidence_lines

if TYPE_CHECKING:
    from orchestrator.results.values import Attempt, TaskResult


@click.command()
@run_argument
@click.option("--task", metavar="NAME", help="Only this task, or this batch's items.")
@click.option("--brief", is_flag=True, help="Only the summary, with no prompts or replies.")
@click.option("--html", is_flag=True, help="Print one self-contained page of the run: `> run.html`.")
@json_option
def command(run: str | None, task: str | None, brief: bool, html: bool, as_json: bool) -> None:
    """Show each attempt of a run: its prompt, reply, checks with their logs, rule and cost."""
    from orchestrator.auto.decisions import decisions_of
    from orchestrator.cli.decisions import decision_lines
    from orchestrator.cli.summary import Summary
    from orchestrator.results.json_views import run_view

    with open_journal() as journal:
        if html:
            from orchestrator.web.export import run_page

            click.echo(run_page(journal, journal.find(run)).encode())
            return
        result = journal.read(run)
        started = journal.started(result.run)
        decisions = decisions_of(journal, result.run, result.tasks)
        if task is not None:
            chosen = {name: one for name, one in result.tasks.items() if task in (name, batch_of(name))}
            if not chosen:
                raise InputError(f"run {result.run} has no task '{task}'.{did_you_mean(task, started.needs)}")
            result = replace(result, tasks=chosen)
        logs = None if brief else CheckLogs(result, (event for _, event in journal.events(result.run, kind=Checked)))
    if as_json:
        view = run_view(result, full=not brief, logs=logs)
        for name in decisions.keys() & view["tasks"].keys():
            view["tasks"][name]["decision"] = decisions[name]
        print_json(view)
        return
    for name, one in result.tasks.items():
        if logs and (one.attempts or one.judgement or one.pending_call):
            judged = [f"  {line}" for line in decision_lines(decisions[name])] if name in decisions else []
            print(plain("\n".join([f"{name}: {one.status}", *judged, *_attempt_lines(one, logs)])), end="\n\n")
    Summary.of(result, started.needs).print(result, outputs=False)


def _attempt_lines(result: "TaskResult", logs: CheckLogs) -> Iterator[str]:
    for attempt in result.attempts:
        yield from _call_lines(f"attempt {attempt.attempt}", attempt, "  ")
        for check in attempt.checks:
            if check.by_checker:
                yield from _call_lines(f"check, attempt {check.attempt}", check, "    ")
            else:
                yield f"    check {check.check}: {'passed' if check.passed else check.reason}"
                yield from (f"      {line}" for line in evidence_lines(check.evidence, MAX_NAMES))
                yield from _block("findings", check.findings, "      ")
                yield from _block("whole log", logs.of(check), "      ")
    if call := result.pending_call:
        yield f"  attempt {call.attempt}: {call.agent} on {call.model}, no reply yet"


def _call_lines(title: str, call: "Attempt", margin: str) -> Iterator[str]:
    facts = [
        f"{call.agent} on {call.model or 'no model named'}",
        call.effort and f"effort {call.effort}",
        call.served_model and call.served_model != call.model and f"served by {call.served_model}",
        f"rule {call.rule}",
        call.usage and f"{call.usage.input_tokens:,} tokens in, {call.usage.output_tokens:,} out",
        f"cost {dollars(call.cost_usd)}",
        f"{call.seconds:.1f} s",
    ]
    yield f"{margin}{title}: {', '.join(str(fact) for fact in facts if fact)}"
    margin += "  "
    yield f"{margin}outcome: {call.outcome or 'none'}" + (f" ({call.reason})" if call.reason else "")
    yield from _block("prompt", call.prompt, margin)
    yield from _block("feedback", call.feedback, margin)
    yield from _block("reply", call.reply, margin)
    yield from _block("findings", None if call.findings == call.reply.strip() else call.findings, margin)
    yield from _block("diff", call.work.diff if call.work else None, margin)


def _block(title: str, text: str | None, margin: str) -> Iterator[str]:
    if text and text.strip():
        yield f"{margin}{title}:"
        yield indent(text.strip("\n"), f"{margin}  │ ", lambda line: True)
