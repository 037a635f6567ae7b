"""Workers and servers that fail, and workers that share a run."""

import shutil
import signal
from collections import Counter

import psutil

from tests.support.mock_decisions import COST, MockDecisions, choose
from tests.support.programs import until
from tests.support.temporal import Cluster


def test_a_run_survives_a_killed_worker_and_a_restarted_server_and_repeats_no_finished_attempt(
    temporal, projects, tmp_path
):
    tasks = {
        "early": {"prompt": "do:hard", "for_each": [1, 2, 3]},
        "cut": {"prompt": "do:hold", "needs": ["early"]},
        "during": {"prompt": "do:hold", "needs": ["cut"]},
        "late": {"prompt": "do:hard", "needs": ["during"]},
    }
    with Cluster(temporal, tmp_path, durable=True) as cluster:
        workers = {worker.pid: worker for worker in (cluster.start_worker(), cluster.start_worker())}
        project = projects(cluster.address, tasks, env={"ORCHESTRATOR_LOST_AFTER": "5"}, budget_usd=1)
        client = project.begin()
        project.await_events("attempt started", 7)
        project.await_calls(7)
        doomed = project.calls[-1]
        workers[doomed["worker"]].kill()
        until(lambda: not psutil.pid_exists(doomed["process"]))
        project.touch("go-cut")

        project.await_calls(9)
        cluster.server.kill()
        cluster.server.wait()
        # This reply is paid for while there is no server to take it.
        project.touch("go")
        # That takes long enough for the server to give the worker up when it returns.
        next(line for line in client.stderr if "does not answer" in line)
        cluster.start_server()
        result = project.finish(client)

    assert result["code"] == 0
    assert [call for call, times in Counter(project.called).items() if times > 1] == [("cut", "haiku")]
    assert [attempt["attempt"] for attempt in result["tasks"]["cut"]["attempts"]] == [0]
    assert [(event.task, event.cause, event.assumed_usd) for event in project.events("no reply")] == [
        ("cut", "lost", 0.01)
    ]


def test_a_worker_that_is_told_to_stop_finishes_its_attempt_and_another_goes_on(cluster, project):
    first = cluster.start_worker(queue="rolling")
    project = project({"a": {"prompt": "do:hold,hard"}}, env={"TEMPORAL_TASK_QUEUE": "rolling"})
    client = project.begin()
    project.await_calls(1)
    first.send_signal(signal.SIGTERM)
    until(lambda: "Stopping" in first.log.read_text())
    project.touch("go")
    assert first.wait(60) == 0
    next(line for line in client.stderr if "no worker is serving the task queue 'rolling'" in line)
    second = cluster.start_worker(queue="rolling")

    assert project.finish(client)["code"] == 0
    assert [(call["model"], call["worker"]) for call in project.calls] == [("haiku", first.pid), ("sonnet", second.pid)]
    second.kill()


def test_a_stop_withdraws_the_attempts_that_wait_for_a_worker(cluster, project):
    worker = cluster.start_worker("--concurrency", 1, queue="narrow")
    project = project({"each": {"prompt": "do:hold", "for_each": [1, 2, 3]}}, env={"TEMPORAL_TASK_QUEUE": "narrow"})
    client = project.begin()
    project.await_calls(1)
    project.command("stop")
    project.command("config", "set", "dynamic_routing.max_escalations", 1)
    project.await_events("policy changed")
    project.touch("go")

    statuses = Counter(task["status"] for task in project.finish(client)["tasks"].values())
    assert (statuses, len(project.calls)) == ({"succeeded": 1, "pending": 2}, 1)
    worker.kill()


def test_a_worker_without_the_key_pauses_the_run_before_anything_is_spent(project):
    project = project({"each": {"prompt": "do:ok", "for_each": [1, 2]}}, backend={"api_key_env": "ABSENT_KEY"})
    result = project.run()
    assert result["code"] == 3
    assert "cannot do the work: the back end's key is missing. Set ABSENT_KEY." in result["reason"]
    assert not project.calls


def test_a_back_ends_limits_hold_across_workers(project):
    tasks = {"each": {"prompt": "do:ok", "for_each": list(range(6))}}
    narrow = project(tasks, backend={"concurrency": 1})
    narrow.run()
    calls = [event.event for event in narrow.events() if event.event in ("attempt started", "reply received")]
    assert calls == ["attempt started", "reply received"] * 6

    paced = project(tasks, backend={"requests_per_minute": 240})
    paced.run()
    assert max(event.time for event in paced.events("attempt started")) - paced.events()[0].time >= 5 * 0.25


def test_auto_asks_its_service_once_from_a_worker_and_the_binding_routes_the_task(projects, cluster):
    results = []
    for address in (None, cluster.address):
        env = {} if address else cluster.keys
        project = projects(address, {"a": {"prompt": "do:hard {{ task }}"}}, env=env)
        with MockDecisions(choose("analytical")) as service:
            service.write_settings(main_model="claude-sonnet-5")
            shutil.move("orchestrator.toml", project.folder)
            result = project.run()
        assert len(service.states) == 1
        assert "do:hard a" in service.states[0]
        assert result["cost_usd"] == 0.02 + COST
        results.append(
            [(attempt["model"], attempt["effort"], attempt["rule"]) for attempt in result["tasks"]["a"]["attempts"]]
        )
    assert results[0] == results[1]
    assert results[1][0][2] == "auto"
