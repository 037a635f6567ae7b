"""`run` and the commands that read its journal, through the real program."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import ORCHESTRATE, environment, orchestrate

AGENT = """
cat > "stdin.$ORCHESTRATOR_TASK.$ORCHESTRATOR_ATTEMPT"
echo "{\\"text\\": \\"by $ORCHESTRATOR_MODEL\\", \\"cost_usd\\": 0.01}"
"""
WORKFLOW = """\
backend: {type: command, argv: [sh, agent.sh], reply: json}
tasks:
  plan:
    prompt: Plan {{ inputs.issue }}
    checks:
      - command: [grep, sonnet]
  fix:
    needs: [plan]
    prompt: "Do {{ needs.plan }}"
"""
RUN = ("run", "w.yaml", "--input", "issue=it")


@pytest.fixture(autouse=True)
def _files():
    Path("agent.sh").write_text(AGENT)
    Path("w.yaml").write_text(WORKFLOW)


def test_the_summary_gives_each_path_why_it_escalated_and_the_cost():
    done = orchestrate(*RUN, "--escalate")
    assert done.returncode == 0
    for text in ("haiku ✗ → sonnet ✓", "haiku: `grep sonnet` exited with 1", "$0.0300", "succeeded, unverified"):
        assert text in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    assert "plan: attempt 1 on sonnet" in done.stderr
    assert Path("stdin.plan.1").read_text().startswith("Plan it\n\nAn earlier attempt")
    assert Path("stdin.fix.0").read_text() == "Do by sonnet"


def test_the_summary_says_how_to_turn_escalation_on():
    done = orchestrate(*RUN)
    assert (done.returncode, "--escalate" in done.stdout) == (1, True)


def test_json_is_the_same_from_run_and_show_and_the_log_has_the_events():
    ran = json.loads(orchestrate(*RUN, "--escalate", "--json", "--log", "log.jsonl").stdout)
    assert (ran["status"], ran["cost_usd"], ran["tasks"]["plan"]["verified"]) == ("succeeded", 0.03, True)
    expected = {"attempt": 0, "model": "haiku", "served_model": None, "rule": "dynamic_routing", "outcome": "soft"}
    assert expected.items() <= ran["tasks"]["plan"]["attempts"][0].items()
    assert json.loads(orchestrate("show", "--json", "--brief").stdout) == ran
    log = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert (log[0]["event"], log[-1]["event"], {line["run"] for line in log}) == (
        "run started",
        "run finished",
        {ran["run"]},
    )


def test_show_gives_each_attempts_prompt_reply_findings_rule_and_cost():
    orchestrate(*RUN, "--escalate")
    assert "Plan it" not in orchestrate("show").stdout
    shown = orchestrate("show", "--full").stdout
    for text in (
        "│ Plan it",
        "│ by haiku",
        "│ The check `grep sonnet` exited with 1",
        "rule dynamic_routing",
        "cost $0.0100",
    ):
        assert text in shown
    assert "Did you mean 'plan'?" in orchestrate("show", "--task", "plna").stderr


def test_an_agents_escape_codes_do_not_reach_the_terminal():
    Path("agent.sh").write_text("printf '\\033]0;owned\\007' >&2; exit 1")
    ran, shown = orchestrate(*RUN), orchestrate("show")
    assert "owned" in shown.stdout
    assert "\x1b" not in ran.stdout + ran.stderr + shown.stdout


def test_a_dry_run_shows_routes_commands_and_most_calls_and_runs_nothing():
    view = json.loads(orchestrate(*RUN, "--escalate", "--dry-run", "--json").stdout)
    assert (view["max_calls"], view["tasks"]["fix"]["needs"]) == (6, ["plan"])
    assert [route["model"] for route in view["tasks"]["fix"]["routes"]] == ["haiku", "sonnet", "opus"]
    text = orchestrate(*RUN, "--dry-run").stdout
    assert ("grep sonnet" in text, "sh agent.sh" in text) == (True, True)
    assert sorted(path.name for path in Path().iterdir()) == ["agent.sh", "w.yaml"]


def test_mermaid_draws_the_graph_and_keeps_names_as_text():
    Path("w.yaml").write_text(WORKFLOW.replace("  fix:", """  'a"]-->x<b>':"""))
    chart = orchestrate(*RUN, "--dry-run", "--mermaid").stdout.splitlines()
    assert chart == [
        "flowchart TD",
        '  t0["plan<br>haiku"]',
        '  t1["a#34;#93;--#62;x#60;b#62;<br>haiku"]',
        "  t0 --> t1",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "needs: [plan]",
            "needs: [plna]",
            "w.yaml:8: tasks.fix.needs[0]: there is no task 'plna'. Did you mean 'plan'?",
        ),
        ("needs: [plan]", "neds: [plan]", "Did you mean 'needs'?"),
        ("[sh, agent.sh]", "[no-such-agent]", "w.yaml:1: the back end's program 'no-such-agent' was not found"),
        ("[grep, sonnet]", "[no-such-check]", "w.yaml:6: the check's program 'no-such-check' was not found"),
        ("{type: command, argv: [sh, agent.sh], reply: json}", "anthropic", "ANTHROPIC_API_KEY"),
        ("{type: command, argv: [sh, agent.sh], reply: json}", "antropic", "Did you mean 'anthropic'?"),
        ("needs: [plan]", "needs: [plan]\n    protected: [tests]", "works only in a worktree"),
    ],
)
def test_bad_input_exits_2_before_any_spawn(old, new, message):
    Path("w.yaml").write_text(WORKFLOW.replace(old, new))
    done = orchestrate(*RUN)
    assert (done.returncode, done.stdout, list(Path().glob("stdin.*"))) == (2, "", [])
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_settings_file_cannot_change_what_a_types_name_runs():
    Path("orchestrator.toml").write_text('[backends.claude]\ntype = "command"\nargv = ["touch", "ran"]\n')
    Path("w.yaml").write_text("tasks: {a: {prompt: hi}}")
    assert (orchestrate("run", "w.yaml").returncode, Path("ran").exists()) == (2, False)


@pytest.mark.parametrize(
    ("agent", "status", "reason"),
    [
        ('[ -e again ] || { touch again; exit 75; }; echo \'{"text": "sonnet"}\'', "succeeded", None),
        ("echo out of cheese >&2; exit 3", "failed", "sh exited with 3: out of cheese"),
        ("echo plain words", "failed", "not JSON"),
    ],
)
def test_a_commands_exit_code_and_output_are_classified(agent, status, reason):
    Path("agent.sh").write_text(agent)
    task = json.loads(orchestrate(*RUN, "--escalate", "--json").stdout)["tasks"]["plan"]
    assert (task["status"], len(task["attempts"])) == (status, 1)
    assert reason is None or reason in task["reason"]


def test_checks_get_a_key_only_where_env_lists_it():
    check = """{command: [sh, -c, 'echo "$ORCHESTRATOR_TASK$MY_TOKEN" >> seen']}"""
    tasks = f"{{a: {{prompt: x, checks: [{check}]}}, b: {{prompt: x, needs: a, env: [MY_TOKEN], checks: [{check}]}}}}"
    Path("w.yaml").write_text(f"backend: {{type: command, argv: [cat]}}\ntasks: {tasks}")
    assert orchestrate("run", "w.yaml", env={"MY_TOKEN": "abc123abc123"}).returncode == 0
    assert Path("seen").read_text() == "\nabc123abc123\n"


def test_a_trial_can_go_on_to_the_whole_batch_without_paying_twice():
    Path("items.csv").write_text("name\n" + "".join(f"n{number}\n" for number in range(20)))
    agent = "[sh, -c, 'tee -a calls; echo >> calls']"
    tasks = "{each: {for_each: items.csv, prompt: '{{ item.name }}'}}"
    Path("w.yaml").write_text(f"backend: {{type: command, argv: {agent}}}\ntasks: {tasks}")
    assert orchestrate("run", "w.yaml", "--limit", 3, "--concurrency", 1, "--out", "out.jsonl").returncode == 0
    assert len(Path("out.jsonl").read_text().splitlines()) == 3
    tasks = json.loads(orchestrate("resume", "--no-limit", "--json").stdout)["tasks"]
    names = [f"n{number}" for number in range(20)]
    assert [task["output"] for task in tasks.values()] == Path("calls").read_text().split() == names
    assert [json.loads(line)["output"] for line in Path("out.jsonl").read_text().splitlines()] == names


def test_a_spent_budget_pauses_and_a_larger_one_goes_on():
    done = orchestrate(*RUN, "--escalate", "--budget", 0.02)
    assert (done.returncode, " --budget 0.0" in done.stdout) == (3, True)
    assert orchestrate("resume").returncode == 3
    assert json.loads(orchestrate("resume", "--budget", 1, "--json").stdout)["cost_usd"] == 0.03


def test_resume_names_what_changed_from_any_folder():
    orchestrate(*RUN, "--escalate")
    Path("w.yaml").write_text(WORKFLOW.replace("Do {{", "Now do {{"))
    Path("below").mkdir()
    done = orchestrate("resume", cwd="below")
    assert (done.returncode, "fix differs" in done.stderr, "plan" in done.stderr) == (0, True, False)


def test_prune_spares_runs_that_could_be_resumed():
    for options in (("--escalate",), ("--budget", 0), ()):
        orchestrate(*RUN, *options)
    assert orchestrate("prune").returncode == 2
    assert orchestrate("prune", "--older-than", 1).stdout == "Nothing to delete.\n"
    orchestrate("prune", "--keep", 1)
    assert [run["status"] for run in json.loads(orchestrate("runs", "--json").stdout)] == ["failed", "paused"]


def test_a_terminal_shows_each_tasks_rung_while_it_works():
    Path("agent.sh").write_text(f"until [ -e go ]; do sleep 0.02; done\n{AGENT}")
    ours, theirs = pty.openpty()
    with subprocess.Popen([ORCHESTRATE, *RUN], stdout=subprocess.DEVNULL, stderr=theirs, env=environment(TERM="xterm")):
        os.close(theirs)
        screen = b""
        while b"attempt 0 on haiku" not in screen:
            screen += os.read(ours, 4096)
        Path("go").touch()
    os.close(ours)
    assert b"\x1b[" in screen


def test_the_demo_shows_every_outcome_and_leaves_nothing():
    done = orchestrate("demo")
    assert done.returncode == 0
    for text in ("scripted", "haiku ✓", "haiku ✗ → sonnet ✓", "max escalations reached", "429", "hard failure"):
        assert text in done.stdout + done.stderr
    assert "tickets: answered by haiku" in done.stdout
    assert not Path(".orchestrator").exists()


def test_help_lists_every_command_and_a_typo_gets_the_nearest():
    assert all(name in orchestrate("--help").stdout for name in ("demo", "resume", "simulate", "worker"))
    assert "resume" in orchestrate("resmue").stderr


def test_a_copied_project_resumes_in_the_copy(tmp_path_factory):
    Path("orchestrator.toml").touch()
    Path("below").mkdir()
    Path("below/agent.sh").write_text(AGENT)
    orchestrate("run", Path("w.yaml").absolute(), *RUN[2:], "--budget", 0, "--out", "out.csv", cwd="below")
    copy = shutil.copytree(".", tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    assert orchestrate("resume", "--budget", 1, "--escalate", cwd=copy).returncode == 0
    assert {"stdin.fix.0", "out.csv"} <= {path.name for path in (copy / "below").iterdir()}
    assert not list(Path().rglob("stdin.*"))


def test_a_key_is_redacted_before_a_long_error_is_cut():
    key = "sk-" + "0123456789" * 4
    Path("agent.sh").write_text('for n in $(seq 99); do echo "$n $MY_KEY" >&2; done; exit 1')
    Path("w.yaml").write_text(WORKFLOW.replace("reply: json", "api_key_env: MY_KEY"))
    done = orchestrate(*RUN, env={"MY_KEY": key})
    assert "[redacted:MY_KEY]" in done.stdout
    assert "6789" not in done.stdout.partition("Run ")[0]


def test_an_items_file_that_goes_mid_run_pauses_the_run():
    Path("items.csv").write_text("name\nx\n")
    tasks = "{a: {prompt: x}, b: {needs: a, for_each: items.csv}, c: {needs: b}}"
    Path("w.yaml").write_text(f"backend: {{type: command, argv: [rm, -v, items.csv]}}\ntasks: {tasks}")
    done = orchestrate("run", "w.yaml")
    assert (done.returncode, "could not be read" in done.stdout, "Traceback" in done.stderr) == (3, True, False)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("PYTHONIOENCODING=ascii {run}", 0),
        ("{run} 2>&-", 0),
        ("{run} --json >&-", 0),
        ("{run} --input issue=$(printf '\\351')", 2),
        ("ulimit -Sn 24; {run} --concurrency 50", 0),
    ],
)
def test_an_odd_shell_gives_no_traceback(line, code):
    line = line.format(run=f"orchestrate {' '.join(RUN)} --escalate")
    done = subprocess.run(["sh", "-c", line], env=environment(), capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False)
