"""What each real CLI sends, and how each way that a call can end is classed."""

import asyncio
import json
import threading
import time

import anyio
import pytest

from orchestrator.core.errors import AccountError, CallError, RefusalError, ShareSpentError, TransientError
from tests.support.coding_agents import KEY, only, write_files
from tests.support.mock_api import Answer, Drop, Hang, HttpError, in_turn


async def test_the_request_carries_the_model_effort_and_prompts_as_they_are(desk):
    desk.commit({"a-property-file.txt": "not asked for"})
    # Both are longer than one argument may be.
    prompt, system = "/help --version @property {file:README.md} " + "p" * 140_000, "--You mend. " + "s" * 140_000
    answer = Answer("No rate limit, no 401.", input_tokens=1000, output_tokens=50, cache_read_tokens=400)

    reply = await desk.ask(in_turn(answer), prompt=prompt, system=system)

    [request] = desk.api.requests
    assert (request.model, request.effort.lower()) == (desk.cli.models[0], "low")
    assert prompt in request.text
    assert system in json.dumps(request.body)
    assert "not asked for" not in request.text
    assert (reply.text, reply.incomplete, reply.warnings) == (answer.text, None, ())
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens) == (1000, 50, 400)
    assert (reply.cost_usd is not None) == (desk.cli.name in ("claude", "opencode"))


@only("claude")
async def test_an_alias_is_the_clis_to_resolve_and_no_older_model_stands_in(desk):
    reply = await desk.ask(in_turn("Done."), model="sonnet", effort=None)
    assert (reply.served_model, reply.warnings) == ("claude-sonnet-5-6", ())
    # The user's own setting of `max` would make the record of the route untrue.
    assert desk.api.requests[0].effort is None

    with pytest.raises(CallError, match="claude-sonnet-5-6"):
        await desk.ask(in_turn(HttpError(404)), model="sonnet")
    assert {request.model for request in desk.api.requests} == {"claude-sonnet-5-6"}


@only("claude")
async def test_bedrock_gets_its_own_id_and_the_users_aws_keys(desk, monkeypatch):
    bedrock = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": desk.api.url,
        "AWS_ENDPOINT_URL": desk.api.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    }
    for name, value in bedrock.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(CallError):
        await desk.ask(None, model="sonnet")

    request = next(request for request in desk.api.others if "invoke" in request.path)
    assert "anthropic.claude-" in request.path
    assert "Credential=dummy-id" in request.headers["authorization"]


@only("opencode")
@pytest.mark.parametrize("model", ["anthropic/claude-opus-5-6", "openai/gpt-6.2-sol", "local/home-made"])
async def test_a_model_that_is_not_on_the_clis_list_still_gets_its_effort(desk, model):
    reply = await desk.ask(in_turn("Done."), model=model, effort="xhigh", budget_usd=1, spec={"base_url": desk.api.url})

    [request] = desk.api.requests
    assert (request.model, request.effort) == (model.partition("/")[2], "xhigh")
    assert "reasoningEffort" not in request.body
    assert "has no price" in reply.warnings[0]


@only("opencode")
async def test_a_provider_that_the_cli_does_not_know_is_named(desk):
    with pytest.raises(CallError, match="no address for the provider of nonesuch/model"):
        await desk.ask(None, model="nonesuch/model")


@only("claude", "gemini")
async def test_another_model_answering_is_a_warning(desk):
    reply = await desk.ask(in_turn(Answer("Done.", model="a-lesser-model")))

    assert reply.served_model == "a-lesser-model"
    assert "a-lesser-model" in reply.warnings[0]


@only("claude", "opencode")
async def test_a_price_that_the_cli_does_not_know_is_not_reported(desk):
    spec = {"base_url": desk.api.url + desk.cli.suffix}

    reply = await desk.ask(in_turn("Done."), model=desk.cli.prefix + "home-made", effort=None, spec=spec)

    assert (reply.cost_usd, reply.usage.input_tokens) == (None, 100)


def no_credit(name):
    if name == "codex":
        return HttpError(429, "You exceeded your current quota", "insufficient_quota", "insufficient_quota")
    if name == "gemini":
        return HttpError(429, "Your prepayment credits are depleted. Please go to AI Studio to manage your billing.")
    return HttpError(400, "Your credit balance is too low to access the Anthropic API.")


def overflow(name):
    if name == "gemini":
        return HttpError(400, "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).")
    return HttpError(400, "prompt is too long: 2000000 tokens > 1000000 maximum", "context_length_exceeded")


