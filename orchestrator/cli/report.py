"""`orchestrate report`: where the money went, and whether escalation paid."""

from typing import TYPE_CHECKING

import click

from orchestrator.cli.format import counted, dollars, json_option, plain, print_json, table
from orchestrator.cli.replay import arrows

if TYPE_CHECKING:
    from orchestrator.tuning.report import Balance, Report, Total


@click.command("report")
@click.argument("run", required=False)
@json_option
def command(run: str | None, as_json: bool) -> None:
    """Show where the money went, and whether escalation paid.

    It covers every run of the project, or only RUN.
    """
    from orchestrator.project.root import Project
    from orchestrator.tuning.learning import report_of

    result = report_of(Project.find(), run)
    if as_json:
        print_json(result)
    elif result.calls or result.auto:
        click.echo("\n\n".join(filter(None, (section(result) for section in _SECTIONS))))
    else:
        click.echo("No model has been called yet, so there is nothing to report.")


def _overview(report: "Report") -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in report.tasks.items())
    rows = [("Spent", f"{_amount(report)} on {counted(report.calls, 'call')} in {counted(report.runs, 'run')}")]
    if report.escalation_rate is not None:
        rows += [
            ("Tasks", statuses),
            ("Escalated", f"{report.escalation_rate:.1%} of the tasks"),
            ("Rejected", f"{_amount(report.rejected)} on {counted(report.rejected.calls, 'attempt')}"),
        ]
    if cache := report.caching:
        balance = f"{'saved' if cache.saved_usd >= 0 else 'added'} {dollars(abs(cache.saved_usd))}"
        rows.append(("Caching", f"{balance}: {cache.read_tokens:,} tokens read, {cache.written_tokens:,} written"))
    if report.exploring.calls:
        rows.append(("Exploring", f"{_amount(report.exploring)} on {counted(report.exploring.calls, 'trial')}"))
    if report.repriced_calls:
        rows.append(("Repriced", f"{counted(report.repriced_calls, 'call')} of unknown cost, at today's prices"))
    return table(rows)


def _spend(report: "Report") -> str:
    rows: list[tuple[str, str, str, str]] = []
    for title, totals in ("agent", report.by_agent), ("model", report.by_model), ("outcome", report.by_outcome):
        rows += [("", "", "", ""), (title, "calls", "cost", "share")]
        for name, total in totals.items():
            share = f"{total.known_cost_usd / report.cost_usd:.0%}" if report.cost_usd else ""
            rows.append((f"  {name or '(none sent)'}", f"{total.calls:,}", _amount(total), share))
    return table(rows[1:])


def _comparison(report: "Report") -> str:
    lines = []
    if top := report.always_top:
        rows = [
            (
                ladder.agent,
                arrows(ladder.ladder),
                ladder.rule,
                f"{ladder.tasks:,}",
                f"{ladder.escalation_rate:.0%}",
                dollars(ladder.cost_usd),
                dollars(ladder.top_cost_usd),
                _balance(ladder),
                _interval(ladder),
            )
            for ladder in top.ladders
        ]
        lines = [
            f"Always using the top model would have cost {dollars(top.top_cost_usd)} (an estimate). "
            f"Against that, {dollars(top.cost_usd)} {_against(top)}.",
            table(
                [("agent", "ladder", "rule", "tasks", "escalated", "spent", "top alone", "", "95% interval"), *rows],
                "  ",
            ),
            *(plain(f"To end the loss on {one.agent}, {one.change}.") for one in top.ladders if one.change),
        ]
        if top.other_usd:
            lines.append(f"Calls with no ladder or no estimate add {dollars(top.other_usd)} to both sides.")
        if top.judging_usd:
            lines.append(f"AUTO's decision service adds {dollars(top.judging_usd)}, which the top alone would not.")
    if report.cut_short:
        unsolved = counted(report.cut_short, "unsolved task")
        lines.append(f"No saving is counted for {unsolved} that the top model has not answered.")
    if report.unestimated:
        lines.append(
            f"No estimate of always using the top model for {counted(report.unestimated, 'task')}: a cost is unknown. "
            "Set the price of each model on the ladder under [prices] in orchestrator.toml, "
            "as `per_call` if no tokens are reported."
        )
    elif report.tasks and not lines:
        lines.append("No task had a ladder to climb, so there is no top model to compare with.")
    return "\n".join(lines)


def _auto(report: "Report") -> str:
    if report.auto is None:
        return ""
    lines = [f"AUTO made {counted(report.auto.decisions, 'decision')}: {report.auto.applied:,} applied."]
    rows = [
        (
            stats.family,
            stats.slot or "(effort only)",
            stats.model + (f" from {stats.start}" if stats.start else ""),
            stats.preset,
            f"{stats.passed:,} of {stats.tried:,}" + (f" ({stats.passed / stats.tried:.0%})" if stats.tried else ""),
            f"{stats.verified:,}",
        )
        for stats in report.auto.slots
        if stats.applied
    ]
    if rows:
        lines.append(table([("family", "slot", "model", "preset", "passed first time", "verified"), *rows], "  "))
    if ratings := report.auto.ratings:
        heading = ("ratings by preset", *next(iter(ratings.values())))
        lines += ["", table([heading, *((preset, *counts.values()) for preset, counts in ratings.items())], "  ")]
    return "\n".join(lines)


_SECTIONS = (_overview, _spend, _comparison, _auto)


def _amount(total: "Total") -> str:
    if total.unpriced_calls and total.known_cost_usd:
        return f"{dollars(total.known_cost_usd)} + {total.unpriced_calls:,} unknown"
    return dollars(total.cost_usd)


def _against(top: "Balance") -> str:
    interval = _interval(top)
    verb = "is a" if top.verdict != "unclear" else "is" if interval else "makes"
    return f"{verb} {_balance(top)}" + (interval and f" (95% interval: {interval})")


def _balance(balance: "Balance") -> str:
    if balance.verdict == "unclear":
        return "too close to call" if _interval(balance) else "no difference"
    return f"{balance.verdict} of {dollars(abs(balance.saved_usd))}"


def _interval(balance: "Balance") -> str:
    """How much less or more was spent than the top model would have cost. Empty, where that is known exactly."""
    width = balance.saved_high_usd - balance.saved_low_usd
    if width < 1e-9 or dollars(balance.saved_low_usd) == dollars(balance.saved_high_usd):
        return ""
    low, high = dollars(abs(balance.saved_low_usd)), dollars(abs(balance.saved_high_usd))
    words = {"saving": f"{low} to {high} less", "loss": f"{high} to {low} more"}
    return words.get(balance.verdict, f"{low} more to {high} less")
