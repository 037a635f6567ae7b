"""Reading a CLI's stream of JSON events. The exit code says too little: a denied tool exits 0, a rate limit 1."""

import errno
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec.structs import astuple

from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.transcripts import decoded
from orchestrator.backends.failures import UNBILLED, UNCOUNTED, failure
from orchestrator.backends.served import served_warnings
from orchestrator.core.actions import Action
from orchestrator.core.calls import Call, Progress, Reply, ReportedUsage, Usage
from orchestrator.core.errors import CallError
from orchestrator.processes.children import MAX_OUTPUT, Finished

TURN_LIMIT = "the agent reached its turn limit"
REFUSED = "the model refused"
CUT_OFF = "the reply reached the output limit"

# How often a CLI may repeat a request, and how long it may wait to. Past that, the run does the waiting.
RETRIES = 2
LONGEST_WAIT = 30

Kind = Literal["command", "edit", "read", "tool", "denied"]

_MOST_DENIED = 20
_LONGEST_ERROR = 800
_LARGEST = 1e15
_SUBJECTS = ("command", "file_path", "filePath", "notebook_path", "dir_path", "path", "pattern")
# What a CLI says when it is this machine that has run out of something.
_SHORTAGES = {
    errno.ENOSPC: re.compile(r"\bENOSPC\b|no space left on device|database or disk is full", re.IGNORECASE),
    errno.EDQUOT: re.compile(r"\bEDQUOT\b|disk quota exceeded", re.IGNORECASE),
    errno.EMFILE: re.compile(r"\bE[MN]FILE\b|too many open files", re.IGNORECASE),
}


