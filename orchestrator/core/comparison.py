"""The table that compares a check's tests before and after the work.

    before    after      on the old code   the test is
    fails     passes     fails             fixed
    absent    passes     fails             added
    fails     passes     passes            weakened
    any       passes     passes            kept
    fails     fails                        still failing
    other     fails                        broken
    runs      not run                      lost

"On the old code" is a run of the tests' final text. A renamed test takes the place of the one that it was.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import blake2b
from typing import Protocol

from msgspec import Struct

from orchestrator.core.evidence import Evidence, Group, group_of
from orchestrator.core.renames import Texts, successors


class Result(Protocol):
    @property
    def outcome(self) -> str: ...

    @property
    def file(self) -> str | None: ...


class Results(Struct, frozen=True):
    """One run of a command. `tests` is None without results per test. An id with no `::` is a whole file's."""

    passed: bool
    tests: Mapping[str, Result] | None = None

    @property
    def own_outcome(self) -> str | None:
        """The command as a test, unless a failing test speaks for it."""
        if any(result.outcome == "failed" for result in (self.tests or {}).values()):
            return None
        return "passed" if self.passed else "failed"


class Question(Struct, frozen=True):
    """What is compared. `name` is the command's, where it counts as a test."""

    name: str
    before: Results
    after: Results
    texts: Texts
    # Whether the work changed tests, or what supports them.
    changes_tests: bool = False
    # Those that had the other outcome in another run of the same code.
    flaky: Collection[str] = ()
    removable: Sequence[str] = ()
    ignored: Sequence[str] = ()


# The ids in each row, by the name of its field in `Evidence`.
Rows = defaultdict[str, list[str]]


def compare(question: Question, on_old_code: Results | None) -> Rows:
    """With no run `on_old_code`, each test that could be evidence is taken to be. That shows if a run can matter."""
    before, after = _tests_before(question), question.after.tests or {}
    fails_on_old_code = _old_failures(question, on_old_code)
    gone = {test: file for test, (outcome, file) in before.items() if outcome != "skipped" and test not in after}
    new = {test: result.file for test, result in after.items() if test not in before and result.outcome != "skipped"}
    failed = {test for test in gone if before[test][0] == "failed"}
    became = successors(
        gone, new, failed, lambda t: after[t].outcome == "failed" or fails_on_old_code(t), question.texts
    )
    before |= {successor: before[test] for test, successor in became.items()}

    rows: Rows = defaultdict(list)
    removable, ignored = matcher(question.removable), matcher(question.ignored)

    def place(test: str, file: str | None, was: str | None, now: str | None) -> None:
        if now in (None, "skipped"):
            row = None if was in (None, "skipped") else "removed" if removable(test, file) else "lost"
        elif test in question.flaky:
            row = "flaky"
        elif now == "failed":
            row = "ignored" if ignored(test, file) else "still_failing" if was == "failed" else "broken"
        elif was == "passed":
            row = "kept"
        elif fails_on_old_code(test):
            row = "fixed" if was == "failed" else "added"
        else:
            row = "weakened" if was == "failed" and question.changes_tests else "kept"
        if row:
            rows[row].append(test)

    for test, result in after.items():
        place(test, result.file, before[test][0] if test in before else None, result.outcome)
    for test in gone.keys() - became.keys():
        place(test, gone[test], before[test][0], None)
    was, now = question.before.own_outcome, question.after.own_outcome
    if now == "failed" or (now and (question.before.tests is None or (was == "failed" and not rows["added"]))):
        place(question.name, None, was, now)
    return rows


def evidence_of(rows: Rows, note: str = "", doubt: str = "") -> Evidence:
    groups = {row: Group(len(tests)) if row == "kept" else group_of(tests) for row, tests in rows.items()}
    failing = "\0".join(sorted(rows["still_failing"])).encode(errors="replace")
    digest = blake2b(failing, digest_size=8).hexdigest() if failing else ""
    return Evidence(**groups, failures_digest=digest, note=note, doubt=doubt)


def differing(name: str, one: Results, other: Results) -> set[str]:
    """The tests that passed in one run and failed in the other."""
    both = {"passed", "failed"}
    others = other.tests or {}
    found = {
        t for t, result in (one.tests or {}).items() if t in others and {result.outcome, others[t].outcome} == both
    }
    return found | {name} if {one.own_outcome, other.own_outcome} == both else found


def matcher(patterns: Sequence[str]) -> Callable[[str, str | None], bool]:
    """A pattern names a test, with or without its file, or else what holds tests. Only `*` is special."""
    if not patterns:
        return lambda test, file: False
    choices = (".*".join(map(re.escape, each.removeprefix("./").rstrip("/").split("*"))) for each in patterns)
    match = re.compile(rf"(?:.*(?:::| > ))?(?:{'|'.join(choices)})(?:(?:::|/|\[| > ).*)?", re.DOTALL).fullmatch
    return lambda test, file: bool(match(test) or (file and match(file)))


def _tests_before(question: Question) -> dict[str, tuple[str, str | None]]:
    """Each test's outcome and file. A file that failed to load, and now loads, gives way to the tests that it held."""
    tests = {test: (result.outcome, result.file) for test, result in (question.before.tests or {}).items()}
    after = question.after.tests or {}
    unloaded = {test for test, (outcome, _) in tests.items() if outcome == "failed" and "::" not in test} - after.keys()
    if not unloaded:
        return tests
    holders = {part for test in after for part in _holders(test)}
    names = {holder.rpartition("/")[2] for holder in holders}
    for test in unloaded:
        file = tests[test][1]
        # An entry with no file may be a runner that crashed, and then no test is known to be behind it.
        if test in holders or test.rpartition("/")[2] in names or (after and file is None and "/" not in test):
            del tests[test]
            dropped = question.texts.dropped_from(file, tests)
            tests |= {f"{test}::{name}": ("failed", file) for name in dropped}
    for test, result in after.items():
        if result.outcome == "skipped" and not unloaded.isdisjoint(_holders(test)) and question.texts.adds_skips:
            tests[test] = ("failed", result.file)
    return tests


def _old_failures(question: Question, run: Results | None) -> Callable[[str], bool]:
    """Whether a test fails on the old code, in itself or since what holds it does not load or build there."""
    if run is None:
        return lambda test: True
    tests, after = run.tests or {}, question.after.tests or {}
    unloaded = {test for test, result in tests.items() if result.outcome == "failed" and "::" not in test}
    holders = {part for test in after for part in _holders(test)} if unloaded else set()
    nothing_ran = bool(unloaded - holders) or (run.tests is None and not run.passed and bool(question.before.tests))

    def fails(test: str) -> bool:
        if test not in after:
            return run.own_outcome == "failed"
        if test in tests:
            return tests[test].outcome == "failed"
        # Failing to load does not show that a test still asks what it did, so its text must.
        is_unloaded = nothing_ran or not unloaded.isdisjoint(_holders(test))
        return is_unloaded and question.texts.asks_no_less(test, after[test].file)

    return fails


def _holders(test: str) -> list[str]:
    """The file or package of a test, and the folders above it."""
    parts = test.partition("::")[0].split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
