"""What replies decide of a run: which tasks run, the items of a batch, and who does each. No I/O, for Temporal."""

import re
from collections.abc import Coroutine, Mapping
from typing import Any

from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.core.findings import clip, one_line
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import DEFAULT_MAX_ITEMS, Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Executor, Host, Needs
from orchestrator.workflow.conditions import holds, value_of
from orchestrator.workflow.item_checks import item_checks
from orchestrator.workflow.links import is_for_each_item, needs_read
from orchestrator.workflow.short_answers import truth
from orchestrator.workflow.templates import STRICT_NUMBERS, as_json, evaluate, from_json

_Spawning = Coroutine[Any, Any, e.CallEnded]

_MOST_FAULTS = 5
# A reply that is read as a number.
_NUMERIC = re.compile(r"needs(?:\.\w+|\[[^]]+\])\s*(?:\|\s*trim\s*)?(?:\|\s*(?:int|float)\b|[<>]=?\s*-?\d)")
_KINDS = {dict: "an object", str: "text", type(None): "null"}


class Growth:
    """Its methods raise `InputError` for replies that the workflow cannot use."""

    def __init__(self, prepared: PreparedRun) -> None:
        folder, inputs = prepared.workflow.folder or prepared.cwd, prepared.workflow.inputs
        self._variables = {"inputs": inputs, "workflow_dir": folder}
        self._checks = item_checks({task.name: task for task in prepared.tasks if task.is_batch}, inputs, folder)
        self._for_each_item = {task.name for task in prepared.decided_late if is_for_each_item(task)}
        # Those whose items run as they are, once there is a list.
        self.plain_batches = {t.name for t in prepared.decided_late if not (t.follows or t.agent_from)}
        self.plain_batches -= self._for_each_item
        # For a task, those whose list or condition is made from its reply alone.
        self._lists: dict[str, list[Task]] = {}
        self._conditions: dict[str, list[Task]] = {}
        for task in prepared.decided_late:
            if len(task.listed_by) == 1 and task.listed_by[0] not in prepared.sizes:
                self._lists.setdefault(task.listed_by[0], []).append(task)
            read = needs_read(task.when, task) if isinstance(task.when, str) else ()
            is_whole = task.name not in self._for_each_item
            if len(read) == 1 and (read[0] == task.follows or (is_whole and read[0] not in prepared.sizes)):
                self._conditions.setdefault(read[0], []).append(task)
        self.writers = self._lists.keys() | self._conditions.keys()
        # For a batch, the reply that was last found to serve it, and its items.
        self._accepted: dict[str, tuple[str, list[Any]]] = {}

    def why_not(self, task: Task, needs: Needs) -> str | None:
        """Why a task does not run, if its condition is false. A batch is asked as a whole or by item, not both."""
        if not isinstance(task.when, str):
            return None
        if ((task.batch or task.name) in self._for_each_item) != (task.batch is not None):
            return None
        if holds(task.when, self._given(task, needs)):
            return None
        read = (name for name in needs_read(task.when, task) if isinstance(needs.get(name), str))
        replies = "".join(f"; {name} said {one_line(needs[name])!r}" for name in read)
        return f"its `when` is false{replies}"

    def with_own_item(self, task: Task) -> Task:
        item = self._checks[task.batch or ""].respelt(task.item)
        return task if item is task.item else replace(task, item=item)

    def with_agent(self, task: Task) -> Task:
        return replace(task, agent=self._checks[task.batch or ""].agent_for(task.item))

    def items(self, task: Task, needs: Needs) -> list[Any]:
        """The items of a batch that is made from replies. An error is worded for the model that wrote them."""
        reply, items = self._accepted.pop(task.name, (None, []))
        if reply is not None and reply == needs[task.listed_by[0]]:
            return items
        items = self._list(task, needs)
        rows = (len(needs[name] or ()) for name in task.listed_by if name in self._checks)
        most = task.max_items or max((DEFAULT_MAX_ITEMS, *rows))
        if len(items) > most:
            raise InputError(
                f"the list has {len(items):,} items, and the most is {most:,} (`max_items` of {task.name})."
            )
        check, faults = self._checks[task.name], []
        for number, item in enumerate(items[:1] if check.takes_any_item else items, 1):
            try:
                check.check(item=item)
            except InputError as error:
                faults.append(f"item {number} of the list, {one_line(as_json(item))}: {_cause(error)}")
                if len(faults) == _MOST_FAULTS:
                    break
        if faults:
            raise InputError("\n".join(faults))
        return items

    def fault_in(self, task: Task, reply: str) -> tuple[str, str] | None:
        """What keeps later tasks from using this reply, and what to tell its writer."""
        name = task.batch or task.name
        needs = {name: reply}
        for reader in self._conditions.get(name, ()):
            if found := self._fault_for_condition(reader, task, reply):
                return found[0], f"Reply with only {found[1]}. It is read by: {reader.when}"
        for reader in self._lists.get(name, ()):
            try:
                if not self._is_left_out(reader, needs):
                    self._accepted[reader.name] = reply, self.items(reader, needs)
            except InputError as error:
                return str(error), self._advice(reader)
        return None

    def _fault_for_condition(self, reader: Task, writer: Task, reply: str) -> tuple[str, str] | None:
        """The fault, and what is wanted. None too for a fault of the condition's author, which no model would mend."""
        when, name = str(reader.when), writer.batch or writer.name
        is_json = "fromjson" in when
        try:
            asker = self.with_own_item(reader.for_item(writer.index, writer.item)) if writer.batch else reader
            value = value_of(when, self._given(asker, {name: reply}))
        except InputError as error:
            return (_cause(error), "JSON" if is_json else "a number") if is_json or _NUMERIC.search(when) else None
        if not isinstance(value, str) or truth(value) is not None:
            return None
        # The writer is at fault only if a clear word in that place would have served.
        field = re.compile(re.escape(as_json(str(value))), re.IGNORECASE)
        try:
            for clear in ("yes", "no"):
                holds(when, self._given(asker, {name: field.sub(f'"{clear}"', reply) if is_json else clear}))
        except InputError:
            return None
        wanted = "JSON that has true or false there" if is_json else "yes or no"
        return f"{one_line(str(value))!r} is neither yes nor no.", wanted

    def _is_left_out(self, batch: Task, needs: Needs) -> bool:
        """Whether these replies are enough to tell that the batch will not run, and so needs no list."""
        try:
            return set(needs_read(str(batch.when), batch)) <= needs.keys() and self.why_not(batch, needs) is not None
        except InputError:
            return False

    def _list(self, task: Task, needs: Needs) -> list[Any]:
        try:
            value = evaluate(task.items_from or "", {**self._variables, "needs": needs, STRICT_NUMBERS: True})
            value = from_json(value) if isinstance(value, str) else value
        except ValueError as error:
            raise InputError(f"there is no list to take: {_cause(error)}") from None
        if not isinstance(value, list):
            raise InputError(f"there is no list to take: it is {_KINDS.get(type(value), 'a single value')}.")
        # The blank lines of a reply are no items.
        is_split = ".split" in (task.items_from or "")
        return [item for item in value if not isinstance(item, str) or item.strip()] if is_split else value

    def _advice(self, batch: Task) -> str:
        most = batch.max_items or DEFAULT_MAX_ITEMS
        if _NUMERIC.search(batch.items_from or ""):
            return f"Reply with only a number, for at most {most:,} items. It is read by: {batch.items_from}"
        fields = self._checks[batch.name].fields
        each = f" Each item is an object with: {', '.join(fields)}." if fields else ""
        return (
            f"Give the whole list again as JSON, with at most {most:,} items.{each} "
            f"Your reply is read by: {batch.items_from}"
        )

    def _given(self, task: Task, needs: Needs) -> Mapping[str, Any]:
        variables = {**self._variables, "needs": needs, "task": task.name}
        return variables | {"item": task.item} if task.batch else variables


def _cause(error: ValueError) -> str:
    return str(error).removeprefix("the template cannot be filled in: ")


class UsableReplies:
    """An executor for which a reply that later tasks could not use is a soft failure.

    This is no check of the task's: it comes before those are paid for, and passing it verifies nothing.
    """

    def __init__(self, executor: Executor, growth: Growth) -> None:
        self._executor = executor
        self._growth = growth

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)

    def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> _Spawning:
        spawning = self._executor.spawn(task, needs, step, host, reserved)
        is_read = (task.batch or task.name) in self._growth.writers and not step.by_checker
        return self._looked_at(task, spawning) if is_read else spawning

    async def _looked_at(self, task: Task, spawning: _Spawning) -> e.CallEnded:
        ended = await spawning
        if type(ended) is not e.Replied or ended.verdict not in (None, "PASS"):
            return ended
        if found := self._growth.fault_in(task, ended.output):
            fault, advice = found
            ended.verdict, ended.reason = "FLAG", clip(fault.partition("\n")[0], 600)
            ended.findings = clip(f"Fix this: {fault}\n{advice}")
        return ended
