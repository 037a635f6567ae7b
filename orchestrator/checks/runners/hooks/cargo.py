"""Runs `cargo test` and records the results in its output, since stable Rust has no other report."""

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .shim import Case, arguments, run_recorded, run_unchanged, show

_RUNS_NO_TESTS = {"--no-run", "--list", "-h", "--help"}
_QUIET = {"-q", "--quiet"}
_TAKES_A_VALUE = {"--color", "--config", "-C", "-Z"}
_COLOUR = re.compile(r"\x1b(?:\[[0-9;]*m|\(B)")
_TARGET = re.compile(r" +(?:Running (?:.*\((.+)\)$|`)|Doc-tests )")
_START = re.compile(r"running (\d+) tests?$")
_RESULT = re.compile(r"test (.{1,2000}?)(?: - should panic| - compile fail| - compile)? \.\.\. (ignored|FAILED|ok)?")
_DETAILS = re.compile(r"---- (.+) stdout ----$")
_END = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)$")
_NOT_BUILT = re.compile(r"error: (?:could not compile|failed to run custom build command for) `([^` ]+)")
_PANIC = re.compile(r"^thread '.*' (?:\(\d+\) )?(?=panicked at)", re.MULTILINE)
_ROUTINE = re.compile(r" +(?:Compiling|Finished|Running|Doc-tests) |test .* \.\.\. ok$")


class Harness:
    """The lines of one test program, from `running N tests` to `test result`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.said: dict[str, str] = {}
        self.details: dict[str, list[str]] = {}
        self.failures: set[str] = set()
        self._section = ""
        self._detail: list[str] = []

    def take(self, line: str) -> bool:
        """Whether this was the last line. What tests printed comes after the results, so it is never read as one."""
        if (end := _END.match(line)) and self._agrees(*map(int, end.groups())):
            return True
        if line in ("failures:", "successes:"):
            self._section, self._detail, self.failures = line, [], set()
        elif not self._section:
            if result := _RESULT.search(line):
                self.said[result[1]] = result[2] or ""
        elif heading := _DETAILS.match(line):
            self._detail = self.details.setdefault(heading[1], [])
        else:
            self._detail.append(line)
            if self._section == "failures:" and line.strip() in self.said:
                self.failures.add(line.strip())
        return False

    def outcome(self, name: str, ended: bool) -> str:
        if self.said[name] == "ignored":
            return "skipped"
        failed = name in self.failures if ended else self.said[name] != "ok"
        return "failed" if failed else "passed"

    def message(self, name: str) -> str:
        text = _PANIC.split("\n".join(self.details.get(name, ())))[-1].partition("\nstack backtrace:")[0]
        return "\n".join([line for line in text.splitlines() if line and "RUST_BACKTRACE" not in line][:40])

    def _agrees(self, passed: int, failed: int, ignored: int) -> bool:
        counts = Counter(self.outcome(name, ended=True) for name in self.said)
        expected = Counter(passed=passed, failed=failed, skipped=ignored)
        return counts == expected and len(self.said) == self.count


class Output:
    def __init__(self, quiet: bool, wants_json: bool) -> None:
        self._quiet, self._wants_json = quiet, wants_json
        self._sources: dict[str, str] = {}
        self._cases: list[Case] = []
        self._errors: list[str] = []
        self._file: str | None = None
        self._harness: Harness | None = None
        self._building = self._complete = True

    def read(self, lines: Iterable[str]) -> tuple[list[Case], bool]:
        for raw in lines:
            line = _COLOUR.sub("", raw).rstrip()
            if self._building and line.startswith('{"reason":'):
                self._take_artifact(json.loads(line))
                show(raw if self._wants_json else "")
                continue
            if not (self._quiet and _ROUTINE.match(line)):
                show(raw, 1 if self._harness or not line or _START.match(line) else 2)
            self._take(line)
        self._close(ended=False)
        return self._cases, self._complete

    def _take_artifact(self, message: dict[str, object]) -> None:
        match message:
            case {"executable": str(program), "target": {"src_path": str(source)}}:
                self._sources[Path(program).name] = str(Path(source).resolve())
            case {"reason": "build-finished"}:
                self._building = False

    def _take(self, line: str) -> None:
        if self._harness:
            if line.startswith(("error: test failed, to rerun", "error: doctest failed, to rerun")):
                self._close(ended=False)
            elif self._harness.take(line):
                self._close(ended=True)
            elif _TARGET.match(line) and not self._harness.details:
                self._close(ended=False)
        if self._harness:
            return
        if _TARGET.match(line):
            self._file = next(filter(None, map(self._sources.get, re.split(r"[/ `)]", line))), None)
        elif start := _START.match(line):
            self._harness = Harness(int(start[1]))
        elif unbuilt := _NOT_BUILT.match(line):
            if all(case[4] != unbuilt[1] for case in self._cases):
                self._cases.append(("failed", None, "", "\n".join(self._errors[:40]) or line, unbuilt[1]))
            self._complete = False
        elif line.startswith("error") or (self._errors and self._errors[-1]):
            self._errors.append(line)

    def _close(self, ended: bool) -> None:
        harness, self._harness = self._harness, None
        if harness is None:
            return
        # A doctest is named for its line, which any edit above it moves. Its place among its item's examples stays.
        doctests = {name: None if self._file else _DOCTEST.match(name) for name in harness.said}
        for name, doctest in sorted(doctests.items(), key=lambda pair: int(pair[1][3]) if pair[1] else 0):
            outcome = harness.outcome(name, ended)
            file, short = (self._find(doctest[1]), f"{doctest[2]} (doc)".strip()) if doctest else (self._file, name)
            self._cases.append((outcome, file, short, harness.message(name) if outcome == "failed" else "", ""))
        if not ended:
            self._complete = False
            self._cases.append(("failed", self._file, "" if self._file else "doctests", "The tests ended early.", ""))

    def _find(self, file: str) -> str:
        """A doctest's file, which is given from the top of the workspace."""
        starts = (Path.cwd(), *map(Path, self._sources.values()))
        places = (folder / file for start in starts for folder in (start, *start.parents))
        return str(next((place for place in places if place.is_file()), file))


