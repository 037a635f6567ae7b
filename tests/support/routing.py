"""Routers and projects for tests."""

import json
from pathlib import Path

from orchestrator.core.tasks import Task
from orchestrator.project.agents import Agents
from orchestrator.project.catalog import load_catalog
from orchestrator.project.root import Project
from orchestrator.routing.config import parse_config
from orchestrator.routing.router import Router

SLOTS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}


def dynamic(**keys):
    """A config with dynamic routing on."""
    return {"dynamic_routing": {"enabled": True, "tier_models": SLOTS, **keys}}


def router(config, targets=None, escalate=False, **more):
    return Router(parse_config(config), load_catalog(), Agents(None), targets or {}, escalate, **more)


def ladder(config, targets=None, escalate=False, **task):
    return router(config, targets, escalate).ladder(Task("t", **task))


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def project_with(config):
    """The current folder as a project with this config, given as JSON values or as text."""
    write(".planning/config.json", config if isinstance(config, str) else json.dumps(config))
    return Project.find()
