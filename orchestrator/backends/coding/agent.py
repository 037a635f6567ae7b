"""One call to a coding agent: settings in a scratch folder, a process, and the reading of its events."""

import os
import re
import shlex
import shutil
import signal
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import ClassVar

import anyio.to_thread
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.coding.conversation import SCRATCH_PREFIX, Conversation
from orchestrator.backends.coding.event_reader import EventReader
from orchestrator.backends.coding.events import run_followed
from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.prompts import continuation
from orchestrator.backends.failures import UNBILLED
from orchestrator.core.calls import NO_MODEL, Backend, Call, Progress, Reply
from orchestrator.core.errors import AccountError, CallError, InputError, NotReadyError, TransientError
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from orchestrator.processes.children import Finished

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ROOM = 2**16
# As we see a signal, and as a shell or a launcher reports it.
_KILLED = {code for number in (signal.SIGKILL, signal.SIGTERM) for code in (-number, 128 + number)}
# A CLI that is killed more often than this is probably killed by its own work.
_MOST_KILLS = 2


class Try(Struct, frozen=True):
    """One process for a call. Only we can read `scratch`, which goes when the call ends."""

    call: Call
    grants: Grants
    scratch: Path
    # Where the CLI is to write its transcript, and whether a later try may read it.
    transcript: Path
    is_kept: bool
    # What earlier tries have left of the back end's `max_turns`.
    max_turns: int | None
    # The conversation to go on with, as `find_session` names it, and the turn that takes it up.
    session: str | None
    continuation: str

    def turn(self, first: str) -> str:
        """What to say: `first`, unless the conversation has begun already."""
        return self.continuation if self.session else first


class Launch(Struct, frozen=True):
    """How to start a CLI for one call. `env` holds the keys that it needs, since it inherits none."""

    arguments: Sequence[str]
    stdin: str
    env: Mapping[str, str]


