"""Command checks run side by side, except one that asks to run alone: they may compete for a port or a database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.lowlevel import RunVar


class Turn:
    """`shared` says whether another check ran at any time during this one."""

    shared = False


class _Turns:
    def __init__(self) -> None:
        # Held for the whole of a turn alone, and only in passing for any other.
        self.entry = anyio.Lock(fast_acquire=True)
        self.running: set[Turn] = set()
        self.none_running = anyio.Event()


_turns: RunVar[_Turns] = RunVar("turns")


@asynccontextmanager
async def turn(alone: bool = False) -> AsyncIterator[Turn]:
    if (turns := _turns.get(None)) is None:
        _turns.set(turns := _Turns())
    own = Turn()
    async with turns.entry:
        if alone:
            if turns.running:
                await turns.none_running.wait()
            yield own
            return
        if len(turns.running) == 1:
            next(iter(turns.running)).shared = True
        elif not turns.running:
            turns.none_running = anyio.Event()
        own.shared = bool(turns.running)
        turns.running.add(own)
    try:
        yield own
    finally:
        turns.running.remove(own)
        if not turns.running:
            turns.none_running.set()
