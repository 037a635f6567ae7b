import json
import signal
import sys
import threading
from pathlib import Path

import anyio
import pytest

from orchestrator import AccountError, InputError, Orchestrator, Rung, Task
from orchestrator.auto.decisions import decision_of
from orchestrator.core.calls import Turn
from tests.support import programs
from tests.support.judging import (
    GEMINI_FAMILY,
    HAIKU,
    LUNA,
    OPUS,
    SOL,
    SONNET,
    Agent,
    flagging,
    in_project,
    run_one,
)
from tests.support.mock_api import HttpError, MockApi
from tests.support.mock_decisions import COST, KEY, KEY_VARIABLE, as_told, choose
from tests.support.routing import dynamic, project_with, write

ESCALATE = {"escalate": True}
ORDINARY = ("haiku", None)


@pytest.mark.parametrize(
    ("main", "prompt", "route"),
    [
        (OPUS, "bounded lower", (HAIKU, "low")),
        (OPUS, "bounded higher", (HAIKU, "high")),
        ("opus", "analytical baseline", (SONNET, "medium")),
        (HAIKU, "frontier lower", (OPUS, "low")),
        (SOL, "bounded lower", (LUNA, "medium")),
        (LUNA, "frontier higher", (SOL, "xhigh")),
        ("Gateway/anthropic/Claude-Opus-5-6", "bounded baseline", (f"Gateway/anthropic/{HAIKU}", "medium")),
    ],
)
async def test_capability_picks_the_model_and_depth_the_effort_under_the_main_models_prefix(
    service, main, prompt, route
):
    service.write_settings(main_model=main)
    history = await run_one(agent := Agent(), prompt)
    assert agent.routes == [route]
    assert service.asked == [["capability", "depth"]]
    assert (history.attempts[0].rule, decision_of(history).applied) == ("auto", True)


async def test_with_no_main_model_the_family_is_that_of_the_ordinary_route(service):
    service.write_settings()
    project_with({"runtime": "codex"})
    await run_one(agent := Agent(), "frontier")
    assert agent.routes == [(SOL, "high")]


async def test_python_turns_auto_on_with_no_file_and_off_despite_one(service):
    await Orchestrator(agent := Agent(), {}, auto=service.settings()).run([Task("t", prompt="frontier")])
    service.write_settings()
    await run_one(agent, "frontier", {"auto": False})
    assert (agent.routes, len(service.requests)) == ([(OPUS, "medium"), ORDINARY], 1)


async def test_manual_calls_no_service(service):
    service.write_settings(mode="manual")
    history = await run_one(agent := Agent(), "frontier")
    assert (service.requests, agent.routes, history.judgement) == ([], [ORDINARY], None)


@pytest.mark.parametrize(
    ("fields", "config", "asked", "route"),
    [
        ({"model": OPUS}, {}, [["depth"]], (OPUS, "high")),
        ({}, {"model_overrides": {"default": "opus"}}, [["depth"]], ("opus", "high")),
        ({"effort": "max"}, {}, [["capability"]], (HAIKU, "max")),
        ({}, {"effort": {"agent_overrides": {"default": "low"}}}, [["capability"]], (HAIKU, "low")),
        ({"model": OPUS, "effort": "low"}, {}, [], (OPUS, "low")),
        ({"model": "claude-haiku-4-5"}, {}, [], ("claude-haiku-4-5", None)),
        ({"tier": "heavy"}, {"effort": {"default": "low"}}, [["capability", "depth"]], (HAIKU, "high")),
    ],
)
async def test_explicit_choices_stand_and_only_the_open_question_is_asked(service, fields, config, asked, route):
    service.write_settings()
    await run_one(agent := Agent(), "bounded higher", {"config": config}, **fields)
    assert (service.asked, agent.routes) == (asked, [route])


