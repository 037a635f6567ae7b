"""Finding, before any model is called, the programs and dependencies that a task's checks lack in its worktree."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.checks.command import label
from orchestrator.checks.shell import HOME_PATH, line_of
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.tasks import Task
from orchestrator.git.command import Git
from orchestrator.git.dependencies import REDIRECTION
from orchestrator.git.protocol import WorkDir
from orchestrator.processes.children import run_process

_NODE_TOOLS = ("node", "npm", "npx", "pnpm", "yarn", "bun")
# Any other module after `-m` may be the very one that the task is to write.
_PYTHON_TOOLS = ("pytest", "mypy", "ruff", "flake8", "pylint", "pyright", "black", "coverage", "tox", "nox")
# What may stand before a line's first program: a change of folder, and variables.
_START = re.compile(r"""(?:cd (?P<folder>"[^"$]*"|'[^']*'|[^\s$]+) *&&\s*)?(?:\w+=[\w./:-]* +)*""")
_INSTALLS = re.compile(r"\b(?:npm|pnpm|yarn|bun) (?:install|ci|i)\b")
_BARE_NAME = re.compile(r"\w[\w.+-]*")
_FINDS = "import importlib.util, sys; sys.exit(3 if importlib.util.find_spec(sys.argv[1]) is None else 0)"
# A Python that is started so that it does not see our entry in PYTHONPATH.
_ISOLATED = re.compile(
    r"(?P<own_path>PYTHONPATH=(?!\S*\$\{?PYTHONPATH)\S* +(?:\w+=\S* +)*)?(?P<python>[\w./~-]*python[\d.]*)"
    r"(?(own_path)\s|(?: +-[A-Za-z]+)*? +-[bBdOPqsSuv]*[IE])"
)
_ABSOLUTE_PATH = re.compile(
    r"""(?<=")/[^"]+(?=")|(?<=')/[^']+(?=')|(?<![\w.$/})*-])(?:~|\$HOME|\$\{HOME\})?/[^\s"';&|):]+"""
)


def refuse_paths_into(checkout: Path, task: Task) -> None:
    """Raise `InputError` if a check names the checkout's own files, since it would test them in place of the work."""
    for check in task.checks:
        for named in _ABSOLUTE_PATH.findall(label(check)) if check.command else ():
            path = Path(os.path.realpath(os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", named))))  # noqa: PTH111
            if path.is_relative_to(checkout) and Git(checkout).ask("ls-files", "--", path):
                raise InputError(
                    f"a check names {named}, so it would test your checkout and not the task's work. "
                    "Give the path from the folder that you run in, or from $ORCHESTRATOR_WORKTREE.",
                    at=("tasks", task.name),
                )


async def require_dependencies(task: Task, place: WorkDir, cwd: Path) -> None:
    """Raise `CallError` for what is certainly missing in `place`, the worktree's counterpart of `cwd`."""
    installs = task.setup or any(_INSTALLS.search(label(check)) for check in task.checks if check.command)
    for folder, (program, *arguments) in _commands(task):
        here, name = Path(place.cwd, os.path.expanduser(folder)), Path(program).name  # noqa: PTH111
        if not os.path.lexists(here):
            if HOME_PATH.match(folder):
                raise CallError(f"a check runs in {folder}, which does not exist here. Give a path within the project.")
            continue
        if "/" in program and os.path.lexists(cwd / folder / program) and not os.path.lexists(here / program):
            raise CallError(f"a check runs {program}, which is not committed. Commit it, or list it under `borrow`.")
        found = shutil.which(here / program if "/" in program else program, path=place.env.get("PATH"))
        if not (found or task.allow or installs) and _BARE_NAME.fullmatch(program) and not await _is_built_in(program):
            raise CallError(f"a check runs {program}, which is not installed. Install it, or do so in `setup`.")
        if name in _NODE_TOOLS and not installs and (manifest := _uninstalled(here, place)):
            raise CallError(
                f"the dependencies in {manifest} are not installed. "
                "Install them in your checkout, or give the task a `setup` command such as `npm ci`."
            )
        match arguments:
            case ["-m", module, *_] if found and name.startswith("python") and module in _PYTHON_TOOLS:
                if (await run_process([found, "-c", _FINDS, module], cwd=here, env=place.env)).returncode == 3:
                    raise CallError(f"{module} is not installed for {program}. Install it, or do so in `setup`.")
    for isolated in (found for check in task.checks if check.command for found in _ISOLATED.finditer(label(check))):
        python = os.path.expanduser(isolated["python"])  # noqa: PTH111
        found = shutil.which(Path(place.cwd, python) if "/" in python else python, path=place.env.get("PATH"))
        if found and (await run_process([found, "-I", REDIRECTION], cwd=place.cwd, env=place.env)).returncode == 3:
            raise CallError(
                f"a check runs `{isolated[0].strip()}`, which would import your checkout and not the task's work. "
                "Leave out `-I` and `-E`, keep $PYTHONPATH in PYTHONPATH, or activate its virtual environment."
            )


def _commands(task: Task) -> Iterator[tuple[str, Sequence[str]]]:
    """The folder and the words of the command that each check starts with."""
    for command in (check.command for check in task.checks if check.command):
        if (line := line_of(command)) is None:
            yield "", command
        # With a fallback, the line may pass although its first command cannot.
        elif "||" not in line and (start := _START.match(line)) and (words := line[start.end() :].split()):
            yield (start["folder"] or "").strip("\"'"), words


async def _is_built_in(word: str) -> bool:
    return not (await run_process(["bash", "-c", 'command -v -- "$0"', word])).returncode


def _uninstalled(folder: Path, place: WorkDir) -> Path | None:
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
