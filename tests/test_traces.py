import asyncio
import gc
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import Span, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as convention
from opentelemetry.trace import StatusCode

from orchestrator import Check, Orchestrator, Reply, Task, Usage
from orchestrator.core import events as e
from orchestrator.core.judgements import Answer, Judgement
from orchestrator.testing import Harness
from orchestrator.traces import CAPTURE, Traces
from tests.support.sizes import scaled

SLOTS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}
CONFIG = {"dynamic_routing": {"enabled": True, "max_escalations": 2, "tier_models": SLOTS}}


class Viewer:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.traces = Traces(self.provider)

    def harness(self, script, **options):
        return Harness(script, CONFIG, subscribers=[self.traces], **options)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def tree(self, parent=None):
        return [(span.name, self.tree(span.context)) for span in self.spans if span.parent == parent]

    def text(self):
        return "".join(span.to_json() for span in self.spans)


def seconds(span):
    return pytest.approx((span.end_time - span.start_time) / 1e9, abs=0.01)


def events(span):
    return [event.name for event in span.events]


async def test_attempts_stand_under_their_task_and_checks_under_their_attempt():
    viewer = Viewer()
    harness = viewer.harness({"default": "pass 5s", "gsd-verifier": "inconclusive 1s, flag 2s, pass 3s"})
    await harness.run([Task("fix", checks=[Check(function=bool), Check(agent="gsd-verifier")])])

    check, checker = ("check", []), ("invoke_agent gsd-verifier", [])
    attempts = [("invoke_agent default", [check, checker, checker]), ("invoke_agent default", [check, checker])]
    assert viewer.tree() == [("invoke_workflow run", [("task fix", attempts)])]
    first, second = viewer.named("invoke_agent default")
    assert [seconds(first), seconds(second), seconds(*viewer.named("task"))] == [8, 8, 16]
    assert [span.attributes["gen_ai.request.model"] for span in (first, second)] == ["haiku", "sonnet"]
    assert [span.attributes["orchestrator.outcome"] for span in (first, second)] == ["soft", "success"]
    assert events(first) == ["reply received", "escalating"]
    (climb,) = viewer.named("task")[0].events
    assert (climb.name, climb.attributes["orchestrator.from_model"]) == ("escalating", "haiku")
    assert all(span.status.status_code is StatusCode.UNSET for span in viewer.spans)


