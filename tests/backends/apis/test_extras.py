"""`params` and `headers`, tiers of service, and counts of tokens that cannot be right."""

import json
import sys
from pathlib import Path

import msgspec
import pytest

from orchestrator import InputError, Orchestrator, Task, Usage
from orchestrator.core.events import Replied
from tests.support.mock_api import Answer, HttpError, in_turn
from tests.support.mock_billing import Billing
from tests.support.programs import orchestrate

FROM_VARIABLE, TYPED, ON_RUNG = "from-the-variable", "typed-in-the-file", "typed-on-the-rung"


async def test_a_rung_adds_to_and_overrides_its_back_ends_params_and_headers(api, kind):
    backend = {"type": kind, "params": {"seed": 1, "metadata": {"a": "1"}, "top_k": 5}, "headers": {"X-Team": "a"}}
    top = {"model": "large", "params": {"seed": 2, "metadata": {"b": "2"}, "top_k": None}, "headers": {"x-team": "b"}}
    api.handler = in_turn("", "Done.")
    await Orchestrator(backend).ask("Go.", ladder=["small", top])
    sent = [(*map(one.body.get, ("seed", "metadata", "top_k")), one.headers["x-team"]) for one in api.requests]
    assert sent == [(1, {"a": "1"}, 5, "a"), (2, {"a": "1", "b": "2"}, None, "b")]


async def test_a_compatible_server_can_have_its_own_kind_of_authorization(api, kind):
    backend = {"type": kind, "base_url": api.url, "headers": {"Authorization": "Basic dTpw"}}
    await Orchestrator(backend).ask("Go.", model="local")
    assert api.requests[0].headers["authorization"] == "Basic dTpw"


def test_secrets_in_headers_are_sent_and_are_neither_stored_nor_shown(api):
    api.handler = lambda request: HttpError(400, f"refused: {request.headers}")
    headers = {"X-Gateway": "Bearer ${GATEWAY}", "Helicone-Auth": f"Bearer {TYPED}"}
    task = {"ladder": [{"model": "small", "headers": {"X-Api-Token": ON_RUNG}}]}
    backend = {"type": "openai", "base_url": api.url, "headers": headers}
    Path("w.yaml").write_text(json.dumps({"backend": backend, "tasks": {"t": task}}))
    commands = [("run", "w.yaml", "--dry-run", "--json"), ("run", "w.yaml", "--json"), ("resume", "--retry-failed")]
    said = [orchestrate(*command, env={"GATEWAY": FROM_VARIABLE}) for command in commands]
    assert [
        [sent.headers[name] for name in ("x-gateway", "helicone-auth", "x-api-token")] for sent in api.requests
    ] == [[f"Bearer {FROM_VARIABLE}", f"Bearer {TYPED}", ON_RUNG]] * 2
    kept = [path.read_bytes().decode(errors="replace") for path in Path(".orchestrator").rglob("*") if path.is_file()]
    everything = "".join((*kept, *(done.stdout + done.stderr for done in said)))
    assert "refused" in everything
    assert [secret for secret in (FROM_VARIABLE, TYPED, ON_RUNG) if secret in everything] == []


@pytest.mark.parametrize(
    ("extras", "words"),
    [
        ({"params": {"max_tokens": 9}}, "Use the task's `max_tokens`"),
        ({"params": {"n": 3}}, "a budget depends on"),
        ({"params": {"stream": True}}, "how a reply arrives"),
        ({"headers": {"Host": "elsewhere"}}, "cannot set Host"),
        ({"headers": {"X-Api-Key": "another-account"}}, "Name the key in `api_key_env`"),
        ({"headers": {"X-A": "b\r\nX-C: d"}}, "line break"),
        ({"headers": {"X-A": "${UNSET_HERE}"}}, "needs the environment variable UNSET_HERE"),
    ],
)
async def test_what_cannot_be_set_is_refused_before_any_call(api, kind, extras, words):
    with pytest.raises(InputError, match=words):
        await Orchestrator({"type": kind, **extras}).ask("Go.", model="small")
    with pytest.raises(InputError, match=words):
        await Orchestrator(kind).ask("Go.", ladder=["small", {"model": "large", **extras}])
    assert not api.requests


