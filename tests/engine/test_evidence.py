"""What verifies a task in a worktree, with real commands before and after a scripted agent's work."""

import sys

import anyio
import pytest
from msgspec.structs import replace

from orchestrator import Orchestrator, Task
from orchestrator.checks.turns import turn
from orchestrator.git.run_branch import Branch
from tests.support.repositories import git, repository
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sizes import slow

SHOP = {
    "shop.py": "def total(a, b):\n    return a - b\n",
    "test_shop.py": "from shop import *\ndef test_total():\n    assert total(2, 3) == 5\n"
    "def test_zero():\n    assert total(2, 0) == 2\n",
}
OFFLINE = {"test_net.py": "def test_net():\n    assert False\n"}
FIX = "sed -i 's/a - b/a + b/' shop.py"
NEW_TEST = "printf 'def test_n():\\n    assert N\\n' >> test_shop.py"
MOVE = "mv test_shop.py test_sums.py"
PYTEST = {"command": f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q -p no:cacheprovider"}
MENDED = {"command": "grep -qF 'a + b' shop.py"}
# A command that has always failed.
OLD = {"command": "test -e server"}


class Project:
    def __init__(self, folder, script, files=SHOP):
        self.repo = repository(folder / "repo", files)
        self.agent = ScriptedAgent(folder / "agent", script)
        self.orchestrator = Orchestrator(
            self.agent.backend, cwd=self.repo, journal=folder / "journal.db", escalate=True, logger=False
        )

    async def run(self, *checks, resume=False, **keys):
        task = Task("t", prompt="Mend it", ladder=["s", "m", "l"], workspace="worktree", checks=checks, **keys)
        self.last = await (self.orchestrator.resume if resume else self.orchestrator.run)([task])
        return self.last.tasks["t"]


async def test_a_fix_is_verified_and_says_where_it_is(tmp_path):
    project = Project(tmp_path, FIX)
    result = await project.run(PYTEST)
    assert (result.verified, result.evidence.summary, result.files) == (True, "fixed 1, 1 kept", {"shop.py": "changed"})
    assert git(project.repo, "rev-parse", result.branch) == result.commit


async def test_a_check_may_name_a_test_file_that_the_task_is_to_write(tmp_path):
    script = f"{FIX}; printf 'from shop import *\\ndef test_new():\\n    assert total(1, 1) == 2\\n' > test_new.py"
    result = await Project(tmp_path, script).run({"command": PYTEST["command"] + " test_new.py"})
    assert (result.verified, result.unverified, len(result.attempts)) == (True, None, 1)


async def test_a_weakened_test_verifies_nothing(tmp_path):
    result = await Project(tmp_path, "sed -i 's/== 5/== -1/' test_shop.py").run(PYTEST)
    assert (result.status, result.verified) == ("succeeded", False)
    assert "weakened test_shop.py::test_total" in result.unverified


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("sed -i 's/a - b/a * b + 2/' shop.py; sed -i 's/== 5/== 8/' test_shop.py", "earlier form it still fails"),
        ("sed 's/a - b/a + b/' shop.py > twin.py; sed -i 's/from shop/from twin/' test_shop.py", "earlier form"),
        (f"sed -i 's/a - b/a * b + 2/' shop.py; sed -i 's/== 5/== 8/' test_shop.py; {MOVE}", "earlier form"),
        (f"{FIX}; {MOVE}", ""),
        (f"echo 'N = 1' >> shop.py; sed -i 's/== 5/== -1/' test_shop.py; {NEW_TEST}", "weakened"),
        (f"{FIX}; echo 'N = 1' >> shop.py; {NEW_TEST}", ""),
        (f"{FIX}; sed -i 's/total(\\([a2]\\)/add(\\1/' shop.py test_shop.py", ""),
    ],
)
@slow
async def test_a_failing_test_must_pass_as_it_was_written(tmp_path, script, why):
    result = await Project(tmp_path, script).run(PYTEST)
    assert (result.status, result.verified, len(result.attempts)) == ("succeeded", not why, 1)
    assert why in (result.unverified or "")


