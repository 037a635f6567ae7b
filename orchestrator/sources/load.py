"""Where a workflow came from, as JSON that the journal keeps, so that `resume` can read it again."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.tasks import Agent, Task
from orchestrator.core.workflows import BackendSpec, Workflow


def load_source(source: Mapping[str, Any], cwd: str) -> Workflow:
    """`type` is `file` (`path`, `inputs`), `phase` (the arguments of `load_phase`) or `tasks` (`workflow`)."""
    details = {key: value for key, value in source.items() if key != "type"}
    if source["type"] == "file":
        from orchestrator.workflow.load import load_workflow

        workflow = load_workflow(details["path"], details["inputs"], cwd)
    elif source["type"] == "phase":
        from orchestrator.gsd.phase import load_phase

        workflow = load_phase(cwd, **details)
    else:
        written = details["workflow"]
        # `prepare_tasks` gives each task's fields their types.
        typed = {
            "tasks": [Task(**task) for task in written["tasks"]],
            "backends": msgspec.convert(written.get("backends", {}), dict[str, BackendSpec]),
            "agents": msgspec.convert(written.get("agents", {}), dict[str, Agent]),
        }
        workflow = Workflow(**{**written, **typed})
    return replace(workflow, source=source)
