"""A task's `output` type: its JSON Schema, and the way from a reply to a value and back.

msgspec reads every type but pydantic's, so pydantic is imported only by a program that has it already.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from orchestrator.core.errors import InputError
from orchestrator.core.findings import clip, one_line
from orchestrator.core.json_values import UnclearValueError, json_value

WHAT_TO_GIVE = "Give a pydantic model, a dataclass, a msgspec struct, a `Literal`, or `list[...]` of one."

_MOST_FAULTS = 20
# msgspec would ignore these packages' constraints, and so pass a reply that breaks them.
_PYDANTIC_PACKAGES = ("pydantic", "pydantic_core", "annotated_types")
# What a model puts round a bare answer.
_DECORATION = " \t\r\n\"'`*“”‘’"
_SYNONYMS = {"yes": True, "no": False}


class MisfitError(ValueError):
    """A reply is no value of the type. `faults` are the validator's own words."""

    def __init__(self, *faults: str) -> None:
        super().__init__(faults[0])
        self.faults = faults


class _Fraction(float):
    def is_integer(self) -> bool:
        """A schema takes 3.0 for an integer, and msgspec does not."""
        return False


class OutputType:
    """Make one with `output_type`.

    Where a type cannot go, the text of its schema stands for it. That finds a reply's JSON, which a check validates.
    """

    def __init__(self, kind: Any) -> None:
        self._validate: Callable[[str], Any]
        if isinstance(kind, str):
            self.schema, self._validate = json.loads(kind), msgspec.json.Decoder(float_hook=_Fraction).decode
        elif is_pydantics(kind, set()):
            from pydantic import TypeAdapter

            adapter = TypeAdapter(kind)
            # A value that a back end returns may be written with its fields' names, whatever their aliases.
            self.schema, self._validate = adapter.json_schema(), partial(adapter.validate_json, by_name=True)
        else:
            self.schema, self._validate = _unwrapped(msgspec.json.schema(kind)), msgspec.json.Decoder(kind).decode
        options = list(_options(self.schema, self.schema))
        self._is_text = any(option.get("type") == "string" and not _labels(option) for option in options)
        self._is_scalar = not any(option.get("type") in ("object", "array") for option in options)
        members = [one for option in options for one in _options(option.get("items") or option, self.schema)]
        records = [one for one in members if one.get("properties")]
        self._names = {name for one in records for name in one["properties"]}
        is_open = any(one.get("type") == "object" and one not in records for one in members)
        self._may_be_unread = not is_open and any(
            not (one.get("required") or one.get("additionalProperties")) for one in records
        )
        self._labels = {_bare(label): label for option in options for label in _labels(option)}
        spellings = [text.casefold() for text in self._labels]
        self._folded = {text.casefold(): self._labels[text] for text in self._labels}
        # Labels that differ only in their case must be written exactly.
        if len(self._folded) < len(spellings):
            self._folded = {text: label for text, label in self._folded.items() if spellings.count(text) == 1}
        if any(option.get("type") == "boolean" for option in options):
            self._folded = {**_SYNONYMS, **self._folded}

    def output(self, reply: str) -> str:
        """What is kept of a reply: its JSON value, or a label as the type spells it. An unclear one stays whole."""
        with suppress(UnclearValueError):
            text = self._json(reply)
            return next((bare for bare, label in self._labels.items() if text == json.dumps(label)), text)
        return reply

    def value(self, reply: str) -> Any:
        """Raises `MisfitError`, or whatever a fault in the type's own validators raises."""
        try:
            value = self._validate(text := self._json(reply))
        except (ValueError, AssertionError, RecursionError, msgspec.DecodeError) as error:
            raise MisfitError(*self._faults(error)) from None
        if self._may_be_unread:
            _refuse_unread(value, json.loads(text), self._names)
        return value

    def fits(self, reply: str) -> bool:
        try:
            self.value(reply)
        except Exception:
            return False
        return True

    def _json(self, reply: str) -> str:
        if reply in self._labels:
            return json.dumps(self._labels[reply])
        text = json_value(reply, self.schema)
        if not (self._is_scalar or self._labels):
            return text
        word = text.strip()
        with suppress(ValueError, RecursionError):
            word = json.loads(word) if word.startswith('"') else word
        bare = word.strip(_DECORATION).removesuffix(".").strip(_DECORATION)
        for spelling in (word, bare):
            if spelling in self._labels or spelling.casefold() in self._folded:
                return json.dumps(self._labels.get(spelling, self._folded.get(spelling.casefold())))
        if not self._is_scalar:
            return text
        if not self._is_text:
            with suppress(ValueError, RecursionError):
                json.loads(bare)
                return bare
        return json.dumps(word, ensure_ascii=False)

    def _faults(self, error: Exception) -> list[str]:
        if type(error).__module__.startswith("pydantic_core"):
            found = error.errors(include_url=False)[:_MOST_FAULTS]  # type: ignore[attr-defined]
            return [clip(f"{'.'.join(map(str, one['loc']))}: {one['msg']}".removeprefix(": "), 400) for one in found]
        return [clip(str(error) or type(error).__name__, 400)]


