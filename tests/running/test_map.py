"""`map`: order, memory, stopping, and the journal."""

import asyncio
import itertools
import random
from contextlib import aclosing
from pathlib import Path
from typing import Literal

import pytest

from orchestrator import AccountError, InputError, Orchestrator, PausedError, Reply
from orchestrator.running import mapping
from orchestrator.running.in_order import MOST_AHEAD
from orchestrator.testing import Harness

PROMPT = "{{ item }}"


async def settle(turns=200):
    for _ in range(turns):
        await asyncio.sleep(0)


async def stream(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


class Echo:
    """Answers with the item, after `before` if that is given."""

    def __init__(self, before=None, **options):
        self.items, self._before = [], before
        self.orchestrator = Orchestrator(self, {}, logger=False, **{"concurrency": 4, **options})

    async def __call__(self, call):
        self.items.append(call.item)
        said = await self._before(call) if self._before else None
        return said or Reply(call.prompt, cost_usd=0.01)

    def map(self, items, **keys):
        return self.orchestrator.map(PROMPT, items, **{"output": int, **keys})

    async def values(self, items, into=None, **keys):
        into = [] if into is None else into
        async for result in self.map(items, **keys):
            into.append(result.value)
        return into


sources = pytest.mark.parametrize("source", [list, iter, stream])
streams = pytest.mark.parametrize("source", [iter, stream])


@sources
@pytest.mark.parametrize("seed", range(12))
async def test_each_item_is_answered_once_and_in_order_whatever_the_timing(source, seed):
    draw = random.Random(seed)
    size, echo = draw.choice([0, 1, 7, 150]), Echo(lambda call: settle(draw.randrange(20)), concurrency=1 + seed % 5)
    results = []
    async for result in echo.map(source(range(size)), checks=[lambda value, item: value == item and item % 7 != 3]):
        results.append((result.item, result.value))
        await settle(draw.choice([0, 0, 40]))
    assert results == [(n, None if n % 7 == 3 else n) for n in range(size)]
    assert sorted(echo.items) == list(range(size))


@streams
async def test_a_slow_item_lets_only_so_many_others_pass(source):
    release = asyncio.Event()

    async def slow(call):
        if call.item == 0:
            await release.wait()

    echo, numbers = Echo(slow), itertools.count()
    async with aclosing(echo.map(source(numbers))) as results:
        first = asyncio.ensure_future(anext(results))
        await settle(10 * MOST_AHEAD)
        assert (len(echo.items), next(numbers) < MOST_AHEAD + 5) == (MOST_AHEAD, True)
        release.set()
        assert (await first).value == 0


async def test_an_item_may_wait_for_the_result_before_it():
    queue = asyncio.Queue()

    async def items():
        yield 0
        while (item := await queue.get()) < 5:
            yield item

    seen = []
    async for result in Echo().map(items()):
        seen.append(result.value)
        queue.put_nowait(result.value + 1)
    assert seen == [0, 1, 2, 3, 4]


async def test_one_map_can_feed_another():
    echo = Echo(concurrency=1)
    assert await echo.values(result.value * 2 async for result in echo.map(range(30))) == list(range(0, 60, 2))


@streams
@pytest.mark.parametrize("keeps_the_iterator", [False, True])
async def test_a_break_stops_the_paying(source, keeps_the_iterator):
    echo, before = Echo(lambda call: settle(3)), asyncio.all_tasks()
    async with echo.orchestrator:
        results = echo.map(source(itertools.count()))
        async for result in results:
            if result.item == 10:
                break
        if not keeps_the_iterator:
            del results
        await settle()
    assert len(echo.items) <= 11 + 2 * 4
    if not keeps_the_iterator:
        assert asyncio.all_tasks() == before


@streams
async def test_cancelling_the_reader_ends_the_calls(source):
    echo, before = Echo(lambda call: asyncio.Event().wait()), asyncio.all_tasks()
    reader = asyncio.create_task(echo.values(source(itertools.count())))
    await settle()
    reader.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reader
    await settle()
    assert (len(echo.items), asyncio.all_tasks()) == (4, before)


@sources
@pytest.mark.parametrize("shared", [False, True])
async def test_a_spent_budget_raises_after_the_results_that_were_paid_for(source, shared):
    budget, values = {"budget_usd": 0.05}, []
    echo = Echo(**budget if shared else {})
    with pytest.raises(PausedError, match=r"after 5 had ended: .*budget"):
        await echo.values(source(range(100)), values, **{} if shared else budget)
    assert (values[:5], len(echo.items)) == ([0, 1, 2, 3, 4], 5)


@streams
async def test_an_endless_map_pauses_when_the_account_has_closed(source):
    async def refuse(call):
        raise AccountError("no credit")

    with pytest.raises(PausedError, match="no credit"):
        await Echo(refuse).values(source(itertools.count()))


@streams
async def test_an_endless_map_pauses_when_nothing_passes(source):
    echo = Echo()
    with pytest.raises(PausedError, match="its check is probably wrong"):
        await echo.values(source(itertools.count()), output=Literal["never"])
    assert len(echo.items) < 30


async def test_a_question_holds_up_no_other_item():
    async def ask(call):
        return "Which?\nVERDICT: NEEDS_HUMAN" if call.item == 1 else None

    values = []
    with pytest.raises(PausedError, match=r"Which\?"):
        await Echo(ask).values(range(40), values)
    assert values == [0, None, *range(2, 40)]


@streams
@pytest.mark.parametrize("count", [0, 6])
async def test_an_iterable_that_fails_raises_after_its_items_have_climbed(source, count):
    def items():
        yield from range(count)
        raise OSError("the cursor is gone")

    async def small_fails(call):
        await settle(20)
        return "no number" if call.model == "small" else None

    values = []
    with pytest.raises(OSError, match="the cursor is gone"):
        await Echo(small_fails).values(source(items()), values, ladder=["small", "large"])
    assert values == list(range(count))


async def test_a_stop_from_outside_is_no_normal_end():
    echo = Echo()
    with pytest.raises(PausedError, match="told to stop"):
        async for _ in echo.map(stream(itertools.count())):
            echo.orchestrator.stop()


async def test_a_path_is_a_file_of_items_and_a_list_is_checked_first():
    Path("items.txt").write_text("3\n4\n")
    echo = Echo()
    assert await echo.values("items.txt") == [3, 4]
    with pytest.raises(InputError, match=r"map\[1\]"):
        await anext(echo.orchestrator.map("{{ item.text }}", [{"text": "a"}, {}]))
    with pytest.raises(InputError, match=r"write \{\{ item \}\} in place of \{item.text\}"):
        await anext(echo.orchestrator.map("Sort: {item.text}", ["a"]))
    with pytest.raises(InputError, match="not int"):
        await echo.values(5)
    assert len(echo.items) == 2


@sources
async def test_with_a_journal_an_unfinished_map_goes_on_with_no_call_repeated(source):
    first, second = (Echo(lambda call: settle(50), journal="journal.db") for _ in range(2))
    async with first.orchestrator:
        async for result in first.map(source(range(60))):
            if result.item == 20:
                break
    assert await second.values(source(range(60))) == list(range(60))
    assert sorted(first.items + second.items) == list(range(60))


async def test_a_finished_map_is_reused_only_if_asked_and_only_for_the_same_work():
    echo = Echo(journal="journal.db")
    for items, keys, calls in [
        ([1, 2], {}, 2),
        ([1, 2], {}, 2),
        ([0, 1, 2], {"resume": True}, 1),
        ([0, 1, 2], {"resume": True, "output": float}, 3),
    ]:
        echo.items.clear()
        assert (await echo.values(items, **keys), len(echo.items)) == (items, calls)


@sources
async def test_match_top_gives_its_results_in_order_and_compares_values(source):
    async def label(call):
        return Reply(str(call.item + (call.model == "small")), confidence=0.9, cost_usd=len(call.model) ** 9 / 1e9)

    runs, keys = [], {"ladder": ["small", "largest"], "match_top": 0.9, "compare": lambda a, b: abs(a - b) == 1}
    results = [one async for one in Echo(label).map(source(range(1500)), on_end=runs.append, **keys)]
    assert [one.item for one in results] == list(range(1500))
    assert sum(one.value == one.item + 1 for one in results) == runs[0].matches["map"].answered["small"] > 1000


@streams
async def test_match_top_refuses_an_endless_stream(source, monkeypatch):
    monkeypatch.setattr(mapping, "MOST_READ_FIRST", 50)
    with pytest.raises(InputError, match="need all the items first"):
        await Echo().values(source(itertools.count()), ladder=["small", "large"], match_top=0.9)


async def test_the_testing_kit_can_map():
    harness = Harness(backend=lambda call: call.prompt)
    assert [one.value async for one in harness.map(PROMPT, stream(range(3)), output=int)] == [0, 1, 2]
