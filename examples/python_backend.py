"""A Python function as the back end, and another as the check. It needs no key: `python examples/python_backend.py`.

The two "models" are stand-ins that add up a sum, one of them carelessly. Put your own client or agent in their place.
"""

import asyncio
import re

from orchestrator import Call, Orchestrator, Task

SUMS = {"easy": [12, 30], "signs": [50, -8], "long": [7, 14, 21]}


async def backend(call: Call) -> str:
    # `call.message` is the prompt, followed on a later attempt by what the check found.
    numbers = re.findall(r"\d+" if call.model == "small" else r"-?\d+", call.prompt)
    return str(sum(map(int, numbers)))


def is_42(reply: str) -> bool | str:
    return reply == "42" or f"{reply} is wrong. Mind the signs."


async def main() -> None:
    tasks = [
        Task(name, prompt=f"Add up {numbers}.", ladder=["small", "large"], checks=[is_42])
        for name, numbers in SUMS.items()
    ]
    run = await Orchestrator(backend).run(tasks)
    for name, task in run.tasks.items():
        print(f"{name}: {task.status} on {' then '.join(attempt.model for attempt in task.attempts)}")


if __name__ == "__main__":
    asyncio.run(main())
