"""Running our own command, and finding the outside programs that `.ci/run` installs."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.sizes import FULL, skip_if_quick
from tests.support.warm import run_warm

REPOSITORY = Path(__file__).parents[2]
TOOLS = REPOSITORY / ".tools"
ORCHESTRATE = str(Path(sys.executable).with_name("orchestrate"))
# A pytest that a test starts would spend most of its time loading our own plugins.
QUICK_PYTEST = {} if FULL else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def environment(**more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    return {"PATH": path, "HOME": os.environ["HOME"], **QUICK_PYTEST, **more}


def orchestrate(*args, env=None, cwd=None, stdin="", timeout=120, cold=FULL):
    """Run the real command to its end, in an environment that holds only PATH, HOME and `env`.

    `cold` starts a new Python for it, as a test of imports or of pipes needs.
    """
    argv, env = [ORCHESTRATE, *map(str, args)], environment(**(env or {}))
    if not (cold or any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env)):
        return run_warm(argv, env, cwd, stdin, timeout)
    return subprocess.run(argv, env=env, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=timeout)


def start(*args, env=None, cwd=None):
    return subprocess.Popen(
        [ORCHESTRATE, *map(str, args)],
        env=environment(**(env or {})),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def tool(path, installer):
    """A file under `.tools/`. Without it a user's test is skipped, and CI fails. A quick run uses none."""
    found = TOOLS / path
    if not found.exists():
        lacking(f"{path}: run .ci/tools/{installer}")
    skip_if_quick()
    return found


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def needs_agent_libraries():
    """Only the `dev` extra installs pydantic-ai and OpenAI's Agents SDK."""
    if not find_spec("pydantic_ai"):
        lacking("pydantic_ai: run `make .venv/.dev`")


def until(condition, seconds=30):
    """Wait for something that another process does, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.01)
    return result
