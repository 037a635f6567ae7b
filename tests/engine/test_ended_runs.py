"""What is left of a run that has ended."""

import gc
import weakref

import anyio

from orchestrator import Orchestrator, Task


class Item:
    pass


async def backend(call):
    return "done"


def test_a_run_is_freed_without_the_cycle_collector():
    async def is_freed():
        task = Task("one", prompt="Go.", item=Item())
        item = weakref.ref(task.item)
        await Orchestrator(backend, {}).run(task, keep=False)
        del task
        await anyio.wait_all_tasks_blocked()
        return item() is None

    gc.disable()
    try:
        assert anyio.run(is_freed)
    finally:
        gc.enable()
