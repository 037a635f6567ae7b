import json
from pathlib import Path

import httpx2
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typesafe_sdk import Choice, TypeSafeClient

from orchestrator.auto.decisions import certainty, decision_of
from orchestrator.auto.load_families import load_presets
from orchestrator.auto.preview import SAMPLE, check_connection
from orchestrator.auto.states import MAX_STATE, state_of
from orchestrator.core import tasks
from orchestrator.core.secrets import Secrets
from orchestrator.project.root import Project
from tests.support.judging import SONNET, Agent, run_one
from tests.support.mock_api import Drop, Hang, HttpError, Raw
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions, choose
from tests.support.routing import write

GOOD = {"capability": {"type": "choice", "choice": "analytical"}, "depth": {"type": "choice", "choice": "baseline"}}


def depth(**fields):
    return Raw({"answers": GOOD | {"depth": GOOD["depth"] | fields}})


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (HttpError(401, f"bad key {KEY}"), f"HTTP 401 (check {KEY_VARIABLE}): bad key [redacted]"),
        (HttpError(402), "HTTP 402"),
        (HttpError(429, headers={"retry-after": "0"}), "HTTP 429"),
        (HttpError(503, body="<html>"), "HTTP 503"),
        (HttpError(422, body={"detail": [{"input": "the task"}]}), "HTTP 422"),
        (Hang(), "timed out after 0.3 s"),
        (Drop(), "could not be reached"),
        (Raw("not JSON"), "malformed"),
        (Raw('{"x":' + "[" * 50_000), "malformed"),
        (Raw({"answers": GOOD, "padding": "x" * 65_536}), "over 64 KiB"),
        (Raw({"answers": {"capability": GOOD["capability"]}}), "depth is missing"),
        (Raw({"answers": GOOD, "usage": {"cost": -1}}), "malformed"),
        (depth(choice="max"), "unknown label 'max'"),
        (depth(choice=KEY), "unknown label '[redacted]'"),
        (depth(probabilities={"deeper": 1}), "unknown label 'deeper'"),
        (depth(probabilities={"baseline": 7}), "<= 1"),
        (depth(probabilities={"baseline": -0.1}), ">= 0"),
        (depth(confidence=float("nan")), "malformed"),
        (depth(confidence=True), "confidence"),
        (depth(type="refusal"), "its type is 'refusal'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failure_leaves_the_ordinary_route_with_the_reason_and_no_retry(service, response, said):
    service.handler = lambda request: response
    service.write_settings(timeout=0.3 if isinstance(response, Hang) else 60)
    history = await run_one(agent := Agent(), "a task")
    assert (history.status, agent.routes) == ("succeeded", [("haiku", None)])
    assert len(service.requests) == 1 or (isinstance(response, Hang) and not service.requests)
    assert said in history.judgement.reason
    assert not decision_of(history).applied
    assert not any(KEY.encode() in path.read_bytes() for path in Path(".orchestrator").iterdir())


async def test_a_redirect_is_not_followed(service):
    with MockDecisions() as elsewhere:
        service.handler = lambda request: HttpError(307, headers={"location": elsewhere.url})
        service.write_settings()
        history = await run_one(agent := Agent(), "frontier")
    assert "a redirect" in history.judgement.reason
    assert (elsewhere.requests, agent.routes) == ([], [("haiku", None)])


@pytest.mark.parametrize("key", ["", "two\nlines"])
async def test_with_no_key_of_its_own_a_service_is_not_called_with_anothers(service, monkeypatch, key):
    monkeypatch.setenv(KEY_VARIABLE, key)
    monkeypatch.setenv("OPENROUTER_API_KEY", "another-services-key")
    service.write_settings()
    history = await run_one(agent := Agent(), "frontier")
    assert KEY_VARIABLE in history.judgement.reason
    assert (service.requests, agent.routes, history.judgement.cost_usd) == ([], [("haiku", None)], 0)


async def test_a_loopback_request_does_not_go_through_a_proxy(service, monkeypatch):
    with MockDecisions() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        service.write_settings()
        assert (await check_connection(Project.find())).ok
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("name", "url", "model"),
    [
        ("openrouter", "https://openrouter.ai/api/alpha/decisions", "typesafe/jev-1.13"),
        ("typesafe", "https://api.typesafe.ai/v1/systemone", "jev-1.13.0"),
        ("concentrate", "https://api.concentrate.ai/v1/systemone", "jev-1.13.0"),
    ],
)
async def test_each_named_service_gets_its_own_key_model_and_address(monkeypatch, name, url, model):
    sent = []

    async def send(client, request, **options):
        sent.append((str(request.url), request.headers["authorization"], json.loads(request.content)["model"]))
        body = json.dumps({"answers": GOOD, "usage": {"input_tokens": 1000, "output_tokens": 4}})
        return httpx2.Response(200, stream=httpx2.ByteStream(body.encode()))

    monkeypatch.setattr(httpx2.AsyncClient, "send", send)
    for other in ("openrouter", "typesafe", "concentrate"):
        monkeypatch.setenv(f"{other.upper()}_API_KEY", f"key-of-{other}")
    write("orchestrator.toml", f'[auto]\nservice = "{name}"')
    result = await check_connection(Project.find())
    assert sent == [(url, f"Bearer key-of-{name}", model)]
    assert result.ok
    assert result.cost_usd > 0


