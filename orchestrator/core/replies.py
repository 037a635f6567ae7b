"""What a reply says of itself, before any check has run."""

from orchestrator.core.calls import Reply
from orchestrator.core.events import AttemptFinished, Outcome, Replied
from orchestrator.core.findings import PASSED, Edits, Finding, clip, one_line
from orchestrator.core.prompts import asks_for_verdict
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Agent, Task, Verdict, VerdictMode
from orchestrator.core.verdicts import Matcher, read_verdict, spelled, trusted_match, worse

_NO_VERDICT = Finding(None)
_EMPTY = Finding("INCONCLUSIVE", "the reply was empty", "The reply was empty.")
_BARE = Finding(_EMPTY.verdict, _EMPTY.reason, "The reply had only a verdict. Give the answer, or say what you did.")
_MISSING = Finding("INCONCLUSIVE", "the reply gave no verdict", "The reply did not end with the verdict asked for.")
# A checker that rejects the work has succeeded at its own job.
_CHECKER_OUTCOMES: dict[Verdict | None, Outcome] = {
    "PASS": "success",
    "FLAG": "success",
    "INCONCLUSIVE": "soft",
    "FAILED": "hard",
}


def classify(
    reply: Reply,
    agent: Agent,
    mode: VerdictMode | None,
    checked: bool,
    checker: bool = False,
    matches: Matcher = trusted_match,
) -> tuple[Finding, str]:
    """The finding, and the output without our marker. `checked` says that checks will look at the work."""
    if mode == "off":
        verdict, said, output = None, "", reply.text
    else:
        asked = reply.was_asked or asks_for_verdict(agent, mode)
        verdict, said, output = read_verdict(reply.text, agent.markers, asked, checker, matches)
    if reply.verdict and mode != "off":
        verdict = worse(verdict, spelled(reply.verdict) or "INCONCLUSIVE")
    if reply.incomplete:
        return Finding("INCONCLUSIVE", one_line(reply.incomplete), f"No whole answer: {reply.incomplete}"), output
    if verdict is None:
        # Some agents stop without a word when a tool is denied. The checks tell whether that mattered.
        if (not output or output.isspace()) and not (reply.denied and checked):
            return _EMPTY, output
        return (_MISSING if mode == "required" else _NO_VERDICT), output
    if verdict == "PASS":
        return (PASSED if said in output else Finding("PASS", None, clip(said))), output
    findings = (output if said in output else f"{output}\n{said}").strip()
    why = said or findings
    return Finding(verdict, one_line(f"{verdict}: {why}") if why else verdict, clip(findings)), output


def bare_pass(task: Task, work: Edits | None, reports_in_files: bool) -> Finding:
    """A producer that says nothing but that it passed has given an empty reply, unless its work is in files."""
    if work:
        return PASSED if work.commit != work.base else _BARE
    # Outside a worktree, only checks can tell whether anything was done.
    in_files = task.workspace == "shared" or reports_in_files or any(check.files for check in task.checks)
    return PASSED if in_files and task.checks else _BARE


def checker_finished(step: Spawn, reply: Replied) -> AttemptFinished:
    """A checker's attempt ends with its reply, since nothing checks a checker."""
    route = (step.route.tier, step.route.model, step.route.effort)
    outcome = _CHECKER_OUTCOMES.get(reply.verdict)
    bill = (reply.cost_usd, reply.served_model, reply.usage)
    return AttemptFinished(reply.task, step.agent.name, "checker", step.attempt, *route, outcome, reply.reason, *bill)
