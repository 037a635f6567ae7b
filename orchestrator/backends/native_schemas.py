"""A task's JSON Schema in the form that a server can hold a reply to.

The form may allow replies that the schema does not, since the task's own check follows. It must not rule out an
answer that the author would want, so an object that may have further fields is never closed.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import msgspec

Dialect = Literal["anthropic", "openai", "compatible"]

_NOTES = frozenset({"$schema", "$id", "$comment", "default", "examples", "discriminator", "deprecated", "readOnly"})
_SHAPE = frozenset({"type", "enum", "const", "$ref", "title", "description", "required"})
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# These only narrow a value, and each vendor takes some of them. The prompt states them instead.
_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"pattern", "format", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
)
_MOST_DEPTH = 20


class Native(NamedTuple):
    """Unless it is `exact`, the prompt must give the schema as well."""

    schema: Mapping[str, Any]
    strict: bool
    exact: bool


class _UnsupportedError(Exception):
    pass


def native_form(schema: Mapping[str, Any], typed: bool, dialect: Dialect) -> Native | None:
    """None where only the prompt can ask for it. A `typed` schema's reader drops fields that it does not list."""
    try:
        return _native_form(msgspec.json.encode(schema), typed, dialect)
    except (TypeError, ValueError):
        return None


@lru_cache(maxsize=256)
def _native_form(written: bytes, typed: bool, dialect: Dialect) -> Native | None:
    schema = msgspec.json.decode(written)
    # A type that refers to itself, or one from msgspec, starts with a reference.
    if isinstance(root := schema.get("$ref"), str) and root.startswith("#/$defs/"):
        target = schema.get("$defs", {}).get(root.removeprefix("#/$defs/"))
        schema = {**{k: v for k, v in schema.items() if k != "$ref"}, **target} if isinstance(target, dict) else schema
    if dialect != "compatible" and schema.get("type") != "object":
        return None
    if dialect == "anthropic" and _is_recursive(schema):
        return None
    try:
        rewriter = _Rewriter(typed, dialect)
        form = rewriter.rewritten(schema, 0)
    except _UnsupportedError:
        # OpenAI takes any object's schema as guidance.
        return Native(schema, False, False) if dialect == "openai" else None
    return Native(form, rewriter.strict, rewriter.exact)


def _is_recursive(schema: dict[str, Any]) -> bool:
    """Whether a definition leads back to itself. Anthropic answers such a schema with a 400."""
    uses: dict[tuple[str, ...], set[tuple[str, ...]]] = {
        (place, name): set(_references(definition))
        for place in ("$defs", "definitions")
        if isinstance(schema.get(place), dict)
        for name, definition in schema[place].items()
    }
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return False


def _references(value: Any) -> Iterator[tuple[str, ...]]:
    """The definitions that a schema's references point at or into."""
    if isinstance(value, dict):
        if isinstance(pointer := value.get("$ref"), str):
            yield tuple(part.replace("~1", "/").replace("~0", "~") for part in unquote(pointer).split("/")[1:3])
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _references(inner)


class _Rewriter:
    def __init__(self, typed: bool, dialect: Dialect) -> None:
        self._typed, self._dialect = typed, dialect
        self.strict = self.exact = True

    def rewritten(self, schema: Any, depth: int) -> dict[str, Any]:
        if not isinstance(schema, dict) or depth > _MOST_DEPTH:
            raise _UnsupportedError
        form: dict[str, Any] = {}
        for key, value in schema.items():
            if key in _SHAPE or (key == "format" and value in _FORMATS):
                form[key] = value
            elif key in ("properties", "$defs", "definitions") and isinstance(value, dict):
                form[key] = {name: self.rewritten(inner, depth + 1) for name, inner in value.items()}
            elif key in ("anyOf", "oneOf") and "anyOf" not in form:
                form["anyOf"] = [self.rewritten(inner, depth + 1) for inner in value]
            elif key == "items":
                form[key] = self.rewritten(value, depth + 1)
            elif key in _BOUNDS:
                self.exact = False
            elif key not in _NOTES and key != "additionalProperties":
                raise _UnsupportedError
        if "$ref" in form:
            if not str(form["$ref"]).startswith(("#/$defs/", "#/definitions/")):
                raise _UnsupportedError
            # Nothing may stand beside a reference.
            self.exact &= "description" not in form
            return {key: form[key] for key in ("$ref", "$defs", "definitions") if key in form}
        kinds = form.get("type", ())
        if not form.keys() & {"type", "anyOf", "enum", "const"} or ("array" in kinds and "items" not in form):
            self._loosen()
        if "object" in kinds or "properties" in form:
            self._finish_object(schema, form, depth)
        return form

    def _finish_object(self, schema: dict[str, Any], form: dict[str, Any], depth: int) -> None:
        fields, required = form.get("properties", {}), form.get("required", [])
        if not set(required) <= fields.keys():
            raise _UnsupportedError
        further = schema.get("additionalProperties", not (self._typed and fields))
        # Stated even where it is the default, which llama.cpp takes to be false.
        form["additionalProperties"] = further if isinstance(further, bool) else self.rewritten(further, depth + 1)
        if further is not False:
            self._loosen()
        elif self._dialect != "anthropic":
            # OpenAI's strict form has no optional field. Null may stand for one only where it means the same.
            if all(name in required or _null_is_absent(schema["properties"][name]) for name in fields):
                form["required"] = list(fields)
            else:
                self._loosen()

    def _loosen(self) -> None:
        if self._dialect != "compatible":
            raise _UnsupportedError
        self.strict = False


def _null_is_absent(field: Mapping[str, Any]) -> bool:
    return field.get("default") is None and any("null" in one.get("type", ()) for one in field.get("anyOf", [field]))
