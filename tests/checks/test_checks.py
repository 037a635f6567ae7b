import re
import select
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orchestrator.checks import CheckInput, label, patterns, run_check, verify_check
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import PASSED
from orchestrator.core.tasks import Check
from orchestrator.workflow.templates import render

ORDER = {
    "type": "object",
    "properties": {"count": {"$ref": "#/$defs/count"}, "day": {"format": "date"}},
    "required": ["count"],
    "$defs": {"count": {"type": "integer"}},
}


async def run(check, output="", item=None, cwd=".", **env):
    verify_check(check, cwd)
    return await run_check(check, CheckInput(output, cwd, env, partial(render, variables={"item": item})))


async def test_a_command_gets_the_reply_the_folder_and_the_environment():
    Path("tree").mkdir()
    assert await run(Check('cat > seen; printf %s "$V" >> seen'), "réponse", cwd="tree", V="!") == PASSED
    assert Path("tree/seen").read_text("utf-8") == "réponse!"


async def test_an_item_reaches_a_command_as_one_argument_and_is_not_run():
    item = "a b; touch ran $(touch ran) {{ 7 * 7 }}"
    await run(Check(["sh", "-c", 'printf %s "$1" > seen', "sh", "{{ item }}"]), item=item)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("seen", item)]


async def test_a_failed_command_tells_the_next_attempt_what_it_printed():
    finding = await run(Check("echo test_a; echo 1 failed; echo a warning >&2; exit 3", name="tests"))
    assert (finding.verdict, finding.reason) == ("FLAG", "`tests` exited with 3: 1 failed")
    assert finding.details.endswith("exited with 3. It printed:\ntest_a\n1 failed\na warning")


async def test_a_secret_in_a_long_line_stays_whole_for_redaction():
    line = "x" * 170 + "secret-" * 10
    assert line in (await run(Check("cat; exit 1"), line)).reason
    assert line in (await run(Check(function=str), line)).reason


async def test_a_command_passes_only_with_its_exit_code():
    assert await run(Check(["false"], exit_code=1)) == PASSED
    assert (await run(Check(["true"], exit_code=1))).reason == "`true` exited with 0, not 1"
    assert "killed by signal 9" in (await run(Check("kill -9 $$"))).reason


@pytest.mark.parametrize("command", [["./absent"], ["./plain"], "./plain", "true && no-such-program"])
async def test_a_command_that_cannot_start_is_not_the_models_fault(command):
    Path("plain").touch()
    with pytest.raises(CallError, match="cannot start"):
        await run(Check(command))


@pytest.mark.parametrize(
    "command", ["cd sub && make", "if true; then :; fi", "A=1 env", "absent || true", "f () { :; }; f", ["{{ item }}"]]
)
def test_a_command_that_may_yet_start_is_let_through(command):
    assert verify_check(Check(command), ".") is None


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (Check(["no-such-program"]), "'no-such-program' was not found. Install it"),
        (Check("no-such-program -q"), "'no-such-program' was not found"),
        (Check(["/no/such/program"]), "was not found"),
        (Check(["pytest -q"]), "each argument its own item"),
        (Check(matches="("), "not a regular expression"),
        (Check(schema={"type": "text"}), r"not valid at \$\.type"),
        (Check(schema={"$schema": 1}), "not valid"),
        (Check(schema={"pattern": "("}), "not valid"),
        (Check(schema={"name": "string"}), "no JSON Schema keyword"),
        (Check(schema={"items": {"$ref": "#/$defs/absent"}}), "points outside"),
        (Check(schema={"$ref": "#"}), "refers to itself"),
        (Check(schema={"const": object()}), "not JSON"),
        (Check(function=lambda: True), "must take one argument"),
    ],
)
def test_a_check_that_cannot_work_is_refused_before_the_run(check, message):
    with pytest.raises(InputError, match=message):
        verify_check(check, ".")


def test_a_schema_fetches_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(InputError, match="Nothing is fetched"):
            verify_check(Check(schema={"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/s.json"}), ".")
        assert select.select([server], [], [], 0)[0] == []


@pytest.mark.parametrize("reply", ['{"count": 1}', '```json\n{"count": 1, "day": "2024-02-29"}\n```\n'])
async def test_json_that_fits_passes_with_or_without_a_fence(reply):
    assert await run(Check(schema=ORDER), reply) == PASSED


