"""Reading the files that a run has left, and adding GSD's records to them. Calls block."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git, nul_separated
from orchestrator.git.run_branch import Branch
from orchestrator.gsd.site import Site
from orchestrator.project.links import link_error


class Delivery:
    """Paths start at the project's root. `remote` is the git remote on which a Temporal run keeps its branch."""

    def __init__(self, site: Site, run: str, remote: str | None) -> None:
        self._site, self._remote = site, remote
        self.branch = Branch(str(site.root), run) if site.checkout else None
        # What has been written to the user's own folder.
        self.in_place: list[str] = []
        self.has_committed = False
        if self.branch:
            self.branch.begin()

    @property
    def tip(self) -> str:
        return self.branch.tip if self.branch else ""

    def read(self, path: str) -> str | None:
        """The file as the run has it, byte for byte: on its branch, or else in the user's folder."""
        if (data := self._committed(path)) is None and (file := self._site.root / path).is_file():
            data = file.read_bytes() if self._site.project.owns(file) else None
        return None if data is None else as_text(data)

    def write(self, files: Mapping[str, str], message: str) -> None:
        """One commit on the branch. A file that only the user's folder has is changed there, as a merge could not."""
        here = {
            path: text
            for path, text in files.items()
            if not self.branch
            or self._site.is_linked
            or (self._committed(path) is None and os.path.lexists(self._site.root / path))
        }
        for path, text in here.items():
            self._write_in_place(path, _as_bytes(text))
        if self.branch and (rest := {path: text for path, text in files.items() if path not in here}):
            self._commit(rest, message)

    def move_notes_off_the_branch(self) -> None:
        """Where `.planning` is a link, a merge that brought files under that name would replace the link."""
        if not (self.branch and self._site.is_linked):
            return
        paths = Git(self._site.root).paths("ls-tree", "-r", "--name-only", self.tip, "--", ".planning/")
        for path in paths:
            is_new = "summary" in Path(path).name.lower() or not os.path.lexists(self._site.root / path)
            if is_new and (data := self._committed(path)) is not None:
                self._write_in_place(path, data)
        if paths:
            self._commit(dict.fromkeys(paths), "Move the notes to the folder that .planning links to")

    def _committed(self, path: str) -> bytes | None:
        return self._site.committed(self.tip, path) if self.branch else None

    def _write_in_place(self, path: str, data: bytes) -> None:
        if not self._site.project.owns(self._site.root / path):
            raise link_error(self._site.root / path, "It was not brought up to date.")
        file = Path(os.path.realpath(self._site.root / path))
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
                draft.write(data)
            Path(draft.name).chmod(file.stat().st_mode if file.exists() else 0o644)
            Path(draft.name).replace(file)
        except OSError as error:
            raise InputError(f"{file} cannot be written: {error.strerror}.") from None
        self.in_place.append(path)

    def _commit(self, files: Mapping[str, str | None], message: str) -> None:
        branch = self.branch
        assert branch is not None
        commit = branch.commit(tree_with(self._site, branch.tip, files), [branch.tip], message)
        if self._remote:
            refspec = f"{commit}:refs/heads/{branch.name}"
            branch.git("push", "--quiet", "--no-signed", "--no-follow-tags", "--", self._remote, refspec)
        branch.advance(commit)
        self.has_committed = True


def tree_with(site: Site, start: str, files: Mapping[str, str | None]) -> str:
    """The tree of `start`, with these files written. None deletes one."""
    assert site.checkout is not None
    with tempfile.TemporaryDirectory() as folder:
        git = Git(site.checkout, {"GIT_INDEX_FILE": str(Path(folder, "index"))})
        git("read-tree", start)
        entries = []
        for path, text in files.items():
            name = site.in_checkout(path)
            if text is None:
                entries.append(f"0 {'0' * len(start)}\t{name}")
                continue
            # Git's own conversions would change every line of a file that was committed with CRLF.
            stored = git.run_for_bytes("cat-file", "blob", f"{start}:{name}", codes=(0, 128))[1]
            how = "--no-filters" if b"\r\n" in stored and stored == site.committed(start, path) else f"--path={name}"
            blob = git("hash-object", "-w", "--stdin", how, stdin=os.fsdecode(_as_bytes(text)))
            entries.append(f"100644 {blob}\t{name}")
        git("update-index", "--add", "-z", "--index-info", stdin=nul_separated(entries))
        return git("write-tree")


def as_text(data: bytes) -> str:
    """A byte that is not UTF-8 is written back as it was."""
    return data.decode(errors="surrogateescape")


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
