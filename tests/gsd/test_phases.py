import json
import subprocess
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.checks import CheckInput, run_check
from orchestrator.core.errors import InputError
from orchestrator.gsd.gates import shell_check
from orchestrator.gsd.order import file_conflicts
from orchestrator.gsd.phase import load_phase
from orchestrator.gsd.plan_file import parse_plan
from tests.support.plans import PHASE, checkpoint, phase, plan
from tests.support.repositories import repository, write


@pytest.fixture(autouse=True)
def _repository(tmp_path):
    repository(tmp_path, {"README": ""})


def load(files, number="3", config=None, **options):
    write(".", files | {".planning/config.json": json.dumps(config or {})})
    return load_phase(".", number, **options)


def needs(workflow):
    return {task.name: task.needs for task in workflow.tasks if task.name != "verify"}


def test_plans_become_tasks_and_a_last_one_has_the_verifier_as_its_check():
    first = plan("make", must_haves="{truths: [Refunds are listed]}")
    one, two, last = load(phase({"03-01": first, "03-02": plan(depends_on="[03-01]")})).tasks
    assert (one.agent, one.workspace, one.template, two.needs) == ("gsd-executor", "worktree", False, ["03-01"])
    assert first.strip() in one.prompt
    assert f"{PHASE}/03-01-SUMMARY.md" in one.prompt
    assert two.checks == []
    assert (last.name, last.needs, last.check_first) == ("verify", ["03-01", "03-02"], True)
    assert [check.agent for check in last.checks] == [None, "gsd-verifier"]
    assert last.checks[1].prompt.endswith("\n- make")
    assert "03-01: Refunds are listed" in last.prompt


@pytest.mark.parametrize(
    ("number", "folder"),
    [
        ("3", "phases/03-billing"),
        ("03-Billing", "phases/03-billing"),
        ("3.1", "phases/03.1-fix"),
        ("03.10", "phases/03.10-fix"),
        ("5c", "phases/05C-api"),
        ("7", "phases/ABC-07-api"),
        ("abc-7", "phases/ABC-07-api"),
        ("2-01", "phases/02-01-api"),
        ("2-1", "phases/ABC-02-01-api"),
        ("30", "workstreams/web/phases/30-ui"),
        ("1", "milestones/v1.0-phases/01-old"),
        (".planning/milestones/v1.0-phases/03-old/", "milestones/v1.0-phases/03-old"),
    ],
)
def test_a_phase_is_found_by_its_number_as_people_type_it(number, folder):
    folders = ["phases/03-billing", "phases/03.1-fix", "phases/03.10-fix", "milestones/v1.0-phases/03-old", folder]
    workflow = load({f".planning/{each}/PLAN.md": plan() for each in folders}, number)
    assert f".planning/{folder}/PLAN.md" in workflow.tasks[0].prompt


def test_only_plans_that_are_due_run():
    others = ["03-OUTLINE.md", "03-01-PLAN-REVIEW.md", "03-01-PLAN.pre-bounce.md", "._03-01-PLAN.md", "03-SUMMARY.md"]
    files = phase({name: plan() for name in ("03-01", "03-02-refunds", "03-02b", "03-03", "03-04")})
    files |= phase({"03-05": plan(status="Superseded"), "03-10": plan(depends_on="[01, 02, 03]")})
    files |= {
        f"{PHASE}/{name}": plan() for name in (*others, "plans/PLAN-06-x.md", "plans/PLAN-07.md", "03-08-plan.md")
    }
    summaries = {"03-01": "Done.", "03-02": "---\nstatus: complete\n---", "03-03": "## Self-Check: FAILED"}
    files |= {f"{PHASE}/{name}-SUMMARY.md": text for name, text in summaries.items()}
    files |= {f"{PHASE}/03-04-SUMMARY.md": "---\nstatus: halted\n---", f"{PHASE}/plans/SUMMARY-06.md": "Done."}

    files |= phase({"03-09": plan()}) | {f"{PHASE}/03-09-SUMMARY.md": "---\nstatus: Blocked # no key\n---"}

    workflow = load(files)

    due = ("03-02b", "03-03", "03-04", "03-07", "03-08", "03-09")
    assert needs(workflow) == {name: [] for name in due} | {"03-10": ["03-03"]}
    assert [task.name for task in workflow.tasks if task.approval] == ["03-04"]
    assert needs(load(files, everything=True))["03-10"] == ["03-01", "03-02-refunds", "03-03"]


@pytest.mark.parametrize(
    "reference", ["03-02b-refunds", "03-02B", "3-2b", "02b", "2B", "03-02b-refunds-PLAN.md", "Plan 2b"]
)
def test_a_dependency_is_resolved_however_it_is_spelt(reference):
    plans = {"03-02": plan(), "03-02b-Refunds": plan(), "03-03": plan(depends_on=f"[{reference}]")}
    assert needs(load(phase(plans)))["03-03"] == ["03-02b-Refunds"]


