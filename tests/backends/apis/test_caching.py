"""Prompt caching, against a mock that bills as the vendors do."""

import json
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Call, Orchestrator, Task
from orchestrator.backends.prompt_parts import prompt_of
from orchestrator.engine.prompt_cache import PromptCache
from orchestrator.engine.retries import Retries
from tests.support.mock_api import HttpError
from tests.support.mock_billing import Billing
from tests.support.programs import orchestrate

# 6,000 tokens.
RULES = "".join(f"Rule {number:04}: be exact here.\n" for number in range(923))
LADDERS = {"anthropic": ["claude-haiku-5-5", "claude-sonnet-5-6"], "openai": ["gpt-6-luna", "gpt-6.1-terra"]}
ITEMS = [f"ticket {number}" for number in range(24)]


@pytest.fixture
def bill(api):
    api.handler = Billing()
    return api.handler


def uncached(bill):
    return sum(answer.input_tokens * 0.1 + answer.output_tokens * 0.5 for _, answer in bill.billed) / 1e6


@pytest.mark.parametrize("where", ["system", "template", "input", "file"])
async def test_a_batch_writes_what_it_shares_once_and_pays_what_the_vendor_bills(bill, kind, where):
    Path("rules.txt").write_text(RULES)
    keys = {
        "system": {"agent": "clerk", "prompt": "Sort {{ item }}"},
        "template": {"prompt": RULES + "Sort {{ item }}"},
        "input": {"prompt": "{{ inputs.rules }}{% if item %}Sort {{ item }}{% endif %}"},
        "file": {"attach": "rules.txt", "prompt": "Sort {{ item }}"},
    }[where]
    orchestrator = Orchestrator(kind, agents={"clerk": {"prompt": RULES}})
    run = await orchestrator.run(Task("t", for_each=ITEMS, model=LADDERS[kind][0], **keys), inputs={"rules": RULES})
    assert (bill.writes(), bill.reads()) == (1, len(ITEMS) - 1)
    assert run.cost_usd == pytest.approx(float(bill.total), abs=1e-9)
    assert run.cost_usd < uncached(bill) / 4


async def test_feedback_and_the_line_for_a_confidence_leave_each_rungs_prefix_whole(api, bill, kind):
    small, large = LADDERS[kind]
    bill.answer = lambda request: ("right" if request.model == large else "wrong") + "\nCONFIDENCE: 0.9"
    items = [*ITEMS[:8], "a ticket about confidence"]
    checks = [lambda text, item: text.startswith("right") or f"{item} is wrong", {"confidence": 0.5}]
    run = await Orchestrator(kind).run(
        Task("t", prompt=RULES + "Sort {{ item }}", for_each=items, ladder=[small, large], checks=checks)
    )
    assert [(bill.writes(model), bill.reads(model)) for model in (small, large)] == [(1, 8), (1, 8)]
    assert run.cost_usd == pytest.approx(float(bill.total), abs=1e-9)
    retry = next(request.text for request in api.requests if request.model == large and "ticket 3" in request.text)
    assert retry.index("Sort ticket 3") < retry.index("ticket 3 is wrong") < retry.index("CONFIDENCE")


async def test_a_checker_has_a_prefix_of_its_own(bill, kind):
    small, large = LADDERS[kind]
    bill.answer = lambda request: "Sorted.\nVERDICT: PASS"
    checks = [{"agent": "default", "model": large}]
    await Orchestrator(kind).run(Task("t", prompt=RULES + "{{ item }}", for_each=ITEMS[:6], model=small, checks=checks))
    assert [(bill.writes(model), bill.reads(model)) for model in (small, large)] == [(1, 5), (1, 5)]


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": RULES, "checks": [{"matches": "never"}]},
        {"prompt": RULES + "{{ item }}", "for_each": ["only"]},
        {"prompt": "{{ item }}\n" + RULES, "for_each": ITEMS[:4]},
    ],
    ids=["one task that is tried again", "one item", "no shared start"],
)
async def test_nothing_is_written_that_no_call_would_read(bill, kind, keys):
    await Orchestrator(kind).run(Task("t", ladder=[LADDERS[kind][0]] * 2, **keys))
    assert bill.billed and bill.writes() == 0


