"""What the command line says of a task's branch, commit, files and tests."""

import shlex

import pytest

from orchestrator.core.evidence import Evidence, group_of
from orchestrator.results.evidence import delivery_lines, evidence_lines
from orchestrator.results.values import TaskResult
from tests.support.evidence_project import DO, FIX, OLD_FAILURE, project
from tests.support.programs import orchestrate
from tests.support.repositories import git, run_branches
from tests.support.scripted_agent import report
from tests.support.sizes import slow

pytestmark = slow


def test_the_summary_and_json_give_the_branch_commit_files_and_tests(tmp_path):
    added = "printf 'import shop\\ndef test_new(): assert shop.total() > 2\\n' > test_new.py; rm test_gone.py"
    repo, _ = project(tmp_path, FIX + added, OLD_FAILURE | {"test_gone.py": "def test_gone(): pass\n"})

    done = orchestrate(*DO, "--ignore-failure", "*a_server", "--removable-test", "test_gone.py", cwd=repo)

    [branch] = run_branches(repo)
    tip = git(repo, "rev-parse", branch).strip()
    for line in (
        "tests: fixed 1, added 1, 1 kept, 1 removed, 1 ignored",
        "failing, but ignored: test_old.py::test_needs_a_server",
        "removed or skipped, as allowed: test_gone.py::test_gone",
        "files: shop.py, test_gone.py (deleted), test_new.py (added)",
        f"commit: {tip[:12]} on {branch}",
    ):
        assert line in done.stdout
    task = report("show", cwd=repo)["tasks"]["task"]
    assert (task["verified"], task["branch"], task["commit"], "unverified" in task) == (True, branch, tip, False)
    assert task["files"] == {"shop.py": "changed", "test_gone.py": "deleted", "test_new.py": "added"}
    assert task["evidence"]["fixed"] == {"count": 1, "names": ["test_total.py::test_total"]}


def test_an_unverified_result_says_why_and_is_not_called_accepted(tmp_path):
    repo, _ = project(tmp_path, "echo 'def test_total(): pass' > test_total.py")

    done = orchestrate(*DO, cwd=repo)

    why = report("show", cwd=repo)["tasks"]["task"]["unverified"]
    assert f"unverified: {why}" in done.stdout
    assert "passes without the work): test_total.py::test_total" in done.stdout
    assert "accepted" not in done.stdout + done.stderr


def test_show_prints_all_that_a_check_printed(tmp_path):
    repo, _ = project(tmp_path, "touch made")
    orchestrate(*DO[:-1], "seq -f 'line %g' 20000; test -e made", cwd=repo)

    shown = orchestrate("show", "--full", cwd=repo).stdout
    assert all(f"│ line {number}\n" in shown for number in (1, 10_000, 20_000))
    [check, _] = report("show", cwd=repo)["tasks"]["task"]["attempts"][0]["checks"]
    assert "\nline 10000\n" in check["log"]
    assert "line 10000" not in orchestrate("show", cwd=repo).stdout


def test_show_opens_with_the_outcome_the_changes_and_the_evidence(tmp_path):
    repo, _ = project(tmp_path, FIX)
    run = report(*DO, cwd=repo)["run"]

    shown = orchestrate("show", cwd=repo).stdout
    assert shown.startswith(f"Run {run} succeeded.\n")
    assert shown.index("tests: fixed 1") < shown.index("files: shop.py") < shown.index("attempt 0: ")
    assert ("│ Mend the total" in shown, shown.splitlines()[-1].endswith(f"show {run} --full")) == (False, True)
    summary = orchestrate("show", "--markdown", cwd=repo).stdout
    for text in ("**Succeeded, and verified.**", "- `shop.py`", "`test_total.py::test_total`", "- `haiku`, "):
        assert text in summary


@pytest.mark.parametrize(("choice", "calls"), [("Accept the work as it is: ", 2), ("Have those tests mended too: ", 3)])
def test_each_command_that_a_pause_over_old_failures_prints_does_what_it_says(tmp_path, choice, calls):
    mend = """grep -q 'pass too' "$call" && echo 'def test_needs_a_server(): pass' > test_old.py; echo VERDICT: PASS"""
    repo, agent = project(tmp_path, FIX + mend, OLD_FAILURE)
    lines = orchestrate(*DO, cwd=repo).stdout.splitlines()

    for start in (choice, "Go on with: "):
        [command] = [line.removeprefix(start) for line in lines if line.startswith(start)]
        done = orchestrate(*shlex.split(command)[1:], cwd=repo)
        assert done.returncode == 0, done.stderr

    assert (len(agent.calls()), len(run_branches(repo))) == (calls, 1)


def test_a_dry_run_says_that_checks_also_run_on_the_old_code(tmp_path):
    repo, _ = project(tmp_path, "")
    assert "also run on the code as it was before the work" in orchestrate(*DO, "--dry-run", cwd=repo).stdout


def test_each_check_gets_its_own_junit_file(tmp_path):
    repo, agent = project(tmp_path, "touch made")
    write = (
        """test -e made || f='<failure/>'; echo "<testsuite><testcase name='made'>$f</testcase></testsuite>" > r.xml"""
    )
    checks = (*DO[:-1], "true", "--check", f"{write}; test -e made")

    refused = orchestrate(*checks, "--junit", "r.xml", cwd=repo)
    assert ("1 --junit for 2 --check" in refused.stderr, agent.calls()) == (True, [])
    task = report(*checks, "--junit", "", "--junit", "r.xml", cwd=repo)["tasks"]["task"]
    assert task["evidence"]["fixed"]["names"] == ["made"]


def test_a_name_can_neither_start_a_line_nor_steer_the_terminal():
    name = "a\n✓ task succeeded\x1b[2J\u202e"
    lines = [
        *evidence_lines(Evidence(flaky=group_of([name, "b", "c"]), note=name), 2),
        *delivery_lines(TaskResult("t", files={name: "added"}), 2),
    ]
    assert all(line.isprintable() for line in lines)
    assert lines[1].endswith(r"a\n✓ task succeeded\x1b[2J\u202e, b and 1 more")
