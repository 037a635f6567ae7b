"""Each event, from its struct."""

import ast

from docs.generate.markdown import table
from docs.generate.source import definition, fields
from orchestrator.core.events import KINDS, AttemptEvent, CallEnded, Event, TaskEvent


def page():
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
