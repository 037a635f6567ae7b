"""What the hooks for `go` and `cargo` share. A shim gives each LC_CTYPE, then the program's arguments."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

# Outcome, file, name, message and group, as in `report.Case`.
Case = tuple[str, str | None, str, str, str]
Reader = Callable[[Iterable[str]], tuple[list[Case], bool]]

_RECORDS = "ORCHESTRATOR_TEST_RECORDS"


def arguments() -> list[str]:
    """The program's arguments. This also puts back LC_CTYPE, which Python may have set as it started."""
    os.environ.pop("LC_CTYPE", None)
    if sys.argv[1]:
        os.environ["LC_CTYPE"] = sys.argv[1]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return sys.argv[2:]


def run_unchanged(argv: list[str]) -> NoReturn:
    os.execvp(argv[0], argv)


def run_recorded(runner: str, argv: Sequence[str], read: Reader, stderr: int | None = None) -> NoReturn:
    """Run the program, record what `read` makes of its lines, and exit as it did."""
    # With the variable gone, a runner that a test starts records nothing.
    descriptor, _ = tempfile.mkstemp(".jsonl", dir=os.environ.pop(_RECORDS))
    with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as record:
        # Open descriptors stay open for make's jobserver.
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=stderr, close_fds=False) as process:
            cases, complete = read(line.decode(errors="replace") for line in process.stdout or ())
        # A failure with no result is the runner's own, such as a wrong flag. The record stays empty, so unreadable.
        if cases or not process.returncode:
            lines = (runner, *cases, complete and process.returncode >= 0)
            record.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    sys.exit(process.returncode if process.returncode >= 0 else 128 - process.returncode)


def show(text: str, descriptor: int = 1) -> None:
    stream = sys.stdout if descriptor == 1 else sys.stderr
    stream.buffer.write(text.encode(errors="replace"))
    stream.buffer.flush()
