"""Showing a plan's `git diff` and `git status` the plan's changes.

GSD's executor runs a task's commands before it commits. Ours run on the work's commit, where git would report
nothing. So those two commands get a git folder of their own, whose HEAD is the commit before the work.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence

from orchestrator.git.merged_tasks import TRAILER

_GIT = re.compile(
    r"""(?:^|(?<=[;&|(`!{\n])|(?<=\bif\s)|(?<=\bdo\s)|(?<=\bthen\s)|(?<=\belse\s)|(?<=-c\s['"]))[ \t]*+"""
    r"(?P<git>git (?:--no-pager |-[Cc] \S+ )*+(?:diff|status|diff-index|diff-files|ls-files -[mo])(?![\w-]))"
    r"(?P<rest>[^;&|)`\n]{0,2000})"
)
_HISTORY = re.compile(r"(?<![\w-])git (?:--no-pager |-[Cc] \S+ )*+(?:log|show|rev-list|diff-tree)\b")
# Such a command expects the work to be committed already.
_OF_COMMITS = re.compile(r"HEAD[~^]|\.\.\.?HEAD|HEAD@")
_WANTS_NOTHING = re.compile(r"--quiet|--exit-code")
_IN_VIEW = 'GIT_DIR="$GATE_VIEW" GIT_WORK_TREE="$ORCHESTRATOR_WORKTREE" '
# HEAD is the work, or its merge, only if it is named for the task: an attempt may have changed nothing. The summary
# and the borrowed files under .planning are put into the view's HEAD, since they are not the changes that are meant.
_MAKE_VIEW = """\
export GATE_VIEW="$ORCHESTRATOR_WORKTREE/.git/plan-view"; (
set -e; work=$(git rev-parse HEAD); base=$work
case $(git log -1 --format=%B) in *{trailer}*|{merge}) base=$(git rev-parse HEAD^);; esac
rm -rf "$GATE_VIEW"; mkdir "$GATE_VIEW"; echo .. >"$GATE_VIEW/commondir"; echo "$work" >"$GATE_VIEW/HEAD"
export {in_view}; git read-tree "$base"; git add -A -- {notes} 2>/dev/null || :
base=$(git -c user.name=- -c user.email=- commit-tree --no-gpg-sign -m - "$(git write-tree)" -p "$base")
cp "$GATE_VIEW/../index" "$GATE_VIEW/index"; {reset}; git add -A -- {notes} 2>/dev/null || :
) >/dev/null; [ $? = 0 ] || exit 126
"""


def reads_changes(command: str) -> bool:
    """Whether a command looks at what git says has changed, which holds for one plan's work alone."""
    return bool(_GIT.search(command) or _HISTORY.search(command))


def with_uncommitted_view(command: str, task: str, files: Sequence[str]) -> tuple[str, str]:
    """The lines to run first, and the command to run then. `files` are those that the plan is to change."""

    def in_view(found: re.Match[str]) -> str:
        if _OF_COMMITS.search(found["rest"]) or _wants_own_files_clean(found, files):
            return found[0]
        return found[0].replace("git ", f"{_IN_VIEW}git ", 1)

    viewing = command if re.search(r"\bgit (?:add|commit|stash)\b", command) else _GIT.sub(in_view, command)
    if viewing == command:
        return "", command
    # With -N, `git diff` shows new files too.
    mode = "--soft" if re.search(r"--cached|--staged", command) else "" if "ls-files" in command else "-N"
    return _MAKE_VIEW.format(
        trailer=shlex.quote(f"{TRAILER}: {task} "),
        merge=shlex.quote(f"Merge {task}"),
        in_view=_IN_VIEW,
        notes="':(icase).planning/*summary*.md'" if ".planning" in command else ".planning",
        reset=f'git reset -q {mode} "$base"',
    ), viewing


def _wants_own_files_clean(found: re.Match[str], files: Sequence[str]) -> bool:
    """As in `make generate && git diff --exit-code`, which could never pass on uncommitted work."""
    before, rest = found.string[max(found.start() - 12, 0) : found.start("git")], found["rest"]
    after = found.string[found.end() : found.end() + 20]
    is_empty = re.search(r'-z "?\$\($', before) and after.startswith(")")
    inverted = re.search(r"(?:!|\bif)\s*$", before) or re.match(r"&& *(?:exit 1|false)|;[^;]*\$\?", after)
    if not (is_empty or _WANTS_NOTHING.search(rest)) or inverted or ":!" in rest or ":(exclude" in rest or ":^" in rest:
        return False
    words = (word.strip("\"'") for word in rest.split())
    paths = [posixpath.normpath(word) for word in words if word and word != "HEAD" and not re.match(r"-|\d?>", word)]
    own = [posixpath.normpath(file) for file in files]
    return any(path == "." or f"{file}/".startswith(f"{path}/") for path in paths or ["."] for file in own)
