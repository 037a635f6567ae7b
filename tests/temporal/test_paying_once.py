"""Paid work outlasts a long outage of the server, and the deletion of its history."""

import time

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from orchestrator import InputError, Orchestrator, Task
from tests.support.programs import until
from tests.support.temporal import Cluster


def test_calls_that_run_through_a_long_outage_are_made_once(temporal, projects, tmp_path):
    with Cluster(temporal, tmp_path, durable=True) as cluster:
        worker = cluster.start_worker("--concurrency", 2)
        tasks = {name: {"prompt": "do:hold"} for name in ("during", "after")}
        project = projects(cluster.address, tasks, env={"ORCHESTRATOR_LOST_AFTER": "5"})
        client = project.begin()
        project.await_events("attempt started", 2)
        cluster.server.kill()
        cluster.server.wait()
        project.touch("go-during")
        time.sleep(6)
        cluster.start_server()

        async def has_rejoined(temporal):
            described = await temporal.get_workflow_handle(f"{project.run_id}.0").describe()
            pending = described.raw_description.pending_activities
            return any(one.activity_type.name == "rejoin" and one.HasField("last_heartbeat_time") for one in pending)

        until(lambda: cluster.ask(has_rejoined), 60)
        project.touch("go")
        result = project.finish(client)
        cluster.replay(cluster.legs(project.run_id))

    assert (result["code"], result["cost_usd"]) == (0, 0.02)
    assert project.called == [("after", "haiku"), ("during", "haiku")]
    assert "Traceback" not in worker.log.read_text()


def expire(cluster, workflow, execution):
    """As retention does."""

    async def delete(client):
        named = WorkflowExecution(workflow_id=workflow, run_id=execution)
        await client.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=named)
        )

    async def is_gone(client):
        try:
            await client.get_workflow_handle(workflow, run_id=execution).describe()
        except RPCError:
            return True
        return False

    cluster.ask(delete)
    until(lambda: cluster.ask(is_gone), 100)


def left(project):
    client = project.begin()
    project.await_events("attempt started")
    project.detach(client)
    return project.run_id


def test_work_outlasts_the_deletion_of_its_history(cluster, project):
    project = project({"a": {"prompt": "do:hold,hard"}, "b": {"prompt": "do:long1200000", "needs": ["a"]}})
    run = left(project)
    project.touch("go")
    until(lambda: cluster.has_closed(run), 60)
    expire(cluster, f"{run}.0", cluster.legs(run)[0].run_id)

    result = project.resume()
    assert (result["code"], result["cost_usd"], len(project.calls)) == (0, 0.03, 3)


def test_a_run_goes_on_whose_first_history_is_deleted(cluster, project):
    tasks = {
        "first": {"prompt": "do:hold"},
        "each": {"prompt": "do:ok", "for_each": list(range(20)), "needs": ["first"]},
        "last": {"prompt": "do:hold", "needs": ["each"]},
    }
    project = project(tasks, concurrency=1)
    run = left(project)
    project.touch("go-first")
    project.await_calls(22)
    first, _, *_ = cluster.legs(run)
    expire(cluster, f"{run}.0", first.run_id)

    client = project.start("resume")
    project.await_events("attempt started", 22)
    project.touch("go")
    assert (project.finish(client)["code"], len(project.calls)) == (0, 22)


def test_work_of_which_no_record_is_left_is_done_again_only_on_request(cluster, project):
    project = project({"a": {"prompt": "do:hold"}, "b": {"prompt": "do:hold", "needs": ["a"]}})
    run = left(project)
    project.touch("go-a")
    project.await_calls(2)
    expire(cluster, f"{run}.0", cluster.legs(run)[0].run_id)
    project.touch("go")

    for _ in range(2):
        result = project.resume()
        assert (result["code"], len(project.calls)) == (3, 2)
        assert "`resume --retry-failed`" in result["reason"]
    local, tasks = Orchestrator(lambda call: "ok", {}, journal=project.folder / ".orchestrator/journal.db"), [Task("a")]
    with pytest.raises(InputError, match="retry_failed=True"):
        local.prepare_resume(tasks, run)
    assert local.prepare_resume(tasks, run, retry_failed=True).resumes == run
    assert (project.resume("--retry-failed")["code"], len(project.calls)) == (0, 4)
