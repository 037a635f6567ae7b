"""Telling a test that was renamed, moved or re-parametrised from one that is gone, by its id and its text."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

# Each changed path, with its old and its new bytes. None is no file.
Changes = Mapping[str, tuple[bytes | None, bytes | None]]

_PARAMETERS = re.compile(r"\[.*|(?: #\d+| \(line \d+\))$|(?<=\w)/.*", re.DOTALL)
_DEFINITION = re.compile(r"""\b(?:def|func|fn|void|fun) +(\w+)|\b(?:it|test)(?:\.\w+)*\(\s*(["'`])(.*?)\2""")
_TEST_DEFINITION = re.compile(
    r"""(?:\bdef +(?=test)|\bfunc +(?=Test(?!Main\b))|#\[test\]\s*fn +)(\w+)|\b(?:it|test)\(\s*(["'])(.*?)\2"""
)
_TOKEN = re.compile(r"\w+|[=!<>]=+|[<>]")
_SKIP = re.compile(rb"skip|xfail|\.todo|\bxit\b", re.IGNORECASE)
_WAYS_AROUND = frozenset({"return", "try", "suppress", "if", "or", "lambda", "patch", "monkeypatch"})
_LONGEST_BODY = 200
# The share of a passing test's words that a successor of another name must have. A failing test's needs them all.
_ALIKE = 0.6
# A test whose text changed along with its name is looked for among this many others.
_MOST_COMPARED = 200


class Texts:
    """The text of the tests in the files that the work changed."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._bodies: dict[tuple[str, int], dict[str, frozenset[str]]] = {}

    def old(self, test: str, file: str | None) -> frozenset[str]:
        """The words of a test before the work; none if its file is unchanged or does not spell its name."""
        return self._words(test, file, 0)

    def new(self, test: str, file: str | None) -> frozenset[str]:
        return self._words(test, file, 1)

    def asks_no_less(self, test: str, file: str | None) -> bool:
        """Whether a test has all the words that it had, and no new way around its assertions."""
        old, new = self.old(test, file), self.new(test, file)
        return not old or (old <= new and _WAYS_AROUND.isdisjoint(new - old))

    def dropped_from(self, file: str | None, known: Iterable[str]) -> set[str]:
        """The names of the tests that a file, or any file, defined and no longer does, besides the `known` tests."""
        pairs = [self._changes.get(file, (None, None))] if file else self._changes.values()
        dropped = {name for old, new in pairs for name in _test_names(old) - _test_names(new)}
        return dropped if file or not dropped else dropped - set(map(_leaf_family, known))

    @cached_property
    def adds_skips(self) -> bool:
        return any(
            len(_SKIP.findall(new or b"")) > len(_SKIP.findall(old or b"")) for old, new in self._changes.values()
        )

    def _words(self, test: str, file: str | None, side: int) -> frozenset[str]:
        name = _leaf(test)
        for path in [file] if file else self._changes:
            if (path, side) not in self._bodies:
                text = self._changes.get(path, (None, None))[side] or b""
                self._bodies[path, side] = _bodies(text.decode(errors="replace").splitlines())
            bodies = self._bodies[path, side]
            if words := bodies.get(name) or bodies.get(_family(name)):
                return words
        return frozenset()


def successors(
    gone: Mapping[str, str | None],
    new: Mapping[str, str | None],
    failed: Collection[str],
    fails_on_old_code: Callable[[str], bool],
    texts: Texts,
) -> dict[str, str]:
    """For each test that is `gone`, the `new` one that it became, if any. Both map an id to its file.

    A test that had `failed` lives on only in one that fails on the old code too, so no trivial test can replace it.
    """
    found: dict[str, str] = {}
    free = dict(new)

    def pair(
        old_key: Callable[[str], Hashable], new_key: Callable[[str], Hashable], fits: Callable[[str, str], bool]
    ) -> None:
        waiting = sorted((test for test in gone if test not in found), key=lambda test: test not in failed)
        pools: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        for test in free if waiting else ():
            pools[new_key(test)][test] = None
        for test in waiting if free else ():
            pool = pools[old_key(test)]
            able = (other for other in pool if test not in failed or fails_on_old_code(other))
            if successor := next((other for other in islice(able, _MOST_COMPARED) if fits(test, other)), None):
                found[test] = successor
                del pool[successor], free[successor]

    def keeps_its_words(test: str, other: str) -> bool:
        old = texts.old(test, gone[test]) if test in failed else frozenset()
        return not old or 2 * len(old & texts.new(other, new[other])) >= len(old)

    def is_alike(test: str, other: str) -> bool:
        old, words = texts.old(test, gone[test]), texts.new(other, new[other])
        if not (old and words):
            # A name that the source does not spell is made from data, such as a row of a table of cases.
            return not words and gone[test] == new[other] and (not old or test not in failed)
        return len(old & words) >= len(old) * (1 if test in failed else _ALIKE)

    for key in (_from_file_name, _name, _leaf, _whole_family, _leaf_family):
        pair(key, key, keeps_its_words)
    pair(lambda test: texts.old(test, gone[test]), lambda test: texts.new(test, new[test]), is_alike)
    pair(gone.__getitem__, new.__getitem__, is_alike)
    pair(lambda test: None, lambda test: None, is_alike)
    return found


def _name(test: str) -> str:
    return test.partition("::")[2] or test.rpartition("/")[2]


def _from_file_name(test: str) -> str:
    return f"{test.partition('::')[0].rpartition('/')[2]}::{_name(test)}"


def _leaf(test: str) -> str:
    """The name without its class, module or `describe` block."""
    name, bracket, parameters = _name(test).partition("[")
    return name.rpartition("::")[2].rpartition(" > ")[2] + bracket + parameters


def _family(name: str) -> str:
    return _PARAMETERS.sub("", name)


def _whole_family(test: str) -> str:
    return f"{test.partition('::')[0]}::{_family(_name(test))}"


def _leaf_family(test: str) -> str:
    return _family(_leaf(test))


def _test_names(text: bytes | None) -> set[str]:
    return {found[1] or found[3] for found in _TEST_DEFINITION.finditer((text or b"").decode(errors="replace"))}


def _bodies(lines: Sequence[str]) -> dict[str, frozenset[str]]:
    """The words of each function or titled test in a file, with those of its decorators, and without its signature."""
    bodies: dict[str, frozenset[str]] = {}
    for number, line in enumerate(lines):
        if found := _DEFINITION.search(line):
            name = found[1] or found[3]
            rest = line[found.end() :].partition(")")[2]
            text = "\n".join((*_decorators(lines, number), rest, *_block(lines, number)))
            bodies[name] = bodies.get(name, frozenset()).union(_TOKEN.findall(text))
    return bodies


def _block(lines: Sequence[str], start: int) -> Iterable[str]:
    depth = _indent(lines[start])
    for line in lines[start + 1 : start + _LONGEST_BODY]:
        if line.strip() and _indent(line) <= depth and not line.lstrip().startswith(")"):
            return
        yield line


def _decorators(lines: Sequence[str], end: int) -> Sequence[str]:
    depth, first = _indent(lines[end]), end
    for number in range(end - 1, max(end - _LONGEST_BODY, -1), -1):
        text = lines[number].strip()
        if text and _indent(lines[number]) <= depth and text[0] not in ")]":
            if text[0] != "@":
                break
            first = number
    return lines[first:end]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
