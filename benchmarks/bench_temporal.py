"""Runs on Temporal, beside a hand-written workflow that does the same work. Needs `.ci/tools/temporal`.

Both sides start `cat` once for each item, 64 at a time, on two worker processes and one development server. Ours is
timed as the whole `orchestrate run`, journal included. The peer is timed twice: starting its process as we do, so
that nothing of it can outlive a killed worker, and with a bare asyncio call.
"""

import asyncio
import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.measure import ROOT, Row, seconds
from orchestrator.processes.children import run_process, supervised
from tests.support.programs import TOOLS, orchestrate
from tests.support.temporal import Cluster

TASKS = int(os.environ.get("BENCH_TEMPORAL_TASKS", 10_000))
CONCURRENCY = 64
# What keeps the hand-written workflow's history as short as ours.
ITEMS_PER_LEG = 2500


@activity.defn
async def cat(prompt: str) -> str:
    process = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate(prompt.encode()))[0].decode()


@activity.defn
async def supervised_cat(prompt: str) -> str:
    return (await run_process(["cat"], stdin=prompt)).stdout


@workflow.defn(sandboxed=False)
class ByHand:
    @workflow.run
    async def run(self, work: str, start: int, end: int, done: int) -> int:
        slots = asyncio.Semaphore(CONCURRENCY)

        async def one(item):
            async with slots:
                limits = {"start_to_close_timeout": timedelta(minutes=30), "heartbeat_timeout": timedelta(minutes=1)}
                return await workflow.execute_activity(work, f"item {item}", **limits) == f"item {item}"

        done += sum(await asyncio.gather(*map(one, range(start, min(start + ITEMS_PER_LEG, end)))))
        if start + ITEMS_PER_LEG < end:
            workflow.continue_as_new(args=[work, start + ITEMS_PER_LEG, end, done])
        return done


async def serve_by_hand(address):
    client = await Client.connect(address)
    work = [cat, supervised_cat]
    worker = Worker(client, task_queue="hand", workflows=[ByHand], activities=work, max_concurrent_activities=32)
    print("Taking", flush=True)
    async with supervised():
        await worker.run()


def run_ours(cluster, count, argv, concurrency):
    tasks = {"each": {"prompt": "item {{ item }}", "for_each": list(range(count))}}
    flow = {"backend": {"type": "command", "argv": argv}, "concurrency": concurrency, "tasks": tasks}
    (cluster.folder / "flow.yaml").write_text(json.dumps(flow))
    done = orchestrate("run", "flow.yaml", "--temporal", cluster.address, cwd=cluster.folder, timeout=3600)
    assert done.returncode == 0, done.stdout + done.stderr[-1000:]


def run_by_hand(cluster, work, count):
    def start(client):
        return client.execute_workflow(ByHand.run, args=[work, 0, count, 0], id=str(time.time()), task_queue="hand")

    assert cluster.ask(start) == count


def cpu(*processes):
    """Without that of their children, which is the agent's."""
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def rows():
    program = TOOLS / "temporal/bin/temporal"
    with TemporaryDirectory() as folder, Cluster(program, Path(folder)) as cluster:
        for _ in range(2):
            cluster.spawn([sys.executable, "-m", "benchmarks.bench_temporal", cluster.address], ROOT, "Taking")
        bare = seconds(lambda: run_by_hand(cluster, "cat", TASKS))
        alike = seconds(lambda: run_by_hand(cluster, "supervised_cat", TASKS))

    with TemporaryDirectory() as folder, Cluster(program, Path(folder)) as cluster:
        for _ in range(2):
            cluster.start_worker("--concurrency", 32)
        ours = seconds(lambda: run_ours(cluster, TASKS, ["cat"], CONCURRENCY))
        for peer, theirs in (("by hand, supervised process", alike), ("by hand, bare process", bare)):
            yield Row(f"Temporal: a batch of {TASKS:,}", ours, "s", peer, theirs, target=1 / 0.8)

    # Like a real call, an attempt of a second reports that it has started, which a quick one need not.
    with TemporaryDirectory() as folder, Cluster(program, Path(folder)) as cluster:
        workers, count = [cluster.start_worker("--concurrency", 250) for _ in range(2)], TASKS // 2
        server_before, workers_before = cpu(cluster.server), cpu(*workers)
        ours = seconds(lambda: run_ours(cluster, count, ["sh", "-c", "echo done; exec sleep 1"], 500), 1)
        yield Row("Temporal: time per attempt, in one run of 500 slots (t)", ours / count * 1e3, "ms")
        yield Row("Temporal: server CPU per attempt (s)", (cpu(cluster.server) - server_before) / count * 1e3, "ms")
        yield Row("Temporal: worker CPU per attempt (w)", (cpu(*workers) - workers_before) / count * 1e3, "ms")

    with TemporaryDirectory() as folder, Cluster(program, Path(folder)) as cluster:
        times = []
        for _ in range(2):
            cluster.start_worker("--concurrency", 4)
            times.append(seconds(lambda: run_ours(cluster, 48, ["sh", "-c", "sleep 3; cat"], 16), 1))
        yield Row("Temporal: 48 attempts of 3 s on two workers of 4 slots", times[1], "s", "one worker", times[0], 0.55)


if __name__ == "__main__":
    asyncio.run(serve_by_hand(sys.argv[1]))
