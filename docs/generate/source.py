"""Reading a definition from its source."""

import ast
import inspect
import textwrap


def definition(thing):
    """The source of a class or function. Unlike its annotations, that reads the same in every version of Python."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def fields(node):
    annotated = [line for line in node.body if isinstance(line, ast.AnnAssign)]
    return [line for line in annotated if line.target.id[0] != "_" and "ClassVar" not in ast.unparse(line.annotation)]