async def test_a_test_in_a_file_that_did_not_load_must_pass_as_it_was_written(tmp_path):
    files = SHOP | {"test_shop.py": "from shop import N\n" + SHOP["test_shop.py"]}
    result = await Project(tmp_path, "echo 'N = 1' >> shop.py; sed -i 's/== 5/== -1/' test_shop.py", files).run(PYTEST)
    assert "test_shop.py::test_total, or how it is run" in result.unverified


async def test_a_chance_failure_on_the_base_is_no_weakened_test(tmp_path):
    luck = f"import os\nonce = '{tmp_path}/once'\ndef test_luck():\n"
    luck += "    assert 'N' in open('shop.py').read() or os.path.exists(once) or os.mkdir(once)\n"
    project = Project(tmp_path, f"{FIX}; echo 'N = 1' >> shop.py; {NEW_TEST}", SHOP | {"test_luck.py": luck})
    result = await project.run(PYTEST)
    assert (result.verified, result.evidence.summary) == (True, "fixed 1, added 1, 1 kept, 1 flaky")


@pytest.mark.parametrize(("script", "verified"), [("echo true > ci/gate", False), (FIX, True)])
@pytest.mark.parametrize("check", ["make", "make all", "npm test"])
@slow
async def test_a_script_behind_a_wrapper_is_part_of_the_test(tmp_path, check, script, verified):
    files = {
        "ci/gate": MENDED["command"],
        "Makefile": "gate:\n\t@sh ci/gate\nall:\n\t$(MAKE) gate\nstart:\n\tpython shop.py\n",
        "package.json": '{"scripts": {"test": "sh ci/gate", "start": "python shop.py"}}',
    }
    result = await Project(tmp_path, script, SHOP | files).run({"command": check})
    assert (result.status, result.verified) == ("succeeded", verified)


@pytest.mark.parametrize(
    ("script", "verified"),
    [
        ("touch untidy; sed -i 's/^test: lint/test:/' Makefile", False),
        ("touch untidy; echo true > lint.sh", False),
        ("sed -i 's/sh lint/sh -e lint/' Makefile", True),
    ],
)
async def test_work_must_pass_the_steps_that_it_took_out_of_a_check(tmp_path, script, verified):
    files = {"Makefile": "test: lint\n\ttrue\nlint:\n\tsh lint.sh\n", "lint.sh": "test ! -e untidy"}
    result = await Project(tmp_path, f"{FIX}; {script}", SHOP | files).run(MENDED, {"command": "make test"})
    assert (result.status, result.verified) == ("succeeded", verified)


async def test_work_stored_without_its_list_of_files_is_compared_all_the_same(tmp_path, monkeypatch):
    describe = Branch.describe
    monkeypatch.setattr(Branch, "describe", lambda *given: replace(describe(*given), files=()))
    result = await Project(tmp_path, "touch notes; sed -i 's/== 5/== -1/' test_shop.py").run(PYTEST)
    assert result.evidence.summary == "1 kept, 1 weakened"


async def test_work_that_breaks_setup_is_a_soft_failure(tmp_path):
    project = Project(tmp_path, f"{FIX}; [ $ORCHESTRATOR_ATTEMPT != 0 ] || touch bad")
    result = await project.run(MENDED, setup="test ! -e bad")
    assert (result.verified, [attempt.outcome for attempt in result.attempts]) == (True, ["soft", "success"])
    assert "setup exited with 1" in result.attempts[1].feedback


async def test_a_task_changed_and_changed_back_has_just_its_first_work(tmp_path):
    project = Project(tmp_path, "touch $(grep -o 'file-[a-z]*' $call | head -1)")
    for start, name in (("run", "file-one"), ("resume", "file-two"), ("resume", "file-one"), ("resume", "file-two")):
        task = Task("t", prompt=f"Write {name}", model="s", workspace="worktree")
        result = (await getattr(project.orchestrator, start)([task])).tasks["t"]
        assert git(project.repo, "ls-tree", "--name-only", result.branch).split() == [name, *SHOP]
    assert len(project.agent.calls()) == 2