async def test_separate_tasks_and_separate_asks_share_a_start_too(bill, kind):
    model = LADDERS[kind][0]
    async with Orchestrator(kind) as orchestrator:
        await orchestrator.run([Task(item, prompt=RULES + item, model=model) for item in ITEMS[:5]])
        assert (bill.writes(), bill.reads()) == (1, 4)
        for item in ITEMS[:5]:
            await orchestrator.ask(f"Other.\n{RULES}{item}", model=model)
    # The first ask could not know that others would follow.
    assert (bill.writes(), bill.reads()) == (2, 7)


async def test_an_older_model_gets_the_key_alone(api, bill):
    run = await Orchestrator("openai").run(Task("t", prompt=RULES + "{{ item }}", for_each=ITEMS[:9], model="gpt-5.5"))
    assert len(api.requests) == 9 and len({request.body["prompt_cache_key"] for request in api.requests}) == 1
    assert bill.reads() == 8 and run.cost_usd == pytest.approx(float(bill.total), abs=1e-9)


async def test_when_the_first_call_fails_the_next_one_writes(api, bill):
    errors = [HttpError(400, "bad item"), HttpError(529)]
    bill.answer = lambda request: errors.pop() if errors else "done"
    task = Task("t", prompt=RULES + "{{ item }}", for_each=ITEMS[:9], model="claude-haiku-5-5")
    await Orchestrator("anthropic", retries=Retries(first_wait=0.01)).run(task)
    assert (bill.writes(), bill.reads()) == (1, 7)


@pytest.mark.parametrize("words", ["extra: cache_control, prompt_cache_key", "Bad request"])
async def test_a_server_that_refuses_the_mark_is_asked_without_it_and_a_back_end_can_turn_it_off(api, kind, words):
    def is_marked(request):
        return "cache" in json.dumps(request.body)

    api.handler = lambda request: HttpError(422, words) if is_marked(request) else "ok"
    task = Task("t", prompt=RULES + "{{ item }}", for_each=ITEMS[:3], model="local")
    assert (await Orchestrator({"type": kind, "base_url": api.url}).run(task)).status == "succeeded"
    assert (
        await Orchestrator({"type": kind, "base_url": api.url, "prompt_cache": False}).run(task)
    ).status == "succeeded"
    assert list(map(is_marked, api.requests)) == [True] + [False] * 6


def test_the_report_says_what_caching_saved(api, bill):
    task = {"prompt": RULES + "{{ item }}", "for_each": ITEMS, "model": "claude-haiku-5-5"}
    Path("w.yaml").write_text(json.dumps({"backend": "anthropic", "budget_usd": 1, "tasks": {"t": task}}))
    assert (
        orchestrate("run", "w.yaml", env={"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy"}).returncode == 0
    )
    caching = json.loads(orchestrate("report", "--json").stdout)["caching"]
    assert caching["saved_usd"] == pytest.approx(uncached(bill) - float(bill.total), abs=1e-8)
    assert f"{caching['read_tokens']:,} tokens read, 5,999 written" in orchestrate("report").stdout


class Waiter:
    async def wait(self, until):
        await until()


def shared_call():
    return Call("t[0]", "default", 0, "model", None, "item", system=RULES, sharers=100)


async def test_calls_that_come_too_far_apart_stop_paying_for_writes():
    now, marked = 0, []
    cache = PromptCache(lambda: now)
    for gap in (0, 600, 600, 10, 10, 600):
        now += gap
        cache.choose(call := shared_call())
        marked.append(bool(call.cache_key))
        if call.cache_key and (prefix := await cache.enter(call, Waiter())):
            cache.sending(prefix)
            cache.leave(prefix, True)
    assert marked == [True, False, False, True, True, True]


async def test_a_long_first_reply_holds_the_others_back_only_until_it_has_surely_begun():
    now = 0
    cache = PromptCache(lambda: now)
    cache.choose(call := shared_call())
    cache.sending(await cache.enter(call, Waiter()))
    with anyio.CancelScope() as waiting:
        waiting.cancel()
        await cache.enter(call, Waiter())
    now = 21
    assert waiting.cancelled_caught and await cache.enter(call, Waiter()) is None


@given(st.text(min_size=1), st.integers(0, 50), st.sampled_from([None, "Try again."]))
def test_cutting_a_prompt_loses_none_of_it_and_leaves_no_blank_block(text, cut, feedback):
    call = Call("t", "default", 0, "model", None, f"Do {text}", feedback, shared_start=cut, cache_key="key")
    content = prompt_of(call, list).content(lambda part: {"text": part}, {"mark": True})
    blocks = [content] if isinstance(content, str) else [block["text"] for block in content]
    assert call.prompt.strip() in "".join(blocks) and all(map(str.strip, blocks))
