"""jsonschema's validators, with our own form of each keyword that has no time limit there or gives a wrong answer.

`schema` imports this module on first use. A validator works only within `patterns.time_limited`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from functools import cache, partial
from typing import Any

import attrs
from jsonschema import Draft3Validator, ValidationError
from jsonschema.exceptions import relevance
from jsonschema.validators import extend

from orchestrator.checks.ecma import ecma
from orchestrator.checks.formats import EXAMPLES, has_format
from orchestrator.checks.patterns import check_time, found

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError]]

# The draft that each of our classes extends.
_DRAFTS: dict[type, Any] = {}


@cache
def checking(draft: Any) -> Any:
    """The class that validates by this draft."""
    own = {name: keyword for name, keyword in _CHECKS.items() if name in draft.VALIDATORS}
    for name in {"anyOf", "oneOf"} & draft.VALIDATORS.keys():
        own[name] = partial(_pruned, draft.VALIDATORS[name])
    return _extended(draft, own, checking)


@cache
def _listing(draft: Any) -> Any:
    """The class whose errors say which of a value's properties or items a schema evaluates."""
    kept = ("$ref", "$dynamicRef", "$recursiveRef", "dependentSchemas")
    own = {name: _LISTS.get(name, lambda *_: ()) for name in draft.VALIDATORS if name not in kept}
    return _extended(draft, own, _listing)


def _extended(draft: Any, keywords: dict[str, _Keyword], kind: Callable[[Any], Any]) -> Any:
    extended = extend(draft, keywords)  # type: ignore[no-untyped-call]
    inherited = extended.evolve

    def evolve(validator: Any, **changes: Any) -> Any:
        """Called for each subschema. At a `$schema`, jsonschema goes back to its own class for that draft."""
        check_time()
        evolved = inherited(validator, **changes)
        return evolved if type(evolved) is extended else _recast(evolved, kind)

    extended.evolve = evolve
    _DRAFTS[extended] = draft
    return extended


def _recast(validator: Any, kind: Callable[[Any], Any]) -> Any:
    """A validator at the same place in the same schema, of the class that `kind` gives for its draft."""
    cls = type(validator)
    fields = {field.alias: getattr(validator, field.name) for field in attrs.fields(cls) if field.init}
    return kind(_DRAFTS.get(cls, cls))(**fields)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> _Errors:
    if isinstance(value, str) and not found(pattern, value, ecma):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, schema: Any) -> _Errors:
    for pattern, rule in rules.items() if isinstance(value, dict) else ():
        for name in value:
            if found(pattern, name, ecma):
                yield from validator.descend(value[name], rule, path=name, schema_path=pattern)


def _matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(found(pattern, name, ecma) for pattern in patterns)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
    if isinstance(value, dict):
        named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        others = [name for name in value if name not in named and not _matches_any(patterns, name)]
        yield from _check_others(validator, rule, value, others, "Additional properties")


def _unevaluated(kind: type, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
    if isinstance(value, kind):
        rest = {name: part for name, part in schema.items() if not name.startswith("unevaluated")}
        listed = _recast(validator, _listing).evolve(schema=rest).iter_errors(value)
        evaluated = {key for each in listed if isinstance(each, _EvaluatedError) for key in each.keys}
        others = [key for key in _keys(value) if key not in evaluated]
        what = "Unevaluated properties" if kind is dict else "Unevaluated items"
        yield from _check_others(validator, rule, value, others, what)


def _check_others(validator: Any, rule: Any, value: Any, keys: list[Any], what: str) -> _Errors:
    if rule is not False:
        for key in keys:
            yield from validator.descend(value[key], rule, path=key)
    elif keys:
        names = ", ".join(repr(key if isinstance(value, dict) else value[key]) for key in keys)
        yield ValidationError(f"{what} are not allowed ({names} {'was' if len(keys) == 1 else 'were'} unexpected)")


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> _Errors:
    """jsonschema compares each object with every other."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Hashable:
    check_time()
    if isinstance(value, dict):
        return frozenset((name, _hashable(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # To Python, true is 1.
    return (bool, value) if isinstance(value, bool) else value


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> _Errors:
    """jsonschema divides binary fractions, by which 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _format(validator: Any, name: str, value: Any, schema: Any) -> _Errors:
    old = Draft3Validator.FORMAT_CHECKER
    # Draft 3 has formats of its own, such as a `time` with no zone.
    if _DRAFTS[type(validator)] is Draft3Validator and name in ("time", "ip-address", "host-name"):
        if not (has_format("hostname", value) if name == "host-name" else old.conforms(value, name)):
            yield ValidationError(f"{value!r} is not a {name!r}")
    elif isinstance(value, str) and name in EXAMPLES and not has_format(name, value):
        yield ValidationError(f"{value!r} is not a {name!r}, such as {EXAMPLES[name]}")


def _pruned(keyword: _Keyword, *arguments: Any) -> _Errors:
    """Keep the causes of only the likeliest alternative, since nested alternatives multiply."""
    for error in keyword(*arguments):
        for other in sorted(error.context, key=relevance)[1:]:
            other.context = []
        yield error


_CHECKS: dict[str, _Keyword] = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": partial(_unevaluated, dict),
    "unevaluatedItems": partial(_unevaluated, list),
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
    "format": _format,
}


class _EvaluatedError(ValidationError):
    """Carries evaluated keys, not a fault. It is an error so that it passes up through jsonschema's `$ref` handling."""

    def __init__(self, keys: Iterable[Any]) -> None:
        super().__init__("")
        self.keys = keys


def _keys(value: Any) -> Iterable[Any]:
    return value if isinstance(value, dict) else range(len(value))


def _evaluates(kind: type, keys: Callable[[Any, Any, Any], Iterable[Any]]) -> _Keyword:
    return lambda validator, rule, value, _: (
        [_EvaluatedError(keys(validator, rule, value))] if isinstance(value, kind) else []
    )


def _fits(validator: Any, rule: Any, value: Any) -> bool:
    return next(_recast(validator, checking).descend(value, rule), None) is None


def _list_branches(validator: Any, rules: list[Any], value: Any, schema: Any) -> _Errors:
    for rule in rules:
        if _fits(validator, rule, value):
            yield from validator.descend(value, rule)


def _list_condition(validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
    for name in ("if", "then") if _fits(validator, rule, value) else ("else",):
        yield from validator.descend(value, schema.get(name, True))


def _list_additional_items(validator: Any, rule: Any, value: Any, schema: Any) -> Iterable[ValidationError]:
    return _ITEMS(validator, rule, value, schema) if "items" in schema else ()


_PROPERTIES = _evaluates(dict, lambda _, rule, value: value)
_ITEMS = _evaluates(list, lambda _, rule, value: _keys(rule if isinstance(rule, list) else value))
_LISTS: dict[str, _Keyword] = {
    "properties": _evaluates(dict, lambda _, rules, value: rules),
    "patternProperties": _evaluates(dict, lambda _, rules, value: [key for key in value if _matches_any(rules, key)]),
    "contains": _evaluates(list, lambda at, rule, value: [n for n, each in enumerate(value) if _fits(at, rule, each)]),
    "additionalItems": _list_additional_items,
    "if": _list_condition,
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties"), _PROPERTIES),
    **dict.fromkeys(("items", "prefixItems", "unevaluatedItems"), _ITEMS),
    **dict.fromkeys(("allOf", "anyOf", "oneOf"), _list_branches),
}
