"""The private folder of each call to a coding agent, where it keeps its conversation from one try to the next."""

from contextlib import suppress
from pathlib import Path

from orchestrator.backends.coding.conversation import left_scratch
from orchestrator.git.command import checkout_of
from orchestrator.git.files import delete
from orchestrator.git.private_folders import is_ours, places_for, private_folder, slug

_KIND = "calls"


class CallFolders:
    """The folders of one run. They are named for nothing of the project, which may therefore be moved."""

    def __init__(self, cwd: str, run: str) -> None:
        self._cwd = cwd
        self._run = slug(run)

    def open(self, call: str) -> tuple[str, bool]:
        """The call's folder, and whether an earlier try had it."""
        folder = private_folder(_KIND, self._outside()) / self._run / call
        existed = folder.is_dir()
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        return str(folder), existed

    def remove(self, call: str = "") -> None:
        """Remove a call's folder, or else all of the run's with the scratch folders that killed tries left."""
        for top in places_for(_KIND, self._outside()):
            with suppress(OSError):
                if is_ours(top):
                    for scratch in () if call else filter(None, map(left_scratch, (top / self._run).glob("*"))):
                        if is_ours(scratch):
                            delete(scratch)
                    delete(top / self._run / call)
                    (top / self._run).rmdir()

    def _outside(self) -> Path:
        # Outside a repository the project may be the home folder, so no place is ruled out.
        return checkout_of(self._cwd) or Path(self._cwd, ".git")
