import pytest

from orchestrator import InputError, Task
from orchestrator.auto.decisions import decision_of, decisions_of, rate, withdraw
from orchestrator.auto.learning import read_record
from orchestrator.auto.preview import preview
from orchestrator.auto.status import status
from orchestrator.core.calls import Turn
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from tests.support.judging import HAIKU, JOURNAL, OPUS, Agent, flagging, in_project, run_one
from tests.support.mock_api import HttpError
from tests.support.mock_decisions import KEY, as_told, choose
from tests.support.routing import project_with


async def test_applied_says_nothing_of_success(service):
    service.write_settings()
    history = await run_one(flagging(), "bounded")
    assert (history.status, decision_of(history).applied) == ("exhausted", True)


async def test_a_decision_that_no_request_carried_is_not_applied_and_cannot_be_rated(service):
    service.handler = choose("bounded", cost=1)
    service.write_settings()
    assert not decision_of(await run_one(Agent(), "a task", {"budget_usd": 1})).applied
    project_with({"model_overrides": {"default": OPUS}})
    run = await in_project(agent := Agent(), budget_usd=5).resume([Task("t", prompt="a task")])
    assert (agent.routes, decision_of(run.tasks["t"]).applied) == ([(OPUS, None)], False)
    with Journal(JOURNAL) as journal, pytest.raises(InputError, match="no applied decision"):
        rate(journal, "right")


async def test_a_rating_changes_no_route_and_outlives_its_run_with_a_snapshot(service):
    service.write_settings()
    await run_one(agent := Agent(), "bounded")
    with Journal(JOURNAL) as journal:
        rating = rate(journal, "too-low")
        assert decisions_of(journal, rating.run, journal.read().tasks)["t"].rating == "too-low"
        await run_one(agent, "bounded")
        journal.delete(rating.run)
        (tally,) = read_record(journal).slots
        assert (tally.family, tally.model, tally.applied, tally.ratings["too-low"]) == ("claude", HAIKU, 1, 1)
        assert withdraw(journal, rating.run, "t") == rating
    assert agent.routes[0] == agent.routes[1]
    assert len(service.requests) == 2


async def test_a_rating_does_not_pass_to_a_new_decision_under_the_same_name(service):
    service.write_settings()
    await run_one(Agent(), "bounded")
    with Journal(JOURNAL) as journal:
        run = rate(journal, "right").run
        await in_project(Agent()).resume([Task("t", prompt="frontier")])
        assert decisions_of(journal, run, journal.read().tasks)["t"].rating is None


async def test_naming_a_task_never_rates_an_older_runs_decision_in_its_place(service):
    service.write_settings()
    await run_one(Agent(), "bounded")
    service.handler = lambda request: HttpError(500)
    await run_one(Agent(), "bounded")
    with Journal(JOURNAL) as journal, pytest.raises(InputError, match="no applied decision"):
        rate(journal, "right", task="t")


async def test_first_time_passes_leave_out_crashes_and_tell_checked_work_from_claimed(service):
    def reply(call):
        if call.task == "crash":
            raise RuntimeError("down")
        return "VERDICT: FLAG" if call.task == "hard" and call.attempt == 0 else "done"

    service.write_settings()
    tasks = [Task(name, prompt="bounded") for name in ("claimed", "hard", "crash")]
    await in_project(Agent(reply), escalate=True).run([*tasks, Task("ok", prompt="bounded", checks=[{"matches": "d"}])])
    with Journal(JOURNAL) as journal:
        (tally,) = read_record(journal).slots
    assert (tally.slot, tally.applied, tally.tried, tally.passed, tally.verified) == ("bounded", 4, 3, 2, 1)


async def test_a_preview_binds_nothing_and_is_the_route_that_a_run_takes(service):
    service.write_settings()
    decision = await preview(project := Project.find(), Task("t", prompt="frontier lower"))
    assert (decision.routed, decision.applied, project.journal_path.exists()) == (True, False, False)
    await run_one(agent := Agent(), "frontier lower")
    assert agent.routes == [(decision.model, decision.effort)]
    assert service.requests[0].body == service.requests[1].body


async def test_a_preview_makes_no_call_under_manual_or_for_a_fork(service):
    service.handler = as_told
    service.write_settings()
    fork = await preview(Project.find(), Task("t", prompt="frontier", extras={"conversation": [Turn("user", "hello")]}))
    manual = await preview(Project.find(), Task("t", prompt="frontier"), {"mode": "manual"})
    assert fork.reason.startswith("unsupported")
    assert (fork.routed, manual.routed, manual.model, service.requests) == (False, False, "haiku", [])


def test_the_status_has_the_slots_the_lock_and_whether_keys_are_set_but_no_key(service):
    service.write_settings(main_model=f"gateway/{OPUS}", allow=[OPUS])
    now = status(Project.find())
    assert [name for name, one in now.services.items() if one.key_present] == ["custom"]
    assert (now.mode, now.slots["frontier"].model, now.slots["frontier"].unusable) == ("auto", f"gateway/{OPUS}", None)
    assert "allow-list" in now.slots["bounded"].unusable
    assert KEY not in repr(now)
    service.write_settings(main_model="stranger")
    now = status(Project.find())
    assert (now.mode, now.slots, "no family" in now.locked) == ("manual", {}, True)
