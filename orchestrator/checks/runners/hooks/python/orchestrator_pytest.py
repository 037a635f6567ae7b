"""The pytest plugin that records each test. It runs in the project's Python, and needs only pytest."""

import json
import os
import tempfile
from os.path import normpath

import pytest

RECORDS = "ORCHESTRATOR_TEST_RECORDS"
FINISHED = (0, 1, 5)
INTERRUPTED = 2
# Bound now, since a test may patch the json module.
encode = json.JSONEncoder(ensure_ascii=False).encode


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    # With the variable gone, neither xdist's workers nor a runner that a test starts will record anything.
    folder = os.environ.pop(RECORDS, None)
    if folder and os.path.isdir(folder):
        early_config.add_cleanup(lambda: os.environ.update({RECORDS: folder}))
        early_config.pluginmanager.register(Recorder(folder, early_config))


class Recorder:
    def __init__(self, folder, config):
        self.config = config
        self.folder = folder
        self.running = {}
        self.awaited = set()
        self.unloaded = False

    def write(self, line):
        self.file.write(encode(line).encode("utf-8", "replace") + b"\n")

    def record(self, nodeid, outcome, message):
        path, _, name = nodeid.partition("::")
        self.write([outcome, normpath(self.root + "/" + path), name, message])

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self):
        option = self.config.option
        if option.collectonly or getattr(option, "setuponly", False):
            self.config.pluginmanager.unregister(self)
            return
        self.file = os.fdopen(tempfile.mkstemp(".jsonl", dir=self.folder)[0], "wb", buffering=0)
        self.config.add_cleanup(self.file.close)
        self.root = os.path.realpath(str(getattr(self.config, "rootpath", None) or self.config.rootdir))
        self.write("pytest")
        # Tests after the first failure are run too, since they would otherwise look lost.
        self.stops_unloaded = not (option.continue_on_collection_errors or option.maxfail)
        option.maxfail, option.continue_on_collection_errors = 0, True

    def pytest_collectreport(self, report):
        if not report.passed:
            self.unloaded |= report.failed
            self.record(report.nodeid.partition("::")[0], report.outcome, message_of(report))

    def pytest_collection_finish(self, session):
        self.awaited = {item.nodeid for item in session.items}

    def pytest_runtest_logreport(self, report):
        result = self.running.setdefault(report.nodeid, ["skipped", ""])
        whole_call = report.when == "call" and not hasattr(report, "context")
        if result[0] == "failed":
            pass
        elif report.failed:
            result[:] = "failed", message_of(report)
        elif whole_call and report.passed and not hasattr(report, "wasxfail"):
            result[0] = "passed"
        # A test that crashed its xdist worker has one report, of no known phase.
        if report.when not in ("setup", "call"):
            self.awaited.discard(report.nodeid)
            self.record(report.nodeid, *self.running.pop(report.nodeid))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session, exitstatus):
        for nodeid in self.running:
            self.record(nodeid, "failed", "pytest ended during this test.")
        self.write(exitstatus in FINISHED and not self.running and not self.awaited)
        if self.unloaded and self.stops_unloaded and not self.config.pluginmanager.hasplugin("dsession"):
            session.exitstatus = INTERRUPTED


def message_of(report):
    """The lines that pytest marks with E, and where they arose."""
    if not report.failed:
        return ""
    lines = report.longreprtext.splitlines()
    marked = [line[1:].strip() for line in lines if line.startswith("E  ")]
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return "{}:{}: {}".format(crash.path, crash.lineno, "\n".join(marked[:40]) or crash.message)
    return "\n".join(marked[:40] or lines[-20:])
