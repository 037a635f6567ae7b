"""One call to a coding agent: settings in a scratch folder, a process, and the reading of its events."""

import os
import re
import shlex
import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.coding.event_reader import EventReader
from orchestrator.backends.coding.events import run_followed
from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.failures import UNBILLED
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply
from orchestrator.core.errors import AccountError, CallError, InputError, NotReadyError
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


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
    # Efforts and keys of the back end's mapping that the CLI cannot act on.
    refused_efforts: ClassVar[tuple[str, ...]] = ()
    refused_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec
        self.name = self.runtime = spec.type
        self.argv = list(spec.argv or [self.name])

    @abstractmethod
    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        """Write what the CLI needs into `scratch`, which only we can read and which goes when the call ends."""

    async def __call__(self, call: Call, /) -> Reply:
        # Found on our own PATH: the call's may lead into the repository.
        if not (program := shutil.which(self.argv[0])):
            raise CallError(self._not_installed(), spent=UNBILLED)
        call = replace(call, asks_verdict=call.asks_verdict is not False)
        grants = Grants.of(call)
        events = self.event_reader(call, grants, self.spec.max_turns)
        with TemporaryDirectory(prefix="orchestrator-call-", ignore_cleanup_errors=True) as scratch:
            launch = self.launch(call, grants, Path(scratch).resolve())
            argv = [program, *self.argv[1:], *launch.arguments]
            env = {**(call.env or {}), "PWD": str(grants.cwd), **launch.env}
            finished = await run_followed(argv, launch.stdin, grants.cwd, env, Path(scratch, "events"), events.feed)
            events.read_files(Path(scratch))
        # Errors come in colour, and name our copies of the user's settings.
        stderr = _COLOUR.sub("", finished.stderr).replace(f"{scratch}/", "")
        try:
            return replace(events.reply(self.name, replace(finished, stderr=stderr)), was_asked=call.asks_verdict)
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
        for key in ("temperature", "reply", *self.refused_keys):
            if getattr(self.spec, key) != getattr(BackendSpec(self.spec.type), key):
                raise InputError(f"the {self.name} back end cannot set {key}; remove it", at=("backend", key))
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
