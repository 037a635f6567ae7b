"""What holds for all three APIs, through the real clients against the loopback mock."""

import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends import create_backend
from orchestrator.backends.transport import Transport
from orchestrator.core.calls import Reply, Turn, Usage
from orchestrator.core.errors import AccountError, CallError, InputError, TransientError
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import KEY, call, once
from tests.support.mock_api import Answer, Drop, Hang, HttpError, MockApi, Raw, in_turn


async def test_the_server_receives_the_model_effort_system_prompt_conversation_and_feedback(api, ask):
    earlier = [Turn("user", "First"), Turn("assistant", "Ünï 🙂")]
    await ask("big", "high", "Then", feedback="It was wrong", system="Be brief", conversation=earlier)
    [sent] = api.requests
    assert (sent.model, sent.effort) == ("big", "high")
    turns = [(turn["role"], turn["content"]) for turn in sent.turns]
    message = call(prompt="Then", feedback="It was wrong").message
    assert turns[-3:] == [("user", "First"), ("assistant", "Ünï 🙂"), ("user", message)]
    assert "Be brief" in (sent.body.get("system"), sent.body.get("instructions"), dict(turns).get("system"))


async def test_what_was_not_chosen_is_not_sent(api, ask):
    await ask()
    optional = {"system", "instructions", "temperature", "output_config", "reasoning", "reasoning_effort"}
    assert not optional & set(api.requests[0].body)


async def test_a_reply_carries_its_text_served_model_and_usage_with_the_cache_counted_once(api, ask):
    api.handler = in_turn(Answer("Hello", model="small-20270101", cache_read_tokens=60, cache_write_tokens=10))
    reply = await ask()
    assert (reply.text, reply.served_model, reply.usage) == ("Hello", "small-20270101", Usage(100, 20, 60, 10))
    assert (reply.incomplete, reply.warnings, reply.cost_usd) == (None, (), None)


async def test_another_model_answering_is_a_warning(api, ask):
    api.handler = in_turn(Answer("Hello", model="tiny"))
    assert (await ask()).warnings == ("asked for the model small, but tiny answered",)


