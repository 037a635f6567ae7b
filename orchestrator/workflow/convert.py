"""The converter for users' input: values from YAML, TOML or Python, turned into the types that structs declare."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Agent, Check, Rung, Task
from orchestrator.routing.keys import PHASES
from orchestrator.workflow.documents import Unquoted, resolved

At = tuple[str | int, ...]
Hook = Callable[[Any, At], Any]
_Record = TypeVar("_Record", bound=Struct)

# Infinity has no JSON form for the journal.
_Seconds = Annotated[float, Meta(gt=0, le=sys.float_info.max, description="a number of seconds above 0")]
_Count = Annotated[int, Meta(ge=1, description="a whole number above 0")]
# Stricter types for these fields, in whichever struct of a workflow they stand.
_NARROWED: dict[str, Any] = {
    "checks": Sequence[Check],
    "ladder": Sequence[Rung],
    "phase": Literal[PHASES],
    "timeout": _Seconds,
    "deadline": _Seconds,
    "max_tokens": _Count,
    "max_turns": _Count,
    "max_items": _Count,
    "concurrency": _Count,
    "budget_usd": Annotated[float, Meta(ge=0, le=sys.float_info.max, description="a number of dollars")],
    "exit_code": Annotated[int, Meta(ge=0, le=255, description="a whole number from 0 to 255")],
}
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXAMPLES: dict[type, str] = {Check: "`command: pytest -q`", Task: "`prompt: ...`"}
_QUOTE_YAML = " Text that holds `: ` or starts with `{` needs quotes."
# TOML reads `gpt-6.2-sol` as a key `2-sol` in a table `gpt-6`.
_QUOTE_TOML = " Put a name that has a dot in quotes."


class Form(Struct):
    """What a field takes. More than one is set for a union."""

    anything: bool = False
    optional: bool = False
    text: bool = False
    switch: bool = False
    number: Any = None
    choices: dict[str, str] = {}
    record: Any = None
    list_of: "Form | None" = None
    mapping_of: "Form | None" = None
    keys: "Form | None" = None
    # The `Annotated` type of a text or a list with constraints. Its `Meta` must have a description.
    constrained: Any = None

    def __str__(self) -> str:
        if self.constrained:
            return str(get_args(self.constrained)[1].description)
        names = {
            "text": self.text,
            "true or false": self.switch,
            self.number and _describe_number(*get_args(self.number)): self.number,
            f"one of {', '.join(self.choices.values())}": self.choices,
            "a list": self.list_of,
            "a mapping": self.mapping_of or self.record,
        }
        example = f" such as {_EXAMPLES[self.record]}" if self.record in _EXAMPLES else ""
        return " or ".join(name for name, taken in names.items() if taken) + example


def _describe_number(kind: type, meta: Meta) -> str:
    bounds = {"from": meta.ge, "above": meta.gt, "up to": meta.le}
    words = [f"{word} {bound}" for word, bound in bounds.items() if bound is not None]
    return meta.description or " ".join(["a whole number" if kind is int else "a number", *words])


def form_of(hint: Any) -> Form:
    form = Form()
    for member in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        if get_origin(member) is Annotated and get_args(member)[0] not in (int, float):
            form.constrained, member = member, get_args(member)[0]
        origin, arguments = get_origin(member), get_args(member)
        if member in (str, bool):
            form.text, form.switch = form.text or member is str, form.switch or member is bool
        elif member in (int, float) or origin is Annotated:
            form.number = Annotated[member, Meta()] if origin is None else member
        elif origin is Literal:
            form.choices = {choice.lower(): choice for choice in arguments}
        elif origin in (Sequence, Iterable, tuple):
            form.list_of = form_of(arguments[0])
        elif origin is Mapping:
            form.keys, form.mapping_of = form_of(arguments[0]), form_of(arguments[1])
        elif isinstance(member, type) and issubclass(member, Struct):
            form.record = member
        elif member is NoneType:
            form.optional = True
        else:
            form.anything = True
    return form


@cache
def forms(record: type[Struct], narrow: bool = True) -> dict[str, Form]:
    narrowed = _NARROWED if narrow else {}
    hints = ((field, narrowed.get(field.name, field.type)) for field in msgspec.structs.fields(record))
    return {field.name: form_of(hint | None if field.default is None else hint) for field, hint in hints}


@cache
def _defaults(record: type[Struct]) -> tuple[Any, ...]:
    return tuple(field.default for field in msgspec.structs.fields(record))


def fault(at: At, message: str) -> InputError:
    """An error that names its place, as in `tasks.fix.checks[0]: ...`."""
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).removeprefix(".")
    return InputError(f"{place}: {message}" if place else message, at=at)


def convert(value: Any, kind: type[_Record], at: At = (), toml: bool = False) -> _Record:
    """A mapping as users write it, as a `kind`. An `InputError` names the fault's place, which starts with `at`."""
    if isinstance(value, Mapping) and not kind.__struct_config__.forbid_unknown_fields:
        value = {name: inner for name, inner in value.items() if name in kind.__struct_fields__}
    return Reader({}, narrow=False, toml=toml).record(value, kind, at)


