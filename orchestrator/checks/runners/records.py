"""Reading the files that the hooks write, one for each run of a runner.

Each line is JSON. The first is the runner's name, then comes a `Case` for each test, and the last says whether every
test was reached. A file without that line is from a process that ended in mid-run.
"""

from pathlib import Path

import msgspec

from orchestrator.checks.runners.report import Case, Suite, UnreadableError

MOST_BYTES = 128 * 2**20

_LINES = msgspec.json.Decoder(str | Case | bool)


def read_record(path: Path) -> Suite:
    try:
        lines = _LINES.decode_lines(read_bounded(path))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableError(f"a runner's report is damaged ({error})") from error
    if not lines or not isinstance(lines[0], str):
        raise UnreadableError("a runner's report is empty")
    suite = Suite(lines[0], [line for line in lines if isinstance(line, Case)], lines[-1] is True)
    if not suite.complete and not any(case.outcome == "failed" for case in suite.cases):
        suite.cases.append(Case("failed", None, suite.runner, "The runner ended before it had run all its tests."))
    return suite


def read_bounded(path: Path) -> bytes:
    try:
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            raise UnreadableError(f"{path.name} is not a file of at most {MOST_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"{path.name}: {error.strerror}") from error
