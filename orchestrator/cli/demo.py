"""`orchestrate demo`: the real engine and real checks, over scripted agents."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.format import json_option

if TYPE_CHECKING:
    from orchestrator.results.values import Run


@click.command()
@json_option
def command(as_json: bool) -> None:
    """See the loop at work, with no key and no cost."""
    import tomllib

    import anyio

    from orchestrator.api import Orchestrator
    from orchestrator.cli.format import print_json
    from orchestrator.cli.launch import in_terminal
    from orchestrator.cli.summary import Summary
    from orchestrator.core.calls import Call, Reply
    from orchestrator.core.errors import CallError, TransientError
    from orchestrator.core.tasks import Task
    from orchestrator.core.workflows import Workflow
    from orchestrator.project.data import data_folder
    from orchestrator.results.json_views import run_view
    from orchestrator.sampling.tally import summary_lines

    demo = tomllib.loads((data_folder("catalog") / "demo.toml").read_text("utf-8"))
    scripts = {name: task.pop("script") for name, task in demo["tasks"].items()}
    calls = Counter[str]()

    async def scripted(call: Call) -> Reply:
        line = scripts[call.task][calls[call.task]]
        calls[call.task] += 1
        await anyio.sleep(demo["seconds"])
        if "transient" in line:
            raise TransientError(line["transient"], retry_after=demo["seconds"])
        if "error" in line:
            raise CallError(line["error"], spent=Reply(cost_usd=0.0))
        return Reply(line["reply"], cost_usd=demo["prices"][call.model])

    click.echo(demo["before"], err=True)
    workflow = Workflow([Task(name, **task) for name, task in demo["tasks"].items()], "demo", concurrency=2)
    orchestrator = Orchestrator(scripted, {}, escalate=True, logger=False)
    run, _ = in_terminal(orchestrator, lambda subscribers: orchestrator.run(workflow, subscribers=subscribers))
    batch = anyio.run(_match_top, demo["batch"], demo["prices"])
    if as_json:
        print_json({**run_view(run), "matches": batch.matches, "scripted": True})
        return
    print(
        "\n" * (not sys.stderr.isatty())
        + Summary.of(run, {task.name: task.needs for task in workflow.tasks}).table(run)
    )
    print(f"\n{demo['batch']['before']}")
    for name, summary in batch.matches.items():
        print("\n".join(summary_lines(name, summary)))
    print(f"\n{demo['after']}")


async def _match_top(batch: dict[str, Any], prices: dict[str, float]) -> "Run":
    """A batch for made-up models, which are wrong, and less sure, on the items that are too hard for them."""
    from random import Random

    from orchestrator import Call, Orchestrator, Reply, Task

    draw = Random(0)
    hardness = [draw.random() for _ in range(batch["items"])]

    async def made_up(call: Call) -> Reply:
        margin = batch["skills"][call.model] - hardness[int(call.prompt)]
        confidence = min(max(draw.gauss(0.6 + margin, 0.1), 0), 1)
        return Reply("right" if margin > 0 else "wrong", confidence=confidence, cost_usd=prices[call.model])

    task = Task(
        batch["name"],
        prompt="{{ item }}",
        for_each=range(len(hardness)),
        ladder=list(batch["skills"]),
        match_top=batch["match_top"],
    )
    return await Orchestrator(made_up, {}, logger=False).run(task, keep=False)
