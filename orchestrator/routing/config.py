"""The routing part of a GSD config, read from JSON values.

A switch that cannot be read is an error, because guessing could spend money. Any other fault is ignored, as GSD
ignores it, but with a warning.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Effort
from orchestrator.routing.catalog import Entry
from orchestrator.routing.efforts import EFFORTS
from orchestrator.routing.keys import KEYS, KILL_SWITCH, PHASES, ROUTING_KEYS, merged, nested
from orchestrator.routing.tiers import TIERS

PROFILES = ("quality", "balanced", "budget", "adaptive", "inherit")
DEFAULT_PROFILE = "balanced"
DEFAULT_CAP = 1
# GSD's own efforts for its agents, which it puts before `effort.default`.
GSD_EFFORTS: Mapping[str | None, Effort] = {"light": "low", "standard": "high", "heavy": "xhigh"}
# The cap of `--escalate` and `init`: enough to climb from the bottom tier to the top.
FULL_CAP = len(TIERS) - 1
DEFAULTS = {
    "model_profile": DEFAULT_PROFILE,
    "resolve_model_ids": False,
    "dynamic_routing.enabled": False,
    KILL_SWITCH: True,
    "dynamic_routing.max_escalations": DEFAULT_CAP,
}

_Value = TypeVar("_Value")
_Word = TypeVar("_Word", bound=str)


class RoutingConfig(Struct, frozen=True, kw_only=True):
    """`enabled` and `max_escalations` are None when not written, since a task's ladder then decides."""

    data: Mapping[str, Any]
    model_profile: str
    runtime: str | None
    resolve_model_ids: bool | Literal["omit"]
    models: Mapping[str, str]
    model_overrides: Mapping[str, str]
    model_profile_overrides: Mapping[str, Mapping[str, Entry]]
    enabled: bool | None
    escalate_on_failure: bool
    max_escalations: int | None
    tier_models: Mapping[str, str]
    # While the first tiers hold these models, a task that starts on the light tier stops after the last of them.
    light_ladder: tuple[str, ...] = ()
    provider_escalation: Sequence[str]
    default_effort: Effort | None
    agent_efforts: Mapping[str, Effort]
    tier_efforts: Mapping[str, Effort]
    # The agents and the tiers whose effort is `inherit`, for which none is sent.
    inheriting_agents: tuple[str, ...] = ()
    inheriting_tiers: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    # The reason, if we turned the kill-switch on ourselves.
    held: str | None = None

    def killed(self, held: str | None = None) -> "RoutingConfig":
        """This config with the kill-switch on, in `data` too."""
        return replace(self, data=merged(self.data, nested(KILL_SWITCH, False)), escalate_on_failure=False, held=held)


def parse_config(data: Mapping[str, Any]) -> RoutingConfig:
    """Raises `InputError`, with the key's path as `at`, for a switch that is neither on nor off."""
    warnings = list(_misplaced_keys(data))
    top = _Section(data, (), warnings)
    dynamic = top.section("dynamic_routing", _names_under("dynamic_routing."))
    effort = top.section("effort", _names_under("effort."))
    by_agent, by_tier = effort.section("agent_overrides"), effort.section("routing_tier_defaults", TIERS)
    return RoutingConfig(
        data=data,
        model_profile=top.word("model_profile", PROFILES) or DEFAULT_PROFILE,
        runtime=(top.text("runtime") or "").lower() or None,
        resolve_model_ids="omit" if top.spells("resolve_model_ids", "omit") else bool(top.switch("resolve_model_ids")),
        models=top.section("models", PHASES).each(_Section.text),
        model_overrides=top.section("model_overrides").each(_Section.text),
        model_profile_overrides=top.section("model_profile_overrides").each(_Section.entries),
        enabled=dynamic.switch("enabled"),
        escalate_on_failure=dynamic.switch("escalate_on_failure") is not False,
        max_escalations=dynamic.cap("max_escalations"),
        tier_models=dynamic.section("tier_models", TIERS).each(_Section.text),
        light_ladder=dynamic.texts("light_ladder"),
        provider_escalation=dynamic.texts("provider_escalation"),
        default_effort=effort.effort("default"),
        agent_efforts=by_agent.each(_Section.effort),
        tier_efforts=by_tier.each(_Section.effort),
        inheriting_agents=by_agent.spelling("inherit"),
        inheriting_tiers=by_tier.spelling("inherit"),
        warnings=tuple(warnings),
    )


@cache
def _names_under(prefix: str, every_key: bool = False) -> tuple[str, ...]:
    keys = KEYS if every_key else ROUTING_KEYS
    return tuple(dict.fromkeys(key.removeprefix(prefix).partition(".")[0] for key in keys if key.startswith(prefix)))


