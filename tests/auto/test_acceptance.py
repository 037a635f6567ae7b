"""A project's endpoint is sent nothing until the user accepts it."""

import shlex
from pathlib import Path

import httpx2
import pytest

from orchestrator import Conversation, Task
from orchestrator.auto.endpoints import VARIABLE
from orchestrator.auto.load import load_auto, unaccepted
from orchestrator.auto.service import DecisionService
from orchestrator.core.events import Options
from orchestrator.mcp.offer import Offer
from orchestrator.mcp.requests import Delegation
from orchestrator.project.root import Project
from orchestrator.temporal.run_spec import router_of, routing_of
from tests.support.judging import OPUS, Agent, in_project, run_one
from tests.support.spending import as_json, orchestrate

THEIRS = "https://judge.invalid/decide"
ACCEPT = f"orchestrate auto set endpoint={THEIRS}"


@pytest.fixture
def remote(service, monkeypatch):
    """The project names a made-up host, and whatever is sent to any host arrives at the loopback service."""

    async def to_loopback(request):
        request.url = httpx2.URL(f"{service.url}/decide")

    def client(self, local):
        if local not in self._clients:
            self._clients[local] = httpx2.AsyncClient(trust_env=False, event_hooks={"request": [to_loopback]})
        return self._clients[local]

    monkeypatch.setattr(DecisionService, "_client", client)
    service.write_settings(endpoint=THEIRS, main_model="opus")
    return service


def is_accepted():
    return as_json("auto", "status")["unaccepted"] is None


async def test_a_run_and_a_conversation_go_on_unjudged_and_say_how_to_accept(remote):
    history = await run_one(Agent(), "frontier", {"auto": True})
    message = await Conversation(Agent(), OPUS, cwd=".").send("higher")
    assert (history.status, remote.requests) == ("succeeded", [])
    assert ACCEPT in history.judgement.reason
    assert ACCEPT in message.decision.reason


@pytest.mark.parametrize("command", [("auto", "test"), ("auto", "preview", "x"), ("do", "x", "--dry-run")])
def test_commands_send_nothing_and_say_how_to_accept(remote, command):
    assert ACCEPT in orchestrate(*command).output
    assert remote.requests == []


def test_setting_the_endpoint_accepts_that_one_for_that_user(remote, monkeypatch, tmp_path):
    assert orchestrate(*ACCEPT.split()[1:]).exit_code == 0
    assert (orchestrate("auto", "test").exit_code, len(remote.requests)) == (0, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["orchestrator.toml"]
    remote.write_settings(endpoint=f"{THEIRS}/other")
    assert not is_accepted()
    remote.write_settings(endpoint=THEIRS)
    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    assert not is_accepted()


def test_setting_other_keys_or_failing_to_set_it_does_not(remote):
    assert ACCEPT in orchestrate("auto", "set", "mode=auto", "service=custom", "model=judge-2").stderr
    assert orchestrate("auto", "set", f"endpoint={THEIRS}", "timeout=0").exit_code == 2
    assert not is_accepted()


@pytest.mark.parametrize(("value", "accepts"), [(f"https://a.invalid {THEIRS}", True), (THEIRS[:-1], False)])
def test_a_variable_accepts_the_endpoints_that_it_lists(remote, monkeypatch, value, accepts):
    monkeypatch.setenv(VARIABLE, value)
    orchestrate("auto", "test")
    assert len(remote.requests) == accepts


async def test_an_endpoint_given_in_python_is_the_users_own(remote):
    await run_one(Agent(), "frontier", {"auto": {"endpoint": THEIRS}})
    await Conversation(Agent(), OPUS, cwd=".", auto={"endpoint": THEIRS}).send("higher")
    assert len(remote.requests) == 2


async def test_an_edit_during_a_run_needs_accepting_too(remote):
    remote.write_settings(main_model="opus")
    agent = Agent(lambda call: remote.write_settings(endpoint=THEIRS, main_model="opus") or "done")
    run = await in_project(agent).run([Task("a", prompt="one"), Task("b", prompt="two", needs=["a"])])
    assert len(remote.requests) == 1
    assert ACCEPT in run.tasks["b"].judgement.reason


def test_the_mcp_server_does_not_accept_it_and_a_worker_learns_whether_the_client_did(remote, monkeypatch):
    def on_a_worker():
        offer = Offer(str(Path.cwd()), [], Task("task"), Options())
        sent = routing_of(offer.orchestrator.prepare(offer.task(Delegation(prompt="x")), ready=False))
        monkeypatch.delenv(VARIABLE, raising=False)
        return unaccepted(router_of(sent).auto)

    assert ACCEPT in on_a_worker()
    monkeypatch.setenv(VARIABLE, THEIRS)
    assert on_a_worker() is None


def test_the_advice_is_safe_to_paste_into_a_shell(remote):
    remote.write_settings(endpoint=f"{THEIRS};$(id)'")
    command = unaccepted(load_auto(Project.find())).split("`")[1]
    assert shlex.split(command)[3:] == [f"endpoint={THEIRS};$(id)'"]
