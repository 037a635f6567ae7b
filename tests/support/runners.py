"""Small projects for the five test runners, and running a command in one."""

import os
import sys
from pathlib import Path
from textwrap import dedent

from orchestrator.checks.runners import run_tests
from tests.support.programs import TOOLS, tool

CRATE = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
MODULE = "module example.com/calc\n\ngo 1.21\n"
_PROGRAMS = {
    "pytest": None,
    "uv": "uv/bin/uv",
    "go": "go/bin/go",
    "cargo": "rust/bin/cargo",
    "jest": "js-runners/node_modules/.bin/jest",
    "vitest": "js-runners/node_modules/.bin/vitest",
}


def write(files, folder="."):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))


def variables(*programs):
    """An environment with these programs on PATH, which reaches no network."""
    folders = [tool(_PROGRAMS[name], "test-runners").parent for name in programs if _PROGRAMS[name]]
    return {
        "PATH": os.pathsep.join(map(str, [*folders, Path(sys.executable).parent, os.environ["PATH"]])),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Shared, since an empty cache costs each test a build of the standard library.
        "GOCACHE": str(TOOLS / "go-cache"),
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
        "CARGO_NET_OFFLINE": "true",
        "UV_OFFLINE": "1",
        "npm_config_update_notifier": "false",
    }


async def run(line, *programs, cwd=".", junit=None):
    return await run_tests(["sh", "-c", line], cwd=cwd, env=variables(*programs), junit=junit)


def outcomes(report):
    assert report.tests is not None, report
    return {name: result.outcome for name, result in report.tests.items()}
