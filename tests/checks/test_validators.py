"""Function checks as people write them."""

import ast
import asyncio
import enum
import functools
import json
import logging
import re
import subprocess
import threading
from decimal import Decimal
from types import SimpleNamespace

import jsonschema
import msgspec
import numpy as np
import pydantic
import pytest
import yaml

from orchestrator import Reply, Task
from orchestrator.checks import CheckInput, run_check, verify_check
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.tasks import Check


async def judged(function, reply=""):
    return await run_check(Check(function=function), CheckInput(reply, ".", {}, str))


async def verdicts(function, *replies):
    return [(await judged(function, reply)).verdict for reply in replies]


class Person(pydantic.BaseModel):
    age: int


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        str(result)
        return result

    return wrapper


def awaited(function):
    async def wrapper(reply):
        return await function(reply)

    return wrapper


def silenced(function):
    @functools.wraps(function)
    def wrapper(reply):
        try:
            return function(reply)
        except (AssertionError, ValueError):
            return None

    return wrapper


def parses(reply):
    value = json.loads(reply)
    assert value != 13
    return value


@pytest.mark.parametrize(
    "parser",
    [
        json.loads,
        msgspec.json.decode,
        msgspec.json.Decoder().decode,
        yaml.safe_load,
        pydantic.TypeAdapter(object).validate_json,
        functools.partial(json.loads, strict=False),
        lambda reply: json.loads(reply),
        lambda reply: pydantic.TypeAdapter(object).validate_json(reply),
        lambda reply: json.loads(reply.strip().removeprefix("```")),
        lambda reply: pydantic.TypeAdapter(object).validate_python(json.loads(reply)),
        parses,
        decorated(json.loads),
    ],
)
async def test_a_parser_passes_whatever_it_parses(parser):
    assert await verdicts(parser, "[1, 2]", "{}", "0", "false", "null", '"text"', "{") == [*["PASS"] * 6, "FLAG"]


@pytest.mark.parametrize("parser", [int, float, Decimal, lambda reply: int(reply)])
async def test_a_number_type_is_a_parser(parser):
    assert await verdicts(parser, "0", "7", "x") == ["PASS", "PASS", "FLAG"]


@pytest.mark.parametrize(
    ("validator", "message"),
    [
        (Person.model_validate_json, "valid integer"),
        (functools.partial(msgspec.json.decode, type=dict[str, int]), "Expected `int`"),
        (lambda r: jsonschema.validate(json.loads(r), {"properties": {"age": {"type": "integer"}}}), "not of type"),
    ],
)
async def test_a_validation_error_is_the_feedback(validator, message):
    assert await verdicts(validator, '{"age": 4}', '{"age": "x"}') == ["PASS", "FLAG"]
    assert message in (await judged(validator, '{"age": "x"}')).details


def asserts(reply, wanted="good"):
    assert reply == wanted


def raises(reply):
    with threading.Lock():
        if reply == "good":
            return
    raise ValueError(reply)


async def asserts_later(reply):
    async with asyncio.Lock():
        assert reply == "good"


def sometimes_true(reply):  # noqa: RET503
    if reply == "good":
        return True
    str(reply)


async def searches_later(reply):
    return re.search("good", reply)


class Asserter:
    def __call__(self, reply):
        return self.method(reply)

    def method(self, reply):
        assert reply == "good"


@pytest.mark.parametrize(
    "function",
    [
        asserts,
        raises,
        asserts_later,
        Asserter(),
        Asserter().method,
        functools.partial(asserts, wanted="good"),
        functools.cache(asserts),
        decorated(asserts),
        awaited(asserts_later),
        lambda reply: asserts(reply.strip(), "good"),
        lambda reply: asserts_later(reply),
        sometimes_true,
        decorated(sometimes_true),
        searches_later,
        awaited(searches_later),
        re.compile("good").match,
        functools.partial(re.search, "good"),
        lambda reply: re.search("good", reply),
        lambda reply: re.search("good", reply) if reply else None,
        lambda reply: reply == "good" or None,
        lambda reply: json.loads(str(reply == "good").lower()),
        lambda reply: np.bool_(reply == "good"),
        lambda reply: reply == "good" or ValueError("bad"),
        lambda reply: Reply(verdict="PASS" if reply == "good" else "FLAG"),
        lambda reply: Reply("VERDICT: PASS" if reply == "good" else "VERDICT: INCONCLUSIVE"),
    ],
)
async def test_a_validator_tells_good_from_bad(function):
    assert await verdicts(function, "good", "bad") == ["PASS", "FLAG"]


@pytest.mark.parametrize(
    "function", [silenced(asserts), silenced(json.loads), lambda reply: None, lambda reply: json.loads("[0]")[0] == 1]
)
async def test_a_wrapper_with_a_result_of_its_own_is_believed(function):
    assert await verdicts(function, "bad") == ["FLAG"]


