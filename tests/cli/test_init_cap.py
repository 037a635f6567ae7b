"""The cap that `init` writes also binds a task's own ladder, and the user is told so."""

from pathlib import Path

import pytest

from tests.support.spending import as_json, orchestrate


def dry_run(ladder, more=""):
    tasks = f"tasks: {{a: {{prompt: x, ladder: {ladder}}}}}"
    Path("w.yaml").write_text(f"backend: {{type: command, argv: [cat]}}\n{more}\n{tasks}")
    return as_json("run", "w.yaml", "--dry-run")


def test_init_and_a_run_say_that_the_cap_binds_ladders():
    assert "up to 3 attempts for a task, however long its own `ladder` is" in orchestrate("init").stdout
    [warning] = dry_run("[a, b, c, d]")["warnings"]
    assert "Raise it to 3" in warning


@pytest.mark.parametrize("ladder", [["a", "b"], ["a", "b", "c", "d"]])
def test_a_workflow_can_take_the_cap_back(ladder):
    orchestrate("init")
    view = dry_run(ladder, "config: {dynamic_routing: {max_escalations: null}}")
    assert (view["max_calls"], view["warnings"]) == (len(ladder), [])
