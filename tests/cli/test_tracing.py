import sys
from pathlib import Path

import pytest

from orchestrator.cli.tracing import tracing
from tests.support.collector import Collector
from tests.support.programs import orchestrate
from tests.support.sizes import slow

WORKFLOW = """
backend: {type: command, argv: [sh, -c, 'echo "private $ORCHESTRATOR_MODEL"']}
tasks:
  say: {prompt: A private prompt, checks: [matches: sonnet]}
"""


def run(**env):
    Path("flow.yaml").write_text(WORKFLOW)
    done = orchestrate("run", "flow.yaml", "--escalate", env=env)
    assert done.returncode == 0, done.stderr
    return done.stderr


def warnings(stderr):
    assert "Traceback" not in stderr
    return [line for line in stderr.splitlines() if "traces" in line]


def test_a_run_sends_its_spans_before_it_exits():
    with Collector() as collector:
        stderr = run(**collector.env, OTEL_EXPORTER_OTLP_HEADERS="x-team=blue")
    ((path, headers, body),) = collector.requests
    assert (path, headers["x-team"], warnings(stderr)) == ("/v1/traces", "blue", [])
    assert b"private" not in body
    names = {span.id: span.name for span in collector.spans()}
    attempt = [("check", "invoke_agent default"), ("invoke_agent default", "task say")]
    above = [("task say", "invoke_workflow flow"), ("invoke_workflow flow", None)]
    assert [(span.name, names.get(span.parent)) for span in collector.spans()] == [*attempt, *attempt, *above]
    assert collector.spans()[0].resource["service.name"] == "orchestrator"


def test_the_endpoint_for_traces_and_the_service_name_are_the_users():
    with Collector() as collector:
        run(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/own", OTEL_SERVICE_NAME="nightly")
    assert (collector.requests[0][0], collector.spans()[0].resource["service.name"]) == ("/own", "nightly")


@pytest.mark.parametrize(
    "off", [{"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, {"OTEL_SDK_DISABLED": "True"}, {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_nothing_is_imported_when_traces_are_off(off):
    with Collector() as collector:
        imports = run(**collector.env | off, PYTHONPROFILEIMPORTTIME="1")
    assert "orchestrator.engine.prepare" in imports
    assert "opentelemetry" not in imports
    assert collector.requests == []


@pytest.mark.parametrize("status", [401, 503, None])
@slow
def test_a_collector_that_refuses_or_hangs_costs_one_warning(status):
    with Collector(status) as collector:
        (warning,) = warnings(run(**collector.env))
    assert "some traces may be lost" in warning


def test_a_collector_that_is_down_costs_one_warning():
    with Collector() as collector:
        pass
    assert len(warnings(run(**collector.env))) == 1


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "Authorization: Bearer dummy-key"}, "NAME=VALUE"),
    ],
)
def test_a_setting_that_cannot_work_is_named_and_the_run_goes_on(setting, advice):
    with Collector() as collector:
        stderr = run(**collector.env, **setting)
    assert advice in warnings(stderr)[0]
    assert "dummy-key" not in stderr


def test_without_the_extra_a_warning_says_what_to_install(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "orchestrator.cli.otlp", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        with tracing() as subscribers:
            assert subscribers == []
    assert "pip install '.[otel]'" in capsys.readouterr().err
