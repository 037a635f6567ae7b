"""`output` types, through `ask` and on a `Task`."""

import csv
import datetime
import decimal
import enum
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest

from orchestrator import InputError, Orchestrator, Reply, Task, Usage
from tests.support.mock_api import MockApi, in_turn
from tests.support.programs import environment

LADDER = ["small", "large"]
Queue = Literal["billing", "Tech support"]


class Model(pydantic.BaseModel):
    queue: Queue
    priority: int = pydantic.Field(ge=1)


@dataclass
class Plain:
    queue: Queue
    priority: Annotated[int, msgspec.Meta(ge=1)]


@dataclass
class Constrained:
    queue: Queue
    priority: Annotated[int, pydantic.Field(ge=1)]


class Packed(msgspec.Struct):
    queue: Queue
    priority: Annotated[int, msgspec.Meta(ge=1)]


class Keyed(TypedDict):
    queue: Queue
    priority: Annotated[int, msgspec.Meta(ge=1)]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Node(pydantic.BaseModel):
    children: list["Node"]


@dataclass
class Branch:
    children: list["Branch"]


RECORDS = [Model, Plain, Constrained, Packed, Keyed]
GOOD = '{"queue": "billing", "priority": 2}'


def replying(*replies, calls=None, **options):
    answer = in_turn(*replies)

    async def backend(call):
        if calls is not None:
            calls.append(call)
        return answer(call)

    return Orchestrator(backend, {}, logger=False, **options)


@pytest.mark.parametrize("kind", RECORDS)
async def test_a_reply_that_does_not_fit_climbs_with_the_validators_message(kind):
    calls = []
    orchestrator = replying(GOOD.replace("2", "0"), f"Here it is:\n```json\n{GOOD}\n```", calls=calls)
    result = await orchestrator.ask("Sort {{ this }}", ladder=LADDER, output=kind)
    assert (result.value, result.output, result.verified) == (kind(queue="billing", priority=2), GOOD, True)
    assert [attempt.outcome for attempt in result.attempts] == ["soft", "success"]
    assert calls[0].prompt == "Sort {{ this }}"
    assert json.loads(calls[0].message.partition("JSON Schema: ")[2]) == calls[0].schema
    assert calls[0].schema["properties"].keys() == {"queue", "priority"}
    assert "priority" in calls[1].feedback and "1" in calls[1].feedback


@pytest.mark.parametrize("kind", RECORDS)
@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: Reply(value, cost_usd=0.25)])
async def test_a_back_end_may_return_the_value(kind, wrap):
    values = [kind(queue="billing", priority=2)]
    assert (await replying(wrap(values[0])).ask("x", output=kind)).value == values[0]
    assert (await replying(wrap(values)).ask("x", output=list[kind])).value == values


