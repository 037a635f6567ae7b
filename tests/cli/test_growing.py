"""Workflows that grow, through the real command: the examples against a mock of the paid API."""

import csv
import json
from pathlib import Path

import pytest

from orchestrator import Task
from tests.support.growing import PLAN, Answering, listed
from tests.support.mock_api import MockApi
from tests.support.programs import REPOSITORY, orchestrate

RESEARCH = (REPOSITORY / "examples/research.yaml", "--input", "topic=tides")
TRIAGE = (REPOSITORY / "examples/triage.yaml", "--input", "message=It broke.")
ECHOED = """\
backend: {type: command, argv: [head, -n1]}
tasks:
  plan: {prompt: "[1, 2, 3]"}
  work: {needs: plan, for_each: "{{ needs.plan }}", when: "{{ item != 2 }}", prompt: "Do {{ item }}"}
"""


def run_against(answer, *arguments):
    with MockApi(answer) as api:
        done = orchestrate("run", *arguments, env={"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"})
    assert done.returncode == 0, done.stderr
    return done, api.requests


def test_the_research_is_planned_fanned_out_and_summed_up():
    def answer(request):
        if "List up to six" in request.text:
            questions = [{"question": f"Q{n}?"} | ({"why": "so"} if "sonnet" in request.model else {}) for n in (1, 2)]
            return f"Here you are:\n```json\n{json.dumps(questions)}\n```"
        number = request.text.partition("?")[0][-1]
        return "To check: all." if "one-page" in request.text else f"{request.text.split()[0]} {number}"

    done, requests = run_against(answer, *RESEARCH, "--out", "notes.csv")
    assert len(requests) == 7 and "there is no 'why'" in requests[1].text
    assert "Q2?\nAnswer 2\nTo check: Name 2" in requests[-1].text
    rows = list(csv.DictReader(Path("notes.csv").read_text().splitlines()))
    assert [row["task"] for row in rows] == ["answer[0]", "answer[1]", "doubts[0]", "doubts[1]"]
    assert "To check: all." in done.stdout
    assert len(json.loads(orchestrate("show", "--json").stdout)["tasks"]) == 6


def test_the_message_is_classified_and_takes_one_branch():
    def answer(request):
        if "one word" in request.text:
            return "Refund.\n" if "sonnet" in request.model else "I would say that they want their money back."
        return "Send it back."

    done, requests = run_against(answer, *TRIAGE, "--json")
    tasks = json.loads(done.stdout)["tasks"]
    assert [task["status"] for task in tasks.values()] == ["succeeded", "succeeded", "skipped", "succeeded"]
    assert len(requests) == 4 and "Make a polite letter of this: Send it back." in requests[-1].text
    assert "kind said 'Refund.'" in orchestrate("show").stdout


def test_a_finished_run_replaces_its_results_and_a_paused_one_counts_its_whole_list():
    Path("flow.yaml").write_text(ECHOED)
    for _ in range(2):
        done = orchestrate("run", "flow.yaml", "--out", "o.csv")
    assert [path.name for path in Path().glob("o.*")] == ["o.csv"]
    assert "✓ work[…]" in done.stdout
    Path("flow.yaml").write_text(ECHOED + "  more: {follows: gate}\n  gate: {follows: work, approval: true}\n")
    assert json.loads(orchestrate("run", "flow.yaml", "--json").stdout)["tasks"]["more[2]"]["status"] == "pending"


def test_a_dry_run_says_what_it_cannot_know_and_counts_the_most():
    text = orchestrate("run", *RESEARCH, "--dry-run").stdout
    assert "answer (default; up to 6 items; needs plan)\n  items   from plan, so how many is not known yet" in text
    assert "doubts (default; up to 6 items; follows answer)" in text
    assert "each list at its longest.\nAt most 28 calls" in text
    assert "At most 12 calls" in orchestrate("run", *RESEARCH, "--dry-run", "--limit", 2).stdout
    chart = orchestrate("run", *RESEARCH, "--dry-run", "--mermaid").stdout
    assert "t0 -->|list| t1" in chart and "t1 -->|each item| t2" in chart and "answer × up to 6" in chart
    assert "when    {{ needs.kind == 'refund' }}" in orchestrate("run", *TRIAGE, "--dry-run").stdout


def test_a_dry_run_counts_the_dearest_agent_that_an_item_may_choose():
    work = listed(agent="{{ item }}", choose_from=["default", "gsd-planner"], max_items=10)
    view = Answering().dry_run([PLAN, work])["tasks"]["work"]
    assert [(one["agent"], one["routes"][0]["model"]) for one in view["choices"]] == [
        ("default", "haiku"),
        ("gsd-planner", "opus"),
    ]
    assert (view["items"], view["max_calls"]) == (None, 10 * max(one["max_attempts"] for one in view["choices"]))


@pytest.mark.parametrize(
    ("schema", "reply", "cells"),
    [
        (
            {"properties": {"name": {}, "total": {}, "tags": {}}, "required": ["ok"]},
            {"name": "=SUM(A1)", "total": -3.5, "tags": ["a"], "ok": True, "spare": 1},
            {"name": "'=SUM(A1)", "total": "-3.5", "tags": '["a"]', "ok": "true"},
        ),
        (
            {"properties": {"Status": {}, "output.status": {}, "=x": {}, "absent": {}}},
            {"Status": "paid", "output.status": "b", "=x": 1},
            {"output.Status": "paid", "output.output.status": "b", "'=x": "1", "absent": ""},
        ),
        (
            {"$ref": "#/$defs/it", "$defs": {"it": {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}}},
            {"b": 2},
            {"a": "", "b": "2"},
        ),
        ({"type": "array", "items": {"required": ["a"]}}, [{"a": 1}], {}),
    ],
)
async def test_csv_has_a_column_for_each_field_of_the_schema(schema, reply, cells):
    harness = Answering({"read[0]": reply, "read[1]": "No idea.", "other[0]": reply})
    await harness.run(
        [Task("read", for_each=[1, 2], checks=[{"schema": schema}]), Task("other", for_each=[1])], out="o.csv"
    )
    header, good, *others = csv.reader(Path("o.csv").read_text().splitlines())
    assert header[:8] == ["task", "item", "status", "output", "model", "attempts", "cost_usd", "verified"]
    assert (dict(zip(header[8:], good[8:], strict=True)), json.loads(good[3])) == (cells, reply)
    assert [row[8:] for row in others] == [[""] * len(cells)] * 2