def test_a_dependency_in_another_phase_is_met_once_that_plan_is_finished():
    earlier = ".planning/milestones/v1-phases/02-auth"
    files = phase({"03-01": plan(), "03-02": plan(depends_on="02-01")}) | phase({"02-01": plan()}, earlier)
    with pytest.raises(InputError, match=r"03-02-PLAN.md: .* not finished. Run `orchestrate phase 02`"):
        load(files)
    assert needs(load(files | {f"{earlier}/02-01-SUMMARY.md": "Done."}))["03-02"] == []


@pytest.mark.parametrize(
    ("plans", "message"),
    [
        ({"03-01": plan(depends_on="03-09")}, r"03-01-PLAN.md: it depends on '03-09', which is no plan"),
        ({"03-01": plan(), "03-02": plan(depends_on="04-01")}, r"03-02-PLAN.md: .* is no plan"),
        ({"03-01-a": plan(), "03-01-b": plan(), "03-02": plan(depends_on="01")}, r"03-02-PLAN.md: .* could be"),
        ({"03-01": plan(status="superseded"), "03-02": plan(depends_on="01")}, r"03-02-PLAN.md: .* is superseded"),
        ({"03-01": plan(depends_on="02"), "03-02": plan(depends_on="01")}, r"-PLAN.md: .* cycle: 03-0. -> 03-0. ->"),
        ({"03-01": plan(depends_on="01")}, r"03-01-PLAN.md: .* cycle"),
    ],
)
def test_no_edge_is_ever_dropped(plans, message):
    with pytest.raises(InputError, match=message):
        load(phase(plans))


def test_a_missing_or_doubtful_phase_is_an_error_that_lists_the_choices():
    with pytest.raises(InputError, match=r"there is no .*\.planning"):
        load_phase(".", "3")
    with pytest.raises(InputError, match="holds no plan"):
        load({f"{PHASE}/03-CONTEXT.md": ""})
    with pytest.raises(InputError, match="The phases are 03-billing"):
        load({}, "4")
    with pytest.raises(InputError, match=r"could be .*03-billing, .*3-tax"):
        load({".planning/phases/3-tax/PLAN.md": plan()})


def test_a_later_wave_or_a_plan_without_front_matter_waits_although_it_names_no_dependency():
    plans = {
        "03-01": plan(wave=1),
        "03-02": plan(wave=1, depends_on="03"),
        "03-03": plan(wave=2),
        "03-04": "# Do the rest",
    }
    workflow = load(phase(plans))
    assert needs(workflow) == {"03-01": [], "03-03": ["03-01"], "03-02": ["03-03"], "03-04": ["03-03"]}
    assert any("03-04-PLAN.md: it has no front matter" in warning for warning in workflow.warnings)


def test_plans_that_share_a_file_are_ordered_without_needing_each_other():
    plans = {
        "03-01": plan(files_modified="[a.py]", depends_on="03"),
        "03-02": plan(files_modified="b.py"),
        "03-03": plan(files_modified="[./a.py, b.py]"),
    }
    tasks = load(phase(plans)).tasks[:-1]
    assert {task.name: (task.needs, task.after) for task in tasks} == {
        "03-02": ([], []),
        "03-03": ([], ["03-02"]),
        "03-01": (["03-03"], []),
    }


@given(st.lists(st.tuples(st.sets(st.sampled_from("ab")), st.sets(st.integers(0, 6)), st.booleans()), max_size=7))
def test_plans_that_share_a_file_never_overlap_even_when_one_between_them_is_skipped(drawn):
    plans = {str(n): parse_plan(plan(files_modified=sorted(files))) for n, (files, _, _) in enumerate(drawn)}
    needed = {str(n): [str(m) for m in wanted if m < n] for n, (_, wanted, _) in enumerate(drawn)}
    after = file_conflicts([*plans], plans, needed)
    # For each plan that runs, those that have surely ended when it starts. A skipped plan waits for none.
    ended, succeeded = {}, set()
    for name, (_, _, succeeds) in zip(plans, drawn, strict=True):
        if succeeded.issuperset(needed[name]):
            waits = {*needed[name], *after[name]}
            ended[name] = waits.union(*(ended.get(other, ()) for other in waits))
            succeeded |= {name} if succeeds else set()
    for first, second in combinations(ended, 2):
        assert first in ended[second] or not set(plans[first].files_modified) & set(plans[second].files_modified)


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("false | tail -5", False),
        ("(echo failing; false) | head -5", False),
        ("seq 500000 | head -1", True),
        ("seq 500000 | grep -q 1", True),
        ("seq 5 | grep -q 6", False),
        ("false\ntrue", False),
        ("false\ntest $? = 1", True),
        ("[[ a == a ]]", True),
        ("cd /my/shop/sub && test '/my/shop' = \"/my/shop\" -a /my/shop2 = /my/'shop2' -a -e in-tree", True),
    ],
)
def test_a_command_fails_if_and_only_if_a_part_of_it_does(tmp_path, command, passes):
    write(tmp_path, {"a tree/sub/in-tree": ""})
    check = shell_check(command, tmp_path.__class__("/my/shop"), 1)
    env = {"ORCHESTRATOR_WORKTREE": str(tmp_path / "a tree")}
    assert (subprocess.run(check.command, env=env, input="", capture_output=True).returncode == 0) == passes


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, None),
        ({"app/[id]/a.ts": "export GET\n--flag"}, "has 3 lines"),
        ({"app/[id]/a.ts": "export GET\n\n\n"}, "contains --flag"),
        ({"app/[id]/a.ts": "--flag\n\n\n"}, "contains GET"),
        ({"db/1_init.sql": None}, "missing db/*_init.sql"),
        ({"b.py": "class Other"}, "contains class .*Invoice"),
    ],
)
async def test_the_gate_holds_a_plan_to_its_artifacts(tmp_path, files, reason):
    artifacts = [
        {"path": "app/[id]/a.ts", "min_lines": 3, "contains": "--flag", "exports": ["GET"]},
        {"path": "db/<stamp>_init.sql"},
        {"path": "b.py", "contains": "class .*Invoice"},
    ]
    task = load(phase({"03-01": plan(must_haves=json.dumps({"artifacts": artifacts}))})).tasks[0]
    good = {"app/[id]/a.ts": "export GET\n--flag\nend", "db/1_init.sql": "", "b.py": "class PaidInvoice"}
    write(tmp_path, {name: text for name, text in (good | files).items() if text is not None})
    findings = [await run_check(check, CheckInput("", str(tmp_path), {}, str)) for check in task.checks]
    reasons = [finding.reason for finding in findings if finding.reason]
    assert (len(reasons) == 1 and reason in reasons[0]) if reason else reasons == []


