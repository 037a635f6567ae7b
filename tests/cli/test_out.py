import csv
import json
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError, OutputError
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import Check, Task
from orchestrator.results.export import ResultWriter
from orchestrator.results.values import TaskResult, task_result
from tests.support.programs import orchestrate

BATCH = Task("a", for_each=[])


def item(index, value=None, batch="a", **fields):
    return Task(f"{batch}[{index}]", batch=batch, index=index, item=value, **fields)


def ended(reply="ok", status="succeeded"):
    attempts = [
        AttemptRecord(n, model, rule="ladder", reply=reply, cost_usd=0.25) for n, model in enumerate(["s", "l"])
    ]
    return task_result("", History(status, attempts, verified=status == "succeeded"))


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))


def written(path, results, tasks=(BATCH,), sizes=None):
    writer = ResultWriter(path, tasks, {"a": len(results)} if sizes is None else sizes, partial(print, file=sys.stderr))
    for task, history in results:
        writer.add(task, history)
    writer.close()
    return rows(path)


def test_a_row_says_what_ran_and_what_came_of_it():
    results = [(item(0, {"k": "é"}), ended('x,\n"y"')), (item(1, 2), TaskResult("", "skipped"))]
    assert written("o.jsonl", results)[0] == {
        "task": "a[0]",
        "item": {"k": "é"},
        "status": "succeeded",
        "output": 'x,\n"y"',
        "model": "l",
        "attempts": 2,
        "cost_usd": 0.5,
        "verified": True,
    }
    assert [list(row.values()) for row in written("o.csv", results)] == [
        ["a[0]", '{"k": "é"}', "succeeded", 'x,\n"y"', "l", "2", "0.5", "true"],
        ["a[1]", "2", "skipped", "", "", "0", "0.0", "false"],
    ]
    assert sorted(path.name for path in Path().iterdir()) == ["o.csv", "o.jsonl"]


def test_tasks_are_rows_only_where_there_is_no_batch():
    x, y = Task("x"), Task("y")
    assert [row["task"] for row in written("o.csv", [(y, ended()), (x, ended())], [x, y], {})] == ["x", "y"]
    results = [(x, ended()), (item(0), ended()), (BATCH, ended())]
    assert [row["task"] for row in written("o.csv", results, [x, BATCH], {"a": 1})] == ["a[0]"]


EVENTS = st.lists(
    st.tuples(st.sampled_from("ab"), st.integers(0, 3), st.sampled_from(["paused", "failed"])), min_size=1
)


@given(EVENTS, st.sampled_from([4, None]))
def test_rows_are_in_input_order_and_each_item_has_its_last_status(events, size):
    last, results = {}, []
    for batch, index, status in events:
        if last.get((batch, index), "paused") == "paused":
            last[batch, index] = status
            results.append((item(index, batch=batch), ended(status=status)))
    Path("o.jsonl").unlink(missing_ok=True)
    found = written("o.jsonl", results, [BATCH, Task("b", for_each=[])], {"a": size, "b": 4})
    assert [(row["task"], row["status"]) for row in found] == [(f"{b}[{n}]", last[b, n]) for b, n in sorted(last)]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\n=1"])
def test_a_formula_stays_text_in_csv_and_is_untouched_in_json(text):
    results = [(item(0, text), ended(text)), (item(1, -1.5), ended("-3"))]
    assert [(row["item"], row["output"]) for row in written("o.csv", results)] == [(f"'{text}",) * 2, ("-1.5", "-3")]
    assert written("o.jsonl", results)[0]["output"] == text


def test_only_what_a_schema_accepted_loses_its_fence():
    reply = "```json\n[1]\n```"
    results = [(item(0, checks=[Check(schema={})]), ended(reply)), (item(1), ended(reply))]
    assert [row["output"] for row in written("o.jsonl", results)] == ["[1]", reply]


def test_an_earlier_file_outlives_a_run_that_dies_or_stops_early(capsys):
    path = Path("o.jsonl")
    path.write_text('"earlier"\n')
    path.chmod(0o600)
    assert written("o.jsonl", [], sizes={"a": 2}) == ["earlier"]
    writer = ResultWriter(path, [BATCH], {"a": 2}, partial(print, file=sys.stderr))
    writer.add(item(0), ended())
    assert rows("o.jsonl") == ["earlier"]
    writer.close()
    assert (len(rows("o.jsonl")), rows("o.old1.jsonl")) == (1, ["earlier"])
    assert "kept as o.old1.jsonl" in capsys.readouterr().err
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("path", "message"),
    {
        "o.xlsx": "must end in .jsonl or .csv",
        "absent/o.csv": "cannot write there",
        "folder.csv": "cannot write there",
        "./in.csv": "reads its items from this file",
        "link.csv": "reads its items from this file",
        "matched.csv": "reads its items from this file",
    }.items(),
)
def test_a_bad_path_is_refused_before_the_run(path, message):
    Path("in.csv").touch(), Path("matched.csv").touch(), Path("folder.csv").mkdir()
    Path("link.csv").symlink_to("in.csv")
    tasks = [Task("a", for_each=str(Path("in.csv").absolute())), Task("b", for_each=["matched.csv"])]
    with pytest.raises(InputError, match=message):
        ResultWriter(path, tasks, {"a": 1, "b": 1}, partial(print, file=sys.stderr))


def test_a_failure_to_write_points_to_the_journal():
    writer = ResultWriter("o.csv", [BATCH], {"a": 1}, partial(print, file=sys.stderr))
    writer.add(item(0), ended())
    Path("o.csv").mkdir()
    with pytest.raises(OutputError, match="orchestrate show"):
        writer.close()


def test_rows_that_wait_for_a_slow_first_item_are_not_in_memory():
    writer, history = ResultWriter("o.jsonl", [BATCH], {"a": 2000}, partial(print, file=sys.stderr)), ended("x" * 5000)
    tracemalloc.start()
    try:
        for index in reversed(range(2000)):
            writer.add(item(index), history)
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()
    writer.close()
    assert len(rows("o.jsonl")) == 2000


def test_a_resumed_run_writes_the_rows_of_both_sittings():
    Path("flow.yaml").write_text("""
backend: {type: command, argv: cat}
tasks:
  a: {for_each: [x, y], prompt: "{{ item }}"}
  b: {for_each: [z], prompt: "{{ item }}", needs: a, approval: true}
""")
    assert orchestrate("run", "flow.yaml", "--out", "o.csv").returncode == 3
    assert [row["status"] for row in rows("o.csv")] == ["succeeded", "succeeded", "paused"]
    run = json.loads(orchestrate("show", "--json").stdout)["run"]
    assert orchestrate("approve", run, "b[0]").returncode == 0
    assert orchestrate("resume").returncode == 0
    assert [row["output"] for row in rows("o.csv")] == ["x", "y", "z"]
