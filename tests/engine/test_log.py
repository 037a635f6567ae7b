import io
import logging
from pathlib import Path

import pytest
import structlog
from structlog.testing import capture_logs

from orchestrator import Orchestrator, Task
from orchestrator.core.events import KINDS, Notice
from orchestrator.engine.log import default_log, json_logger, log_to

EVERY_LEVEL = {"debug", "info", "warning", "error"}
STDLIB = {"logger_factory": structlog.stdlib.LoggerFactory()}
ONLY_WARNINGS = {
    "filtering logger": {"wrapper_class": structlog.make_filtering_bound_logger("warning")},
    "stdlib logger": {**STDLIB, "wrapper_class": structlog.stdlib.BoundLogger},
    "default logger over stdlib": STDLIB,
    "generic logger over stdlib": {**STDLIB, "wrapper_class": structlog.BoundLogger},
}


@pytest.fixture(autouse=True)
def stdlib_shows_warnings(caplog):
    caplog.set_level(logging.WARNING, "orchestrator")
    yield
    structlog.reset_defaults()


def levels(subscriber):
    return {kind.level for kind in getattr(subscriber, "kinds", KINDS)}


@pytest.mark.parametrize("setup", ONLY_WARNINGS)
def test_events_below_the_configured_level_are_not_subscribed_to(setup):
    structlog.configure(**ONLY_WARNINGS[setup])
    assert levels(default_log()) == {"warning", "error"}


@pytest.mark.parametrize("setup", ["filtering logger", "stdlib logger"])
def test_a_given_logger_is_asked_for_its_level_even_before_its_first_use(setup):
    structlog.configure(**ONLY_WARNINGS[setup])
    assert levels(log_to(structlog.get_logger("orchestrator"))) == {"warning", "error"}


def test_a_change_of_level_applies_to_the_next_run(caplog):
    structlog.configure(**STDLIB)
    for level, shown in [("DEBUG", EVERY_LEVEL), ("CRITICAL", set()), ("ERROR", {"error"})]:
        caplog.set_level(level, "orchestrator")
        assert levels(default_log()) == shown


@pytest.mark.parametrize("wrapper", [structlog.BoundLogger, structlog.stdlib.BoundLogger])
def test_a_logger_that_has_no_level_gets_every_event(wrapper, capsys):
    structlog.configure(wrapper_class=wrapper)
    assert levels(default_log()) == EVERY_LEVEL
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("setup", ["stdlib logger", "default logger over stdlib"])
async def test_capture_logs_sees_events_below_the_standard_librarys_level(setup):
    structlog.configure(**ONLY_WARNINGS[setup])
    heard = []
    with capture_logs() as logs:
        await Orchestrator(lambda call: "done", {}, subscribers=[heard.append]).run([Task("a")])
    assert [log["event"] for log in logs] == [event.event for event in heard]
    assert {"debug", "info"} <= {log["log_level"] for log in logs}


def test_a_json_line_starts_with_its_event_and_ignores_the_configuration():
    structlog.configure([], **ONLY_WARNINGS["filtering logger"])
    file = io.BytesIO()
    log = log_to(json_logger(file))
    log(Notice("100% café", run="r"))
    assert file.getvalue().decode() == '{"event":"notice","reason":"100% café","run":"r","level":"warning"}\n'
    assert levels(log) == EVERY_LEVEL - {"debug"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
async def test_a_full_disk_under_the_log_does_not_disturb_the_run():
    heard = []
    with Path("/dev/full").open("wb", buffering=0) as file:
        orchestrator = Orchestrator(lambda call: "done", {}, logger=json_logger(file), subscribers=[heard.append])
        run = await orchestrator.run([Task("a")])
    assert run.status == "succeeded"
    assert Notice not in map(type, heard)