class CodingAgent(Backend):
    """A CLI that edits files. The back end's type is also the name of its program and of its runtime."""

    edits_files = True
    reports_usage = True

    package: ClassVar[str]
    login: ClassVar[str]
    event_reader: ClassVar[type[EventReader]]
    # Efforts that the CLI cannot act on.
    refused_efforts: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec
        self.name = self.runtime = spec.type
        self.argv = list(spec.argv or [self.name])
        self._lacks_sandbox = False

    @abstractmethod
    def launch(self, this: Try) -> Launch:
        """Write what the CLI needs into the scratch folder."""

    @abstractmethod
    def find_session(self, transcript: Path) -> str | None:
        """The conversation that an earlier try left in this folder, if there is one."""

    def can_sandbox(self, grants: Grants) -> bool:
        """Whether the CLI can confine commands on this machine. It may block."""
        return False

    @contextmanager
    def running(self, this: Try) -> Iterator[None]:
        """Whatever must be done before the CLI starts and undone after it has ended."""
        yield

    async def __call__(self, call: Call, /) -> Reply:
        # Found on our own PATH: the call's may lead into the repository.
        if not (program := shutil.which(self.argv[0])):
            raise CallError(self._not_installed(), spent=UNBILLED)
        call = replace(call, asks_verdict=call.asks_verdict is not False)
        if self.enforces_budget and call.budget_usd and call.report:
            # Otherwise a stop before the first answer would be charged the whole share.
            call.report(Progress(spent=UNBILLED))
        grants = Grants.of(call)
        sandboxed = not self._lacks_sandbox and await anyio.to_thread.run_sync(self.can_sandbox, grants)
        with TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True) as folder:
            scratch = Path(folder).resolve()
            conversation = Conversation(self.name, call, grants.cwd, scratch)
            conversation.open()
            while True:
                this = self._next_try(call, replace(grants, sandboxed=sandboxed), scratch, conversation)
                events, finished = await self._run(program, this, conversation)
                if sandboxed and events.lacks_sandbox(finished):
                    self._lacks_sandbox, sandboxed = True, False
                else:
                    try:
                        return self._reply(events, finished, this)
                    except CallError as error:
                        if type(error) is not CallError:
                            raise
                        # A CLI that could not write its events cannot say so. This raises if the disk is full.
                        (this.scratch / "room").write_bytes(bytes(_ROOM))
                        if finished.returncode in _KILLED and this.is_kept and conversation.count_kill() <= _MOST_KILLS:
                            killed = f"{self.name} was killed, perhaps for want of memory"
                            raise TransientError(killed, spent=error.spent) from None
                        if events.begun or not this.session:
                            raise
                # Start afresh on the edits, since the CLI or the provider will not have the old conversation.
                conversation.forget()

    def _next_try(self, call: Call, grants: Grants, scratch: Path, conversation: Conversation) -> Try:
        earlier, most = conversation.earlier, self.spec.max_turns
        return Try(
            call,
            grants,
            Path(mkdtemp(prefix="", dir=scratch)),
            conversation.folder,
            conversation.is_kept,
            # One request is always left, in which work that is done can be reported.
            most and max(most - earlier.turns, 1),
            self.find_session(conversation.folder),
            continuation(call, grants.cwd, Path(earlier.cwd)),
        )

    async def _run(self, program: str, this: Try, conversation: Conversation) -> tuple[EventReader, Finished]:
        cwd = this.grants.cwd
        events = self.event_reader(this.call, this.grants, this.max_turns)
        events.denied += conversation.earlier.denied
        events.on_change = conversation.note
        events.watch(this.transcript)
        launch = self.launch(this)
        argv = [program, *self.argv[1:], *launch.arguments]
        env = {**(this.call.env or {}), "PWD": str(cwd), **launch.env}
        try:
            with self.running(this):
                finished = await run_followed(argv, launch.stdin, cwd, env, this.scratch / "events", events)
        finally:
            # A call that is stopped has been paid for up to here.
            events.look()
        with suppress(OSError):
            events.read_files(this.scratch)
        if not events.begun:
            conversation.roll_back()
        return events, finished

    def _reply(self, events: EventReader, finished: Finished, this: Try) -> Reply:
        # Errors come in colour, and name our copies of the user's settings.
        stderr = _COLOUR.sub("", finished.stderr).replace(f"{this.scratch}/", "")
        try:
            reply = events.reply(self.name, replace(finished, stderr=stderr))
            return replace(reply, was_asked=bool(this.call.asks_verdict))
        except AccountError as error:
            if error.kind != "login":
                raise
            fix = f"Check the key in {self.spec.api_key_env}" if self.spec.api_key_env else self.login
            if self.spec.base_url and not self.spec.api_key_env:
                fix = f"Name the key for {self.spec.base_url} with api_key_env"
            raise AccountError(
                f"{self.name} could not log in ({str(error).rstrip('.')}). {fix}", "login", spent=error.spent
            ) from None

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        for route in routes:
            if route.effort in self.refused_efforts:
                raise InputError(
                    f"{self.name} has no effort '{route.effort}' for {route.model}; choose another, "
                    "or list the model's efforts under [models] in orchestrator.toml",
                    at=("backend",),
                )
        if (name := self.spec.api_key_env) and not os.environ.get(name):
            raise NotReadyError(f"api_key_env names {name}, which is not set", at=("backend", "api_key_env"))
        if os.sep in self.argv[0]:
            # A relative path would mean something else in a worktree.
            self.argv[0] = str((cwd / Path(self.argv[0]).expanduser()).absolute())
        if not shutil.which(self.argv[0]):
            raise NotReadyError(self._not_installed(), at=("backend",))

    def describe(self) -> str:
        return shlex.join(self.argv) + (f" at {self.spec.base_url}" if self.spec.base_url else "")

    def own_key(self) -> str | None:
        """The key to use in place of the user's login, which `base_url` must never get. None to use the login."""
        if self.spec.api_key_env:
            return os.environ.get(self.spec.api_key_env, "")
        return "none" if self.spec.base_url else None

    def _not_installed(self) -> str:
        return (
            f"cannot find the program {self.argv[0]}. Install it with `npm install -g {self.package}`, "
            "or give its path as the back end's argv"
        )


def inherited(*prefixes: str) -> dict[str, str]:
    """Our variables whose names start so, keys included."""
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def variable(call: Call, name: str) -> str:
    """A variable as the CLI would see it."""
    return (call.env or {}).get(name, os.environ.get(name, ""))


def option(flag: str, value: object) -> list[str]:
    """A flag, unless there is nothing to say. Joined by `=`, a value cannot be taken for another flag."""
    return [] if value is None or value in NO_MODEL else [f"{flag}={value}"]
