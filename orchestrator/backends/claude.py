"""Claude Code."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, Try, inherited, option, variable
from orchestrator.backends.coding.claude_events import WEB_TOOLS, ClaudeEvents
from orchestrator.backends.coding.claude_files import new_transcript, placeholders_hidden, without_costs
from orchestrator.backends.coding.event_reader import RETRIES
from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, paragraphs, request
from orchestrator.backends.coding.sandbox import Sandbox, system_sandbox_works
from orchestrator.backends.coding.settings import read_jsonc
from orchestrator.core.calls import Call
from orchestrator.core.errors import CallError
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.links import stays_inside

# The switches named CLAUDE_CODE_USE_..., and the variables that each cloud logs in with.
_CLOUD_KEYS = {
    ("BEDROCK", "MANTLE", "ANTHROPIC_AWS"): ("AWS_",),
    ("VERTEX", "ANTHROPIC_GOOGLE_CLOUD"): ("GOOGLE_", "CLOUDSDK_"),
    ("FOUNDRY",): ("AZURE_",),
}
_ON = re.compile("1|true|yes|on", re.IGNORECASE)
_OWN_ID = re.compile(r"ANTHROPIC_DEFAULT_[A-Z]+_MODEL")
_OWN_KEY = "ORCHESTRATOR_API_KEY"
# Its sandbox puts sockets there, and every command fails if their paths pass the system's limit of about 104 bytes.
_LONGEST_TMPDIR = 60


class Claude(CodingAgent):
    reports_cost = True
    enforces_budget = True
    package = "@anthropic-ai/claude-code"
    login = "Run `claude auth login`, or set ANTHROPIC_API_KEY"
    event_reader = ClaudeEvents
    refused_efforts = ("minimal",)

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        variables = {**inherited("CLAUDE_CODE_USE_", "ANTHROPIC_DEFAULT_"), **_users_setting("env")}
        on = {name.removeprefix("CLAUDE_CODE_USE_") for name, value in variables.items() if _ON.fullmatch(str(value))}
        self._cloud_keys = [prefix for clouds, keys in _CLOUD_KEYS.items() if on & set(clouds) for prefix in keys]
        # A full id says exactly what will run. But a cloud or a gateway has ids of its own, which only the CLI knows.
        if (self._cloud_keys and self.own_key() is None) or any(map(_OWN_ID.fullmatch, variables)):
            self.runtime = ""

    def can_sandbox(self, grants: Grants) -> bool:
        return grants.edit and not grants.shell and system_sandbox_works("socat")

    def find_session(self, transcript: Path) -> str | None:
        return next((file.name for file in transcript.glob("*.jsonl") if _has_answer(file)), None)

    @contextmanager
    def running(self, this: Try) -> Iterator[None]:
        note = this.transcript.with_name("free-names.json")
        try:
            with placeholders_hidden(this.grants, note) if this.grants.sandboxed else nullcontext():
                yield
        finally:
            # It leaves an empty folder for each session.
            with suppress(OSError):
                for file in this.transcript.glob("*.jsonl"):
                    (_users_folder() / "session-env" / file.stem).rmdir()

    def launch(self, this: Try) -> Launch:
        call, grants, scratch = this.call, this.grants, this.scratch
        # Without the repository's settings, it reads only the CLAUDE.md and rules of a folder that is added by name.
        folders = [] if call.repo_settings else folders_down_to(grants.cwd)
        # It would follow a link from there to any file, so then it reads none and we pass on what is safe.
        reads_own = not folders or all(stays_inside(file, folders[0]) for file in _own_instructions(grants.cwd))
        besides = grants.cwd / "CLAUDE.md" if reads_own else None
        skipped = instructions(folders, "CLAUDE.md", "AGENTS.md", besides=besides)
        (scratch / "system.md").write_text(paragraphs(call.system, *skipped, grants.notice()), errors="replace")
        settings = self._settings(call, grants, reads_own)
        if grants.sandboxed:
            _add_sandbox(settings, Sandbox.of(call, grants, scratch), grants)
        (scratch / "settings.json").write_text(json.dumps(settings))
        arguments = [
            *("--print", "--verbose", "--include-partial-messages", _session_flag(this)),
            *("--input-format=stream-json", "--output-format=stream-json"),
            *option("--model", call.model),
            *option("--effort", call.effort),
            *option("--max-turns", this.max_turns),
            *option("--max-budget-usd", call.budget_usd),
            f"--append-system-prompt-file={scratch / 'system.md'}",
            f"--settings={scratch / 'settings.json'}",
            f"--permission-mode={'acceptEdits' if grants.edit else 'dontAsk'}",
            # Leaving a tool out holds even against the user's own rules.
            f"--tools={','.join(_tools(grants))}",
            *([] if grants.edit else ["--strict-mcp-config"]),
            *([] if call.repo_settings else ["--setting-sources=user", f"--add-dir={grants.cwd}"]),
        ]
        # With `client_composed`, a leading slash is not a command and an @path is not read.
        message = {"role": "user", "content": this.turn(request(call))}
        turn = {"type": "user", "message": message, "client_composed": True}
        key = self.own_key()
        keys = inherited("ANTHROPIC_", "CLAUDE_CODE_", *self._cloud_keys) if key is None else {_OWN_KEY: key}
        if grants.sandboxed and len(os.fsencode(variable(call, "TMPDIR"))) > _LONGEST_TMPDIR:
            keys["TMPDIR"] = "/tmp"
        return Launch(arguments, json.dumps(turn) + "\n", {**keys, "CLAUDECODE": ""})

    def _settings(self, call: Call, grants: Grants, reads_own: bool) -> dict[str, Any]:
        """Variables go here, because those in the user's settings would win over the process's own."""
        env = {
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "CLAUDE_CODE_RETRY_WATCHDOG": "0",
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
            "CLAUDE_CODE_EFFORT_LEVEL": call.effort or "auto",
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1" if reads_own else "0",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_DISABLE_FILE_CHECKPOINTING": "1",
        }
        if call.max_tokens:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(call.max_tokens)
        any_command = grants.shell or grants.sandboxed
        allow = [*(["Bash"] if any_command else (f"Bash({_rule(each)})" for each in grants.commands)), *grants.tools]
        permissions = {"allow": [*allow, *(WEB_TOOLS if grants.web else ())], "additionalDirectories": grants.folders}
        settings: dict[str, Any] = {"env": env, "permissions": permissions}
        if self.own_key() is not None:
            logins = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
            env |= dict.fromkeys([*logins, *(f"CLAUDE_CODE_USE_{c}" for clouds in _CLOUD_KEYS for c in clouds)], "")
            # This comes before a subscription, and keeps the key itself off the disk.
            settings["apiKeyHelper"] = f"printenv {_OWN_KEY}"
        if self.spec.base_url:
            env |= {"ANTHROPIC_BASE_URL": self.spec.base_url, "ANTHROPIC_CUSTOM_HEADERS": ""}
        return settings


def _session_flag(this: Try) -> str:
    if not this.is_kept:
        return "--no-session-persistence"
    file = without_costs(this.transcript / this.session) if this.session else new_transcript(this.transcript)
    return f"--resume={file}"


def _has_answer(transcript: Path) -> bool:
    with transcript.open("rb") as lines:
        return any(b'"type":"assistant"' in line for line in lines)


def _rule(command: str) -> str:
    return re.sub(r"([\\()])", r"\\\1", command) + " *"


def _add_sandbox(settings: dict[str, Any], sandbox: Sandbox, grants: Grants) -> None:
    """A command that `allow:` names runs outside, since it may be there for the network or the user's folders."""
    outside = [f"{command} *" for command in grants.allowed_commands]
    settings["env"] |= {name: value for name, value in sandbox.env.items() if name != "TMPDIR"}
    settings["env"]["CLAUDE_CODE_TMPDIR"] = sandbox.env["TMPDIR"]
    settings["sandbox"] = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "excludedCommands": outside,
        "filesystem": {"allowWrite": sandbox.writable, "denyWrite": sandbox.read_only},
        "network": {"allowedDomains": ["*"] if grants.web else [], "allowLocalBinding": grants.web},
    }
    # What the user keeps out of the sandbox by hand would otherwise run there with nobody asked.
    approved = [*_users_setting("permissions").get("allow", ()), *(f"Bash({rule})" for rule in outside)]
    unconfined = (f"Bash({rule})" for rule in _users_setting("sandbox").get("excludedCommands", ()))
    settings["permissions"]["deny"] = [
        *(rule for rule in unconfined if rule not in approved),
        *(f"Edit(/{path}/**)" for path in sandbox.read_only),
    ]


def _users_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _users_setting(name: str) -> dict[str, Any]:
    try:
        return dict(read_jsonc(_users_folder() / "settings.json").get(name, {}))
    except (CallError, TypeError, ValueError, PermissionError):
        # The CLI ignores settings that it cannot read.
        return {}


def _own_instructions(folder: Path) -> list[Path]:
    """The files that the CLI reads by itself in a folder that is added by name."""
    named = (folder / name for name in ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules"))
    return [*named, *folder.glob(".claude/rules/**/*")]


def _tools(grants: Grants) -> list[str]:
    return [
        *("Read", "Grep", "Glob"),
        *(("Edit", "Write", "NotebookEdit") if grants.edit else ()),
        *(("Bash",) if grants.shell or grants.commands else ()),
        *(WEB_TOOLS if grants.web else ()),
        *(tool.partition("(")[0] for tool in grants.tools),
    ]


create = Claude
