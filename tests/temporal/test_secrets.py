"""A model on Temporal reads what it would read locally, or the run pauses and says why."""

import json

import pytest

from tests.support.old_journals import forget_gaps
from tests.support.temporal import readable

SETTING = {"PARTITION_KEY": "customer_id"}


def test_prompts_items_and_inputs_arrive_as_they_do_locally(cluster, projects):
    token = cluster.keys["DEPLOY_TOKEN"]
    text = f"customer_id [redacted:DEPLOY_TOKEN] {token} [redacted:UNSET_KEY]"
    tasks = {
        "each": {
            "prompt": f"do:ok {text} {{{{ item }}}} {{{{ inputs.text }}}}",
            "for_each": [token, "[redacted:DEPLOY_TOKEN]", {token: text}],
            "env": {"NOTE": text},
            "checks": [{"command": ["sh", "-c", 'test "$NOTE" = "$0"', text]}],
        },
        "next": {"follows": "each", "prompt": "do:ok {{ item }}"},
    }
    local, sent = (projects(at, tasks, env={"DEPLOY_TOKEN": token, **SETTING}) for at in (None, cluster.address))
    for project in (local, sent):
        assert project.run("--input", f"text={text}")["code"] == 0
    assert sorted(call["prompt"] for call in sent.calls) == sorted(call["prompt"] for call in local.calls)
    assert token.encode() not in b"".join(map(readable, cluster.legs(sent.run_id)))


def test_quoted_markers_alone_make_no_worker_unfit(project):
    project = project({"a": {"prompt": "do:ok {{ inputs.text }}"}})
    assert project.run("--input", "text=[redacted:UNSET_KEY] [redacted:DEPLOY_TOKEN]")["code"] == 0
    assert project.calls[0]["prompt"] == "do:ok [redacted:UNSET_KEY] [redacted:DEPLOY_TOKEN]"


@pytest.mark.parametrize(
    ("name", "why"), [("DEPLOY_TOKEN", "DEPLOY_TOKEN has another value"), ("OTHER_TOKEN", "OTHER_TOKEN is not set")]
)
def test_a_worker_without_the_same_secret_spends_nothing(project, name, why):
    project = project({"a": {"prompt": "do:ok client-0123456789"}}, env={name: "client-0123456789"})
    result = project.run()
    assert (result["code"], project.calls) == (3, [])
    assert why in result["reason"]


def test_a_secret_in_an_agents_prompt_is_refused(project):
    agents = {"own": {"prompt": "Use client-0123456789"}}
    project = project({"a": {"agent": "own", "prompt": "do:ok"}}, env={"A_TOKEN": "client-0123456789"}, agents=agents)
    done = project.command("run", "flow.yaml", *project.flags)
    assert (done.returncode, "holds the value of A_TOKEN" in done.stderr) == (2, True)


def test_work_that_was_sent_with_a_setting_taken_out_is_not_done_again(project):
    tasks = {
        "each": {"prompt": "do:ok customer_id {{ item }}", "for_each": ["a.customer_id", "b"]},
        "then": {"prompt": "do:ok {{ needs.each | length }}", "needs": "each"},
        "last": {"prompt": "do:ok customer_id", "needs": "then", "approval": True},
    }
    project = project({}, env=SETTING)
    # This is what the first release made of these tasks before it sent them.
    project.write(json.loads(json.dumps(tasks).replace("customer_id", "[redacted:PARTITION_KEY]")))
    assert project.run()["code"] == 3
    forget_gaps(project.folder / ".orchestrator/journal.db")
    project.write(tasks)
    project.command("approve", project.run_id, "last")
    assert project.resume()["code"] == 0
    assert [task for task, _ in project.called] == ["each[0]", "each[1]", "last", "then"]
    assert project.calls[-1]["prompt"] == "do:ok customer_id"
