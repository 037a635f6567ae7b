"""The checks that stand between a plan's work and the run's branch."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core.tasks import Check
from orchestrator.project.plans import Artifact, Plan

HOME_PATH = re.compile(r"(?<![\w.$/})-])(?:/home/|/Users/|/root/|~/|\$HOME/|[A-Z]:[\\/]Users[\\/])[^\s\"';&|)]*")
_QUOTED = re.compile(r"""('[^']*+'|"(?:\\.|[^"\\])*+"|\\.|["'].*+)""", re.DOTALL)
_PLACEHOLDER = re.compile(r"<[^<>/]*+>|\{[^{}/]*+\}")
_STOPS_READING = re.compile(r"\|\s*+(head\b|grep(?= -\w{0,9}q))")
_OWN_REPORT = '! grep -sE "^#* *Self-Check: FAILED|^status: *.?halted" "$0"'


def gate(plan: Plan, summary: str, root: Path, checkout: Path | None, timeout: float) -> list[Check]:
    """The plan's artifacts, then its commands. Paths within `checkout` are made to mean the worktree."""
    paths = [_PLACEHOLDER.sub("*", artifact.path).removeprefix(f"{root}/") for artifact in plan.artifacts]
    checks = [Check(files=[*dict.fromkeys(paths)])] if paths else []
    for path, artifact in zip(paths, plan.artifacts, strict=True):
        if "*" not in path:
            checks += _content_checks(path, artifact)
    checks += [shell_check(command, checkout, timeout) for command in plan.commands]
    # By itself this would make the executor's own word count as verification.
    if checks:
        checks.append(Check(command=["sh", "-c", _OWN_REPORT, summary], name="the summary reports no failure"))
    return checks


def shell_check(command: str, checkout: Path | None, timeout: float) -> Check:
    """A command of a plan, run so that neither a pipe nor a later line can hide its failure."""
    script = "set -eo pipefail; " if "\n" in command and "$?" not in command else "set -o pipefail; "
    # Under pipefail, a reader that leaves early would fail the writer with SIGPIPE.
    for reader in sorted(set(_STOPS_READING.findall(command))) if "read " not in command else ():
        script += f'{reader}() {{ local s=0; command {reader} "$@" || s=$?; cat >/dev/null; return $s; }}; '
    script += _aimed_at_tree(command, checkout) if checkout else command
    return Check(command=["bash", "-c", script], name=command, timeout=timeout)


def mentions_of(folder: Path) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w.-])")


def _aimed_at_tree(command: str, checkout: Path) -> str:
    spelling = {"'": "'\"$ORCHESTRATOR_WORKTREE\"'", '"': "${ORCHESTRATOR_WORKTREE}"}
    mention = mentions_of(checkout)
    pieces = _QUOTED.split(command)
    return "".join(mention.sub(spelling.get(piece[:1], '"$ORCHESTRATOR_WORKTREE"'), piece) for piece in pieces)


def _content_checks(path: str, artifact: Artifact) -> Iterator[Check]:
    if lines := artifact.min_lines:
        count = f'test "$(grep -rh "" -- "$0" | wc -l)" -ge {lines}'
        yield Check(command=["sh", "-c", count, path], name=f"{path} has {lines} lines")
    for text in artifact.contains:
        command = ["grep", "-qrF", "--", text, path]
        if re.search(r"\.\*|[|\\]", text):
            command = ["sh", "-c", 'grep -qrF -- "$0" "$1" || grep -qrE -- "$0" "$1"', text, path]
        yield Check(command=command, name=f"{path} contains {text}")
