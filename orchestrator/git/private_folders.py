"""Where a run keeps files outside the repository: its trees, and the conversations of calls. Calls block."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from orchestrator.git.command import Git, GitError
from orchestrator.processes.machine import temp_folder, trouble_behind

_OWNER_FILE = "owner"


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:80] or "task"


def places_for(kind: str, outside: Path) -> Iterator[Path]:
    """The folders that may hold a `kind` of files, best first. In the repository, tools would find its own files."""
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "orchestrator" / kind
    spare = Path(temp_folder()).resolve() / f"orchestrator-{os.getuid()}{'' if kind == 'worktrees' else f'-{kind}'}"
    return (folder for folder in (state.resolve(), spare) if not folder.is_relative_to(outside))


def is_ours(folder: Path) -> bool:
    return os.path.lexists(folder) and folder.lstat().st_uid == os.getuid()


def private_folder(kind: str, outside: Path) -> Path:
    for folder in places_for(kind, outside):
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            # The next session would not look in the other place.
            if trouble := trouble_behind(error):
                raise trouble from error
            continue
        if is_ours(folder):
            return folder
    raise GitError(f"there is no place for {kind}. Set XDG_STATE_HOME to a folder of yours outside {outside}.")


class RunFolder:
    """The folder of a run's trees. It names its repository, so that it is found again after that has been moved.

    `tree_name` is the last part of each tree's path: the name that the checkout had at first.
    """

    def __init__(self, root: Path, git_folder: Path, run: str, base_ref: str) -> None:
        top = private_folder("worktrees", outside=root)
        self.path = top / sha256(os.fsencode(git_folder)).hexdigest()[:10] / run
        self.tree_name = root.name
        self._git_folder = git_folder
        self._claimed = False
        for file in sorted(top.glob(f"*/{run}/{_OWNER_FILE}")):
            with suppress(FileNotFoundError, ValueError):
                owner, name = json.loads(file.read_text())
                # A copy of the repository has the same runs, and must leave the original its trees.
                if owner == str(git_folder) or not (Path(owner).is_dir() and Git(owner).commit_of(base_ref)):
                    self.path, self.tree_name, self._claimed = file.parent, name, owner == str(git_folder)

    def claim(self) -> None:
        if not (self._claimed and self.path.exists()):
            self.path.mkdir(parents=True, exist_ok=True)
            draft = self.path / f"{_OWNER_FILE}.{os.urandom(4).hex()}"
            draft.write_text(json.dumps([str(self._git_folder), self.tree_name]))
            draft.replace(self.path / _OWNER_FILE)
            self._claimed = True
