import json
import signal
import sys
from pathlib import Path

import pytest

from orchestrator.journal.store import Journal
from tests.support.mock_decisions import KEY, KEY_VARIABLE
from tests.support.programs import orchestrate, start, tool, until
from tests.support.temporal import Cluster

AGENT = Path(__file__).with_name("agent.py")
WORKERS_HAVE = {
    "AGENT_CREDENTIAL": "worker-credential-0123456789",
    "DEPLOY_TOKEN": "deploy-token-0123456789",
    KEY_VARIABLE: KEY,
}
TIERS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}


@pytest.fixture(scope="session")
def temporal():
    return tool("temporal/bin/temporal", "temporal")


@pytest.fixture(scope="session")
def cluster(temporal, tmp_path_factory):
    # A run of low concurrency then continues as new after a few dozen attempts.
    settings = ["limit.historyCount.suggestContinueAsNew=100"]
    # The server otherwise takes half a minute to delete a history.
    settings += [f"history.{queue}ProcessorEnsureCloseBeforeDelete=false" for queue in ("transfer", "visibility")]
    with Cluster(temporal, tmp_path_factory.mktemp("cluster"), settings=settings) as cluster:
        cluster.keys = WORKERS_HAVE
        cluster.workers = [cluster.start_worker("--concurrency", 32, env=WORKERS_HAVE) for _ in range(2)]
        yield cluster
        for worker in cluster.workers:
            assert "Traceback" not in worker.log.read_text()


class Project:
    """A project whose workflow runs on the scripted agent: on Temporal if it has an address, or else locally."""

    def __init__(self, folder, address, tasks, backend=None, env=None, **workflow):
        self.folder, self.env, self.clients = folder, env or {}, []
        self.flags = ["--temporal", address] if address else []
        (folder / ".planning").mkdir(parents=True)
        routing = {"enabled": True, "max_escalations": 2, "tier_models": TIERS}
        (folder / ".planning/config.json").write_text(json.dumps({"dynamic_routing": routing}))
        agent = {"type": "command", "argv": [sys.executable, "-SI", str(AGENT), str(folder)], "reply": "json"}
        self.workflow = {"name": "trial", "backend": agent | (backend or {}), **workflow}
        self.write(tasks)

    def write(self, tasks):
        (self.folder / "flow.yaml").write_text(json.dumps({**self.workflow, "tasks": tasks}))

    def command(self, *args, timeout=120):
        return orchestrate(*args, cwd=self.folder, env=self.env, timeout=timeout)

    def start(self, *args):
        self.clients.append(start(*args, "--json", cwd=self.folder, env=self.env))
        return self.clients[-1]

    def begin(self, *options):
        return self.start("run", "flow.yaml", *self.flags, *options)

    def finish(self, client, timeout=120):
        """The client's JSON, with its exit code and its stderr."""
        out, errors = client.communicate(timeout=timeout)
        assert out, errors
        return {**json.loads(out), "code": client.returncode, "stderr": errors}

    def run(self, *options, timeout=120):
        return self.finish(self.begin(*options), timeout)

    def resume(self, *options):
        return self.finish(self.start("resume", *options))

    def detach(self, client):
        client.send_signal(signal.SIGKILL)
        client.communicate()

    def touch(self, name):
        (self.folder / name).touch()

    @property
    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    @property
    def called(self):
        return sorted((call["task"], call["model"]) for call in self.calls)

    @property
    def run_id(self):
        with Journal(self.folder / ".orchestrator/journal.db") as journal:
            return journal.find()

    def events(self, name=None):
        path = self.folder / ".orchestrator/journal.db"
        if not path.exists():
            return []
        with Journal(path) as journal:
            events = [event for summary in journal.runs()[:1] for _, event in journal.events(summary.run)]
        return [event for event in events if name in (None, event.event)]

    def await_calls(self, count):
        until(lambda: len(self.calls) >= count, 60)

    def await_events(self, name, count=1):
        until(lambda: len(self.events(name)) >= count, 60)


@pytest.fixture
def projects(tmp_path):
    made = []

    def make(address, tasks, **more):
        made.append(Project(tmp_path / f"project-{len(made)}", address, tasks, **more))
        return made[-1]

    yield make
    for project in made:
        project.touch("go")
        for client in project.clients:
            client.kill()
            client.wait()


@pytest.fixture
def project(cluster, projects):
    return lambda tasks, **more: projects(cluster.address, tasks, **more)
