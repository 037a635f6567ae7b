"""Leaving a run, coming back to it, and steering it in between."""

import csv
import json
import signal
from collections import Counter

import anyio
import httpx2
import psutil
import pytest

from orchestrator import InputError, Orchestrator
from tests.support.browser import Dashboard
from tests.support.mock_api import HttpError, MockApi
from tests.support.programs import until
from tests.support.temporal import Cluster


def once_each(project, name):
    return set(Counter(event.task for event in project.events(name)).values()) == {1}


def left_mid_attempt(project, *options):
    client = project.begin(*options)
    project.await_events("attempt started")
    project.detach(client)
    return project.run_id


def test_a_run_goes_on_through_several_legs_with_no_client_and_loses_no_event(cluster, project):
    project = project(
        {
            "first": {"prompt": "do:hold"},
            "asks": {"prompt": "do:ask"},
            "fails": {"prompt": "do:crash"},
            "each": {"prompt": "do:hard {{ item }} {{ needs.first }}", "for_each": list(range(60)), "needs": ["first"]},
            "sum": {"prompt": "do:ok {{ needs.each | map(attribute='output') | join(';') }}", "needs": ["each"]},
        },
        concurrency=2,
        budget_usd=10,
    )
    run = left_mid_attempt(project, "--out", "out.csv")
    assert json.loads(project.command("runs", "--json").stdout)[0]["status"] == "detached"
    project.touch("go")
    until(lambda: cluster.has_closed(run), 120)
    legs = cluster.legs(run)
    assert len(legs) > 2

    result = project.resume()

    assert (result["code"], result["cost_usd"]) == (3, 1.23)
    assert len(project.calls) == len(set(project.called)) == len(project.events("reply received")) == 124
    assert ";".join(f"each[{n}] by sonnet" for n in range(60)) in project.calls[-1]["prompt"]
    assert once_each(project, "task finished")
    assert once_each(project, "task started")
    # Once by the stretch that was left, and once by the resume.
    assert len(project.events("task paused")) == 2
    assert json.loads(project.command("show", "--brief", "--json").stdout)["tasks"] == result["tasks"]
    assert project.command("report").returncode == 0
    with Dashboard(cwd=project.folder) as dashboard:
        asked = {"headers": {"Authorization": f"Bearer {dashboard.token}"}, "trust_env": False, "timeout": 60}
        board = httpx2.get(f"{dashboard.origin}/api/runs/{run}", **asked)
        task = httpx2.get(f"{dashboard.origin}/api/runs/{run}/task", params={"name": "each[59]"}, **asked)
    assert ("each[59]" in board.text, "each[59] by sonnet" in task.text) == (True, True)
    with (project.folder / "out.csv").open() as file:
        assert "each[59] by sonnet" in {row["output"] for row in csv.DictReader(file)}
    cluster.replay(legs)


def test_a_client_that_is_killed_again_and_again_records_each_event_once(project):
    project = project({"each": {"prompt": "do:hard", "for_each": list(range(50))}}, concurrency=2)
    client = project.begin()
    for finished in (5, 20, 35):
        project.await_events("task finished", finished)
        project.detach(client)
        client = project.start("resume")

    assert project.finish(client)["code"] == 0
    assert len(project.calls) == len(project.events("attempt started")) == 100
    assert once_each(project, "escalating")
    assert len(project.events("run started")) == len(project.events("run finished")) == 1


def test_a_fresh_start_is_given_once_however_many_legs_follow(cluster, project):
    tasks = {"bad": {"prompt": "do:crash"}}
    project = project(tasks, concurrency=1)
    project.run()
    stretch = len(project.events())
    project.write(tasks | {"each": {"prompt": "do:ok", "for_each": list(range(40))}})

    assert project.resume("--retry-failed")["code"] == 1
    assert len(cluster.legs(project.run_id, stretch)) > 1
    assert project.called.count(("bad", "haiku")) == 2


def test_a_task_that_sleeps_through_a_usage_limit_is_taken_up_by_the_next_leg(cluster, project):
    def handler(request):
        return HttpError(429, headers={"retry-after": "600"}) if len(api.requests) == 1 else "done"

    with MockApi(handler) as api:
        project = project(
            {
                "sleeper": {"prompt": "hi", "model": "m", "backend": {"type": "openai", "base_url": f"{api.url}/v1"}},
                "gate": {"prompt": "do:hold"},
                "each": {"prompt": "do:ok", "for_each": list(range(70)), "needs": ["gate"]},
            },
            concurrency=1,
        )
        client = project.begin("--wait")
        project.await_events("task paused")
        project.touch("go")
        assert project.finish(client)["code"] == 0
    assert len(api.requests) == 2


def test_the_kill_switch_reaches_a_run_with_no_client(cluster, project):
    project = project({"a": {"prompt": "do:hold,hard"}})
    run = left_mid_attempt(project)
    assert project.command("config", "set", "dynamic_routing.escalate_on_failure", "false").returncode == 0
    project.touch("go")
    until(lambda: cluster.has_closed(run))

    assert project.resume()["tasks"]["a"]["status"] == "exhausted"
    assert project.called == [("a", "haiku")]


