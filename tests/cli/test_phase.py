import json

import pytest

from tests.support.plans import PHASE, checkpoint, phase, plan
from tests.support.programs import orchestrate
from tests.support.repositories import belongings, commit, files_at, git, repository, run_branches, write
from tests.support.scripted_agent import ScriptedAgent, report
from tests.support.sizes import slow

CONFIG = {".planning/config.json": json.dumps({"dynamic_routing": {"max_escalations": 1}})}
RUN = ("phase", "3", "--backend", "mine", "--escalate")
# It writes a file for its plan, and never mentions a checkpoint.
EXECUTOR = """
if [ $ORCHESTRATOR_AGENT = gsd-verifier ]; then echo "VERDICT: PASS"
else cat .planning/STATE.md > $ORCHESTRATOR_TASK; fi
"""
SUMMARY = f"[ $ORCHESTRATOR_TASK = verify ] || echo Done > {PHASE}/$ORCHESTRATOR_TASK-SUMMARY.md"


def project(tmp_path, plans, script=EXECUTOR, planning="committed"):
    agent = ScriptedAgent(tmp_path / "agent", script)
    repo = repository(tmp_path / "repo", agent.settings | {".gitignore": ".planning" if planning == "ignored" else ""})
    (commit if planning == "committed" else write)(repo, phase(plans) | CONFIG | {".planning/STATE.md": "context"})
    return repo, agent


def statuses(run):
    return {name: task["status"] for name, task in run["tasks"].items()}


@pytest.mark.parametrize("planning", ["committed", "untracked", "ignored"])
@slow
def test_a_phase_with_a_checkpoint_runs_pauses_is_approved_and_finishes(tmp_path, planning):
    plans = {
        "03-01": plan("grep context 03-01"),
        "03-02": plan("test -f 03-01 -a -f 03-02", depends_on="[01]", tasks=checkpoint(), autonomous="false"),
        "03-03": plan(f"test -f {PHASE}/03-02-SUMMARY.md", depends_on="[02]"),
        "03-04": plan(),
    }
    repo, agent = project(tmp_path, plans, EXECUTOR + SUMMARY, planning)
    before = belongings(repo)

    paused = report(*RUN, cwd=repo, code=3)
    assert statuses(paused) == {
        "03-01": "succeeded",
        "03-02": "paused",
        "03-03": "pending",
        "03-04": "succeeded",
        "verify": "pending",
    }
    assert "Look at the invoice" in orchestrate("show", cwd=repo).stdout
    assert orchestrate("resume", cwd=repo).returncode == 3

    assert orchestrate("approve", paused["run"], "03-02", "--note", "Looks right", cwd=repo).returncode == 0
    finished = report("resume", cwd=repo)

    assert set(statuses(finished).values()) == {"succeeded"}
    # The command of 03-03 passes without its work, and 03-04 has none.
    assert [name for name, task in finished["tasks"].items() if not task["verified"]] == ["03-03", "03-04"]
    assert sorted(call[0] for call in agent.calls()) == ["03-01", "03-02", "03-02", "03-03", "03-04", "verify"]
    assert plans["03-02"].strip() in agent.calls("03-02")[0][3]
    assert "Looks right" in agent.calls("03-02")[1][3]
    [branch] = run_branches(repo)
    added = files_at(repo, branch).keys() - files_at(repo, "main").keys()
    assert added == {*plans, *(f"{PHASE}/{name}-SUMMARY.md" for name in plans), f"{PHASE}/03-VERIFICATION.md"}
    assert belongings(repo) == before
    git(repo, "merge", "-q", branch)
    assert "is complete and verified" in orchestrate(*RUN, cwd=repo).stderr


def test_the_next_run_builds_on_finished_plans_although_they_are_unmerged_and_have_no_summary(tmp_path):
    repo, agent = project(tmp_path, {"03-01": plan("test -f 03-01"), "03-02": plan("false | cat", depends_on="01")})
    first = report(*RUN, cwd=repo, code=1)
    assert statuses(first) == {"03-01": "succeeded", "03-02": "exhausted", "verify": "skipped"}
    assert [call[2] for call in agent.calls("03-02")] == ["sonnet", "opus"]

    write(repo, phase({"03-02": plan("test -f 03-01 -a -f 03-02", depends_on="01")}))
    assert statuses(report(*RUN, cwd=repo)) == {"03-02": "succeeded", "verify": "succeeded"}
    assert len(agent.calls("03-01")) == 1
    assert "is complete and verified" in orchestrate(*RUN, cwd=repo).stderr
    assert [*report(*RUN, "--dry-run", "--all", cwd=repo)["tasks"]] == ["03-01", "03-02", "verify"]

    git(repo, "branch", "-D", *run_branches(repo))
    assert [*report(*RUN, "--dry-run", cwd=repo)["tasks"]] == ["03-01", "03-02", "verify"]


