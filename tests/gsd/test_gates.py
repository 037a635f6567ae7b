"""The paths in a plan's gate, its artifacts, and what the last task checks again."""

import json
import os
import sys
from pathlib import Path

import pytest

from orchestrator.checks import CheckInput, label, run_check
from orchestrator.core.calls import Call
from orchestrator.core.digests import Digests
from orchestrator.core.errors import InputError
from orchestrator.extensions import extension
from orchestrator.gsd.phase import load_phase
from orchestrator.project.agents import Agents
from orchestrator.workflow.validate import prepare_tasks
from tests.support.plans import PHASE, phase, plan
from tests.support.repositories import commit, git, repository, write


@pytest.fixture(autouse=True)
def _shop(tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path / "shop", {"README": "", "web/app.js": ""}))


def load(*plans, config=None, **options):
    files = phase({f"03-0{number}": text for number, text in enumerate(plans, 1)})
    write(".", files | {".planning/config.json": json.dumps(config or {})})
    return load_phase(".", "3", **options)


def artifacts(*items):
    return json.dumps({"artifacts": items})


async def passes(task, tree):
    given = CheckInput("", str(tree), {"ORCHESTRATOR_WORKTREE": str(tree)}, str)
    return all([(await run_check(check, given)).verdict == "PASS" for check in task.checks])


@pytest.mark.parametrize(
    "command",
    [
        "cd /Users/ada/code/shop && ! grep -q old src/a.py",
        "true\ncd '/home/ada/my code/shop/src'\n! grep -q old a.py",
        "! grep -q old /home/ada/store/src/a.py",
        '! grep -q old "C:/Users/ada/shop/src/a.py"',
        "cd ~/work/shop && ! grep -q old src/a.py",
        "cd /workspace/shop && ! grep -q old src/a.py",
        "cd /home/ada/.codex/worktrees/7/shop && ! grep -q old src/a.py",
        "cd {copy} && ! grep -q old src/a.py",
    ],
)
async def test_another_homes_checkout_means_the_tasks_tree(tmp_path, command):
    write(tmp_path, {"other/shop/src/a.py": "new", "other/shop/.planning/STATE.md": ""})
    workflow = load(plan(command.format(copy=tmp_path / "other/shop"), files_modified="[src/a.py]"))
    task = workflow.tasks[0]
    write(tmp_path, {"bad/src/a.py": "old", "good/src/a.py": "new"})
    assert (await passes(task, tmp_path / "bad"), await passes(task, tmp_path / "good")) == (False, True)
    assert "is taken to mean this project" in workflow.warnings[0]
    call = Call(task.name, task.agent, 0, "", None, task.prompt)
    extension("elsewhere").prepare_call(task.extras["elsewhere"], call)
    assert task.extras["elsewhere"][0] not in call.prompt


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (plan("true\ncd /home/nobody/store\ntest -f a"), "changes to /home/nobody/store"),
        (plan("true && (cd /srv/nowhere && make)"), "changes to /srv/nowhere"),
        (plan('for x in a; do pushd "/opt/no where" || exit 1; done'), "changes to /opt/no where"),
        (plan("test $(cd ~/nowhere && ls | wc -l) = 0"), "changes to ~/nowhere"),
        (plan("true; cd mobile; ! grep -r old ."), "changes to mobile"),
        (plan("! grep -q old /Users/ada/store/b.py"), "a command names /Users/ada/store/b.py"),
        (plan(must_haves=artifacts("/Users/ada/store/b.py")), "an artifact names /Users/ada/store/b.py"),
        (plan("make test (it doesn't crash)"), "is not a shell command"),
    ],
)
def test_a_gate_that_cannot_test_the_tasks_tree_is_refused(text, named):
    with pytest.raises(InputError, match=rf"03-01-PLAN.md: .*{named}"):
        load(text)


def test_a_gate_in_a_second_checkout_under_another_name_is_refused(tmp_path):
    repository(tmp_path / "store", {"a": ""})
    with pytest.raises(InputError, match="would not test the task's work"):
        load(plan(f"cd {tmp_path}/store && test -f a"))


@pytest.mark.parametrize(
    "text",
    [
        plan("cd web && cd .. && cd web"),
        plan("cd api && make", files_modified="[api/main.c]"),
        plan("mkdir -p /tmp/scratch-of-a-plan && cd /tmp/scratch-of-a-plan"),
        plan("cd app || cd web"),
        plan("node -e \"fetch('/shop/web/app.js')\""),
        plan("test -f ~/.config/shop/settings.json"),
        plan('cd "$(git rev-parse --show-toplevel)"'),
        plan("! grep -rq '/Users/ada/store' web && grep -q \"WORKDIR /home/node/app\" README"),
        plan("docker run -v data:/home/node/app image ls /home/node/app"),
        plan("export PATH=/Users/ada/bin:$PATH; source ~/.nvm/nvm.sh; curl -s localhost/home/a/b"),
    ],
)
def test_a_path_that_is_no_fault_is_let_be(text):
    assert set(load(text).tasks[0].extras) == {"plan"}


def test_the_checkouts_own_path_is_kept_from_the_agent():
    assert "cd ./web && make" in load(plan(f"cd {Path.cwd()}/web && make")).tasks[0].prompt


