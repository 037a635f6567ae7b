"""Codex. It has no list of allowed commands: any may run, inside a sandbox that limits writing and the network."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, inherited, option, variable
from orchestrator.backends.coding.event_reader import CUT_OFF, REFUSED, EventReader, numbers
from orchestrator.backends.coding.grants import FOLDER, WEB, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, with_briefing
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import AccountError, CallError
from orchestrator.processes.children import Finished

_OWN_KEY = "ORCHESTRATOR_API_KEY"
_NO_RETRIES = {"request_max_retries": 0, "stream_max_retries": 0}
_NO_LOGIN = ("Missing environment variable", "Your access token could not be refreshed")
_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
_RESET = re.compile(r"try again at (?:(\w{3} \d\d?)\w\w(, \d{4}) )?(\d\d?:\d\d [AP]M)", re.IGNORECASE)
_MACHINE_SETTINGS = Path("/etc/codex")
# What its built-in provider consists of. With no address, the kind of login chooses one.
_BUILT_IN = {
    "name": "OpenAI",
    "requires_openai_auth": True,
    "env_http_headers": {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
}

# No event reports a denial. It shows in what a failed command printed, or in the log if the command failed at once.
_DENIAL_LOG = "codex_sandboxing::violation=warn"
_NO_NETWORK = re.compile(
    r"(?:connect|listen) EPERM|getaddrinfo E|failure in name resolution|(?:not|n't) (?:resolve host|connect to server)"
    r"|dns error|(?:urlopen error|new connection:) \[Errno|backend=linux_sandbox reason=operation_not_permitted",
    re.IGNORECASE,
)
_NO_WRITING = re.compile(r"reason=read_only_file_system|patch rejected: writing outside|: Read-only file system")


class CodexEvents(EventReader):
    failed: str | None = None

    def take(self, event: object) -> None:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text, self.begun = [text], True
            case {"item": {"type": "command_execution", "status": "failed", "aggregated_output": str(printed)}}:
                self.begun = True
                self._take_denials(printed)
            case {"item": {"type": "command_execution" | "file_change" | "mcp_tool_call" | "reasoning"}}:
                self.begun = True
            case {"type": "turn.completed", "usage": usage}:
                names = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
                self.add_usage(*numbers(usage, *names))
                self.ended = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                if "Incomplete response returned" in message:
                    self.incomplete = CUT_OFF if "max_output_tokens" in message else f"{REFUSED}: {message}"
                else:
                    self.failed = message

    def _take_denials(self, text: str) -> None:
        if not self.grants.web and _NO_NETWORK.search(text):
            self.denied.append(WEB)
        if _NO_WRITING.search(text):
            # It does not say where.
            self.denied.append(f"{FOLDER}PATH")

    def reply(self, name: str, finished: Finished) -> Reply:
        self._take_denials(finished.stderr)
        return super().reply(name, finished)

    def error(self, finished: Finished) -> CallError | None:
        if self.failed is None:
            return None
        if self.failed.startswith(_NO_LOGIN):
            return AccountError(self.failed, "login", spent=self.spent())
        status = _STATUS.search(self.failed)
        # Its word for an overloaded model.
        code = "overloaded" if "at capacity" in self.failed else ""
        return self.failure(self.failed, status and int(status[1]), code, _until_reset(self.failed))


def _until_reset(message: str) -> float | None:
    """The time is local, without its seconds, and without its date if that is today's."""
    if reset := _RESET.search(message):
        now = datetime.now()
        day = reset[1] + reset[2] if reset[1] else now.strftime("%b %d, %Y")
        with suppress(ValueError, OverflowError):
            at = datetime.strptime(f"{day} {reset[3]}", "%b %d, %Y %I:%M %p")
            return max(at.timestamp() + 60 - now.timestamp(), 0)
    return None