@pytest.mark.parametrize(
    ("reply", "faults"),
    [
        ('{"count": "1", "day": "2023-02-29"}', ["$.count: '1' is not of type 'integer'", "$.day: '2023-02-29'"]),
        ("{}", ["'count' is a required property"]),
        ("Sure!", ["not JSON"]),
        ('{"count": NaN}', ["NaN is not a JSON number"]),
        pytest.param("[" * 100_000, ["not JSON"], id="deep"),
    ],
)
async def test_json_that_does_not_fit_is_sent_back_with_each_fault_and_the_schema(reply, faults):
    finding = await run(Check(schema=ORDER), reply)
    assert finding.verdict == "FLAG"
    assert faults[0] in finding.reason
    assert all(fault in finding.details for fault in [*faults, '"required":["count"]'])


async def test_a_pattern_is_searched_for_in_the_whole_reply():
    assert await run(Check(matches=r"\d+"), "it is 42.") == PASSED
    assert await run(Check(matches=r"^\d+$"), " 42\n") == PASSED
    finding = await run(Check(matches=r"^\d+$"), "It is:\n42")
    assert finding.verdict == "FLAG"
    assert r"^\d+$" in finding.details


async def test_missing_files_are_listed():
    Path("tree/docs").mkdir(parents=True)
    Path("tree/docs/a[1].md").touch()
    assert await run(Check(files=["docs/{{ item }}.md", "**/*.md"]), item="a[1]", cwd="tree") == PASSED
    assert (await run(Check(files=["docs", "b", "*.py"]), cwd="tree")).reason == "missing b, *.py"


@pytest.mark.parametrize("item", ["", "*", "x" * 5000, "a\0"], ids=["empty", "star", "long", "nul"])
async def test_an_odd_item_names_no_file(item):
    Path("other").touch()
    assert (await run(Check(files=["{{ item }}"]), item=item)).verdict == "FLAG"


@pytest.mark.parametrize(
    ("result", "verdict"),
    [(True, "PASS"), (False, "FLAG"), (None, "FLAG"), ("", "FLAG"), ("no", "FLAG")],
)
async def test_a_function_decides_by_what_it_returns(result, verdict):
    async def later(reply):
        return result

    assert (await run(Check(function=lambda reply: result))).verdict == verdict
    assert (await run(Check(function=later))).verdict == verdict


async def test_a_function_gives_findings_by_a_string_or_an_assertion():
    def asserts(reply):
        raise AssertionError(reply)

    assert (await run(Check(function=lambda reply: f"{reply} is odd"), "3")).details == "3 is odd"
    assert (await run(Check(function=asserts), "too short")).details == "too short"
    assert (await run(Check(function=asserts))).details == "This did not hold: raise AssertionError(reply)"


async def test_any_other_exception_of_a_function_is_passed_on():
    with pytest.raises(KeyError, match="x"):
        await run(Check(function=lambda reply: {}[reply]), "x")


def test_a_label_is_the_name_or_else_says_what_is_checked():
    checks = [Check("x", name="lint"), Check(["pytest", "-q"]), Check(function=str.isdigit), Check(schema={})]
    assert list(map(label, checks)) == ["lint", "pytest -q", "isdigit", "schema"]


BACKTRACKS = r"^(a|aa)+$"


@pytest.mark.parametrize(
    ("check", "reply"),
    [(Check(matches=BACKTRACKS), "a" * 99 + "!"), (Check(schema={"pattern": BACKTRACKS}), f'"{"a" * 99}!"')],
    ids=["matches", "schema"],
)
async def test_a_pattern_that_backtracks_can_be_timed_out_and_ends_as_a_hard_failure(check, reply, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.3)
    with anyio.move_on_after(0.05) as timeout:
        await run(check, reply)
    assert timeout.cancelled_caught
    with pytest.raises(CallError, match=r"took over 0\.3 s on this reply"):
        await run(check, reply)


async def test_a_search_that_is_only_slow_still_gives_its_answer():
    assert await run(Check(matches=f"{BACKTRACKS}|!"), "a" * 27 + "!") == PASSED


@given(
    st.lists(st.sampled_from([*"ai{}1,*?|^$.()", r"\{", r"\\", "{i}", "{e<=1}", "[^a]"])).map("".join), st.text("ai{}1")
)
@example('f"{i}"', 'f"x"')
def test_a_pattern_means_what_it_does_to_python(pattern, text):
    with suppress(re.error):
        assert bool(re.search(pattern, text)) == bool(patterns.compiled(pattern).search(text))
