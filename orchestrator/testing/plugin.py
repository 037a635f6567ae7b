"""The pytest plugin. Every pytest run beside this package loads it, so it imports nothing until its fixture is used."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from orchestrator.testing.harness import Harness


def pytest_configure(config: pytest.Config) -> None:
    # We bring looptime with us, and without pytest-asyncio its plugin raises in the set-up of every fixture.
    plugins = config.pluginmanager
    if plugins.has_plugin("looptime_plugin") and not plugins.has_plugin("asyncio"):
        plugins.unregister(name="looptime_plugin")


@pytest.fixture
def make_harness(request: pytest.FixtureRequest) -> Callable[..., "Harness"]:
    """Makes an `orchestrator.testing.Harness`. If the test fails, for any reason, its report has every task's path."""
    from orchestrator.testing.harness import Harness

    class Reported(Harness):
        async def _drive(self, *args: Any, **how: Any) -> Any:
            try:
                return await super()._drive(*args, **how)
            finally:
                request.node.add_report_section("call", "task paths", self.paths() + "\n")

    return Reported
