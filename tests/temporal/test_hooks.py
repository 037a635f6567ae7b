"""Hooks run in the client of a run on Temporal."""

import json

from tests.support.programs import until


def test_a_question_comes_at_once_and_work_is_announced_once_though_the_client_was_killed(project):
    flow = project(
        {"each": {"prompt": "do:ok {{ item }}", "for_each": ["x"]}, "ask": {"prompt": "do:ask"}}
        | {"slow": {"prompt": "do:hold"}}
    )
    log = flow.folder / "heard"

    client = flow.begin("--hook", "cat >> heard")
    until(lambda: log.exists() and log.read_text(), 60)
    flow.await_events("task finished")
    flow.detach(client)
    flow.touch("go")
    assert flow.resume()["status"] == "paused"

    *others, last = [json.loads(line) for line in log.read_text().splitlines()]
    accepted = sorted((one["task"], one["item"], one["cost_usd"]) for one in others if one["event"] == "accepted")
    assert (others[0]["event"], "Which colour?" in others[0]["question"]) == ("question", True)
    assert (accepted, last["event"]) == ([("each[0]", "x", 0.01), ("slow", None, 0.01)], "paused")