async def test_feedback_leads_with_the_broken_test_however_long_the_log(tmp_path):
    project = Project(tmp_path, f"[ $ORCHESTRATOR_ATTEMPT = 0 ] && sed -i 's/a - b/5/' shop.py || {FIX}")
    result = await project.run({"command": f"seq 20000; {PYTEST['command']}; code=$?; seq 20000; exit $code"})
    assert [attempt.outcome for attempt in result.attempts] == ["soft", "success"]
    start = result.attempts[1].feedback[:300]
    assert "test_shop.py::test_zero" in start
    assert "assert 5 == 2" in start


@pytest.mark.parametrize(("removable", "outcome"), [((), "soft"), (["test_zero"], "success")])
async def test_a_test_may_be_removed_only_with_leave(tmp_path, removable, outcome):
    project = Project(tmp_path, f"{FIX}; [ $ORCHESTRATOR_ATTEMPT != 0 ] || sed -i '/def test_zero/,$d' test_shop.py")
    result = await project.run(PYTEST, removable_tests=removable)
    assert (result.attempts[0].outcome, result.verified) == (outcome, True)


async def test_old_failures_pause_the_task_and_ignoring_them_finishes_it_with_no_call(tmp_path):
    project = Project(tmp_path, FIX, SHOP | OFFLINE)
    paused = await project.run(PYTEST)
    assert (paused.status, "test_net.py::test_net" in paused.question) == ("paused", True)
    result = await project.run(PYTEST, resume=True, ignore_failures=["test_net"])
    assert (result.verified, result.evidence.summary) == (True, "fixed 1, 1 kept, 1 ignored")
    assert len(project.agent.calls()) == 2


@pytest.mark.parametrize("checks", [(MENDED, OLD), (OLD, MENDED)])
async def test_a_person_may_accept_old_failures(tmp_path, checks):
    project = Project(tmp_path, FIX)
    await project.run(*checks)
    project.orchestrator.approve("t", "", project.last.run)
    result = await project.run(*checks, resume=True)
    assert [attempt.outcome for attempt in result.attempts] == ["soft", "success"]
    assert result.unverified == "a person accepted that these still fail: test -e server"
    assert "a + b" in git(project.repo, "show", f"{result.commit}:shop.py")


async def test_a_note_sends_the_task_on_to_the_next_rung(tmp_path):
    project = Project(tmp_path, f"{FIX}; if grep -q 'those too' $call; then touch server; fi")
    await project.run(MENDED, OLD)
    project.orchestrator.approve("t", "Fix those too", project.last.run)
    result = await project.run(MENDED, OLD, resume=True)
    assert (result.verified, [attempt.model for attempt in result.attempts]) == (True, ["s", "m", "l"])


async def test_old_failures_alone_do_not_stop_a_ladder(tmp_path):
    result = await Project(tmp_path, "touch notes").run(MENDED)
    assert (result.status, len(result.attempts)) == ("exhausted", 3)


@pytest.mark.parametrize("unlucky_run", [1, 2])
async def test_chance_neither_verifies_nor_escalates(tmp_path, unlucky_run):
    check = {"command": f"echo >> {tmp_path}/runs; [ $(wc -l < {tmp_path}/runs) != {unlucky_run} ]"}
    result = await Project(tmp_path, "touch notes").run(check)
    assert (result.status, result.verified, len(result.attempts)) == ("succeeded", False, 1)


@pytest.mark.parametrize(
    ("script", "check", "verified"),
    [
        (FIX, {"command": "grep -q Done"}, False),
        (FIX, {"matches": "Done"}, False),
        ("true", {"matches": "Done"}, True),
        (FIX, {"files": ["shop.py"]}, False),
        ("mkdir out; touch out/a.md", {"files": ["shop.py", "out"]}, True),
        ("touch b.py", {"files": ["*.py"]}, False),
        ("echo 'exit 0' > gate; chmod +x gate", {"command": "./gate"}, False),
        ("echo 'print(7)' > seven.py", {"command": f"{sys.executable} seven.py | grep 7"}, True),
        (FIX, {"command": f"{MENDED['command']} || exec tail -f /dev/null", "timeout": 1}, True),
    ],
)
async def test_only_a_check_that_needs_the_change_is_evidence(tmp_path, script, check, verified):
    result = await Project(tmp_path, script).run(check)
    assert (result.status, result.verified, bool(result.unverified)) == ("succeeded", verified, not verified)


