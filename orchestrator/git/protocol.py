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
    # Whether it is as an earlier try at the same call left it.
    continued: bool = False


class Merged(Finding, frozen=True, gc=False):
    """The PASS of a merge: `branch` is now at `commit`. Both are empty while the run has changed nothing."""

    commit: str = ""
    branch: str = ""


class Workspaces(Protocol):
    """The worktrees of one run. A task has at most one at a time. A fault raises `CallError`: a hard failure.

    Trouble that may pass raises `MachineError`. `env` is the task's own environment, for its `setup` command.
    `call` is the key that every try at one call shares, and `subject` that of the commit.
    """

    async def open(
        self, task: Task, env: Mapping[str, str], work: Edits | None, call: str = "", subject: str = ""
    ) -> WorkDir:
        """A prepared tree for a producer: what an earlier try at `call` left, or `work`, or the run's branch."""

    async def seal(self, task: Task, reports: Sequence[str] = (), subject: str = "") -> Edits:
        """Commit the producer's edits under a ref. Files that match `reports` are left out of the returned diff.

        After a `MachineError` the tree is kept as it is, also past the end of the session.
        """

    async def reopen(self, task: Task, call: str) -> bool:
        """Take up the tree that could not be sealed, and say whether it is still there."""

    async def answered(self, task: Task, call: str) -> None:
        """The call's reply is stored, so what was kept for a further try can go."""

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits, call: str = "") -> WorkDir:
        """A prepared tree with just the files of `work`, which its checks share."""

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        """Add `work` to the run's branch: `Merged`, CONFLICT, or what `recheck` found if the branch had moved.

        Merging work that is already there passes. A task with `branch` gets that branch instead.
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

    async def finish(self, resumable: bool = True) -> list[str]:
        """Close every tree, also after an abort, and return the lines that tell the user where the work is.

        Unless the run is `resumable`, nothing is kept for further tries.
        """
