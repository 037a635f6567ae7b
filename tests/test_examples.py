"""Each example, run as its comment says, against a mock of the paid API."""

import csv
import json
import re
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

from tests.support.coding_agents import CLIS, Desk
from tests.support.mock_api import MockApi
from tests.support.programs import REPOSITORY, environment, orchestrate
from tests.support.repositories import files_at, run_branches

EXAMPLES = REPOSITORY / "examples"


def test_the_python_back_end_escalates_only_the_sum_that_it_got_wrong():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "python_backend.py"], env=environment(), text=True)
    assert printed.splitlines() == [
        "easy: succeeded on small",
        "signs: succeeded on small then large",
        "long: succeeded on small",
    ]


def test_the_extraction_sends_up_only_the_item_that_fails_its_schema():
    def answer(request):
        quantity = "two dozen" if "dozen" in request.text and "haiku" in request.model else 24
        customer = request.text.partition("From: ")[2].splitlines()[0]
        order = {"customer": customer, "product": "notebook", "quantity": quantity, "urgent": False}
        return f"```json\n{json.dumps(order)}\n```"

    with MockApi(answer) as api:
        env = {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"}
        done = orchestrate("run", EXAMPLES / "extract/workflow.yaml", "--out", "orders.csv", env=env)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader(Path("orders.csv").read_text("utf-8").splitlines()))
    senders = [
        row["sender"] for row in csv.DictReader((EXAMPLES / "extract/messages.csv").read_text("utf-8").splitlines())
    ]
    assert [json.loads(row["output"])["customer"] for row in rows] == senders
    assert [row["attempts"] for row in rows] == ["1", "1", "2", "1", "1"]
    (escalated,) = [request for request in api.requests if "sonnet" in request.model]
    assert "$.quantity: 'two dozen' is not of type 'integer'" in escalated.text


def test_the_fix_is_planned_checked_tested_and_verified_by_claude_code(tmp_path):
    claude, plan = CLIS["claude"], "Make double() multiply."

    def answer(request):
        if "<task>" in request.text:
            return "VERDICT: PASS"
        if "Carry out this plan" not in request.text:
            return f"{plan}\nVERDICT: PASS"
        if request.after_tool or "opus" not in request.model:
            return "Fixed.\nVERDICT: PASS"
        return claude.run("echo 'double = lambda n: 2 * n' > fixed.py")

    with MockApi(answer) as api:
        desk = Desk(claude, api, tmp_path)
        desk.commit({"test_it.py": "from fixed import double\ndef test_double():\n    assert double(3) == 6\n"})
        arguments = ["run", EXAMPLES / "fix-issue.yaml", "--input", "issue=double() is missing", "--json"]
        done = orchestrate(*arguments, env=desk.env, cwd=desk.repository)
    assert done.returncode == 0, done.stderr
    tasks = json.loads(done.stdout)["tasks"]
    assert tasks["plan"]["verified"] and tasks["fix"]["verified"]
    assert [attempt["outcome"] for attempt in tasks["fix"]["attempts"]] == ["soft", "success"]
    retry = next(request for request in api.requests if "opus" in request.model and "Carry out" in request.text)
    assert plan in retry.text
    assert "No module named 'fixed'" in retry.text
    assert "double() is missing" in api.requests[-1].text
    assert "fixed.py" in files_at(desk.repository, *run_branches(desk.repository))


def test_a_folder_of_invoices_becomes_a_table():
    def answer(request):
        (document,) = [block["source"] for block in request.blocks if block["type"] == "document"]
        text = b64decode(document["data"]).decode() if document["type"] == "base64" else document["data"]
        currency, total = re.search(r"([A-Z]{3}) +(\d+\.\d\d)", text.rpartition("Total")[2]).groups()
        currency = "£" if currency == "GBP" and "haiku" in request.model else currency
        return json.dumps({"supplier": "some", "number": "1", "total": float(total), "currency": currency})

    with MockApi(answer) as api:
        env = {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"}
        done = orchestrate("run", EXAMPLES / "invoices/workflow.yaml", "--out", "invoices.csv", env=env)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader(Path("invoices.csv").read_text("utf-8").splitlines()))
    assert [(Path(row["item"]).name, float(row["total"]), row["attempts"]) for row in rows] == [
        ("alder.pdf", 412.8, "2"),
        ("harbour.txt", 96.0, "1"),
        ("quill.pdf", 58.15, "1"),
    ]
    assert all(request.schema["required"] == ["supplier", "number", "total", "currency"] for request in api.requests)
