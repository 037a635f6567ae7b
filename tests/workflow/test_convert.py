import enum
import random

import msgspec
import pytest

from orchestrator import InputError
from orchestrator.auto.families import Family
from orchestrator.auto.settings import AutoSettings
from orchestrator.core.tasks import Agent
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.settings import Price, Settings
from orchestrator.routing.catalog import Model
from orchestrator.workflow.convert import convert


class Word(str, enum.Enum):  # noqa: UP042
    LIGHT = "light"


SLOTS = {"bounded": "a", "analytical": "b", "frontier": "c"}
VALID = {
    Agent: {"name": "a"},
    AutoSettings: {},
    BackendSpec: {"type": "openai"},
    Family: {"id": "f", "label": "F", "model_prefixes": ["f-"], "child_models": SLOTS},
    Model: {},
    Price: {"input": 1, "output": 2},
    Settings: {},
}
SCALARS = [None, True, 0, 1, -1, 2.0, 2.5, 121, float("inf"), "", " ", "3", "1e2", "null", "a, b", "a/b", Word.LIGHT]
SCALARS += ["light", "low", "max", "auto", "json", "off", "PASS", "Planning", "bounded"]


def anything(rng, depth=0):
    kind = rng.randrange(6) if depth < 2 else 0
    if kind < 3:
        return rng.choice(SCALARS)
    if kind == 3:
        return [anything(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 4:
        return {"x": rng.choice(list(VALID.values()))}
    return {rng.choice(["x", "bounded", "G-1.5"]): anything(rng, depth + 1) for _ in range(rng.randrange(3))}


def plain(record):
    return msgspec.json.encode(msgspec.structs.astuple(record))


@pytest.mark.parametrize("kind", VALID)
def test_what_msgspec_accepts_gives_the_same_value_and_any_other_result_has_the_declared_types(kind):
    rng, accepted = random.Random(0), 0
    switches = {field.name for field in msgspec.structs.fields(kind) if field.type is bool}
    for _ in range(1500):
        key, given = rng.choice([*kind.__struct_fields__, "other"]), anything(rng)
        if key in switches and type(given) is int:
            # msgspec would take 0 and 1, where we ask for a word.
            continue
        value = VALID[kind] | {key: given}
        try:
            expected = msgspec.convert(value, kind, strict=False)
            accepted += 1
        except msgspec.ValidationError:
            try:
                expected = msgspec.convert(msgspec.to_builtins(convert(value, kind)), kind)
            except InputError:
                continue
        assert plain(convert(value, kind)) == plain(expected), value
    assert accepted > 50


@pytest.mark.parametrize(
    ("value", "kind", "said"),
    [
        ({"type": "x", "baseurl": "u"}, BackendSpec, "at.x: unknown key 'baseurl'. Did you mean 'base_url'?"),
        ({"type": "x", "temperature": -1}, BackendSpec, "at.x.temperature: expected a number from 0, not -1."),
        ({}, BackendSpec, "at.x: `type` is missing."),
        ({"input": 1}, Price, "at.x: give either `input` and `output`, or `per_call` alone."),
        (3, Price, "at.x: expected a mapping, not 3."),
        ({"timeout": 500}, AutoSettings, "at.x.timeout: expected a number above 0 up to 120, not 500."),
        (
            {"slot_starts": {"f": {"bouned": "frontier"}}},
            AutoSettings,
            "at.x.slot_starts.f: expected one of bounded, analytical, frontier, not 'bouned'. Did you mean 'bounded'?",
        ),
    ],
)
def test_an_error_names_the_place_the_fault_and_the_nearest_name(value, kind, said):
    with pytest.raises(InputError) as refusal:
        convert(value, kind, ("at", "x"))
    assert str(refusal.value) == said
