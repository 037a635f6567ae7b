"""The `params` and `headers` that a back end or a rung adds to its requests."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from orchestrator.core.errors import InputError, NotReadyError
from orchestrator.core.tasks import Rung, Task
from orchestrator.core.workflows import BackendSpec

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_NAME, _VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile(r"[ -~]*")
# The budget and the reading of replies depend on these.
_OURS = {
    "the task's `model` or `ladder`": ("model",),
    "the task's `prompt`, or its agent's": ("messages", "input", "system", "instructions"),
    "the task's `max_tokens`": ("max_tokens", "max_output_tokens", "max_completion_tokens", "n_predict"),
    "an `agree` check": ("n", "best_of"),
    "a function or a coding agent as the back end": ("tools", "functions", "mcp_servers", "web_search_options"),
}
_UNREADABLE = ("stream", "stream_options", "background")
# Each could send a request, with its key, somewhere else, or break it in two.
_TRANSPORT = re.compile(r"host|(?:x-)?forwarded.*|x-original-.*|content-.*|.*-encoding|connection|upgrade|proxy-.*")
_KEY_HEADERS = ("authorization", "x-api-key")


def check_extras(params: Mapping[str, Any], headers: Mapping[str, str], vendors_own: bool) -> None:
    """Raise `InputError` for what may not be set. An error never quotes a header's value."""
    for instead, names in _OURS.items():
        if name := next((name for name in names if name in params), None):
            raise InputError(f"`params` cannot set `{name}`, which a budget depends on. Use {instead}.")
    if name := next((name for name in _UNREADABLE if name in params), None):
        raise InputError(f"`params` cannot set `{name}`: the back end chooses how a reply arrives. Remove it.")
    try:
        msgspec.json.encode(params)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"`params` must be JSON: {error}.") from None
    for name in headers:
        if not _NAME.fullmatch(name):
            raise InputError("`headers` has a name that is not one word. Write each as `Name: value`.")
        if _TRANSPORT.fullmatch(name.lower()):
            raise InputError(f"`headers` cannot set {name}. To reach another server, set `base_url`.")
        if vendors_own and name.lower() in _KEY_HEADERS:
            raise InputError(f"`headers` cannot set {name} for the vendor's own API. Name the key in `api_key_env`.")


def filled_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """With names in lower case, and each `${NAME}` replaced. Raises `InputError`."""

    def value_of(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1], "").strip()):
            raise NotReadyError(f"a header needs the environment variable {match[1]}. Set it.")
        return value

    filled = {name.lower(): _VARIABLE.sub(value_of, value).strip() for name, value in headers.items()}
    for name, value in filled.items():
        if not _VALUE.fullmatch(value):
            raise InputError(f"the header {name} holds a line break or a character that is not ASCII.")
    return filled


def variables_in(headers: Iterable[Mapping[str, str]]) -> set[str]:
    return {name for some in headers for value in some.values() for name in _VARIABLE.findall(value)}


def typed_values(headers: Iterable[Mapping[str, str]]) -> Iterator[tuple[str, str]]:
    """Each header that is written out, under a variable's name, so that a key in one is known for a secret."""
    for name, value in (pair for some in headers for pair in some.items()):
        if not _VARIABLE.search(value):
            is_key = re.search("auth|key|token|secret|cookie|password|signature", name, re.IGNORECASE)
            variable = re.sub(r"\W", "_", f"HEADER_{name.upper()}{'_API_KEY' if is_key else ''}")
            # As in `Bearer KEY`.
            yield variable, value.partition(" ")[2] if value.count(" ") == 1 else value


def sets_format(params: Mapping[str, Any] | None) -> bool:
    """Whether the user has chosen the form of replies, in any of the three APIs' words."""
    if not params:
        return False
    nested = (params.get(name) for name in ("output_config", "text"))
    return "response_format" in params or any(isinstance(inner, Mapping) and "format" in inner for inner in nested)


def merged(body: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key, and null takes a key out."""
    result = dict(body)
    for name, value in params.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(result.get(name), Mapping):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


def headers_in(specs: Iterable[BackendSpec], tasks: Iterable[Task]) -> list[Mapping[str, str]]:
    ladders = {id(who.ladder): who.ladder for task in tasks for who in (task, *task.checks) if who.ladder}
    rungs = (rung for ladder in ladders.values() for rung in ladder if isinstance(rung, Rung))
    return [*(spec.headers for spec in specs if spec.headers), *(rung.headers for rung in rungs if rung.headers)]
