"""Writes the pages of docs/reference that the code holds the facts for: `python -m docs.generate`."""

import ast
import inspect
import json
import textwrap
import tomllib
from pathlib import Path

import click
import msgspec
import yaml

import orchestrator
import orchestrator.testing
from orchestrator.auto.settings import AutoSettings
from orchestrator.cli.main import SECTIONS, main
from orchestrator.core.events import KINDS, AttemptEvent, CallEnded, Event, TaskEvent
from orchestrator.core.tasks import Agent, Check, Rung, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.project.agents import Agents
from orchestrator.project.catalog import load_catalog
from orchestrator.project.settings import Price
from orchestrator.routing.catalog import Model
from orchestrator.routing.keys import KEYS, ROUTING_KEYS
from orchestrator.workflow.convert import forms
from orchestrator.workflow.load import HIDDEN

REFERENCE = Path(__file__).parent / "reference"
CATALOG = Path(__file__).parents[1] / "catalog"
MARK = "<!-- Written by `python -m docs.generate`. Change the code, not this page. -->"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell or "").replace("|", r"\|") for cell in line) + " |" for line in lines)


def codes(names):
    return ", ".join(f"`{name}`" for name in names)


def definition(thing):
    """The source of a class or function. Unlike its annotations, that reads the same in every version of Python."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def fields(node):
    annotated = [line for line in node.body if isinstance(line, ast.AnnAssign)]
    return [line for line in annotated if line.target.id[0] != "_" and "ClassVar" not in ast.unparse(line.annotation)]


def commands():
    yield "# Commands"
    yield "`orchestrate COMMAND --help` prints the same. [The loop](loop.md#results) has the exit codes."
    yield table(
        ["to", "commands"],
        [(title, ", ".join(f"[`{name}`](#{name})" for name in names)) for title, names in SECTIONS.items()],
    )
    described = {}
    for name in main.list_commands(None):
        yield from command(name, main.get_command(None, name), described)


def command(name, found, described):
    """`described` has the command under which each option was first described."""
    context = click.Context(found)
    usage = " ".join(piece for piece in found.collect_usage_pieces(context) if piece != "[OPTIONS]")
    yield f"{'#' * (len(name.split()) + 1)} {name}"
    yield f"`{f'orchestrate {name} {usage}'.strip()}`"
    yield inspect.cleandoc(found.help)
    own, shared = [], {}
    for option in found.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            # An option of `simulate` with no help of its own means what it does for `run`.
            first = described.setdefault(record, name) if option.help or name != "simulate" else "run"
            if first == name or option.name == "as_json":
                own.append((f"`{record[0]}`", " ".join(record[1].split())))
            else:
                shared.setdefault(first, []).append(option.opts[0])
    if own:
        yield table(["option", "meaning"], own)
    for first, options in shared.items():
        yield f"As for [`{first}`](#{first.replace(' ', '-')}): {codes(options)}."
    for word, inner in getattr(found, "commands", {}).items():
        yield from command(f"{name} {word}", inner, described)


def events():
    def own(kind):
        return ", ".join(f"`{line.target.id}`" for line in fields(definition(kind)))

    groups = {TaskEvent: "a task", AttemptEvent: "an attempt", CallEnded: "a call's end"}
    yield "# Events"
    yield (
        "One stream of events feeds the terminal, the journal, the dashboard and `subscribers`. `--log FILE` appends "
        "it as JSON lines, without prompts, replies and the events of level `debug`. "
        "A field that has its default value is left out."
    )
    yield f"Every event has `event`, {own(Event)}, with the time in Unix seconds. Some have more:"
    yield table(
        ["one about", "also has"],
        [
            (about, own(kind) if kind is TaskEvent else f"{own(TaskEvent)}, {own(kind)}")
            for kind, about in groups.items()
        ],
    )
    yield table(
        ["event", "level", "about", "its own fields", "notes"],
        [
            (
                f"`{kind.__struct_config__.tag}`",
                kind.level,
                groups.get(kind.__base__, "the run"),
                own(kind),
                " ".join((ast.get_docstring(definition(kind)) or "").split()),
            )
            for kind in KINDS
        ],
    )
    yield "[`core/events.py`](../../orchestrator/core/events.py) has the type of each field."


def signature(node):
    decorators = [ast.unparse(one) for one in node.decorator_list]
    returns = ast.unparse(node.returns) if node.returns else "None"
    if "property" in decorators:
        return f"{node.name}: {returns}"
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{node.name}({arguments}) -> {returns}"


def python_names():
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
    "Backend": {"sends_files", "reads_pdf_text", "caches_prompts", "tier_asked"},
    "Call": {"only_json", "typed", "shared_start", "sharers", "cache_key", "state_dir", "report", "asks_verdict"},
    "Check": {"output", "kind"},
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


def value_of(form):
    """What a user may write for a key, in words."""
    choices = ["text"] * bool(form.text) + ["true or false"] * bool(form.switch)
    if form.number:
        choices.append("a whole number" if msgspec.json.schema(form.number).get("type") == "integer" else "a number")
    if form.choices:
        choices.append(codes(dict.fromkeys(form.choices.values())))
    if form.record:
        title = RECORDS[form.record][0].lower()
        choices.append(f"[{title}](#{title.replace(' ', '-')})")
    if form.mapping_of:
        choices.append(f"a mapping (each value: {value_of(form.mapping_of)})".removesuffix(" (each value: any value)"))
    if form.list_of:
        choices.append(f"a list (each: {value_of(form.list_of)})")
    return "; or ".join(choices) or "any value"


RECORDS = {
    Workflow: ("A workflow", "The top of a [workflow file](workflows.md#workflow-keys)."),
    Task: ("A task", "Under a workflow's [`tasks`](workflows.md#task-keys)."),
    Check: ("A check", "In a task's [`checks`](workflows.md#check-keys)."),
    Rung: ("A rung", "In a [`ladder`](routing.md#rules), where a model's name alone will also do."),
    Agent: ("An agent", "Under a workflow's [`agents`](workflows.md#agent-keys)."),
    BackendSpec: ("A back end", "In a workflow, or as [`[backends.NAME]`](backends.md) in `orchestrator.toml`."),
    Price: ("A price", "[`[prices.MODEL]`](backends.md#prices) in `orchestrator.toml`."),
    Model: ("A model", "[`[models.MODEL]`](routing.md#orchestratortoml) in `orchestrator.toml`."),
    AutoSettings: ("AUTO", "[`[auto]`](auto.md#settings) in `orchestrator.toml`."),
}
# The keys that workflow/load.py reads in its own way.
SPECIAL = {
    "tasks": "a mapping (each value: [a task](#a-task))",
    "backend": "text; or [a back end](#a-back-end)",
    "schema": "text; or a mapping",
    "for_each": "text; or a list",
}


def keys():
    yield "# Keys"
    yield (
        "Every key of the [files that hold settings](../concepts.md#which-file-holds-which-setting), with what it "
        "takes. Each section links to the page that gives the meanings, and any default that depends on other settings."
    )
    for record, (title, where) in RECORDS.items():
        defaults = {field.name: field.default for field in msgspec.structs.fields(record)}
        rows = [
            (f"`{name}`", SPECIAL.get(name) or value_of(form), record is not Workflow and default_of(defaults[name]))
            for name, form in forms(record).items()
            if name not in HIDDEN.get(record, ())
        ]
        yield from (f"## {title}", where, table(["key", "takes", "default"], rows))
    yield "## The config"
    yield "[Routing](routing.md#the-config) reads these keys of `.planning/config.json`. A `*` stands for one name."
    yield "\n".join(f"- `{key}`" for key in ROUTING_KEYS)
    yield "`config set` can also write GSD's other keys, of which `phase` [reads a few](phases.md#config):"
    yield codes(key for key in KEYS if key not in ROUTING_KEYS) + "."


def default_of(value):
    return f"`{json.dumps(value)}`" if isinstance(value, str | int | float) and value != "" else ""


def catalog():
    known = load_catalog()
    yield "# Built-in agents and models"
    yield "## Agents"
    yield "The prompts are in [agents/](../../agents). [Routing](routing.md#agents) says how the columns are used."
    yield table(
        ["agent", "starts on", "phase", "verdict", *known.defaults],
        [
            (f"`{name}`", agent.tier, agent.phase, agent.verdict, *map((agent.profiles or {}).get, known.defaults))
            for name, agent in Agents(None).items()
        ],
    )
    yield "## Aliases"
    yield "What each [alias](routing.md#aliases-and-ids) means on each runtime, with any effort that goes with it."
    aliases = list(known.runtime(known.home).aliases)

    def entry(one):
        return one and one.model + (f" ({one.reasoning_effort})" if one.reasoning_effort else "")

    yield table(
        ["runtime", *aliases],
        [(f"`{name}`", *(entry(one.aliases.get(a)) for a in aliases)) for name, one in known.runtimes.items()],
    )
    yield "## Models"
    yield "An empty cell is not known. Any other model's id is sent as written, with the effort that was asked for."
    yield table(
        ["model", "provider", "tier", "efforts", "default effort"],
        [
            (
                name,
                one.provider,
                one.tier,
                one.efforts is not None and (", ".join(one.efforts) or "none"),
                one.default_effort,
            )
            for name, one in known.models.items()
        ],
    )
    yield "## Families"
    yield "The model in each of [AUTO's slots](auto.md#families), with its recommended effort."
    families = [tomllib.loads(path.read_text()) for path in sorted(CATALOG.glob("families/*.toml"))]
    yield table(
        ["family", *families[0]["child_models"]],
        [
            (f"`{one['id']}`", *(f"{name} ({one['effort_starts'][name]})" for name in one["child_models"].values()))
            for one in families
        ],
    )
    yield "## Decision services"
    yield "The services that [AUTO](auto.md#settings) can ask. An empty cell comes from your settings."
    services = tomllib.loads((CATALOG / "services.toml").read_text())
    yield table(
        ["service", "endpoint", "default model", "key"],
        [
            (f"`{name}`", *(key in one and f"`{one[key]}`" for key in ("endpoint", "model", "key")))
            for name, one in services.items()
        ],
    )
    yield "## Scenarios"
    yield "The scenarios that ship with [`simulate`](simulation.md#scenarios)."
    yield table(
        ["scenario", "what happens"],
        [
            (f"[`{path.stem}`](../../catalog/scenarios/{path.name})", yaml.safe_load(path.read_text())["description"])
            for path in sorted(CATALOG.glob("scenarios/*.yaml"))
        ],
    )


def pages():
    return {
        REFERENCE / f"{page.__name__.replace('_', '-')}.md": "\n\n".join([MARK, *page()]) + "\n"
        for page in (commands, events, python_names, keys, catalog)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
