"""Giving one hook its events, one at a time. What it fails on is written down and reported, and never repeated."""

import json
import os
import re
from collections.abc import Callable, Iterable
from inspect import isawaitable

import anyio

from orchestrator.core.errors import CallError, MachineError
from orchestrator.core.findings import one_line
from orchestrator.engine.session import POLL_SECONDS
from orchestrator.hooks.hook import Hook
from orchestrator.hooks.outbox import Outbox, missed_path
from orchestrator.processes.children import argv_of, run_process
from orchestrator.processes.threads import in_thread

_MOST_OUTPUT = 4096


class Delivery:
    """`key` is what the hook's events are filed under."""

    def __init__(self, hook: Hook, key: str, outbox: Outbox, run: str, warn: Callable[[str], None]) -> None:
        self.hook, self.key = hook, key
        self.failures = 0
        self._outbox = outbox
        self._run = run
        self._warn = warn
        self._woken = anyio.Event()
        self._closing = False

    def add(self, body: bytes, routine: bool) -> None:
        self._outbox.add(self.key, body, routine)
        self._woken.set()

    def close(self) -> None:
        """No more events will come, so `run` returns once it has given out those that wait."""
        self._closing = True
        self._woken.set()

    async def run(self) -> None:
        await self._look_for_program()
        stored = 0
        while (waiting := self._outbox.first(self.key)) or not self._closing:
            if waiting is None:
                self._woken = anyio.Event()
                await self._woken.wait()
            elif waiting[0] > stored and not self._closing:
                # A hook may call `show` or `approve`, which know of the event only after the journal's next commit.
                stored = self._outbox.last
                await anyio.sleep(2 * POLL_SECONDS)
            else:
                in_time = await self.give(waiting[1])
                self._outbox.remove(waiting[0])
                if self._closing and not in_time:
                    return

    async def give(self, body: bytes) -> bool:
        """Whether the hook returned within its timeout."""
        fault: str | None = f"did not end within {self.hook.timeout:g} s"
        with anyio.move_on_after(self.hook.timeout) as limit:
            fault = await self._fault_of(body)
        if fault:
            self.failures += 1
            kept = keep_missed(self._run, [body])
            if self.failures == 1:
                self._warn(f"the hook {self.hook.program} {fault.rstrip('.')}. The events that it fails on {kept}.")
        return not limit.cancelled_caught

    async def _fault_of(self, body: bytes) -> str | None:
        command = self.hook.command
        try:
            if callable(command):
                if isawaitable(returned := await in_thread(command, json.loads(body))):
                    await returned
                return None
            # It is the user's own command, and needs their tokens to post or push.
            done = await run_process(
                argv_of(command), stdin=body.decode(), cwd=self.hook.cwd, env=os.environ, max_output=_MOST_OUTPUT
            )
        except (Exception, SystemExit) as error:
            return f"failed: {one_line(str(error) if isinstance(error, CallError) else repr(error))}"
        said = one_line(done.stderr.strip().rpartition("\n")[2])
        return f"exited with {done.returncode}{f': {said}' if said else ''}" if done.returncode else None

    async def _look_for_program(self) -> None:
        """A slip in a name is better heard of now than in the morning."""
        name = self.hook.program
        if callable(self.hook.command) or not re.fullmatch(r"[\w./][\w./-]*", name):
            return
        try:
            argv = ("sh", "-c", 'case $1 in */*) test -x "$1";; *) command -v "$1";; esac', "sh", name)
            if (await run_process(argv, cwd=self.hook.cwd)).returncode:
                self._warn(f"the hook {name} is not a program that can be run from {self.hook.cwd}.")
        except (CallError, MachineError) as error:
            self._warn(f"the hook {name} cannot be run: {error}")


def keep_missed(run: str, bodies: Iterable[bytes]) -> str:
    """Write events down for the user, and say where they are."""
    path = missed_path(run)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        with path.open("ab") as file:
            file.writelines(bodies)
    except OSError as error:
        return f"are lost, since {path} cannot be written: {error.strerror}"
    return f"are in {path}"
