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
from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, with_briefing
from orchestrator.backends.coding.transcript import CUT_OFF, REFUSED, Transcript, figures
from orchestrator.core.calls import Call
from orchestrator.core.errors import AccountError, CallError
from orchestrator.runtime.processes import Finished

_OWN_KEY = "ORCHESTRATOR_API_KEY"
_NO_RETRIES = {"request_max_retries": 0, "stream_max_retries": 0}
_NO_LOGIN = ("Missing environment variable", "Your access token could not be refreshed")
_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
_RESET = re.compile(r"try again at (?:(\w{3} \d\d?)\w\w(, \d{4}) )?(\d\d?:\d\d [AP]M)", re.IGNORECASE)


class CodexTranscript(Transcript):
    failed: str | None = None

    def take(self, event: object) -> None:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text, self.begun = [text], True
            case {"item": {"type": "command_execution" | "file_change" | "mcp_tool_call" | "reasoning"}}:
                self.begun = True
            case {"type": "turn.completed", "usage": usage}:
                names = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
                self.add_usage(*figures(usage, *names))
                self.ended = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                if "Incomplete response returned" in message:
                    self.incomplete = CUT_OFF if "max_output_tokens" in message else f"{REFUSED}: {message}"
                else:
                    self.failed = message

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
    transcript = CodexTranscript
    refused_keys = ("max_turns",)

    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        folders = folders_down_to(grants.cwd)
        provider, keys = self._provider(call)
        temporary = scratch / "tmp"
        temporary.mkdir()
        writable = [str(temporary), *grants.folders, *map(str, _for_committing(folders[0]))]
        config = {
            **provider,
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
        return Launch(arguments, with_briefing(call, *skipped), keys)

    def _provider(self, call: Call) -> tuple[dict[str, Any], dict[str, str]]:
        """Settings and keys. Retries can be switched off for any provider but the built-in ones."""
        key = self.own_key()
        if self.spec.base_url:
            own = {"name": "orchestrator", "base_url": self.spec.base_url, "env_key": _OWN_KEY, **_NO_RETRIES}
            return {"model_provider": "orchestrator", "model_providers.orchestrator": own}, {_OWN_KEY: key or ""}
        config = _users_config(Path(variable(call, "CODEX_HOME") or Path.home() / ".codex") / "config.toml")
        name = str(config.get("model_provider", "openai"))
        keys = inherited("AWS_") if name.startswith("amazon-bedrock") else inherited("CODEX_", "OPENAI_")
        settings, key_name = {}, "CODEX_API_KEY"
        match config.get("model_providers", {}).get(name):
            case {"base_url": _} as theirs:
                settings = {"model_providers": {name: _NO_RETRIES}}
                key_name = theirs.get("env_key", key_name)
                named = {key_name, *theirs.get("env_http_headers", {}).values()}
                keys |= {each: os.environ[each] for each in named if each in os.environ}
        return settings, keys if key is None else {key_name: key}


def _users_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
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
