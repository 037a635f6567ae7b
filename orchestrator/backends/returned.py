"""Making a sound `Reply` of what a back end returned. A wrong type would otherwise surface in the journal."""

import math
from contextlib import suppress
from typing import Any

from msgspec import ValidationError, convert
from msgspec.structs import asdict

from orchestrator.backends.typed_json import typed_json
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import CallError
from orchestrator.core.outputs import allows_null, as_json, is_record

# These libraries' responses are models and dataclasses too, but they hold the answer and are not it.
_CLIENTS = ("agents", "anthropic", "google", "langchain_core", "litellm", "openai", "pydantic_ai")
_FAULTS = (TypeError, ValueError, RecursionError, ValidationError)


def as_reply(returned: Any, call: Call) -> Reply:
    """A typed value becomes its JSON. Raises `CallError`, with whatever can be read of the cost."""
    schema = call.schema
    if not isinstance(returned, Reply):
        is_wanted = schema is not None and (returned is not None or allows_null(schema))
        if not (is_wanted or isinstance(returned, str) or _is_record(returned)):
            raise CallError(f"the back end returned a {type(returned).__name__}; return text or a Reply")
        returned = Reply(returned)
    try:
        return _sound(returned, _text(returned.text, call))
    except _FAULTS as error:
        raise CallError(f"the back end's Reply is malformed: {error}", spent=_bill(returned)) from None


def _is_record(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_record, value))
    return is_record(value)


def _text(answer: Any, call: Call) -> str:
    if isinstance(answer, str):
        # Joining makes plain text of a subclass, such as an enum's member.
        return "".join((answer, ""))
    if isinstance(answer, bytes) or (answer is None and call.schema is None):
        raise TypeError(f"its text is {'None' if answer is None else 'bytes'}")
    if type(answer).__module__.partition(".")[0] in _CLIENTS:
        raise TypeError(f"its text is a whole {type(answer).__name__}; give the answer that is in it")
    return typed_json(answer) if call.typed else as_json(answer)


def _sound(reply: Reply, text: str) -> Reply:
    fields = asdict(reply)
    fields["text"], fields["usage"] = text, reply.usage and asdict(reply.usage)
    fields["requests"] = tuple(map(asdict, reply.requests))
    # NumPy's floats are welcome.
    fields["confidence"] = None if reply.confidence is None else float(reply.confidence)
    reply = convert(fields, Reply, strict=False)
    if reply.cost_usd is not None and not 0 <= reply.cost_usd < math.inf:
        raise ValueError(f"it reported a cost of {reply.cost_usd}")
    return reply


def _bill(reply: Reply) -> Reply | None:
    """The reply's cost or else its tokens, if those fields are sound by themselves."""
    bills = [Reply(cost_usd=reply.cost_usd)] if reply.cost_usd is not None else []
    bills += [
        Reply(
            "", None, None, reply.usage, reply.served_model, requests=reply.requests, service_tier=reply.service_tier
        ),
        Reply(usage=reply.usage),
    ]
    for bill in bills:
        with suppress(*_FAULTS):
            return _sound(bill, "")
    return None
