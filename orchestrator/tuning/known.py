"""The tasks that a project is known to have, so that a change to its routing can be tried on them first."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.core.errors import InputError
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.tasks import Agent, Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepare import callers_of
from orchestrator.journal.store import Journal
from orchestrator.project.agents import Agents
from orchestrator.project.root import Project
from orchestrator.results.ledger import LadderUsed, batch_or_task
from orchestrator.tuning.learning import read_ledger
from orchestrator.workflow.load import load_workflow


class Known(NamedTuple):
    """Tasks that are routed under one workflow's config. A checker agent has the name of its task."""

    where: str
    tasks: list[Task]
    checkers: list[Task]
    config: Mapping[str, Any] = {}
    agents: Mapping[str, Agent] = {}
    escalate: bool = False


def known_tasks(project: Project) -> list[Known]:
    """Those of the workflow files that have been run or lie near the project's root, and any others in the journal."""
    nearby = (path for pattern in ("*.y*ml", "*/*.y*ml") for path in sorted(project.root.glob(pattern)))
    files: dict[Path, tuple[Mapping[str, str], bool]] = {path.resolve(): ({}, False) for path in nearby}
    escalate = False
    if project.journal_path.exists():
        with Journal(project.journal_path) as journal:
            for summary in reversed(journal.runs()):
                with suppress(InputError):
                    started = journal.started(summary.run)
                    escalate = started.options.escalate
                    if started.source and started.source["type"] == "file":
                        files[Path(started.cwd, started.source["path"]).resolve()] = started.source["inputs"], escalate
    known = []
    for path, (inputs, escalated) in files.items():
        with suppress(InputError):
            known.append(known_in(path, load_workflow(path, inputs, project.root), escalated))
    named = {task.name for one in known for task in one.tasks}
    others = [task for task in _journalled(project) if task.name not in named]
    return [*known, Known("the journal", others, [], escalate=escalate)]


def known_in(path: Path, workflow: Workflow, escalate: bool = False) -> Known:
    checkers = [checker for task in workflow.tasks for checker in callers_of(task)[1:]]
    return Known(path.name, list(workflow.tasks), checkers, workflow.config, workflow.agents, escalate)


def _journalled(project: Project) -> Iterator[Task]:
    """Each task as it was last routed."""
    agents = Agents(project)
    ladders = read_ledger(project, None).by_ladder()
    latest = {batch_or_task(record.task): ladder for ladder, records in ladders.items() for record in records}
    for name, ladder in latest.items():
        with suppress(KeyError, InputError):
            yield _task(name, ladder, agents[ladder.agent])


def _task(name: str, ladder: LadderUsed, agent: Agent) -> Task:
    return Task(
        name,
        agent.name,
        tier=None if ladder.tier == agent.tier else ladder.tier,
        ladder=ladder.rungs if ladder.rule in ("ladder", MATCH_TOP) else None,
        model=ladder.rungs[0] if ladder.rule == "model" else None,
    )
