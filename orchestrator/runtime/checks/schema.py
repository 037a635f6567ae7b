"""`schema`: the reply must be JSON that fits a JSON Schema."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from orchestrator.core.errors import InputError
from orchestrator.core.findings import PASSED, Finding, clip, one_line
from orchestrator.core.tasks import Check
from orchestrator.project.documents import unfenced
from orchestrator.runtime.checks.patterns import found, searching

if TYPE_CHECKING:
    from orchestrator.runtime.checks import Scene

_MOST_FAULTS = 20


def label(check: Check) -> str:
    return "schema"


def verify(check: Check, cwd: str) -> None:
    try:
        _validator(msgspec.json.encode(check.schema))
    except (TypeError, RecursionError) as error:
        raise InputError(f"the schema is not JSON: {error}.") from None


async def run(check: Check, scene: "Scene") -> Finding:
    from jsonschema.exceptions import best_match

    schema = msgspec.json.encode(check.schema)
    validator = _validator(schema)
    try:
        value = json.loads(unfenced(scene.output), parse_constant=_refuse_constant)
        errors = await searching(lambda: list(islice(validator.iter_errors(value), _MOST_FAULTS)))
        faults = [f"{best.json_path}: {clip(best.message, 400)}" for best in (best_match([one]) for one in errors)]
    except (ValueError, RecursionError) as error:
        faults = [f"the reply is not JSON: {error}"]
    if not faults:
        return PASSED
    listed = "".join(f"- {fault}\n" for fault in faults)
    details = f"Fix these faults:\n{listed}Reply with only JSON that fits this schema: {schema.decode()}"
    return Finding("FLAG", one_line(faults[0].removeprefix("$: ")), details)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not found(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=256)
def _validator(text: bytes) -> Any:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import extend, validator_for
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012, specification_with

    schema = json.loads(text)
    named = isinstance(schema.get("$schema"), str)
    draft = validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise InputError(f"the schema is not valid at {error.json_path}: {one_line(error.message)}.") from None
    # Keywords that a draft does not know are ignored, so a schema made only of them would pass any JSON.
    if schema and not schema.keys() & draft.VALIDATORS.keys():
        raise InputError("the schema has no JSON Schema keyword. Write it as {type: object, properties: {...}}.")
    resource = specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(schema)
    # A registry that was given no way to retrieve a schema never fetches one.
    registry: Registry[Any] = Registry()
    _resolve_references(resource, registry.resolver_with_root(resource))
    timed = extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    validator = timed(schema, registry=registry, format_checker=draft.FORMAT_CHECKER)
    try:
        validator.is_valid(None)
    except RecursionError:
        raise InputError("the schema refers to itself without end. Look at its $ref.") from None
    return validator


def _resolve_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise InputError(
                f"the schema's $ref '{reference}' points outside it. Nothing is fetched: put that part under $defs."
            ) from None
    for inner in resource.subresources():
        _resolve_references(inner, resolver.in_subresource(inner))
