import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.spending import as_json, configure, orchestrate

# The prompt ends in the strength that the task needs. Every call is logged, and leaves a file where it runs.
AGENT = """
prompt=$(grep ' [0-9]$' | tail -n 1)
case $ORCHESTRATOR_MODEL in small) strength=0 cost=1;; medium) strength=1 cost=3;; *) strength=2 cost=5;; esac
echo "$ORCHESTRATOR_MODEL $prompt" >> "$1"
[ "$prompt" = "crash 0" ] && [ $strength = 1 ] && exit 1
if [ $strength -ge "${prompt##* }" ]; then text=right; touch done.txt; else text=wrong; fi
echo "{\\"text\\": \\"$text\\", \\"cost_usd\\": $cost}"
"""


def workflow(**tasks):
    configure()
    Path("agent.sh").write_text(AGENT)
    argv = ["sh", str(Path("agent.sh").absolute()), str(Path("calls.log").absolute())]
    backend = {"type": "command", "argv": argv, "reply": "json"}
    tasks = {name: {"checks": [{"matches": "right"}], **task} for name, task in tasks.items()}
    Path("w.yaml").write_text(json.dumps({"backend": backend, "tasks": tasks}))


def batch(needs, **fields):
    return {"prompt": "{{ item }}", "for_each": [f"item{at} {need}" for at, need in enumerate(needs)], **fields}


def explore(count, *options):
    command = [Path(sys.executable).with_name("orchestrate"), "run", "w.yaml", "--explore", str(count), *options]
    return subprocess.run(command, capture_output=True, text=True)


def calls():
    return sorted(Path("calls.log").read_text().splitlines())


def rows(path="t.csv"):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_each_sampled_item_is_tried_once_on_every_rung_and_the_table_replays():
    needs = "0123" * 5
    workflow(work=batch(needs, tier="standard"))
    result = explore(6, "--json")
    assert result.returncode == 0, result.stderr
    path = json.loads(result.stdout)["table"]
    sample = sorted({int(row["task"][5:-1]) for row in rows(path)})
    assert len(sample) == 6
    assert sample != list(range(6))
    assert calls() == sorted(f"{model} item{at} {needs[at]}" for at in sample for model in ("small", "medium", "large"))
    replayed = as_json("replay", path, "--ladder", "small,large")
    assert replayed["pass_rate"] == sum(needs[at] != "3" for at in sample) / 6
    assert replayed["cost_usd"] == 6 + 5 * sum(needs[at] != "0" for at in sample)
    explore(6, "--out", "t.csv")
    assert rows() == rows(path)
    report = as_json("report")
    assert (report["exploring"]["cost_usd"], report["rejected"]["calls"], report["tasks"]) == (108, 0, {})


def test_trials_let_tune_lower_a_start_that_ordinary_runs_never_question():
    workflow(work=batch("000000000002", agent="gsd-debugger"))
    explore(12)
    assert "gsd-debugger: start at light, not heavy" in orchestrate("tune", "--apply").stdout
    assert as_json("resolve", "gsd-debugger")["model"] == "small"
    assert "keep starting at light" in orchestrate("tune").stdout


def test_a_start_is_not_lowered_when_the_cap_would_then_cut_off_the_top_rung():
    workflow(work=batch("000000000002", agent="gsd-executor"))
    configure(max_escalations=1)
    explore(12)
    assert "keep starting at standard" in orchestrate("tune").stdout


def test_what_a_trial_needs_runs_once_and_what_needs_a_batch_does_not_run():
    workflow(
        plan={"prompt": "plan 0", "model": "large"},
        work={
            "prompt": "{{ item }} {{ needs.plan }} 0",
            "for_each": ["a"],
            "needs": ["plan"],
            "ladder": ["small", "medium"],
        },
        sum={"prompt": "sum 0", "needs": ["work"]},
    )
    assert "plan, sum" in explore(5).stderr
    assert calls() == ["large plan 0", "medium a right 0", "small a right 0"]


def test_the_budget_pauses_it_and_resume_finishes_without_paying_twice():
    workflow(work=batch("0" * 10))
    result = explore(10, "--budget", "20", "--concurrency", "1", "--out", "t.csv")
    assert (result.returncode, len(rows())) == (3, 6)
    assert "8 sampled tasks are left out" in result.stderr
    subprocess.run([result.args[0], "resume", "--budget", "100"], capture_output=True)
    assert len(calls()) == len(set(calls())) == 30
    assert as_json("tune")["agents"][0]["tasks"] == 10


def test_a_crash_is_not_recorded_as_a_model_s_failure():
    workflow(fine={"prompt": "fine 1"}, broken={"prompt": "crash 0"})
    assert explore(2, "--out", "t.csv").returncode == 1
    assert [(row["task"], row["model"], row["passed"]) for row in rows()] == [
        ("fine", "small", "0"),
        ("fine", "medium", "1"),
        ("fine", "large", "1"),
    ]


def test_trials_in_worktrees_neither_see_each_other_nor_merge():
    workflow(
        fix={
            "prompt": "fix 1",
            "workspace": "worktree",
            "checks": [{"files": ["done.txt"]}],
            "ladder": ["large", "small"],
        }
    )
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in ("init -qb main", "add .", "commit -qm start"):
        subprocess.run([*git, *command.split()], check=True)
    result = explore(1, "--concurrency", "1", "--out", "t.csv")
    assert [row["passed"] for row in rows()] == ["1", "0"]
    assert subprocess.check_output([*git, "branch", "--format=%(refname:short)"], text=True) == "main\n"
    assert "git merge" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ({"model": "large"}, [], "nothing to explore"),
        ({}, ["--out", "w.csv"], "File exists"),
        ({}, ["--out", "t.jsonl"], "must end in .csv"),
        ({}, ["--fail-fast"], "Leave it out"),
    ],
)
def test_bad_input_is_refused_before_any_call(task, options, message):
    workflow(one={"prompt": "one 0", **task})
    Path("w.csv").write_text("mine")
    result = explore(1, *options)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert not Path("calls.log").exists()
    assert Path("w.csv").read_text() == "mine"


def test_a_dry_run_counts_the_trials_and_calls_nothing():
    workflow(work=batch("0" * 9))
    assert json.loads(explore(4, "--dry-run", "--json").stdout)["max_calls"] == 12
    assert not Path("calls.log").exists()
