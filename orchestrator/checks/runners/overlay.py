"""Choosing what to lay over the old code, so that the tests run there in their final text.

Whatever can make a test pass without a change to the code under test belongs in the overlay. A test that passes with
it is no evidence for that change.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from orchestrator.checks.runners.embedded import with_final_tests
from orchestrator.checks.runners.report import TestReport
from orchestrator.checks.runners.rust import modules_for_tests

_FOLDER = re.compile(
    r"(?:\w+[_-])?tests?|specs?|e2e|cypress|(?:test[_-]?)(?:data|utils?|helpers?|support|files|cases|fixtures)"
    r"|__(?:tests?|mocks|snapshots|fixtures|\w+_snapshots)__",
    re.IGNORECASE,
)
# These names are also given to packages of a product, so only their data is taken.
_DATA_FOLDER = re.compile(r"fixtures?|snapshots?|goldens?|expected|baselines?|cassettes|testing", re.IGNORECASE)
_CODE = re.compile(r".*\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|cs|c|cc|cpp|h|swift|vue|svelte)")
_FILE = re.compile(
    r"""(?x)
    test_.*|tests?\.\w+|.*[._-](?:tests?|spec|test-d)\.\w+|.*[a-z]Tests?\.\w+
    |conftest\.py|(?:site|user)customize\.py|.*\.pth|\.?pytest\.(?:ini|toml|py)|tox\.ini|noxfile\.py|\.coveragerc
    |(?:jest|vitest)[.-].*|(?:vite|babel)\.config\.\w+|\.babelrc.*|\.mocharc.*|\.npmrc|\.env\.test.*|\.rspec|phpunit\.xml.*
    |(?:setup-?[tT]ests?|tests?[_-]?(?:[sS]etup|[uU]tils?|[hH]elpers?)|global-?[sS]etup)\.\w+
    |.*\.(?:snap|ambr|golden|expected|stderr|stdout)|.*\.(?:approved|expected|golden)\.\w+|expected[._-].*\.(?:txt|json)
    |pyproject\.toml|setup\.cfg|package\.json|(?:GNUm|M|m)akefile|.*\.mk|[jJ]ustfile
    |(?:run[_-]?tests?|check)\.(?:sh|py)
    """
)
# Where a runner's settings name further files that it loads.
_SETTINGS = re.compile(
    r"conftest\.py|\.?pytest\.\w+|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|(?:jest|vite).*config.*"
)
_LOADS = re.compile(
    rb"(?:pytest_plugins|setupFiles\w*|globalSetup|snapshotSerializers|testEnvironment|testRunner)"
    rb"""["']?\s*[:=]\s*([\[(][^\])]{0,2000}|.{0,200})|-p[ "',]+([\w.]+)"""
)


def tests_on_old_code(
    changed: Mapping[str, tuple[bytes | None, bytes | None]], report: TestReport
) -> dict[str, bytes | None]:
    """The final tests and what supports them, from each changed path's old and new bytes. None is no file."""
    runs: dict[str | None, set[str]] = defaultdict(set)
    for key, result in (report.tests or {}).items():
        runs[result.file].add(key.partition("::")[2])
    loaded = _loaded_by_settings(changed)
    overlay: dict[str, bytes | None] = {}
    for name, (old, new) in changed.items():
        path = PurePosixPath(name)
        if _supports_tests(path) or path.stem in loaded:
            overlay[name] = new
        elif (mixed := with_final_tests(path, old, new, runs[name])) != old:
            overlay[name] = mixed
    return overlay


def _supports_tests(path: PurePosixPath) -> bool:
    folders = path.parts[:-1]
    if _FILE.fullmatch(path.name) or ".cargo" in folders or any(map(_FOLDER.fullmatch, folders)):
        return True
    return not _CODE.fullmatch(path.name) and any(map(_DATA_FOLDER.fullmatch, folders))


def _loaded_by_settings(changed: Mapping[str, tuple[bytes | None, bytes | None]]) -> set[str]:
    """The stems of the plugins and setup files that changed settings name, and of Rust's test-only modules."""
    stems = set()
    for name, (_, new) in changed.items():
        if new and name.endswith(".rs"):
            stems |= modules_for_tests(new)
        elif new and _SETTINGS.fullmatch(PurePosixPath(name).name):
            for listed, plugin in _LOADS.findall(new):
                for word in re.findall(r"""["']([^"']+)["']""", listed.decode(errors="replace")) or [plugin.decode()]:
                    stems.add(PurePosixPath(word).stem if "/" in word else word.rpartition(".")[2])
    return stems