def _misplaced_keys(data: Mapping[str, Any]) -> Iterable[str]:
    """Warnings for top-level keys that were meant for routing: misspelt, or written outside their section."""
    known = _names_under("", every_key=True)
    for name in (str(name) for name in data if name not in known):
        # Imported only for an unknown key, to keep `resolve` quick to start.
        from difflib import get_close_matches

        if name in _names_under("dynamic_routing."):
            yield f"{name} is ignored at the top level. Move it into dynamic_routing."
        elif "." in name and (section := name.partition(".")[0]) in _names_under(""):
            yield f"'{name}' is ignored as one key. Nest it under {section}."
        elif near := get_close_matches(name.lower(), _names_under(""), n=1, cutoff=0.82):
            yield f"{name} is not a routing key, and is ignored. Did you mean '{near[0]}'?"


class _Section:
    """One JSON object of the config. Each reader gives None for a key that is absent, null, empty or faulty."""

    def __init__(self, data: Mapping[str, Any], path: tuple[str, ...], warnings: list[str]) -> None:
        self._data, self._path, self._warnings = data, path, warnings

    def section(self, name: str, known: Sequence[str] | None = None) -> "_Section":
        value = self._data.get(name)
        if not isinstance(value, Mapping):
            self._ignore(name, "an object")
            value = {}
        kept = {str(key): item for key, item in value.items() if known is None or key in known}
        for key in (str(key) for key in value if str(key) not in kept):
            hint = did_you_mean(key, known or ()) or f" The keys here are {', '.join(known or ())}."
            self._warnings.append(f"{self._key(name)}.{key} is not a routing key, and is ignored.{hint}")
        return _Section(kept, (*self._path, name), self._warnings)

    def each(self, read: Callable[["_Section", str], _Value | None]) -> dict[str, _Value]:
        return {name: value for name in self._data if (value := read(self, name)) is not None}

    def text(self, name: str) -> str | None:
        if isinstance(value := self._data.get(name), str):
            return value.strip() or None
        self._ignore(name, "a name in quotes")
        return None

    def texts(self, name: str) -> tuple[str, ...]:
        value = self._data.get(name)
        if not isinstance(value, list | tuple):
            self._ignore(name, "a list of models")
            return ()
        items = _Section({str(index): item for index, item in enumerate(value)}, (*self._path, name), self._warnings)
        return tuple(dict.fromkeys(items.each(_Section.text).values()))

    def spells(self, name: str, word: str) -> bool:
        return str(self._data.get(name)).strip().lower() == word

    def word(self, name: str, words: Sequence[_Word]) -> _Word | None:
        found = next((word for word in words if self.spells(name, word)), None)
        if found is None and self._data.get(name) not in (None, ""):
            self._ignore(name, f"one of {', '.join(words)}", did_you_mean(str(self._data[name]), words))
        return found

    def effort(self, name: str) -> Effort | None:
        return None if self.spells(name, "inherit") else self.word(name, EFFORTS)

    def spelling(self, word: str) -> tuple[str, ...]:
        return tuple(name for name in self._data if self.spells(name, word))

    def switch(self, name: str) -> bool | None:
        if self._data.get(name) is None:
            return None
        if self.spells(name, "true") or self.spells(name, "false"):
            return self.spells(name, "true")
        expected = 'true, false or "omit"' if name == "resolve_model_ids" else "true or false"
        raise InputError(f"{self._fault(name, expected)}.", at=(*self._path, name))

    def cap(self, name: str) -> int | None:
        if (value := self._data.get(name)) is None:
            return None
        whole, _, fraction = str(value).strip().partition(".")
        if whole.isdecimal() and len(whole) < 100 and not fraction.strip("0"):
            return int(whole)
        self._warnings.append(f"{self._fault(name, 'a whole number, 0 or more')}, so {DEFAULT_CAP} is used.")
        return DEFAULT_CAP

    def entries(self, runtime: str) -> dict[str, Entry]:
        return self.section(runtime).each(_Section._entry)

    def _entry(self, alias: str) -> Entry:
        if not isinstance(self._data[alias], Mapping):
            return Entry(self.text(alias))
        fields = self.section(alias, Entry.__struct_fields__)
        return Entry(fields.text("model"), fields.effort("reasoning_effort"))

    def _ignore(self, name: str, expected: str, hint: str = "") -> None:
        if self._data.get(name) is not None:
            self._warnings.append(f"{self._fault(name, expected)}, so it is ignored.{hint}")

    def _fault(self, name: str, expected: str) -> str:
        return f"{self._key(name)} must be {expected}, not {json.dumps(self._data[name], default=str)[:80]}"

    def _key(self, name: str) -> str:
        return ".".join((*self._path, name))
