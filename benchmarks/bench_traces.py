"""What spans add to an attempt, and what a collector that is down adds to a command."""

import asyncio
import os
import socket
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider

from benchmarks.measure import ORCHESTRATE, Row, seconds
from orchestrator import Orchestrator, Task
from orchestrator.traces import Traces

ITEMS = 5000


async def backend(call):
    return "done"


def batch(*subscribers):
    asyncio.run(Orchestrator(backend, {}, subscribers=subscribers).run([Task("each", for_each=range(ITEMS))]))


def rows():
    traced = seconds(partial(batch, Traces(TracerProvider(shutdown_on_exit=False))), clock=time.process_time)
    added = traced - seconds(batch, clock=time.process_time)
    yield Row("CPU that traces add to a task of one attempt", added / ITEMS * 1e6, "µs")

    # A port that is ours and is not listened on refuses every connection.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        Path(folder, "flow.yaml").write_text("backend: {type: command, argv: [cat]}\ntasks: {a: {prompt: x}}")
        run = partial(subprocess.run, [ORCHESTRATE, "run", "flow.yaml"], cwd=folder, check=True, capture_output=True)
        env = {"PATH": os.environ["PATH"], "HOME": folder}
        down = env | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        added = seconds(partial(run, env=down), repeats=5) - seconds(partial(run, env=env), repeats=5)
    yield Row("what traces add to a command, with the collector down", added * 1000, "ms")