@pytest.mark.parametrize("preset", load_presets(None).values(), ids=lambda preset: preset.id)
async def test_our_request_is_the_one_that_typesafes_own_sdk_sends(service, preset):
    service.write_settings(preset=preset.id, endpoint=f"{service.url}/v1/systemone")
    history = await run_one(Agent(), 'Rename "é" in frontier\nand test it')
    questions = {name: Choice(**msgspec.to_builtins(preset.wording(name))) for name in ("capability", "depth")}
    with TypeSafeClient(api_key=KEY, base_url=service.url) as client:
        read = client.system_one(state=service.states[0], questions=questions, model="judge-1")
    ours, theirs = service.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for header in ("authorization", "content-type", "accept"):
        assert ours.headers[header] == theirs.headers[header]
    for name, answer in history.judgement.answers.items():
        assert msgspec.to_builtins(answer) == read.choices[name].model_dump(exclude={"type"})
    assert history.judgement.preset == preset.id


PLANTED = {
    "the value of a variable is {}.": "plain-Value-In-The-Environment",
    "use {} for it": "sk-" + "ant-api03-" + "A1b2" * 8,
    "clone with {}": "ghp" + "_" + "Zy9" * 12,
    "id {}": "AKIA" + "ABCDEFGH12345678",
    "cookie {}": "eyJ" + "hbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2lnbmF0dXJl",
    "curl -H 'Authorization: Basic {}'": "dXNlcjpodW50ZXIy",
    "send Bearer {} along": "abcd1234efgh",
    "postgres://admin:{}@db.example/app": "p@ss-w0rd",
    "export DB_PASSWORD={}": "hunter2",
    '{{"client_secret": "{}"}}': "two words",
    "-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n-----END RSA PRIVATE KEY-----": "MIIEowIBAAKCAQEA",
}


async def test_planted_secrets_reach_the_agent_but_not_the_service(service, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", next(iter(PLANTED.values())))
    prompt = "\n".join(line.format(secret) for line, secret in PLANTED.items()) + "\nThen fix the token parser."
    service.write_settings()
    await run_one(agent := Agent(), prompt, template=False)
    assert [secret for secret in PLANTED.values() if secret in service.states[0]] == []
    assert service.states[0].endswith("Then fix the token parser.")
    assert agent.calls[0].prompt == prompt


async def test_a_long_task_is_cut_to_its_head_and_tail(service):
    service.write_settings(preset="effort-as-verification")
    await run_one(Agent(), f"First. {'word ' * 50_000}Last.")
    (state,) = service.states
    assert 7000 < len(state) <= 8000
    assert state.startswith("Execution: This is a delegated task")
    assert "First." in state
    assert state.endswith("Last.")


@given(st.integers(3900, 4000), st.integers(0, 9000), st.text(max_size=20))
def test_no_part_of_a_secret_survives_wherever_the_cut_falls(before, after, noise):
    secrets, preset = Secrets({"A_KEY": "Q" * 40}), load_presets(None)["reasoning-depth"]
    state = state_of(f"{'.' * before}{'Q' * 40}{'.' * after}{noise.lower()}", tasks.Agent("a"), preset, secrets)
    assert "Q" not in state
    assert len(state) <= MAX_STATE


async def test_zeros_are_kept_and_missing_figures_are_marked(service):
    shares = {"lower": 0, "baseline": 1}
    service.handler = lambda request: depth(confidence=0, probabilities=shares)
    service.write_settings()
    decision = decision_of(await run_one(agent := Agent(), "a task"))
    assert agent.routes == [(SONNET, "medium")]
    assert (decision.choices["depth"].certainty, decision.choices["capability"].certainty) == (0, None)
    assert decision.choices["depth"].distribution == {"lower": 0, "baseline": 1, "higher": None}
    assert decision.cost_usd is None


def test_seventy_percent_among_three_is_a_certainty_of_fifty_five():
    assert certainty({"a": 0.7, "b": 0.3, "c": 0}) == 0.55
    assert certainty({"a": 0.7, "b": 0.3, "c": None}) is None


async def test_a_service_that_reports_no_cost_is_priced_by_its_tokens(service):
    service.handler = choose(cost=None)
    service.write_settings("[prices.judge-1]\ninput = 2\noutput = 0")
    assert (await run_one(Agent(), "a task")).judgement.cost_usd == pytest.approx(0.001)


async def test_the_connection_test_sends_only_the_fixed_sample_even_under_manual(service):
    service.write_settings(mode="manual")
    assert (await check_connection(Project.find())).ok
    assert service.states == [f"Task:\n{SAMPLE}"]
