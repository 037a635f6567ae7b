"""The tutorial and each guide, followed word for word. Only the models are made up."""

import csv
import json
import re
import shutil
from base64 import b64decode
from pathlib import Path

import pytest

from tests.support.coding_agents import CLIS, Desk
from tests.support.manual import fits, follow
from tests.support.milestones import MILESTONE, TILL_PLAN
from tests.support.mock_api import MockApi
from tests.support.mock_batches import MockBatches
from tests.support.programs import REPOSITORY, orchestrate
from tests.support.repositories import files_at, repository, write
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sizes import slow

PRICES = "[prices]\nhaiku = {per_call = 0.1}\nsonnet = {per_call = 0.5}\nopus = {per_call = 1}\n"


def anthropic(api):
    return {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"}


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def queue(text):
    return "billing" if "charged" in text else "support"


def tickets(count):
    return [
        f"{'I was charged twice' if number % 2 else 'It will not start'} on day {number}" for number in range(count)
    ]


@pytest.mark.parametrize(
    ("expected", "verdict"),
    [("a\nb 1\nc", True), ("...\nb ...\n...", True), ("a\nc", False), ("a\nb 1", False), ("...\nb 2\n...", False)],
)
def test_a_page_may_leave_out_output_only_where_it_says_so(expected, verdict):
    assert fits(expected, "a\nb 1\nc\n") is verdict


def test_every_guide_is_followed_here():
    source = Path(__file__).read_text()
    assert [page.name for page in REPOSITORY.glob("docs/guides/*") if f'"guides/{page.name}"' not in source] == []


def test_the_tutorial_needs_no_key_and_ends_with_the_bug_fixed():
    follow("tutorial.md")
    assert "price * count" in Path("shop/shop.py").read_text()


def test_claude_code_fixes_the_code_on_the_second_rung(tmp_path):
    claude = CLIS["claude"]

    def answer(request):
        if request.after_tool or "haiku" in request.model:
            return "Fixed.\nVERDICT: PASS"
        return claude.run("echo 'refund = int' > shop.py")

    tests = "from shop import refund\ndef test_whole(): assert refund(2) == 2\ndef test_down(): assert refund(2.9) == 2"
    with MockApi(answer) as api:
        desk = Desk(claude, api, tmp_path)
        desk.commit({"shop.py": "refund = round\n", "conftest.py": "", "tests/test_shop.py": tests})
        follow("guides/fix-code.md", desk.repository, desk.env)
    assert (desk.repository / "shop.py").read_text() == "refund = int\n"
    assert "fixed 1" in (desk.repository / "pull-request.md").read_text()


@slow
def test_a_batch_is_sorted_without_labels_and_then_tuned_with_them():
    def answer(request):
        lost = "haiku" in request.model and re.search(r"day \d*7\b", request.text)
        label, confidence = ("support", 0.5) if lost else (queue(request.text), 0.99)
        return f"{label}\nCONFIDENCE: {confidence}" if "CONFIDENCE" in json.dumps(request.body) else label

    Path("tickets.csv").write_text("\n".join(["message", *tickets(300)]))
    Path("labelled.csv").write_text("\n".join(["message,queue", *(f"{text},{queue(text)}" for text in tickets(200))]))
    with MockApi(answer) as api:
        follow("guides/cheap-batch.md", env=anthropic(api))
    assert "match_top" not in Path("sort.yaml").read_text()
    assert [row["output"] for row in rows("sorted.csv")] == [queue(text) for text in tickets(300)]
    assert sum("haiku" in row["model"] for row in rows("sorted.csv")) == 270


@slow
def test_documents_become_columns_and_are_read_once():
    def answer(request):
        (document,) = [block["source"] for block in request.blocks if block["type"] == "document"]
        text = b64decode(document["data"]).decode() if document["type"] == "base64" else document["data"]
        currency, total = re.search(r"([A-Z]{3}) +(\d+\.\d\d)", text.rpartition("Total")[2]).groups()
        return json.dumps({"total": float(total), "currency": currency})

    shutil.copytree(REPOSITORY / "examples/invoices/inbox", "inbox")
    with MockApi(answer) as api:
        follow("guides/documents.md", env=anthropic(api))
        Path("inbox/west.txt").write_text("Total EUR 7.00")
        assert orchestrate("resume", env=anthropic(api)).returncode == 0
    assert [float(row["total"]) for row in rows("invoices.csv")] == [412.8, 96.0, 58.15, 7.0]
    assert len(api.requests) == 4


def test_only_the_chapter_with_a_fault_is_mended():
    def answer(request):
        if "Reply OK" in request.text:
            return "Too wet" if "Water" in request.text else "OK."
        if "List the" in request.text:
            return '["Flour", "Water"]'
        return "Mended" if "Mend" in request.text else request.text

    with MockApi(answer) as api:
        follow("guides/growing.md", env=anthropic(api))
    results = map(json.loads, Path("book.jsonl").read_text().splitlines())
    mended = {row["item"]: row["output"] for row in results if row["task"].startswith("mend")}
    assert mended == {"Flour": None, "Water": "Mended"}


@slow
def test_a_night_leaves_a_branch_for_each_issue_and_tells_the_hook(tmp_path):
    script = "echo 'ok = True' > fix.py; echo 'import fix\ndef test_fix(): assert fix.ok' > test_fix.py; echo Done"
    agent = ScriptedAgent(tmp_path / "agent", script)
    issues = json.dumps([{"number": 12, "title": "Refunds round up"}, {"number": 15, "title": "No coupon"}])
    settings = agent.settings["orchestrator.toml"] + PRICES
    repo = repository(tmp_path / "repo", {"orchestrator.toml": settings, "issues.json": issues})
    follow("guides/overnight.md", repo, backend="mine")
    assert "test_fix.py" in files_at(repo, "fix/12")
    assert json.loads((repo / "news.jsonl").read_text())["event"] == "ended"


@slow
def test_a_milestone_is_planned_approved_and_merged(tmp_path):
    script = """case $ORCHESTRATOR_AGENT.$ORCHESTRATOR_TASK in
    gsd-planner.*) mkdir -p .planning/phases/02-till; cp "$meeting/plan" .planning/phases/02-till/02-01-PLAN.md;;
    gsd-executor.01-01) echo right > basket;;
    gsd-executor.02-01) echo right > till;;
    gsd-executor.03-01) echo right > receipt;;
    esac
    echo 'VERDICT: PASS'"""
    agent = ScriptedAgent(tmp_path / "agent", script)
    write(agent.folder, {"plan": TILL_PLAN})
    settings = agent.settings["orchestrator.toml"] + PRICES
    repo = repository(tmp_path / "repo", MILESTONE | {"orchestrator.toml": settings})
    follow("guides/gsd-milestone.md", repo, backend="mine")
    assert (repo / ".planning/ROADMAP.md").read_text().count("- [x] **Phase") == 3


@slow
def test_the_cheaper_calls_go_in_one_batch_and_are_held_to_the_schema():
    Path("tickets.csv").write_text("\n".join(["message", *tickets(4)]))
    with MockBatches(lambda request: json.dumps({"queue": request.schema and queue(request.text)})) as api:
        follow("guides/pay-less.md", env=anthropic(api))
    assert [row["queue"] for row in rows("sorted.csv")] == ["support", "billing"] * 2
    assert (len(api.made), api.plain) == (1, [])


def test_testing_and_simulating_need_no_key_and_leave_no_journal():
    follow("guides/testing.md")
    assert not Path(".orchestrator").exists()


@slow
def test_ask_climbs_with_the_check_s_words_and_map_keeps_the_order():
    def answer(request):
        if "Sort this" in request.text:
            return json.dumps({"queue": "billing", "priority": 9 if "haiku" in request.model else 2})
        return queue(request.text)

    with MockApi(answer) as api:
        follow("guides/python.md", env=anthropic(api))
    assert "A priority is from 1 to 3." in api.requests[1].text
