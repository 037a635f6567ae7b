"""What a command's tests came to."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct

from orchestrator.core.secrets import secrets_in_use

Outcome = Literal["passed", "failed", "skipped"]

_MOST_MESSAGE = 1200
_WEIGHT = {"skipped": 0, "passed": 1, "failed": 2}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class TestResult(Struct, frozen=True):
    """An error is `failed`, and an expected failure is `skipped`. `file` is from the top of the repository."""

    __test__: ClassVar[bool] = False

    outcome: Outcome
    file: str | None = None
    message: str = ""


class TestReport(Struct, frozen=True):
    """`tests` is None for a command with no results per test. `note` says what could not be read, or is missing.

    An id is `FILE::NAME`, or `PACKAGE::NAME` in Go. A file or package that fails to load is a failed test of its own.
    `complete` is false if a runner did not reach all its tests. One of `tests` has then failed, whatever the exit code.
    """

    __test__: ClassVar[bool] = False

    returncode: int
    tests: dict[str, TestResult] | None = None
    runner: str = ""
    log: str = ""
    note: str = ""
    complete: bool = True
    last_line: str = ""


class Case(Struct, array_like=True):
    """A result as a runner gave it. `group` starts its id, in place of `file`."""

    outcome: Outcome
    file: str | None
    name: str
    message: str = ""
    group: str = ""


class Suite(Struct):
    """One run of one runner."""

    runner: str
    cases: list[Case]
    complete: bool = True


class UnreadableError(Exception):
    """A report that cannot be used, and why."""


def results_of(suites: Iterable[Suite], top: Path) -> dict[str, TestResult]:
    """Results by ids that are the same in any tree. A test that several suites ran has failed if it failed in one."""
    redact, prefix = secrets_in_use().redact, f"{top}/"
    results: dict[str, TestResult] = {}
    for suite in suites:
        seen: Counter[str] = Counter()
        for case in suite.cases:
            file = case.file and case.file.removeprefix(prefix)
            name = _ADDRESS.sub("", case.name.replace(str(top), "."))
            key = redact("::".join(filter(None, (case.group or file, name))))
            seen[key] += 1
            if seen[key] > 1:
                key += f" #{seen[key]}"
            if key not in results or _WEIGHT[case.outcome] > _WEIGHT[results[key].outcome]:
                message = case.message and redact(_COLOUR.sub("", case.message)).replace(prefix, "").strip()
                results[key] = TestResult(case.outcome, file, message[:_MOST_MESSAGE])
    return results
