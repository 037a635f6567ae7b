"""`match_top`, `confidence` and `agree` in the terminal, `show` and JSON."""

import asyncio
import json

from orchestrator import Orchestrator, Reply, Task
from orchestrator.cli.progress import Progress
from tests.support.programs import orchestrate


def run(task, backend, **options):
    orchestrator = Orchestrator(backend, {}, journal=".orchestrator/journal.db", logger=False, **options)
    return asyncio.run(orchestrator.run(task))


def test_a_match_top_batch_says_its_stages_and_its_real_failures_but_not_its_routine_climbs(capsys):
    async def label(call):
        if call.model == "large":
            return Reply("right", cost_usd=0.1)
        text = "?" if call.item == 3 else "right" if call.item % 10 else "wrong"
        return Reply(text, confidence=0.99 if text == "right" else 0.3, cost_usd=0.001)

    keys = {"for_each": range(600), "ladder": ["small", "large"], "checks": [{"matches": "[a-z]"}], "match_top": 0.9}
    done = run(Task("queue", prompt="Label {{ item }}", **keys), label, subscribers=[Progress().hear])

    lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("✓")]
    assert sum(len(task.attempts) > 1 for task in done.tasks.values()) > 50
    assert [line.split(":")[0] for line in lines if line[0] in "↑→"] == ["↑ queue[3]"]
    assert "  queue: the other items climb until an answer is trusted" in lines
    shown = orchestrate("show").stdout
    assert (done.notes[0] in shown, shown.count("escalated "), "600 tasks are left out" in shown) == (True, 1, True)
    assert json.loads(orchestrate("show", "--json", "--brief").stdout)["matches"]["queue"]["promised"] == 0.9
    assert "are to match" in orchestrate("show", "--markdown").stdout


def test_show_gives_a_confidence_and_tells_a_repeat_from_a_checker():
    replies = iter(["billing", "support", "billing", "billing"])
    task = Task("queue", prompt="Label it", ladder=["small", "large"], checks=[{"agree": 2}])
    run(task, lambda call: Reply(next(replies), confidence=0.875))

    shown = orchestrate("show").stdout
    assert (shown.count("check agree, a repeat: "), "confidence 0.875" in shown, "checker" in shown) == (2, 1, 0)
    assert json.loads(orchestrate("show", "--json").stdout)["tasks"]["queue"]["attempts"][0]["confidence"] == 0.875
