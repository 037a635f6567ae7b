"""The worktrees of one step on a worker.

A task's steps may each fall to another worker. So a step fetches what it needs, works in a tree of its own, pushes what
it made, and leaves nothing behind. That includes the edits of a call that was cut short.
"""

import json
import os
import re
import socket
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property, partial
from hashlib import sha256
from itertools import count
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from orchestrator.core.errors import CallError, InputError, MachineError, NotReadyError
from orchestrator.core.findings import Edits, Finding
from orchestrator.core.tasks import Task
from orchestrator.git.command import GitError, blocking
from orchestrator.git.pool import Worktrees
from orchestrator.git.protocol import Merged, WorkDir
from orchestrator.git.repository import in_repository, prune_worktrees
from orchestrator.git.run_branch import Branch
from orchestrator.journal.locks import RunLock
from orchestrator.temporal.remote import Remote

# Workers may share a repository, so each step is a run of its own there, named for its process.
_STEPS = f"step-{sha256(socket.gethostname().encode()).hexdigest()[:8]}"
_numbers = count()
# A step that makes a call is named for the call instead, so that its next try has the same paths, and finds the edits
# of a worker that was killed. A lock in the git folder shows that it is going on.
_CALLS = "call"
_LOCKS = "orchestrator"
# Beside the lock, a file says where the edits belong.
_RECORD = ".call"
_CALL_KEPT_SECONDS = 7 * 86400
_SEAL_TRIES = 60


async def sweep(cwd: str) -> None:
    """Remove what killed workers have left in this repository."""
    import psutil

    if in_repository(cwd):
        with suppress(CallError, MachineError, OSError):
            refs = await run_sync(Branch(cwd, "").git, "for-each-ref", "--format=%(refname)", "refs/orchestrator")
            for name, process in set(re.findall(rf"/({_STEPS}-(\d+)-\d+)/", refs)):
                if int(process) == os.getpid() or not psutil.pid_exists(int(process)):
                    await _remove(cwd, name)
            folder = await run_sync(lambda: Branch(cwd, "").git_folder)
            for record in await run_sync(lambda: list(folder.glob(f"{_LOCKS}.*{_RECORD}"))):
                with suppress(ValueError):
                    run, url, call, held = json.loads(record.read_text())
                    await RemoteWorktrees(cwd, run, url, call, held).clear_away()


async def _remove(cwd: str, name: str) -> None:
    await prune_worktrees(cwd, name)
    branch = Branch(cwd, name)
    await run_sync(branch.git, "update-ref", "-d", f"refs/heads/{branch.name}")


