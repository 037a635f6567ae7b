"""Runs `go test` with `-json`, records its events, and prints what the user's own flags would have printed."""

import json
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .shim import Case, arguments, run_recorded, run_unchanged, show

_RUNS_NO_TESTS = {"c", "n", "h", "help", "list", "bench", "fuzz"}
_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_PROGRESS = re.compile(r"=== (?:RUN|PAUSE|CONT|NAME) ")
_TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)
# Before Go 1.24 this line was all that stdout said of a package that did not build.
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")


class Events:
    def __init__(self, flags: set[str], place: list[str]) -> None:
        self._flags, self._place = flags, place
        # Each key is a package and a test. The package itself has an empty name.
        self._outcomes: dict[tuple[str, str], str] = {}
        self._output: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._running: set[tuple[str, str]] = set()

    def read(self, lines: Iterable[str]) -> tuple[list[Case], bool]:
        for line in lines:
            try:
                event = json.loads(line)
                event["Action"]
            except (ValueError, LookupError, TypeError):
                show(line)
                if unbuilt := _NOT_BUILT.match(line):
                    self._outcomes[unbuilt[1], ""] = "failed"
            else:
                if "json" in self._flags:
                    show(line)
                self._take(event)
        return self._cases()

    def _take(self, event: dict[str, str]) -> None:
        action, text = event["Action"], event.get("Output", "")
        key = event.get("Package") or event.get("ImportPath", ""), event.get("Test", "")
        if text and not _PROGRESS.match(text):
            self._output[key].append(text)
        if action == "run":
            self._running.add(key)
        elif action == "pass" and key[1] and not any("--- PASS" in line for line in self._output[key]):
            # Go credits an exit with 0 to the test that was running, which never said that it passed.
            return
        elif action in _OUTCOMES:
            self._running.discard(key)
            if self._outcomes.get(key) != "failed":
                self._outcomes[key] = _OUTCOMES[action]
        if "json" not in self._flags:
            if action == "build-output":
                show(text, 2)
            elif "v" in self._flags or (not key[1] and text != "PASS\n"):
                show(text)
            elif action == "fail" and key[1]:
                show("".join(self._output[key]))
        if "FailedBuild" in event:
            self._output[key] = self._output[event["FailedBuild"], ""]

    def _cases(self) -> tuple[list[Case], bool]:
        for key in self._running:
            if not self._flags & {"v", "json"}:
                show("".join(self._output[key]))
            self._outcomes[key] = "failed"
            self._output[key].insert(0, "The process ended during this test.\n")
        tested = {package for package, test in self._outcomes if test}
        explained = {package for (package, test), outcome in self._outcomes.items() if test and outcome == "failed"}
        files = self._files(tested)
        cases: list[Case] = []
        complete = not self._running
        for (package, test), outcome in self._outcomes.items():
            output = self._output[package, test]
            # A test binary ends with a line of one word, unless it panicked or did not build.
            if not test and (package in tested or outcome == "failed") and not {"PASS\n", "FAIL\n"} & set(output):
                complete, outcome = False, "failed"
            if test or (outcome == "failed" and package not in explained):
                said = [line.strip() for line in output if not line.lstrip().startswith("--- ")]
                message = "\n".join(said[:40]) if outcome == "failed" else ""
                cases.append((outcome, files.get((package, test.partition("/")[0])), test, message, package))
        return cases, complete

    def _files(self, packages: set[str]) -> dict[tuple[str, str], str]:
        argv = ["go", *self._place, "list", "-e", "-find", "-f", "{{.ImportPath}} {{.Dir}}", *packages]
        listed = subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout if packages else ""
        return {
            (package, name): str(file.resolve())
            for package, _, folder in (line.partition(" ") for line in listed.splitlines())
            for file in Path(folder).glob("*_test.go")
            if folder and file.is_file()
            for name in _TEST_FUNCTION.findall(file.read_text(errors="replace"))
        }


def _flag(word: str) -> str:
    return word.lstrip("-").removeprefix("test.").partition("=")[0] if word.startswith("-") else ""


def main() -> None:
    given = arguments()
    words, place = list(given), []
    # `-C` has to be the first flag, before or after the subcommand.
    for at, word in enumerate(given[:2]):
        if _flag(word) == "C":
            place = given[at : at + (1 if "=" in word else 2)]
            del words[at : at + len(place)]
    flags = {_flag(word) for word in (*words, *os.environ.get("GOFLAGS", "").split()) if not word.endswith("=false")}
    if words[:1] != ["test"] or flags & _RUNS_NO_TESTS:
        run_unchanged(["go", *given])
    # A cached pass does not follow every input of a test. Tests after the first failure would otherwise look lost.
    added = ["-json", "-failfast=false", *([] if "count" in flags else ["-count=1"])]
    rest = [word for word in words[1:] if _flag(word) != "failfast"]
    run_recorded("go test", ["go", *place, "test", *added, *rest], Events(flags, place).read)