async def test_a_check_that_needs_an_earlier_one_has_it_on_the_old_code_too(tmp_path):
    result = await Project(tmp_path, "touch notes").run({"command": "touch built"}, {"command": "test -e built"})
    assert (result.status, result.evidence.summary) == ("succeeded", "2 kept")


async def test_checks_that_pass_before_any_work_verify_nothing(tmp_path):
    result = await Project(tmp_path, FIX).run({"command": "true"}, check_first=True)
    assert result.unverified == "its checks passed before any work"


async def test_tasks_with_one_base_share_its_run_and_each_commit_is_on_the_branch(tmp_path):
    meet = "touch $meeting/$ORCHESTRATOR_TASK.here; until [ $(ls $meeting/*.here | wc -l) = 3 ]; do sleep 0.02; done"
    project = Project(tmp_path, f"{meet}; touch $ORCHESTRATOR_TASK.new")
    check = {"command": f"ls | grep -q new || echo >> {tmp_path}/base"}
    tasks = [
        Task(n, prompt="Add", model="s", workspace="worktree", checks=[check, {"files": [f"{n}.new"]}]) for n in "abc"
    ]
    run = await project.orchestrator.run(tasks)
    assert (tmp_path / "base").read_text() == "\n"
    for name, result in run.tasks.items():
        assert (result.verified, git(project.repo, "show", f"{result.commit}:{name}.new")) == (True, "")


async def test_a_turn_alone_waits_for_the_others_and_holds_back_the_next():
    order, release = [], anyio.Event()

    async def check(name, alone):
        async with turn(alone):
            order.append(name)
            await release.wait()
            await anyio.lowlevel.checkpoint()
            order.append(name)

    async with anyio.create_task_group() as group:
        for name in ("a", "b", "alone", "c"):
            group.start_soon(check, name, name == "alone")
            await anyio.wait_all_tasks_blocked()
        release.set()
    assert (order[:2], order[4:]) == (["a", "b"], ["alone", "alone", "c", "c"])


@slow
async def test_work_that_breaks_a_test_merged_meanwhile_is_rejected_on_the_merged_tree(tmp_path):
    script = """case $ORCHESTRATOR_TASK in
    a) until [ -e $meeting/b ]; do sleep 0.02; done
       printf 'from shop import *\\ndef test_sign():\\n    assert total(0, 1) < 0\\n' > test_sign.py;;
    b) touch $meeting/b; until [ -e $meeting/merged ]; do sleep 0.02; done; sed -i 's/a - b/a + b/' shop.py;;
    merged) touch $meeting/merged;;
    esac"""
    keys = {"prompt": "Do", "ladder": ["s"], "workspace": "worktree"}
    tasks = [
        Task("a", checks=[PYTEST], ignore_failures=["test_total"], **keys),
        Task("b", checks=[PYTEST], **keys),
        Task("merged", needs=["a"], **keys),
    ]
    run = await Project(tmp_path, script).orchestrator.run(tasks)
    assert run.tasks["b"].attempts[0].reason == "on the merged tree: broke test_sign.py::test_sign"


async def test_the_whole_log_is_stored_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-shop-0123456789abcdef")
    leak = "import os\ndef test_key():\n    assert os.environ['SHOP_API_KEY'] == ''\n"
    project = Project(tmp_path, "touch notes", {"test_key.py": leak})
    check = {"command": f"seq 30000; {PYTEST['command']}"}
    task = Task("t", prompt="Do", ladder=["s"], workspace="worktree", checks=[check], env=["SHOP_API_KEY"])
    events = [event async for event in project.orchestrator.start([task]).events()]
    checked = next(event for event in events if event.event == "check finished")
    assert ("\n15000\n" in checked.log, "\n15000\n" in checked.findings) == (True, False)
    assert key not in repr(events)