async def test_a_tasks_own_ladder_keeps_its_models_and_its_written_efforts(service):
    service.write_settings()
    await run_one(agent := flagging(), "frontier lower", ladder=[HAIKU, Rung(SONNET, "xhigh"), SOL])
    assert (service.asked, agent.routes) == ([["depth"]], [(HAIKU, "low"), (SONNET, "xhigh"), (SOL, "medium")])


@pytest.mark.parametrize(
    ("settings", "fields", "said"),
    [
        ({}, {"model": "claude-opus-9"}, "not in the catalog"),
        ({}, {"model": OPUS, "effort": "minimal"}, "has no effort 'minimal'"),
        ({}, {"effort": "minimal"}, "neither .* has the effort 'minimal'"),
        ({"allow": [HAIKU]}, {"model": OPUS, "effort": "low"}, "not on the allow-list"),
    ],
)
async def test_an_explicit_choice_that_cannot_be_had_is_refused_before_anything_is_sent(
    service, settings, fields, said
):
    service.write_settings(**settings)
    with pytest.raises(InputError, match=f"task 't': .*{said}"):
        await run_one(agent := Agent(), "bounded", **fields)
    assert (service.requests, agent.calls) == ([], [])


async def test_escalation_climbs_the_slots_from_the_judged_one_without_asking_again(service):
    service.write_settings()
    await run_one(agent := flagging(), "analytical lower", ESCALATE)
    assert agent.routes == [(SONNET, "low"), (OPUS, "low"), (OPUS, "medium")]
    assert len(service.requests) == 1


async def test_a_judged_task_is_not_respawned_where_escalation_is_off(service):
    service.write_settings()
    history = await run_one(agent := flagging(), "bounded")
    assert (history.status, agent.routes) == ("exhausted", [(HAIKU, "medium")])


@pytest.mark.parametrize(("cap", "top"), [("max", "xhigh"), ("xhigh", "xhigh"), ("medium", "medium")])
async def test_effort_stops_at_the_cap_and_is_never_max(service, cap, top):
    service.write_settings(f'[auto.effort_starts]\n{OPUS} = "xhigh"', effort_cap=cap)
    await run_one(agent := flagging(), "frontier higher", ESCALATE)
    assert agent.routes == [(OPUS, top)] * 3


async def test_depth_steps_among_the_levels_that_the_model_has(service):
    service.write_settings(f'[models.{OPUS}]\nefforts = ["low", "medium", "xhigh"]')
    await run_one(agent := Agent(), "frontier higher")
    assert agent.routes == [(OPUS, "xhigh")]


@pytest.mark.parametrize(
    ("settings", "rest", "routes", "said"),
    [
        ({"allow": ["sonnet", OPUS]}, "", [(SONNET, "high"), (OPUS, "high")], "allow-list, so the main model"),
        ({}, f'[models.{HAIKU}]\nprovider = "other"', [(SONNET, "high"), (OPUS, "high")], "another provider's"),
        ({"effort_cap": "minimal"}, "", [(SONNET, None), (SONNET, None)], "no effort within the cap"),
        ({"allow": [OPUS]}, "", [ORDINARY, ("sonnet", None)], f"and {SONNET} is not on the allow-list"),
    ],
)
async def test_an_unusable_slot_falls_to_the_main_model_then_its_own_effort_then_the_ordinary_route(
    service, settings, rest, routes, said
):
    service.write_settings(rest, main_model=SONNET, **settings)
    history = await run_one(agent := flagging(), "bounded higher", {"config": dynamic()})
    assert agent.routes == routes
    assert said in history.judgement.reason


async def test_a_climb_passes_over_a_slot_that_is_not_allowed(service):
    service.write_settings(allow=[HAIKU, OPUS])
    await run_one(agent := flagging(), "bounded", {"config": dynamic()})
    assert [model for model, _ in agent.routes] == [HAIKU, OPUS]


async def test_a_judged_route_pauses_on_a_spent_quota_instead_of_changing_provider(service):
    def spent(call):
        raise AccountError("no quota")

    service.write_settings()
    history = await run_one(agent := Agent(spent), "bounded", {"config": dynamic(provider_escalation=[SOL])})
    assert (history.status, agent.routes) == ("paused", [(HAIKU, "medium")])


