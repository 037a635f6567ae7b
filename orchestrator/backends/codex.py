"""Codex. Any command may run, inside a sandbox that limits writing and the network."""

import json
import os
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, Try, inherited, option, variable
from orchestrator.backends.coding.codex_events import CodexEvents
from orchestrator.backends.coding.event_reader import RETRIES
from orchestrator.backends.coding.grants import READ_ONLY, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, with_briefing
from orchestrator.backends.coding.sandbox import Sandbox, succeeds, system_sandbox_works
from orchestrator.backends.coding.settings import mirror

_OWN_KEY = "ORCHESTRATOR_API_KEY"
# The two multiply, and the second covers a refused request as well as a broken stream.
_RETRIES = {"request_max_retries": 0, "stream_max_retries": RETRIES}
# No event reports a denial, and a refused socket is told from other failures only in this log.
_DENIAL_LOG = "codex_sandboxing::violation=warn"
# What it writes for each conversation.
_NOT_SHARED = (
    *("sessions", "archived_sessions", "*.sqlite*", "session_index.jsonl", "history.jsonl", "log", "tmp"),
    *("shell_snapshots", "thread-writer-locks", "rules"),
)
_ID_LENGTH = 36
_STORE = "cli_auth_credentials_store"
_MACHINE_SETTINGS = Path("/etc/codex")
# What its built-in provider consists of. With no address, the kind of login chooses one.
_BUILT_IN = {
    "name": "OpenAI",
    "requires_openai_auth": True,
    "env_http_headers": {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
}


class Codex(CodingAgent):
    package = "@openai/codex"
    login = "Run `codex login`, or set CODEX_API_KEY"
    event_reader = CodexEvents

    def can_sandbox(self, grants: Grants) -> bool:
        # It brings a copy of bubblewrap, for a machine that has none.
        return system_sandbox_works() or succeeds((*self.argv, "sandbox", "--", "true"), os.environ.get("PATH", ""))

    def find_session(self, transcript: Path) -> str | None:
        # Names start with the time, and sub-agents' conversations begin later.
        return next((file.stem[-_ID_LENGTH:] for file in sorted(transcript.glob("**/rollout-*.jsonl"))), None)

    def launch(self, this: Try) -> Launch:
        call, grants = this.call, this.grants
        folders = folders_down_to(grants.cwd)
        users_home = Path(variable(call, "CODEX_HOME") or Path.home() / ".codex").resolve()
        users = _read_config(users_home)
        # A login in the system's keyring is filed under the path of the home that it was made in.
        in_keyring = {users.get(_STORE), _read_config(_MACHINE_SETTINGS).get(_STORE)} & {"keyring", "auto"}
        stays_home = in_keyring and self.own_key() is None and not os.environ.get("CODEX_API_KEY")
        home = users_home if stays_home else _own_home(users_home, this)
        repository_configs = [_read_config(folder / ".codex") for folder in folders if call.repo_settings]
        provider, keys = self._provider(users)
        sandbox = Sandbox.of(call, grants, this.scratch)
        config = {
            **provider,
            **(_permissions(sandbox, grants) if grants.edit else _without_servers(users, *repository_configs)),
            **({} if stays_home else {"sqlite_home": str(home), **_trusted_hooks(users, users_home, home)}),
            **({"model_reasoning_effort": call.effort} if call.effort else {}),
            "approval_policy": "never",
            # A login shell would reset PATH, and so test other code than the worktree's.
            "allow_login_shell": False,
            "features.unbounded_connection_retries": False,
            "projects": {str(f): {"trust_level": "trusted" if call.repo_settings else "untrusted"} for f in folders},
            "web_search": "live" if grants.web else "disabled",
            **{f"shell_environment_policy.set.{name}": value for name, value in sandbox.env.items()},
        }
        arguments = [
            *("exec", "--json", "--skip-git-repo-check", *(["--ephemeral"] if stays_home else [])),
            *option("--model", call.model),
            # A conversation would otherwise go on in the folder that it began in.
            f"--cd={grants.cwd}",
            # A rule that allows a command also takes it out of the sandbox.
            *([] if grants.edit else ["--sandbox=read-only", "--ignore-rules"]),
            *(f"--config={key}={_toml(value)}" for key, value in config.items()),
            *(["resume", this.session] if this.session else []),
            "-",
        ]
        skipped = [] if call.repo_settings else instructions(folders, "AGENTS.override.md", "AGENTS.md")
        env = {
            **keys,
            "RUST_LOG": f"{variable(call, 'RUST_LOG') or 'error'},{_DENIAL_LOG}",
            "CODEX_HOME": str(home),
            # It will not put its own programs in a home that lies in its temporary folder.
            "TMPDIR": sandbox.env["TMPDIR"],
        }
        return Launch(arguments, this.turn(with_briefing(call, *skipped, grants.notice())), env)

    def _provider(self, users: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Settings and keys. A built-in provider's retries cannot be bounded, so OpenAI's is redefined."""
        key = self.own_key()
        if self.spec.base_url:
            own = {"name": "orchestrator", "base_url": self.spec.base_url, "env_key": _OWN_KEY}
            return _served_by(own), {_OWN_KEY: key or ""}
        name = str(users.get("model_provider", "openai"))
        keys = inherited("AWS_") if name.startswith("amazon-bedrock") else inherited("CODEX_", "OPENAI_")
        settings, key_name = {}, "CODEX_API_KEY"
        match users.get("model_providers", {}).get(name):
            case {"base_url": _} | {"requires_openai_auth": True} as theirs:
                settings = {"model_providers": {name: _RETRIES}}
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


def _own_home(users: Path, this: Try) -> Path:
    """It keeps conversations in its home, so it gets one with the user's settings and login, and our transcript."""
    home = mirror(users, this.scratch / "codex", without=_NOT_SHARED)
    (home / "sessions").symlink_to(this.transcript)
    rules = mirror(users / "rules", home / "rules", without=())
    if not this.grants.sandboxed:
        # With no sandbox to start in, only the commands that a rule takes out of it can run.
        lines = []
        for command in (*READ_ONLY, *this.grants.commands):
            with suppress(ValueError):
                lines.append(f'prefix_rule(pattern={_toml(shlex.split(command))}, decision="allow")\n')
        (rules / f"{this.scratch.name}.rules").write_text("".join(lines), errors="replace")
    return home


def _trusted_hooks(users: dict[str, Any], users_home: Path, home: Path) -> dict[str, Any]:
    """The user's trust in a hook is filed under the path of the file that holds it."""
    trusted = users.get("hooks", {}).get("state", {})
    moved = {key.replace(f"{users_home}/", f"{home}/", 1): state for key, state in trusted.items()}
    return {"hooks.state": moved} if moved else {}


def _permissions(sandbox: Sandbox, grants: Grants) -> dict[str, Any]:
    if grants.shell and not grants.sandboxed:
        return {"sandbox_mode": "danger-full-access"}
    files = {":root": "read", **dict.fromkeys(sandbox.writable, "write"), **dict.fromkeys(sandbox.read_only, "read")}
    profile = {"filesystem": files, "network": {"enabled": grants.web}}
    return {"default_permissions": "orchestrator", "permissions.orchestrator": profile}


def _served_by(provider: dict[str, Any]) -> dict[str, Any]:
    return {"model_provider": "orchestrator", "model_providers.orchestrator": provider | _RETRIES}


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


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    # JSON's strings, numbers, switches and lists are TOML's too.
    return json.dumps(value, ensure_ascii=False)


create = Codex
