"""Values as people write them, in YAML or in Python, turned into the types that the structs declare."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.findings import one_line
from orchestrator.core.tasks import Check, Rung, Task
from orchestrator.routing.keys import PHASES
from orchestrator.workflow.documents import Bare, resolved

At = tuple[str | int, ...]
Hook = Callable[[Any, At], Any]

# Infinity has no JSON form for the journal.
_Seconds = Annotated[float, Meta(gt=0, le=sys.float_info.max, description="a number of seconds above 0")]
_Count = Annotated[int, Meta(ge=1, description="a whole number above 0")]
# What these fields must be in the end, in whichever struct they stand.
_NARROWED: dict[str, Any] = {
    "checks": Sequence[Check],
    "ladder": Sequence[Rung],
    "phase": Literal[PHASES],
    "timeout": _Seconds,
    "deadline": _Seconds,
    "max_tokens": _Count,
    "max_turns": _Count,
    "concurrency": _Count,
    "budget_usd": Annotated[float, Meta(ge=0, le=sys.float_info.max, description="a number of dollars")],
    "exit_code": Annotated[int, Meta(ge=0, le=255, description="a whole number from 0 to 255")],
}
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXAMPLES: dict[type, str] = {Check: "`command: pytest -q`", Task: "`prompt: ...`"}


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

    def __str__(self) -> str:
        number = self.number and (getattr(get_args(self.number)[-1], "description", None) or "a number in range")
        names = {
            "text": self.text,
            "true or false": self.switch,
            number: number,
            f"one of {', '.join(self.choices.values())}": self.choices,
            "a list": self.list_of,
            "a mapping": self.mapping_of or self.record,
        }
        example = f" such as {_EXAMPLES[self.record]}" if self.record in _EXAMPLES else ""
        return " or ".join(name for name, taken in names.items() if taken) + example


def form_of(hint: Any) -> Form:
    form = Form()
    for member in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        origin, arguments = get_origin(member), get_args(member)
        if member in (str, bool):
            form.text, form.switch = form.text or member is str, form.switch or member is bool
        elif member in (int, float) or origin is Annotated:
            form.number = Annotated[member, Meta()] if origin is None else member
        elif origin is Literal:
            form.choices = {choice.lower(): choice for choice in arguments}
        elif origin in (Sequence, Iterable):
            form.list_of = form_of(arguments[0])
        elif origin is Mapping:
            form.mapping_of = form_of(arguments[1])
        elif isinstance(member, type) and issubclass(member, Struct):
            form.record = member
        elif member is NoneType:
            form.optional = True
        else:
            form.anything = True
    return form


@cache
def forms(record: type[Struct]) -> dict[str, Form]:
    hints = ((field, _NARROWED.get(field.name, field.type)) for field in msgspec.structs.fields(record))
    return {field.name: form_of(hint | None if field.default is None else hint) for field, hint in hints}


@cache
def _defaults(record: type[Struct]) -> tuple[Any, ...]:
    return tuple(field.default for field in msgspec.structs.fields(record))


def fault(at: At, message: str) -> InputError:
    """An error that names its place, as in `tasks.fix.checks[0]: ...`."""
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).removeprefix(".")
    return InputError(f"{place}: {message}" if place else message, at=at)


class Reader:
    """`hooks` read the fields of those names in place of this class. `hidden` fields of a struct may not be given."""

    def __init__(self, hooks: Mapping[str, Hook], hidden: Mapping[type, Sequence[str]] = {}) -> None:
        self._hooks = hooks
        self._hidden = hidden

    def read(self, value: Any, form: Form, at: At) -> Any:
        if form.anything or (value is None and form.optional):
            return resolved(value)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if form.text and isinstance(value, str):
            return str(value)
        if form.record:
            return self._record(value, form.record, at)
        if isinstance(value, Mapping) and form.mapping_of:
            return {str(key): self.read(inner, form.mapping_of, (*at, key)) for key, inner in value.items()}
        if form.list_of and not (isinstance(value, Mapping) and form.list_of.text):
            return tuple(self.read(inner, form.list_of, (*at, n)) for n, inner in enumerate(_listed(value, at)))
        return _scalar(value, form, at)

    def fields(self, value: Any, record: type[Struct], at: At) -> dict[str, Any]:
        """The fields that a mapping gives or a struct has changed. An empty value gives nothing."""
        if isinstance(value, record):
            every = zip(record.__struct_fields__, msgspec.structs.astuple(value), _defaults(record), strict=True)
            value = {name: inner for name, inner, default in every if inner is not default}
        elif _is_null(value):
            value = {}
        elif not isinstance(value, Mapping):
            raise _unexpected(value, Form(record=record), at)
        known, hidden = forms(record), self._hidden.get(record, ())
        given = {}
        for name, inner in value.items():
            if name not in known or name in hidden:
                valid = [key for key in known if key not in hidden]
                hint = did_you_mean(str(name), valid) or f" The keys are {', '.join(valid)}."
                raise InputError(f"{fault(at, f'unknown key {name!r}.')}{hint}", at=(*at, name))
            if type(inner) is not Bare or not _is_null(inner):
                hook = self._hooks.get(name)
                given[name] = hook(inner, (*at, name)) if hook else self.read(inner, known[name], (*at, name))
        return given

    def _record(self, value: Any, record: type[Struct], at: At) -> Struct:
        if record is Rung and isinstance(value, str):
            value = {"model": value}
        elif record is Check and callable(value):
            value = {"function": value}
        given = self.fields(value, record, at)
        for name in record.__struct_fields__[: -len(record.__struct_defaults__) or None]:
            if name not in given:
                raise fault(at, f"`{name}` is missing.")
        return record(**given)


def _is_null(value: Any) -> bool:
    return value is None or (type(value) is Bare and resolved(value) is None)


def _listed(value: Any, at: At) -> Iterable[Any]:
    if isinstance(value, str) and ", " in value:
        raise fault(at, f"a list needs brackets: [{one_line(value)}].")
    return value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _scalar(value: Any, form: Form, at: At) -> Any:
    word = str(value).strip().lower()
    if form.switch and word in _SWITCH:
        return _SWITCH[word]
    if word in form.choices:
        return form.choices[word]
    if form.number:
        try:
            return msgspec.convert(resolved(value), form.number, strict=False)
        except msgspec.ValidationError:
            pass
    raise _unexpected(value, form, at)


def _unexpected(value: Any, form: Form, at: At) -> InputError:
    found = "a mapping" if isinstance(value, Mapping) else "a list" if isinstance(value, list) else repr(value)
    hint = did_you_mean(value, form.choices.values()) if isinstance(value, str) else ""
    if form.text and isinstance(value, Mapping):
        hint = " Text that holds `: ` or starts with `{` needs quotes."
    return fault(at, f"expected {form}, not {one_line(found)}.{hint}")
