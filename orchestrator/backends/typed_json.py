"""The JSON that a returned value is kept as. Only that is stored, so it must be read back as the same value."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial, reduce
from operator import or_
from typing import Any

import msgspec

from orchestrator.core.calls import Call
from orchestrator.core.errors import InputError
from orchestrator.core.outputs import OutputType, as_json, is_record, output_type


def typed_json(value: Any, sources: Iterable[str] = ()) -> str:
    """`sources` are texts that the value may have been read from. Raises `TypeError` if no text gives it again."""
    dumped = as_json(value)
    records = value if isinstance(value, list) else [value]
    if not records or not all(map(is_record, records)):
        return dumped
    kind = reduce(or_, dict.fromkeys(map(type, records)))
    try:
        reader, fields = output_type(list[kind] if records is value else kind), _fields(value)  # type: ignore[valid-type]
    except (InputError, TypeError, ValueError):
        return dumped
    read = partial(_read_back, reader)
    # With its aliases it has the keys of the schema, which later tasks read as they would a model's reply.
    if read(aliased := as_json(value, by_alias=True)) == fields:
        return aliased
    if (once := read(dumped)) == fields:
        return dumped
    # A dump follows the type's serializers, which may hide, drop or respell a field.
    for text in (fields, *sources):
        if read(text) == fields:
            return text
    # A validator that only tidies a value, or stamps it with the time, does no harm by running again.
    if once is not None and read(dumped) == once and read(once) not in (once, None):
        raise TypeError(
            f"the validators of {type(records[0]).__name__} change a value each time that it is read, "
            "so return the JSON that it was made from"
        )
    return dumped


def agents_answer(output: Any, written: Iterable[str], call: Call) -> Any:
    """What another library's agent gave, with the help of what its model wrote last."""
    if call.typed and not isinstance(output, str):
        # `as_reply` reports the fault, with the cost.
        with suppress(TypeError):
            return typed_json(output, _unwrapped(written))
    return output


def _unwrapped(written: Iterable[str]) -> Iterator[str]:
    """Both libraries have a model put a list under `response`."""
    for text in written:
        yield text
        with suppress(ValueError, LookupError, TypeError):
            yield json.dumps(json.loads(text)["response"])


def _read_back(reader: OutputType, text: str) -> str | None:
    # A fault in a validator is for the task's own check to report.
    with suppress(Exception):
        return _fields(reader.value(text))
    return None


def _fields(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=_unserialized, order="deterministic").decode()


def _unserialized(value: Any) -> Any:
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if hasattr(value, "model_fields_set"):
        return value.root if value.__pydantic_root_model__ else dict(value)
    return str(value)
