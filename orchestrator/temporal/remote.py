"""Worktrees across machines. The run's branch lives on a git remote, and so does each attempt's commit."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.core.errors import InputError, MachineError
from orchestrator.engine.branch_names import check_branches
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.task_context import TaskContext
from orchestrator.extensions import extension
from orchestrator.git.closing_lines import branches_line
from orchestrator.git.command import GitError
from orchestrator.git.repository import in_repository
from orchestrator.git.run_branch import Branch
from orchestrator.git.task_branches import TaskBranches


class Remote:
    """One run's refs on the remote. Calls block."""

    def __init__(self, cwd: str, run: str, url: str | None) -> None:
        assert url is not None
        self._branch, self._url = Branch(cwd, run), url
        self.git, self.name = self._branch.git, self._branch.name
        self.head = f"refs/heads/{self.name}"
        # Where the run began, and what its tasks have put on their own branches.
        self.base, self.landed = f"{self._branch.refs}/base", f"{self._branch.refs}/branches/*"

    def ref_of(self, commit: str) -> str:
        return f"{self._branch.refs}/attempts/{commit}"

    def unfinished(self, call: str) -> str:
        return f"{self._branch.refs}/unfinished/{call}/*"

    @property
    def git_folder(self) -> Path:
        return self._branch.git_folder

    def has(self, ref: str) -> bool:
        return bool(self.git("ls-remote", "--", self._url, ref))

    def has_branch(self) -> bool:
        return self.has(self.head)

    def push(self, *refspecs: str, options: Sequence[str] = ()) -> None:
        self.git("push", "--quiet", "--no-signed", "--no-follow-tags", *options, "--", self._url, *refspecs)

    def fetch(self, *refspecs: str) -> None:
        self.git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=", "--", self._url, *refspecs)


def check(prepared: PreparedRun) -> None:
    """Raise `InputError` unless the prepared's worktree tasks have a remote that answers."""
    url = prepared.options.remote
    if url and (re.match(r"\w+://[^/@]*:[^/@]*@|https?://[^/@]*@", url) or prepared.secrets.redact(url) != url):
        raise InputError("--remote would put a credential into the run's history. Use SSH or a git credential helper.")
    if not prepared.worktrees:
        return
    if not url:
        name = next(task.name for task in prepared.tasks if task.workspace == "worktree")
        raise InputError(
            f"task '{name}' works in a git worktree, and workers exchange its commits through a remote. "
            "Name one that they can all push to, such as `--remote origin`."
        )
    try:
        Remote(prepared.cwd, "", url).has_branch()
    except GitError as error:
        raise InputError(f"--remote {url}: {error}") from None
    if any(task.branch for task in prepared.tasks):
        context = TaskContext(
            prepared.cwd, prepared.workflow.folder or prepared.cwd, prepared.workflow.inputs, extension
        )
        with prepared.secrets.in_use():
            check_branches(prepared, context, url)


def warnings(prepared: PreparedRun) -> Iterable[str]:
    """Where a workflow counts on there being one disk."""
    coding = any(backend.edits_files for backend in prepared.backends.values())
    for task in prepared.tasks:
        if task.borrow:
            yield "`borrow` copies from each worker's checkout, not from yours"
        if task.workspace != "worktree" and (coding or any(check.files for check in task.checks)):
            yield "outside a worktree, files stay on the worker that wrote them, and a check may run on another"


def publish(prepared: PreparedRun, run: str) -> None:
    """Start the run's branch from HEAD, unless an earlier session has."""
    remote = Remote(prepared.cwd, run, prepared.options.remote)
    try:
        refspecs = {f"{commit}:{remote.ref_of(commit)}" for task in prepared.tasks for commit in task.builds_on}
        if any(task.branch for task in prepared.tasks) and not remote.has(remote.base):
            refspecs.add(f"HEAD:{remote.base}")
        if refspecs := refspecs | (set() if remote.has_branch() else {f"HEAD:{remote.head}"}):
            remote.push(*refspecs)
    except GitError as error:
        raise InputError(f"--remote {prepared.options.remote}: {error}") from None


def bring_home(cwd: str, run: str, url: str) -> list[str]:
    """Fetch the run's branch and its attempts, and return the lines that tell the user where the work is."""
    if not in_repository(cwd):
        return []
    try:
        remote = Remote(cwd, run, url)
        if not remote.has_branch():
            return []
        apart = TaskBranches(Branch(cwd, run))
        before = apart.commits()
        attempts = remote.ref_of("*")
        remote.fetch(f"{remote.head}:{remote.head}", f"{attempts}:{attempts}", f"+{remote.landed}:{remote.landed}")
        left = apart.catch_up(before)
    except (GitError, MachineError) as error:
        return [f"The run's work is on the branch {Branch(cwd, run).name} of {url}, but {error}"]
    lines = branches_line(apart.names())
    lines += [f"warning: your branch {name} is left as it is. The work is on that branch of {url}" for name in left]
    if remote.git.ask("merge-base", "--is-ancestor", remote.head, "HEAD") is not None:
        return lines or ["No files were changed."]
    return [f"The run's work is on the branch {remote.name}. To take it: git merge {remote.name}", *lines]