@pytest.mark.parametrize(("stop", "why"), [("length", "cut off"), ("refusal", "refused"), ("steered", "steered")])
async def test_a_reply_that_stops_short_is_incomplete_and_still_has_its_usage(api, ask, stop, why):
    api.handler = in_turn(Answer("Hel", stop=stop))
    reply = await ask()
    assert why in reply.incomplete
    assert (reply.text, reply.usage) == ("Hel", Usage(100, 20))


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (HttpError(429, headers={"retry-after": 7}), TransientError),
        (HttpError(529, headers={"retry-after-ms": 7000}), TransientError),
        (HttpError(502, body="<h1>Bad gateway</h1>", headers={"retry-after": 7}), TransientError),
        (HttpError(429, code="insufficient_quota"), AccountError),
        (HttpError(429, body={"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), AccountError),
        (HttpError(400, body=[{"error": {"message": "API key not valid."}}]), AccountError),
        (HttpError(401), AccountError),
        (HttpError(404), CallError),
        (HttpError(400, type="exceed_context_size_error"), CallError),
    ],
)
async def test_a_refused_request_is_sent_once_sorted_and_unbilled(api, ask, error, raised):
    api.handler = in_turn(error)
    with pytest.raises(CallError, match=f"HTTP {error.status} from {api.url}") as caught:
        await ask()
    assert type(caught.value) is raised
    assert (len(api.requests), caught.value.spent.cost_usd) == (1, 0)
    assert raised is not TransientError or caught.value.retry_after == 7


async def test_a_dropped_connection_is_transient_of_unknown_cost_and_not_sent_again(api, ask):
    api.handler = in_turn("warm", Drop(), "again")
    await ask()
    with pytest.raises(TransientError, match="connection") as caught:
        await ask()
    assert (len(api.requests), caught.value.spent) == (2, Reply())
    assert (await ask()).text == "again"


async def test_a_body_that_breaks_off_is_transient(api, ask):
    api.handler = in_turn(HttpError(200, body="{", headers={"content-length": 99, "connection": "close"}))
    with pytest.raises(TransientError, match="connection"):
        await ask()


async def test_a_server_that_is_not_listening_is_transient_and_unbilled(kind):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TransientError, match="Cannot connect") as caught:
            await once(BackendSpec(kind, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert caught.value.spent.cost_usd == 0


async def test_https_to_a_plain_server_is_a_hard_failure(api, kind):
    with pytest.raises(CallError, match="SSL") as caught:
        await once(BackendSpec(kind, base_url=api.url.replace("http", "https")))
    assert type(caught.value) is CallError


async def test_a_server_that_speaks_something_else_is_a_hard_failure(api, kind):
    api.handler = in_turn(Raw({"status": "ok"}))
    with pytest.raises(CallError, match="Check base_url") as caught:
        await once(BackendSpec(kind, base_url=api.url))
    assert type(caught.value) is CallError


async def test_a_redirect_is_reported_and_not_followed(api, ask):
    with MockApi() as elsewhere:
        api.handler = in_turn(HttpError(307, headers={"location": f"{elsewhere.url}/v1/messages"}))
        with pytest.raises(CallError, match=f"redirects to {elsewhere.url}"):
            await ask()
    assert elsewhere.requests == elsewhere.others == []


async def test_a_cancelled_call_leaves_the_back_end_usable(api, ask):
    arrived = threading.Event()
    api.handler = lambda request: arrived.set() or Hang()
    hanging = asyncio.create_task(ask())
    await asyncio.to_thread(arrived.wait)
    hanging.cancel()
    await asyncio.wait([hanging])
    api.handler = in_turn("fine")
    assert (await ask()).text == "fine"


async def test_a_silent_vendor_is_given_up_on_and_a_slow_server_of_the_users_is_not(api, kind, monkeypatch):
    send, limits = Transport.handle_async_request, []

    def noting(transport, request):
        limits.append(request.extensions["timeout"]["read"])
        return send(transport, request)

    monkeypatch.setattr(Transport, "handle_async_request", noting)
    await once(BackendSpec(kind))
    await once(BackendSpec(kind, base_url=api.url))
    assert limits == [900, None]


async def test_the_first_calls_all_go_at_once_and_later_ones_reuse_their_connections(api, kind):
    everyone = threading.Barrier(150, timeout=60)
    api.handler = lambda request: str(everyone.wait())
    async with aclosing(create_backend(BackendSpec(kind))) as backend:
        for _ in range(2):
            await asyncio.gather(*(backend(call()) for _ in range(150)))
    assert (len(api.requests), len({sent.port for sent in api.requests})) == (300, 150)


def test_a_back_end_serves_one_event_loop_after_another(api, kind):
    backend = create_backend(BackendSpec(kind))

    async def run():
        async with aclosing(backend):
            return [reply.text for reply in await asyncio.gather(backend(call()), backend(call()))]

    assert asyncio.run(run()) == asyncio.run(run()) == ["done", "done"]


async def test_a_temperature_of_zero_is_sent(api, kind):
    await once(BackendSpec(kind, temperature=0))
    assert api.requests[0].body["temperature"] == 0


@pytest.mark.parametrize("custom", [False, True])
@pytest.mark.parametrize("more", [{}, {"effort": "max"}, {"max_tokens": 77}])
async def test_the_output_bound_is_the_limit_that_the_server_receives(api, kind, custom, more):
    spec = BackendSpec(kind, base_url=api.url if custom else None)
    await once(spec, **more)
    body = api.requests[0].body
    bound = create_backend(spec).most_usage(call(**more)).output_tokens
    assert body.get("max_tokens", body.get("max_output_tokens")) == bound == more.get("max_tokens", bound)


@given(st.lists(st.text(), min_size=3))
def test_the_input_bound_allows_a_token_for_every_byte(texts):
    prompt, feedback, system, *earlier = texts = [text * 500 for text in texts]
    asked = call(prompt=prompt, feedback=feedback, system=system, conversation=[Turn("user", t) for t in earlier])
    assert create_backend(BackendSpec("openai")).most_usage(asked).input_tokens > len("".join(texts).encode())


@pytest.fixture
def account(monkeypatch):
    """Everything that the SDKs read from the environment and would send."""
    for name in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, f"vendor-{name}")
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Team : vendor-team\nauthorization: Bearer vendor-proxy")


@pytest.mark.parametrize("key", [None, "their-own-key"])
async def test_another_server_gets_nothing_of_the_vendors_account(api, kind, account, monkeypatch, key):
    monkeypatch.setenv("THEIRS", f"{key}\n")
    await once(BackendSpec(kind, base_url=api.url, api_key_env=key and "THEIRS"))
    headers = api.requests[0].headers
    assert "vendor" not in str(headers)
    assert headers.get("authorization") == (key and f"Bearer {key}")
    assert headers.get("x-api-key") == (key if kind == "anthropic" else None)


async def test_the_vendors_key_goes_to_another_server_when_it_is_named(api, kind):
    await once(BackendSpec(kind, base_url=api.url, api_key_env=f"{kind.upper()}_API_KEY"))
    assert api.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_the_users_own_url_variable_gets_the_key_and_headers(api, kind, monkeypatch):
    monkeypatch.setenv(f"{kind.upper()}_CUSTOM_HEADERS", "X-Team: blue")
    await once(BackendSpec(kind))
    headers = api.requests[0].headers
    assert (headers["authorization"], headers["x-team"]) == (f"Bearer {KEY}", "blue")


async def test_a_rejected_key_names_its_variable(api, kind):
    api.handler = in_turn(HttpError(401))
    with pytest.raises(AccountError, match=f"Check {kind.upper()}_API_KEY"):
        await once(BackendSpec(kind))
    with pytest.raises(AccountError, match="No key was sent"):
        await once(BackendSpec(kind, base_url=api.url))


def test_a_missing_key_is_refused_without_importing_the_sdk(kind):
    script = f"""
import sys
from orchestrator.backends import BackendSpec, create_backend
from orchestrator.core.errors import NotReadyError
try:
    create_backend(BackendSpec("{kind}")).check([], ".")
except NotReadyError as error:
    print(error, {{"anthropic", "openai", "httpx2", "aiohttp"}} & set(sys.modules))
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.endswith(f"set the environment variable {kind.upper()}_API_KEY. set()\n")


@pytest.mark.parametrize(
    ("settings", "model", "complaint"),
    [
        ({}, "inherit", "needs a model"),
        ({}, "", "needs a model"),
        ({"base_url": "http://localhost:1/v1"}, "haiku", "does not know the alias 'haiku'"),
        ({"base_url": "localhost:8080"}, "m", "base_url (must be a full URL|may have no user name)"),
        ({"base_url": ""}, "m", "base_url (must be a full URL|may have no user name)"),
        ({"base_url": "http://localhost:port"}, "m", "base_url (must be a full URL|may have no user name)"),
        ({"base_url": "http://me:hush@localhost"}, "m", "base_url (must be a full URL|may have no user name)"),
        ({"base_url": "http://localhost?key=hush"}, "m", "base_url (must be a full URL|may have no user name)"),
        ({"api_key_env": "UNSET"}, "m", "set the environment variable UNSET"),
        ({"api_key_env": "sk-hush"}, "m", "not the key itself"),
        ({"api_key_env": "gsk_hush0aB1"}, "m", "not the key itself"),
        ({"api_key_env": "BROKEN"}, "m", "BROKEN holds a line break"),
    ],
)
def test_what_cannot_work_is_refused_without_repeating_a_secret(api, kind, monkeypatch, settings, model, complaint):
    monkeypatch.setenv("BROKEN", "hush\nhush")
    with pytest.raises(InputError, match=complaint) as caught:
        create_backend(BackendSpec(kind, **settings)).check([Route(model)], ".")
    assert "hush" not in str(caught.value)


async def test_another_server_may_choose_the_model(api, kind):
    spec = BackendSpec(kind, base_url=api.url)
    create_backend(spec).check([Route("inherit")], ".")
    await once(spec, "inherit")
    assert "model" not in api.requests[0].body


@pytest.mark.parametrize(
    ("kind", "base_url", "runtime", "url"),
    [
        ("openai", None, "codex", "https://api.openai.com/v1/responses"),
        ("openai", "https://api.openai.com/v1/", "codex", "https://api.openai.com/v1/responses"),
        ("openai", "http://localhost:1/v1/", "", "http://localhost:1/v1/chat/completions"),
        ("anthropic", None, "claude", "https://api.anthropic.com/v1/messages"),
        ("anthropic", "http://localhost:1", "", "http://localhost:1/v1/messages"),
        ("anthropic", "http://localhost:1/v1", "", "http://localhost:1/v1/messages"),
    ],
)
def test_the_url_decides_the_api_and_whose_model_ids_apply(kind, base_url, runtime, url):
    backend = create_backend(BackendSpec(kind, base_url=base_url))
    assert (backend.runtime, backend.describe()) == (runtime, f"POST {url}")
