"""The checks that a plan's work must pass before it is merged."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.checks.shell import mentions_of, strictly
from orchestrator.core.tasks import Check
from orchestrator.gsd.plan_file import Artifact, Plan

_QUOTED = re.compile(r"""('[^']*+'|"(?:\\.|[^"\\])*+"|\\.|["'].*+)""", re.DOTALL)
_PLACEHOLDER = re.compile(r"<[^<>/]*+>|\{[^{}/]*+\}")


def gate(plan: Plan, root: Path, checkout: Path | None, timeout: float) -> list[Check]:
    """Checks for the plan's artifacts, then its commands. Paths within `checkout` are rewritten to the worktree."""
    relative = (mentions_of(root).sub(".", artifact.path).removeprefix("./") for artifact in plan.artifacts)
    paths = [_PLACEHOLDER.sub("*", path) for path in relative]
    checks = [Check(files=[*dict.fromkeys(paths)])] if paths else []
    for path, artifact in zip(paths, plan.artifacts, strict=True):
        if "*" not in path:
            checks += _content_checks(path, artifact)
    return checks + [shell_check(command, checkout, timeout) for command in plan.commands]


def shell_check(command: str, checkout: Path | None, timeout: float) -> Check:
    line = _with_worktree_paths(command, checkout) if checkout else command
    return Check(command=strictly(line), name=command, timeout=timeout)


def _with_worktree_paths(command: str, checkout: Path) -> str:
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
