"""Results per test from a command that is run as its user wrote it."""

from orchestrator.checks.runners.overlay import tests_on_old_code
from orchestrator.checks.runners.report import TestReport, TestResult
from orchestrator.checks.runners.run import run_tests

__all__ = ["TestReport", "TestResult", "run_tests", "tests_on_old_code"]
