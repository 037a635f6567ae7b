"""Searches that are meant to find nothing.

`grep -rn oldName src` exits with 0 while the work is undone, and `tsc | grep a.ts || echo clean` always does. Their
authors read the output, and say in words what they want of it. Such a search is given the `!` that it lacks.
"""

import re
import shlex
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from orchestrator.gsd.script import Command, NotAScriptError, Statement, parse_script

# `either` is for a plan that says both, whose search is left to the verifier.
_Wanted = Literal["nothing", "either", None]

# Past this many in a task, a script or a pattern, the task's words are not read, so that the time stays linear.
MOST_SEARCHES = 40

_SEARCHES = ("grep", "egrep", "rg")
_TAKES_A_VALUE = re.compile(r"-[ABCmgt]|--(?:include|exclude|exclude-dir|glob|type)")
_NONE = (
    r"(?:(?:no|zero|0) (?:matching |remaining |more )?(?:match|line|result|hit|output|occurrence|file)"
    r"|nothing|empty\b)"
)
_GIVES = r"(?:(?:should|must|to|now) )?(?:returns?|prints?|outputs?|finds?|shows?|yields?|gives?|produces?|be|is|==?|→)"
_EXPECTED = rf"(?:expect(?:ed|s|ing)?(?: output| result| count)?:?|(?:the )?(?:grep |output |count |it )?{_GIVES})"
_GOOD_NEWS = re.compile(
    r"""(?i)echo ["']?\W{0,4}(?:(?:all )?(?:clean|ok|pass(?:ed)?|good)\b"""
    r"|(?:no|0|zero) (?:\S+ ){0,4}(?:errors?|warnings?|issues|violations|remain\w*|left\w*|stale)\b)"
)
_COMPILER = re.compile(
    r"(?:npx |bunx |sh |uv run |python3? -m |(?:npm|pnpm|yarn|bun) (?:--filter \S+ |-\S+ )*(?:exec |run )?|\S*/)?"
    r"(?:tsc|vue-tsc|mypy|pyright|eslint|type-?check|cargo (?:check|clippy)) "
    r"(?!.*--(?:list|show|help|print|trace|explain|version))"
)
_AN_ERROR = r"error( TS|:|\[)|  error  "
_BUILD = re.compile(r"(?:(?:npm|pnpm|yarn|bun)(?: run)?|cargo|go|swift|dotnet) (?:build|lint) ")
_COMPLAINT = re.compile(r"(?i)(?:\W*+(?:errors?|warn(?:ings?)?|fail(?:ed)?))++\W*")
_COMPILER_IS_CONTENT = re.compile(r"(?i)success|found 0|\b(?:no|0) (?:error|issue|problem)|finished|passed|version")
_FILLER = (
    r"(?:(?:raw|remaining|more|hard-?coded|legacy|old|stale|any|the|references? to|calls? to|uses? of"
    r"|(?:occurrences?|instances?|mentions?|usages?) of) )*"
)
# What stands before and after a name that must be gone.
_DENIALS = [
    (re.compile(before, re.IGNORECASE), re.compile(after, re.IGNORECASE))
    for before, after in (
        (
            rf"\b(?:no|zero) {_FILLER}\S{{0,9}}$",
            r"\S*(?: (?:references?|calls?|imports?|usages?|occurrences?|class(?:es)?|strings?))?"
            r"(?: remains?| (?:is |are )?left| anywhere| in\b|$)",
        ),
        (rf"\bno longer (?:contains?|has|references?|imports?|uses?) {_FILLER}$", ""),
        (
            r"(?:^|[\n.;,-]|\b(?:the|all|old|and))\s*$",
            r"\S* (?:is |are |has been )?(?:fully )?(?:removed|gone|deleted)(?: from\b| entirely|[.,]?\s*$)",
        ),
    )
]
_EXCEPT = re.compile(r"(?i)\b(?:except|outside|other than|apart from|besides|only|without|unless|lacks?|missing)\b")


class Said(NamedTuple):
    """`note` follows a command in its `<verify>`. `aims` are its task's `<done>` and `<acceptance_criteria>`."""

    note: str = ""
    aims: str = ""
    # Whether the task has no other search, so that "grep returns nothing" can only mean this one.
    is_alone: bool = True


class _Search(NamedTuple):
    """`end` leaves out what only shortens or counts its output. `otherwise` is what runs when it finds nothing."""

    start: int
    end: int
    source: str
    pattern: str
    paths: list[str]
    counts: bool
    is_quiet: bool
    otherwise: str


def as_meant(command: str, said: Said) -> str:
    """The command, with an exit code that says what its author wants of each search that ends a statement."""
    try:
        statements = parse_script(command)
    except NotAScriptError:
        return command
    searches = [_search_in(statement, command) for statement in statements]
    is_alone = sum(map(bool, searches)) == 1
    meant, aims = command, said.aims if len(statements) <= MOST_SEARCHES else ""
    for place, search in reversed([*enumerate(searches)]):
        if not search or "<<" in command:
            continue
        end, rest = statements[place].end, statements[place + 1 :]
        if len(rest) == 1 and [each.words[:1] for each in rest[0].pipelines] == [["echo"]]:
            end = rest[0].end
        elif rest and "$?" in command[rest[0].start : rest[0].end]:
            continue
        # An `echo` or a comment may say it too.
        aside = command[statements[place].end :].partition("\n")[0]
        own = Said(said.note if is_alone else "", aims, is_alone and said.is_alone)
        text = command[search.start : search.end]
        if wanted := _wanted(search, own, aside):
            judged = f"! {text}" if wanted == "nothing" else f"{{ {text} || test $? = 1; }}"
            if not (search.pattern or search.counts) and _COMPILER.match(search.source):
                # `grep -v` leaves the errors that count, but also whatever else was printed.
                judged += f" | grep -E '{_AN_ERROR}'"
            meant = meant[: search.start] + judged + meant[end:]
    return meant


