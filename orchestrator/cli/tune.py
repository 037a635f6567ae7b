"""`orchestrate tune`: the ladder, or the starting tiers, that the evidence favours."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click
import msgspec

from orchestrator.cli.format import dollars, json_option, plain, print_json, table, warn
from orchestrator.cli.replay import arrows, check_error_options, sentence, with_thresholds
from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.auto.tuning import Proposal
    from orchestrator.results.intervals import Estimate
    from orchestrator.tuning.starts import Advice
    from orchestrator.tuning.tune import Tuning

_MOST_POINTS = 15
_EXPLORE = "`orchestrate run FILE --explore 50` tries 50 tasks on every rung"
_PERFECT_TABLE = (
    "These figures assume a perfect check: one that rejects all wrong work and accepts all right work. A task with no\n"
    "check, or with one of format alone, keeps its first answer. Give your check's errors with --false-accept and\n"
    "--false-reject."
)
_PERFECT_RUNS = "These figures assume a perfect check: whatever a task's checks accepted counts as right."


@click.command("tune")
@click.argument("path", metavar="[TABLE]", required=False)
@click.option("--tolerance", type=float, default=1.0, metavar="POINTS", help="Pass rate to give up. [default: 1]")
@check_error_options
@click.option("--apply", is_flag=True, help="Write the recommendation to the project's config, or to the workflow.")
@click.option("--workflow", metavar="FILE", help="The file to edit, for a table with `accepted` or `confidence`.")
@json_option
def command(
    path: str | None,
    tolerance: float,
    false_accept: float,
    false_reject: float,
    apply: bool,
    workflow: str | None,
    as_json: bool,
) -> None:
    """Find the cheapest ladder that keeps the pass rate.

    TABLE is a CSV file with the columns task, model, passed and cost_usd. If it also has accepted or confidence,
    as after `run --explore N --label COLUMN`, ladders are scored with those checks, and thresholds are fitted.
    With no table, learn each agent's starting tier, rungs to drop and AUTO's starts from the journal.
    """
    # Set before numpy loads. On a busy machine, threads make the search's many small products several times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from orchestrator.project.root import Project
    from orchestrator.tuning.apply import Applied, apply_ladder, apply_starts
    from orchestrator.tuning.learning import learn, learn_auto
    from orchestrator.tuning.outcomes import read_outcomes
    from orchestrator.tuning.replay import PERFECT, CheckErrors, under
    from orchestrator.tuning.tune import tune
    from orchestrator.tuning.workflow_edit import WorkflowEdit

    errors = CheckErrors(false_accept, false_reject)
    if not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance is {tolerance:g}, but it is in points of pass rate: from 0 to 100.")
    project = Project.find()
    outcomes = None if path is None else under(read_outcomes(path), errors)
    if workflow and not (outcomes and outcomes.has_verdicts):
        raise InputError("--workflow is for a TABLE with the column `accepted` or `confidence`, as --label gives.")
    notes: list[str] = []
    if outcomes is None:
        agents, proposals = learn(project, tolerance, errors), learn_auto(project)
        if not agents and proposals is None:
            raise InputError(
                "too few tasks to learn from: the journal has none that finished on a ladder at a known cost. "
                f"Give a TABLE of outcomes, or gather one: {_EXPLORE}."
            )
        result: dict[str, object] = {"agents": agents, "auto": proposals}
        text = "\n\n".join(filter(None, (*map(_describe_advice, agents), _describe_proposals(proposals))))
        target, wanted = project.settings_path, bool(proposals or any(advice.tier for advice in agents))
        write = partial(apply_starts, project, agents, proposals or ())
        # Ordinary runs record only what the checks said, so no rate of errors can be applied to them.
        perfect = errors == PERFECT or not agents or any(advice.evidence == "runs" for advice in agents)
        caveat = _PERFECT_RUNS if perfect else None
    elif outcomes.has_verdicts:
        tuning = tune(outcomes, tolerance)
        if workflow:
            workflow = os.path.relpath(workflow, project.root)
        elif outcomes.workflow and (project.root / outcomes.workflow).is_file():
            workflow = outcomes.workflow
        edit = WorkflowEdit.find(project, tuning, workflow, outcomes.tasks)
        result = {**msgspec.structs.asdict(tuning), "edit": edit.describe()}
        text = "\n\n".join((_describe_tuning(tuning), _expectation(tuning), plain(edit.describe())))
        target, wanted, write = project.root / (workflow or ""), bool(workflow), partial(edit.apply, project)
        caveat, notes = None, edit.obstacles(project)
    else:
        tuning = tune(outcomes, tolerance, errors)
        result, text = msgspec.structs.asdict(tuning), _describe_tuning(tuning)
        target, wanted = project.config_path, True
        write = partial(apply_ladder, project, tuning.ladder, outcomes.tasks)
        caveat = _PERFECT_TABLE if errors == PERFECT else None
    if not as_json:
        click.echo(f"{text}\n\n{caveat}" if caveat else text)
    applied = write() if apply else Applied(edits=notes)
    for note in applied.edits:
        warn(note)
    if as_json:
        print_json(
            {**result, "assumes_perfect_check": bool(caveat), "applied": applied.changes, "edits": applied.edits}
        )
    elif changes := applied.changes:
        rows = [(change.key, f"{_json(change.old)} → {_json(change.new)}") for change in changes]
        click.echo(f"\nWrote {plain(str(target))}\n{table(rows, '  ')}")
    elif apply:
        click.echo(f"\nNothing {'was written to' if applied.edits else 'to change in'} {plain(str(target))}.")
    elif wanted:
        click.echo("\nAdd --apply to write this.")


def _describe_proposals(proposals: list["Proposal"] | None) -> str:
    if proposals == []:
        return "AUTO: no outcomes or ratings argue clearly for a change."
    return plain("\n".join(f"AUTO: {one.change}: {one.evidence}." for one in proposals or ()))


def _describe_tuning(tuning: "Tuning") -> str:
    held, best = tuning.held_out, tuning.best_single
    lines = [f"Recommended: {with_thresholds(tuning)}{' alone; no ladder wins.' if len(tuning.ladder) == 1 else ''}"]
    lines += ["", f"On these {tuning.tasks:,} tasks {sentence(tuning)}."]
    if best.ladder != tuning.ladder:
        lines.append(
            f"The best single model is {arrows(best.ladder)}: {best.pass_rate:.1%} for {dollars(best.cost_usd)}."
        )
    if tuning.passed_over:
        lines.append(f"{sentence(tuning.passed_over)}, but may only have been lucky.")
    rows = [
        ("pass rate", *_interval(held.pass_rate, "{:.1%}".format)),
        ("cost", *_interval(held.cost_usd, dollars)),
        ("points against the best model", *_interval(held.gap, "{:+.1f}".format)),
    ]
    if held.cost_ratio:
        rows.append(("cost against the best model", *_interval(held.cost_ratio, "{:.2f}x".format)))
    lines += ["", "Cross-validated: the same search, scored on tasks that it did not see, with 95% intervals."]
    lines += [table(rows, "  "), f"It made this choice in {held.agreement:.0%} of the folds."]
    if held.gap.low < -tuning.tolerance:
        lines.append(f"A loss of up to {-held.gap.low:.1f} points is not ruled out; more tasks would narrow that.")

    same = (one for one in tuning.frontier if (one.ladder, one.confidence) == (tuning.ladder, tuning.confidence))
    chosen = next(same, None)
    step = math.ceil(len(tuning.frontier) / _MOST_POINTS)
    points = [
        (
            "*" if point is chosen else "",
            dollars(point.cost_usd),
            f"{point.pass_rate:.1%}",
            " ".join(_interval(point.held_out, "{:.1%}".format)),
            with_thresholds(point),
        )
        for at, point in enumerate(tuning.frontier)
        if at % step == 0 or point is chosen or point is tuning.frontier[-1]
    ]
    shown = f" ({len(points)} of {len(tuning.frontier)} points; --json has all)" if step > 1 else ""
    lines += ["", f"Frontier{shown}", table([("", "cost", "passes", "cross-validated", "ladder"), *points])]
    return "\n".join(lines)


def _expectation(tuning: "Tuning") -> str:
    right = " ".join(_interval(tuning.held_out.pass_rate, "{:.1%}".format))
    cost = " ".join(_interval(tuning.task_cost_usd, lambda usd: dollars(1000 * usd)))
    text = f"On new items like these, expect {right} to end with the right answer, at {cost} for 1,000."
    if tuning.passed_over and len(tuning.ladder) == 1:
        text += "\nMore labelled items, or a wider --tolerance, may show that a cheaper ladder is good enough."
    return text


def _describe_advice(advice: "Advice") -> str:
    now, best = (advice.starts[at].tier or advice.starts[at].model for at in (advice.current, advice.best))
    if advice.saving_usd:
        saving = " ".join(_interval(advice.saving_usd, dollars))
        verdict = f"start at {best}, not {now}, and save {saving} a task"
    elif drop := advice.drop:
        saving = " ".join(_interval(drop.saving_usd, dollars))
        verdict = f"drop {drop.model}, and save {saving} a task: it passed {drop.passed:,} of the {drop.seen:,} it saw"
    elif advice.verdict == "keep":
        verdict = f"keep starting at {now}"
    else:
        verdict = f"the evidence is too thin to move it from {now}"
    rows = [
        (
            start.model,
            start.tier or "",
            f"{start.passed:,} of {start.seen:,}",
            f"{start.pass_rate:.1%}",
            dollars(start.cost_usd),
        )
        for start in advice.starts
    ]
    lines = [
        plain(f"{advice.agent}: {verdict}."),
        table([("start", "tier", "passed there", "ends passing", "cost a task"), *rows], "  "),
    ]
    if advice.evidence == "trials":
        lines.append(f"  Measured: {advice.tasks:,} tasks were tried on every rung.")
    elif len(rows) > 1:
        lines.append(
            "  Estimated: higher rungs saw only the hard tasks, and are taken to pass those that lower ones did."
        )
    if advice.edit:
        lines.append(plain(f"  {'For one workflow alone' if advice.tier else 'In the workflow'}, {advice.edit}."))
    if advice.drop:
        lines.append(plain(f"  In the workflow, {advice.drop.edit}."))
        if at_risk := advice.drop.passed / advice.tasks:
            lines.append(f"  Higher rungs may fail some of what it passed: at most {at_risk:.0%} of the tasks.")
            lines.append(f"  To measure that, {_EXPLORE}.")
    if advice.verdict == "thin":
        lines.append(f"  {_EXPLORE}.")
    elif advice.evidence == "runs" and advice.starts[0].tier not in (None, "light"):
        lines.append(f"  No lower start was ever tried: {_EXPLORE}.")
    return "\n".join(lines)


def _interval(estimate: "Estimate", show: Callable[[float], str]) -> tuple[str, str]:
    return show(estimate.value), f"({show(estimate.low)} to {show(estimate.high)})"


def _json(value: object) -> str:
    return "(unset)" if value is None else msgspec.json.encode(value).decode()