@pytest.mark.parametrize(
    "function",
    [len, lambda r: 0.2, lambda r: 0, lambda r: np.float32(0.9), lambda r: float(len(r)), lambda r: int(r == "x")],
)
async def test_a_bare_score_is_refused(function):
    with pytest.raises(CallError, match="ambiguous"):
        await judged(function, "x")


@pytest.mark.parametrize(
    "result",
    [
        {"age is missing"},
        iter([]),
        Reply("fine"),
        ValueError,
        {"score": 0.1},
        SimpleNamespace(score=0.1),
        enum.Enum("Grade", "FAIL").FAIL,
        "".isdigit,
        b"wrong",
    ],
)
async def test_a_result_that_is_only_true_by_accident_is_refused(result):
    with pytest.raises(CallError, match="return a bool"):
        await judged(lambda reply: result)


def written(body):
    """A check with this body and no source file, as one from a notebook has."""
    names = {**globals(), "ast": ast, "subprocess": subprocess, "log": logging.getLogger("check")}
    names |= {
        "fits": lambda r: "age" in r,
        "unfenced": lambda r: r.strip("`"),
        "judge": lambda r: json.dumps({"passed": "age" in r}),
    }
    exec("def check(r):\n " + body.replace("\n", "\n "), names)
    return names["check"]


@pytest.mark.parametrize(
    "body",
    [
        "ast.parse(r)",
        "data = json.loads(r)",
        "Person(**json.loads(r))",
        "with threading.Lock():\n json.loads(r)",
        "text = r.strip()\nreturn json.loads(text)",
        "return (\n pydantic.TypeAdapter(dict)\n .validate_json(r)\n)",
        "return json.loads(unfenced(r))",
        "return json.loads(judge(r))",
        "return dict(json.loads(r))",
        "return jsonschema.Draft7Validator({}).validate(json.loads(r))",
        "v = jsonschema.Draft7Validator({})\nv.validate(json.loads(r))",
        "jsonschema.validate(json.loads(r), {})",
        "log.info(r)\nassert fits(r)\nprint('fine')",
        "if not fits(r): pytest.fail('no age')",
        "if not fits(r): return ValueError('no age')",
        "if not fits(r): return False",
        "return None if fits(r) else f'no age in {r}'",
        "return 'no age in ' + r if not fits(r) else None",
        "for key in ['age']:\n if key not in r: return f'no {key}'",
        "error = None\nif not fits(r): error = 'no age'\nreturn error",
        "errors = [key for key in ['age'] if key not in r]\nreturn ', '.join(errors) or None",
        "try: json.loads(r)\nexcept ValueError as error: return str(error)",
        "return {'passed': fits(r), 'why': 'age'}",
        "return SimpleNamespace(ok=fits(r))",
        "return subprocess.run(['grep', '-q', 'age'], input=r, text=True)",
        "subprocess.run(['grep', '-q', 'age'], input=r, text=True, check=True)",
    ],
)
async def test_a_check_means_what_its_author_meant(body):
    verify_check(Check(function=(check := written(body))), ".")
    assert await verdicts(check, '{"age": 4}', "wrong (") == ["PASS", "FLAG"]


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "re.search('age', r)",
        "ok = r.count('age') > 0",
        "fits(r)",
        "assert r\nfits(r)",
        "if not r: return 'empty'\n'age' in r",
        "json.loads(r).get('age')",
        "ok = json.loads(r)['ok']",
        "data = json.loads(r)\nall(data.values())",
        "if 'age' not in json.loads(r): print('no age')",
        "if not fits(r): log.warning('no age')",
        "subprocess.run(['grep', 'age'], input=r, text=True)",
        "subprocess.run(['grep', 'age'], input=r, text=True, check=False)",
        "try: assert fits(r)\nexcept AssertionError: print('no age')",
    ],
)
async def test_a_check_that_lacks_its_return_is_refused_before_any_call(body, make_harness):
    harness = make_harness()
    with pytest.raises(InputError, match="may lack a `return`"):
        await harness.run([Task("a", prompt="x", checks=[written(body)])])
    assert not harness.calls


@pytest.mark.parametrize("body", ["return 'OK' if fits(r) else None", "return r if fits(r) else None"])
async def test_none_is_no_pass_beside_a_value_that_is_no_complaint(body):
    assert await verdicts(written(body), "wrong") == ["FLAG"]


@pytest.mark.parametrize(
    "error", ["BaseException()", "pytest.skip.Exception()", "BaseExceptionGroup('', [SystemExit()])"]
)
async def test_no_exception_from_a_check_ends_the_run(error, make_harness):
    run = await make_harness().run([Task("a", prompt="x", checks=[written(f"raise {error}")]), Task("b", prompt="x")])
    assert [task.status for task in run.tasks.values()] == ["failed", "succeeded"]


async def test_a_plain_function_never_runs_on_the_event_loop():
    loop_thread = threading.get_ident()
    assert set(await verdicts(lambda reply: threading.get_ident() != loop_thread, *[""] * 300)) == {"PASS"}