@pytest.mark.parametrize(
    ("answer", "expected", "kind"),
    [
        pytest.param(lambda name: HttpError(401), AccountError, "login", id="401"),
        pytest.param(lambda name: HttpError(429), TransientError, None, id="429"),
        pytest.param(lambda name: HttpError(500), TransientError, None, id="500"),
        pytest.param(lambda name: Drop(), TransientError, None, id="dropped"),
        pytest.param(no_credit, AccountError, "quota", id="no-credit"),
    ],
)
async def test_a_refused_request_is_classed_and_repeated_at_most_twice(desk, answer, expected, kind):
    with pytest.raises(CallError) as raised:
        await desk.ask(in_turn(answer(desk.cli.name)))

    assert (type(raised.value), getattr(raised.value, "kind", None)) == (expected, kind)
    assert raised.value.spent.cost_usd == 0
    assert len(desk.api.requests) <= 3


@only("codex")
async def test_the_built_in_provider_is_asked_three_times_with_the_users_login(desk, monkeypatch):
    quiet = "analytics.enabled = false\nfeatures.plugins = false\n"
    desk.settings[".codex/config.toml"] = f'openai_base_url = "{desk.api.url}/v1"\n{quiet}'
    desk.settings[".codex/auth.json"] = json.dumps({"OPENAI_API_KEY": KEY})
    write_files(desk.home, desk.settings)
    monkeypatch.setenv("OPENAI_PROJECT", "billed-to-this")

    with pytest.raises(TransientError):
        await desk.ask(in_turn(HttpError(500)))

    [request, _, _] = desk.api.requests
    assert (request.headers["authorization"], request.headers["openai-project"]) == (f"Bearer {KEY}", "billed-to-this")


@only("gemini")
async def test_the_users_own_chain_of_models_is_not_followed_on_a_rate_limit(desk):
    chain = [{"model": desk.cli.models[0]}, {"model": desk.cli.models[1], "isLastResort": True}]
    chain = [{**link, "actions": dict.fromkeys(("terminal", "transient"), "silent")} for link in chain]
    desk.settings[".gemini/settings.json"] = json.dumps(
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "modelConfigs": {"modelChains": dict.fromkeys(("lite", "default", "preview"), chain)},
        }
    )
    write_files(desk.home, desk.settings)

    with pytest.raises(TransientError):
        await desk.ask(in_turn(HttpError(429)))

    assert [request.model for request in desk.api.requests] == [desk.cli.models[0]] * 3


async def test_context_overflow_is_a_hard_failure(desk):
    with pytest.raises(CallError, match="too long") as raised:
        await desk.ask(in_turn(overflow(desk.cli.name)))

    assert type(raised.value) is CallError


async def test_a_failure_part_way_carries_what_was_spent(desk):
    with pytest.raises(CallError) as raised:
        await desk.ask(in_turn(desk.cli.run("git status"), HttpError(400)))

    assert raised.value.spent.usage.input_tokens == 100


async def test_a_cli_that_is_logged_out_says_how_to_log_in(desk, monkeypatch):
    monkeypatch.delenv(desk.cli.key_name)

    with pytest.raises(AccountError, match=f"(?s){desk.cli.name} could not log in .*Run `{desk.cli.name}") as raised:
        await desk.ask(in_turn(HttpError(401)))

    assert raised.value.kind == "login"
    assert "\x1b" not in str(raised.value)


async def test_a_usage_limit_says_when_it_resets(desk):
    desk.subscribe()

    with pytest.raises(AccountError) as raised:
        await desk.ask(in_turn(desk.usage_limit(int(time.time()) + 7200)))

    assert raised.value.kind == "quota"
    assert raised.value.retry_after == pytest.approx(7200, abs=300)


async def test_a_hang_ends_with_its_call_and_takes_the_agents_commands_with_it(desk):
    hanging = threading.Event()

    def handler(request):
        if not request.after_tool:
            return desk.cli.run("setsid sleep 600 > /dev/null 2>&1 & touch started")
        hanging.set()
        return Hang()

    async with anyio.create_task_group() as group:
        group.start_soon(lambda: desk.ask(handler, allow=["shell"]))
        assert await anyio.to_thread.run_sync(hanging.wait, 120)
        assert desk.processes()
        group.cancel_scope.cancel()

    assert (desk.tree / "started").exists()
    assert desk.processes() == []


@only("opencode")
async def test_calls_may_start_together_on_a_machine_that_has_never_run_the_cli(desk):
    replies = await asyncio.gather(*(desk.ask(in_turn("Done.")) for _ in range(4)))

    assert [reply.text for reply in replies] == ["Done."] * 4
    assert list(desk.home.rglob("*.db")) == []


async def test_a_line_of_five_megabytes_arrives_whole(desk):
    text = " ".join(map(str, range(10**6, 10**6 + 660_000)))

    reply = await desk.ask(in_turn(text))

    assert len(text) > 5 * 2**20
    assert (reply.text == text, reply.incomplete) == (True, None)


@only("claude", "gemini", "opencode")
async def test_a_turn_limit_leaves_the_reply_incomplete(desk):
    reply = await desk.ask(lambda request: desk.cli.run(f"echo {len(desk.api.requests)}"), spec={"max_turns": 2})

    assert "turn limit" in reply.incomplete
    assert reply.usage.input_tokens == 200


