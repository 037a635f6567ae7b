"""A worker builds the requests that a local run would."""

from tests.support.mock_api import MockApi
from tests.support.temporal import readable

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def test_a_rungs_params_and_headers_the_schema_and_the_cache_mark_reach_the_api(cluster, project):
    token = cluster.keys["DEPLOY_TOKEN"]
    rung = {"model": "local", "params": {"seed": 7}, "headers": {"X-Gateway": "${DEPLOY_TOKEN}"}}
    prompt = "Be exact.\n" * 300 + "{{ item }}"
    tasks = {"t": {"prompt": prompt, "for_each": [1, 2], "ladder": [rung], "checks": [{"schema": SCHEMA}]}}
    with MockApi(lambda request: "{}") as api:
        sent = project(tasks, env={"DEPLOY_TOKEN": token})
        sent.workflow["backend"] = {"type": "anthropic", "base_url": api.url}
        sent.write(tasks)
        assert sent.run()["code"] == 0
    assert [(one.body["seed"], one.headers["x-gateway"], one.schema) for one in api.requests] == [
        (7, token, SCHEMA)
    ] * 2
    marked = [block["text"] for one in api.requests for block in one.blocks if "cache_control" in block]
    assert marked == marked[:1] * 2 and "Be exact." in marked[0]
    assert token.encode() not in b"".join(map(readable, cluster.legs(sent.run_id)))
