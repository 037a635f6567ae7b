"""Results from JUnit XML files, for a runner that has no hook."""

import glob
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from orchestrator.checks.runners.records import read_bounded
from orchestrator.checks.runners.report import Case, Suite, UnreadableError

Stamps = dict[Path, tuple[int, int, int]]


def stamps(pattern: str, cwd: Path) -> Stamps:
    """The files that match, each with values that change when it is written."""
    paths = (cwd / name for name in sorted(glob.glob(pattern, root_dir=cwd, recursive=True)))  # noqa: PTH207
    stats = {path: path.stat() for path in paths if path.is_file()}
    return {path: (stat.st_ino, stat.st_ctime_ns, stat.st_size) for path, stat in stats.items()}


def read_junit(pattern: str, cwd: Path, before: Stamps) -> Suite:
    """The cases in the files that were written since `before`."""
    written = [path for path, stamp in stamps(pattern, cwd).items() if before.get(path) != stamp]
    if not written:
        raise UnreadableError(f"the command wrote no file that matches {pattern}")
    cases = []
    for path in written:
        for suite in _parse(path).iter():
            cases += [_case(element, suite, cwd) for element in suite.iterfind("testcase")]
    return Suite("JUnit XML", cases)


def _parse(path: Path) -> Element:
    def refuse(*_: object) -> NoReturn:
        raise UnreadableError(f"{path.name} declares XML entities")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    try:
        parser.Parse(read_bounded(path), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise UnreadableError(f"{path.name} is not valid XML ({error})") from error
    root = builder.close()
    if root.tag not in ("testsuites", "testsuite"):
        raise UnreadableError(f"{path.name} is not JUnit XML")
    return root


def _case(element: Element, suite: Element, cwd: Path) -> Case:
    file = element.get("file") or suite.get("file")
    group = (element.get("classname") or suite.get("name") or "").replace(f"{cwd}/", "")
    case = Case("passed", file and str(cwd / file), element.get("name", ""), group=group)
    if element.find("skipped") is not None or element.get("status") in ("notrun", "disabled", "skipped"):
        case.outcome = "skipped"
    for problem in element:
        if problem.tag in ("failure", "error"):
            summary, text = problem.get("message", ""), problem.text or ""
            case.outcome, case.message = "failed", text if summary in text else f"{summary}\n{text}"
            break
    return case
