"""Keys of a back end's mapping that its type does not act on."""

from collections.abc import Iterator, Mapping

from orchestrator.core.errors import InputError
from orchestrator.core.workflows import BackendSpec, Workflow

_APIS = ("anthropic", "openai")
_AGENTS = ("claude", "codex", "gemini", "opencode")
# The types that act on each key. `batch`, `params` and `headers` are refused even for a run that is resumed.
_TYPES_OF = {
    "argv": ("command", *_AGENTS),
    "reply": ("command",),
    "base_url": (*_APIS, *_AGENTS),
    "temperature": _APIS,
    "max_turns": ("claude", "gemini", "opencode"),
    "prompt_cache": _APIS,
}
_UNSET = BackendSpec("")


def refuse_unused_keys(workflow: Workflow, specs: Mapping[str | None, BackendSpec]) -> None:
    """For a new run, whose author may be counting on such a key."""
    for name, fault in _faults(specs):
        if name not in workflow.backends:
            raise InputError(f"orchestrator.toml: [backends.{name}]: {fault}")
        raise InputError(f"{workflow.locate(('backends', name))}: {fault}" if workflow.locate else fault)


def unused_key_warnings(specs: Mapping[str | None, BackendSpec]) -> list[str]:
    """For a run that is resumed, which an earlier release may have started with such a key."""
    return list(dict.fromkeys(fault for _, fault in _faults(specs)))


def _faults(specs: Mapping[str | None, BackendSpec]) -> Iterator[tuple[str, str]]:
    for name, spec in specs.items():
        # The default is also there under its name.
        if name is not None and (keys := _unused(spec)):
            uses = "; ".join(f"`{key}` is for {', '.join(_TYPES_OF[key])}" for key in keys)
            named = " or ".join(f"`{key}`" for key in keys)
            yield (
                name,
                f"the {spec.type} back end does nothing with {named}. Remove {'them' if keys[1:] else 'it'}: {uses}.",
            )


def _unused(spec: BackendSpec) -> list[str]:
    others = (key for key, types in _TYPES_OF.items() if spec.type not in types)
    return [key for key in others if getattr(spec, key) not in (getattr(_UNSET, key), [])]