class Reader:
    """`hooks` read the fields of those names in place of this class. `hidden` fields of a struct may not be given.

    `narrow` applies a workflow's stricter field types.
    `toml` changes only the advice for a misplaced mapping, whose usual cause there is a dot in a name.
    """

    def __init__(
        self,
        hooks: Mapping[str, Hook],
        hidden: Mapping[type, Sequence[str]] = {},
        narrow: bool = True,
        toml: bool = False,
    ) -> None:
        self._hooks = hooks
        self._hidden = hidden
        self._narrow = narrow
        self._toml = toml

    def read(self, value: Any, form: Form, at: At) -> Any:
        converted = self._read(value, form, at)
        if form.constrained and converted is not None:
            try:
                msgspec.convert(converted, form.constrained)
            except msgspec.ValidationError:
                raise fault(at, f"expected {form}.") from None
        return converted

    def _read(self, value: Any, form: Form, at: At) -> Any:
        if form.anything or (value is None and form.optional):
            return resolved(value)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str):
            # `str(value)` would give an enum's name in place of its text.
            value = value if type(value) is Unquoted and not form.text else str.__str__(value)
            if form.text:
                return value
            # TOML has no null of its own.
            if form.optional and value.lower() == "null":
                return None
        if form.record:
            return self.record(value, form.record, at)
        if isinstance(value, Mapping) and form.keys and form.mapping_of:
            keys = (self._read(key if isinstance(key, str) else str(key), form.keys, at) for key in value)
            return dict(zip(keys, (self.read(value[key], form.mapping_of, (*at, key)) for key in value), strict=True))
        if form.list_of and not (isinstance(value, Mapping) and form.list_of.text):
            return tuple(self.read(inner, form.list_of, (*at, n)) for n, inner in enumerate(_listed(value, at)))
        return self._scalar(value, form, at)

    def fields(self, value: Any, record: type[Struct], at: At) -> dict[str, Any]:
        """The fields that a mapping gives or a struct has changed. An empty value gives nothing."""
        if isinstance(value, record):
            every = zip(record.__struct_fields__, msgspec.structs.astuple(value), _defaults(record), strict=True)
            value = {name: inner for name, inner, default in every if inner is not default}
        elif _is_null(value):
            value = {}
        elif not isinstance(value, Mapping):
            raise self._unexpected(value, Form(record=record), at)
        known, hidden = forms(record, self._narrow), self._hidden.get(record, ())
        given = {}
        for name, inner in value.items():
            if name not in known or name in hidden:
                valid = [key for key in known if key not in hidden]
                hint = did_you_mean(str(name), valid) or f" The keys are {', '.join(valid)}."
                if self._toml and at and isinstance(inner, Mapping):
                    hint += _QUOTE_TOML
                raise InputError(f"{fault(at, f'unknown key {name!r}.')}{hint}", at=(*at, name))
            if type(inner) is not Unquoted or not _is_null(inner):
                hook = self._hooks.get(name)
                given[name] = hook(inner, (*at, name)) if hook else self.read(inner, known[name], (*at, name))
        return given

    def record(self, value: Any, record: type[_Record], at: At) -> _Record:
        if record is Rung and isinstance(value, str):
            value = {"model": value}
        elif record is Check and callable(value):
            value = {"function": value}
        given = self.fields(value, record, at)
        for name in record.__struct_fields__[: -len(record.__struct_defaults__) or None]:
            if name not in given:
                raise fault(at, f"`{name}` is missing.")
        try:
            return record(**given)
        except ValueError as error:
            raise fault(at, f"{error}.") from None

    def _scalar(self, value: Any, form: Form, at: At) -> Any:
        word = str(value).strip().lower()
        if form.switch and word in _SWITCH:
            return _SWITCH[word]
        if word in form.choices:
            return form.choices[word]
        if form.number:
            with suppress(msgspec.ValidationError):
                return msgspec.convert(resolved(value), form.number, strict=False)
        raise self._unexpected(value, form, at)

    def _unexpected(self, value: Any, form: Form, at: At) -> InputError:
        if isinstance(value, Mapping):
            hint = _QUOTE_TOML if self._toml else _QUOTE_YAML if form.text else ""
            return fault(at, f"expected {form}, not a mapping.{hint}")
        hint = did_you_mean(value, form.choices.values()) if isinstance(value, str) else ""
        return fault(
            at, f"expected {form}, not {'a list' if isinstance(value, list) else _shortened(repr(value))}.{hint}"
        )


def check_markers(agent: Agent, at: At) -> None:
    for pattern in agent.markers:
        try:
            re.compile(pattern)
        except re.error as error:
            raise fault((*at, "markers", pattern), f"not a regular expression: {error}.") from None


def _shortened(text: str) -> str:
    # Imported only for an error, to keep `resolve` quick to start.
    from orchestrator.core.findings import one_line

    return one_line(text)


def _is_null(value: Any) -> bool:
    return value is None or (type(value) is Unquoted and resolved(value) is None)


def _listed(value: Any, at: At) -> Iterable[Any]:
    if isinstance(value, str) and ", " in value:
        raise fault(at, f"a list needs brackets: [{_shortened(value)}].")
    return value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
