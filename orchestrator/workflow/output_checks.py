"""Turning a task's `output` type into its first check."""

from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.outputs import WHAT_TO_GIVE, output_type
from orchestrator.core.tasks import Check, Task
from orchestrator.workflow.convert import At, fault


def with_output_check(task: Task, at: At) -> Task:
    """A task that has been through this before comes out the same. Any reply is a `str`, so that needs no check."""
    if task.output is str:
        return replace(task, output=None)
    if isinstance(task.output, str):
        raise fault((*at, "output"), f"cannot read replies as {task.output!r}: it is text. {WHAT_TO_GIVE}")
    if task.check_first:
        raise fault((*at, "check_first"), "`output` needs a reply, so the checks cannot go first.")
    try:
        schema = output_type(task.output).schema
    except InputError as error:
        raise fault((*at, "output"), str(error)) from None
    others = (check for check in task.checks if check.output is None)
    return replace(task, checks=(Check(schema=schema, name="output", output=task.output), *others))
