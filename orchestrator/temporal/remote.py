"""Worktrees across machines. The run's branch lives on a git remote, and so does each attempt's commit.

A task's steps may each fall to another worker. So a step fetches what it needs, works in a tree of its own, pushes what
it made, and leaves nothing behind.
"""

import os
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from hashlib import sha256
from itertools import count

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from orchestrator.core.errors import CallError, InputError, NotReadyError
from orchestrator.core.findings import Edits, Finding
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.git.command import GitError
from orchestrator.git.pool import Worktrees, in_repository, prune_worktrees
from orchestrator.git.protocol import Merged, WorkDir
from orchestrator.git.run_branch import Branch

# Workers may share a repository, so each step is a run of its own there, named for its process.
_STEPS = f"step-{sha256(socket.gethostname().encode()).hexdigest()[:8]}"
_numbers = count()


class _Remote:
    """One run's refs on the remote. Calls block."""

    def __init__(self, cwd: str, run: str, url: str | None) -> None:
        assert url is not None
        self._branch, self._url = Branch(cwd, run), url
        self.git, self.name = self._branch.git, self._branch.name
        self.head = f"refs/heads/{self.name}"

    def ref_of(self, commit: str) -> str:
        return f"{self._branch.refs}/attempts/{commit}"

    def has_branch(self) -> bool:
        return bool(self.git("ls-remote", "--", self._url, self.head))

    def push(self, *refspecs: str) -> None:
        self.git("push", "--quiet", "--no-signed", "--no-follow-tags", "--", self._url, *refspecs)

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
        _Remote(prepared.cwd, "", url).has_branch()
    except GitError as error:
        raise InputError(f"--remote {url}: {error}") from None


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
    remote = _Remote(prepared.cwd, run, prepared.options.remote)
    try:
        refspecs = {f"{commit}:{remote.ref_of(commit)}" for task in prepared.tasks for commit in task.builds_on}
        if refspecs := refspecs | (set() if remote.has_branch() else {f"HEAD:{remote.head}"}):
            remote.push(*refspecs)
    except GitError as error:
        raise InputError(f"--remote {prepared.options.remote}: {error}") from None


def bring_home(cwd: str, run: str, url: str) -> list[str]:
    """Fetch the run's branch and its attempts, and return the lines that tell the user where the work is."""
    if not in_repository(cwd):
        return []
    try:
        remote = _Remote(cwd, run, url)
        if not remote.has_branch():
            return []
        remote.fetch(f"{remote.head}:{remote.head}", f"{remote.ref_of('*')}:{remote.ref_of('*')}")
    except GitError as error:
        return [f"The run's work is on the branch {Branch(cwd, run).name} of {url}, but {error}"]
    if remote.git.ask("merge-base", "--is-ancestor", remote.head, "HEAD") is not None:
        return ["No files were changed."]
    return [f"The run's work is on the branch {remote.name}. To take it: git merge {remote.name}"]


async def sweep(cwd: str) -> None:
    """Remove what killed workers have left in this repository."""
    import psutil

    if in_repository(cwd):
        with suppress(CallError):
            refs = await run_sync(Branch(cwd, "").git, "for-each-ref", "--format=%(refname)", "refs/orchestrator")
            for name, process in set(re.findall(rf"/({_STEPS}-(\d+)-\d+)/", refs)):
                if int(process) == os.getpid() or not psutil.pid_exists(int(process)):
                    await _remove(cwd, name)


async def _remove(cwd: str, name: str) -> None:
    await prune_worktrees(cwd, name)
    branch = Branch(cwd, name)
    await run_sync(branch.git, "update-ref", "-d", f"refs/heads/{branch.name}")


class RemoteWorktrees:
    """The `Workspaces` of one step. `fetch` comes first, and `finish` last."""

    def __init__(self, cwd: str, run: str, url: str | None) -> None:
        if not in_repository(cwd):
            raise NotReadyError(f"{cwd} is not in a git repository. Start the worker in a clone of the project.")
        self._cwd, self._name = cwd, f"{_STEPS}-{os.getpid()}-{next(_numbers)}"
        self._remote = _Remote(cwd, run, url)
        self._refs = Branch(cwd, self._name).refs
        self._trees = Worktrees(cwd, self._name, part_of=run)

    async def fetch(self, task: Task, work: Edits | None) -> None:
        """A remote that is out of reach is this worker's fault, not the task's, so it raises `NotReadyError`."""
        remote, refs = self._remote, self._refs
        commits = (*task.builds_on, *([work.commit] if work else ()))
        wanted = [f"{remote.ref_of(commit)}:{refs}/attempts/{commit}" for commit in dict.fromkeys(commits)]
        try:
            await run_sync(remote.fetch, f"{remote.head}:{refs}/base", f"{remote.head}:{refs}/tip", *wanted)
        except GitError as error:
            raise NotReadyError(str(error)) from None

    async def open(self, task: Task, env: Mapping[str, str], work: Edits | None) -> WorkDir:
        return await self._trees.open(task, env, work)

    async def seal(self, task: Task, reports: Sequence[str] = ()) -> Edits:
        work = await self._trees.seal(task, reports)
        await self._push(work.commit, self._remote.ref_of(work.commit))
        if work.incomplete and (saved := self._trees.saved_of(task)):
            await self._push(saved, self._remote.ref_of(saved))
        return work

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits) -> WorkDir:
        return await self._trees.enter(task, env, work)

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        finding = await self._trees.merge(task, env, work, recheck)
        if isinstance(finding, Merged):
            await self._push(f"{self._refs}/tip", self._remote.head)
            return replace(finding, branch=finding.branch and self._remote.name)
        return finding

    def base_of(self, task: Task) -> str:
        return self._trees.base_of(task)

    def scratch(
        self, task: Task, env: Mapping[str, str], commit: str, overlay: Mapping[str, bytes | None] = {}
    ) -> AbstractAsyncContextManager[WorkDir]:
        return self._trees.scratch(task, env, commit, overlay)

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        return await self._trees.read(commit, paths)

    async def close(self, task: Task) -> None:
        await self._trees.close(task)

    async def finish(self) -> list[str]:
        with anyio.CancelScope(shield=True), suppress(CallError):
            await _remove(self._cwd, self._name)
        return []

    async def _push(self, source: str, ref: str) -> None:
        """The work is paid for, so a remote that fails for a moment is asked again."""
        for wait in (1, 3):
            with suppress(GitError):
                return await run_sync(self._remote.push, f"{source}:{ref}")
            await anyio.sleep(wait)
        return await run_sync(self._remote.push, f"{source}:{ref}")
