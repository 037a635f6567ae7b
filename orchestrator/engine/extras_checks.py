"""Refusing the `params` and `headers` that a route cannot send, and warning of a `max_tokens` that it cannot."""

from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError
from orchestrator.core.routes import Route
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import BackendSpec


def check_extras(caller: Task, route: Route, backend: Backend, spec: BackendSpec | None) -> None:
    """A back end with no `spec` is the user's own code, which finds a rung's on its `Call`."""
    rung = caller.ladder[route.rung] if caller.ladder and route.rung is not None else None
    for given in (spec, rung):
        if spec and given and (given.params or given.headers):
            from orchestrator.backends.request_builder import RequestBuilder

            if spec.type not in ("anthropic", "openai"):
                raise InputError(
                    "only the `anthropic` and `openai` back ends take `params` and `headers`. Remove them."
                )
            # A simulation has put a stand-in in its place.
            if isinstance(backend, RequestBuilder):
                backend.check_extras(given.params or {}, given.headers or {})


def ignored_limit(task: Task, spec: BackendSpec | None) -> str | None:
    """A warning and no refusal, since the same workflow may be run on a back end that keeps the limit."""
    if task.max_tokens and spec and spec.type in ("command", "codex"):
        return f"`max_tokens` has no effect on the `{spec.type}` back end, so its replies can be longer and cost more."
    return None
