import os
import signal
from functools import cache
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, settings

from orchestrator.core.secrets import is_secret
from tests.support.programs import QUICK_PYTEST, lacking
from tests.support.sizes import scaled

settings.register_profile(
    "seeded",
    max_examples=scaled(100),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the programs that the tests interrupt would inherit.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def _is_hidden(name):
    return is_secret(name) or name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "GEMINI_", "XDG_", "OTEL_"))


@pytest.fixture(scope="session")
def _homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, _homes, monkeypatch):
    """Every test starts in an empty folder, with a throw-away HOME and no keys."""
    for name in filter(_is_hidden, list(os.environ)):
        monkeypatch.delenv(name)
    for name, value in QUICK_PYTEST.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HOME", mkdtemp(dir=_homes))
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Many tests and fixtures begin by making a repository, which a machine without git cannot."""
    try:
        return (yield)
    except FileNotFoundError as error:
        if error.filename == "git":
            lacking("git")
        raise


pytest_runtest_setup = pytest_runtest_call


class _Module(pytest.Module):
    """Skips a file of tests that needs a library which only the `dev` extra installs."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            name = getattr(error.__cause__, "name", None)
            if isinstance(error.__cause__, ModuleNotFoundError) and name in ("playwright", "pydantic_ai"):
                lacking(f"{name}: run `make .venv/.dev`")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)
