"""Running our command in a fork of a process that has already imported it, which saves most of a short run's time."""

import atexit
import os
import pkgutil
import subprocess
import sys
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import orchestrator

FORKS = get_context("forkserver")
_PACKAGES = ("checks", "cli", "engine", "git", "gsd", "journal", "results", "sources", "workflow")
_FOLDER = Path(orchestrator.__file__).parent
_OURS = [
    module.name
    for package in _PACKAGES
    for module in pkgutil.iter_modules([str(_FOLDER / package)], f"orchestrator.{package}.")
]
_BACKENDS = [f"orchestrator.backends.{name}" for name in ("anthropic", "command", "openai")]
_THEIRS = ["aiohttp", "anthropic", "genai_prices.data", "jinja2.sandbox", "numpy", "openai", "rich.live", "structlog"]
FORKS.set_forkserver_preload([__name__, "tests.support.batched", *_OURS, *_BACKENDS, *_THEIRS])


def run_warm(argv, env, cwd, stdin, timeout):
    """As `subprocess.run`, except that the streams are files."""
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        child = FORKS.Process(target=_become, args=(argv, env, os.path.abspath(cwd or "."), streams))  # noqa: PTH100
        child.start()
        try:
            child.join(timeout)
            if child.exitcode is None:
                raise subprocess.TimeoutExpired(argv, timeout)
        finally:
            child.kill()
        return subprocess.CompletedProcess(argv, child.exitcode, streams[1].read_text(), streams[2].read_text())


def _become(argv, env, cwd, streams):
    from orchestrator.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: str(value) for name, value in env.items()})
    for number, (name, path, mode) in enumerate(zip(("stdin", "stdout", "stderr"), streams, "raa", strict=True)):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
        setattr(sys, name, open(number, mode, buffering=1, encoding="utf-8", closefd=False))  # noqa: SIM115
    sys.argv = argv
    try:
        main(prog_name="orchestrate")
    finally:
        atexit._run_exitfuncs()