class Codex(CodingAgent):
    package = "@openai/codex"
    login = "Run `codex login`, or set CODEX_API_KEY"
    event_reader = CodexEvents
    refused_keys = ("max_turns",)

    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        folders = folders_down_to(grants.cwd)
        users = _read_config(Path(variable(call, "CODEX_HOME") or Path.home() / ".codex"))
        repository_configs = [_read_config(folder / ".codex") for folder in folders if call.repo_settings]
        provider, keys = self._provider(users)
        temporary = scratch / "tmp"
        temporary.mkdir()
        writable = [str(temporary), *grants.folders, *map(str, _for_committing(folders[0]))]
        config = {
            **provider,
            **({} if grants.edit else _without_servers(users, *repository_configs)),
            **({"model_reasoning_effort": call.effort} if call.effort else {}),
            "approval_policy": "never",
            # A login shell would reset PATH, and so test other code than the worktree's.
            "allow_login_shell": False,
            "features.unbounded_connection_retries": False,
            "projects": {str(f): {"trust_level": "trusted" if call.repo_settings else "untrusted"} for f in folders},
            "web_search": "live" if grants.web else "disabled",
            # Other worktrees may lie in the system's temporary folder, so commands get one of their own.
            "sandbox_workspace_write": {
                "writable_roots": writable,
                "network_access": grants.web,
                "exclude_slash_tmp": True,
                "exclude_tmpdir_env_var": True,
            },
            "shell_environment_policy.set.TMPDIR": str(temporary),
        }
        arguments = [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
            *option("--model", call.model),
            # A rule that allows a command also takes it out of the sandbox.
            *(["--sandbox=workspace-write"] if grants.edit else ["--sandbox=read-only", "--ignore-rules"]),
            *(f"--config={key}={_toml(value)}" for key, value in config.items()),
            "-",
        ]
        skipped = [] if call.repo_settings else instructions(folders, "AGENTS.override.md", "AGENTS.md")
        log = f"{variable(call, 'RUST_LOG') or 'error'},{_DENIAL_LOG}"
        return Launch(arguments, with_briefing(call, *skipped), {**keys, "RUST_LOG": log})

    def _provider(self, users: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Settings and keys. A built-in provider's retries cannot be switched off, so OpenAI's is redefined."""
        key = self.own_key()
        if self.spec.base_url:
            own = {"name": "orchestrator", "base_url": self.spec.base_url, "env_key": _OWN_KEY}
            return _served_by(own), {_OWN_KEY: key or ""}
        name = str(users.get("model_provider", "openai"))
        keys = inherited("AWS_") if name.startswith("amazon-bedrock") else inherited("CODEX_", "OPENAI_")
        settings, key_name = {}, "CODEX_API_KEY"
        match users.get("model_providers", {}).get(name):
            case {"base_url": _} | {"requires_openai_auth": True} as theirs:
                settings = {"model_providers": {name: _NO_RETRIES}}
                key_name = theirs.get("env_key", key_name)
                named = {key_name, *theirs.get("env_http_headers", {}).values()}
                keys |= {each: os.environ[each] for each in named if each in os.environ}
            case None if name == "openai" and not self._may_be_redirected(users):
                address = {"base_url": users["openai_base_url"]} if users.get("openai_base_url") else {}
                settings = _served_by(_BUILT_IN | address)
        return settings, keys if key is None else {key_name: key}

    def _may_be_redirected(self, users: dict[str, Any]) -> bool:
        """Whether settings that we do not read may name another server, which a redefined provider would bypass."""
        flags = any(word.startswith("-") for word in self.argv)
        return flags or _MACHINE_SETTINGS.exists() or bool(users.keys() & {"profile", "chatgpt_base_url"})


def _served_by(provider: dict[str, Any]) -> dict[str, Any]:
    return {"model_provider": "orchestrator", "model_providers.orchestrator": provider | _NO_RETRIES}


def _without_servers(*configs: dict[str, Any]) -> dict[str, Any]:
    """MCP servers and apps run outside the sandbox, so a checker could write through one."""
    servers = {name: {"enabled": False} for config in configs for name in config.get("mcp_servers", ())}
    return {"mcp_servers": servers, "features.apps": False, "features.plugins": False}


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads((folder / "config.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        # There is none, or Codex will say what is wrong with it.
        return {}


def _for_committing(top: Path) -> Iterator[Path]:
    """The parts of the git folder that a commit writes. From a worktree, other branches, hooks and config are not."""
    git = top / ".git"
    if git.is_file():
        git = (top / git.read_text().removeprefix("gitdir:").strip()).resolve()
    if git.is_dir():
        yield git
    if (git / "commondir").is_file():
        common = (git / (git / "commondir").read_text().strip()).resolve()
        yield common / "objects"
        if (head := (git / "HEAD").read_text().strip()).startswith("ref:"):
            branches = Path(head.removeprefix("ref:").strip()).parent
            yield from (common / branches, common / "logs" / branches)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    # JSON's strings, numbers, switches and lists are TOML's too.
    return json.dumps(value, ensure_ascii=False)


create = Codex
