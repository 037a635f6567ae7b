"""`orchestrate demo`: the real engine and real checks, over scripted agents."""

import sys
from collections import Counter

import click

from orchestrator.cli.format import json_option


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
    if as_json:
        print_json({**run_view(run), "scripted": True})
        return
    print(
        "\n" * (not sys.stderr.isatty())
        + Summary.of(run, {task.name: task.needs for task in workflow.tasks}).table(run)
    )
    print(f"\n{demo['after']}")
