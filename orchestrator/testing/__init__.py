"""Test workflows with scripted agents, on the real engine and virtual time."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.simulation.virtual_time import real_time, virtual_time
    from orchestrator.testing.harness import Harness
    from orchestrator.testing.scripts import Script

# Every pytest run imports this package on its way to the plugin, so names load on first use.
_HOMES = {
    "Harness": "testing.harness",
    "Script": "testing.scripts",
    "real_time": "simulation.virtual_time",
    "virtual_time": "simulation.virtual_time",
}

__all__ = ["Harness", "Script", "real_time", "virtual_time"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"orchestrator.{_HOMES[name]}"), name)
