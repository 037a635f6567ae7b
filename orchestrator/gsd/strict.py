"""Rewriting a plan's script so that its exit code says what its author would have read from its output.

`set -e` will not do: it passes over `! grep` and `a && b`, and in bash 3.2 over `[[ ]]` and subshells too. So each
statement that counts is followed by a test of its own.
"""

import re
import shlex

from orchestrator.checks.shell import takes_pipefail
from orchestrator.gsd.script import Command, Pipeline, Statement, parse_script

_HELD = '_held() { [ "$1" = 0 ] || { printf "This failed: %s\\n" "$2" >&2; exit "$1"; }; }; '
_PIPEFAIL = '_pipefail() { set -o pipefail; return "$1"; }; '

_ASSIGNMENT = re.compile(r"\w+\+?=")
_READS_STATUS = re.compile(r"[^;\n]{0,200}(?:\$\{?\?|PIPESTATUS)")
# These fail when there is nothing for them to do.
_TIDYING = re.compile(
    r"(?:kill|pkill|killall|fuser|wait|rm|rmdir|unset|deactivate|docker (?:rm|stop|kill))\b"
    r"|.*\| *xargs (?:-\w+ )*kill|\(\(\w+(?:\+\+|--)\)\)"
)
# After `&&`, these make what comes before a condition and not a claim.
_ONLY_IF = frozenset(("source", ".", "export", "rm", "kill", "unset"))
_CLAIMS = frozenset(("test", "[", "grep", "rg", "cd", "ls", "diff", "cmp"))
_RUNNER = re.compile(r"\b(?:pytest|vitest|jest|tsc|mypy|eslint|(?<=\w )(?:test|build|lint|check|typecheck))\b")
_SAYS = re.compile(r"""(?:echo|printf) (?:-e )?["']?\W{0,4}(\w+)""")
_FAILURE = re.compile(r"(?i:fail(?:ed|ure)?)|BAD|BROKEN")
_ABSENCE = re.compile(r"(?i:missing|miss|error|not)")
_NO_REPORT = re.compile(r"(?i)\(expected\)|as expected|(?<![2>-])>(?!&2)")
_SUCCESS = re.compile(r"""echo ["']?\W{0,4}(?i:ok|pass(?:ed)?|success)\b""")
# A count of 0 may be the right one.
_COUNTS_MATCHES = re.compile(r"(?:grep|rg) .*\| *wc -l", re.DOTALL)
# One that also looks for good news only shortens a log.
_EXPECTS_AN_ERROR = re.compile(
    r"2>&1 *\| *grep (?!-\w*[vc]|.*(?i:\bpass(?:ed|ing)?\b|succe|\bcompiled\b))"
    r"[^|]*(?i:error|usage|invalid|unknown|required|not found)"
)


def strict_script(text: str) -> str:
    """Raises `NotAScriptError` for a text whose statements cannot be found."""
    rewriter = _Rewriter(text)
    rewriter.block(parse_script(text), counts=True, outermost=True)
    pieces, done = list[str](), 0
    for at, added in sorted(rewriter.insertions, key=lambda insertion: insertion[0]):
        pieces += (text[done:at], added)
        done = at
    script = "".join((*pieces, text[done:]))
    return _HELD * ("_held " in script) + _PIPEFAIL * ("_pipefail " in script) + "set -o pipefail; " + script


