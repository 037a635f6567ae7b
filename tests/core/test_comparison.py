"""The table of tests before and after the work, and what counts as a rename."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.checks.runners import TestResult
from orchestrator.core.comparison import Question, Results, compare, evidence_of, matcher
from orchestrator.core.evidence import MAX_NAMES
from orchestrator.core.renames import Texts
from tests.support.sizes import scaled

P, F, S = "passed", "failed", "skipped"
TOTAL = b"def test_total():\n    assert total(2, 3) == 5\n"


def results(tests):
    if isinstance(tests, bool):
        return Results(tests)
    return Results(F not in tests.values(), {t: TestResult(o, t.partition("::")[0]) for t, o in tests.items() if o})


def rows(before, after, old, changes=None, **keys):
    question = Question("cmd", results(before), results(after), Texts(changes or {}), True, **keys)
    return {row: sorted(tests) for row, tests in compare(question, results(old)).items() if tests}


@pytest.mark.parametrize(
    ("before", "after", "old", "row"),
    [
        (F, P, F, "fixed"),
        (None, P, F, "added"),
        (S, P, F, "added"),
        (None, P, P, "kept"),
        (None, P, S, "kept"),
        (P, P, F, "kept"),
        (F, P, P, "weakened"),
        (P, F, P, "broken"),
        (None, F, F, "broken"),
        (P, None, P, "lost"),
        (F, S, S, "lost"),
        (F, F, F, "still_failing"),
        (S, None, None, None),
    ],
)
def test_each_row(before, after, old, row):
    assert rows({"a::t": before}, {"a::t": after}, {"a::t": old}) == ({row: ["a::t"]} if row else {})


@pytest.mark.parametrize(
    ("before", "after", "old", "row"),
    [(False, True, False, "fixed"), (True, True, True, "kept"), (True, False, True, "broken")],
)
def test_a_command_with_no_results_per_test_is_one_test(before, after, old, row):
    assert rows(before, after, old) == {row: ["cmd"]}


def test_results_that_are_gone_after_the_work_are_lost():
    assert rows({"a::t": F, "a::u": P}, True, True) == {"lost": ["a::t", "a::u"]}


def test_a_suite_that_did_not_build_before_is_one_fixed_test():
    assert rows(False, {"a::t": P}, False) == {"fixed": ["cmd"], "kept": ["a::t"]}


@pytest.mark.parametrize(
    ("new_id", "text", "old", "row"),
    [
        ("b.py::test_total", TOTAL, F, "fixed"),
        ("b.py::TestSum::test_sum", TOTAL.replace(b"test_total", b"test_sum"), F, "fixed"),
        (
            "b.py::test_total[2-3]",
            b"@cases(2, 3, 5)\ndef test_total(a, b, c):\n    assert total(a, b) == c\n",
            F,
            "fixed",
        ),
        ("b.py::test_total", b"def test_total():\n    assert True\n", P, "lost"),
        ("b.py::test_other", b"def test_other():\n    assert True\n", P, "lost"),
        ("b.py::test_other", b"def test_other():\n    assert other(2, 3) == 5\n", F, "lost"),
    ],
)
def test_a_failing_test_lives_on_only_in_one_that_asks_the_same(new_id, text, old, row):
    found = rows({"a.py::test_total": F}, {new_id: P}, {new_id: old}, {"a.py": (TOTAL, None), "b.py": (None, text)})
    assert (row in found, "lost" in found) == (True, row == "lost")


@pytest.mark.parametrize(("body", "row"), [(b"expect(sum(2, 3)).toBe(5)", "kept"), (b"ok(true)", "lost")])
def test_a_passing_test_may_change_its_title_and_some_of_its_text(body, row):
    old, new = b"it('adds', () => {\n  expect(total(2, 3)).toBe(5)\n})", b"it('sums', () => {\n  %s\n})" % body
    found = rows({"a.js::x > adds": P}, {"a.js::x > sums": P}, {"a.js::x > sums": P}, {"a.js": (old, new)})
    assert ("lost" in found) == (row == "lost")


def test_dropping_one_case_of_a_test_loses_it():
    assert rows({"a::t[1]": P, "a::t[2]": F}, {"a::t[1]": P}, {"a::t[1]": P})["lost"] == ["a::t[2]"]


def test_a_file_that_did_not_load_gives_way_to_its_tests_and_may_not_drop_one():
    both = TOTAL + b"def test_hard():\n    assert hard()\n"
    runs = ({"a.py": F}, {"a.py::test_total": P}, {"a.py": F})
    assert rows(*runs) == {"added": ["a.py::test_total"]}
    assert rows(*runs, {"a.py": (both, TOTAL)})["lost"] == ["a.py::test_hard"]


@pytest.mark.parametrize(
    "text", [b"def test_total():\n    assert True\n", TOTAL.replace(b"():\n", b"():\n    return\n")]
)
def test_a_weakened_test_does_not_hide_behind_an_import_that_fails_on_the_old_code(text):
    changes = {"a.py": (TOTAL, b"from shop import new\n" + text)}
    assert list(rows({"a.py::test_total": F}, {"a.py::test_total": P}, {"a.py": F}, changes)) == ["weakened"]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [("tests", True), ("./tests/a.py", True), ("test_b", True), ("*b[1]", True), ("test", False), ("test_b[2]", False)],
)
def test_a_pattern_names_a_test_its_file_or_its_folder(pattern, matches):
    assert matcher([pattern])("tests/a.py::test_b[1]", "tests/a.py") == matches


SUITES = st.dictionaries(st.sampled_from([f"{f}::t{n}" for f in "ab" for n in range(4)]), st.sampled_from([P, F, S]))


@settings(derandomize=True, max_examples=scaled(200))
@given(SUITES, SUITES, SUITES)
def test_no_test_is_in_two_rows_and_evidence_passes_now_and_fails_on_the_old_code(before, after, old):
    found = rows(before, after, old)
    assert set(Counter(test for tests in found.values() for test in tests).values()) <= {1}
    assert all((after[test], old[test]) == (P, F) for test in found.get("fixed", []) + found.get("added", []))
    ran = [sum(outcome != S for outcome in suite.values()) for suite in (before, after)]
    assert len(found.get("lost", [])) >= ran[0] - ran[1]


def test_evidence_counts_every_test_and_names_a_few():
    failing = results({f"a::t{n}": F for n in range(100)})
    evidence = evidence_of(compare(Question("cmd", failing, failing, Texts({})), None))
    assert (evidence.summary, len(evidence.still_failing.names)) == ("100 still failing", MAX_NAMES)