@pytest.mark.parametrize(
    ("kind", "reply", "value", "output"),
    [
        *((Queue, reply, "billing", "billing") for reply in ("billing", '"billing"', " BILLING.\n", "**Billing**")),
        *(
            (Queue, reply, "billing", "billing")
            for reply in ("'billing'", '```json\n"billing"\n```', "```\nbilling\n```")
        ),
        (Queue, "tech support", "Tech support", "Tech support"),
        (Queue | None, "null", None, "null"),
        (Literal["a", "A"], "A", "A", "A"),
        (Literal["1", "true", "etc."], "1", "1", "1"),
        (Literal["1", "true", "etc."], "True", "true", "true"),
        (Literal["1", "true", "etc."], "Etc.", "etc.", "etc."),
        (Literal["PASS", "FLAG"], "FLAG", "FLAG", "FLAG"),
        (Literal["café"], "CAFÉ", "café", "café"),
        (Literal["only"], "Only", "only", "only"),
        (Literal[1, 2], "2.", 2, "2"),
        (Colour, "Red", Colour.RED, "red"),
        (Colour, Colour.BLUE, Colour.BLUE, "blue"),
        (bool, "No.", False, "false"),
        (bool, False, False, "false"),
        (int, "**42**", 42, "42"),
        (int, 0, 0, "0"),
        (float, "0.5", 0.5, "0.5"),
        (
            decimal.Decimal,
            "0.10000000000000000001",
            decimal.Decimal("0.10000000000000000001"),
            '"0.10000000000000000001"',
        ),
        (str, "any text", "any text", "any text"),
        (datetime.date, "2027-01-04", datetime.date(2027, 1, 4), '"2027-01-04"'),
        (list[Queue], 'They are: ["billing"]', ["billing"], '["billing"]'),
        (list[int], [], [], "[]"),
        (dict[str, str], '{"verdict": "FLAG"}', {"verdict": "FLAG"}, '{"verdict": "FLAG"}'),
        (Model | None, Reply(None), None, "null"),
        (Node, '{"children": []}', Node(children=[]), '{"children": []}'),
        (Branch, '{"children": []}', Branch([]), '{"children": []}'),
    ],
)
async def test_a_reply_is_read_as_its_type(kind, reply, value, output):
    result = await replying(reply).ask("x", output=kind)
    assert (result.status, result.value, type(result.value), result.output) == ("succeeded", value, type(value), output)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (Queue, "not billing"),
        (Queue, "billing or Tech support"),
        (Literal["ab", "AB"], "Ab"),
        (int, "about 3"),
        (int, "true"),
        (float, "NaN"),
        (Model, GOOD[:-1]),
        (Model, f"{GOOD}\n{GOOD.replace('2', '3')}"),
        (Plain, "I cannot say."),
        (list[Plain], GOOD),
        (Branch, '{"children": [' * 5000),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_anything_else_is_a_soft_failure(kind, reply):
    result = await replying(reply).ask("x", output=kind, ladder=LADDER)
    assert (result.status, result.value, len(result.attempts)) == ("exhausted", None, 2)


async def test_a_value_with_aliases_comes_back_as_it_was_returned():
    class Aliased(pydantic.BaseModel):
        order_id: int = pydantic.Field(validation_alias="orderId", serialization_alias="id")

    value = Aliased(orderId=7)
    assert (await replying(value).ask("x", output=Aliased)).value == value


async def test_a_bug_in_a_validator_is_a_hard_failure():
    class Buggy(pydantic.BaseModel):
        @pydantic.model_validator(mode="after")
        def look(self):
            raise KeyError("oops")

    result = await replying("{}").ask("x", output=Buggy, ladder=LADDER)
    assert (result.status, len(result.attempts), result.reason) == ("failed", 1, "KeyError: 'oops'")


@pytest.mark.parametrize(
    "kind", [{"type": "object"}, [Model], "Model", GOOD.upper, Model(queue="billing", priority=1), Orchestrator]
)
async def test_what_is_no_type_is_refused_before_any_call(kind):
    calls = []
    with pytest.raises(InputError, match=r"tasks.ask.output: cannot read replies as .* Give a pydantic model"):
        await replying("x", calls=calls).ask("x", output=kind)
    assert not calls


async def test_checks_get_the_value_and_the_item():
    async def urgent(ticket, item):
        return ticket.priority == item or f"its priority is {item}"

    checks = [lambda ticket: ticket, lambda ticket, least=1: ticket.priority >= least, urgent]
    task = Task("sort", prompt="{{ item }}", for_each=[2, 3], ladder=LADDER, output=Plain, checks=checks)
    run = await replying(GOOD).run(task)
    assert [(one.item, one.value, one.reason) for one in run.batch("sort")] == [
        (2, Plain("billing", 2), None),
        (3, None, "its priority is 3"),
    ]
    with pytest.raises(KeyError, match="Did you mean 'sort'"):
        run.batch("sorts")
    assert (await replying(GOOD).ask("x", output=Plain, checks=checks, item=2)).verified
    with pytest.raises(InputError, match="no item to give it"):
        await replying(GOOD).ask("x", output=Plain, checks=checks)


async def test_items_that_were_not_reached_keep_their_item():
    task = Task("each", prompt="{{ item }}", for_each=list("abcdef"))
    run = await replying(Reply("ok", cost_usd=1), budget_usd=2).run(task)
    assert ([one.item for one in run.batch("each")], run.batch("each")[-1].status) == (list("abcdef"), "pending")


async def test_compare_gets_values():
    compared = []
    orchestrator = replying(GOOD, GOOD.replace("2", "3"))
    keys = {"output": Plain, "checks": [{"agree": 2}], "compare": lambda *values: not compared.append(values)}
    assert (await orchestrator.ask("x", **keys)).status == "succeeded"
    assert compared == [(Plain("billing", 2), Plain("billing", 3))]


