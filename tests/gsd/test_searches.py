"""Searches whose authors read the output, and say in words that they want none."""

import subprocess

import pytest

from orchestrator.gsd.gates import gate
from orchestrator.gsd.midway import lasting
from orchestrator.gsd.plan_file import parse_plan
from tests.support.repositories import write

# It complains of each line that has the old name, and fails for a file that is not the plan's.
COMPILER = "grep oldName a.ts | sed 's/^/a.ts: error TS1 /'; echo 'b.ts: warning'; exit 2"


def plan_with(command, note="", aims=""):
    return parse_plan(f"<task><verify><automated>{command}</automated>{note}</verify>{aims}</task>")


def passes(tmp_path, plan):
    """Whether the gate passes while the old name is there, and once it has gone."""
    [check] = gate(plan, tmp_path, None, 1)
    results = []
    for text in ("oldName\n", "newName\n"):
        write(tmp_path, {"a.ts": text, "tsc": COMPILER, "src/c.ts": ""})
        results.append(subprocess.run(check.command, cwd=tmp_path, input=b"", capture_output=True).returncode == 0)
    return results


@pytest.mark.parametrize(
    ("command", "note", "aims"),
    [
        ('sh tsc 2>&1 | grep a.ts || echo "no type errors"', "", ""),
        ('sh tsc 2>&1 | grep -c error || echo "0 errors"', "", ""),
        ("sh tsc 2>&1 | grep 'error TS' | grep -v b.ts | wc -l", "", ""),
        ("sh tsc 2>&1 | grep a.ts | head -5", "", ""),
        ("sh tsc 2>&1 | grep -v node_modules | head -20", "", ""),
        ('test -f a.ts && grep -n oldName a.ts || echo "CLEAN"', "", ""),
        ('grep -q oldName a.ts && echo "still there" || echo clean', "", ""),
        ("grep -c oldName a.ts", "<expected>0</expected>", ""),
        ("grep oldName a.ts | wc -l should return 0", "", ""),
        ("grep -rn oldName a.ts src", "\nExpect zero matches.", ""),
        ("grep oldName a.ts | wc -l", "The grep MUST return 0.", ""),
        ('grep -n oldName a.ts; echo "Exit: $?"', "<manual>The grep should return empty.</manual>", ""),
        ('grep -n oldName a.ts; echo "Exit: $? (expect no matches)"', "", ""),
        ("test -f a.ts\ngrep -c oldName a.ts  # should be 0", "", ""),
        ("grep Name a.ts | grep -v new", "", "<done>All are renamed, and grep returns no results.</done>"),
        (
            "grep -n oldName a.ts src/c.ts",
            "",
            "<acceptance_criteria>`grep -c oldName a.ts` = 0</acceptance_criteria>",
        ),
        ("cd src && grep -n oldName ../a.ts", "", "<done>No `oldName` remains; all say `newName`.</done>"),
        (r'grep "gone\|oldName" a.ts || true', "", "<done>The files contain no gone/oldName references</done>"),
        ("grep oldName a.ts", "", "<done>a.ts no longer uses oldName.</done>"),
        ("grep oldName a.ts", "", "<done>oldName() is removed</done>"),
    ],
)
def test_a_search_that_is_meant_to_find_nothing_passes_the_work_and_fails_without_it(tmp_path, command, note, aims):
    assert passes(tmp_path, plan_with(command, note, aims)) == [False, True]


@pytest.mark.parametrize(
    ("command", "note", "aims"),
    [
        ("grep -n newName a.ts", "", "<done>No `oldName` remains; all say `newName`.</done>"),
        ("grep -n newName a.ts", "", "<done>oldName is removed in favour of newName</done>"),
        ("grep -c newName a.ts", "", "<done>There are no duplicate newName entries, and no newName errors</done>"),
        ("cat a.ts tsc | grep newName", "", ""),
        ("grep newName a.ts", "", "<done>The newName is removed on logout</done>"),
        ("grep newName a.ts", "Should return 0.", "<done>`grep newName a.ts` returns 0</done>"),
        ("grep newName a.ts", "", "<done>`grep -c newName b.ts` returns 0</done>"),
        ("grep newName a.ts", "Also `grep oldName a.ts` should return nothing.", ""),
        ("grep -c oldName a.ts | grep -x 0", "<expected>0</expected>", "<done>No oldName remains</done>"),
        ("grep -n oldName a.ts; test $? = 1", "", "<done>No oldName remains</done>"),
        ("! grep -n oldName a.ts", "", "<done>No oldName remains</done>"),
        ("grep -q newName a.ts && echo OK || echo FAIL", "", "<done>grep returns nothing for the old name</done>"),
    ],
)
def test_a_search_that_must_match_or_that_sees_to_its_own_exit_code_is_left_alone(tmp_path, command, note, aims):
    assert passes(tmp_path, plan := plan_with(command, note, aims)) == [False, True]
    assert not plan.meant


def test_a_search_that_may_rightly_find_something_is_left_to_the_verifier(tmp_path):
    plan = plan_with("grep -n oldName a.ts", aims="<done>No oldName remains, except in comments</done>")
    assert passes(tmp_path, plan) == [True, True]


def test_what_comes_before_a_search_must_pass_although_the_script_would_print_good_news(tmp_path):
    assert passes(tmp_path, plan_with("false && grep oldName a.ts || echo clean")) == [False, False]


@pytest.mark.parametrize(
    "denial",
    [
        "test $(grep -c stub a.py) -eq 0 && true",
        '[ "$(grep stub a.py | wc -l)" = "0" ]',
        'test -z "$(grep -n stub a.py)"',
        "grep -c stub a.py | grep -q '^0$'",
        "grep -n stub a.py || echo clean",
    ],
)
def test_what_a_later_plan_wants_gone_in_any_words_is_not_asked_of_the_final_tree(denial):
    kept = lasting({"01": plan_with("grep -q stub a.py"), "02": plan_with(denial)})
    assert [plan.commands for plan in kept.values()] == [[], [denial]]


def test_a_build_that_is_searched_for_complaints_must_have_none():
    assert [*plan_with("npm run build 2>&1 | grep -iE 'error|warning'").meant.values()] == [
        "! npm run build 2>&1 | grep -iE 'error|warning'"
    ]
    assert not plan_with("npm run build 2>&1 | grep /error-page").meant
