"""Running a command's event loop so that signals end it, also when the loop is stuck or a thread never ends.

The command hears each signal and stops in good order. If the process is still there a little after the last one, the
watchdog ends it. That is as safe as a crash: the journal has every finished call, and the guard ends the children.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn, TypeVar

import anyio
import click

from orchestrator.cli import watchdog
from orchestrator.cli.main import EXIT_INTERRUPTED

GRACE = 5.0

_Result = TypeVar("_Result")
# What is never undone. Collecting it would end the watchdog.
_kept: list[ExitStack] = []


def run_with_signals(
    main: Callable[[AsyncIterator[int]], Awaitable[_Result]],
    numbers: Sequence[signal.Signals],
    last: int = 2,
    grace: float = GRACE,
) -> _Result:
    """Run `main`, which is given the signals as they come. The process ends within `grace` of signal number `last`."""
    heard: list[int] = []
    waiting: asyncio.Queue[int] = asyncio.Queue()

    async def received() -> AsyncIterator[int]:
        while True:
            # A signal that the system hands to another thread does not wake the loop.
            with anyio.move_on_after(1) as idle:
                number = await waiting.get()
            if not idle.cancelled_caught:
                yield number

    async def listening() -> _Result:
        loop = asyncio.get_running_loop()

        def hear(number: int, _: object) -> None:
            heard.append(number)
            if not loop.is_closed():
                loop.call_soon_threadsafe(waiting.put_nowait, number)

        for number in numbers:
            undo.callback(signal.signal, number, signal.signal(number, hear))
        try:
            return await main(received())
        finally:
            # Closing the loop waits for its executor's threads, and the results should not wait for an abandoned one.
            loop.set_default_executor(ThreadPoolExecutor())

    with ExitStack() as undo:
        pipe = undo.enter_context(_watched(numbers, last, grace))
        try:
            return anyio.run(listening)
        finally:
            if heard:
                # The watchdog stays, since the interpreter waits for threads as it exits.
                _kept.append(undo.pop_all())
                click.get_current_context().call_on_close(lambda: _start_countdown(pipe, bytes(heard[:1] * last)))


@contextmanager
def _watched(numbers: Sequence[signal.Signals], last: int, grace: float) -> Iterator[int]:
    """Start the watchdog, and give the pipe on which it hears of signals."""
    argv = [sys.executable, "-I", "-S", watchdog.__file__, *map(str, (os.getpid(), grace, last, *map(int, numbers)))]
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as process,
        ExitStack() as undo,
    ):
        assert process.stdin is not None
        undo.callback(process.kill)
        os.set_blocking(pipe := process.stdin.fileno(), False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(pipe))
        undo.callback(signal.signal, watchdog.LEAVE, signal.signal(watchdog.LEAVE, _leave))
        yield pipe


def _start_countdown(pipe: int, signals: bytes) -> None:
    with suppress(OSError):
        os.write(pipe, signals)


def _leave(*_: object) -> NoReturn:
    with suppress(OSError):
        # A progress display that is cut short has left the cursor hidden.
        cursor = b"\x1b[?25h\n" if os.isatty(2) else b""
        os.write(2, cursor + b"Something would not stop, so it was left behind. `orchestrate resume` goes on.\n")
    os._exit(EXIT_INTERRUPTED)
