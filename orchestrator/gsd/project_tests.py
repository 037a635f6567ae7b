"""The project's test command where the config sets none, found by GSD's rules and in its order."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

# The files that the rules look at.
MARKS = (
    "Makefile",
    "Justfile",
    "justfile",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "pyproject.toml",
    "requirements.txt",
)
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_XCODE_PROJECT = re.compile(r"(?!node_modules/)(?:[^/]+/)?[^/]+\.xcodeproj/")
_XCODE_TESTS = re.compile(r"(?m)(?:^|&& )xcodebuild (?=(?:\\\n|[^|;&\n])*(?<!\S)test(?!\S))((?:\\\n|[^|;&\n])+)")
_XCODE_OPTION = re.compile(r"""-(?:project|workspace|scheme|destination|sdk) +(?:'[^']*'|"[^"$`]*"|[\w./-]+(?!\S))""")
_FINDS_PYTEST = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('pytest'))"


def find_test_command(
    files: Collection[str], read: Callable[[str], str], root: Path, has_setup: bool, gates: Sequence[str] = ()
) -> tuple[str, str]:
    """The command for a tree with these files, or else why its tests cannot be run, if it has any.

    GSD runs its guess whatever comes of it. Here a failure is given to an agent, so a guess that must fail is not made.
    `gates` are the commands of the phase's plans.
    """
    is_xcode = any(map(_XCODE_PROJECT.match, files))
    if is_xcode and (own := _xcode_command(gates)):
        command = own
    elif "Makefile" in files and re.search(r"(?m)^test:", read("Makefile")):
        command = "make test"
    elif any(name in files and re.search(r"(?m)^@?test\b[^=\n]*:", read(name)) for name in ("Justfile", "justfile")):
        command = "just test"
    elif "package.json" in files and (package := _package(read("package.json"))):
        needs_packages = package.get("dependencies") or package.get("devDependencies")
        if needs_packages and not (has_setup or (root / "node_modules").exists() or (root / ".pnp.cjs").exists()):
            return "", "`npm test` is not run, since its packages are not installed. Install them, or use --setup"
        # Vitest and Jest would otherwise wait for changes.
        command = "CI=true npm test"
    elif "Cargo.toml" in files:
        command = "cargo test"
    elif "go.mod" in files:
        command = "go test ./..."
    elif ("pyproject.toml" in files or "requirements.txt" in files) and any(map(_PYTHON_TEST.search, files)):
        python = next((python for python in (".venv/bin/python", "python", "python3") if _has_pytest(python, root)), "")
        if not (python or has_setup or "uv.lock" in files):
            return "", "pytest is not run, since it is not installed. Install it, or set workflow.test_command"
        command = f"{python or ('uv run python' if 'uv.lock' in files else 'python')} -m pytest -q --tb=short"
    else:
        unknown = "Xcode's tests are not run, since no plan names their scheme and device. Set workflow.test_command"
        return "", unknown * is_xcode
    program = command.removeprefix("CI=true ").split()[0]
    if not ("/" in program or has_setup or shutil.which(program)):
        return "", f"`{command}` is not run, since {program} is not installed"
    return command, ""


def may_bring_tests(path: str) -> bool:
    return path.removeprefix("./") in MARKS or bool(_PYTHON_TEST.search(path))


def _xcode_command(gates: Sequence[str]) -> str:
    """All the tests of the scheme that a plan tests. GSD guesses an iPhone 16, which a Mac app or a new Xcode lacks."""
    for found in (found for gate in gates if "cd " not in gate for found in _XCODE_TESTS.finditer(gate)):
        options = " ".join(_XCODE_OPTION.findall(found[1]))
        if "-scheme " in options and "-destination " in options:
            return f"xcodebuild test {options}"
    return ""


def _package(text: str) -> dict[str, object] | None:
    """The manifest, if it has a test script other than the one that `npm init` writes."""
    with suppress(ValueError, LookupError, TypeError):
        package: dict[str, object] = json.loads(text.removeprefix("\ufeff"))
        if (script := package["scripts"]["test"]) and "no test specified" not in script:  # type: ignore[index]
            return package
    return None


def _has_pytest(python: str, root: Path) -> bool:
    if "/" in python:
        # A dry run starts no program of the project's.
        return any(root.glob(".venv/lib/python*/site-packages/pytest"))
    program = shutil.which(python)
    return bool(program and not subprocess.run([program, "-c", _FINDS_PYTEST], cwd="/", capture_output=True).returncode)
