"""What the host may use, and the runs that its requests make of that.

All that can start a program or direct a key is read here, once, because the host may be able to edit files.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from orchestrator.api import Orchestrator, Parts
from orchestrator.backends.choice import spec_named
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import Options
from orchestrator.core.tasks import Check, Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.options import RunOptions
from orchestrator.engine.prepared_run import DEFAULT_CONCURRENCY, PreparedRun
from orchestrator.hooks.hook import users_hooks
from orchestrator.mcp.requests import Delegation
from orchestrator.project.agents import Agents
from orchestrator.project.root import Project
from orchestrator.sources.load import load_source
from orchestrator.workflow.load import read_workflow
from orchestrator.workflow.template_checks import templates_of
from orchestrator.workflow.templates import as_text, references

T = TypeVar("T")


class Offer:
    """`task` is a delegated task, with every check on offer, before the host's request is laid over it."""

    def __init__(self, cwd: str, files: Sequence[str], task: Task, options: Options) -> None:
        self.project = Project.find(cwd)
        # A project reads its back ends on first use and never again, but `[auto]` whenever it changes.
        # As `auto=`, these would count as the user's own, and so accept the project's endpoint.
        self.project.fixed_auto = {key: self.project.settings.auto.get(key) for key in ("service", "endpoint", "model")}
        parts = Parts(project=self.project)
        self.orchestrator = Orchestrator(
            cwd=cwd,
            journal=self.project.journal_path,
            logger=False,
            hooks=users_hooks(),
            parts=parts,
        )
        if options.backend:
            spec_named(options.backend, {}, self.project)
        self._cwd, self._task, self._options = cwd, task, options
        self._checks: dict[str, Check] = {check.name: check for check in task.checks}
        self._workflows: dict[str, tuple[str, Callable[[Mapping[str, str]], Workflow]]] = {}
        for file in {Path(cwd, file).resolve(): file for file in files}.values():
            with_inputs = read_workflow(file, cwd)
            name = with_inputs({}).name
            if name in self._workflows:
                raise InputError(f"{self._workflows[name][0]} and {file} are both named '{name}'. Change one's `name`.")
            self._workflows[name] = (file, with_inputs)

    def choices(self) -> dict[str, Any]:
        workflows = {name: _outline(file, with_inputs({})) for name, (file, with_inputs) in self._workflows.items()}
        return {
            "checks": {name: check.command for name, check in self._checks.items()},
            "workflows": workflows,
            "agents": list(Agents(self.project)),
            "budget_usd": self._options.budget_usd,
        }

    def task(self, asked: Delegation) -> Task:
        names = self._checks if asked.checks is None else dict.fromkeys(asked.checks)
        checks = [_chosen("check", name, self._checks) for name in names]
        checks += [Check(agent=asked.checker)] if asked.checker else []
        return replace(self._task, agent=asked.agent, prompt=asked.prompt, tier=asked.tier, checks=checks)

    @property
    def task_options(self) -> RunOptions:
        return {"backend": self._options.backend, "budget_usd": self._options.budget_usd, "escalate": True}

    def prepare_task(self, asked: Delegation) -> PreparedRun:
        # With a concurrency of its own, a run waits for no other's slot.
        written = msgspec.to_builtins(Workflow([self.task(asked)], name="delegated", concurrency=1))
        return self.orchestrator.prepare(
            load_source({"type": "tasks", "workflow": written}, self._cwd), **self.task_options
        )

    def prepare_workflow(self, name: str, inputs: Mapping[str, Any]) -> PreparedRun:
        file, with_inputs = _chosen("workflow", name, self._workflows)
        texts = {key: as_text(value) for key, value in inputs.items()}
        workflow = replace(with_inputs(texts), source={"type": "file", "path": file, "inputs": texts})
        # One server serves many workflows, so its options only fill in and tighten what each says.
        budgets = [usd for usd in (workflow.budget_usd, self._options.budget_usd) if usd is not None]
        return self.orchestrator.prepare(
            replace(workflow, concurrency=workflow.concurrency or DEFAULT_CONCURRENCY),
            backend=None if workflow.backend else self._options.backend,
            budget_usd=min(budgets, default=None),
            escalate=self._options.escalate,
        )


def _chosen(kind: str, name: str, offered: Mapping[str, T]) -> T:
    if name not in offered:
        hint = did_you_mean(name, offered) or f" On offer: {', '.join(offered) or 'none'}."
        raise InputError(f"there is no {kind} '{name}'.{hint} A person adds one on the `orchestrate mcp` command line.")
    return offered[name]


def _outline(file: str, workflow: Workflow) -> dict[str, Any]:
    texts = [text for task in workflow.tasks for _, text in templates_of(task)]
    texts += [task.for_each for task in workflow.tasks if task.template and isinstance(task.for_each, str)]
    read = [(path, required) for text in texts for path, required in references(text).items()]
    named = [(path[1], required) for path, required in read if path[0] == "inputs" and len(path) > 1]
    return {
        "file": file,
        "tasks": [task.name for task in workflow.tasks],
        "required_inputs": list({name: None for name, required in named if required and name not in workflow.inputs}),
        "optional_inputs": {name: None for name, required in named if not required} | dict(workflow.inputs),
    }
