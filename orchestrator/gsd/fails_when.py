"""Reading a plan's `<fails_when>`, a sentence that says how to judge what its command prints.

Only the plainest sentences are turned into a test. The verifier is given them all.
"""

import re

from orchestrator.gsd.script import NotAScriptError, parse_script

_COUNT = re.compile(
    r"(?i)(?:the )?(?:printed )?(?:count|output|number|result)(?: printed)? is "
    r"(?:(?:not|anything (?:other than|but)) (?:exactly )?`?(\d{1,9}|zero)`?|(non-?zero|greater than (?:0|zero)))"
)
_ANY_OUTPUT = re.compile(
    r"(?i)any (?:output|line|match|path|file|file path)(?: at all| is (?:printed|listed|found))"
    r"|any output|(?:the )?output is (?:not |non-)empty|it prints anything"
)


def judged_by_output(command: str, fails_when: str) -> str:
    """A command that tests what this one prints, if it only counts or lists and the sentence says what is right."""
    sentence = re.split(r" \(| [—–-]+ |[.;:](?: |$)", fails_when.strip(), maxsplit=1)[0]
    try:
        [statement] = parse_script(command)
    except (NotAScriptError, ValueError):
        return command
    *first, last = statement.pipelines
    words = last.commands[-1].words
    if last.negated or not words or any(each.words[:1] != ["cd"] for each in first) or "<<" in command:
        return command
    searches, flags = words[0] in ("grep", "rg"), "".join(word for word in words if re.fullmatch(r"-[a-zA-Z]+", word))
    counts = words == ["wc", "-l"] or (searches and "c" in flags)
    lists = (searches and "q" not in flags) or (
        words[0] == "git" and {"diff", "status"} & {*words} and "--quiet" not in words
    )
    before, printing = command[: last.commands[0].start], command[last.commands[0].start : statement.end]
    if counts and (said := _COUNT.fullmatch(sentence)):
        number = said[1] if said[1] and said[1].isdigit() else 0
        # `grep -c` puts each file's name before its count when it is given several.
        total = "awk -F: '{ n += $NF } END { print NR ? n : \"nothing\" }'"
        return f'{before}{{ printed=$({printing} | {total}); echo "$printed"; test "$printed" = {number}; }}'
    if lists and not counts and _ANY_OUTPUT.fullmatch(sentence):
        return f'{before}{{ printed=$({printing}); echo "$printed"; test -z "$printed"; }}'
    return command