def _search_in(statement: Statement, text: str) -> _Search | None:
    pipelines, otherwise = [*statement.pipelines], ""
    if pipelines[-1].after == "||" and pipelines[-1].words[:1] in (["echo"], ["true"]):
        otherwise = " ".join(pipelines.pop().words)
        says_both = pipelines[-1].after == "&&" and pipelines[-1].words[:1] == ["echo"]
        if says_both and (_GOOD_NEWS.match(" ".join(pipelines.pop().words)) or not _GOOD_NEWS.match(otherwise)):
            return None
    if pipelines[-1].negated or any(each.after == "||" for each in pipelines):
        return None
    commands, counts = [*pipelines[-1].commands], False
    while len(commands) > 1 and commands[-1].words[:1] in (["head"], ["tail"], ["sort"], ["wc"]):
        counts |= commands.pop().words[0] == "wc"
    greps = [command for command in commands if command.words and command.words[0] in _SEARCHES]
    if not greps or greps[-1] is not commands[-1] or any(command.words[:1] == ["wc"] for command in commands):
        return None
    flags, (pattern, *paths) = [_flags(command) for command in greps], _operands(greps[0])
    # Such as `grep -c a f | grep -x 0`, whose author has seen to the exit code.
    if any("c" in each for each in flags[:-1]) or "L" in flags[-1]:
        return None
    start, source = commands[0].start, text[commands[0].start : greps[0].start]
    pattern = "" if "v" in flags[0] else pattern
    counts |= "c" in flags[-1]
    return _Search(start, commands[-1].end, source, pattern, paths, counts, "q" in flags[-1], otherwise)


def _flags(command: Command) -> str:
    return "".join(word.replace("--quiet", "q") for word in command.words if re.fullmatch(r"-\w+|--quiet", word))


def _operands(command: Command) -> list[str]:
    """The pattern, and then the paths."""
    words = zip(command.words, command.words[1:], strict=False)
    operands = [word for before, word in words if not (re.match(r"-|\d?>", word) or _TAKES_A_VALUE.fullmatch(before))]
    with suppress(ValueError):
        operands = ["".join(shlex.split(word)) for word in operands]
    return operands or [""]


def _wanted(search: _Search, said: Said, aside: str) -> _Wanted:
    if _GOOD_NEWS.match(search.otherwise):
        return "nothing"
    if search.is_quiet:
        return None
    if (search.pattern or not search.counts) and _COMPILER.match(search.source):
        return None if _COMPILER_IS_CONTENT.search(search.pattern) else "nothing"
    if _BUILD.match(search.source) and _COMPLAINT.fullmatch(search.pattern):
        return "nothing"
    # After a search that does not count, "returns 0" is its exit code.
    none = rf"[ `*]*(?:exactly )?(?:{_NONE}|(?:0|zero)(?!\w|\.\d| or))" if search.counts else rf"[ `*]*{_NONE}"
    note = re.sub(r"</?[\w-]+>", " ", said.note.replace("<expected>", "expected ")).strip()
    if (
        re.match(rf"(?i)\W*{_EXPECTED}{none}", note)
        or re.search(rf"(?i)[#(] *{_EXPECTED}{none}", aside)
        or (said.is_alone and re.search(rf"(?i)(?<![\w`])grep {_GIVES}{none}", said.aims))
    ):
        return "nothing"
    if not search.pattern:
        return None
    return _by_criteria(search, said.aims) or _by_prose(search, said.aims)


def _by_criteria(search: _Search, aims: str) -> _Wanted:
    """From such as "`grep -c old a.py` returns 0"."""
    votes = set()
    for quoted, rest in re.findall(r"`((?:grep|rg) [^`\n]{1,500})`([^`\n]{0,80})", aims):
        with suppress(NotAScriptError):
            other = _search_in(parse_script(quoted)[0], quoted)
            if other and other.pattern == search.pattern and {*other.paths} & {*search.paths}:
                none = rf"{_NONE}|(?:0|zero)(?!\w|\.\d| or)" if other.counts else _NONE
                votes.add(bool(re.match(rf"(?i) *{_GIVES} *(?:exactly )?(?:{none})", rest)))
    return None if True not in votes else "either" if False in votes else "nothing"


def _by_prose(search: _Search, aims: str) -> _Wanted:
    """From such as "No `oldName` remains"."""
    prose = re.sub(r"""`(?:! *)?(?:grep|rg) [^`\n]*`[^\n]*|[`"'*]""", "", aims)
    choices = (re.sub(r"\\b|\\(?=\W)", "", each) for each in re.split(r"\\?\|", search.pattern)[:MOST_SEARCHES])
    votes = set()
    for choice in (choice for choice in choices if len(choice) > 2 and choice in prose):
        for found in islice(re.finditer(rf"(?<![\w-]){re.escape(choice)}(?![\w-])", prose), 10):
            before = prose[max(found.start() - 80, 0) : found.start()]
            after = re.split(r"[;\n]|\. ", prose[found.end() : found.end() + 200], maxsplit=1)[0]
            votes.add(any(lead.search(before) and rest.match(after) for lead, rest in _DENIALS))
            if _EXCEPT.search(after):
                votes.add(False)
    return None if True not in votes else "either" if False in votes else "nothing"
