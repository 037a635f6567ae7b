"""A hook as the user gives it: from Python, on the command line, or in their own settings."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.processes.reaper import MARK
from orchestrator.project.settings import convert_table, read_toml, user_settings_path

EVENTS = ("ended", "paused", "question", "accepted")
_TIMEOUT = 30.0

Command = str | Sequence[str] | Callable[[dict[str, Any]], object]


class Hook(Struct, frozen=True):
    """`command` is a shell line, a program with its arguments, or a function of the event. It is run for those `on`.

    One that is `kept` is run again by each resume of its run, until another kept one is given.
    """

    command: Command
    on: Sequence[str] = EVENTS
    timeout: float = _TIMEOUT
    cwd: str | None = None
    kept: bool = False

    @property
    def key(self) -> str:
        """The same for the same hook in a later session."""
        named = getattr(self.command, "__qualname__", type(self.command)) if callable(self.command) else self.command
        return sha256(ascii(named).encode()).hexdigest()[:16]

    @property
    def program(self) -> str:
        """What messages call it. The rest of a command may hold a webhook's secret."""
        if callable(self.command):
            return getattr(self.command, "__name__", type(self.command).__name__)
        word = self.command.split()[0] if isinstance(self.command, str) else self.command[0]
        return word.partition("=")[0] + "=…" * ("=" in word)


def checked(hooks: Iterable[Hook | Command], cwd: str) -> list[Hook]:
    """Each as a `Hook` with its folder."""
    if isinstance(hooks, str | Hook) or callable(hooks):
        hooks = [hooks]
    return [_checked(hook if isinstance(hook, Hook) else Hook(hook), cwd) for hook in hooks]


def _checked(hook: Hook, cwd: str) -> Hook:
    command, on = hook.command, (hook.on,) if isinstance(hook.on, str) else tuple(hook.on)
    words = [command] if isinstance(command, str) else command if isinstance(command, list | tuple) else []
    if callable(command):
        if hook.kept:
            raise InputError("a function cannot be kept as a hook. Give it again when you resume.")
    elif not (words and all(isinstance(word, str) for word in words) and words[0].strip()):
        raise InputError("a hook needs a command: a shell line, or a list of a program and its arguments.")
    for name in on or ("",):
        if name not in EVENTS:
            raise InputError(f"a hook has no event '{name}'.{did_you_mean(name, EVENTS)} It takes {', '.join(EVENTS)}.")
    if not (isinstance(hook.timeout, int | float) and 0 < hook.timeout <= 86400):
        raise InputError(f"a hook's timeout is a number of seconds, above 0 and up to 86,400, not {hook.timeout!r}.")
    return replace(hook, on=on, cwd=str(Path(cwd, hook.cwd or ".")))


def from_option(text: str) -> Hook:
    """`COMMAND`, or `EVENT,EVENT:COMMAND`."""
    if named := re.match(r"\s*(\w+(?:\s*,\s*\w+)*):(.*)", text, re.DOTALL):
        return Hook(named[2].strip(), re.findall(r"\w+", named[1].lower()), kept=True)
    return Hook(text, kept=True)


class _Written(Struct, frozen=True, forbid_unknown_fields=True):
    command: str | Sequence[str]
    on: str | Sequence[str] = EVENTS
    timeout: float = _TIMEOUT


class _UserSettings(Struct, frozen=True, forbid_unknown_fields=True):
    hooks: Sequence[_Written] = ()


def users_hooks() -> list[Hook]:
    """Those in the user's settings. They run in that file's folder, where no repository can supply their programs.

    A run that an agent, a check or a hook has started gets none, or a hook could set itself off for ever.
    """
    path = user_settings_path()
    if os.environ.get(MARK) or not os.path.lexists(path):
        return []
    written = convert_table(read_toml(path), _UserSettings, str(path)).hooks
    try:
        return checked([Hook(one.command, one.on, one.timeout) for one in written], str(path.parent))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
