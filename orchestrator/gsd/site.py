"""Where a project's phases run: its config, its checkout, and the work that earlier runs have left in git."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git, GitError, checkout_of
from orchestrator.git.merged_tasks import merged_tasks
from orchestrator.gsd.config import read_phase_config
from orchestrator.gsd.places import Exists
from orchestrator.gsd.project_tests import find_test_command
from orchestrator.project.root import Project

IN_PLACE = 'To run the plans one at a time in your own files, set "workflow": {"use_worktrees": false} in the config.'


class Site:
    """`checkout` is None where plans run in the user's own files."""

    def __init__(self, project: Project) -> None:
        self.project, self.root = project, project.root
        self.config = read_phase_config(project)
        self.checkout = checkout_of(self.root) if self.config.use_worktrees else None
        self._planning = project.config_path.parent
        self._files: dict[str, frozenset[str]] = {}
        self._plain_files: dict[tuple[str, str], set[str]] = {}

    @cached_property
    def is_linked(self) -> bool:
        """Whether `.planning` is a link that git does not hold."""
        return bool(self.checkout and self._planning.is_symlink() and not Git(self.root).ask("ls-files", ".planning"))

    @cached_property
    def merged(self) -> Mapping[str, bool | str]:
        try:
            return merged_tasks(Git(self.checkout)) if self.checkout else {}
        except GitError as error:
            raise InputError(str(error)) from None

    def refuse_what_worktrees_lack(self) -> None:
        if not self.checkout:
            return
        if repositories := [name for name in self.config.sub_repos if (self.root / name / ".git").exists()]:
            raise InputError(
                f"{self.project.config_path}: its sub_repos ({', '.join(repositories)}) are repositories of their own, "
                f"so a run's branch could not hold the work done in them. {IN_PLACE}"
            )
        if self._planning.is_symlink() and not self.is_linked:
            inside = Path(os.path.realpath(self._planning)).is_relative_to(self.checkout)
            if not inside or self._planning.readlink().is_absolute():
                raise InputError(
                    f"{self._planning} is a committed link that leads out of a worktree. "
                    f"Take it out of git with `git rm --cached .planning`, commit, and ignore it. {IN_PLACE}"
                )

    def inner_repository(self, path: str) -> str | None:
        """The folder of a path's own repository, if that is not the project's."""
        folders = [] if not self.checkout or path.startswith(("/", "..")) else Path(path).parents[:-1]
        return next((str(folder) for folder in folders if os.path.lexists(self.root / folder / ".git")), None)

    def in_checkout(self, path: str) -> str:
        """A path as git knows it."""
        assert self.checkout is not None
        if not self.is_linked and path.startswith(".planning/"):
            path = os.path.realpath(self._planning) + path.removeprefix(".planning")
        return os.path.relpath(self.root / path, self.checkout)

    def committed(self, commit: str, path: str) -> bytes | None:
        assert self.checkout is not None
        git, name = Git(self.checkout), self.in_checkout(path)
        # One listing serves all the reports and state files, most of which are not there yet.
        if (place := (commit, name.partition("/")[0])) not in self._plain_files:
            entries = git("--literal-pathspecs", "ls-tree", "-rz", commit, "--", place[1]).split("\0")
            self._plain_files[place] = {entry.partition("\t")[2] for entry in entries if entry.startswith("100")}
        if name not in self._plain_files[place]:
            return None
        return git.run_for_bytes("cat-file", "--filters", f"{commit}:{name}")[1]

    def files(self, commit: str) -> frozenset[str]:
        """Those under the project's root."""
        if commit not in self._files:
            listed = Git(self.root).ask("ls-tree", "-rz", "--name-only", commit) or ""
            self._files[commit] = frozenset(listed.split("\0")[:-1])
        return self._files[commit]

    def files_under(self, commit: str, folder: str) -> list[str]:
        assert self.checkout is not None
        listed = Git(self.checkout).ask("ls-tree", "-rz", "--name-only", f"{commit}:{self.in_checkout(folder)}") or ""
        return [name for name in listed.split("\0")[:-1] if ".." not in name.split("/")]

    def commit_before(self, folder: str, starts: Sequence[str]) -> str:
        """The newest of `starts`, or HEAD. For a phase that is partly merged, the commit that added its `folder`."""
        if not self.checkout:
            return ""
        git = Git(self.root)
        if folder:
            return (git.ask("log", "--reverse", "--format=%H", "--", f":(literal){folder}") or "").partition("\n")[0]
        return (git.ask("merge-base", "--independent", *starts or ["HEAD"]) or "").partition("\n")[0]

    def exists_in(self, commits: Sequence[str]) -> Exists:
        """Looks in the user's folder, and in these commits."""

        def exists(path: str) -> bool:
            files = (name for commit in commits for name in self.files(commit))
            return os.path.lexists(self.root / path) or any(f"{name}/".startswith(f"{path}/") for name in files)

        return exists

    def test_command(self, commits: Sequence[str], has_setup: bool, gates: Sequence[str]) -> tuple[str, str]:
        """As `find_test_command`, for the tree that these commits make, of which the last is the newest."""
        if not self.checkout:
            patterns = ("*", "*/*.py", "test*/**/*.py", "src/**/*.py", "*.xcodeproj/*", "*/*.xcodeproj/*")
            found = {str(path.relative_to(self.root)) for pattern in patterns for path in self.root.glob(pattern)}
            files = {name for name in found if (self.root / name).is_file()}
            return find_test_command(
                files, lambda name: os.fsdecode((self.root / name).read_bytes()), self.root, False, gates
            )
        holders = {name: commit for commit in commits for name in self.files(commit)}
        return find_test_command(
            holders, lambda name: os.fsdecode(self.committed(holders[name], name) or b""), self.root, has_setup, gates
        )
