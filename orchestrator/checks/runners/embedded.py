"""Files that hold both code and tests: their old code, with their final tests."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.checks.runners import rust

_IN_SOURCE = re.compile(rb"^if \(import\.meta\.vitest\) \{$.*?^\}", re.MULTILINE | re.DOTALL)
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def with_final_tests(path: PurePosixPath, old: bytes | None, new: bytes | None, runs: set[str]) -> bytes | None:
    """`runs` are the names of the tests that the runner found in this file."""
    if new is None:
        return old
    if path.suffix == ".rs":
        return rust.with_final_tests(old, new)
    if path.name == "Cargo.toml":
        return old and rust.with_final_settings(old, new)
    if not runs:
        return old
    if path.suffix == ".py" and (b">>>" in new or b">>>" in (old or b"")) and all(_is_doctest(path, n) for n in runs):
        return old and _with_doctests(old, new)
    if b"import.meta.vitest" in new:
        return old and b"\n".join([_IN_SOURCE.sub(b"", old), *_IN_SOURCE.findall(new), b""])
    return new


def _is_doctest(path: PurePosixPath, name: str) -> bool:
    """pytest names a doctest by its dotted path, which has its module in it."""
    return not name or (path.parent.name if path.stem == "__init__" else path.stem) in name.split(".")


def _with_doctests(old: bytes, new: bytes) -> bytes:
    try:
        before, after = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError, RecursionError):
        return old
    final = {name: ast.get_docstring(node, clean=False) or "" for name, node in _documented(after)}
    changed = False
    for name, node in _documented(before):
        was = ast.get_docstring(node, clean=False)
        text = final.get(name, was or "")
        if text != (was or "") and ">>>" in text + (was or ""):
            node.body[: was is not None] = [ast.Expr(ast.Constant(text))]
            changed = True
    return ast.unparse(before).encode() + b"\n" if changed else old


def _documented(
    node: ast.AST, name: str = ""
) -> Iterator[tuple[str, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef]]:
    if isinstance(node, _DEFINITIONS):
        name = f"{name}.{node.name}"
    if isinstance(node, (ast.Module, *_DEFINITIONS)):
        yield name, node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _documented(child, name)