async def test_a_changed_type_or_validator_redoes_the_work():
    def ticket(least, **more):
        def look(self):
            assert self.priority >= least
            return self

        return type("Ticket", (Model,), {"look": pydantic.model_validator(mode="after")(look), **more})

    calls = []
    orchestrator = replying(GOOD, GOOD.replace("2", "3"), calls=calls, journal="journal.db")
    await orchestrator.run(Task("t", output=ticket(1)))
    same = await orchestrator.resume(Task("t", output=ticket(1)))
    assert (same.tasks["t"].value.priority, len(calls)) == (2, 1)
    stricter = await orchestrator.resume(Task("t", output=ticket(3)))
    assert (stricter.tasks["t"].value.priority, len(calls)) == (3, 2)
    await orchestrator.resume(Task("t", output=ticket(3, note="", __annotations__={"note": str})))
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (Reply(object(), cost_usd=0.5), 0.5),
        (Reply(None, cost_usd=0.5), 0.5),
        (Reply("fine", cost_usd=0.5, usage="many"), 0.5),
        (Reply("fine", cost_usd=-1, usage=Usage(10**6, 0)), 2),
        (Reply("fine", usage=Usage(10**6, 0), served_model=3), 2),
    ],
)
async def test_a_malformed_reply_keeps_its_cost(reply, cost):
    result = await replying(reply, prices={"m": {"input": 2, "output": 2}}).ask("x", model="m")
    assert (result.status, result.cost_usd) == ("failed", cost)
    assert "malformed" in result.reason


async def test_a_record_needs_no_output_type_but_a_clients_response_is_no_answer():
    from openai.types import Completion

    assert json.loads((await replying(Model.model_validate_json(GOOD)).ask("x")).value) == json.loads(GOOD)
    assert "give the answer that is in it" in (await replying(Completion.model_construct()).ask("x")).reason


async def test_results_are_json_and_short_to_read():
    task = Task("sort", prompt="long " * 999, for_each=[Colour.RED, range(3)], output=Model)
    run = await replying(Reply(GOOD, cost_usd=0.5)).run(task)
    written = json.loads(run.to_json())
    assert (written["cost_usd"], [one["item"] for one in written["tasks"].values()]) == (1, ["red", "range(0, 3)"])
    first = run.batch("sort")[0]
    assert json.loads(first.to_json())["value"] == json.loads(GOOD)
    assert pickle.loads(pickle.dumps(first)).item is Colour.RED
    assert "priority=2" in repr(first)
    assert max(map(len, map(repr, (run, first, first.attempts[0], first.attempts[0].checks[0])))) < 200


@pytest.mark.parametrize("kind", ["anthropic", "openai", "command"])
async def test_built_in_back_ends_tell_the_model_the_shape(kind):
    if kind == "command":
        backend = {"type": kind, "argv": ["sh", "-c", f"grep -q priority && echo '{GOOD}'"]}
        assert (await Orchestrator(backend, {}).ask("x", output=Plain)).value == Plain("billing", 2)
        return
    with MockApi(lambda request: GOOD) as api:
        result = await Orchestrator({"type": kind, "base_url": f"{api.url}/v1"}, {}).ask("x", output=Plain, model="m")
    assert result.value == Plain("billing", 2)
    assert "priority" in json.dumps(api.requests[0].body)


