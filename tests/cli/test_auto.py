import json
from pathlib import Path
from unittest.mock import Mock

import anyio
import pytest

from orchestrator import Conversation, Task
from orchestrator.cli.chat import _lines
from tests.support import programs
from tests.support.collector import Collector
from tests.support.judging import HAIKU, JOURNAL, OPUS, SONNET, Agent, in_project, run_one
from tests.support.mock_api import Drop, HttpError, MockApi
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.routing import write
from tests.support.spending import as_json, orchestrate


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with MockDecisions() as service:
        service.write_settings()
        yield service


def test_preview_shows_the_choices_the_certainty_the_bars_and_the_route(service):
    shown = orchestrate("auto", "preview", "frontier higher").stdout
    assert f"AUTO: {OPUS}/high (nothing is bound)" in shown
    assert "depth: higher, certainty 55%" in shown
    assert f"{'█' * 14}{'·' * 6}  70%" in shown
    assert as_json("auto", "preview", "lower", "--model", HAIKU)["effort"] == "low"


def test_set_switches_the_mode_that_preview_and_status_follow(service):
    assert orchestrate("auto", "set", "mode=manual", f"allow={HAIKU}, opus", "timeout=2.5").exit_code == 0
    assert as_json("auto", "preview", "frontier")["routed"] is False
    assert service.requests == []
    assert f"unusable: {SONNET} is not on the allow-list" in orchestrate("auto", "status").stdout
    refused = orchestrate("auto", "set", "mod=auto")
    assert (refused.exit_code, "Did you mean 'mode'" in refused.stderr) == (2, True)


def test_a_failed_connection_test_exits_with_1_and_shows_no_key(service):
    assert orchestrate("auto", "test").exit_code == 0
    service.handler = lambda request: HttpError(401, f"{KEY} is revoked")
    result = orchestrate("auto", "test")
    assert (result.exit_code, "HTTP 401" in result.stdout, KEY in result.output) == (1, True, False)


def test_show_gives_each_decision_whether_it_was_applied_and_its_rating(service):
    anyio.run(run_one, Agent(), "frontier")
    assert f"AUTO: {OPUS}/medium (applied)" in orchestrate("show").stdout
    assert orchestrate("auto", "rate", "t", "too-high").exit_code == 0
    assert as_json("show")["tasks"]["t"]["decision"]["rating"] == "too-high"
    orchestrate("auto", "rate", "withdraw")
    assert as_json("show")["tasks"]["t"]["decision"]["rating"] is None
    assert "Did you mean 'too-low'" in orchestrate("auto", "rate", "low").stderr


def test_a_dry_run_names_the_endpoint_and_calls_nothing(service):
    write("flow.yaml", "backend: {type: command, argv: [cat]}\ntasks: {t: {prompt: hello}}")
    assert f"{service.url}/decide" in orchestrate("run", "flow.yaml", "--dry-run").stdout
    assert service.requests == []


def test_chat_shows_each_turns_effort_and_obeys_its_commands(service):
    script = "lower\n/rate too-low\n/effort max\nlower\n/effort auto\n/manual\n//etc\n/auto\n/delegate bounded\n/why\n"
    with MockApi(lambda request: "hi \x1b[2J") as api:
        env = {KEY_VARIABLE: KEY, "ANTHROPIC_API_KEY": "anthropic-key-0123456789", "ANTHROPIC_BASE_URL": api.url}
        result = programs.orchestrate("chat", "--model", "opus", stdin=script, env=env)
    assert result.returncode == 0, result.stderr
    assert [(r.model, r.effort) for r in api.requests] == [
        (OPUS, "low"),
        (OPUS, "max"),
        (OPUS, None),
        (HAIKU, "medium"),
    ]
    assert api.requests[2].turns[-1]["content"] == "/etc"
    assert f"[{OPUS}/low · AUTO: lower · cost $" in result.stdout
    assert "\x1b" not in result.stdout
    assert "capability: bounded" in result.stderr
    assert as_json("report")["auto"]["ratings"]["reasoning-depth"]["too-low"] == 1


def test_chat_goes_on_after_an_error_and_a_script_learns_of_it(service):
    with MockApi() as api:
        service.write_settings(f'[backends.near]\ntype = "openai"\nbase_url = "{api.url}/v1"')
        arguments = ("chat", "--backend", "near", "--model", "stranger", "--json")
        result = programs.orchestrate(*arguments, stdin="/auto\n/efort low\nhello\n", env={KEY_VARIABLE: KEY})
    assert (result.returncode, json.loads(result.stdout)["text"], service.requests) == (1, "done", [])
    assert "locked to MANUAL" in result.stderr
    assert "Did you mean '/effort'" in result.stderr


