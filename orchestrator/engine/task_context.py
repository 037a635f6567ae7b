"""Filling in a task: its templates, its variables, and the call that an agent is sent."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from orchestrator.checks import rendered_command
from orchestrator.core.calls import Call
from orchestrator.core.extensions import Extension
from orchestrator.core.prompts import checker_prompt, system_prompt, worktree_rules
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.protocols import Needs
from orchestrator.workflow.templates import render


class TaskContext:
    """`folder` is what templates know as `workflow_dir`. `extension` finds the reader of a key of `Task.extras`."""

    def __init__(self, cwd: str, folder: str, inputs: Mapping[str, Any], extension: Callable[[str], Extension]) -> None:
        self.cwd = cwd
        self._variables = {"inputs": inputs, "workflow_dir": folder}
        self._extension = extension

    def render(self, task: Task, needs: Needs, text: str) -> str:
        if not task.template or "{" not in text:
            return text
        variables = {**self._variables, "needs": needs, "task": task.name}
        if task.batch:
            variables["item"] = task.item
        return render(text, variables)

    def environment(self, task: Task, needs: Needs) -> dict[str, str]:
        if isinstance(task.env, Mapping):
            return {name: self.render(task, needs, value) for name, value in task.env.items()}
        return {name: os.environ[name] for name in task.env if name in os.environ}

    def call(self, task: Task, asked: Task, needs: Needs, step: Spawn) -> Call:
        """`asked` is the task itself, or else its checker."""
        route, agent, by_checker = step.route, step.agent, asked is not task
        prompt = self.render(task, needs, task.prompt) if "{" in task.prompt else task.prompt
        mode = asked.verdict or agent.verdict
        schema = _schema_of(task) if task.checks and not by_checker else None
        if schema is not None and mode != "required":
            mode = "off"
        system = system_prompt(agent, mode, by_checker)
        call = Call(task.name, agent.name, step.attempt, route.model, route.effort, prompt, step.feedback, system)
        call.cwd, call.repo_settings, call.item = self.cwd, task.repo_settings, task.item
        if mode or system:
            call.asks_verdict = False
        if route.rung is not None and asked.ladder:
            call.params, call.headers = asked.ladder[route.rung].params, asked.ladder[route.rung].headers
        if by_checker:
            call.role = "checker"
            call.prompt = checker_prompt(self.render(task, needs, asked.prompt), prompt, step.output, step.work)
            return call
        call.max_tokens, call.allow = task.max_tokens, task.allow
        if task.workspace == "worktree":
            call.rules, call.asks_verdict = worktree_rules(task), call.asks_verdict is None
        call.wants_confidence = step.wants_confidence
        if task.checks:
            if schema is not None:
                call.schema, call.typed = schema, task.output is not None
                call.only_json = mode != "required" and not agent.markers
            rendering = partial(self.render, task, needs)
            call.commands = [rendered_command(check, rendering) for check in task.checks if check.command]
        if task.extras:
            for extension, value in self.extensions(task):
                extension.prepare_call(value, call)
        return call

    def extensions(self, task: Task) -> list[tuple[Extension, Any]]:
        return [(self._extension(name), value) for name, value in task.extras.items()] if task.extras else []

    def report_files(self, task: Task) -> list[str]:
        return [glob for extension, value in self.extensions(task) for glob in extension.report_files(value)]


def _schema_of(task: Task) -> Mapping[str, Any] | None:
    """That of the task's `output` type, which is its first check, or else its first `schema`."""
    for check in task.checks:
        if check.schema is not None:
            return check.schema  # type: ignore[no-any-return]
    return None