@pytest.mark.parametrize("home", ["~", "$HOME", "${HOME}"])
async def test_the_checkout_named_from_the_home_folder_means_the_worktree(tmp_path, monkeypatch, home):
    monkeypatch.setenv("HOME", str(tmp_path.parent))
    workflow = load(phase({"03-01": plan(f"cd {home}/{tmp_path.name} && test -f only-here")}))
    write(tmp_path, {"tree/only-here": ""})
    scene = CheckInput("", str(tmp_path), {"ORCHESTRATOR_WORKTREE": str(tmp_path / "tree")}, str)
    assert (await run_check(workflow.tasks[0].checks[0], scene)).verdict == "PASS"
    assert workflow.warnings == []


@pytest.mark.parametrize(
    ("text", "by_hand", "automatic"),
    [
        (plan(), 0, 0),
        (plan(autonomous="false"), 1, 0),
        (plan(tasks=checkpoint() + checkpoint("decision")), 2, 0),
        (plan(tasks=checkpoint("human-action")), 1, 1),
        (plan(tasks=checkpoint(gate="blocking-human")), 1, 1),
    ],
)
def test_checkpoints_need_a_person_unless_auto_mode_may_answer_them(text, by_hand, automatic):
    counts = [
        len(load(phase({"03-01": text}), config={"workflow": switches}).tasks[0].checkpoints)
        for switches in ({}, {"auto_advance": True}, {"_auto_chain_active": "true"})
    ]
    assert counts == [by_hand, automatic, automatic]


@pytest.mark.parametrize(
    ("config", "concurrency"),
    [
        ({}, 3),
        ({"parallelization": False}, 1),
        ({"parallelization": "false"}, 1),
        ({"parallelization": {"max_concurrent_agents": 5, "plan_level": True}}, 5),
        ({"parallelization": {"enabled": False, "max_concurrent_agents": 5}}, 1),
        ({"parallelization": None, "workflow": {"use_worktrees": False}}, 1),
    ],
)
def test_the_config_sets_how_many_plans_run_at_once(config, concurrency):
    assert load(phase({"03-01": plan()}), config=config).concurrency == concurrency


def test_the_config_sets_the_last_task_and_the_timeouts():
    switches = {"verifier": False, "test_command": "make all", "test_gate_timeout": 30, "subagent_timeout": 90000}
    files = phase({"03-01": plan("make")})
    first, last = load(files, config={"workflow": switches}).tasks
    assert (first.timeout, first.checks[0].timeout) == (1800, 30)
    assert [check.name for check in last.checks] == ["make", "make all"]
    assert [task.name for task in load(files, config={"workflow": {"verifier": False}}).tasks] == ["03-01"]
    with pytest.raises(InputError, match=r"config.json: .*workflow.verifier"):
        load(files, config={"workflow": {"verifier": "sometimes"}})


def test_a_resumed_run_has_the_same_tasks_after_its_own_work_was_merged():
    first = load(phase({"03-01": plan("make"), "03-02": plan(depends_on="01")}), setup="make deps")
    write(".", {f"{PHASE}/03-01-SUMMARY.md": "Done."})
    source = json.loads(json.dumps(first.source))
    assert source.pop("type") == "phase"
    assert load_phase(".", **source).tasks == first.tasks
    assert needs(load_phase(".", "3")) == {"03-02": []}