class EventReader(ABC):
    """What the events of one call have shown so far. Unknown or malformed events are ignored."""

    # The kind of action that each of the CLI's tools is. Any other is a `tool`.
    kinds: ClassVar[Mapping[str, Kind]] = {}

    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        self.call = call
        self.grants = grants
        self.max_turns = max_turns
        self.asked = call.model
        self.served: str | None = None
        # The parts of the agent's latest message.
        self.text: list[str] = []
        self.usage: Usage | None = None
        self.requests: list[Usage] = []
        self.cost: float | None = None
        self.incomplete: str | None = None
        self.denied: list[str] = []
        self.warnings: tuple[str, ...] = ()
        # Whether the model has answered at all, and whether the CLI has said that it is done.
        self.begun = False
        self.ended = False
        # Set to end a CLI that would go on.
        self.stop_early = False
        # Told the number of requests and the denials, whenever either grows.
        self.on_change: Callable[[int, Sequence[str]], None] = lambda turns, denied: None
        self._overlong = False

    @abstractmethod
    def take(self, event: object) -> None:
        """Note one event."""

    @abstractmethod
    def error(self, finished: Finished) -> CallError | None:
        """The failure that the CLI reported, if it did."""

    def watch(self, transcript: Path) -> None:  # noqa: B027
        """Before the CLI starts, note what earlier tries left in the folder of its transcript."""

    def look(self) -> None:  # noqa: B027
        """Note what the CLI has added to its transcript."""

    def read_files(self, scratch: Path) -> None:  # noqa: B027
        """Note what the CLI left in its scratch folder and not in its events."""

    def is_over(self) -> bool:
        """Whether the CLI has nothing left to do but exit."""
        return self.ended

    def lacks_sandbox(self, finished: Finished) -> bool:
        """Whether the CLI turned out to have no sandbox, although it was told to use one."""
        return False

    def feed(self, line: bytes) -> bool:
        """Take a line of output, and say whether the CLI may go on."""
        if (event := decoded(line)) is not None:
            self.take(event)
        elif len(line) >= MAX_OUTPUT:
            # It may have been the answer, and an earlier message must not be taken for it.
            self.text, self._overlong = [], True
        return not self.stop_early

    def reply(self, name: str, finished: Finished) -> Reply:
        """The reply, once the CLI has exited. Raises its failure, if it had one."""
        if error := self.error(finished):
            if type(error) is CallError:
                _raise_shortage(name, str(error))
            raise error
        if self._overlong and not self.text:
            self.incomplete = f"the reply was over {MAX_OUTPUT // 2**20} MiB"
        if not (self.ended or self.incomplete):
            _raise_shortage(name, finished.stderr)
            said = finished.stderr.strip()[-_LONGEST_ERROR:] or "it printed no error"
            raise self.failure(f"{name} ended with exit code {finished.returncode} and no result: {said}")
        return Reply(
            # Half of a surrogate pair is valid JSON, and cannot be stored.
            "".join(self.text).encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
            cost_usd=self.cost,
            usage=self.usage,
            requests=tuple(self.requests),
            served_model=self.served,
            incomplete=self.incomplete,
            denied=tuple(self.denied),
            warnings=self.warnings + served_warnings(self.asked, self.served),
        )

    def spent(self) -> Reply:
        """What this try has cost so far."""
        if self.usage or self.cost:
            return Reply(cost_usd=self.cost, usage=self.usage, requests=tuple(self.requests), served_model=self.served)
        return UNCOUNTED if self.begun else UNBILLED

    def failure(self, message: str, status: object = None, code: str = "", wait: float | None = None) -> CallError:
        status = status if isinstance(status, int) else None
        return failure(message, status=status, code=code, retry_after=wait, spent=self.spent())

    def add_request(self, usage: Usage) -> None:
        """Count one answered request."""
        self.begun = True
        if usage.input_tokens or usage.output_tokens:
            self.requests.append(usage)
            self.usage = total(self.usage or Usage(0, 0), usage)
            self.on_change(len(self.requests), self.denied)
            self._report(Progress(spent=self.spent()))

    def settle(self, whole: Usage) -> None:
        """Take the CLI's own total for this try. Requests that we did not see, such as for a summary, count as one."""
        if not (whole.input_tokens or whole.output_tokens):
            return
        rest = [sum_ - seen for sum_, seen in zip(astuple(whole), astuple(total(*self.requests)), strict=True)]
        if min(rest) < 0:
            self.requests = []
        elif any(rest):
            self.requests.append(ReportedUsage(*rest))
        self.usage = whole
        self._report(Progress(spent=self.spent()))

    def act(self, kind: Kind, text: str) -> None:
        if kind in ("edit", "read"):
            text = text.removeprefix(f"{self.grants.cwd}/")
        self._report(Progress(Action(kind, text.encode(errors="replace").decode())))

    def use_tool(self, tool: str, arguments: object) -> None:
        kind = self.kinds.get(tool, "tool")
        subjects = map(arguments.get, _SUBJECTS) if isinstance(arguments, dict) and kind != "tool" else ()
        self.act(kind, next((subject for subject in subjects if isinstance(subject, str)), tool))

    def deny(self, needs: Sequence[str]) -> None:
        """Note the entries of `allow:` that the agent lacked."""
        for need in (need.encode(errors="replace").decode() for need in needs):
            if need not in self.denied and len(self.denied) < _MOST_DENIED:
                self.denied.append(need)
                self.on_change(len(self.requests), self.denied)
            self.act("denied", need)

    def _report(self, progress: Progress) -> None:
        if self.call.report:
            self.call.report(progress)


def _raise_shortage(name: str, said: str) -> None:
    for number, words in _SHORTAGES.items():
        if words.search(said):
            raise OSError(number, f"{name}: {os.strerror(number)}")


def usage_of(read: float, written: float, cache_read: float = 0, cache_write: float = 0) -> Usage:
    """`read` includes both cache numbers."""
    return ReportedUsage(int(read), int(written), int(cache_read), int(cache_write))


def total(*usages: Usage) -> Usage:
    return Usage(*map(sum, zip((0, 0, 0, 0), *map(astuple, usages), strict=True)))


def numbers(record: Any, *names: str) -> list[float]:
    """The named counts or amounts of a JSON object. One that is missing, or out of range, is 0."""
    values = (record.get(name) if isinstance(record, dict) else None for name in names)
    return [value if isinstance(value, int | float) and 0 < value < _LARGEST else 0 for value in values]
