"""The event stream as OpenTelemetry spans, named as the GenAI semantic conventions name them.

A run's span holds its tasks', a task's holds its attempts', and an attempt's holds its checks'. One task does one thing
at a time, so its open spans are a stack, and nothing is kept of a task that has ended or paused.
"""

import os
from collections.abc import Mapping
from typing import Any

import msgspec
from opentelemetry.trace import Span, StatusCode, Tracer, TracerProvider, get_tracer, set_span_in_context

from orchestrator.core import events as e
from orchestrator.core.findings import clip
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import batch_of
from orchestrator.project.catalog import load_catalog

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
MAX_CONTENT = 32_000

# The conventions' names for providers that the catalog spells another way.
_PROVIDERS = {"google": "gcp.gemini"}
# The fields of an event that become `orchestrator.*` attributes. Any other stays out, so a new one cannot leak.
_FACTS = frozenset(
    {"run", "resumed", "budget_usd", "task", "status", "verified", "kind", "cost_usd"}
    | {"role", "attempt", "tier", "model", "effort", "rule", "backend", "check", "verdict", "outcome"}
    | {"from_model", "max_escalations", "tries", "wait", "cause"}
)
# Even a reason can quote a reply, or what a check printed.
_CONTENT = frozenset({"reason", "findings", "question", "note"})
_TASK, _ATTEMPT = 1, 2


class Traces:
    """A subscriber that makes spans on `provider`, or on the global tracer provider. It can serve many runs at once.

    Prompts, replies and findings stay out unless the conventions' own variable, `CAPTURE`, asks for them in spans.
    """

    def __init__(self, provider: TracerProvider | None = None) -> None:
        self._tracer = get_tracer("orchestrator", tracer_provider=provider)
        self._content = os.environ.get(CAPTURE, "").strip().lower() in ("true", "span_only", "span_and_event")
        self._runs: dict[str, _RunSpans] = {}

    def __call__(self, event: e.Event) -> None:
        if type(event) is e.RunStarted:
            self._runs[event.run] = _RunSpans(self._tracer, self._content, event)
        elif type(event) is e.RunFinished and event.run in self._runs:
            self._runs.pop(event.run).finish(event)
        elif spans := self._runs.get(event.run):
            spans.add(event)


