"""Planning, running and completing phases through the real command."""

import json
import shutil

import pytest

from tests.support.milestones import MILESTONE, ROADMAP, STATE, TILL_PLAN, plan_for
from tests.support.programs import orchestrate
from tests.support.repositories import belongings, commit, files_at, git, repository, run_branches, write
from tests.support.scripted_agent import ScriptedAgent, report
from tests.support.sizes import slow

pytestmark = slow

RUN = ("--backend", "mine", "--escalate")
BASKET, TILL = ".planning/phases/01-basket", ".planning/phases/02-till"
AGENTS = f"""case $ORCHESTRATOR_AGENT.$ORCHESTRATOR_TASK in
gsd-planner.*) mkdir -p {TILL}; cp "$meeting/plan" {TILL}/02-01-PLAN.md;;
gsd-executor.01-01) echo right > basket;;
gsd-executor.01-02) echo right > handle;;
gsd-executor.02-01) echo right > till;;
gsd-executor.03-01) echo right > receipt;;
esac
echo 'VERDICT: PASS'"""


def project(tmp_path, files=None, before="", **workflow):
    agent = ScriptedAgent(tmp_path / "agent", f"{before}\n{AGENTS}")
    write(agent.folder, {"plan": TILL_PLAN})
    config = {".planning/config.json": json.dumps({"workflow": workflow})}
    return repository(tmp_path / "repo", agent.settings | MILESTONE | config | (files or {})), agent


def called(agent):
    return [f"{task} {name.removeprefix('gsd-')}" for task, name, *_ in agent.calls()]


def ticked(text):
    return [line.split("**")[1] for line in text.splitlines() if line.startswith("- [x] **")]


def test_a_milestone_is_planned_approved_and_finished_on_one_branch_with_no_call_repeated(tmp_path):
    repo, agent = project(tmp_path)
    before = belongings(repo)
    dry = report("phase", "1", "--through", "3", *RUN, "--dry-run", cwd=repo)
    assert [*dry["tasks"]] == ["01-01", "verify-01", "plan-02", "03-01", "verify-03"]

    paused = report("phase", "1", "--through", "3", *RUN, cwd=repo, code=3)
    assert "02-01: Make the till" in paused["tasks"]["review-02"]["question"]
    report("resume", cwd=repo, code=3)
    orchestrate("approve", paused["run"], "review-02", cwd=repo)
    finished = report("resume", cwd=repo)

    assert finished["run"] == paused["run"]
    assert all(task["verified"] for task in finished["tasks"].values())
    [branch] = run_branches(repo)
    tip = git(repo, "rev-parse", branch)
    report("resume", cwd=repo)
    assert git(repo, "rev-parse", branch) == tip
    assert called(agent) == [
        *("01-01 executor", "verify-01 verifier", "plan-02 planner", "plan-02 plan-checker"),
        *("02-01 executor", "verify-02 verifier", "03-01 executor", "verify-03 verifier"),
    ]
    assert "with a note" not in agent.calls("02-01")[0][3]
    files = files_at(repo, branch)
    assert ticked(files[".planning/ROADMAP.md"]) == ["Phase 1: Basket", "Phase 2: Till", "Phase 3: Receipt"]
    assert ticked(files[".planning/REQUIREMENTS.md"]) == ["SHOP-01", "SHOP-02", "SHOP-03"]
    assert "Status: All phases complete" in files[".planning/STATE.md"]
    assert "status: passed" in files[f"{TILL}/02-VERIFICATION.md"]
    assert f"{TILL}/02-01-SUMMARY.md" in files
    assert belongings(repo) == before
    assert "are complete" in orchestrate("phase", "1", "--through", "3", *RUN, cwd=repo).stderr


def test_the_phases_share_one_budget(tmp_path):
    repo, agent = project(tmp_path, auto_advance=True, plan_check=False, verifier=False)
    prices = "[prices]\nsonnet = {per_call = 1}\nopus = {per_call = 1}\n"
    commit(repo, {"orchestrator.toml": agent.settings["orchestrator.toml"] + prices})
    assert report("phase", "1", "--through", "3", *RUN, "--budget", "3", cwd=repo, code=3)["cost_usd"] == 3
    assert report("resume", "--budget", "4", cwd=repo)["cost_usd"] == 4
    assert called(agent) == ["01-01 executor", "plan-02 planner", "02-01 executor", "03-01 executor"]


