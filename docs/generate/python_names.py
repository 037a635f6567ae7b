"""Each public class and function, from its source."""

import ast
import inspect

import orchestrator
import orchestrator.testing
from docs.generate.markdown import codes
from docs.generate.source import definition, fields
from orchestrator.core.tasks import Check, Task
from orchestrator.workflow.load import HIDDEN


def signature(node):
    decorators = [ast.unparse(one) for one in node.decorator_list]
    returns = ast.unparse(node.returns) if node.returns else "None"
    if "property" in decorators:
        return f"{node.name}: {returns}"
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{node.name}({arguments}) -> {returns}"


def page():
    yield "# Python names"
    yield (
        "Every public name, with its signature. [Python](python.md) explains the arguments, "
        "and [the guide](../guides/python.md) has examples."
    )
    for package in (orchestrator, orchestrator.testing):
        yield f"## From `{package.__name__}`"
        imports = [node for node in ast.walk(ast.parse(inspect.getsource(package))) if isinstance(node, ast.ImportFrom)]
        for name in sorted(
            one.name for node in imports if node.module.startswith("orchestrator") for one in node.names
        ):
            yield f"### {name}"
            yield from python_name(inspect.unwrap(getattr(package, name)))


# Members that only the engine uses. To list them would be a promise to keep them.
INTERNAL = {
    "Backend": {"sends_files", "reads_pdf_text", "caches_prompts", "batched", "tier_asked"},
    "Call": {"only_json", "typed", "shared_start", "sharers", "cache_key", "state_dir", "report", "asks_verdict"},
    "Check": {"kind", *HIDDEN[Check]} - {"function"},
    "Hook": {"key", "program"},
    "Reply": {"was_asked"},
    "Retries": {"patience", "is_usage_limit", "repeat"},
    "RunHandle": {"__init__", "answer", "is_halted", "connect", "stop_reading"},
    "Script": {"refuse_strangers"},
    "Task": {"attached", "reads_confidence", "is_batch", "is_decided_late", "for_item", "checker", *HIDDEN[Task]}
    - {"name", "output", "compare", "builds_on", "extras"},
}


def python_name(thing):
    node = definition(thing)
    internal = INTERNAL.get(node.name, ())
    if text := ast.get_docstring(node):
        yield text
    if not isinstance(node, ast.ClassDef):
        yield f"`{signature(node)}`"
        return
    if bases := [base for base in map(ast.unparse, node.bases) if not base.startswith(("Struct", "Generic"))]:
        yield f"A subclass of {codes(bases)}."
    if lines := [line for line in fields(node) if line.target.id not in internal]:
        for line in lines:
            if isinstance(line.value, ast.Name):
                line.value = ast.Constant(getattr(inspect.getmodule(thing), line.value.id))
        yield "\n".join(["```text", *map(ast.unparse, lines), "```"])
    methods = {
        method.name: method
        for method in node.body
        if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef)
        and (method.name[0] != "_" or method.name in ("__init__", "__call__"))
        and method.name not in internal
        and not any(ast.unparse(one).endswith(".setter") for one in method.decorator_list)
    }
    if methods:
        yield "\n".join(
            f"- `{signature(method)}`"
            + (f"<br>{' '.join(text.split())}" if (text := ast.get_docstring(method)) else "")
            for method in methods.values()
        )
