"""The loop's rules, through the real engine on virtual time."""

import pytest

from orchestrator import Reply, Task
from orchestrator.testing import Harness

TIERS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}
CHECKER = {"agent": "gsd-plan-checker"}


def routing(**keys):
    return {"dynamic_routing": {"enabled": True, "max_escalations": 2, "tier_models": TIERS, **keys}}


async def play(script, config=None, **task):
    harness = Harness(script, routing() if config is None else config)
    run = await harness.run([Task("a", prompt="Do it.", **task)])
    return harness, run.tasks["a"]


def outcomes(task):
    return [attempt.outcome for attempt in task.attempts]


@pytest.mark.parametrize("failure", ["flag", "inconclusive", "empty", "cutoff"])
async def test_a_soft_failure_is_respawned_a_tier_up(failure):
    harness, task = await play(f"{failure}, pass")
    harness.assert_models("a", "haiku", "sonnet")
    harness.assert_events("a", "attempt started", "attempt finished", "escalating", "attempt started", "task finished")
    assert (task.status, outcomes(task), task.verified) == ("succeeded", ["soft", "success"], False)


async def test_the_respawn_is_shown_the_latest_findings_only():
    harness, _ = await play("flag 'one is wrong', flag 'two is wrong', pass")
    first, second, third = harness.calls
    assert first.feedback is None
    assert "one is wrong" in second.message
    assert "two is wrong" in third.feedback
    assert "one is wrong" not in third.feedback
    assert third.prompt == "Do it."


async def test_the_cap_ends_a_task_with_one_warning():
    harness, task = await play("flag", routing(max_escalations=1))
    harness.assert_models("a", "haiku", "sonnet")
    (event,) = harness.heard("max escalations reached")
    assert (event.level, event.attempt, event.max_escalations, task.status) == ("warning", 1, 1, "exhausted")
    assert task.output is None


@pytest.mark.parametrize("config", [{}, routing(escalate_on_failure=False, max_escalations=0), routing(enabled=False)])
async def test_nothing_is_respawned_with_escalation_off(config):
    harness, task = await play("flag", config)
    assert (len(harness.calls), task.status, len(harness.heard("escalation disabled"))) == (1, "exhausted", 1)
    harness.assert_never("max escalations reached")


async def test_the_kill_switch_acts_on_an_attempt_in_flight():
    harness = Harness("flag after 10s", routing())
    harness.at(15, harness.kill_switch)
    await harness.run([Task("a")])
    harness.assert_models("a", "haiku", "sonnet")
    harness.assert_events("a", "escalation disabled")


async def test_an_agent_at_the_top_is_respawned_with_more_effort():
    harness, _ = await play("flag", tier="heavy")
    assert [(call.model, call.effort) for call in harness.calls] == [
        ("opus", None),
        ("opus", "high"),
        ("opus", "xhigh"),
    ]


async def test_a_hard_failure_skips_dependants_and_spares_other_branches():
    harness = Harness({"a": "crash 'boom'"}, routing())
    run = await harness.run(
        [Task("a"), Task("b", needs=["a"]), Task("c", needs=["b"]), Task("d"), Task("e", after=["a"])]
    )
    assert [task.status for task in run.tasks.values()] == ["failed", "skipped", "skipped", "succeeded", "succeeded"]
    assert [event.reason for event in harness.heard("hard failure")] == ["boom"]
    assert (len(harness.calls), run.status) == (3, "failed")


@pytest.mark.parametrize(("on_timeout", "expected"), [("fail", ["hard"]), ("escalate", ["soft", "success"])])
async def test_a_hang_ends_at_the_timeout(on_timeout, expected):
    harness, task = await play("hang, pass", on_timeout=on_timeout)
    assert (outcomes(task), round(harness.now)) == (expected, 1800)


async def test_an_agents_claim_does_not_outweigh_a_check():
    seen = []
    checks = [lambda text: "sonnet" in text or "wrong model", lambda text: not seen.append(text)]
    harness, task = await play("pass", checks=checks)
    assert (outcomes(task), task.verified, seen) == (["soft", "success"], True, ["a by sonnet"])
    assert "wrong model" in harness.calls[1].feedback


async def test_a_check_that_raises_is_a_hard_failure():
    _, task = await play("pass", checks=[lambda text: 1 / 0])
    assert outcomes(task) == ["hard"]
    assert "ZeroDivisionError" in task.reason


async def test_a_checker_that_rejects_sends_the_producer_up():
    harness, task = await play({"gsd-plan-checker": "flag 'no tests', pass"}, checks=[CHECKER])
    harness.assert_models("a", "haiku", "sonnet")
    harness.assert_models("a", "haiku", "haiku", role="checker")
    assert "no tests" in harness.calls_of("a")[1].feedback
    assert "a by sonnet" in harness.calls_of("a", "checker")[1].prompt
    assert [(c.model, c.passed, c.outcome) for c in task.attempts[0].checks] == [("haiku", False, "success")]


@pytest.mark.parametrize("unsure", ["inconclusive", "'no verdict here'"])
async def test_a_checker_that_cannot_tell_goes_up_by_itself(unsure):
    harness, task = await play({"gsd-plan-checker": f"{unsure}, pass"}, checks=[CHECKER])
    harness.assert_models("a", "haiku")
    harness.assert_models("a", "haiku", "sonnet", role="checker")
    assert (task.status, task.verified) == ("succeeded", True)
    assert [event.role for event in harness.heard("escalating")] == ["checker"]


async def test_a_checker_that_never_can_tell_exhausts_the_task():
    harness, task = await play({"gsd-plan-checker": "inconclusive"}, checks=[CHECKER])
    assert (task.status, len(harness.calls)) == ("exhausted", 4)
    assert [event.role for event in harness.heard("max escalations reached")] == ["checker"]