def test_a_stop_reaches_a_run_with_no_client(cluster, project):
    project = project({"a": {"prompt": "do:hold"}, "b": {"prompt": "do:ok", "needs": ["a"]}})
    run = left_mid_attempt(project)
    assert project.command("stop").returncode == 0
    project.touch("go")
    until(lambda: cluster.has_closed(run))
    assert project.called == [("a", "haiku")]
    assert "ended while no client" in project.command("stop").stderr

    assert project.resume()["code"] == 0
    assert project.called == [("a", "haiku"), ("b", "haiku")]


def test_an_answer_reaches_a_run_with_no_client(project):
    project = project({"a": {"prompt": "do:hold,ask"}, "b": {"prompt": "do:hold"}})
    run = left_mid_attempt(project)
    project.touch("go-a")
    answered = until(lambda: project.command("approve", run, "a", "--note", "Blue.").stdout)
    assert "The run goes on" in answered
    project.await_calls(3)
    assert "Blue." in project.calls[-1]["prompt"]
    project.touch("go")

    assert project.resume()["code"] == 0
    assert len(project.events("task approved")) == 1


def test_steering_says_so_when_it_cannot_reach_a_run_with_no_client(temporal, projects, tmp_path):
    with Cluster(temporal, tmp_path) as cluster:
        cluster.start_worker()
        project = projects(cluster.address, {"a": {"prompt": "do:hold"}})
        run = left_mid_attempt(project)

    for steering in (
        ["stop"],
        ["approve", run, "a"],
        ["config", "set", "dynamic_routing.escalate_on_failure", "false"],
    ):
        done = project.command(*steering)
        assert done.returncode != 0
        assert f"has not reached run {run}" in done.stderr


def test_a_resume_with_a_new_budget_lets_the_attempts_in_flight_finish_first(project):
    project = project({"a": {"prompt": "do:hold"}, "b": {"prompt": "do:ok", "needs": ["a"]}}, budget_usd=0.01)
    left_mid_attempt(project)
    client = project.start("resume", "--budget", 1)
    next(line for line in client.stderr if "takes up your changes" in line)
    project.touch("go")

    assert project.finish(client)["code"] == 0
    assert project.called == [("a", "haiku"), ("b", "haiku")]


def test_a_second_interrupt_ends_the_agent_on_its_worker(project):
    project = project({"a": {"prompt": "do:hold"}})
    client = project.begin()
    project.await_events("attempt started")
    client.send_signal(signal.SIGINT)
    next(line for line in client.stderr if line.startswith("Stopping"))
    client.send_signal(signal.SIGINT)

    assert project.finish(client)["code"] == 130
    until(lambda: not psutil.pid_exists(project.calls[0]["process"]))
    assert [event.cause for event in project.events("no reply")] == ["lost"]


def test_a_deadline_pauses_the_run(project):
    result = project({"a": {"prompt": "do:hold"}}).run("--deadline", 1)
    assert (result["code"], result["reason"]) == (3, "its deadline of 1 s passed")


def test_a_workflow_terminated_in_temporal_is_a_paused_run(cluster, project):
    project = project({"a": {"prompt": "do:ok"}, "b": {"prompt": "do:hold", "needs": ["a"]}})
    client = project.begin()
    project.await_events("attempt started", 2)
    cluster.ask(lambda client: client.get_workflow_handle(f"{project.run_id}.0").terminate(reason="by mistake"))
    assert project.finish(client)["reason"] == "its Temporal workflow was terminated: by mistake"
    project.touch("go")

    assert project.resume()["code"] == 0
    assert project.called.count(("a", "haiku")) == 1


def test_python_does_not_take_over_a_run_that_temporal_is_driving(project):
    flow = project({"a": {"prompt": "do:hold"}})
    client = flow.begin()
    flow.await_calls(1)
    flow.detach(client)
    orchestrator = Orchestrator(cwd=flow.folder, journal=flow.folder / ".orchestrator/journal.db")
    with pytest.raises(InputError, match="Temporal may still be driving"):
        anyio.run(orchestrator.resume, "flow.yaml")
    assert len(flow.calls) == 1


def test_python_runs_on_temporal_within_its_orchestrators_budget(project, cluster):
    flow = project({"each": {"prompt": "do:ok", "for_each": list(range(5))}})
    options = {"journal": flow.folder / ".orchestrator/journal.db", "cwd": flow.folder, "temporal": cluster.address}

    async def two_runs():
        async with Orchestrator(budget_usd=0.07, logger=False, **options) as orchestrator:
            first = orchestrator.start("flow.yaml")
            items = [result.item async for result in first.results()]
            return items, (await orchestrator.run("flow.yaml")).counts["succeeded"], orchestrator.spent_usd

    assert anyio.run(two_runs) == ([0, 1, 2, 3, 4], 2, 0.07)
    assert {call["worker"] for call in flow.calls} <= {worker.pid for worker in cluster.workers}


def test_a_trial_says_how_to_do_the_rest(project):
    project = project({"each": {"prompt": "do:ok {{ item }}", "for_each": ["a", "b", "c"]}})
    done = project.command("run", "flow.yaml", *project.flags, "--limit", 2)
    assert f"Do the rest with: orchestrate resume {project.run_id} --no-limit" in done.stdout
