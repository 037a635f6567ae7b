import os

import pytest
from hypothesis import HealthCheck, settings

from orchestrator.core.secrets import is_secret
from tests.support.programs import lacking

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts in an empty folder, with a throw-away HOME and no keys."""
    for name in list(os.environ):
        if is_secret(name) or name.startswith(
            ("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "GEMINI_", "XDG_", "OTEL_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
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
