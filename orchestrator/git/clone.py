"""Giving a tree a git folder of its own, which borrows the checkout's objects and shares nothing else. Calls block."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from orchestrator.git.command import Git
from orchestrator.git.commits import Commits
from orchestrator.git.files import delete

# Settings that describe the checkout's own git folder, or whose effect the list of settings already shows.
_NOT_COPIED = re.compile(
    r"core\.(worktree|bare|hookspath|fsmonitor)|extensions\.(worktreeconfig|refstorage|relativeworktrees)"
    r"|include\.path|includeif\..*|lfs\.storage"
)
# Programs that keep keys or content in the checkout's git folder. Git LFS finds its own beside the borrowed objects.
_DRIVERS = re.compile(r"filter\.(?!lfs\.).*\.(clean|smudge|process)|diff\.git-crypt.*\.textconv")
_COPIED = ("shallow", "info/exclude", "info/attributes", "info/sparse-checkout")
_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace")


class Checkout:
    """The user's repository or one of its submodules, as it was when first asked."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(root)
        self.commits = Commits(self.git)
        self._submodules: dict[str, Checkout] = {}

    @cached_property
    def git_folder(self) -> Path:
        return self._paths["."]

    @cached_property
    def common_folder(self) -> Path:
        """The git folder that all the repository's checkouts share."""
        return self._paths["common"].resolve()

    @cached_property
    def is_sparse(self) -> bool:
        is_set = "core.sparsecheckout" in dict(self._settings)
        return is_set and self.git.ask("config", "--bool", "core.sparseCheckout") == "true"

    def submodule(self, name: str) -> "Checkout | None":
        """The submodule at this path, if the user has checked it out."""
        if not (self.root / name / ".git").exists():
            return None
        return self._submodules.setdefault(name, Checkout(self.root / name))

    def git_for(self, tree: Path, index: Path) -> Git:
        """Git with the checkout's objects, settings and filters, for the files of `tree`."""
        return Git(tree, {"GIT_DIR": str(self.git_folder), "GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(index)})

    def clone_into(self, tree: Path, commit: str, index: Path) -> None:
        """Replace the tree's git folder with a new one, detached at `commit`, which `index` must hold."""
        folder = tree / ".git"
        delete(folder)
        for name in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
            (folder / name).mkdir(parents=True)
        hooks = self._hooks_in_tree or str(folder / "hooks")
        # A folder of hooks in the user's global settings would be shared.
        hooks_setting = _setting("core.hookspath", hooks) if "core.hookspath" in dict(self._settings) else ""
        texts = {
            "HEAD": f"{commit}\n",
            "config": self._config + hooks_setting,
            "packed-refs": self._refs,
            "objects/info/alternates": f"{self._paths['objects']}\n",
        }
        for name, text in texts.items():
            (folder / name).write_bytes(os.fsencode(text))
        for name in _COPIED:
            if self._paths[name].is_file():
                shutil.copyfile(self._paths[name], folder / name)
        shutil.copy2(index, folder / "index")
        if not self._hooks_in_tree and self._hooks.is_dir():
            self._copy_hooks(tree)

    @cached_property
    def hook_helpers(self) -> list[str]:
        """The ignored files that hooks kept among the project's files need, such as those in `.husky/_`."""
        if not self._hooks_in_tree or self._hooks_in_tree == ".":
            return []
        return self.git.paths("ls-files", "-oi", "--exclude-standard", "--", f":(literal){self._hooks_in_tree}")

    def _copy_hooks(self, tree: Path) -> None:
        for hook in self._hooks.iterdir():
            copy, real = tree / ".git/hooks" / hook.name, hook.resolve()
            in_tree = tree / os.path.relpath(real, self.root)
            if real.is_relative_to(self.root) and ".git" not in real.relative_to(self.root).parts and in_tree.exists():
                copy.symlink_to(in_tree)
            elif hook.is_dir():
                shutil.copytree(hook, copy, ignore_dangling_symlinks=True)
            elif hook.is_file() and hook.suffix != ".sample":
                shutil.copy(hook, copy)

    @cached_property
    def _hooks(self) -> Path:
        named = dict(self._settings).get("core.hookspath")
        return (self.root / Path(named).expanduser() if named else self._paths["objects"].parent / "hooks").resolve()

    @cached_property
    def _hooks_in_tree(self) -> str | None:
        inside = self._hooks.is_relative_to(self.root) and ".git" not in self._hooks.relative_to(self.root).parts
        return os.path.relpath(self._hooks, self.root) if inside and "core.hookspath" in dict(self._settings) else None

    @cached_property
    def _paths(self) -> dict[str, Path]:
        names = (".", "objects", *_COPIED)
        found = self.git("rev-parse", "--git-common-dir", *(word for name in names for word in ("--git-path", name)))
        paths = (Path(os.path.normpath(self.root / path)) for path in found.split("\n"))
        return dict(zip(("common", *names), paths, strict=True))

    @cached_property
    def _refs(self) -> str:
        return (
            self.git("for-each-ref", "--format=%(objectname) %(refname)%00", *_REFS)
            .replace("\0\n", "\n")
            .replace("\0", "\n")
        )

    @cached_property
    def _settings(self) -> list[tuple[str, str]]:
        return list(_settings_of(self.git))

    @cached_property
    def _config(self) -> str:
        """The settings that hold in the checkout and not everywhere, conditional includes among them."""
        everywhere = set(_settings_of(Git(self.root, {"GIT_DIR": os.devnull})))
        general = {key for key, _ in everywhere}
        special = {key for key, value in self._settings if key not in general or (key, value) not in everywhere}
        lines = []
        for key, value in self._settings:
            if _DRIVERS.fullmatch(key) and value:
                lines.append(_setting(key, f"export GIT_DIR={shlex.quote(str(self.git_folder))}; {value}"))
            elif key in special and not _NOT_COPIED.fullmatch(key):
                lines.append(_setting(key, value))
        return "".join(lines)


def _settings_of(git: Git) -> Iterator[tuple[str, str]]:
    listed = git.paths("config", "--list", "--show-scope")
    for scope, entry in zip(listed[::2], listed[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope != "command":
            yield key, value if has_value else "true"


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    return f"[{section}{f' {_quoted(subsection)}' if has_subsection else ''}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
