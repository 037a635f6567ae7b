"""Running a child process so that nothing of it outlives its call.

Each child leads its own process group and carries a mark in its environment. The group is ended when the call ends.
The mark finds whatever left the group, as daemons and coding agents' shells do.
"""

import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from itertools import count

import anyio
from anyio.abc import ByteReceiveStream, Process
from msgspec import Struct

from orchestrator.core.calls import Reply
from orchestrator.core.errors import CallError
from orchestrator.core.secrets import Secrets, is_secret, secrets_in_use
from orchestrator.processes.environment import REPOSITORY_VARIABLES
from orchestrator.processes.machine import moved, trouble_behind
from orchestrator.processes.reaper import MARK, Reaper, descendants, end_marked
from orchestrator.processes.stopped_time import Countdown

MAX_OUTPUT = 16 * 2**20
MAX_ERRORS = 64 * 2**10
# How long a child has to clean up after SIGTERM, and how long its pipes may stay open once it has gone.
_GRACE = 0.5
_CUT = b"\n[... cut ...]\n"


class Finished(Struct, frozen=True):
    """`cut` says that stdout passed its limit, so that only its head and tail are here.

    `stderr` is redacted, so any part of it may be quoted.
    """

    returncode: int
    stdout: str
    stderr: str
    cut: bool = False


class _Children:
    """The children of one run."""

    def __init__(self, mark: str, secret_names: Collection[str]) -> None:
        self.guard = Reaper(mark)
        self.numbers = count()
        self._secret_names = secret_names
        self._environment: dict[str, str] | None = None

    def environment(self) -> dict[str, str]:
        if self._environment is None:
            # An inherited GIT_DIR would send an agent's commit to the user's own index.
            hidden = {*self._secret_names, *REPOSITORY_VARIABLES}
            self._environment = {k: v for k, v in os.environ.items() if k not in hidden and not is_secret(k)}
        return self._environment


_children: ContextVar[_Children] = ContextVar("children")


@asynccontextmanager
async def supervised(mark: str | None = None, secrets: Secrets | None = None) -> AsyncIterator[None]:
    """End every process that `run_process` starts within, at the latest on leaving or when we are killed.

    `secrets` are in use within. By default they are those of our environment.
    """
    secrets = secrets or Secrets(os.environ)
    children = _Children(mark or os.urandom(8).hex(), secrets.names)
    token = _children.set(children)
    try:
        with secrets.in_use():
            yield
    finally:
        _children.reset(token)
        children.guard.close()


def argv_of(command: str | Sequence[str]) -> Sequence[str]:
    """A command as users write it: a list is run as it is, and one string is a shell line."""
    return ("sh", "-c", command) if isinstance(command, str) else command


async def run_process(
    argv: Sequence[str],
    *,
    stdin: str = "",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[bytes], None] | None = None,
    max_output: int = MAX_OUTPUT,
) -> Finished:
    """Run a program to its end. Its environment is ours less every secret, plus `env`.

    With `on_line`, stdout goes there a line at a time and is not kept; a line over `max_output` arrives cut.
    An exception from `on_line` ends the process and is raised here. So is `CallError`, if it cannot start, and
    `MachineError`, if it cannot start now.
    """
    children = _children.get(None)
    if children is None:
        async with supervised():
            return await run_process(argv, stdin=stdin, cwd=cwd, env=env, on_line=on_line, max_output=max_output)
    mark = f"{children.guard.mark}/{next(children.numbers)}/"
    # An outer run's mark stays, so that it still finds us when we are its back end.
    marks = f"{os.environ.get(MARK, '')} {mark}".strip()
    try:
        children.guard.start()
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                argv,
                cwd=cwd,
                env={**children.environment(), **(env or {}), MARK: marks},
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                start_new_session=True,
            )
    except (OSError, ValueError, RuntimeError) as error:
        failure = CallError(f"cannot start {argv[0]}: {error}", spent=Reply(cost_usd=0.0))
        # A worktree that is gone was removed by its own agent or check.
        gone = None if env and "ORCHESTRATOR_WORKTREE" in env else moved(cwd)
        raise trouble_behind(error) or gone or failure from error
    children.guard.watch(process.pid)
    stdout, stderr = _Output(max_output, on_line), _Output(MAX_ERRORS)
    clean = False
    try:
        clean = await _communicate(process, stdin, stdout, stderr)
    finally:
        with anyio.CancelScope(shield=True):
            if not clean:
                await _end(process, mark, children.guard.since)
            children.guard.forget(process.pid)
            await process.aclose()
    if stdout.error:
        raise stdout.error
    return Finished(process.returncode or 0, stdout.text(), secrets_in_use().redact(stderr.text()), stdout.cut)


async def _communicate(process: Process, stdin: str, stdout: "_Output", stderr: "_Output") -> bool:
    """Whether the process ended by itself and nothing else held its pipes."""
    grace = None
    async with anyio.create_task_group() as pipes:
        if stdin:
            pipes.start_soon(_feed, process, stdin)
        pipes.start_soon(stdout.drain, process.stdout, pipes.cancel_scope)
        pipes.start_soon(stderr.drain, process.stderr, pipes.cancel_scope)
        await process.wait()
        _signal_group(process.pid, signal.SIGKILL)
        grace = Countdown(pipes.cancel_scope, _GRACE)
    if grace:
        grace.stop()
    return not pipes.cancel_scope.cancelled_caught and not stdout.error


async def _feed(process: Process, text: str) -> None:
    assert process.stdin is not None
    # A program is free to exit without reading.
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
        await process.stdin.send(text.encode(errors="replace"))
        await process.stdin.aclose()


async def _end(process: Process, mark: str, since: float) -> None:
    family = descendants(process.pid) if process.returncode is None else []
    _signal_group(process.pid, signal.SIGTERM)
    with anyio.move_on_after(_GRACE):
        await process.wait()
    end_marked(mark, since, family)
    _signal_group(process.pid, signal.SIGKILL)


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


class _Output:
    """The head and the tail of a stream, or of its current line."""

    def __init__(self, most: int, on_line: Callable[[bytes], None] | None = None) -> None:
        self._most = most
        self._secrets = secrets_in_use()
        # Each end is kept with room to spare, in which a secret that the cut runs through is still whole.
        self._half = most // 2 + self._secrets.reach
        self._on_line = on_line
        self._kept = bytearray()
        self.cut = False
        self.error: Exception | None = None

    async def drain(self, stream: ByteReceiveStream | None, scope: anyio.CancelScope) -> None:
        assert stream is not None
        try:
            async for chunk in stream:
                if self._on_line:
                    *ends, chunk = chunk.split(b"\n")
                    for end in ends:
                        self._keep(end)
                        self._on_line(self._take())
                self._keep(chunk)
            if self._on_line and self._kept:
                self._on_line(self._take())
        except Exception as error:
            self.error = error
            scope.cancel()

    def text(self) -> str:
        return self._take().decode(errors="replace")

    def _keep(self, chunk: bytes) -> None:
        self._kept += chunk
        # Trimming only after a further half has built up keeps the copying linear.
        if len(self._kept) > 3 * self._half:
            self._kept[self._half : -self._half] = _CUT

    def _take(self) -> bytes:
        kept, self._kept = bytes(self._kept), bytearray()
        if len(kept) <= self._most:
            return kept
        self.cut, spare = True, self._secrets.reach
        head, tail = self._redacted(kept[: self._half]), self._redacted(kept[-self._half :])
        return head[: max(len(head) - spare, 0)] + _CUT + tail[spare:]

    def _redacted(self, part: bytes) -> bytes:
        return self._secrets.redact(part.decode(errors="replace")).encode()