def main() -> None:
    given = arguments()
    split = given.index("--") if "--" in given else len(given)
    own, theirs = given[:split], given[split + 1 :]
    plain = (
        at for at, word in enumerate(own) if word[:1] not in "-+" and (not at or own[at - 1] not in _TAKES_A_VALUE)
    )
    at = next(plain, None)
    if at is None or own[at] not in ("test", "t") or _RUNS_NO_TESTS & set(given):
        run_unchanged(["cargo", *given])
    formats = [word for word in own if word.startswith("--message-format")]
    # Without --no-fail-fast, the tests of later targets would look lost.
    own[at + 1 : at + 1] = [
        *([] if "--no-fail-fast" in own else ["--no-fail-fast"]),
        *([] if formats else ["--message-format=json-render-diagnostics"]),
    ]
    os.environ["CARGO_TERM_QUIET"] = "false"
    # Quiet output names no test, and output that is not captured is mixed with the results.
    uncaptured = {"--nocapture", "--no-capture"}
    shows = os.environ.pop("RUST_TEST_NOCAPTURE", "0") != "0" or not uncaptured.isdisjoint(theirs)
    theirs = [word.replace("terse", "pretty") if word in ("terse", "--format=terse") else word for word in theirs]
    theirs = [word for word in theirs if word not in _QUIET | uncaptured]
    if shows and "--show-output" not in theirs:
        theirs.append("--show-output")
    argv = ["cargo", *(word for word in own if word not in _QUIET), "--", *theirs]
    output = Output(quiet=not _QUIET.isdisjoint(given), wants_json=bool(formats))
    # One pipe keeps cargo's name for each target in order with that target's results.
    run_recorded("cargo test", argv, output.read, stderr=subprocess.STDOUT)
