"""The pytest plugin. Every pytest run beside this package loads it, so it imports nothing until its fixture is used."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from orchestrator.testing.harness import Harness


@pytest.fixture
def make_harness(request: pytest.FixtureRequest) -> Callable[..., "Harness"]:
    """Makes an `orchestrator.testing.Harness`. If the test fails, for any reason, its report has every task's path."""
    from orchestrator.testing.harness import Harness

    def make(*args: Any, **options: Any) -> Harness:
        harness = Harness(*args, **options)
        harness.after_run = lambda: request.node.add_report_section("call", "task paths", harness.paths() + "\n")
        return harness

    return make
