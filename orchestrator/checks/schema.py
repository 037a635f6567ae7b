"""`schema`: the reply must be JSON that fits a JSON Schema, or the task's `output` type."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NoReturn

import msgspec

from orchestrator.checks.patterns import time_limited, within
from orchestrator.checks.protocol import CheckInput
from orchestrator.core.errors import InputError
from orchestrator.core.findings import PASSED, Finding, clip, one_line
from orchestrator.core.json_values import UnclearValueError, json_value
from orchestrator.core.outputs import MisfitError, output_type
from orchestrator.core.tasks import Check
from orchestrator.workflow.time_limit import OutOfTimeError, TimeLimit

_MOST_FAULTS = 20
_TRIAL_SECONDS = 2.0
_SLOW = "the schema took over {}. Look for an anyOf, oneOf or allOf whose branches lead to the same $ref."


def label(check: Check) -> str:
    return "schema"


def verify(check: Check, cwd: str) -> None:
    if check.output is not None:
        return
    try:
        _validator(msgspec.json.encode(check.schema))
    except (TypeError, RecursionError) as error:
        raise InputError(f"the schema is not JSON: {error}.") from None


async def run(check: Check, given: CheckInput) -> Finding:
    if check.output is not None:
        try:
            value = output_type(check.output).value(given.output)
        except MisfitError as error:
            # The feedback leaves out the schema, which every call of such a task has.
            return _flagged(error.faults)
        if not isinstance(check.output, str):
            return PASSED
    from jsonschema.exceptions import best_match

    schema = msgspec.json.encode(check.schema)
    validator = _validator(schema)
    try:
        if check.output is None:
            value = json.loads(json_value(given.output, check.schema or {}), parse_constant=_refuse_constant)
        errors = await time_limited(lambda: list(islice(validator.iter_errors(value), _MOST_FAULTS)), _SLOW)
        faults = [f"{best.json_path}: {clip(best.message, 400)}" for best in (best_match([one]) for one in errors)]
    except UnclearValueError as error:
        details = f"Fix this: {error}.\nReply with one JSON value that fits this schema: {schema.decode()}"
        return Finding("FLAG", str(error), details)
    except (ValueError, RecursionError) as error:
        faults = [f"the reply is not JSON: {error}"]
    if not faults:
        return PASSED
    return _flagged(faults, f"Reply with only JSON that fits this schema: {schema.decode()}")


def _flagged(faults: Sequence[str], request: str = "") -> Finding:
    listed = "".join(f"- {fault}\n" for fault in faults)
    return Finding("FLAG", one_line(faults[0].removeprefix("$: ")), f"Fix these faults:\n{listed}{request}".strip())


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


@lru_cache(maxsize=256)
def _validator(text: bytes) -> Any:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012, specification_with

    from orchestrator.checks.keywords import checking

    schema = json.loads(text)
    named = isinstance(schema.get("$schema"), str)
    draft: Any = validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise InputError(f"the schema is not valid at {error.json_path}: {one_line(error.message)}.") from None
    # Keywords that a draft does not know are ignored, so a schema made only of them would pass any JSON.
    if schema and not schema.keys() & draft.VALIDATORS.keys():
        raise InputError("the schema has no JSON Schema keyword. Write it as {type: object, properties: {...}}.")
    specification = specification_with(schema.get("$schema", ""), DRAFT202012)
    resource = specification.create_resource(schema)
    # A registry that was given no way to retrieve a schema never fetches one.
    registry: Registry[Any] = Registry()
    _verify_parts(resource, registry.resolver_with_root(resource), specification)
    validator = checking(draft)(schema, registry=registry)
    try:
        within(TimeLimit(_TRIAL_SECONDS), lambda: validator.is_valid(None))
    except RecursionError:
        raise InputError("the schema refers to itself without end. Look at its $ref.") from None
    except OutOfTimeError:
        raise InputError(_SLOW.format(f"{_TRIAL_SECONDS:g} s even on `null`")) from None
    return validator


def _verify_parts(root: Any, resolver: Any, specification: Any) -> None:
    """Refuse a bad pattern or `$ref` in any part of the schema that validation can reach."""
    from referencing.exceptions import Unresolvable

    waiting, seen = [(root, resolver)], set()
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(part := resource.contents, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
            _verify_pattern(pattern)
        waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        for keyword in ("$ref", "$dynamicRef"):
            if reference := part.get(keyword):
                try:
                    target = resolver.lookup(reference)
                except (Unresolvable, ValueError):
                    raise InputError(
                        f"the schema's {keyword} '{reference}' points outside it. "
                        "Nothing is fetched: put that part under $defs."
                    ) from None
                # Visited last, so that each part is first reached as a subresource, which keeps its own draft.
                waiting.insert(0, (specification.create_resource(target.contents), target.resolver))


def _verify_pattern(pattern: str) -> None:
    import regex

    from orchestrator.checks.ecma import ecma

    try:
        ecma(pattern)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        # A position would be one in the rewritten pattern.
        why = getattr(error, "msg", error)
        raise InputError(
            f"the schema is not valid: `{one_line(pattern)}` is not a regular expression: {why}."
        ) from None
