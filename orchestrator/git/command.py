"""Calling git so that neither the user's settings nor our environment can change what a call does."""

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from orchestrator.core.errors import CallError
from orchestrator.processes.environment import REPOSITORY_VARIABLES

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.filesRefLockTimeout=10000",
    "core.packedRefsTimeout=10000",
    "gc.auto=0",
    "index.sparse=false",
    "log.showSignature=false",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_PROGRAM = ("git", "--no-optional-locks", *(word for setting in _SETTINGS for word in ("-c", setting)))
_TIMEOUT = 1800


class GitError(CallError):
    """Git is missing, or a command of it failed."""


class Git:
    """Git in one folder. Calls block, and a Ctrl-C does not reach them, so none leaves a lock behind."""

    def __init__(self, cwd: str | Path, env: Mapping[str, str] = {}) -> None:
        self.cwd = Path(cwd)
        self._env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", **env}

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
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitError(f"cannot run git in {self.cwd}: {error}") from error
        if done.returncode not in codes:
            raise GitError(f"git {args[0]} failed in {self.cwd}: {done.stderr.decode(errors='replace').strip()}")
        return done.returncode, done.stdout


def nul_separated(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def checkout_of(cwd: str | Path) -> Path | None:
    """The top folder of the git checkout that `cwd` is in, found without starting git."""
    folder = Path(cwd).resolve()
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
