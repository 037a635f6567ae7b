"""Giving a worktree the checkout's installed dependencies, while the project's own code comes from the worktree."""

import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from orchestrator.git.build_caches import private_caches
from orchestrator.git.command import Git
from orchestrator.git.node_modules import NodeModules
from orchestrator.git.worktree import Worktree

_SITE = str(Path(__file__).with_name("worktree_site"))
REDIRECTION = f"{_SITE}/sitecustomize.py"
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_LARGEST_SCRIPT = 2**16


class Dependencies:
    """What is installed in and around one checkout. Calls block."""

    def __init__(self, checkout: Path, cwd: Path) -> None:
        self._checkout = checkout
        self._cwd = cwd

    def provide_python(self, tree: Path, spare: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Give the tree its virtual environments, and return the variables that make programs use them.

        The overlay of an active environment outside the checkout lies under `spare`.
        """
        variables = {**os.environ, **env}
        active = [Path(entry).resolve().parent for entry in variables.get("PATH", "").split(os.pathsep) if entry]
        overlays: dict[Path, Path] = {}
        for venv in (*self._venvs, *filter(_is_venv, active)):
            if venv.is_relative_to(self._checkout):
                overlays[venv] = tree / venv.relative_to(self._checkout)
            else:
                overlays.setdefault(venv, spare / str(len(overlays)))
        for venv, overlay in overlays.items():
            if not overlay.exists():
                _make_overlay(venv, overlay)

        def moved(entry: str) -> str:
            path = Path(entry).resolve()
            for old, new in (*overlays.items(), (self._checkout, tree)):
                if entry.startswith("/") and path.is_relative_to(old):
                    return str(new / path.relative_to(old))
            return entry

        def searched(name: str) -> list[str]:
            entries = variables[name].split(os.pathsep)
            # The checkout's entries stay as a fallback, for programs and packages that git does not track.
            return [*dict.fromkeys(each for entry in entries for each in (moved(entry), entry))]

        place = {name: os.pathsep.join(searched(name)) for name in _SEARCH_PATHS if variables.get(name)}
        place["PYTHONPATH"] = os.pathsep.join(filter(None, (_SITE, place.get("PYTHONPATH"))))
        if "VIRTUAL_ENV" in variables:
            place["VIRTUAL_ENV"] = moved(variables["VIRTUAL_ENV"])
        # `uv venv` in a setup command would refuse to replace an overlay.
        place["UV_VENV_CLEAR"] = "1"
        return place | {"ORCHESTRATOR_CHECKOUT": str(self._checkout), "ORCHESTRATOR_WORKTREE": str(tree)}

    def provide_caches(self, tree: Worktree, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that keep the tree's builds apart from all others."""
        folders = [tree.path / folder.relative_to(self._checkout) for folder in (self._cwd, *self._crates)]
        return private_caches(tree.path, folders, tree.spare, {**os.environ, **env})

    def provide_node(self, tree: Worktree) -> None:
        """Give the tree each `node_modules` that it lacks."""
        for number, modules in enumerate(self._node_modules):
            copy = NodeModules(modules, self._checkout, tree.path, tree.folder / "lent" / str(number))
            tree.node_modules.setdefault(modules, copy).lend()

    @cached_property
    def _crates(self) -> list[Path]:
        return self._folders_with("Cargo.toml")

    @cached_property
    def _venvs(self) -> list[Path]:
        folders = [folder for folder in (self._cwd, *self._cwd.parents) if folder.is_relative_to(self._checkout)]
        folders += self._folders_with("pyproject.toml")
        return [found.parent for folder in dict.fromkeys(folders) for found in folder.glob("*/pyvenv.cfg")]

    @cached_property
    def _node_modules(self) -> list[Path]:
        folders = dict.fromkeys((self._checkout, self._cwd, *self._folders_with("package.json")))
        return [modules for folder in folders if (modules := folder / "node_modules").is_dir()]

    def _folders_with(self, name: str) -> list[Path]:
        return [path.parent for path in self._manifests if path.name == name]

    @cached_property
    def _manifests(self) -> list[Path]:
        patterns = (f":(glob)**/{name}" for name in ("Cargo.toml", "pyproject.toml", "package.json"))
        return [self._checkout / path for path in Git(self._checkout).paths("ls-files", *patterns)]


def _is_venv(folder: Path) -> bool:
    return os.access(folder / "pyvenv.cfg", os.R_OK)


def _make_overlay(venv: Path, overlay: Path) -> None:
    """Make an overlay: a virtual environment that can import from `venv`, while installs go only into the overlay."""
    (overlay / "bin").mkdir(parents=True)
    (overlay / ".gitignore").write_text("*\n")
    shutil.copy(venv / "pyvenv.cfg", overlay)
    for packages in venv.glob("lib/*/site-packages"):
        ours = overlay / packages.relative_to(venv)
        ours.mkdir(parents=True)
        # Python reads this file even with `-I`, which makes it skip PYTHONPATH.
        redirect = f"f = open({REDIRECTION!a}); exec(f.read(), {{'__name__': 'overlay'}}); f.close()"
        (ours / "~underneath.pth").write_text(f"import site; site.addsitedir({str(packages)!a}); {redirect}\n")
    for program in venv.glob("bin/*"):
        copy = overlay / "bin" / program.name
        if program.is_symlink() or not program.is_file() or program.stat().st_size > _LARGEST_SCRIPT:
            # Python finds its environment from the path it was started by, so a link to it is enough.
            copy.symlink_to(program)
        else:
            script = program.read_bytes()
            copy.write_bytes(script if b"\0" in script else script.replace(os.fsencode(venv), os.fsencode(overlay)))
            shutil.copymode(program, copy)