def test_our_reader_and_then_the_plan_checker_send_the_planner_back(tmp_path):
    script = f"""case $ORCHESTRATOR_AGENT.$ORCHESTRATOR_ATTEMPT in
    gsd-planner.0) mkdir {TILL}; sed 's/on: ../on: [07]/' "$meeting/plan" > {TILL}/02-01-PLAN.md; exit;;
    gsd-plan-checker.*) [ -e "$meeting/seen" ] || {{ touch "$meeting/seen"
        printf '## ISSUES FOUND\\nNo refunds'; exit; }};;
    esac"""
    repo, agent = project(tmp_path, before=script)
    run = report("phase", "2", *RUN, cwd=repo, code=3)
    assert [name.split()[1] for name in called(agent)] == [
        "planner",
        "planner",
        "plan-checker",
        "planner",
        "plan-checker",
    ]
    assert "it depends on '07', which is no plan" in agent.calls()[1][3]
    assert "No refunds" in agent.calls()[3][3]
    assert [attempt["effort"] for attempt in run["tasks"]["plan-02"]["attempts"]] == [None, "high", "xhigh"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo code > till.py", "A planner carries nothing out. Delete till.py"),
        ("echo more >> .planning/ROADMAP.md", "changed protected paths"),
        ('sed -i "s|test -f |test -f $PWD/|" "$meeting/plan"', "names your working folder"),
        ('sed -i s/SHOP-02// "$meeting/plan"', "No plan covers SHOP-02"),
        ('sed -i s/automated/manual/ "$meeting/plan"', "has no <automated> command"),
        ("exit", "holds no plan"),
    ],
)
def test_a_lazy_or_wayward_planner_is_rejected_before_the_plan_checker_is_paid(tmp_path, script, reason):
    repo, agent = project(tmp_path, before=script)
    assert reason in report("phase", "2", *RUN[:2], cwd=repo, code=1)["tasks"]["plan-02"]["reason"]
    assert (called(agent), run_branches(repo)) == (["plan-02 planner"], [])


def test_plans_that_an_earlier_run_wrote_are_not_paid_for_again_and_the_users_edit_of_them_counts(tmp_path):
    repo, agent = project(tmp_path, {"basket": ""}, verifier=False, plan_check=False)
    report("phase", "2", *RUN, cwd=repo, code=3)
    again = report("phase", "2", *RUN, cwd=repo, code=3)
    git(repo, *again["tasks"]["review-02"]["question"].partition("first: git ")[2].splitlines()[0].split())
    write(repo, {f"{TILL}/02-01-PLAN.md": TILL_PLAN + "Mind the cents."})
    orchestrate("approve", again["run"], "review-02", "--note", "Use euros", cwd=repo)
    report("resume", cwd=repo)
    assert called(agent) == ["plan-02 planner", "02-01 executor"]
    assert "Mind the cents." in agent.calls()[1][3]
    assert "with a note:\nUse euros" in agent.calls()[1][3]
    git(repo, "merge", "-q", f"orchestrator-{again['run']}")


def test_a_phase_builds_on_the_unmerged_one_before_although_the_state_files_have_moved_on(tmp_path):
    repo, _ = project(tmp_path, verifier=False)
    report("phase", "1", *RUN, cwd=repo)
    planned = {".planning/STATE.md": STATE.replace("Plan: 0 of 1", "Plan: 1 of 1") + "My note.\n"}
    planned[".planning/ROADMAP.md"] = ROADMAP.replace("Take the money", "Take cash")
    commit(repo, {f"{TILL}/02-01-PLAN.md": TILL_PLAN, **planned})

    run = report("phase", "2", *RUN, cwd=repo)

    git(repo, "merge", "-q", f"orchestrator-{run['run']}")
    roadmap, state = ((repo / ".planning" / name).read_text() for name in ("ROADMAP.md", "STATE.md"))
    assert ticked(roadmap) == ["Phase 1: Basket", "Phase 2: Till"]
    assert ["Take cash" in roadmap, "My note." in state, "Phase: 3 of 3 (Receipt)" in state] == [True] * 3


