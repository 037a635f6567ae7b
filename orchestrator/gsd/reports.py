"""What a passed phase's run says to people: its questions, its VERIFICATION.md, and a summary that a plan lacks."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from orchestrator.core.findings import one_line
from orchestrator.core.prompts import answer_text
from orchestrator.gsd.plan_file import Plan
from orchestrator.results.values import TaskResult

_FOR_A_PERSON = re.compile(
    r"(?ims)^(#+|\*\*) ?(?:\d\. )?(?:Needs )?Human[ -](?:Verif|Check|Test)[^\n]*+\n(.*?)(?=^#{1,3} (?!\d)|\Z)"
)
_ANSWERED = "They answered:\n"
_NOTHING_LEFT = re.compile(r"(?i)\W*(?:none\b|n/?a\b|no\b|not (?:required|needed|applicable)|nothing|all\b|0\b|$)")
# A numbered item, or one in a list that a colon announces, is a check whatever the words above it say.
_AN_ITEM = re.compile(
    r"(?m)^[#* ]{0,8}1[.)] (?!\W*[Nn]one\b)|\*\*Test:"
    r"|(?i:human|manual|person|hand)[^\n.]{0,80}:\s*\n *[-*|]"
)


def verifiers_report(result: TaskResult | None) -> str:
    checks = result.attempts[-1].checks if result and result.attempts else []
    return next((check.reply for check in reversed(checks) if check.by_checker), "")


def answers_to(result: TaskResult | None) -> list[str]:
    """What a task asked a person and what they said, as its later calls were told."""
    calls = [call for attempt in result.attempts for call in (attempt, *attempt.checks)] if result else []
    return [call.feedback for call in calls if call.feedback and _ANSWERED in call.feedback][-1:]


def note_to(result: TaskResult | None) -> str:
    """What a person wrote when they approved a task, if anything."""
    said = "".join(answers_to(result)).rpartition(_ANSWERED)[2]
    return "" if said == answer_text("", "").rpartition(_ANSWERED)[2] else said


def open_human_checks(plans: Mapping[str, Plan], verified: TaskResult | None) -> list[str]:
    """The plans' human checks, and the verifier's own, that no person has been asked about."""
    asked = " ".join(" ".join(answers_to(verified)).lower().split())
    written = ((name, check) for name, plan in plans.items() for check in (*plan.human_checks, *plan.by_hand))
    checks = {" ".join(check.split()): name for name, check in written if check}
    left = [f"{name}: {check}" for check, name in checks.items() if check.lower().rstrip(".") not in asked]
    section = _FOR_A_PERSON.search(verifiers_report(verified))
    own = section[2].strip() if section and not _FOR_A_PERSON.search("\n".join(answers_to(verified))) else ""
    if not _NOTHING_LEFT.match(own) or _AN_ITEM.search(own):
        left.append(f"The verifier adds:\n{own}")
    return left


def confirm_question(number: str, checks: Sequence[str], where: str) -> str:
    listed = "".join(f"\n- {check}" for check in checks)
    return (
        f"Phase {number} has passed its automatic checks. These human checks are open:{listed}\n"
        f"{where}Approving says that they all hold, and marks the phase complete. "
        "If one does not, add a plan that mends it to the phase's folder, and resume."
    )


def review_question(number: str, plans: Mapping[str, Plan], where: str) -> str:
    listed = "".join(f"\n- {name}: {one_line(plan.objective)}" for name, plan in plans.items())
    return f"Phase {number} has been planned:{listed}\n{where}Approving runs these plans, and the commands in them."


def run_mark(run: str) -> str:
    """The line by which a run knows its own VERIFICATION.md."""
    return f"orchestrator_run: {run}\n"


def verification(
    folder: str,
    title: str,
    goal: str,
    run: str,
    time: datetime,
    checked: TaskResult | None,
    confirmed: TaskResult | None,
    gates: Sequence[str],
    unchecked: Sequence[str],
) -> str:
    """`gates` are the checks that passed, and `unchecked` the plans that nothing has looked at."""
    stamp, status = time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), "human_needed" if unchecked else "passed"
    report, answers = verifiers_report(checked), [*answers_to(checked), *answers_to(confirmed)]
    parts = [
        f"---\nphase: {json.dumps(folder)}\nverified: {stamp}\nstatus: {status}\n{run_mark(run)}---",
        f"# {title} Verification Report",
        f"**Phase Goal:** {goal}\n" * bool(goal) + f"**Verified:** {stamp}\n**Status:** {status}",
        "## Checks That Passed",
        _fenced("\n".join(gates)) if gates else "None: the plans have no command or artifact.",
        "## The Verifier's Report",
        _fenced(report)
        if report
        else "None: `workflow.verifier` is off."
        if not checked or not checked.calls
        else "None.",
    ]
    if checked and checked.evidence and (old := checked.evidence.ignored):
        parts += (f"## Tests That Failed Before the Phase, and Still Do: {old.count}", _fenced("\n".join(old.names)))
    if checked and checked.evidence and checked.evidence.doubt:
        parts += ("## Doubts", _fenced(checked.evidence.doubt))
    if answers:
        parts += ("## Confirmed by a Person", *map(_fenced, answers))
    if unchecked:
        parts += ("## Human Verification Required", f"Nothing has checked the work of {', '.join(unchecked)}.")
    return "\n\n".join(parts) + "\n"


def summary(folder: str, name: str, run: str, result: TaskResult | None) -> str:
    """GSD takes a plan with no summary for one that has not been carried out."""
    files = "\n".join(result.files or ()) if result else ""
    parts = [
        f"---\nphase: {json.dumps(folder)}\nplan: {json.dumps(name)}\nstatus: complete\n---",
        f"# Plan {name} Summary",
        f"The executor wrote no summary. Its work was accepted, and the phase passed in run {run}.",
        *(("## Files", _fenced(files)) if files else ()),
    ]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str) -> str:
    """Indented, so that no tool takes a line of it for a heading or a status of the file's own."""
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return "\n".join((f"{fence}text", *(f"  {line}".rstrip() for line in text.strip().splitlines()), fence))
