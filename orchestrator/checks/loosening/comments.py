"""The work's files without the comments by which it turned a tool off.

A comment for a file or a block always counts. One for a line counts where it stands in for a fix, and not on new code.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from orchestrator.checks.loosening.tools import Language, known
from orchestrator.core.renames import Changes

_REST = re.compile(r"[^#\r\n]{0,300}?(?=\s*(?:#|\*/|-->|$))|")
_TRAILING = re.compile(r"\s(?:#|//|/\*).*")
_STRING = re.compile(r"""(["'`])(?:\\.|(?!\1)[^\\]){0,1000}\1""")
_MOST_ON_A_LINE = 20


class _Comment(Struct, frozen=True):
    kind: str
    # The words that the tool looks for, and those with what follows them, such as the names of rules.
    opening: str
    text: str
    # The line that it is for, without white space. Empty unless its kind is "line".
    code: str
    line: int
    column: int


def without_suppressions(changes: Changes, failed_before: bool) -> dict[str, bytes]:
    """What to lay over the work. If the tool `failed_before`, a new comment on any line of an old file counts."""
    languages = {path: language for path in changes if (language := known().language_of(path))}
    earlier = {path: list(_comments(language, _lines(changes[path][0]))) for path, language in languages.items()}
    # Code takes its comments along when it is moved.
    moved = {(each.text, each.code) for comments in earlier.values() for each in comments if each.code}
    of_deleted = Counter(each.text for path in earlier if changes[path][1] is None for each in earlier[path])
    found = {}
    for path, language in languages.items():
        old, new = changes[path]
        if new is None:
            continue
        lines = _lines(new)
        comments = list(_comments(language, lines))
        gone = _unmatched(earlier[path], comments, Counter(each.text for each in comments))
        spare = of_deleted if old is None else Counter(each.text for each in earlier[path])
        added = [each for each in _unmatched(comments, earlier[path], spare) if (each.text, each.code) not in moved]
        old_code = set(map(_code_of, _lines(old))) if added and old else set()
        # A comment that was reworded may have become narrower, so it gets its earlier words back.
        reworded = defaultdict(list)
        for each in gone:
            reworded[each.kind, each.code].append(each.text)
        for each in reversed(added):
            if each.kind == "blanket" or (each.kind == "line" and old and (failed_before or each.code in old_code)):
                harmless = re.sub(*language.harmless, each.opening) + each.text[len(each.opening) :]
                text = was.pop() if (was := reworded[each.kind, each.code]) else harmless
                line = lines[each.line]
                lines[each.line] = line[: each.column] + text + line[each.column + len(each.text) :]
        after_shebang = int(new.startswith(b"#!/"))
        lines[after_shebang:after_shebang] = (each.text for each in gone if each.kind == "strict")
        if (content := "\n".join(lines).encode(errors="surrogateescape")) != new:
            found[path] = content
    return found


def _unmatched(comments: list[_Comment], others: list[_Comment], spare: Counter[str]) -> list[_Comment]:
    """The comments that the other side lacks. `spare` counts its texts, which may since have had their line edited."""
    same = Counter((each.text, each.code) for each in others)
    rest, unmatched = [], []
    for each in comments:
        if same[each.text, each.code] > 0:
            same[each.text, each.code] -= 1
            spare[each.text] -= 1
        else:
            rest.append(each)
    for each in rest:
        spare[each.text] -= 1
        if spare[each.text] < 0:
            unmatched.append(each)
    return unmatched


def _comments(language: Language, lines: list[str]) -> Iterator[_Comment]:
    for number, line in enumerate(lines):
        for found in islice(language.comments.finditer(line), _MOST_ON_A_LINE):
            start, kind = found.end() - len(found[0].lstrip(" \t\ufeff")), found.lastgroup or ""
            if any(string.start() < start < string.end() for string in _STRING.finditer(line[: start + 1000])):
                continue
            code = ""
            if kind == "line":
                # Alone on its line, or in the braces that JSX needs, it is for the next.
                nearest = (line[:start], *lines[number + 1 : number + 4])
                code = next((each for each in map(_code_of, nearest) if each not in ("", "{")), "")
            rest = _REST.match(line, found.end())
            assert rest is not None
            yield _Comment(kind, line[start : found.end()], line[start : rest.end()], code, number, start)


def _code_of(line: str) -> str:
    return "".join(_TRAILING.sub("", f" {line}").split())


def _lines(content: bytes | None) -> list[str]:
    return (content or b"").decode(errors="surrogateescape").split("\n")
