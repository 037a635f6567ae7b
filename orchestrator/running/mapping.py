"""`map`: one batch, prepared from any iterable, found again in a journal, and read in order."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Container, Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.core.digests import Digests
from orchestrator.core.errors import InputError, PausedError
from orchestrator.engine.prepared_run import MOST_PARKED, PreparedRun
from orchestrator.journal.store import Journal
from orchestrator.results.values import Run, TaskResult
from orchestrator.running.async_items import AsyncItems
from orchestrator.running.handle import RunHandle
from orchestrator.running.in_order import MOST_AHEAD, InOrder
from orchestrator.workflow.templates import is_template, references

# A stream that must be read to its end before the first call may turn out to have none.
MOST_READ_FIRST = 1_000_000
_FORMAT_FIELD = re.compile(r"\{ ?item\b[^{}\n]{0,40}\}")
_ENDLESS = (
    f"`match_top` and Temporal need all the items first, and this stream has over {MOST_READ_FIRST:,}. "
    "Give a list or a file, or map it in parts."
)


def check_prompt(prompt: str) -> None:
    """A prompt in the style of `str.format` would buy the same answer for every item."""
    if isinstance(prompt, str) and not is_template(prompt) and (found := _FORMAT_FIELD.search(prompt)):
        raise InputError(f"the prompt of `map` is a template: write {{{{ item }}}} in place of {found[0]}.")


def check_items_are_sent(prepared: PreparedRun) -> None:
    """A model's API gets an item only through a template. Other back ends may read `call.item`, or act for each."""
    (task,) = prepared.tasks
    if not all(name in prepared.specs and backend.sends_files for name, backend in prepared.backends.items()):
        return
    templates = (task.prompt, task.agent_from or "", *task.attached)
    if not any(name == "item" for text in templates for name, *_ in references(text)):
        raise InputError(
            "the model would never see the items of `map`: write {{ item }} in the prompt. "
            "To send one prompt many times, give a `range`."
        )


def is_stream(items: Any) -> bool:
    """Whether these are plain items that are read as the run goes. A list or a file is checked whole before that."""
    return isinstance(items, Iterable) and not isinstance(items, str | bytes | list | tuple)


async def source_of(items: Any, is_read_first: bool) -> Any:
    """What stands as the batch's `for_each`."""
    if isinstance(items, AsyncIterable):
        return await _all_of(items) if is_read_first else AsyncItems(items)
    if is_stream(items):
        return _limited(items) if is_read_first else iter(items)
    if not isinstance(items, str | os.PathLike | list | tuple):
        raise InputError(f"`map` takes an iterable of items or the path of a file, not {type(items).__name__}.")
    return items


def with_its_run(
    prepared: PreparedRun, journal: str | os.PathLike[str] | None, resume: bool | None, in_progress: Container[str]
) -> PreparedRun:
    """The run is named after all that decides its answers but the items, and goes on from the last of that name."""
    if journal is None:
        if resume:
            raise InputError("`resume` needs a `journal=` to go on from.")
        return prepared
    (task,) = prepared.tasks
    work = [Digests(prepared.workflow).of_batch(task), *sorted(one.describe() for one in prepared.backends.values())]
    name = f"{task.name}-{blake2b(ascii(work).encode(), digest_size=5).hexdigest()}"
    prepared = replace(prepared, workflow=replace(prepared.workflow, name=name))
    if resume is False or not Path(journal).exists():
        return prepared
    with Journal(journal) as opened:
        same = (one for one in opened.runs() if one.name == name and one.run not in in_progress)
        last = next((one for one in same if one.status not in ("running", "detached")), None)
    if last and (resume or last.status in ("paused", "interrupted")):
        return replace(prepared, resumes=last.run)
    return prepared


async def results_of(
    prepare: Callable[[], Awaitable[PreparedRun]],
    start: Callable[[PreparedRun, Callable[[TaskResult], None]], RunHandle],
    is_stored: bool,
    on_end: Callable[[Run], None] | None,
) -> AsyncGenerator[TaskResult, None]:
    """`start` begins a run, and has each of its results given to a function."""
    prepared = await prepare()
    source = prepared.tasks[0].for_each
    stream = source if isinstance(source, AsyncItems) else None
    most_ahead = MOST_PARKED if prepared.is_batched else MOST_AHEAD
    order = InOrder(prepared.concurrency, lambda: stream is None or stream.is_ready, most_ahead)
    handle = start(replace(prepared, pace=order), order.add)
    assert handle.task is not None
    handle.task.add_done_callback(lambda _: order.close())
    reading = asyncio.create_task(stream.read(order.wake)) if stream else None
    try:
        while result := await order.take():
            yield result
    except BaseException as error:
        if reading:
            reading.cancel()
        # A journal can keep the calls in flight for the next time, so a `break` lets them finish.
        await _end(handle, now=not (is_stored and isinstance(error, GeneratorExit)))
        raise
    if reading:
        reading.cancel()
    run = handle.task.result()
    if on_end:
        on_end(run)
    if order.error:
        raise order.error
    if run.status == "paused" or run.reason:
        raise PausedError(_why_paused(run))


async def _end(handle: RunHandle, now: bool) -> None:
    try:
        handle.stop(now, "its results were no longer read")
        await handle.ended.wait()
    finally:
        if not handle.ended.is_set():
            handle.stop(now=True)


def _why_paused(run: Run) -> str:
    ended = sum(count for status, count in run.counts.items() if status not in ("pending", "paused"))
    reasons = (result.reason for result in run.tasks.values() if result.reason)
    reason = run.reason or next(reasons, "it was stopped")
    return f"`map` paused with items left, after {ended:,} had ended: {reason}"


def _limited(items: Iterable[Any]) -> Iterator[Any]:
    for count, item in enumerate(items):
        if count == MOST_READ_FIRST:
            raise InputError(_ENDLESS)
        yield item


async def _all_of(items: AsyncIterable[Any]) -> list[Any]:
    found: list[Any] = []
    async for item in items:
        if len(found) == MOST_READ_FIRST:
            raise InputError(_ENDLESS)
        found.append(item)
    return found