def test_the_verifiers_gaps_go_to_an_executor_in_a_run_from_a_subfolder(tmp_path):
    script = """case $ORCHESTRATOR_TASK.$ORCHESTRATOR_AGENT in
    verify.gsd-verifier) test -f wired && echo '**Status:** passed' || printf '**Status:** gaps_found\\nNot wired in';;
    verify.*) touch wired;;
    *) touch built;;
    esac"""
    repo, agent = project(tmp_path, {"03-01": plan("test -f built")}, script)
    assert report(*RUN, cwd=repo / PHASE)["tasks"]["verify"]["verified"]
    assert git(repo, "log", "-1", "--format=%s", f"{run_branches(repo)[0]}~2").startswith("03-01: Bill customers")
    assert [call[1] for call in agent.calls("verify")] == ["gsd-verifier", "gsd-executor", "gsd-verifier"]
    assert "Not wired in" in agent.calls("verify")[1][3]
    assert {"built", "wired"} <= files_at(repo, *run_branches(repo)).keys()


@pytest.mark.parametrize("commands", [[], ["true"]])
@pytest.mark.parametrize(
    ("summary", "status", "code"),
    [
        ("**Self-Check:** FAILED", "exhausted", 1),
        ("---\nstatus: blocked\n---", "exhausted", 1),
        ("---\nstatus: halted\n---", "paused", 3),
        ("No `## Self-Check: FAILED` here.\n\nstatus: halted", "succeeded", 0),
    ],
)
def test_a_summary_can_stop_its_plan_and_is_no_evidence_for_it(tmp_path, commands, summary, status, code):
    # As in real projects, the summary's name lacks the plan's slug.
    script = f"{EXECUTOR}cat > {PHASE}/03-01-SUMMARY.md <<'END'\n{summary}\nEND"
    repo, agent = project(tmp_path, {"03-01-refunds": plan(*commands)}, script)

    task = report(*RUN, cwd=repo, code=code)["tasks"]["03-01-refunds"]

    assert (task["status"], task["verified"]) == (status, False)
    assert bool(run_branches(repo)) == (not code)
    told = ["03-01-SUMMARY.md says" in call[3] for call in agent.calls("03-01-refunds")]
    assert told == ([False, True] if status == "exhausted" else [False])


def test_an_executor_that_writes_only_its_summary_is_not_verified_by_commands_that_passed_before(tmp_path):
    repo, _ = project(tmp_path, {"03-01": plan("true")}, f"{SUMMARY}; echo 'VERDICT: PASS'")
    task = report(*RUN, cwd=repo)["tasks"]["03-01"]
    assert (task["status"], task["verified"]) == ("succeeded", False)
    assert f"{PHASE}/03-01-SUMMARY.md" in files_at(repo, *run_branches(repo))


def test_a_dry_run_shows_the_graph_models_and_commands_and_runs_nothing(tmp_path):
    repo, agent = project(tmp_path, {"03-01": plan("touch ran &amp;&amp; true"), "03-02": plan(depends_on="1")})
    before = belongings(repo)
    shown = orchestrate(*RUN, "--dry-run", cwd=repo).stdout
    dry = report(*RUN, "--dry-run", cwd=repo)
    assert "touch ran && true" in shown
    assert dry["tasks"]["03-02"]["needs"] == ["03-01"]
    assert [route["model"] for route in dry["tasks"]["03-01"]["routes"]] == ["sonnet", "opus"]
    assert (agent.calls(), belongings(repo), git(repo, "for-each-ref", "refs/orchestrator")) == ([], before, "")


def test_a_faulty_plan_stops_the_phase_before_any_call(tmp_path):
    repo, agent = project(tmp_path, {"03-01": plan(), "03-02": plan(depends_on="03-07")})
    done = orchestrate(*RUN, cwd=repo)
    assert (done.returncode, agent.calls()) == (2, [])
    assert "03-02-PLAN.md: it depends on '03-07'" in done.stderr


def test_outside_a_repository_plans_run_in_place(tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", EXECUTOR)
    write(tmp_path / "shop", agent.settings | phase({"03-01": plan("test -f 03-01")}) | {".planning/STATE.md": "here"})
    report(*RUN, cwd=tmp_path / "shop")
    assert (tmp_path / "shop/03-01").read_text() == "here"
