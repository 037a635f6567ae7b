"""Running a CLI with its events going to a file, which we follow as it grows.

A pipe would lose some: Gemini CLI and OpenCode exit without waiting for a full pipe to drain.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Protocol

import anyio
import anyio.lowlevel

from orchestrator.core.errors import CallError
from orchestrator.processes.children import MAX_OUTPUT, Finished, run_process

_MOST_BYTES = 2**30
_POLL_SECONDS = 0.05
# Five seconds. Counting polls, not time, means that a suspended or starved process still gets its grace.
_GRACE_POLLS = 100
_POLLS_PER_LOOK = 4


class Follower(Protocol):
    def feed(self, line: bytes) -> bool:
        """Take a line of output, and say whether the CLI may go on. A line over `MAX_OUTPUT` arrives cut."""

    def look(self) -> None:
        """Look at whatever else the CLI writes."""

    def is_over(self) -> bool:
        """Whether the CLI has nothing left to do but exit."""


async def run_followed(
    argv: Sequence[str], stdin: str, cwd: Path, env: Mapping[str, str], file: Path, follower: Follower
) -> Finished:
    """Run the CLI until it exits, `follower` stops it, or it has lingered after its result."""
    finished = Finished(0, "", "")
    exited = anyio.Event()

    async def follow(stream: BinaryIO) -> None:
        await _follow(argv[0], stream, follower, exited)
        group.cancel_scope.cancel()

    file.touch()
    try:
        with file.open("rb") as stream:
            async with anyio.create_task_group() as group:
                group.start_soon(follow, stream)
                finished = await run_process(
                    ["sh", "-c", 'exec "$@" >>"$0"', str(file), *argv], stdin=stdin, cwd=cwd, env=env
                )
                exited.set()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return finished


async def _follow(name: str, stream: BinaryIO, follower: Follower, exited: anyio.Event) -> None:
    line = bytearray()
    polls = lingered = 0
    while os.fstat(stream.fileno()).st_size < _MOST_BYTES:
        last = exited.is_set()
        piece = stream.readline(MAX_OUTPUT)
        line += piece[: MAX_OUTPUT - len(line)]
        if piece.endswith(b"\n") or (last and not piece):
            if not follower.feed(bytes(line)) or not piece:
                return
            line.clear()
        if piece:
            await anyio.lowlevel.checkpoint()
            continue
        polls += 1
        lingered = lingered + 1 if follower.is_over() else 0
        if lingered > _GRACE_POLLS:
            return
        if polls % _POLLS_PER_LOOK == 0:
            follower.look()
        with anyio.move_on_after(_POLL_SECONDS):
            await exited.wait()
    if not follower.is_over():
        raise CallError(f"{name} printed over {_MOST_BYTES >> 30} GiB, and was ended")