def test_chat_sends_each_model_to_its_own_vendor_and_traces_each_turn():
    with MockApi() as api, Collector() as collector:
        env = {"ANTHROPIC_BASE_URL": api.url, "OPENAI_BASE_URL": f"{api.url}/v1", **collector.env}
        env |= {"ANTHROPIC_API_KEY": "anthropic-key-0123456789", "OPENAI_API_KEY": "openai-key-0123456789"}
        programs.orchestrate("chat", "--model", "opus", stdin="one\n/model gpt-6-luna\ntwo\n", env=env)
    assert [(r.api, r.model, len(r.turns)) for r in api.requests] == [
        ("messages", OPUS, 1),
        ("responses", "gpt-6-luna", 3),
    ]
    assert [span.name for span in collector.spans() if "turn" in span.name] == ["task turn-1", "task turn-2"]


def test_chat_says_how_to_have_a_failed_sub_task_re_spawned():
    with MockApi(lambda request: "VERDICT: FLAG") as api:
        env = {"ANTHROPIC_API_KEY": "anthropic-key-0123456789", "ANTHROPIC_BASE_URL": api.url}
        result = programs.orchestrate("chat", stdin="/delegate count\n", env=env)
    assert (result.returncode, len(api.requests)) == (1, 1)
    assert "pass --escalate" in result.stderr


def test_ctrl_c_at_the_prompt_drops_the_line_and_not_the_conversation(monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", Mock(side_effect=["one", KeyboardInterrupt, "two", EOFError]))
    assert list(_lines()) == ["one", "two"]


def run_many(count, prompt, passes):
    agent = Agent(lambda call: "done" if passes(call) else "VERDICT: FLAG")
    anyio.run(in_project(agent, escalate=True).run, [Task("t", prompt=prompt, for_each=range(count))])
    return agent


def test_tune_proposes_a_higher_start_for_a_slot_that_keeps_failing_and_applies_it_only_when_asked(service):
    run_many(12, "bounded", lambda call: call.model != HAIKU)
    assert "0 of 12" in orchestrate("report").stdout
    before, shown = Path("orchestrator.toml").read_text(), orchestrate("tune").stdout
    assert f"start claude's bounded tasks on {SONNET}, not {HAIKU}" in shown
    assert "ladder" not in shown
    assert Path("orchestrator.toml").read_text() == before
    orchestrate("tune", "--apply")
    assert run_many(1, "bounded", bool).routes == [(SONNET, "medium")]
    assert as_json("tune")["auto"] == []


@pytest.mark.parametrize(("count", "passes"), [(3, lambda call: call.model != HAIKU), (12, bool)])
def test_tune_proposes_nothing_from_a_few_failures_or_from_passes(service, count, passes):
    run_many(count, "bounded", passes)
    assert as_json("tune")["auto"] == []


@pytest.mark.parametrize(
    ("prompt", "grade", "route"),
    [("analytical", "too-high", (HAIKU, "medium")), ("frontier", "too-low", (OPUS, "high"))],
)
def test_ratings_move_a_slot_or_at_the_top_its_effort(service, prompt, grade, route):
    run_many(5, prompt, bool)
    for index in range(5):
        assert index > 1 or as_json("tune")["auto"] == []
        orchestrate("auto", "rate", f"t[{index}]", grade)
    orchestrate("tune", "--apply")
    assert run_many(1, prompt, bool).routes == [route]


def test_a_conversations_ratings_move_its_models_effort(service):
    chat = Conversation(Agent(), OPUS, journal=JOURNAL)
    for _ in range(5):
        anyio.run(chat.send, "hello")
        chat.rate("too-high")
    orchestrate("tune", "--apply")
    assert anyio.run(chat.send, "hello").effort == "low"


def test_report_counts_the_services_cost_against_any_saving(service):
    run_many(6, "analytical", lambda call: call.model == OPUS)
    top = as_json("report")["always_top"]
    assert (top["top_cost_usd"], top["judging_usd"], top["saved_usd"]) == (0.06, 0.006, -0.066)


def test_report_counts_a_judgement_of_unknown_cost_and_tells_judged_ladders_from_others(service):
    run_many(1, "bounded", lambda call: call.model == OPUS)
    service.handler = lambda request: Drop()
    run_many(1, "bounded", lambda call: call.model == "opus")
    report = as_json("report")
    assert report["by_outcome"]["judging"]["unpriced_calls"] == 1
    assert {ladder["rule"] for ladder in report["always_top"]["ladders"]} == {"auto", "dynamic_routing"}