async def test_a_question_pauses_one_branch_and_the_note_reaches_the_agent():
    harness = Harness({"a": "person 'Which database?', flag, pass", "b": "pass after 100s"}, routing())
    harness.at(50, harness.approve, "a", "Postgres")
    run = await harness.run([Task("a"), Task("b")])
    assert [(call.attempt, call.model) for call in harness.calls_of("a")] == [(0, "haiku"), (0, "haiku"), (1, "sonnet")]
    assert all("Which database?" in c.message and "Postgres" in c.message for c in harness.calls_of("a")[1:])
    assert run.status == "succeeded"


async def test_a_checkers_question_goes_back_to_the_checker():
    harness, task = await play({"gsd-plan-checker": "person 'Is red right?', pass"}, checks=[CHECKER])
    assert task.question == "Is red right?"
    harness.approve("a", "Yes")
    run = await harness.resume([Task("a", prompt="Do it.", checks=[CHECKER])])
    assert (run.status, [call.role for call in harness.calls]) == ("succeeded", ["producer", "checker", "checker"])
    assert "Yes" in harness.calls[-1].feedback


async def test_a_task_with_approval_waits_before_it_starts():
    harness, task = await play("pass", approval=True)
    assert (task.status, harness.calls) == ("paused", [])
    harness.approve("a", "Only staging")
    assert (await harness.resume([Task("a", prompt="Do it.", approval=True)])).status == "succeeded"
    assert "Only staging" in harness.calls[0].message


def denied(*needs):
    return Reply("", denied=needs)


async def test_after_a_denied_tool_the_checks_decide():
    harness, task = await play([denied("npm test")], checks=[lambda text: text == ""])
    assert (task.status, len(harness.calls)) == ("succeeded", 1)


async def test_the_next_rung_is_told_of_a_denial():
    harness, task = await play([denied("python -c"), "'done'"], checks=[lambda text: text == "done"])
    assert (task.status, [call.attempt for call in harness.calls]) == ("succeeded", [0, 1])
    assert "denied" in harness.calls[1].feedback and "python -c" in harness.calls[1].feedback


@pytest.mark.parametrize(
    ("replies", "calls"),
    [
        ([denied("curl"), denied("make", "curl")], 2),
        ([denied("make"), denied("npm"), denied("curl")], 3),
        ([denied("curl"), "'no'", denied("curl")], 3),
    ],
)
async def test_a_task_pauses_on_the_same_denial_twice_running_or_on_the_last_rung(replies, calls):
    harness, task = await play(replies, checks=[lambda text: text == "done"])
    assert (task.status, len(harness.calls), "curl" in task.question) == ("paused", calls, True)


async def test_a_batch_fans_in_in_input_order():
    harness = Harness({"each[0]": "'zero' after 9s", "each[1]": "crash", "each[2]": "'two'"}, routing())
    prompt = "{% for r in needs.each %}{{ r.item }}:{{ r.status }}:{{ r.output or '' }} {% endfor %}"
    each = Task("each", prompt="{{ item }}", for_each=["a", "b", "{{ 1 + 1 }}"])
    run = await harness.run(
        [each, Task("strict", needs=["each"]), Task("sum", "default", prompt, ["each"], allow_failures=True)]
    )
    assert harness.calls_of("sum")[0].prompt == "a:succeeded:zero b:failed: {{ 1 + 1 }}:succeeded:two "
    assert list(run.tasks) == ["each[0]", "each[1]", "each[2]", "strict", "sum"]
    assert run.tasks["strict"].status == "skipped"


async def test_an_empty_batch_releases_its_dependants():
    harness = Harness("pass", routing())
    run = await harness.run([Task("each", for_each=[]), Task("sum", prompt="{{ needs.each }}", needs=["each"])])
    assert (run.status, [call.prompt for call in harness.calls]) == ("succeeded", ["[]"])


async def test_a_question_does_not_lose_the_findings_that_led_to_the_attempt():
    harness = Harness({"a": "flag 'too vague', person 'Which?', pass"}, routing())
    harness.on("task paused", lambda: harness.approve("a", "The first"))
    await harness.run([Task("a")])
    assert all(text in harness.calls[2].feedback for text in ("too vague", "Which?", "The first"))


def passes_on(model):
    return [{"matches": f"by {model}"}]


@pytest.mark.parametrize(
    ("config", "fields", "models"),
    [
        ({}, {"ladder": ["small", "big"]}, ["small", "big"]),
        (routing(max_escalations=1), {}, ["haiku", "sonnet"]),
        (routing(max_escalations=0), {}, ["haiku"]),
        (routing(escalate_on_failure=False), {}, ["haiku"]),
    ],
)
async def test_checking_first_spends_no_attempt(config, fields, models):
    harness, task = await play("pass", config, check_first=True, checks=passes_on(models[-1]), **fields)
    assert [(call.attempt, call.model) for call in harness.calls] == list(enumerate(models))
    assert "before any work" in harness.calls[0].feedback
    assert (task.status, len(harness.heard("escalating"))) == ("succeeded", len(models) - 1)


async def test_a_question_after_checking_first_repeats_the_model_and_not_the_checks():
    harness = Harness("person, pass", routing())
    tasks = [Task("a", check_first=True, checks=passes_on("haiku"))]
    await harness.run(tasks)
    harness.approve("a")
    attempts = (await harness.resume(tasks)).tasks["a"].attempts
    assert [(attempt.attempt, attempt.model) for attempt in attempts] == [(0, ""), (0, "haiku"), (0, "haiku")]