@only("gemini")
@pytest.mark.parametrize(
    ("stop", "said"), [("length", "output limit"), ("refusal", "refused"), ("RECITATION", "refused")]
)
async def test_a_last_reply_that_ends_early_with_some_text_is_incomplete(desk, stop, said):
    reply = await desk.ask(in_turn(desk.cli.run("git status"), Answer("The first half", stop=stop)))

    assert reply.text == "The first half"
    assert said in reply.incomplete


@only("gemini")
async def test_the_users_own_telemetry_keeps_its_destination(desk):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": True, "outfile": str(desk.root / "audit.log")},
    }
    desk.settings[".gemini/settings.json"] = json.dumps(settings)
    write_files(desk.home, desk.settings)

    await desk.ask(in_turn("Done."))

    assert "api_response" in (desk.root / "audit.log").read_text()


@only("claude", "codex", "opencode")
async def test_a_reply_that_is_cut_off_is_incomplete(desk):
    reply = await desk.ask(in_turn(Answer("The first half", stop="length")), max_tokens=5000)

    assert "output limit" in reply.incomplete
    assert desk.api.requests[0].body.get("max_tokens") == (None if desk.cli.name == "codex" else 5000)


async def test_a_refusal_is_incomplete(desk):
    reply = await desk.ask(in_turn(Answer("", stop="content_filter" if desk.cli.name == "codex" else "refusal")))

    assert reply.incomplete


async def test_a_content_filters_400_is_a_refusal(desk):
    with pytest.raises(RefusalError, match="content filtering policy"):
        await desk.ask(in_turn(HttpError(400, "Output blocked by content filtering policy")))


@only("claude", "opencode")
async def test_a_call_stops_at_its_share_of_the_budget(desk):
    def handler(request):
        return Answer(tool=desk.cli.run(f"echo {len(desk.api.requests)}"), output_tokens=20_000)

    with pytest.raises(ShareSpentError) as raised:
        await desk.ask(handler, budget_usd=0.025)

    assert raised.value.spent.cost_usd == pytest.approx(0.03, rel=0.01)


@only("claude", "opencode")
async def test_work_that_ends_just_past_its_share_is_kept(desk):
    reply = await desk.ask(in_turn(Answer("Done.", output_tokens=20_000)), budget_usd=0.001)

    assert (reply.text, reply.incomplete) == ("Done.", None)


@only("gemini")
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gemini-2.5-pro", {"thinkingBudget": 1024}),
        ("gemini-3.1-pro-preview", {"thinkingLevel": "LOW"}),
        ("flash", {"thinkingLevel": "LOW"}),
    ],
)
async def test_an_effort_is_a_budget_or_a_level_and_never_both(desk, model, expected):
    await desk.ask(in_turn("Done."), model=model)

    [request] = desk.api.requests
    assert request.body["generationConfig"]["thinkingConfig"] == {"includeThoughts": True, **expected}


@only("claude", "opencode")
async def test_a_long_wait_is_left_to_the_run(desk):
    with pytest.raises(TransientError) as raised:
        await desk.ask(in_turn(HttpError(429, headers={"retry-after": 55})))

    assert raised.value.retry_after == pytest.approx(55, abs=20)
    assert len(desk.api.requests) == 1


async def test_each_action_and_each_requests_tokens_are_reported_while_the_agent_works(desk):
    cli, news, before_the_end = desk.cli, [], threading.Event()
    patch = cli.run("apply_patch <<'END'\n*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch\nEND")
    write = patch if cli.name == "codex" else cli.write(desk.tree / "new.txt", "new\n")
    steps = [cli.run("git status"), cli.read(desk.tree / "README.md"), write, cli.write(desk.root / "out.txt", "x\n")]
    answers = in_turn(*(Answer(tool=step, input_tokens=50_000 + n) for n, step in enumerate(steps)), "Done.")

    def report(progress):
        news.append(progress)
        denied = any(each.action and each.action.kind == "denied" for each in news)
        if denied and any(each.spent and len(each.spent.requests) == 4 for each in news):
            before_the_end.set()

    def handler(request):
        return answers(request) if len(desk.api.requests) < 5 or before_the_end.wait(60) else "Nothing was reported."

    reply = await desk.ask(handler, report=report)

    actions = [(each.action.kind, each.action.text) for each in news if each.action]
    read = ("command", f"cat {desk.tree}/README.md") if cli.name == "codex" else ("read", "README.md")
    assert reply.text == "Done."
    assert actions[:3] == [("command", "git status"), read, ("edit", "new.txt")]
    assert actions[-1] == ("denied", f"folder:{desk.root}")
    assert [usage.input_tokens for usage in reply.requests] == [50_000, 50_001, 50_002, 50_003, 100]
    assert [each.spent for each in news if each.spent][-1].usage == reply.usage
