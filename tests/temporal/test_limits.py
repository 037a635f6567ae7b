"""Size, secrets and bad input."""

import random

import pytest

from tests.support.programs import until
from tests.support.temporal import free_port, readable

OK = {"a": {"prompt": "do:ok"}}


def parts(cluster, run, status="Running"):
    async def find(client):
        query = f"WorkflowId STARTS_WITH '{run}.0/' AND ExecutionStatus = '{status}'"
        return [
            await client.get_workflow_handle(part.id).fetch_history() async for part in client.list_workflows(query)
        ]

    return cluster.ask(find)


def test_a_batch_of_ten_thousand_completes_within_temporals_limits(cluster, project):
    project = project(
        {
            "each": {"prompt": "item {{ item }}", "for_each": "items.txt"},
            "sum": {"prompt": "{{ needs.each | map(attribute='output') | unique | list | length }}", "needs": ["each"]},
        },
        backend={"argv": ["cat"], "reply": "text"},
        concurrency=64,
    )
    (project.folder / "items.txt").write_text("\n".join(map(str, range(10_000))))
    result = project.run(timeout=560)

    assert (result["code"], result["tasks"]["sum"]["output"]) == (0, "10000")
    assert len(project.events("attempt started")) == 10_001
    legs = cluster.legs(project.run_id)
    assert len(legs) > 1
    assert max(len(leg.events) for leg in legs) < 51_200 / 2


def test_items_replies_and_a_fan_in_may_each_be_larger_than_a_payload(cluster, project):
    items = [random.Random(n).randbytes(600_000).hex() for n in range(5)]
    project = project(
        {
            "each": {"prompt": "do:long1500000 {{ item | length }}", "for_each": "items.txt"},
            "sum": {"prompt": "do:ok {{ needs.each | map(attribute='output') | join | length }}", "needs": ["each"]},
        }
    )
    (project.folder / "items.txt").write_text("\n".join(items))

    assert project.run()["code"] == 0
    assert project.calls[-1]["prompt"] == "do:ok 7500000"
    until(lambda: parts(cluster, project.run_id, "Terminated"))


def test_an_oversized_reply_is_a_hard_failure_that_says_so_and_is_still_charged(project):
    project = project({"a": {"prompt": "do:long3000000"}})
    result = project.run()
    assert (result["code"], result["cost_usd"], len(project.calls)) == (1, 0.01, 1)
    assert "too large for Temporal: 2.9 MiB, and the limit is 2 MiB" in result["tasks"]["a"]["reason"]


def test_no_secret_enters_a_history_and_the_agent_gets_the_workers_own(cluster, project):
    ours = {"DEPLOY_TOKEN": cluster.keys["DEPLOY_TOKEN"], "AGENT_CREDENTIAL": "client-credential-0123456789"}
    padding = random.Random(0).randbytes(20_000).hex()
    project = project(
        {
            "a": {"prompt": "do:leak,ask {{ inputs.token }}", "env": {"DEPLOY_TOKEN": ours["DEPLOY_TOKEN"]}},
            "b": {"prompt": "do:hold {{ item }}", "for_each": [f"{ours['DEPLOY_TOKEN']} {padding}"]},
        },
        backend={"api_key_env": "AGENT_CREDENTIAL"},
        env=ours,
    )
    client = project.begin("--input", f"token={ours['DEPLOY_TOKEN']}")
    project.await_events("task paused")
    project.command("approve", project.run_id, "a", "--note", f"Use {ours['AGENT_CREDENTIAL']}")
    project.await_events("task finished")
    stored = until(lambda: parts(cluster, project.run_id))
    project.touch("go")
    assert project.finish(client)["code"] == 0

    assert (project.folder / "seen").read_text().endswith("worker-credential-0123456789 deploy-token-0123456789")
    assert ours["DEPLOY_TOKEN"] in next(call["prompt"] for call in project.calls if call["task"] == "b[0]")
    everything = b"".join(map(readable, [*cluster.legs(project.run_id), *stored]))
    assert padding.encode() in everything
    assert b"[redacted:DEPLOY_TOKEN]" in everything
    for secret in (*ours.values(), *cluster.keys.values()):
        assert secret.encode() not in everything


def test_a_queue_with_no_worker_is_refused_and_leaves_nothing_waiting(cluster, project):
    project = project(OK, env={"TEMPORAL_TASK_QUEUE": "deserted"})
    done = project.command("run", "flow.yaml", *project.flags)
    assert done.returncode == 2
    assert "no worker is serving the task queue 'deserted' in namespace 'default'" in done.stderr
    assert cluster.has_closed(project.run_id)

    project.env.clear()
    assert project.resume()["code"] == 0


@pytest.mark.parametrize("command", [("run", "flow.yaml"), ("worker",)])
def test_an_unreachable_server_is_named(projects, command):
    project = projects(f"127.0.0.1:{free_port()}", OK)
    done = project.command(*command, *project.flags)
    assert done.returncode == 2
    assert f"cannot reach a Temporal server at {project.flags[1]} (Connection refused)" in done.stderr
    assert not project.events()


@pytest.mark.parametrize(
    ("options", "env", "message"),
    [
        (("--temporal", "localhost"), {}, "expected HOST:PORT"),
        (("--concurrency", 1001), {}, "at most 1,000"),
        ((), {"TEMPORAL_NAMESPACE": "elsewhere"}, "refused namespace 'elsewhere'"),
        ((), {"TEMPORAL_PROFILE": "absent"}, "Temporal's settings cannot be read"),
        ((), {"ORCHESTRATOR_LOST_AFTER": "soon"}, "must be a number of seconds"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(project, options, env, message):
    project = project(OK, env=env)
    done = project.command("run", "flow.yaml", *project.flags, *options)
    assert (done.returncode, project.events()) == (2, [])
    assert message in done.stderr


def test_a_profile_gives_the_namespace(project):
    project = project(OK, env={"TEMPORAL_CONFIG_FILE": "temporal.toml", "TEMPORAL_PROFILE": "team"})
    (project.folder / "temporal.toml").write_text('[profile.team]\nnamespace = "of-the-team"\n')
    assert "refused namespace 'of-the-team'" in project.command("run", "flow.yaml", *project.flags).stderr
