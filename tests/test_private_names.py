"""No module uses another's private parts, whether that module is ours or a library's."""

import ast
import importlib
import subprocess
import textwrap
from inspect import isclass

import pytest

from tests.support.programs import REPOSITORY, needs_agent_libraries

# Public parts of `os` and of named tuples.
DOCUMENTED = ("_", "_exit", "_fields", "_asdict", "_replace")
# asyncio has no public way to find its next timer, which virtual time jumps to.
UNAVOIDABLE = ("_scheduled",)

FILES = sorted((REPOSITORY / "orchestrator").rglob("*.py"))


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in DOCUMENTED + UNAVOIDABLE


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def defined(tree):
    """The names of the functions, variables and attributes that the code defines."""
    stored = [node for node in nodes(tree, ast.Name | ast.Attribute) if isinstance(node.ctx, ast.Store)]
    functions = nodes(tree, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    return {getattr(node, "id", None) or node.attr for node in stored} | {node.name for node in functions}


def foreign_uses(tree):
    """Private names that the code imports, or reads without defining them."""
    imported = {alias.name for node in nodes(tree, ast.ImportFrom) for alias in node.names}
    read = {node.attr for node in nodes(tree, ast.Attribute)} - defined(tree)
    return set(filter(is_private, imported | read))


def members(cls):
    """A class's attributes, with those that its methods set on an instance."""
    codes = [member.__code__ for member in vars(cls).values() if hasattr(member, "__code__")]
    return {*vars(cls), *(name for code in codes for name in code.co_names)}


def overrides(tree, namespace):
    """Private members that the code's classes define although a parent from another module has them."""
    found = set()
    for node in nodes(tree, ast.ClassDef):
        if isclass(cls := namespace.get(node.name)):
            parents = [parent for parent in cls.__mro__ if parent.__module__ != cls.__module__]
            found |= defined(node) & {name for parent in parents for name in members(parent)}
    return set(filter(is_private, found))


def test_no_module_imports_reads_or_overrides_a_private_name_of_another():
    needs_agent_libraries()
    faults = {}
    for path in FILES:
        tree = ast.parse(path.read_text())
        names = foreign_uses(tree)
        if any(node.bases for node in nodes(tree, ast.ClassDef)):
            module = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
            names |= overrides(tree, vars(importlib.import_module(module)))
        if names:
            faults[str(path.relative_to(REPOSITORY))] = names
    assert faults == {}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from textwrap import _whitespace", "_whitespace"),
        ("class Mine(TextWrapper):\n    def go(self): return self._split('')", "_split"),
        ("class Mine(TextWrapper):\n    def _split(self, text): return []", "_split"),
        ("class Mine(Popen):\n    def go(self): self._input = None", "_input"),
    ],
)
def test_each_kind_of_use_is_found(source, name):
    tree, namespace = ast.parse(source), {"TextWrapper": textwrap.TextWrapper, "Popen": subprocess.Popen}
    exec(source, namespace)
    assert foreign_uses(tree) | overrides(tree, namespace) == {name}
