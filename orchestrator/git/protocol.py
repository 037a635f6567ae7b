"""Where an attempt works, and how its edits reach the run's branch."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct

from orchestrator.core.errors import CallError
from orchestrator.core.findings import Edits, Finding, one_line
from orchestrator.core.tasks import Task


class SetupError(CallError):
    """The task's `setup` command failed. From `enter` or `merge`, it is the work that made it fail."""

    def finding(self) -> Finding:
        return Finding("FLAG", one_line(f"with this work, {self}"), f"With your changes, {self}")


class WorkDir(Struct, frozen=True):
    """A folder to run in, and the variables that make programs use the code in it."""

    cwd: str
    env: Mapping[str, str] = {}


class Merged(Finding, frozen=True, gc=False):
    """The PASS of a merge: `branch` is now at `commit`. Both are empty while the run has changed nothing."""

    commit: str = ""
    branch: str = ""


class Workspaces(Protocol):
    """The worktrees of one run. A task has at most one at a time. A fault raises `CallError`: a hard failure.

    `env` is the task's own environment, for its `setup` command.
    """

    async def open(self, task: Task, env: Mapping[str, str], work: Edits | None) -> WorkDir:
        """A prepared tree for a producer: the run's branch as it is now, or else `work` to go on from."""

    async def seal(self, task: Task, reports: Sequence[str] = ()) -> Edits:
        """Commit the producer's edits under a ref. Files that match `reports` are left out of the returned diff."""

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits) -> WorkDir:
        """A prepared tree with just the files of `work`, which its checks share."""

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        """Add `work` to the run's branch: `Merged`, CONFLICT, or what `recheck` found if the branch had moved.

        Merging work that is already there passes.
        """

    def base_of(self, task: Task) -> str:
        """The commit that the work in the task's tree will sit on. Call it after `open`."""

    def scratch(
        self, task: Task, env: Mapping[str, str], commit: str, overlay: Mapping[str, bytes | None] = {}
    ) -> AbstractAsyncContextManager[WorkDir]:
        """A prepared tree of `commit`, apart from the task's own, with `overlay` laid over it. None deletes a file.

        Paths start at the top of the repository, which is `ORCHESTRATOR_WORKTREE` in the tree's variables.
        """

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        """These files as a tree of `commit` would hold them, or None for a path that is no file there."""

    async def close(self, task: Task) -> None:
        """Remove the task's tree, if it has one, after saving any uncommitted edits."""

    async def finish(self) -> list[str]:
        """Close every tree, also after an abort, and return the lines that tell the user where the work is."""
