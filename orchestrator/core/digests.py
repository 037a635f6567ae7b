"""Content hashes that decide which results `resume` reuses.

A digest has two halves: the task's own definition, and the particular results that it was given.
An item's position is not part of it, so a row added to a file does not make the rows below it new.
"""

import re
from collections.abc import Callable, Collection
from hashlib import blake2b
from operator import attrgetter, is_
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.events import Redo
from orchestrator.core.history import History
from orchestrator.core.tasks import DEFAULT_TIMEOUT, Task
from orchestrator.core.workflows import Workflow

_TAG = re.compile(rb"\{[{%].*?[}%]\}")
_INPUT = re.compile(rb"""\binputs\b(?:\.(\w+)|\[\\?["']([^"'\\]*))?""")
# These choose the work. What they chose is in the digest as the item and the agent.
_NOT_THE_WORK: dict[str, Any] = dict.fromkeys(("when", "max_items", "items_from", "agent_from"))
_NOT_THE_WORK |= {"choose_from": (), "listed_by": (), "leader": ""}
# Limits, permissions and order decide whether work gets done, not what it is, so they redo nothing.
_LIMITS: dict[str, Any] = {
    "timeout": DEFAULT_TIMEOUT,
    "on_timeout": "fail",
    "budget_usd": None,
    "approval": False,
    "allow": (),
    "workspace": None,
    "after": (),
    "for_each": None,
    "allow_failures": False,
    "removable_tests": (),
    "ignore_failures": (),
}
_limits_of = attrgetter(*_LIMITS)


def _plain(value: Any) -> Any:
    """Functions by name, and users' objects by content: forms that are the same in the next process."""
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    return getattr(value, "__dict__", None) or str(value)


_json = msgspec.json.Encoder(enc_hook=_plain, order="deterministic").encode


def encoded(value: Any) -> bytes:
    """Any value as bytes that are the same in the next process."""
    try:
        return _json(value)
    # JSON has no lone surrogates, and no keys but text.
    except (TypeError, ValueError, RecursionError):
        return ascii(value).encode()


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=10).hexdigest()


class Digests:
    def __init__(self, workflow: Workflow) -> None:
        self._inputs = {name.encode(): encoded(value) for name, value in sorted(workflow.inputs.items())}
        self._agents = {name: encoded(agent) for name, agent in workflow.agents.items()}
        self._batches: dict[object, tuple[bytes, str, dict[int, int]]] = {}
        self._stamps: dict[str, int] = {}
        # What is in the files that a task attaches. For a batch as a whole, in those that all of its items attach.
        self.contents: Callable[[Task], str] | None = None

    def of(self, task: Task) -> str:
        """Call this once for each task, after `ended` for all that it needs."""
        return self._of(task) + self._attached(task) if task.attach else self._of(task)

    def _of(self, task: Task) -> str:
        if task.batch is None:
            return _hash(self._definition(task)) + self._given(task)
        alike = task.batch if task.agent_from is None else (task.batch, task.agent)
        if alike not in self._batches:
            definition = self._definition(replace(task, name=task.batch, index=0, item=None))
            # An item that is in a new list as it was in the old one is the same work, if it sees no more of the list.
            reads_needs = any(b"needs" in tag for tag in _TAG.findall(definition))
            unseen = () if reads_needs or task.workspace else task.listed_by
            self._batches[alike] = (_hash(definition).encode(), self._given(task, unseen), {})
        definition, given, seen = self._batches[alike]
        own = _hash(definition + encoded(task.item))
        if task.follows:
            return f"{own}.{_hash((task.leader + given).encode())}"
        # Equal items are separate tasks, told apart by their order.
        key = int(own[:15], 16)
        copies = seen[key] = seen.get(key, -1) + 1
        return (_hash(f"{own}{copies}".encode()) if copies else own) + given

    def of_batch(self, task: Task) -> str:
        """What all of a batch's items have in common."""
        return _hash(self._definition(task)) + self._given(task) + self._attached(task)

    def _attached(self, task: Task) -> str:
        return "." + _hash(self.contents(task).encode()) if task.attach and self.contents else ""

    def ended(self, task: Task, history: History) -> None:
        name = task.batch or task.name
        stamp = int(_hash(f"{task.index} {history.digest} {history.retries}".encode()), 16)
        self._stamps[name] = self._stamps.get(name, 0) ^ stamp

    def _definition(self, task: Task) -> bytes:
        # The encoder leaves out a default only if it is that very object.
        work = task if all(map(is_, _limits_of(task), _LIMITS.values())) else replace(task, **_LIMITS)
        if task.branch:
            # Work on a branch of its own has another base, whatever that branch is called.
            work = replace(work, branch="own")
        if task.is_decided_late:
            work = replace(work, **_NOT_THE_WORK)
        if task.attach is not None:
            work = replace(work, attach=task.attached or None)
        # A header holds a key or names an account.
        if task.ladder and any(getattr(rung, "headers", None) for rung in task.ladder):
            work = replace(work, ladder=[replace(rung, headers=None) for rung in task.ladder])
        if task.checks and any(check.junit or check.runs_as for check in task.checks):
            work = replace(work, checks=[replace(check, junit=None, runs_as=None) for check in task.checks])
        definition = encoded(work)
        if task.extras:
            # Stored digests have these as fields of the task itself.
            extras = encoded(task.extras)
            definition = definition.replace(b'"extras":' + extras, extras[1:-1])
        parts = [definition]
        if self._inputs and task.template:
            used = {dotted or quoted for tag in _TAG.findall(definition) for dotted, quoted in _INPUT.findall(tag)}
            # Any other use, such as `inputs.get(...)`, could mean any of them.
            parts += [value for name, value in self._inputs.items() if name in used or not used <= self._inputs.keys()]
        if self._agents:
            parts += [self._agents.get(who.agent or "", b"") for who in (task, *task.checks)]
        return b"\n".join(filter(None, parts))

    def _given(self, task: Task, unseen: Collection[str] = ()) -> str:
        if not task.needs:
            return ""
        stamps = [self._stamps.get(name) for name in task.needs if name != task.follows and name not in unseen]
        return "." + _hash(repr(stamps).encode())


def undone(digest: str, reason: str) -> str:
    """The digest of a task that ends with no call, for this reason. Work that it did or will do has the other."""
    return f"{digest}.{_hash(encoded(reason))}"


def call_key(task: Task, history: History) -> str:
    """Names the task's next call. It changes with the task, with a fresh start and with each reply, and no sooner."""
    return _hash(ascii((history.digest or task.name, history.retries, len(history.calls))).encode())


def definition_of(digest: str) -> str:
    """The half that does not depend on other tasks' results."""
    return digest.partition(".")[0]


def difference(task: Task, digest: str, earlier: str) -> Redo:
    """What the first part in which a task's digest differs from its earlier one stands for."""
    parts: list[Redo] = ["changed"]
    if task.needs:
        parts.append("dependency")
    if task.attach:
        parts.append("files")
    compared = zip(parts, digest.split("."), earlier.split("."), strict=False)
    # All that can follow those parts is what `undone` adds.
    return next((part for part, now, then in compared if now != then), "condition")