async def test_a_task_with_no_goal_waits_for_a_person_and_then_takes_its_ordinary_route(service):
    service.write_settings()
    orchestrator, tasks = in_project(agent := Agent()), [Task("t", prompt="insufficient_context")]
    assert "goal or scope" in (await orchestrator.run(tasks)).tasks["t"].question
    assert agent.calls == []
    orchestrator.approve("t", "Fix the login page.")
    await orchestrator.resume(tasks)
    assert (agent.routes, len(service.requests)) == ([ORDINARY], 1)
    assert "Fix the login page." in agent.calls[0].message


async def test_forks_trials_and_checkers_are_not_judged(service):
    service.write_settings()
    agent = Agent(lambda call: "done\nVERDICT: PASS")
    await run_one(agent, "frontier", extras={"conversation": [Turn("user", "hello")]})
    await run_one(agent, "frontier", model="haiku", trial=True)
    assert service.requests == []
    await run_one(agent, "frontier", checks=[{"agent": "default"}])
    assert (agent.routes, len(service.requests)) == ([ORDINARY, ORDINARY, (OPUS, "medium"), ORDINARY], 1)


async def test_a_main_model_in_no_family_locks_the_run_to_manual_and_says_why(service):
    service.write_settings(main_model="gemini-4-carbon")
    heard = []
    await run_one(agent := Agent(), "frontier", {"subscribers": [heard.append]})
    assert (service.requests, agent.routes) == ([], [ORDINARY])
    assert any("'gemini-4-carbon' is in no family" in event.reason for event in heard if event.event == "notice")


async def test_a_family_added_by_one_file_routes_and_labels_where_each_start_came_from(service):
    write("orchestrator.d/families/gemini.toml", GEMINI_FAMILY)
    service.write_settings(main_model="google/gemini-3.8-flash")
    agent = Agent()
    histories = [await run_one(agent, f"{slot} lower") for slot in ("frontier", "analytical", "bounded")]
    assert agent.routes == [
        ("google/gemini-4-carbon", "low"),
        ("google/gemini-3.8-flash", "medium"),
        ("google/gemini-3.5-flash-lite", None),
    ]
    assert [h.judgement.start and h.judgement.start.source for h in histories] == ["family", "catalog", None]
    assert {history.judgement.family for history in histories} == {"gemini"}


async def test_a_binding_whose_family_is_gone_is_an_error_and_not_a_new_route(service):
    def spent(call):
        raise AccountError("no quota")

    family = write("orchestrator.d/families/gemini.toml", GEMINI_FAMILY)
    service.write_settings(main_model="gemini-3.8-flash")
    await run_one(Agent(spent), "frontier")
    family.unlink()
    with pytest.raises(InputError, match="bound to the family 'gemini', which is gone"):
        await in_project(agent := Agent()).resume([Task("t", prompt="frontier")])
    assert agent.calls == []


async def test_a_vendors_api_gets_the_judged_route_and_is_never_sent_another_vendors_model(service, monkeypatch):
    with MockApi() as api:
        for vendor, url in ("ANTHROPIC", api.url), ("OPENAI", f"{api.url}/v1"):
            monkeypatch.setenv(f"{vendor}_BASE_URL", url)
            monkeypatch.setenv(f"{vendor}_API_KEY", f"{vendor}-key-0123456789")
        service.write_settings(main_model=OPUS)
        for backend in ("anthropic", "openai"):
            await run_one(backend, "analytical lower")
    assert [(request.model, request.effort) for request in api.requests] == [(SONNET, "low"), (LUNA, "medium")]
    assert [request.headers["authorization"] for request in service.requests] == [f"Bearer {KEY}"]
    assert KEY not in str(api.requests)


