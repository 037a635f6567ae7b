"""Results are plain values, which a program can encode, copy and join."""

import pickle

import anyio
import msgspec
import pytest

from orchestrator import Orchestrator, Task


@pytest.fixture
def run():
    tasks = [Task("checked", checks=[{"matches": "ok"}]), Task("bare"), Task("asks", approval=True)]
    return anyio.run(Orchestrator(lambda call: "ok", {}, logger=False).run, tasks)


def test_a_run_can_be_encoded(run):
    tasks = msgspec.json.decode(msgspec.json.encode(run))["tasks"]
    assert tasks["checked"]["attempts"][0]["checks"][0]["check"] == "matches ok"
    assert msgspec.to_builtins(run)["tasks"]["bare"]["attempts"][0]["reply"] == "ok"


def test_attempts_and_checks_are_lists_of_their_own(run):
    checked, bare, asks = run.tasks.values()
    for values in (checked.attempts, asks.attempts, checked.attempts[0].checks, bare.attempts[0].checks):
        assert type(values) is list
    assert [len(attempt.checks) for attempt in checked.attempts + bare.attempts + asks.attempts] == [1, 0]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_run_can_be_pickled(run, protocol):
    assert pickle.loads(pickle.dumps(run, protocol)) == run
