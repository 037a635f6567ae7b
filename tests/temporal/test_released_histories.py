"""Histories that release 0.1.0 recorded. A run that is under way when its workers are upgraded must go on."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Interceptor, Replayer, WorkflowInboundInterceptor, WorkflowOutboundInterceptor

from orchestrator.temporal.payloads import with_our_payloads
from orchestrator.temporal.workflow import RunWorkflow

HISTORIES = sorted(Path(__file__).with_name("histories").glob("*.json.gz"))


def pages_into(pages):
    """A replay compares only the kinds and ids of commands, so this collects the events that it would record."""

    class Outbound(WorkflowOutboundInterceptor):
        def start_local_activity(self, input):
            if input.activity == "record":
                pages.append(json.loads(msgspec.json.encode(input.args[0])))
            return super().start_local_activity(input)

    class Inbound(WorkflowInboundInterceptor):
        def init(self, outbound):
            super().init(Outbound(outbound))

    class Collector(Interceptor):
        def workflow_interceptor_class(self, input):
            return Inbound

    return Collector()


async def recorded_pages(history, converter):
    markers = (event.marker_recorded_event_attributes.details for event in history.events)
    results = [(await converter.decode(details["result"].payloads))[0] for details in markers if "result" in details]
    return [result for result in results if "events" in result]


def outline(pages):
    fields = ("event", "task", "attempt", "model", "status", "digest", "cost_usd")
    return [(page["position"], [[event.get(name) for name in fields] for event in page["events"]]) for page in pages]


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.name)
async def test_a_released_history_replays_with_the_same_decisions(path):
    history = WorkflowHistory.from_json("run.0", json.loads(gzip.decompress(path.read_bytes())))
    converter = with_our_payloads(await Client.connect("127.0.0.1:1", lazy=True)).data_converter
    pages = []

    replayer = Replayer(workflows=[RunWorkflow], data_converter=converter, interceptors=[pages_into(pages)])
    await replayer.replay_workflow(history)

    assert pages
    assert outline(pages) == outline(await recorded_pages(history, converter))
