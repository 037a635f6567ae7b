"""A later try at a call takes up the conversation of each real CLI, and pays only for what is new."""

import json
import time
from subprocess import PIPE, Popen

import pytest

from orchestrator.core.errors import AccountError, ShareSpentError
from tests.support.coding_agents import only, write_files
from tests.support.mock_api import Answer, HttpError, Raw, in_turn


@pytest.fixture
def state(desk):
    (desk.root / "state").mkdir()
    return {"state_dir": str(desk.root / "state")}


async def interrupt(desk, *steps, **fields):
    limit = desk.usage_limit(int(time.time()) + 7200)
    desk.subscribe()
    with pytest.raises(AccountError) as raised:
        await desk.ask(in_turn(*map(desk.cli.run, steps), limit), **fields)
    return raised.value.spent


async def test_a_conversation_goes_on_in_a_moved_tree_and_each_request_is_counted_once(desk, state):
    first = await interrupt(desk, "echo first-step", "echo second-step", **state)
    unanswered = await interrupt(desk, interrupted=True, **state)
    desk.tree = desk.tree.rename(desk.tree.with_name("moved"))

    reply = await desk.ask(in_turn(desk.cli.run("touch here"), "Done."), interrupted=True, **state)

    last = desk.api.requests[-1].text
    assert ("first-step" in last, "second-step" in last, last.count("You were interrupted")) == (True, True, 1)
    assert f"Your working folder is now {desk.tree}" in last
    assert (desk.tree / "here").exists()
    assert (first.usage.input_tokens, unanswered.usage, reply.usage.input_tokens) == (200, None, 200)
    assert (reply.text, reply.cost_usd, len(reply.requests)) == ("Done.", first.cost_usd, 2)
    kept = [path for path in desk.home.rglob("*") if path.is_file() and b"first-step" in path.read_bytes()]
    assert kept + list(desk.home.glob(".claude/*/*-*-*-*-*")) == []


async def test_a_damaged_conversation_starts_afresh(desk, state):
    await interrupt(desk, "echo first-step", **state)
    for file in (desk.root / "state/transcript").rglob("*.*"):
        if file.is_file():
            file.write_bytes(b'\xff{"type":"assistant" "type":"gemini"\n' * 200)

    reply = await desk.ask(in_turn("Done."), interrupted=True, **state)

    last = desk.api.requests[-1].text
    assert (reply.text, "Mend it." in last, "first-step" in last) == ("Done.", True, False)


@only("claude", "codex")
async def test_so_does_one_that_the_provider_refuses_or_that_was_about_something_else(desk, state):
    await interrupt(desk, "echo first-step", **state)
    reply = await desk.ask(lambda request: HttpError(400) if "first-step" in request.text else "Done.", **state)
    assert reply.text == "Done."

    await desk.ask(in_turn("Done."), prompt="Another task.", **state)
    assert "Mend it." not in desk.api.requests[-1].text


@only("claude", "gemini", "opencode")
async def test_turns_and_denials_add_up_over_the_tries(desk, state):
    desk.break_sandbox()
    await interrupt(desk, "git tag v1", "echo 2", spec={"max_turns": 4}, **state)

    reply = await desk.ask(
        lambda request: desk.cli.run(f"echo {len(desk.api.requests)}"), spec={"max_turns": 4}, **state
    )

    assert "turn limit" in reply.incomplete
    assert (reply.usage.input_tokens, reply.denied) == (200, ("git tag",))


@only("claude", "opencode")
async def test_each_try_has_its_own_share_of_the_budget(desk, state):
    def handler(request):
        return Answer(tool=desk.cli.run(f"echo step-{len(desk.api.requests)}"), output_tokens=20_000)

    for _ in range(2):
        with pytest.raises(ShareSpentError) as raised:
            await desk.ask(handler, budget_usd=0.015, **state)
        assert raised.value.spent.cost_usd == pytest.approx(0.02, rel=0.01)

    assert "step-1" in desk.api.requests[-1].text


@only("codex")
async def test_a_login_that_is_renewed_during_a_call_is_renewed_for_the_user(desk, state):
    token = "e30.e30.e30"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "old", "account_id": "an-account"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    config = desk.settings[".codex/config.toml"].replace('env_key = "OWN_API_KEY"', "requires_openai_auth = true")
    desk.settings[".codex/config.toml"] = f'chatgpt_base_url = "{desk.api.url}"\n{config}'
    write_files(desk.home, {**desk.settings, ".codex/auth.json": json.dumps(login)})
    desk.api.aside = lambda request: (
        Raw({**tokens, "refresh_token": "new"}) if "renew" in request.path else HttpError(404)
    )

    await desk.ask(in_turn("Done."), env={"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{desk.api.url}/renew"}, **state)

    assert json.loads((desk.home / ".codex/auth.json").read_text())["tokens"]["refresh_token"] == "new"


@only("codex")
async def test_a_hook_that_the_user_has_trusted_still_runs(desk, state):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {desk.root}/ran"}]}]}
    write_files(desk.home, {".codex/hooks.json": json.dumps({"hooks": hooks})})
    [hook] = listed_hooks(desk)
    desk.settings[".codex/config.toml"] += f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
    write_files(desk.home, desk.settings)

    await desk.ask(in_turn("Done."), **state)

    assert (desk.root / "ran").exists()


def listed_hooks(desk):
    messages = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(desk.root)]}},
    ]
    with Popen(["codex", "app-server"], stdin=PIPE, stdout=PIPE, text=True, env=desk.env, cwd=desk.root) as server:
        print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
        answer = next(answer for answer in map(json.loads, server.stdout) if answer.get("id") == 2)
        server.communicate()
    return answer["result"]["data"][0]["hooks"]