class RemoteWorktrees:
    """The `Workspaces` of one step, which may be part of a `call`. `fetch` comes first, and `finish` last.

    `held` says that the call has been answered, and that its edits are yet to be committed.
    """

    def __init__(self, cwd: str, run: str, url: str | None, call: str = "", held: bool = False) -> None:
        if not in_repository(cwd):
            raise NotReadyError(f"{cwd} is not in a git repository. Start the worker in a clone of the project.")
        self._cwd, self._name = cwd, f"{_STEPS}-{os.getpid()}-{next(_numbers)}"
        self._call, self._held = call, held
        self._lock: RunLock | None = None
        if call:
            name = f"{_CALLS}-{sha256(run.encode()).hexdigest()[:12]}-{call}"
            # A worker that Temporal has given up may still be at work there.
            with suppress(InputError):
                (lock := RunLock(Branch(cwd, "").git_folder / _LOCKS, name)).acquire()
                self._name, self._lock = name, lock
        self._remote = Remote(cwd, run, url)
        self._about = (run, url, call)
        self._refs = Branch(cwd, self._name).refs
        self._unfinished = f"{self._refs}/unfinished/{call}/*"
        self._trees = Worktrees(cwd, self._name, part_of=run, held=[call] * held)
        self._fetched: str | None = None

    async def fetch(self, task: Task, work: Edits | None) -> None:
        """A remote that is out of reach is this worker's fault, not the task's, so it raises `NotReadyError`."""
        remote, refs = self._remote, self._refs
        commits = (*task.builds_on, *([work.commit] if work else ()))
        wanted = [f"{remote.ref_of(commit)}:{refs}/attempts/{commit}" for commit in dict.fromkeys(commits)]
        wanted += [f"+{remote.unfinished(self._call)}:{self._unfinished}"] if self._call else []
        if task.branch:
            wanted += [f"+refs/heads/*:{refs}/heads/*", f"+{remote.landed}:{refs}/branches/*"]
        base = remote.base if task.branch else remote.head
        try:
            await blocking(self._write_record)
            await run_sync(remote.fetch, f"+{base}:{refs}/base", f"+{remote.head}:{refs}/tip", *wanted)
            self._fetched = await self._unfinished_refs()
        except GitError as error:
            raise NotReadyError(str(error)) from None

    async def open(
        self, task: Task, env: Mapping[str, str], work: Edits | None, call: str = "", subject: str = ""
    ) -> WorkDir:
        return await self._trees.open(task, env, work, call, subject)

    async def seal(self, task: Task, reports: Sequence[str] = (), subject: str = "") -> Edits:
        try:
            work = await self._seal_patiently(task, reports, subject)
            await self._push(work.commit, self._remote.ref_of(work.commit))
            if work.incomplete and (saved := self._trees.saved_of(task)):
                await self._push(saved, self._remote.ref_of(saved))
        except MachineError:
            self._held = True
            raise
        self._held = False
        return work

    async def reopen(self, task: Task, call: str) -> bool:
        self._held = await self._trees.reopen(task, call)
        return self._held

    async def answered(self, task: Task, call: str) -> None:
        if not self._held:
            await self._trees.answered(task, call)

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits, call: str = "") -> WorkDir:
        return await self._trees.enter(task, env, work, call)

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        if task.branch:
            return await self._land_apart(task, env, work, recheck)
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

    async def finish(self, resumable: bool = True) -> list[str]:
        """Edits that cannot be pushed stay on this worker, for a step that it is given later."""
        with anyio.CancelScope(shield=True):
            await self._end(keep=self._lock is not None and (self._held or not await self._hand_over()))
        return []

    async def clear_away(self) -> None:
        """In place of a step: push what a killed worker left of the call, unless the remote has a later try's edits."""
        if self._lock is None:
            return
        keep, theirs = True, self._remote.unfinished(self._call)
        with suppress(CallError, MachineError, OSError):
            keep = time.time() - self._record.stat().st_mtime < _CALL_KEPT_SECONDS
            if keep and not self._held:
                await self._trees.save()
                if await self._unfinished_refs() and not await run_sync(self._remote.has, theirs):
                    await run_sync(self._remote.push, f"{self._unfinished}:{theirs}")
                keep = False
        await self._end(keep)

    async def _land_apart(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        """The remote's branch is moved only if it is still as it was fetched."""
        listing = ("for-each-ref", "--format=%(refname:lstrip=4) %(objectname)", f"{self._refs}/heads")
        fetched = dict(line.rsplit(" ", 1) for line in (await run_sync(self._remote.git, *listing)).split("\n"))
        finding = await self._trees.merge(task, env, work, recheck)
        if isinstance(finding, Merged) and (name := finding.branch):
            ours = ("for-each-ref", "--format=%(refname)", f"--points-at={work.commit}", f"{self._refs}/branches")
            records = (await run_sync(self._remote.git, *ours)).split("\n")
            refspecs = [f"+{ref}:{self._remote.landed[:-1]}{ref.split('/', 4)[4]}" for ref in records]
            options = ("--atomic", f"--force-with-lease=refs/heads/{name}:{fetched.get(name, '')}")
            push = partial(
                self._remote.push, f"{self._refs}/heads/{name}:refs/heads/{name}", *refspecs, options=options
            )
            try:
                await run_sync(push)
            except GitError as error:
                raise MachineError(str(error)) from None
        return finding

    async def _end(self, keep: bool) -> None:
        with suppress(CallError, MachineError, OSError):
            if not keep:
                await _remove(self._cwd, self._name)
                self._record.unlink(missing_ok=True)
            elif self._held:
                self._write_record()
        if self._lock:
            self._lock.release()

    @cached_property
    def _record(self) -> Path:
        return self._remote.git_folder / f"{_LOCKS}.{self._name}{_RECORD}"

    def _write_record(self) -> None:
        text = json.dumps([*self._about, self._held])
        # Its age is that of the edits.
        if self._lock and not (self._record.exists() and self._record.read_text() == text):
            self._record.write_text(text)

    async def _seal_patiently(self, task: Task, reports: Sequence[str], subject: str) -> Edits:
        """A later step may fall to another worker, which has not got these edits."""
        for _ in range(_SEAL_TRIES):
            with suppress(MachineError):
                return await self._trees.seal(task, reports, subject)
            await anyio.sleep(5)
        return await self._trees.seal(task, reports, subject)

    async def _hand_over(self) -> bool:
        """Make the remote's record of the call's unfinished edits the same as ours, and say whether it is."""
        if self._fetched is None:
            return False
        with suppress(CallError, MachineError):
            await self._trees.save()
            if await self._unfinished_refs() != self._fetched:
                refspec = f"+{self._unfinished}:{self._remote.unfinished(self._call)}"
                await run_sync(partial(self._remote.push, refspec, options=["--prune"]))
            return True
        return False

    async def _unfinished_refs(self) -> str:
        return await run_sync(self._remote.git, "for-each-ref", self._unfinished) if self._call else ""

    async def _push(self, source: str, ref: str) -> None:
        """The work is paid for, so a remote that fails for a moment is asked again."""
        for wait in (1, 3):
            with suppress(GitError):
                return await run_sync(self._remote.push, f"{source}:{ref}")
            await anyio.sleep(wait)
        try:
            return await run_sync(self._remote.push, f"{source}:{ref}")
        except GitError as error:
            raise MachineError(str(error)) from None
