"""Agents by name: a workflow's own, the user's in `.claude/agents`, and the built-in ones."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import DEFAULT_AGENT, Agent
from orchestrator.project.catalog import load_catalog
from orchestrator.project.data import data_folder
from orchestrator.project.links import link_error
from orchestrator.project.root import Project
from orchestrator.routing.tiers import TIERS
from orchestrator.workflow.documents import parse_yaml, read_text, split_front_matter

MAX_AGENT_SIZE = 2**20
# The prompts that GSD installs run its shell tools, commit and edit STATE.md, which only works in its own session.
_NEEDS_GSD = re.compile(r"\b(?:gsd_run|gsd-tools|gsd-sdk|gsd-core/|get-shit-done/)")


class Agents(Mapping[str, Agent]):
    """Each file is read on first use, so a broken one stops only a run that needs it.

    The built-in agent, the user's file, the settings' `tiers` and the workflow each change only what they restate.
    """

    def __init__(self, project: Project | None, own: Mapping[str, Agent] = {}) -> None:
        self._project, self._own = project, own
        self._read: dict[str, Agent] = {}

    def __getitem__(self, name: str) -> Agent:
        if name not in self._read:
            if name not in self:
                raise KeyError(name)
            self._read[name] = self._load(name)
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._own or name in _built_in_names() or name in self._files or name in self._declared

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys((*_built_in_names(), *self._files, *self._declared, *self._own)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def warnings(self) -> list[str]:
        """Why the project's folder of agents is not read, if it is there and is not."""
        if self._project is None or self._folder is None or self._project.owns(self._folder):
            return []
        return [str(link_error(self._folder, f"Its agents are not used. Link to them from {self._home} instead."))]

    def _load(self, name: str) -> Agent:
        agent = _built_in(name) if name in _built_in_names() else Agent(name)
        if path := self._files.get(name) or (None if name in _built_in_names() else self._declared.get(name)):
            agent = _with_file(agent, path, self._text(path))
        if self._project and name in self._project.settings.tiers:
            agent = replace(agent, tier=self._project.settings.tiers[name])
        own = self._own.get(name, Agent(name))
        return replace(agent, **{key: getattr(own, key) for key in msgspec.to_builtins(own)})

    def _text(self, path: Path) -> str:
        if self._project and not (path.is_relative_to(self._home) or self._project.owns(path)):
            raise link_error(path, f"Copy the agent into the project, or link to it from {self._home}.")
        return read_text(path, MAX_AGENT_SIZE)

    @cached_property
    def _home(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "agents"

    @cached_property
    def _folder(self) -> Path | None:
        """The project's folder of agents; None if it is missing or is the same folder as the user's."""
        folder = self._project.root / ".claude" / "agents" if self._project else None
        apart = folder and os.access(folder, os.X_OK) and os.path.realpath(folder) != os.path.realpath(self._home)
        return folder if apart else None

    @cached_property
    def _paths(self) -> list[Path]:
        """The user's files and then the project's, so that the project's win."""
        if self._project is None:
            return []
        folders = (self._home, self._folder) if self._folder and self._project.owns(self._folder) else (self._home,)
        return [path for folder in folders if os.access(folder, os.X_OK) for path in sorted(folder.rglob("*.md"))]

    @cached_property
    def _files(self) -> dict[str, Path]:
        return {path.stem: path for path in self._paths}

    @cached_property
    def _declared(self) -> dict[str, Path]:
        """Claude Code knows an agent by the `name` in its file. This reads them all, so it is asked last."""
        declared = {}
        for path in self._paths:
            with suppress(InputError):
                if name := _scalar("name", split_front_matter(self._text(path))[0] or ""):
                    declared[name] = path
        return declared


@cache
def _built_in_names() -> tuple[str, ...]:
    return (DEFAULT_AGENT, *sorted(path.stem for path in data_folder("agents").iterdir() if path.suffix == ".md"))


@cache
def _built_in(name: str) -> Agent:
    """Our own front matter is TOML, which `resolve` has loaded already; a YAML parser would slow its start."""
    if name == DEFAULT_AGENT:
        return Agent(name, tier=TIERS[0])
    _, front, prompt = (data_folder("agents") / f"{name}.md").read_text("utf-8").split("+++\n", 2)
    return msgspec.convert({**tomllib.loads(front), "name": name, "prompt": prompt.strip()}, Agent)


def _with_file(agent: Agent, path: Path, text: str) -> Agent:
    """Claude Code accepts front matter that is not YAML, so only our own keys are parsed, each by itself."""
    from orchestrator.workflow.convert import Reader, check_markers

    front, prompt = split_front_matter(text)
    front = front or ""
    fields: dict[str, Any] = {} if agent.prompt and _NEEDS_GSD.search(prompt) else {"prompt": prompt.strip()}
    fields |= {key: word for key in ("tier", "phase", "verdict") if (word := _scalar(key, front))}
    if agent.tier is None and "tier" not in fields and (model := _scalar("model", front)):
        fields["tier"] = load_catalog().model(model).tier
    for block in re.finditer(r"^(markers|profiles):.*(?:\n(?:[ \t#].*)?$)*", front, re.MULTILINE):
        # Blank lines stand in for those above, so that an error names the right one.
        fields |= parse_yaml("\n" * front.count("\n", 0, block.start()) + block[0], str(path)).data
    try:
        agent = Reader({}).record(msgspec.to_builtins(agent) | fields, Agent, ())
        check_markers(agent, ())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return agent


def _scalar(key: str, front: str) -> str:
    match = re.search(rf"^{key}:([^#\n]*)", front, re.MULTILINE)
    return match[1].strip().strip("\"'") if match else ""
