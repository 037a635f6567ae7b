"""A real Temporal server on loopback, and real workers, for the tests and the benchmark."""

import asyncio
import socket
import subprocess
import zlib

from temporalio.client import Client
from temporalio.worker import Replayer

from orchestrator.temporal.payloads import with_our_payloads
from orchestrator.temporal.workflow import RunWorkflow
from tests.support.programs import ORCHESTRATE, environment, until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    """Use it in a `with`. A `durable` server keeps its data on disk, and so can be restarted."""

    def __init__(self, program, folder, durable=False, settings=()):
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.processes = []
        self._argv = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        self._argv += [word for setting in settings for word in ("--dynamic-config-value", setting)]
        self._argv += ["--db-filename", folder / "temporal.db"] if durable else []

    def __enter__(self):
        self.start_server()
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.wait()

    def start_server(self):
        self.server = self.spawn(self._argv, self.folder, "Temporal Server:")

    def start_worker(self, *options, queue="orchestrator", env=None):
        """Each worker has an empty repository of its own, as if on another machine."""
        folder = self.folder / f"worker-{len(self.processes)}"
        subprocess.run(["git", "init", "-q", folder], check=True)
        argv = [ORCHESTRATE, "worker", "--temporal", self.address, *map(str, options)]
        worker = self.spawn(argv, folder, "Taking", TEMPORAL_TASK_QUEUE=queue, **(env or {}))
        worker.folder = folder
        return worker

    def spawn(self, argv, cwd, ready, **env):
        """Start a program, and wait until it has written `ready`."""
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            env = environment(**env) | {"HOME": str(self.folder)}
            process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        process.log = log
        self.processes.append(process)
        until(lambda: ready in log.read_text() or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text()
        return process

    def ask(self, question):
        """The answer of `async question(client)`."""

        async def connected():
            return await question(await Client.connect(self.address))

        return asyncio.run(connected())

    def legs(self, run, stretch=0):
        """The history of each leg of a stretch, in order."""

        async def read(client):
            histories, leg = [], None
            while leg != "":
                histories.insert(0, await client.get_workflow_handle(f"{run}.{stretch}", run_id=leg).fetch_history())
                leg = histories[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
            return histories

        return self.ask(read)

    def replay(self, legs):
        """Raises if the workflow would now decide anything otherwise."""

        async def again(client):
            replayer = Replayer(workflows=[RunWorkflow], data_converter=with_our_payloads(client).data_converter)
            for leg in legs:
                await replayer.replay_workflow(leg)

        self.ask(again)

    def has_closed(self, run, stretch=0):
        async def read(client):
            return (await client.get_workflow_handle(f"{run}.{stretch}").describe()).close_time is not None

        return self.ask(read)


def readable(history):
    """Every byte of a history, with the payloads that were compressed laid open."""
    data = b"".join(event.SerializeToString() for event in history.events)
    opened = [data]
    start = -1
    while (start := data.find(b"\x78\x9c", start + 1)) >= 0:
        try:
            opened.append(zlib.decompressobj().decompress(data[start:]))
        except zlib.error:
            continue
    return b"".join(opened)
