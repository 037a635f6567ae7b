"""What an attempt's changes do to a task's `protected` paths. Calls block."""

import ast
import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from orchestrator.git.command import Git

# Files that a test runner or an interpreter loads unasked, for the tests in or below the folder that they lie in.
_LOADED_UNASKED = re.compile(
    r"(?P<folder>(.*/)??)(conftest\.py|__init__\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
    r"|(site|user)customize\.py|(_?pytest|unittest|pluggy)(\.py|/.*)|[^/]*\.(dist-info|egg-info)/entry_points\.txt"
    r"|(jest|vitest|vite|babel)\.(config|workspace)\.\w+|\.babelrc(\.\w+)?|\.mocharc\.\w+|\.npmrc|__mocks__/.*"
    r"|\.cargo/config(\.toml)?|build\.rs|go\.work|GNUmakefile|\.rspec)"
)
_PYTEST_SETTINGS = re.compile(r"^\[(tool[.:])?pytest", re.MULTILINE)
_GO_START = re.compile(r"^func (TestMain|init)\(", re.MULTILINE)


def pathspecs(patterns: Sequence[str]) -> list[str]:
    """Git's two readings of each pattern, so that `*.py` and `**/test_*.py` both match at any depth."""
    return ["--", *(f"{magic}{pattern}" for pattern in patterns for magic in ("", ":(glob)"))]


def trespasses(git: Git, base: str, commit: str, patterns: Sequence[str]) -> list[str]:
    """The protected files that `commit` changes or deletes, and its new files that change how those run."""
    names = ("-r", "--name-only")
    touched = git.paths("diff-tree", *names, "--diff-filter=a", base, commit, *pathspecs(patterns))
    added = git.paths("diff-tree", *names, "--diff-filter=A", base, commit)
    if not added:
        return touched
    nothing = git("hash-object", "-t", "tree", "--stdin")
    protected = git.paths("diff-tree", *names, nothing, base, *pathspecs(patterns))
    own_folders = {posixpath.dirname(name) for name in protected}
    folders = {str(folder) for name in protected for folder in PurePosixPath(name).parents}
    modules = {_module(name) for name in git.paths("diff-tree", *names, nothing, base) if name.endswith(".py")}

    def is_used(word: str) -> bool:
        return git.ask("grep", "--quiet", "-wF", "-e", word, base, *pathspecs(patterns)) is not None

    def interferes(name: str) -> bool:
        folder, file = posixpath.split(name)
        if (unasked := _LOADED_UNASKED.fullmatch(name)) and posixpath.normpath(unasked["folder"]) in folders:
            text = git("cat-file", "blob", f"{commit}:{name}")
            if file in ("conftest.py", "__init__.py"):
                defined = _plain_definitions(text)
                return defined is None or any(map(is_used, defined))
            return file not in ("tox.ini", "setup.cfg", "pyproject.toml") or bool(_PYTEST_SETTINGS.search(text))
        if file.endswith("_test.go") and folder in own_folders:
            return bool(_GO_START.search(git("cat-file", "blob", f"{commit}:{name}")))
        # Python looks beside a test first, so a module there hides the project's module of that name.
        beside = (posixpath.dirname(folder) if file == "__init__.py" else folder) in own_folders - {""}
        return beside and file.endswith(".py") and _module(name) in modules and is_used(_module(name))

    return touched + list(filter(interferes, added))


def _module(name: str) -> str:
    return posixpath.basename(name.removesuffix("/__init__.py").removesuffix(".py"))


def _plain_definitions(source: str) -> list[str] | None:
    """The names that a module defines, or None if loading it does more than offer fixtures, functions and constants."""
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError):
        return None
    names = []
    for node in body:
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                pass
            case ast.Assign([ast.Name(name)], ast.Constant()):
                names.append(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if re.search(r"autouse|name=|\*\*", " ".join(map(ast.unparse, node.decorator_list))):
                    return None
                names.append(node.name)
            case _:
                return None
    return None if any(name.startswith(("pytest_", "collect_ignore")) for name in names) else names