@pytest.mark.parametrize("lacking", [None, "a/en.json", "b/de.json", "db/02.sql"])
async def test_an_artifact_with_braces_needs_each_file(tmp_path, lacking):
    task = load(
        plan(must_haves=artifacts({"path": "{a,b}/{en, de}.json", "contains": "b/de"}, "db/{01..02}.sql"))
    ).tasks[0]
    names = ("a/en.json", "a/de.json", "b/en.json", "b/de.json", "db/01.sql", "db/02.sql")
    write(tmp_path / "tree", {name: name for name in names if name != lacking})
    assert await passes(task, tmp_path / "tree") == (lacking is None)


def test_the_last_task_runs_every_gate_again_less_what_held_only_midway():
    red = "<task><name>Failing tests (RED)</name><verify><automated>! make test</automated></verify></task>"
    first = plan("test -f a", "grep -q stub b", "git diff --quiet -- c", tasks=red, must_haves=artifacts("old", "new"))
    second = plan("test -f a", "! grep -q 'stub' ./b && test ! -e old", depends_on="01")
    write(".", {f"{PHASE}/03-01-SUMMARY.md": "Done."})
    last = load(first, second, config={"workflow": {"verifier": False}}).tasks[-1]
    assert [*map(label, last.checks)] == ["files new", "test -f a", "! grep -q 'stub' ./b && test ! -e old"]


def test_a_finished_plans_gate_that_cannot_run_here_is_left_out_with_a_warning():
    write(".", {f"{PHASE}/03-01-SUMMARY.md": "Done."})
    workflow = load(plan("cd /home/nobody/store && make", "cd web && no-such-program up", "test -f a"))
    assert [*map(label, workflow.tasks[0].checks)] == ["test -f a", "gsd-verifier"]
    assert "is not run again" in workflow.warnings[0]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "all:\ntest: all\n", "go.mod": ""}, "make test"),
        ({"Makefile": "all:\n", "go.mod": ""}, "go test ./..."),
        ({"justfile": "test *args:\n", "Cargo.toml": ""}, "just test"),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "Cargo.toml": ""}, "CI=true npm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}', "Cargo.toml": ""}, "cargo test"),
        ({"pyproject.toml": "", "tests/test_a.py": ""}, "python -m pytest -q --tb=short"),
        ({"requirements.txt": "", "package.json": "{}"}, None),
    ],
)
def test_the_projects_test_command_is_found_in_gsds_order(monkeypatch, files, command):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    commit(".", files)
    assert [check.name for check in load(plan(), setup="true").tasks[-1].checks][:-1] == [*filter(None, [command])]


def test_an_xcode_project_is_tested_as_its_plans_test_it_but_in_full():
    commit(".", {"ios/Shop.xcodeproj/project.pbxproj": ""})
    whole = "xcodebuild test -scheme Shop -destination 'platform=iOS Simulator,name=iPhone 17'"
    assert load(plan(f"{whole} -only-testing:Till 2>&1 | tail"), setup="true").tasks[-1].checks[-2].name == whole
    assert "Xcode's tests are not run" in load(plan("xcodebuild build -scheme Shop")).warnings[0]


def test_setup_is_refused_where_there_are_no_worktrees():
    with pytest.raises(InputError, match="--setup prepares worktrees"):
        load(plan("true"), setup="true", config={"workflow": {"use_worktrees": False}})


def test_tests_that_cannot_run_are_named_in_a_warning():
    commit(".", {"package.json": '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}}'})
    assert "`npm test` is not run, since its packages are not installed" in load(plan("true")).warnings[0]


@pytest.mark.parametrize("config", [{"planning": {"sub_repos": ["api"]}}, {"sub_repos": ["api"]}, {}])
def test_work_in_a_repository_of_its_own_is_refused_unless_plans_run_in_place(config):
    repository(Path("api"), {"a": ""})
    text = plan("true", files_modified="[api/a]")
    with pytest.raises(InputError, match=r"api.* own, .*use_worktrees"):
        load(text, config=config)
    assert load(text, config=config | {"workflow": {"use_worktrees": False}}).tasks[0].workspace == "shared"


def test_a_committed_link_to_a_planning_folder_outside_is_refused(tmp_path):
    (tmp_path / "notes/phases").mkdir(parents=True)
    Path(".planning").symlink_to("../notes")
    git(".", "add", ".planning")
    with pytest.raises(InputError, match="committed link"):
        load(plan())


def test_a_run_that_began_before_there_were_stages_keeps_its_digests():
    first = plan(
        "! grep -q a b\ngit diff --quiet | cat",
        must_haves=artifacts({"path": "{a,b}.py"}, {"path": "c", "min_lines": 2, "contains": "a|b"}),
    )
    config = {"workflow": {"test_command": "make test", "subagent_timeout": 9000}}
    workflow = load(first, plan("cd /home/nobody/store", depends_on="01"), config=config, finished={"03-01": False})
    tasks, digests = prepare_tasks(workflow, Agents(None), ".", None)[0], Digests(workflow)
    assert [digests.of(task).partition(".")[0] for task in tasks] == [
        "db25188058d26e377291",
        "3183a9e768e55db14aa5",
        "5cbc13325fb0bcf42ba4",
    ]
    assert "stages" not in workflow.source
