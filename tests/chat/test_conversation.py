import anyio
import pytest

from orchestrator import Conversation, InputError
from orchestrator.auto.learning import read_record
from orchestrator.core.errors import CallError
from orchestrator.journal.store import Journal
from tests.support.judging import HAIKU, JOURNAL, OPUS, SONNET, Agent
from tests.support.mock_api import Answer, HttpError, MockApi, in_turn
from tests.support.mock_decisions import COST


@pytest.fixture
def api(monkeypatch):
    with MockApi(lambda request: f"reply {len(api.requests)}") as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key-0123456789")
        yield api


def sent(api):
    return [(request.model, request.effort) for request in api.requests]


async def test_the_model_stays_and_only_the_effort_of_each_turn_is_judged(service, api):
    chat = Conversation(model=OPUS, system="Be brief.", auto=service.settings(preset="effort-as-verification"))
    first, second = await chat.send("bounded lower {{ braces }}"), await chat.send("higher")
    assert sent(api) == [(OPUS, "low"), (OPUS, "high")]
    assert service.asked == [["depth"], ["depth"]]
    assert service.states[1] == "Execution: This is the main conversation with the user.\nTask:\nhigher"
    assert (first.text, first.effort, second.effort, second.decision.applied) == ("reply 1", "low", "high", True)
    assert [turn["content"] for turn in api.requests[1].turns] == ["bounded lower {{ braces }}", "reply 1", "higher"]
    assert api.requests[1].body["system"] == "Be brief."


async def test_a_turn_is_judged_once_however_many_requests_it_takes(service, api):
    api.handler = in_turn(HttpError(529, headers={"retry-after": "0"}), "done")
    await Conversation(model=OPUS, auto=service.settings()).send("higher")
    assert (sent(api), len(service.requests)) == ([(OPUS, "high")] * 2, 1)


async def test_manual_and_a_pinned_effort_each_leave_the_service_unasked(service):
    chat = Conversation(agent := Agent(), OPUS, auto=service.settings(), effort="max")
    await chat.send("lower")
    chat.effort, chat.mode = None, "manual"
    assert (await chat.send("lower")).decision is None
    assert service.requests == []
    chat.mode = "auto"
    await chat.send("lower")
    assert agent.routes == [(OPUS, "max"), (OPUS, None), (OPUS, "low")]
    with pytest.raises(InputError, match="has no effort 'minimal'"):
        chat.effort = "minimal"


async def test_a_model_in_no_family_locks_manual_and_switching_back_leaves_auto_off(service):
    chat = Conversation(agent := Agent(), OPUS, auto=service.settings())
    chat.model = "stranger"
    assert "'stranger' is in no family" in chat.locked
    with pytest.raises(InputError, match="locked to MANUAL"):
        chat.mode = "auto"
    chat.model = OPUS
    await chat.send("higher")
    assert (chat.mode, chat.locked, service.requests, agent.routes) == ("manual", None, [], [(OPUS, None)])


async def test_when_the_service_fails_the_turn_goes_out_as_usual_and_says_why(service):
    service.handler = lambda request: HttpError(402)
    chat = Conversation(agent := Agent(), OPUS, auto=service.settings())
    assert "HTTP 402" in (await chat.send("higher")).decision.reason
    assert (chat.mode, agent.routes) == ("auto", [(OPUS, None)])


async def test_a_sub_task_is_judged_under_the_main_models_prefix_and_runs_through_the_loop(service):
    agent = Agent(lambda call: "wrong" if HAIKU in call.model else "right")
    chat = Conversation(agent, f"gateway/{OPUS}", auto=service.settings(), escalate=True)
    await chat.send("hello")
    history = await chat.delegate("bounded lower", checks=[{"matches": "right"}])
    await chat.send("and now?")
    assert agent.routes[1:3] == [(f"gateway/{HAIKU}", "low"), (f"gateway/{SONNET}", "low")]
    assert (history.verified, agent.calls[1].conversation) == (True, ())
    assert agent.calls[3].conversation[-1].text == "right"
    assert service.asked == [["depth"], ["capability", "depth"], ["depth"]]


async def test_a_fork_gets_the_conversation_and_no_judgement(service):
    chat = Conversation(agent := Agent(), OPUS, auto=service.settings())
    await chat.send("hello")
    await chat.delegate("frontier", fork=True)
    assert (len(service.requests), agent.routes[1]) == (1, ("haiku", None))
    assert [turn.text for turn in agent.calls[1].conversation] == ["hello", "done"]


async def test_a_cut_off_reply_is_returned_and_not_paid_for_twice(api):
    api.handler = lambda request: Answer("half", stop="length")
    message = await Conversation(model=OPUS, escalate=True).send("hello")
    assert (message.text, len(api.requests)) == ("half", 1)
    assert "cut off" in message.incomplete


async def test_the_journal_has_one_run_in_which_a_failed_turn_is_left_out_of_the_talk(service, api):
    api.handler = in_turn("one", HttpError(401), "two")
    chat = Conversation(model=OPUS, auto=service.settings(), journal=JOURNAL)
    await chat.send("first")
    with pytest.raises(CallError, match="401"):
        await chat.send("lost")
    await chat.send("second")
    assert [turn["content"] for turn in api.requests[2].turns] == ["first", "one", "second"]
    with Journal(JOURNAL) as journal:
        (summary,), run = journal.runs(), journal.read()
    assert [history.status for history in run.tasks.values()] == ["succeeded", "failed", "succeeded"]
    assert (summary.run, summary.cost_usd, run.cost_usd) == (chat.run, chat.cost_usd, chat.cost_usd)


async def test_the_budget_covers_the_whole_conversation(service):
    chat = Conversation(agent := Agent(), OPUS, auto=service.settings(), budget_usd=0.02)
    await chat.send("one")
    await chat.send("two")
    with pytest.raises(CallError, match="budget"):
        await chat.send("three")
    assert (len(agent.calls), len(service.requests)) == (2, 2)
    assert chat.cost_usd == pytest.approx(0.02 + 2 * COST)


async def test_the_last_decision_is_rated_changed_and_withdrawn(service):
    def ratings():
        with Journal(JOURNAL) as journal:
            return [grade for counts in read_record(journal).ratings.values() for grade, n in counts.items() if n]

    chat = Conversation(Agent(), OPUS, auto=service.settings(), journal=JOURNAL)
    with pytest.raises(InputError, match="no decision"):
        chat.rate("right")
    await chat.send("lower")
    await chat.send("higher")
    assert chat.rate("right").judgement.choice("depth") == "higher"
    chat.rate("Too high")
    assert ratings() == ["too-high"]
    chat.rate(None)
    assert ratings() == []


async def test_a_cancelled_turn_is_closed_and_the_conversation_goes_on():
    async def backend(call):
        if call.prompt == "wait":
            scope.cancel()
            await anyio.sleep_forever()
        return f"after {len(call.conversation)}"

    chat = Conversation(backend, OPUS, journal=JOURNAL)
    with anyio.CancelScope() as scope:
        await chat.send("wait")
    assert (await chat.send("hello")).text == "after 0"
    with Journal(JOURNAL) as journal:
        assert [history.status for history in journal.read().tasks.values()] == ["failed", "succeeded"]
