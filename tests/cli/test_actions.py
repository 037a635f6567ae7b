"""What an agent is doing and has done, in the terminal, `show`, JSON and the MCP server's answers."""

import io
import json

from rich.console import Console

from orchestrator import AccountError, Reply
from orchestrator.cli.progress import LiveProgress, Progress
from orchestrator.core import events as e
from orchestrator.core.actions import Action
from orchestrator.mcp.results import run_result
from tests.support.acting import AS_TEXT, HOSTILE, ActingRun
from tests.support.programs import orchestrate, until

STARTED = e.AttemptStarted("fix", "default", "producer", 0, None, "haiku", None, "ladder", "Go")


def test_show_gives_the_latest_action_and_the_spend_and_afterwards_the_list():
    with ActingRun() as run:
        run.act("denied", "curl example.com")
        run.act("read", "shop.py")
        for number in range(40):
            run.act("edit", f"file-{number}.py")
        run.act("command", HOSTILE, 0.125)
        live = until(lambda: "so far" in (shown := orchestrate("show").stdout) and shown, 60)
        pending = json.loads(orchestrate("show", "--json").stdout)["tasks"]["fix"]["pending_call"]
        ended = run.finish()

    assert live.splitlines()[2].startswith("At work on fix: haiku for ")
    assert live.splitlines()[2].endswith(f"$0.1250 so far, ran {AS_TEXT}")
    assert (pending["cost_usd"], pending["actions"][-1]) == (0.125, {"kind": "command", "text": HOSTILE})

    shown, full = orchestrate("show").stdout, orchestrate("show", "--full").stdout
    for text in ("1 command, 40 edits, 1 read, 1 denial", "was denied curl example.com", "… 11 earlier", AS_TEXT):
        assert text in shown
    assert [text in shown for text in ("At work", "file-0.py", "read shop.py")] == [False] * 3
    assert ("edited file-0.py" in full, "read shop.py" in full) == (True, True)

    [listed], [whole] = (
        run_result(ended, False, [], task, None, 0)["tasks"]["fix"]["attempts"] for task in (None, "fix")
    )
    assert (listed["actions"], listed["actions_left_out"]) == (whole["actions"][-3:], 40)
    assert len(whole["actions"]) == 43


def test_a_log_gets_an_action_every_half_minute(capsys):
    progress = Progress()
    for second in range(70):
        progress.hear(e.Acted("fix", Action("command", f"step {second}"), cost_usd=second + 1.0, time=second))
    said = ["  fix: $1.00 so far, ran step 0", "  fix: $31.00 so far, ran step 30", "  fix: $61.00 so far, ran step 60"]
    assert capsys.readouterr().err.splitlines() == said


def test_a_terminal_keeps_each_task_to_one_line_with_its_latest_action_until_the_reply():
    console = Console(file=io.StringIO(), width=160)
    progress = LiveProgress(console)

    def first_line_after(*events):
        for event in events:
            progress.hear(event)
        with console.capture() as captured:
            console.print(progress)
        row, _count = captured.get().splitlines()
        return row

    row = first_line_after(
        STARTED, e.Acted("fix", Action("command", HOSTILE + "x" * 300)), e.Acted("fix", cost_usd=2.0)
    )
    assert ("fix  attempt 0 on haiku" in row, f"$2.00 so far, ran {AS_TEXT}" in row, row[-1]) == (True, True, "…")
    assert "so far" not in first_line_after(e.Replied("fix", "haiku"))
    assert console.file.getvalue() == ""


def test_show_says_what_a_call_did_and_cost_before_it_was_cut_short():
    with ActingRun() as run:
        run.act("edit", "shop.py", 0.125)
        run.fail(AccountError("logged out", "login", spent=Reply(cost_usd=0.125)))
        shown = until(lambda: "no reply:" in (shown := orchestrate("show").stdout) and shown, 60)

    assert "attempt 0: default on haiku, no reply: logged out\n    actions: 1 edit\n      edited shop.py" in shown
    assert "tries that were cut short cost $0.1250" in shown
    assert json.loads(orchestrate("show", "--json").stdout)["tasks"]["fix"]["cut_short"]["cost_usd"] == 0.125
