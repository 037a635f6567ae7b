"""Seeing that a task's checks cannot pass in its tree, whatever a model writes, before one is paid to try."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import CallError
from orchestrator.core.tasks import Task
from orchestrator.runtime.processes import argv_of, run_process
from orchestrator.runtime.workspaces import Place

_NODE_TOOLS = ("node", "npm", "npx", "pnpm", "yarn", "bun")
# Any other module after `-m` may be the very one that the task is to write.
_PYTHON_TOOLS = ("pytest", "mypy", "ruff", "flake8", "pylint", "pyright", "black", "coverage", "tox", "nox")
_PREAMBLE = re.compile(r"(?:set [^;]*;\s*|\w+\(\) \{.*?\};\s*|\w+=\S*\s+)*")
_FINDS = "import importlib.util, sys; sys.exit(3 if importlib.util.find_spec(sys.argv[1]) is None else 0)"


async def require_dependencies(task: Task, place: Place, cwd: Path) -> None:
    """Raise `CallError` for what is plainly missing in `place`, which stands for `cwd` in the checkout."""
    here = Path(place.cwd)
    for program, *arguments in _commands(task):
        name = Path(program).name
        if "/" in program and os.path.lexists(cwd / program) and not os.path.lexists(here / program):
            raise CallError(f"a check runs {program}, which is not committed. Commit it, or list it under `borrow`.")
        if name in _NODE_TOOLS and not task.setup and (manifest := _uninstalled(here, place)):
            raise CallError(
                f"the dependencies in {manifest} are not installed. "
                "Install them in your checkout, or give the task a `setup` command such as `npm ci`."
            )
        match arguments:
            case ["-m", module, *_] if name.startswith("python") and module in _PYTHON_TOOLS:
                python = shutil.which(here / program if "/" in program else program, path=place.env.get("PATH"))
                found = python and await run_process([python, "-c", _FINDS, module], cwd=here, env=place.env)
                if found and found.returncode == 3:
                    raise CallError(f"{module} is not installed for {program}. Install it, or do so in `setup`.")


def _commands(task: Task) -> Iterator[Sequence[str]]:
    """The words of each command that a check starts with, in the task's own folder."""
    for argv in (argv_of(check.command) for check in task.checks if check.command):
        match argv:
            case ["sh" | "bash", "-c", line, *_]:
                words = _PREAMBLE.sub("", line, count=1).split()
                # With a fallback, the line may pass although its first command cannot.
                if words and "||" not in words:
                    yield words
            case _:
                yield argv


def _uninstalled(folder: Path, place: Place) -> Path | None:
    """The nearest `package.json` that names dependencies, if Node would find none."""
    tree = Path(place.env["ORCHESTRATOR_WORKTREE"])
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(tree)]
    if any((each / name).exists() for each in folders for name in ("node_modules", ".pnp.cjs")):
        return None
    for manifest in (each / "package.json" for each in folders):
        with suppress(OSError, ValueError, AttributeError):
            package = json.loads(manifest.read_bytes())
            if package.get("dependencies") or package.get("devDependencies"):
                return manifest.relative_to(tree)
    return None
