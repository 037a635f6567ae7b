"""Failing tests that the work changed until they passed. They outweigh any other evidence."""

import re
from collections.abc import Iterable

from orchestrator.core.comparison import Question, Results, matcher
from orchestrator.core.evidence import group_of
from orchestrator.core.renames import Changes


def stopped_failing(question: Question) -> set[str]:
    """The tests, files that did not load and commands that failed before the work and no longer do."""
    return _failing(question.name, question.before) - _failing(question.name, question.after)


def rewritten(question: Question, originals: Results, code: Changes) -> list[str]:
    """The tests that stopped failing only as their text or settings changed.

    `originals` is a run of the earlier tests on the new code, and `code` is what the work changed besides tests.
    """
    before, after, tests = question.before.tests or {}, question.after.tests or {}, originals.tests or {}
    stopped = stopped_failing(question)
    # A test that has no earlier result was in a file that did not load.
    suspects = stopped | {test for test in tests if test not in before and "::" in test}
    renamed = _names_in(old for old, _ in code.values()) - _names_in(new for _, new in code.values())

    def follows_a_rename(test: str) -> bool:
        file = tests[test].file if test in tests else None
        dropped = question.texts.old(test, file) - question.texts.new(test, file)
        return not dropped.isdisjoint(renamed) and (dropped <= renamed or test not in after)

    excused = matcher((*question.removable, *question.ignored))
    return [
        test
        for test in (suspects & _failing(question.name, originals)) - _failing(question.name, question.after)
        if not (follows_a_rename(test) or excused(test, tests[test].file if test in tests else None))
    ]


def doubt_about(question: Question, weakened: Iterable[str], changed: list[str]) -> str:
    """Why the work is not verified, given the `weakened` tests and those that are `rewritten`."""
    excused, after = matcher((*question.removable, *question.ignored)), question.after.tests or {}
    if names := [test for test in weakened if not excused(test, after[test].file if test in after else None)]:
        return f"the work weakened {group_of(names)}, which would now pass without it"
    if changed:
        return f"the work changed {group_of(changed)}, or how it is run, and in its earlier form it still fails"
    return ""


def _failing(name: str, results: Results) -> set[str]:
    tests = {test for test, result in (results.tests or {}).items() if result.outcome == "failed"}
    return tests | {name} if results.own_outcome == "failed" else tests


def _names_in(texts: Iterable[bytes | None]) -> set[str]:
    return {name.decode() for text in texts for name in re.findall(rb"[A-Za-z_]\w*", text or b"")}