class _RunSpans:
    """One session of one run. Its parent is whichever span is current as it starts."""

    def __init__(self, tracer: Tracer, content: bool, started: e.RunStarted) -> None:
        self._tracer, self._content, self._batches = tracer, content, started.batches
        self._fields = _FACTS | _CONTENT if content else _FACTS
        named = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": started.name}
        self._run = self._start(f"invoke_workflow {started.name}", None, started.time, self._facts(started) | named)
        self._stacks: dict[str, list[Span]] = {}

    def add(self, event: e.Event) -> None:
        # A resume announces finished work as started, and an approval comes while the task is not at work.
        if type(event) is e.TaskStarted:
            return
        if isinstance(event, e.TaskEvent) and type(event) is not e.Approved:
            self._add_to_task(self._stacks.get(event.task) or self._start_task(event), event)
        else:
            self._mark(self._run, event)

    def finish(self, event: e.RunFinished) -> None:
        for stack in self._stacks.values():
            _unwind(stack, 0, event.time)
        self._end(self._run, event, event.status if event.status == "failed" else None)

    def _add_to_task(self, stack: list[Span], event: e.TaskEvent) -> None:
        match event:
            case e.AttemptStarted():
                _unwind(stack, _TASK if event.role == "producer" else _ATTEMPT, event.time)
                stack.append(self._start_call(stack[-1], event))
            case e.Replied():
                stack[-1].set_attributes(self._reply(event))
                self._mark(stack[-1], event)
            case e.Checked():
                check = self._start("check", stack[-1], event.time - event.seconds, {})
                self._end(check, event, "hard_failure" if event.verdict == "FAILED" else None)
            # After a resume, an attempt can finish that started in an earlier trace.
            case e.AttemptFinished() if len(stack) > _TASK:
                self._end(stack.pop(), event, "hard_failure" if event.outcome == "hard" else None)
            case e.NoReply() if len(stack) > _TASK:
                self._end(stack.pop(), event, None if event.cause in ("withdrawn", "budget") else event.cause)
            case e.Judged():
                self._judgement(stack[-1], event)
            case e.TaskPaused() | e.TaskFinished():
                _unwind(stack, _TASK, event.time)
                status = event.status if isinstance(event, e.TaskFinished) else "paused"
                stack[0].set_attribute("orchestrator.status", status)
                self._end(self._stacks.pop(event.task)[0], event, status if status in ("failed", "exhausted") else None)
            case _:
                self._mark(stack[-1], event)

    def _start_task(self, first: e.TaskEvent) -> list[Span]:
        # A span's name is what a viewer groups by, so a batch's items share one.
        batch = batch_of(first.task)
        name = batch if batch in self._batches else first.task
        seconds = first.judgement.seconds if isinstance(first, e.Judged) else getattr(first, "seconds", 0.0)
        about = {"orchestrator.run": first.run, "orchestrator.task": first.task}
        stack = self._stacks[first.task] = [self._start(f"task {name}", self._run, first.time - seconds, about)]
        return stack

    def _start_call(self, parent: Span, event: e.AttemptStarted) -> Span:
        if event.rule == CHECK_FIRST.rule:
            return self._start("checks only", parent, event.time, self._facts(event))
        provider = load_catalog().provider(event.model)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": event.agent,
            "gen_ai.request.model": event.model or None,
            "gen_ai.provider.name": provider and _PROVIDERS.get(provider, provider),
        }
        if self._content:
            attributes["gen_ai.input.messages"] = _message("user", event.prompt, event.feedback)
        return self._start(f"invoke_agent {event.agent}", parent, event.time, self._facts(event) | _known(attributes))

    def _reply(self, event: e.Replied) -> dict[str, Any]:
        attributes: dict[str, Any] = {"gen_ai.response.model": event.served_model}
        if usage := event.usage:
            attributes |= {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            }
        if self._content and event.answered and event.output:
            attributes["gen_ai.output.messages"] = _message("assistant", event.output, finish_reason="stop")
        return _known(attributes)

    def _judgement(self, parent: Span, event: e.Judged) -> None:
        judgement = event.judgement
        attributes = {
            "gen_ai.request.model": judgement.decision_model,
            "orchestrator.applied": bool(judgement.rungs),
            "orchestrator.cost_usd": judgement.cost_usd,
            **{f"orchestrator.{question}": answer.choice for question, answer in judgement.answers.items()},
        }
        self._end(self._start("judge", parent, event.time - judgement.seconds, _known(attributes)), event, None)

    def _start(self, name: str, parent: Span | None, time: float, attributes: Mapping[str, Any]) -> Span:
        context = set_span_in_context(parent) if parent else None
        return self._tracer.start_span(name, context, attributes=attributes, start_time=_nanoseconds(time))

    def _mark(self, span: Span, event: e.Event) -> None:
        span.add_event(event.event, self._facts(event), _nanoseconds(event.time))

    def _end(self, span: Span, event: e.Event, error: str | None) -> None:
        facts = self._facts(event)
        span.set_attributes(facts)
        if error:
            span.set_attribute("error.type", error)
            span.set_status(StatusCode.ERROR, facts.get("orchestrator.reason", error))
        span.end(_nanoseconds(event.time))

    def _facts(self, event: e.Event) -> dict[str, Any]:
        fields = self._fields.intersection(event.__struct_fields__)
        return {f"orchestrator.{name}": value for name in fields if (value := getattr(event, name)) not in (None, "")}


def _unwind(stack: list[Span], depth: int, time: float) -> None:
    """End the spans that a pause or a stop has cut short."""
    while len(stack) > depth:
        stack.pop().end(_nanoseconds(time))


def _message(role: str, *texts: str | None, **more: str) -> str:
    parts = [{"type": "text", "content": clip(text, MAX_CONTENT)} for text in texts if text]
    return msgspec.json.encode([{"role": role, "parts": parts, **more}]).decode()


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(time: float) -> int:
    return round(time * 1e6) * 1000
