import csv
import json
from pathlib import Path

import pytest

from tests.support.programs import orchestrate as process
from tests.support.sizes import slow
from tests.support.spending import as_json, orchestrate

# The small model is wrong, and less sure, on tickets whose number ends in 0. Every reply fits the format.
AGENT = """
read -r _ number queue
sure=1 cost=10
[ "$ORCHESTRATOR_MODEL" = small ] && cost=1 && case $number in *0) queue=other sure=0.6;; esac
echo "{\\"text\\": \\"$queue\\", \\"confidence\\": $sure, \\"cost_usd\\": $cost}"
"""
WORKFLOW = """\
backend: {type: command, argv: [sh, agent.sh], reply: json}
inputs: {file: new.csv}
tasks:
  sort:
    for_each: "{{ inputs.file }}"
    prompt: "Sort {{ item.text }}"
    ladder: [small, large]  # Cheapest first.
    checks:
      - matches: "^[a-z]+$"
"""


@slow
def test_two_commands_take_labelled_examples_to_a_workflow_that_does_what_was_predicted():
    queues = [("billing", "bugs")[at % 2] for at in range(120)]
    Path("agent.sh").write_text(AGENT)
    Path("w.yaml").write_text(WORKFLOW)
    known = (f"{at} {queue};{queue.title()}\n" for at, queue in enumerate(queues[:100]))
    Path("known.csv").write_text("text;Queue\n" + "".join(known))
    Path("new.csv").write_text("text\n" + "".join(f"{at} {queues[at]}\n" for at in range(100, 120)))

    trials = process("run", "w.yaml", "--input=file=known.csv", "--explore=100", "--label=queue", "--out=t.csv")
    assert (trials.returncode, "90 of 100" in trials.stdout) == (0, True), trials.stderr
    assert "    - confidence: {small: 1.0}" in orchestrate("tune", "t.csv", "--tolerance=2").stdout
    assert Path("w.yaml").read_text() == WORKFLOW
    # The journal knows only that the format check passed every reply, which is no reason to start low.
    assert "too few tasks" in orchestrate("tune").stderr

    tuning = as_json("tune", "t.csv", "--tolerance=2", "--apply")
    assert Path("w.yaml").read_text() == WORKFLOW + "      - confidence: {small: 1.0}\n"
    run = json.loads(process("run", "w.yaml", "--json", "--out=new-sorted.csv").stdout)
    assert [row["output"] for row in csv.DictReader(Path("new-sorted.csv").read_text().splitlines())] == queues[100:]
    assert (tuning["pass_rate"], run["cost_usd"]) == (1, pytest.approx(20 * tuning["task_cost_usd"]["value"]))

    plain, gated = (
        as_json("replay", "t.csv", "--ladder=small,large", *more) for more in ([], ["--confidence=small=1"])
    )
    assert (plain["pass_rate"], plain["wrong_accepted"], gated["pass_rate"], gated["cost_usd"]) == (0.9, 0.1, 1, 200)


def test_a_table_from_elsewhere_needs_its_workflow_named():
    rows = (f"{at},small,{at % 5 > 0},{at % 5 > 0:d},1\n{at},large,1,,10\n" for at in range(400))
    Path("t.csv").write_text("task,model,passed,confidence,cost_usd\n" + "".join(rows))
    Path("w.yaml").write_text(WORKFLOW)
    assert "Give --workflow FILE" in orchestrate("tune", "t.csv", "--apply").stderr
    orchestrate("tune", "t.csv", "--apply", "--workflow", "w.yaml")
    assert Path("w.yaml").read_text().endswith("- confidence: {small: 1.0}\n")
    assert not Path(".planning").exists()


def test_a_label_without_trials_is_refused():
    assert "Add --explore" in orchestrate("run", "w.yaml", "--label", "queue").stderr
