"""`orchestrate demo`: the real engine and real checks, over scripted agents."""

import sys
from collections import Counter
from tempfile import TemporaryDirectory

import click

from orchestrator.cli.format import json_option


@click.command()
@json_option
def command(as_json: bool) -> None:
    """See the loop at work, with no key and no cost."""
    import tomllib

    import anyio

    from orchestrator.backends.function import FunctionBackend
    from orchestrator.cli.format import print_json
    from orchestrator.cli.launch import execute
    from orchestrator.cli.summary import Summary
    from orchestrator.core.calls import Call, Reply
    from orchestrator.core.errors import CallError, TransientError
    from orchestrator.core.events import Options
    from orchestrator.core.tasks import Task
    from orchestrator.core.workflows import Workflow
    from orchestrator.engine.prepare import prepare_run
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
    with TemporaryDirectory() as folder:
        plan = prepare_run(workflow, Options(escalate=True), folder, None, given={None: FunctionBackend(scripted)})
        run, _ = execute(plan)
    if as_json:
        print_json({**run_view(run), "scripted": True})
        return
    print("\n" * (not sys.stderr.isatty()) + Summary.of(run, plan.needs).table(run))
    print(f"\n{demo['after']}")