async def test_a_repositorys_settings_add_nothing_to_a_vendors_requests_and_no_header_takes_its_key_elsewhere(api):
    for table in ('headers = { X-Route = "elsewhere" }', 'params = { service_tier = "priority" }'):
        Path("orchestrator.toml").write_text(f'[backends.openai]\ntype = "openai"\n{table}')
        with pytest.raises(InputError, match="may set only limits"):
            await Orchestrator("openai").ask("Go.", model="small")
    for key in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        Path("orchestrator.toml").write_text(
            f'[backends.local]\ntype = "openai"\nbase_url = "{api.url}"\nheaders = {{ X-Trace = "${{{key}}}" }}'
        )
        with pytest.raises(InputError, match=f"cannot send {key}"):
            await Orchestrator("local").ask("Go.", model="small")
    assert not api.requests


async def test_other_back_ends_refuse_them_and_agree_refuses_a_seed(api):
    with pytest.raises(InputError, match="only the `anthropic` and `openai`"):
        await Orchestrator({"type": "command", "argv": ["cat"], "params": {"seed": 1}}).ask("Go.")
    with pytest.raises(InputError, match="Remove the seed"):
        await Orchestrator("openai").ask("Go.", ladder=[{"model": "m", "params": {"seed": 0}}], checks=[{"agree": 2}])


async def test_a_call_is_reserved_at_the_tier_asked_for_and_priced_at_the_tier_that_served_it(api):
    async def call(tier, handler):
        api.handler, events = handler, []
        backend = {"type": "openai", "params": {"service_tier": tier}}
        orchestrator = Orchestrator(backend, budget_usd=9, subscribers=[lambda *said: events.append(said[-1])])
        result = await orchestrator.ask("Go.", model="gpt-6.1-terra")
        return next(event.reserved_usd for event in events if hasattr(event, "reserved_usd")), result.cost_usd

    usual, flex, priority = [await call(tier, Billing()) for tier in ("default", "flex", "priority")]
    assert flex == pytest.approx([one / 2 for one in usual]) and priority == pytest.approx([2 * one for one in usual])
    downgraded = Answer("done", input_tokens=1, output_tokens=2, service_tier="default")
    assert await call("priority", lambda request: downgraded) == pytest.approx((priority[0], usual[1]))


async def test_anthropics_fast_speed_is_priced_as_such(api):
    api.handler = in_turn(Answer("a"), Answer("a", service_tier="fast"))
    usual, fast = [(await Orchestrator("anthropic").ask("Go.", model="claude-opus-4-8")).cost_usd for _ in "12"]
    assert fast > 1.5 * usual


async def test_a_budget_that_cannot_fit_a_reservation_names_a_max_tokens_that_does(api):
    async def run(budget, **keys):
        task = Task("t", prompt="Go.", model="claude-sonnet-5-6", **keys)
        return (await Orchestrator("anthropic", budget_usd=budget).run(task)).tasks["t"]

    reason = (await run(0.05)).reason
    assert "a reply of 16,000 tokens, so lowering the task's `max_tokens` to " in reason
    fitting = int(reason.partition("` to ")[2].split()[0].replace(",", ""))
    assert [(await run(0.05, max_tokens=n)).status for n in (fitting, fitting + 2)] == ["succeeded", "paused"]
    assert "max_tokens" not in (await run(0.001)).reason


def test_the_command_gives_that_advice_and_pauses(api):
    Path("w.yaml").write_text("backend: anthropic\ntasks: {t: {prompt: Go., model: sonnet}}")
    done = orchestrate(
        "run", "w.yaml", "--budget", "0.05", env={"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy"}
    )
    assert done.returncode == 3 and "lowering the task's `max_tokens`" in done.stdout


@pytest.mark.parametrize("counts", [(-1, 0), (1, -1), (10, 1, 8, 3), (10, 1, -1), (float("nan"), 1)])
def test_usage_refuses_counts_that_cannot_be_right(counts):
    with pytest.raises(ValueError, match="tokens"):
        Usage(*counts)


async def test_odd_counts_from_a_server_a_program_or_an_old_journal_lose_no_reply(api):
    api.handler = lambda request: Answer("Hi", input_tokens=10, cache_read_tokens=5000)
    result = await Orchestrator({"type": "openai", "base_url": api.url}).ask("Go.", model="local")
    assert (result.output, result.attempts[0].usage) == ("Hi", Usage(5010, 20, 5000))
    odd = {"input_tokens": 10, "output_tokens": -1, "cache_read_tokens": 50}
    argv = [sys.executable, "-c", f"print({json.dumps({'text': 'Hi', 'usage': odd})!r})"]
    result = await Orchestrator({"type": "command", "argv": argv, "reply": "json"}).ask("Go.")
    assert (result.output, result.attempts[0].usage) == ("Hi", Usage(50, 0, 50))
    stored = msgspec.to_builtins(Replied("t", "model", 0.1)) | {"usage": odd}
    assert msgspec.convert(stored, Replied).usage == Usage(50, 0, 50)
