"""Shell lines in checks: running one strictly, finding it again in its command, and the paths that it names."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from orchestrator.processes.children import argv_of

_STOPS_READING = re.compile(r"\|\s*+(head\b|grep(?= -\w{0,9}q))")
# A count that is tested further may rightly be 0, and then the search before it has exited with 1.
_TESTS_A_COUNT = re.compile(r"\b(?:wc -l *+|grep -\w{0,9}c\w{0,9} [^|;&]{0,500})(?:\|(?!\|)|\))")
_HIDES_A_FAILURE = re.compile(r"\|\s*+(?:tail|head|tee)\b")
_NEVER_ENDS = re.compile(r"(?:^|[\s;&(])(?:yes\b[^|]*|tail [^|]*-\w*[fF]\b[^|]*)\||/dev/(?:u?random|zero)\b")
# 141 is the exit code after SIGPIPE, which is the only way that these writers end.
_MAY_BE_CUT_OFF = "".join(
    f'{name}() {{ command {name} "$@" || [ $? = 141 ]; }}; ' for name in ("yes", "tail", "cat", "tr")
)
_RUN_IT = 'eval "$1"'
_REPLACE_IT = "set -- "

HOME_PATH = re.compile(r"(?<![\w.$/})-])(?:/home/|/Users/|/root/|~/|\$HOME/|[A-Z]:[\\/]Users[\\/])[^\s\"';&|)]*")


def strictly(line: str) -> list[str]:
    """A command that runs the line so that neither a pipe nor a later line can hide a failure."""
    script = "set -e; " if "\n" in line and "$?" not in line else ""
    if takes_pipefail(line):
        script += "set -o pipefail; "
    # Under pipefail, a reader that leaves early would fail the writer with SIGPIPE.
    for reader in sorted(set(_STOPS_READING.findall(line))) if "read " not in line else ():
        script += f'{reader}() {{ local s=0; command {reader} "$@" || s=$?; cat >/dev/null; return $s; }}; '
    return ["bash", "-c", script + _RUN_IT, "bash", line]


def takes_pipefail(line: str) -> bool:
    return bool(_HIDES_A_FAILURE.search(line) or not _TESTS_A_COUNT.search(line))


def in_place_of(line: str, script: str) -> list[str]:
    """A command that runs `script`, and that people and agents are shown as `line`."""
    command = argv_of_check(["bash", "-c", script])
    before = command[2].removesuffix(_RUN_IT).removeprefix("set -e; ") if command[2] != script else ""
    return ["bash", "-c", f"{_REPLACE_IT}{shlex.quote(script)}; {before}{_RUN_IT}", "bash", line]


def argv_of_check(command: str | Sequence[str]) -> Sequence[str]:
    """What to run for a check's command, so that a failure inside a pipe fails a shell line."""
    line = line_of(command)
    if line is None or "|" not in line.replace("||", "") or (len(command) == 5 and command[2].startswith(_REPLACE_IT)):
        return argv_of(command)
    if _NEVER_ENDS.search(line):
        return ["bash", "-c", f"set -o pipefail; {_MAY_BE_CUT_OFF}{_RUN_IT}", "bash", line]
    return strictly(line)


def line_of(command: str | Sequence[str]) -> str | None:
    """The shell line that a command stands for, if it is one."""
    match command:
        case str(line) | ["sh" | "bash", "-c", line]:
            return line
        case ["bash", "-c", script, "bash", line] if script.endswith(_RUN_IT):
            return line
    return None


def mentions_of(folder: Path) -> re.Pattern[str]:
    """The folder's path in a text, in full or from the home folder."""
    spellings = [str(folder)]
    if (home := Path.home().resolve()) in folder.parents:
        spellings += [f"{start}/{folder.relative_to(home)}" for start in ("~", "$HOME", "${HOME}")]
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, spellings))})(?![\w.-])")
