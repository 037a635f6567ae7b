"""Back ends, one module each. A module named in `TYPES` has `create(spec) -> Backend`, and is imported on first use."""

from importlib import import_module

from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.workflows import BackendSpec

TYPES = ("anthropic", "claude", "codex", "command", "gemini", "openai", "opencode")


def create_backend(spec: BackendSpec) -> Backend:
    """Build a back end without starting or contacting anything."""
    if spec.type not in TYPES:
        hint = did_you_mean(spec.type, TYPES) or f" The types are {', '.join(TYPES)}."
        raise InputError(f"unknown back end '{spec.type}'.{hint}", at=("backend",))
    if spec.batch and spec.type not in ("anthropic", "openai"):
        raise InputError(
            f"`batch` works only on anthropic and openai back ends, and this is {spec.type}.", at=("backend",)
        )
    backend: Backend = import_module(f"{__name__}.{spec.type}").create(spec)
    return backend