def test_a_crash_after_the_binding_brings_no_second_judgement_even_under_manual(service):
    service.write_settings()
    write(
        "agent.py",
        "import os, pathlib\n"
        "log = pathlib.Path('routes'); first = not log.exists()\n"
        "print(os.environ['ORCHESTRATOR_MODEL'], os.environ['ORCHESTRATOR_EFFORT'], file=log.open('a'), flush=True)\n"
        "import time; time.sleep(60) if first else print('done')\n",
    )
    backend = {"type": "command", "argv": [sys.executable, "agent.py"]}
    write("flow.yaml", json.dumps({"backend": backend, "tasks": {"t": {"prompt": "frontier higher"}}}))
    with programs.start("run", "flow.yaml", env={KEY_VARIABLE: KEY}) as process:
        programs.until(lambda: Path("routes").exists() and Path("routes").read_text())
        process.send_signal(signal.SIGKILL)
    service.write_settings(mode="manual")
    assert programs.orchestrate("resume", env={KEY_VARIABLE: KEY}).returncode == 0
    assert Path("routes").read_text() == f"{OPUS} high\n" * 2
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("first", "edit", "routes"),
    [
        ("manual", {"mode": "auto"}, [ORDINARY, (OPUS, "medium")]),
        ("auto", {"mode": "manual"}, [(OPUS, "medium"), ORDINARY]),
        ("auto", {"mode": "manul"}, [(OPUS, "medium"), ORDINARY]),
        ("auto", {"main_model": "stranger"}, [(OPUS, "medium"), ORDINARY]),
    ],
)
async def test_a_run_in_progress_follows_the_settings(service, first, edit, routes):
    service.write_settings(mode=first)
    agent = Agent(lambda call: service.write_settings(**edit) or "done")
    await in_project(agent).run([Task("a", prompt="frontier"), Task("b", prompt="frontier", needs=["a"])])
    assert (agent.routes, len(service.requests)) == (routes, 1)


async def test_ready_tasks_are_judged_at_once_and_a_slow_answer_holds_up_only_its_own_task(service):
    together, others_done = threading.Barrier(3, timeout=30), threading.Event()

    def handler(request):
        together.wait()
        if "slow" in request.body["state"]:
            others_done.wait(30)
        return as_told(request)

    def reply(call):
        if len(agent.calls) == 2:
            others_done.set()
        return "done"

    service.handler, agent = handler, Agent(reply)
    service.write_settings(timeout=60)
    await in_project(agent, concurrency=1, budget_usd=5).run([Task(name, prompt=name) for name in ("slow", "a", "b")])
    assert [call.task for call in agent.calls][-1] == "slow"
    assert agent.routes == [(SONNET, "medium")] * 3


async def test_the_services_cost_counts_in_the_total_and_the_budget(service):
    service.write_settings()
    assert (await run_one(Agent(), "bounded")).cost_usd == pytest.approx(0.01 + COST)
    service.handler = choose(cost=1.0)
    history = await run_one(agent := Agent(), "bounded", {"budget_usd": 1.0})
    assert (history.status, agent.calls) == ("paused", [])


async def test_a_judgement_that_the_budget_cannot_cover_is_not_asked_for(service):
    service.write_settings("[prices.judge-1]\nper_call = 2")
    assert (await run_one(Agent(), "bounded", {"budget_usd": 1.0})).status == "paused"
    assert service.requests == []


async def test_auto_stays_on_after_a_failure(service):
    service.handler = lambda request: HttpError(503) if len(service.requests) == 1 else as_told(request)
    service.write_settings()
    await in_project(agent := Agent()).run([Task("a", prompt="frontier"), Task("b", prompt="frontier", needs=["a"])])
    assert agent.routes == [ORDINARY, (OPUS, "medium")]


def test_the_service_is_sent_the_rendered_prompt_and_what_the_agent_is_for(service):
    service.write_settings()
    anyio.run(in_project(Agent()).run, [Task("t", "gsd-planner", "Plan {{ item }}", for_each=["the move"])])
    assert service.states[0].startswith("Agent: ")
    assert service.states[0].endswith("\nTask:\nPlan the move")
