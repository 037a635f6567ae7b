"""The checks that a plan's work must pass before it is merged."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.checks.shell import in_place_of, mentions_of, strictly
from orchestrator.core.tasks import Check
from orchestrator.gsd.fails_when import judged_by_output
from orchestrator.gsd.git_guards import with_uncommitted_view
from orchestrator.gsd.places import mentions_among
from orchestrator.gsd.plan_file import Artifact, Plan, expanded
from orchestrator.gsd.script import NotAScriptError
from orchestrator.gsd.strict import strict_script

_QUOTED = re.compile(r"""('[^']*+'|"(?:\\.|[^"\\])*+"|\\.|["'].*+)""", re.DOTALL)
_PLACEHOLDER = re.compile(r"<[^<>/]*+>|\{[^{}/]*+\}")
# In a comment and in a quoted here-document, a quotation mark opens nothing and a variable has no value.
_LITERAL = re.compile(r"""(?m)^[ \t]*+#.*+|<<-?[ ]?['"](\w{1,40})['"].*+\n(?s:.{0,20000}?)^\t*\1$""")


def gate(
    plan: Plan, root: Path, checkout: Path | None, timeout: float, task: str = "", elsewhere: Sequence[str] = ()
) -> list[Check]:
    """Checks for the plan's artifacts, then its commands. `checkout` and `elsewhere` mean the task's tree."""
    other = mentions_among(elsewhere)
    paths = [[*map(_as_pattern, expanded(other.sub(".", _from_root(each, root))))] for each in plan.artifacts]
    about = (checkout, timeout, task, plan.files_modified, elsewhere)
    commands = [
        shell_check(each, *about, plan.fails_when.get(each, ""), plan.meant.get(each, "")) for each in plan.commands
    ]
    return _artifact_checks(plan, paths) + commands


def shell_check(
    command: str,
    checkout: Path | None,
    timeout: float,
    task: str = "",
    files: Sequence[str] = (),
    elsewhere: Sequence[str] = (),
    fails_when: str = "",
    meant: str = "",
) -> Check:
    line, before = command, ""
    script = judged_by_output(_unwrapped(command), fails_when) if fails_when else meant or _unwrapped(command)
    # The line stays as written, since it is also what the agent is allowed to run.
    runs_as = script if script != _unwrapped(command) else None
    if checkout:
        own = mentions_of(checkout)
        line, script = (_redirected(each, own, "ORCHESTRATOR_WORKTREE") for each in (line, script))
        runs_as = runs_as and script
        before, script = with_uncommitted_view(script, task, files) if task else ("", script)
    if (other := mentions_among(elsewhere)).search(line):
        before += 'export GATE_ROOT="$PWD"; '
        line, script = other.sub(".", line), _redirected(script, other, "GATE_ROOT")
        runs_as = runs_as and other.sub(".", runs_as)
    try:
        script = strict_script(script)
    except NotAScriptError:
        script = f"set -e; {script}"
    return Check(command=in_place_of(line, before + script), name=meant or command, timeout=timeout, runs_as=runs_as)


def gate_of_an_earlier_run(plan: Plan, root: Path, checkout: Path | None, timeout: float) -> list[Check]:
    """For a run whose source has no stages. Checks are part of a task's digest, so other ones would redo its work."""

    def line(command: str) -> str:
        return _with_variable(command, mentions_of(checkout), "ORCHESTRATOR_WORKTREE") if checkout else command

    checks = _artifact_checks(plan, [[_as_pattern(_from_root(each, root))] for each in plan.artifacts])
    return checks + [Check(command=strictly(line(each)), name=each, timeout=timeout) for each in plan.commands]


def _unwrapped(command: str) -> str:
    """The script of `bash -c 'SCRIPT'`, whose lines and pipes count like any other's."""
    found = re.fullmatch(r"(?:ba)?sh -c '([^']*+)'", command)
    return found[1] if found else command


def _from_root(artifact: Artifact, root: Path) -> str:
    return mentions_of(root).sub(".", artifact.path)


def _as_pattern(path: str) -> str:
    return _PLACEHOLDER.sub("*", path.removeprefix("./"))


def _redirected(command: str, mention: re.Pattern[str], variable: str) -> str:
    pieces, done = list[str](), 0
    for literal in _LITERAL.finditer(command) if mention.search(command) else ():
        pieces += (_with_variable(command[done : literal.start()], mention, variable), mention.sub(".", literal[0]))
        done = literal.end()
    return "".join((*pieces, _with_variable(command[done:], mention, variable)))


def _with_variable(command: str, mention: re.Pattern[str], variable: str) -> str:
    spelling = {"'": f"'\"${variable}\"'", '"': f"${{{variable}}}"}
    return "".join(mention.sub(spelling.get(piece[:1], f'"${variable}"'), piece) for piece in _QUOTED.split(command))


def _artifact_checks(plan: Plan, paths: Sequence[Sequence[str]]) -> list[Check]:
    """`paths` has the files that each artifact stands for."""
    checks = [Check(files=[*dict.fromkeys(path for each in paths for path in each)])] if paths else []
    for each, artifact in zip(paths, plan.artifacts, strict=True):
        if not any("*" in path for path in each):
            checks += _content_checks(each, artifact)
    return checks


def _content_checks(paths: Sequence[str], artifact: Artifact) -> Iterator[Check]:
    """What is asked of several files is asked of them together."""
    name, more = " or ".join(paths), ' "$@"' * (len(paths) > 1)
    if lines := artifact.min_lines:
        count = f'test "$(grep -rh "" -- "$0"{more} | wc -l)" -ge {lines}'
        yield Check(command=["sh", "-c", count, *paths], name=f"{' and '.join(paths)} has {lines} lines")
    for text in artifact.contains:
        command, files = ["grep", "-qrF", "--", text, *paths], more or ' "$1"'
        if re.search(r"\.\*|[|\\]", text):
            command = ["sh", "-c", f'grep -qrF -- "$0"{files} || grep -qrE -- "$0"{files}', text, *paths]
        yield Check(command=command, name=f"{name} contains {text}")
