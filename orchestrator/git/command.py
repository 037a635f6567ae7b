"""Calling git so that neither the user's settings nor our environment can change what a call does."""

import os
import re
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

from orchestrator.core.errors import CallError, MachineError
from orchestrator.processes.environment import REPOSITORY_VARIABLES
from orchestrator.processes.machine import full_disk, moved, trouble_behind, trouble_in

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.filesRefLockTimeout=2000",
    "core.packedRefsTimeout=2000",
    "gc.auto=0",
    "index.sparse=false",
    "log.showSignature=false",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_PROGRAM = ("git", "--no-optional-locks", *(word for setting in _SETTINGS for word in ("-c", setting)))
_TIMEOUT = 1800
_LOCKED = re.compile(r"Unable to create '(.*\.lock)': File exists")


class GitError(CallError):
    """Git is missing, or a command of it failed."""


class LockedError(MachineError):
    """Another git has a file locked, or left its lock behind."""

    def __init__(self, lock: Path) -> None:
        super().__init__(f"git's lock {lock} is held. If no git is running, delete that file.")
        self.lock = lock


class Git:
    """Git in one folder. Calls block, and a Ctrl-C does not reach them, so none leaves a lock behind."""

    def __init__(self, cwd: str | Path, env: Mapping[str, str] = {}) -> None:
        self.cwd = Path(cwd)
        self._env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **env}

    def __call__(self, *args: str | Path, stdin: str = "") -> str:
        """The command's output, less its last line end."""
        return self.run(*args, stdin=stdin)[1]

    def ask(self, *args: str | Path) -> str | None:
        """The output of a query, or None if git exits with 1 or 128, its way of saying no."""
        code, output = self.run(*args, codes=(0, 1, 128))
        return None if code else output

    def paths(self, command: str, *args: str | Path) -> list[str]:
        """The paths that a command lists, whatever bytes their names hold."""
        return self(command, "-z", *args).split("\0")[:-1]

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def run(self, *args: str | Path, stdin: str = "", codes: Collection[int] = (0,)) -> tuple[int, str]:
        """The exit code and the output. A code outside `codes` raises `GitError`."""
        code, output = self.run_for_bytes(*args, stdin=stdin, codes=codes)
        return code, os.fsdecode(output).removesuffix("\n")

    def run_for_bytes(self, *args: str | Path, stdin: str = "", codes: Collection[int] = (0,)) -> tuple[int, bytes]:
        try:
            done = subprocess.run(
                [*_PROGRAM, *args],
                cwd=self.cwd,
                env=self._env,
                input=os.fsencode(stdin),
                capture_output=True,
                start_new_session=True,
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired as error:
            # The time may have passed while we were stopped.
            raise MachineError(f"git {args[0]} did not end within {_TIMEOUT} s in {self.cwd}.") from error
        except (OSError, ValueError) as error:
            failure = GitError(f"cannot run git in {self.cwd}: {error}")
            raise trouble_behind(error) or self._moved() or failure from error
        said = done.stderr.decode(errors="replace").strip() if done.returncode else ""
        # Also where the code is an answer, since git says no to a query in the way that it fails.
        if trouble := said and (self._moved() or trouble_in(said)):
            raise (trouble.kind == "disk" and self._full_disk()) or trouble
        if done.returncode in codes:
            return done.returncode, done.stdout
        if locked := _LOCKED.search(said):
            raise LockedError(self.cwd / locked[1])
        if done.returncode < 0:
            raise MachineError(f"git {args[0]} was killed by signal {-done.returncode} in {self.cwd}.")
        raise self._full_disk() or GitError(f"git {args[0]} failed in {self.cwd}: {said}")

    def _moved(self) -> MachineError | None:
        # A tree and its own git folder are the agent's to delete.
        folder = self._env.get("GIT_DIR")
        return moved(folder) if folder and "GIT_INDEX_FILE" in self._env else None if folder else moved(self.cwd)

    def _full_disk(self) -> MachineError | None:
        folder = self._env.get("GIT_DIR")
        return full_disk(self.cwd, folder if "GIT_INDEX_FILE" in self._env else None)


async def blocking(function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Do git's work in a thread. A cancellation waits for it, so no step is left half done."""
    try:
        return await anyio.to_thread.run_sync(function, *arguments)
    except OSError as error:
        raise trouble_behind(error) or CallError(f"cannot manage the worktree: {error}") from error


def nul_separated(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def checkout_of(cwd: str | Path) -> Path | None:
    """The top folder of the git checkout that `cwd` is in, found without starting git."""
    folder = Path(cwd).resolve()
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
