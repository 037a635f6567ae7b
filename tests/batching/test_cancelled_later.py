"""`stop --now` on a run with no process leaves a record, so that no view calls its batches "not cancelled"."""

import signal
from pathlib import Path

import pytest

from orchestrator.journal.store import Journal
from orchestrator.web.run_view import RunView
from tests.support.batched import variables
from tests.support.programs import start
from tests.support.sizes import slow
from tests.support.spending import as_json, orchestrate

WORKFLOW = """
backend: {type: anthropic, batch: true}
tasks: {label: {for_each: [1, 2], prompt: "Item {{ item }}", model: claude-haiku-5-5}}
"""


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@slow
def test_show_and_an_open_page_learn_of_it(api, ending):
    api.held = True
    Path("w.yaml").write_text(WORKFLOW)
    with start("run", "w.yaml", env=variables(api.url)) as run:
        try:
            next(line for line in run.stderr if "Waiting for a batch" in line)
            while api.made[0].id not in orchestrate("show").stdout:
                assert run.poll() is None
        finally:
            run.send_signal(ending)
        run.communicate()
    assert "not cancelled: 2 calls" in orchestrate("show").stdout
    listed = as_json("runs")
    with Journal(".orchestrator/journal.db") as journal:
        page = RunView(journal.find())
        page.follow(journal)
        before = page.head()
        assert orchestrate("stop", "--now").exit_code == 0
        page.follow(journal)
    after = page.head()
    assert "being cancelled: 2 calls" in orchestrate("show").stdout
    assert after["batches_cancelled"] and "being cancelled: 2 calls" in after["notes"][-1]
    assert (after["status"], after["seconds"], as_json("runs")) == (before["status"], before["seconds"], listed)
