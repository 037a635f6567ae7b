"""What a CLI's own sandbox opens for a producer's commands, and what a command that it stopped was in need of."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from orchestrator.backends.coding.grants import WEB, Grants
from orchestrator.backends.coding.prompts import folders_down_to
from orchestrator.core.calls import Call

_BUBBLEWRAP = ("bwrap", "--ro-bind", "/", "/", "--unshare-all", "--dev", "/dev", "--proc", "/proc", "true")
_SEATBELT = ("sandbox-exec", "-p", "(version 1)(allow default)", "true")
_PROBE_SECONDS = 20
_STATE_FOLDER = ".orchestrator"
# The caches that their programs cannot start without writing to. Cargo's and Go's downloads work read-only.
_CACHES = ("UV_CACHE_DIR", "npm_config_cache", "GOCACHE", "PIP_CACHE_DIR")

_NO_NETWORK = re.compile(
    r"(?:connect|listen) EPERM|getaddrinfo E|failure in name resolution|(?:not|n't) (?:resolve host|connect to server)"
    r"|dns error|(?:urlopen error|new connection:) \[Errno|deny network-outbound"
    r"|backend=(?:linux_sandbox|seatbelt) reason=operation_not_permitted path=unknown",
    re.IGNORECASE,
)
# Linux words a refused write in the first way, and macOS in the others.
_NO_WRITING = re.compile(r"read.only.file.system|operation.not.permitted|deny(?:\(\d\))? file-write", re.IGNORECASE)
_PATH = re.compile(r"""['"`‘]((?:/|\.\./)[^'"`’]+)|(?<![^\s=(])((?:/|\.\./)[^\s:'"`,)]+)""")
_LONGEST_LINE = 2000


class Sandbox(Struct, frozen=True):
    """`read_only` lies inside `writable`. `env` sends temporary files and caches to a folder of the call's own."""

    writable: tuple[str, ...]
    read_only: tuple[str, ...]
    env: dict[str, str]

    @classmethod
    def of(cls, call: Call, grants: Grants, scratch: Path) -> "Sandbox":
        # Other worktrees may lie in the system's temporary folder.
        (temporary := scratch / "tmp").mkdir(exist_ok=True)
        env = {"TMPDIR": str(temporary), **{name: str(temporary / name.lower()) for name in _CACHES}}
        if not grants.web and not any(command.startswith("uv") for command in grants.allowed_commands):
            # Otherwise `uv run` begins by fetching what the environment can already import.
            env["UV_NO_SYNC"] = "1"
        folders = folders_down_to(grants.cwd)
        writable = [grants.tree or grants.cwd, temporary, *map(Path, grants.folders), *_for_committing(folders[0])]
        closed = [folder / _STATE_FOLDER for folder in folders]
        if grants.tree:
            # The worktree's own build caches and virtual environments lie in a folder beside it.
            writable += grants.tree.parent.parent.glob("spare")
        else:
            closed += [folders[0] / ".git/hooks", folders[0] / ".git/config"]
        closed += [Path(call.state_dir).resolve()] if call.state_dir else []
        closed = [path for path in closed if path.exists() and any(map(path.is_relative_to, writable))]
        return cls(tuple(dict.fromkeys(map(str, writable))), tuple(map(str, closed)), env)


def system_sandbox_works(*programs: str) -> bool:
    """Whether this machine can confine a process in the way that the CLIs do. On Linux that takes `programs` too."""
    if sys.platform == "darwin":
        return succeeds(_SEATBELT, os.environ.get("PATH", os.defpath))
    return all(map(shutil.which, programs)) and succeeds(_BUBBLEWRAP, os.environ.get("PATH", os.defpath))


@cache
def succeeds(argv: tuple[str, ...], path: str) -> bool:
    """Whether a probe exits with 0. It is run once, away from the user's settings and keys, and blocks."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"PATH": path, "HOME": home, "TMPDIR": f"{home}/tmp"}
        Path(env["TMPDIR"]).mkdir()
        try:
            ran = subprocess.run(argv, input=b"", capture_output=True, cwd=home, env=env, timeout=_PROBE_SECONDS)
        except (FileNotFoundError, PermissionError, subprocess.TimeoutExpired):
            return False
    return ran.returncode == 0


def needs_of(printed: str, grants: Grants) -> list[str]:
    """The entries of `allow:` that a failed command lacked. No event says, so this goes by what it printed."""
    needs = [WEB] if not grants.web and _NO_NETWORK.search(printed) else []
    for line in printed.splitlines():
        if len(line) < _LONGEST_LINE and _NO_WRITING.search(line) and (paths := _PATH.findall(line)):
            # The program's own path may come first.
            needs += grants.for_write("".join(paths[-1]))
    return list(dict.fromkeys(needs))


def _for_committing(top: Path) -> Iterator[Path]:
    """The parts of the git folder that a commit writes. From a worktree, other branches, hooks and config are not."""
    git = top / ".git"
    if git.is_file():
        git = (top / git.read_text().removeprefix("gitdir:").strip()).resolve()
    if git.is_dir():
        yield git
    if (git / "commondir").is_file():
        common = (git / (git / "commondir").read_text().strip()).resolve()
        yield common / "objects"
        if (head := (git / "HEAD").read_text().strip()).startswith("ref:"):
            branches = Path(head.removeprefix("ref:").strip()).parent
            yield from (common / branches, common / "logs" / branches)