def test_a_wave_runs_alone_and_the_last_one_completes_the_phase(tmp_path):
    second = plan_for("handle", "test -f basket -a -f handle").replace("wave: 1", "wave: 2")
    repo, agent = project(tmp_path, {f"{BASKET}/01-02-PLAN.md": second})
    assert "Run --wave 1 first" in orchestrate("phase", "1", "--wave", "2", *RUN, cwd=repo).stderr
    first = report("phase", "1", "--wave", "1", *RUN, cwd=repo)
    assert ticked(files_at(repo, f"orchestrator-{first['run']}")[".planning/ROADMAP.md"]) == []
    last = report("phase", "1", "--wave", "2", *RUN, cwd=repo)
    assert called(agent) == ["01-01 executor", "01-02 executor", "verify verifier"]
    assert ticked(files_at(repo, f"orchestrator-{last['run']}")[".planning/ROADMAP.md"]) == ["Phase 1: Basket"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("1", "--limit", "1"), "use --wave"),
        (("1", "--wave", "4"), "Waves that have: 1"),
        (("2", "--wave", "1"), "has no plans yet"),
        (("1", "--wave", "1", "--through", "3"), "does not go with --through"),
        (("3", "--through", "1"), "does not come after"),
        (("1", "--through", "3"), "03-02-PLAN.md: a command changes to /home/nobody/store"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_call(tmp_path, args, message):
    repo, agent = project(
        tmp_path, {".planning/phases/03-receipt/03-02-PLAN.md": plan_for("a", "cd /home/nobody/store")}
    )
    done = orchestrate("phase", *args, *RUN, cwd=repo)
    assert (done.returncode, agent.calls()) == (2, [])
    assert message in done.stderr


def test_it_says_first_when_escalation_is_off(tmp_path):
    repo, _ = project(tmp_path)
    assert orchestrate("phase", "1", *RUN[:2], cwd=repo).stderr.startswith("warning: escalation is off")
    assert "escalation" not in orchestrate("phase", "1", *RUN, "--dry-run", cwd=repo).stderr


@pytest.mark.parametrize("status", ["passed", "human_needed"])
def test_an_open_human_check_pauses_once_before_the_phase_is_marked_complete(tmp_path, status):
    text = plan_for("basket", "test -f basket", more="<human-check>Lift the basket</human-check>")
    script = f"""if [ $ORCHESTRATOR_AGENT = gsd-verifier ] && ! grep -q 'They answered' "$call"
    then printf '**Status:** {status}\\nLift the basket'; exit; fi"""
    repo, _ = project(tmp_path, {f"{BASKET}/01-01-PLAN.md": text}, script)
    paused = report("phase", "1", *RUN, cwd=repo, code=3)
    [(name, question)] = [(name, task["question"]) for name, task in paused["tasks"].items() if task.get("question")]
    assert "Lift the basket" in question
    assert f"{BASKET}/01-VERIFICATION.md" not in files_at(repo, *run_branches(repo))
    orchestrate("approve", paused["run"], name, "--note", "It is light", cwd=repo)
    report("resume", cwd=repo)
    assert "It is light" in files_at(repo, *run_branches(repo))[f"{BASKET}/01-VERIFICATION.md"]


def test_tests_that_the_phase_itself_brings_are_run_and_shown_to_the_verifier(tmp_path):
    script = """case $ORCHESTRATOR_AGENT.$ORCHESTRATOR_TASK in
    *.01-01) printf 'test:\\n\\ttest -f mended\\n' > Makefile;; gsd-executor.verify) touch mended;; esac"""
    repo, agent = project(tmp_path, {f"{BASKET}/01-01-PLAN.md": plan_for("Makefile", "test -f Makefile")}, script)
    report("phase", "1", *RUN, cwd=repo)
    assert called(agent) == ["01-01 executor", "verify executor", "verify verifier"]
    assert "- test -f Makefile\n- make test" in agent.calls()[2][3]


def test_redoing_a_plan_takes_back_the_phases_record(tmp_path):
    repo, _ = project(tmp_path, verifier=False)
    report("phase", "1", *RUN, cwd=repo)
    write(repo, {f"{BASKET}/01-01-PLAN.md": plan_for("basket", "grep -q better basket")})
    report("resume", cwd=repo, code=1)
    assert files_at(repo, *run_branches(repo)) == files_at(repo, "main")


def test_a_phase_that_nothing_has_checked_is_not_marked_complete(tmp_path):
    repo, _ = project(tmp_path, {f"{BASKET}/01-01-PLAN.md": plan_for("basket", "MISSING")}, verifier=False)
    assert "is not marked complete" in orchestrate("phase", "1", *RUN, cwd=repo).stdout
    files = files_at(repo, *run_branches(repo))
    assert ticked(files[".planning/ROADMAP.md"]) == []
    assert "status: human_needed" in files[f"{BASKET}/01-VERIFICATION.md"]


@pytest.mark.parametrize("planning", ["untracked", "ignored", "linked", "in place"])
def test_a_planning_folder_that_git_does_not_hold_ends_up_to_date(tmp_path, planning):
    script = f"""test -f .planning/PROJECT.md || exit 1
    [ $ORCHESTRATOR_TASK != 01-01 ] || echo Mine > {BASKET}/01-01-SUMMARY.md"""
    options = {"auto_advance": True, "plan_check": False, "verifier": False, "use_worktrees": planning != "in place"}
    repo, agent = project(tmp_path, None, script, **options)
    git(repo, "rm", "-rq", "--cached", ".planning")
    commit(repo, {".gitignore": "" if planning == "untracked" else ".planning"})
    if planning == "linked":
        (repo / ".planning").symlink_to(shutil.move(repo / ".planning", tmp_path / "notes"))

    report("phase", "1", *RUN, cwd=repo)
    run = report("phase", "1", "--through", "3", *RUN, cwd=repo)

    if planning != "in place":
        git(repo, "merge", "-q", f"orchestrator-{run['run']}")
    assert called(agent) == ["01-01 executor", "plan-02 planner", "02-01 executor", "03-01 executor"]
    assert len(ticked((repo / ".planning/ROADMAP.md").read_text())) == 3
    assert (repo / BASKET / "01-01-SUMMARY.md").read_text() == "Mine\n"
    assert {path.name for path in (repo / TILL).iterdir()} == {
        "02-01-PLAN.md",
        "02-01-SUMMARY.md",
        "02-VERIFICATION.md",
    }
    assert ((repo / ".planning").is_symlink(), (repo / "basket").exists()) == (planning == "linked", True)


@pytest.mark.parametrize(
    ("section", "code"),
    [("All automatic checks passed. For a person:\\n\\n#### 1. Lift it", 3), ("None.\\n- The tests cover it.", 0)],
)
def test_the_verifiers_own_human_checks_pause_whatever_it_says_above_them(tmp_path, section, code):
    script = f"[ $ORCHESTRATOR_AGENT != gsd-verifier ] || printf '### Human Verification Required\\n{section}\\n'"
    repo, _ = project(tmp_path, before=script)
    assert ("confirm-01" in report("phase", "1", *RUN, cwd=repo, code=code)["tasks"]) == bool(code)


def test_a_phase_whose_executor_only_wrote_a_summary_is_not_marked_complete(tmp_path):
    script = f"echo Done > {BASKET}/01-01-SUMMARY.md; exit"
    repo, _ = project(tmp_path, {"basket": "right"}, script, verifier=False, test_command="true")
    assert "is not marked complete" in orchestrate("phase", "1", *RUN, cwd=repo).stdout
    assert ticked(files_at(repo, *run_branches(repo))[".planning/ROADMAP.md"]) == []


def test_a_verified_phase_is_not_paid_for_again_before_or_after_the_merge(tmp_path):
    repo, agent = project(tmp_path)
    report("phase", "1", *RUN, cwd=repo)
    assert "is complete and verified" in orchestrate("phase", "1", *RUN, cwd=repo).stderr
    git(repo, "merge", "-q", *run_branches(repo))
    assert "is complete and verified" in orchestrate("phase", "1", *RUN, cwd=repo).stderr
    commit(repo, {f"{BASKET}/01-02-PLAN.md": plan_for("handle", "test -f handle")})
    report("phase", "1", *RUN, cwd=repo)
    assert called(agent) == ["01-01 executor", "verify verifier", "01-02 executor", "verify verifier"]


def test_a_manual_step_in_place_of_a_command_is_put_to_a_person(tmp_path):
    repo, _ = project(tmp_path, {f"{BASKET}/01-01-PLAN.md": plan_for("basket", "MANUAL: lift it")}, verifier=False)
    assert "01-01: MANUAL: lift it" in report("phase", "1", *RUN, cwd=repo, code=3)["tasks"]["confirm-01"]["question"]


@pytest.mark.parametrize("waves", [False, True])
def test_the_last_task_mends_the_tests_that_the_phase_broke_and_not_those_that_failed_before(tmp_path, waves):
    tests = "import os\ndef test_old(): assert 0\ndef test_fine(): pass\n"
    tests += "def test_shelf(): assert os.path.exists('shelf')\n"
    files = {"pyproject.toml": "", "test_shop.py": tests, "shelf": "", ".gitignore": "__pycache__\n"}
    files[f"{BASKET}/01-02-PLAN.md"] = plan_for("handle", "test -f handle").replace("wave: 1", "wave: 2")
    script = """case $ORCHESTRATOR_AGENT.$ORCHESTRATOR_TASK in
    *.01-01) rm shelf;; gsd-executor.verify) touch shelf;; esac"""
    repo, agent = project(tmp_path, files, script)
    if waves:
        report("phase", "1", "--wave", "1", *RUN, cwd=repo)
        git(repo, "merge", "-q", *run_branches(repo))
    run = report("phase", "1", *RUN, cwd=repo)
    assert called(agent)[2:] == ["verify executor", "verify verifier"]
    assert run["tasks"]["verify"]["verified"]
    written = files_at(repo, f"orchestrator-{run['run']}")[f"{BASKET}/01-VERIFICATION.md"]
    assert "Still Do: 1\n\n```text\n  test_shop.py::test_old\n" in written