async def test_every_gen_ai_name_is_one_that_the_conventions_define(monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    viewer = Viewer()
    reply = Reply("done", cost_usd=0.25, usage=Usage(100, 20, 60, 10), served_model="claude-haiku-5-5")
    await viewer.harness([reply]).run([Task("a", prompt="Do it")])

    run, attempt = (dict(viewer.named(name)[0].attributes) for name in ("invoke_workflow", "invoke_agent"))
    assert {name: value for name, value in attempt.items() if "gen_ai" in name and "messages" not in name} == {
        convention.GEN_AI_OPERATION_NAME: convention.GenAiOperationNameValues.INVOKE_AGENT.value,
        convention.GEN_AI_PROVIDER_NAME: convention.GenAiProviderNameValues.ANTHROPIC.value,
        convention.GEN_AI_AGENT_NAME: "default",
        convention.GEN_AI_REQUEST_MODEL: "haiku",
        convention.GEN_AI_RESPONSE_MODEL: "claude-haiku-5-5",
        convention.GEN_AI_USAGE_INPUT_TOKENS: 100,
        convention.GEN_AI_USAGE_OUTPUT_TOKENS: 20,
        convention.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 60,
        convention.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: 10,
    }
    assert json.loads(attempt[convention.GEN_AI_INPUT_MESSAGES]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Do it"}]}
    ]
    assert json.loads(attempt[convention.GEN_AI_OUTPUT_MESSAGES])[0]["parts"][0]["content"] == "done"
    assert run[convention.GEN_AI_OPERATION_NAME] == convention.GenAiOperationNameValues.INVOKE_WORKFLOW.value
    assert run[convention.GEN_AI_WORKFLOW_NAME] == "run"
    assert attempt["orchestrator.cost_usd"] == run["orchestrator.cost_usd"] == 0.25


async def test_a_rate_limit_is_an_event_on_one_attempt():
    viewer = Viewer()
    await viewer.harness("429, 503, pass").run([Task("a")])
    (attempt,) = viewer.named("invoke_agent")
    assert events(attempt) == ["retrying", "retrying", "reply received"]
    assert attempt.status.status_code is StatusCode.UNSET


async def test_a_hard_failure_is_an_error_all_the_way_up_and_a_soft_one_only_once_exhausted():
    viewer = Viewer()
    await viewer.harness({"a": "crash", "b": "flag"}).run([Task("a"), Task("b"), Task("c", needs=["a"])])
    errors = [span for span in viewer.spans if span.status.status_code is StatusCode.ERROR]
    assert {span.name: span.attributes["error.type"] for span in errors} == {
        "invoke_agent default": "hard_failure",
        "task a": "failed",
        "task b": "exhausted",
        "invoke_workflow run": "failed",
    }
    assert len(errors) == 4
    assert events(*viewer.named("task b")) == ["escalating", "escalating", "max escalations reached"]
    assert viewer.named("task c")[0].attributes["orchestrator.status"] == "skipped"


@pytest.mark.parametrize(
    ("setting", "shown"),
    [("", False), ("false", False), ("NO_CONTENT", False), ("EVENT_ONLY", False), ("SPAN_ONLY", True), ("True", True)],
)
async def test_no_text_of_a_user_or_an_agent_is_sent_unless_asked_for(monkeypatch, setting, shown):
    monkeypatch.setenv(CAPTURE, setting)
    viewer = Viewer()
    script = {
        "a": [Reply("private-reply\nVERDICT: FLAG private-reason"), RuntimeError("private-error")],
        "b": [Reply("private-question\nVERDICT: NEEDS_HUMAN")],
    }
    await viewer.harness(script).run([Task("a", prompt="private-prompt"), Task("b")])
    words = ["private-prompt", "private-reply", "private-reason", "private-error", "private-question"]
    assert [word in viewer.text() for word in words] == [shown] * len(words)


async def test_runs_at_once_each_stand_under_the_span_that_started_them():
    viewer = Viewer()

    async def backend(call):
        await asyncio.sleep(0)
        return "done" if call.attempt else "VERDICT: FLAG"

    orchestrator = Orchestrator(backend, CONFIG, subscribers=[viewer.traces])

    async def request(name):
        with viewer.provider.get_tracer("app").start_as_current_span(name):
            await orchestrator.run([Task("each", for_each=range(3))])

    await asyncio.gather(request("one"), request("two"))
    run = [("invoke_workflow run", [("task each", [("invoke_agent default", [])] * 2)] * 3)]
    assert sorted(viewer.tree()) == [("one", run), ("two", run)]


async def test_a_pause_ends_the_spans_and_a_resume_makes_its_own_trace():
    viewer = Viewer()
    harness = viewer.harness({"default": "pass", "gsd-verifier": "person, pass"})
    tasks = [Task("a", checks=[Check(agent="gsd-verifier")])]
    await harness.run(tasks)
    harness.approve("a")
    await harness.resume(tasks)
    checker = ("invoke_agent gsd-verifier", [])
    assert viewer.tree() == [
        ("invoke_workflow run", [("task a", [("invoke_agent default", [checker])])]),
        ("invoke_workflow run", [("task a", [checker])]),
    ]
    assert [span.attributes["orchestrator.status"] for span in viewer.named("task")] == ["paused", "succeeded"]
    assert len({span.attributes["orchestrator.run"] for span in viewer.spans}) == 1


def test_a_judgement_is_a_span_as_long_as_the_service_took():
    viewer = Viewer()
    judgement = Judgement(answers={"capability": Answer("bounded")}, decision_model="judge-1", seconds=2)
    viewer.traces(e.RunStarted("w", {}, time=10, run="r"))
    viewer.traces(e.Judged("a", judgement, time=13, run="r"))
    viewer.traces(e.RunFinished("paused", 0, time=14, run="r"))
    assert viewer.tree() == [("invoke_workflow w", [("task a", [("judge", [])])])]
    judge, task, _ = viewer.spans
    assert [seconds(judge), seconds(task), judge.attributes["orchestrator.capability"]] == [2, 3, "bounded"]


async def test_a_batch_holds_only_the_spans_of_the_items_at_work():
    alive = []

    async def backend(call):
        if call.task == "each[1999]":
            gc.collect()
            alive.append(sum(type(thing).__base__ is Span for thing in gc.get_objects()))
        return "done"

    traces = Traces(TracerProvider(shutdown_on_exit=False))
    await Orchestrator(backend, CONFIG, concurrency=4, subscribers=[traces]).run([Task("each", for_each=range(2000))])
    assert 3 <= alive[0] <= 1 + 4 * 2


STEPS = st.lists(
    st.sampled_from(["pass 1s", "flag 2s", "inconclusive 1s", "crash", "429", "quota", "person", "empty"]),
    min_size=1,
    max_size=4,
).map(", ".join)


@settings(max_examples=scaled(60))
@given(st.fixed_dictionaries(dict.fromkeys(["default", "gsd-verifier"], STEPS)), st.integers(1, 12), st.booleans())
def test_whatever_happens_each_call_has_one_span_inside_its_parent(script, stop_at, now):
    viewer, heard = Viewer(), []
    harness = Harness(script, CONFIG, subscribers=[viewer.traces, heard.append], journal=None, concurrency=2)
    harness.at(stop_at, harness.stop, now=now)
    asyncio.run(harness.run([Task(name, checks=[Check(agent="gsd-verifier"), Check(function=bool)]) for name in "abc"]))

    calls = sorted((event.task, event.agent, event.model) for event in heard if type(event) is e.AttemptStarted)
    keys = ("orchestrator.task", "gen_ai.agent.name", "gen_ai.request.model")
    assert sorted(tuple(span.attributes[key] for key in keys) for span in viewer.named("invoke_agent")) == calls
    by_id = {span.context.span_id: span for span in viewer.spans}
    for span in (span for span in viewer.spans if span.parent):
        parent = by_id[span.parent.span_id]
        assert parent.start_time <= span.start_time <= span.end_time <= parent.end_time
        assert parent.attributes.get("orchestrator.task") in (None, span.attributes["orchestrator.task"])
        if span.name in ("check", "invoke_agent gsd-verifier"):
            assert parent.name == "invoke_agent default"