class _Rewriter:
    """`insertions` are in the order in which those at one place must stand."""

    def __init__(self, text: str) -> None:
        self.insertions: list[tuple[int, str]] = []
        self._text = text
        self._unchecked = False

    def block(self, statements: list[Statement], counts: bool, outermost: bool = False, asks: bool = False) -> None:
        """A block that `asks` is the condition of an `if` or a loop."""
        for statement, following in zip(statements, [*statements[1:], None], strict=False):
            words = statement.pipelines[0].words
            if words[:1] == ["set"] and (switch := re.search(r" ([-+])[a-z]*e", " ".join(words))):
                self._unchecked = switch[1] == "+"
            guards = statement.pipelines[-1].after == "&&" and self._gives_up(statement.pipelines[-1], statement)
            held = counts and statement.ending != "&" and not self._may_fail(statement, following)
            for place in range(len(statement.pipelines)):
                self._pipeline(statement, place, held, asks, says_last=not outermost and following is None)
            if guards and held and following is None:
                self.insertions.append((statement.end, "; :"))
            elif held and not guards and (following or not outermost):
                shown = " ".join(self._of(statement).split())[:200]
                self.insertions.append((statement.end, f"; _held $? {shlex.quote(shown)}"))

    def _pipeline(self, statement: Statement, place: int, held: bool, asks: bool, says_last: bool) -> None:
        pipeline, later = statement.pipelines[place], statement.pipelines[place + 1 :]
        start, end = pipeline.commands[0].start, pipeline.commands[-1].end
        text = self._text[start:end]
        # Where a match is the bad news, `pipefail` would turn the failure of what is searched into a pass.
        inverted = pipeline.negated or asks or any(p.after == "&&" and self._gives_up(p, statement) for p in later)
        simple = not any(command.opener for command in pipeline.commands)
        shown = all(command.words[:1] in (["tail"], ["head"], ["tee"]) for command in pipeline.commands[1:])
        counts = not takes_pipefail(text) or _COUNTS_MATCHES.fullmatch(text)
        lenient = (inverted and not (shown and len(pipeline.commands) > 1)) or (
            simple and (counts or _EXPECTS_AN_ERROR.search(text))
        )
        if lenient and "|" in text and (simple or len(pipeline.commands) > 1) and "PIPESTATUS" not in self._text:
            opening, closing = "{ set +o pipefail; ", "; _pipefail $?; }"
        elif held and (place or says_last) and self._reports_failure(pipeline, statement):
            opening, closing = "{ ", "; exit 1; }"
        else:
            opening = closing = ""
        self.insertions.append((start, opening))
        forgiven = any(p.after == "||" and not self._gives_up(p, statement) for p in later)
        for command in pipeline.commands:
            # A loop that sleeps is waiting for something to stop failing.
            apart = command.opener == "function" or (command.opener in ("for", "while", "until") and "sleep " in text)
            for condition in command.conditions:
                self.block(condition, counts=False, asks=True)
            for body in command.bodies:
                self.block(body, counts=held and shown and not (inverted or forgiven or apart))
        self.insertions.append((end, closing))

    def _may_fail(self, statement: Statement, following: Statement | None) -> bool:
        """Whether its author expects that a statement may fail, or looks at its result in another way."""
        if following is None:
            return bool(_TIDYING.match(self._of(statement)))
        text, then = self._of(statement), self._of(following)
        last, final = statement.pipelines[-1], statement.pipelines[-1].commands[-1]
        program = final.words[0] if final.words else ""
        if _READS_STATUS.match(then):
            return not (following.pipelines[-1].words[:1] == ["echo"] == then.split()[:1] and _RUNNER.search(text))
        if self._unchecked or (statement.ending == ";" and then in ("true", ":")) or _TIDYING.match(text):
            return True
        if _is_assignment(final) or (last.after == "&&" and program in _ONLY_IF):
            return True
        if program in _CLAIMS or last.negated:
            counted = any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word) for word in final.words)
            listed = then.startswith("echo") and not any(re.fullmatch(r"-\w*q\w*", word) for word in final.words)
            return program in ("grep", "rg") and statement.ending == ";" and (counted or listed) and not last.negated
        saved = re.search(r"2> ?(?!&|/dev/)([^\s;&|]+)|> ?([^\s;&|]+) 2>&1", text)
        is_searched = saved and then.startswith("grep") and (saved[1] or saved[2]) in then
        return bool((is_searched or text.endswith("2>/dev/null")) and not _RUNNER.search(text))

    def _gives_up(self, pipeline: Pipeline, statement: Statement) -> bool:
        """Whether a pipeline reports a failure, notes one for later, or leaves a loop."""
        command = pipeline.commands[0]
        if command.opener in ("{", "("):
            return any(self._gives_up(each.pipelines[0], statement) for each in command.bodies[0][-1:])
        words = pipeline.words
        if words[:1] in (["exit"], ["return"]):
            return words[1:] not in ([], ["0"])
        notes = _is_assignment(command) and not any("$(" in word.replace("$((", "") for word in words)
        return words[:1] in (["continue"], ["break"]) or notes or self._reports_failure(pipeline, statement)

    def _reports_failure(self, pipeline: Pipeline, statement: Statement) -> bool:
        """Whether it is the `echo FAIL` that a script has in place of an exit code."""
        line = " ".join(pipeline.words)
        if not (said := _SAYS.match(line)) or _NO_REPORT.search(line):
            return False
        # "Missing" may be the good news, unless the statement has no other news or calls the other good.
        is_only_news = said[1] == "MISSING" and self._of(statement).count("echo ") == 1
        is_bad_news = _ABSENCE.fullmatch(said[1]) and (is_only_news or _SUCCESS.search(self._of(statement)))
        return bool(_FAILURE.fullmatch(said[1]) or is_bad_news)

    def _of(self, statement: Statement) -> str:
        return self._text[statement.start : statement.end]


def _is_assignment(command: Command) -> bool:
    words = command.words[1:] if command.words[:1] in (["export"], ["local"]) else command.words
    return bool(words) and all(map(_ASSIGNMENT.match, words))
