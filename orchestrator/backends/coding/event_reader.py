"""Reading a CLI's stream of JSON events. The exit code says too little: a denied tool exits 0, a rate limit 1."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.failures import UNBILLED, UNCOUNTED, failure
from orchestrator.backends.served import served_warnings
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import CallError
from orchestrator.processes.children import MAX_OUTPUT, Finished

TURN_LIMIT = "the agent reached its turn limit"
REFUSED = "the model refused"
CUT_OFF = "the reply reached the output limit"

_MOST_DENIED = 20
_LONGEST_ERROR = 800
_LARGEST = 1e15


class EventReader(ABC):
    """What the events of one call have shown so far. Unknown or malformed events are ignored."""

    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        self.call = call
        self.grants = grants
        self.max_turns = max_turns
        self.asked = call.model
        self.served: str | None = None
        # The parts of the agent's latest message.
        self.text: list[str] = []
        self.usage: Usage | None = None
        self.cost: float | None = None
        self.incomplete: str | None = None
        self.denied: list[str] = []
        self.warnings: tuple[str, ...] = ()
        # Whether the model has answered at all, and whether the CLI has said that it is done.
        self.begun = False
        self.ended = False
        # Set to end a CLI that would go on.
        self.stop_early = False
        self._overlong = False

    @abstractmethod
    def take(self, event: object) -> None:
        """Note one event."""

    @abstractmethod
    def error(self, finished: Finished) -> CallError | None:
        """The failure that the CLI reported, if it did."""

    def read_files(self, scratch: Path) -> None:  # noqa: B027
        """Note what the CLI left in its scratch folder and not in its events."""

    def feed(self, line: bytes) -> bool:
        """Take a line of output, and say whether the CLI may go on."""
        try:
            event = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            if len(line) >= MAX_OUTPUT:
                # It may have been the answer, and an earlier message must not be taken for it.
                self.text, self._overlong = [], True
        else:
            self.take(event)
        return not self.stop_early

    def reply(self, name: str, finished: Finished) -> Reply:
        """The reply, once the CLI has exited. Raises its failure, if it had one."""
        if error := self.error(finished):
            raise error
        if self._overlong and not self.text:
            self.incomplete = f"the reply was over {MAX_OUTPUT // 2**20} MiB"
        if not (self.ended or self.incomplete):
            said = finished.stderr.strip()[-_LONGEST_ERROR:] or "it printed no error"
            raise self.failure(f"{name} ended with exit code {finished.returncode} and no result: {said}")
        return Reply(
            "".join(self.text),
            cost_usd=self.cost,
            usage=self.usage,
            served_model=self.served,
            incomplete=self.incomplete,
            denied=tuple(dict.fromkeys(self.denied))[:_MOST_DENIED],
            warnings=self.warnings + served_warnings(self.asked, self.served),
        )

    def spent(self) -> Reply:
        """What a failed call cost."""
        if self.usage or self.cost:
            return Reply(cost_usd=self.cost, usage=self.usage, served_model=self.served)
        return UNCOUNTED if self.begun else UNBILLED

    def failure(self, message: str, status: object = None, code: str = "", wait: float | None = None) -> CallError:
        status = status if isinstance(status, int) else None
        return failure(message, status=status, code=code, retry_after=wait, spent=self.spent())

    def add_usage(self, read: float, written: float, cache_read: float = 0, cache_write: float = 0) -> None:
        """`read` includes both cache numbers."""
        if read or written:
            old = self.usage or Usage(0, 0)
            self.usage = Usage(
                old.input_tokens + int(read),
                old.output_tokens + int(written),
                old.cache_read_tokens + int(cache_read),
                old.cache_write_tokens + int(cache_write),
            )


def numbers(record: Any, *names: str) -> list[float]:
    """The named counts or amounts of a JSON object. One that is missing, or out of range, is 0."""
    values = (record.get(name) if isinstance(record, dict) else None for name in names)
    return [value if isinstance(value, int | float) and 0 < value < _LARGEST else 0 for value in values]