def test_pydantic_is_imported_only_for_its_own_types():
    code = (
        "import dataclasses, sys, orchestrator\n"
        "Point = dataclasses.make_dataclass('Point', [('x', int)])\n"
        "assert orchestrator.Orchestrator(lambda call: Point(1)).ask_sync('x', output=Point).value == Point(1)\n"
        "assert not {'pydantic', 'jsonschema'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], env=environment(), check=True)


async def test_a_mistyped_key_is_named():
    with pytest.raises(TypeError, match=r"no key 'ladders'\. Did you mean 'ladder'"):
        await replying("x").ask("x", ladders=LADDER)


class Loose(pydantic.BaseModel):
    title: str = ""
    total: int | None = pydantic.Field(None, alias="Total")


@dataclass
class LoosePlain:
    title: str = ""
    total: int | None = None


@pytest.mark.parametrize("kind", [Loose, LoosePlain, Loose | None])
@pytest.mark.parametrize(
    "lazy",
    ['{"error": "I cannot read it"}', '{"invoice": {"total": 3}}', json.dumps(Loose.model_json_schema())],
)
async def test_a_record_of_defaults_is_not_made_from_an_object_that_is_something_else(kind, lazy):
    result = await replying(lazy, '{"total": 3, "note": "spare"}').ask("Read", ladder=LADDER, output=kind)
    assert (result.value.total, len(result.attempts)) == (3, 2)


async def test_such_a_record_may_be_empty_and_is_looked_at_in_a_list_too():
    result = await replying('[{"sum": 3}]', "[{}]").ask("Read", ladder=LADDER, output=list[LoosePlain])
    assert (result.value, result.attempts[0].reason) == (
        [LoosePlain()],
        "the reply has none of the fields title, total",
    )


async def test_a_returned_value_is_kept_whatever_its_serializers_do():
    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr
        hint: str = pydantic.Field(exclude=True)
        since: datetime.date

        @pydantic.field_serializer("since")
        def short(self, since):
            return since.strftime("%d/%m")

    login = Login(password="swordfish", hint="a fish", since=datetime.date(2020, 1, 2))
    assert (await replying(login).ask("Read", output=Login)).value == login
    assert (await replying([login]).ask("Read", output=list[Login])).value == [login]


async def test_a_returned_value_is_never_converted_twice():
    @dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    result = await replying(Reply(Price(3), cost_usd=0.5)).ask("Read", ladder=LADDER, output=Price)
    assert (result.status, result.value, result.cost_usd) == ("failed", None, 0.5)
    assert "return the JSON that it was made from" in result.reason


async def test_a_function_may_return_none_for_an_optional_type():
    result = await replying(None).ask("Find", output=Plain | None)
    assert (result.status, result.output) == ("succeeded", "null")


@pytest.mark.parametrize(("key", "ours"), [("response_model", "`output`"), ("temperature", "`params`")])
async def test_another_librarys_keyword_is_answered_with_ours(key, ours):
    with pytest.raises(TypeError, match=ours):
        await replying("x").ask("Sort", **{key: 0})


@pytest.mark.parametrize("kind", [Model, Plain, Packed])
async def test_an_item_that_is_a_record_has_its_fields_as_json(kind, tmp_path):
    calls, out = [], tmp_path / "out.jsonl"
    results = replying("done", calls=calls).map("{{ item | tojson }}", [kind(queue="billing", priority=2)], out=out)
    assert [result.status async for result in results] == ["succeeded"]
    assert (calls[0].prompt, json.loads(out.read_text())["item"]) == (GOOD, json.loads(GOOD))


async def test_a_map_whose_items_would_never_reach_a_models_api_is_refused():
    with MockApi() as api:
        async with Orchestrator({"type": "openai", "base_url": f"{api.url}/v1"}, {}) as orchestrator:
            with pytest.raises(InputError, match="would never see the items"):
                await anext(orchestrator.map("Classify this ticket.", ["No refund", "No sound"], model="small"))
            assert not api.requests
            repeats = orchestrator.map("Invent a ticket.", range(2), model="small")
            assert [result.status async for result in repeats] == ["succeeded"] * 2


class Person(pydantic.BaseModel):
    first_name: Annotated[str, pydantic.AfterValidator(str.title)] = pydantic.Field(alias="firstName")
    visits: int = 1


@pytest.mark.parametrize("reply", [Person(firstName="ann"), '{"firstName": "ann"}', '{"first_name": "ann"}'])
async def test_the_columns_of_a_csv_hold_the_fields_of_the_value(reply, tmp_path):
    async for _ in replying(reply).map("{{ item }}", [1], output=Person, out=tmp_path / "out.csv"):
        pass
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["firstName"], row["visits"]) == ("Ann", "1")


async def test_a_returned_value_has_the_keys_of_its_schema():
    result = await replying([Person(firstName="Ann")]).ask("Who?", output=list[Person])
    assert json.loads(result.output) == [{"firstName": "Ann", "visits": 1}]