def output_type(kind: Any) -> OutputType:
    """Raises `InputError` for something that JSON cannot be read into."""
    try:
        return _output_type(kind)
    except Exception as error:
        hint = " For a JSON Schema, use the check `schema`." if isinstance(kind, Mapping) else ""
        why = "it is no type" if isinstance(kind, Mapping | list | set) else one_line(str(error)).rstrip(".")
        raise InputError(f"cannot read replies as {one_line(repr(kind))}: {why}. {WHAT_TO_GIVE}{hint}") from None


_output_type = lru_cache(maxsize=256)(OutputType)


def as_json(value: Any, unknown: Callable[[Any], Any] | None = None, by_alias: bool = False) -> str:
    """Raises `TypeError` for an object with no JSON form, unless `unknown` gives it one."""

    def plain(inner: Any) -> Any:
        if hasattr(inner, "model_dump"):
            return inner.model_dump(mode="json", by_alias=by_alias, round_trip=True)
        if unknown is None:
            raise TypeError(f"a {type(inner).__name__} has no JSON form")
        return unknown(inner)

    return msgspec.json.encode(value, enc_hook=plain).decode()


def is_record(value: Any) -> bool:
    return not isinstance(value, type) and (
        isinstance(value, msgspec.Struct) or hasattr(value, "__dataclass_fields__") or hasattr(value, "model_dump")
    )


def allows_null(schema: Mapping[str, Any]) -> bool:
    """Whether it names null among its values, as that of an optional type does."""
    members = (schema, *schema.get("anyOf", ()))
    return any(isinstance(one, Mapping) and None in _labels(one) for one in members)


def _refuse_unread(value: Any, written: Any, names: Set[str]) -> None:
    """A record whose fields all have defaults would take any object: an apology, a wrapper, or its own schema."""
    if isinstance(value, list) and isinstance(written, list):
        for pair in zip(value, written, strict=False):
            _refuse_unread(*pair, names)
    elif isinstance(written, dict) and written:
        # pydantic may have found a field under another alias, or through a validator.
        is_read = names & written.keys() or getattr(value, "model_fields_set", None)
        if "properties" not in names and isinstance(written.get("properties"), dict) and "type" in written:
            raise MisfitError("the reply is a schema, where a value that fits the schema is wanted")
        if not is_read:
            raise MisfitError(clip(f"the reply has none of the fields {', '.join(sorted(names))}", 400))


def is_pydantics(kind: Any, seen: set[int]) -> bool:
    """Whether any part of the type is a class or a constraint of pydantic's."""
    if id(kind) in seen:
        return False
    seen.add(id(kind))
    if hasattr(kind, "__get_pydantic_core_schema__") or hasattr(kind, "__pydantic_validator__"):
        return True
    if type(kind).__module__.partition(".")[0] in _PYDANTIC_PACKAGES:
        return True
    parts, record = list(get_args(kind)), get_origin(kind) or kind
    if is_dataclass(record):
        parts += [field.default for field in record.__dataclass_fields__.values()]
    if is_dataclass(record) or is_typeddict(record) or hasattr(record, "__required_keys__"):
        parts += get_type_hints(record, include_extras=True).values()
    return any(is_pydantics(part, seen) for part in parts)


def _unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """msgspec's root is a `$ref`, where models and their APIs expect the object itself."""
    if "$ref" not in schema:
        return schema
    name, definitions = schema["$ref"].rpartition("/")[2], dict(schema["$defs"])
    root: dict[str, Any] = definitions[name]
    if json.dumps(schema["$ref"]) not in json.dumps(definitions):
        del definitions[name]
    return {**root, "$defs": definitions} if definitions else root


def _options(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The schema of each member of a union."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    members = schema.get("anyOf") or schema.get("oneOf")
    yield from (option for member in members for option in _options(member, root)) if members else (schema,)


def _labels(schema: Mapping[str, Any]) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    fixed: dict[Any, list[Any]] = {"boolean": [True, False], "null": [None]}
    return list(schema.get("enum") or fixed.get(str(schema.get("type")), ()))


def _bare(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
