"""Claude Code."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, inherited, option
from orchestrator.backends.coding.event_reader import CUT_OFF, REFUSED, TURN_LIMIT, EventReader, numbers
from orchestrator.backends.coding.grants import TOOL, WEB, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, paragraphs, request
from orchestrator.backends.coding.settings import read_jsonc
from orchestrator.core.calls import Call
from orchestrator.core.errors import AccountError, CallError, ShareSpentError, TransientError
from orchestrator.core.workflows import BackendSpec
from orchestrator.processes.children import Finished
from orchestrator.project.links import stays_inside

_WEB_TOOLS = ("WebFetch", "WebSearch")
# The switches named CLAUDE_CODE_USE_..., and the variables that each cloud logs in with.
_CLOUD_KEYS = {
    ("BEDROCK", "MANTLE", "ANTHROPIC_AWS"): ("AWS_",),
    ("VERTEX", "ANTHROPIC_GOOGLE_CLOUD"): ("GOOGLE_", "CLOUDSDK_"),
    ("FOUNDRY",): ("AZURE_",),
}
_ON = re.compile("1|true|yes|on", re.IGNORECASE)
_OWN_ID = re.compile(r"ANTHROPIC_DEFAULT_[A-Z]+_MODEL")
_OWN_KEY = "ORCHESTRATOR_API_KEY"


class ClaudeEvents(EventReader):
    result: dict[str, Any] | None = None
    resets_at: float = 0

    def take(self, event: object) -> None:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                # The id that an alias stood for, less Bedrock's prefix.
                self.asked = model.rpartition("anthropic.")[2]
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                # The CLI's own words about an error.
                pass
            case {"type": "assistant", "message": {"model": str(model)} as message, "parent_tool_use_id": None}:
                self.served, self.begun = model, True
                match message:
                    case {"content": [{"text": str(text)}]}:
                        self.text = [text]
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                [self.resets_at] = numbers(limit, "resetsAt")
            case {"type": "result", **result}:
                self._take_result({str(key): value for key, value in result.items()})

    def _take_result(self, result: dict[str, Any]) -> None:
        self.result, self.ended, self.usage = result, True, None
        self.cost = numbers(result, "total_cost_usd")[0] if "total_cost_usd" in result else None
        # Unlike `usage`, this covers sub-agents and compaction.
        for used in models.values() if isinstance(models := result.get("modelUsage"), dict) else ():
            names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
            fresh, written, cache_read, cache_write = numbers(used, *names)
            self.add_usage(fresh + cache_read + cache_write, written, cache_read, cache_write)
            if isinstance(used, dict) and used.get("costBasis") == "unknown":
                self.cost = None
        for denial in denials if isinstance(denials := result.get("permission_denials"), list) else ():
            self.denied += self._to_allow(denial)
        match result:
            case {"subtype": "error_max_turns"}:
                self.incomplete = TURN_LIMIT
            case {"stop_reason": "refusal"}:
                self.incomplete = REFUSED
            case {"api_error": "max_output_tokens"} | {"stop_reason": "max_tokens"}:
                self.incomplete = CUT_OFF
            case {"is_error": False, "result": str(text)}:
                self.text = [text]

    def _to_allow(self, denial: object) -> list[str]:
        match denial:
            case {"tool_name": "Bash", "tool_input": {"command": str(command)}}:
                return self.grants.for_command(command)
            case {"tool_name": str(tool), "tool_input": {"file_path": str(path)}}:
                return self.grants.for_file("Read" if tool == "Read" else "Edit", path, by_path=True)
            case {"tool_name": str(tool)}:
                return [WEB if tool in _WEB_TOOLS else TOOL + tool]
        return []

    def error(self, finished: Finished) -> CallError | None:
        result = self.result or {}
        if self.incomplete or not result.get("is_error"):
            return None
        message = str(result.get("result") or result.get("errors") or result.get("subtype"))
        match result:
            case {"subtype": "error_max_budget_usd", "stop_reason": "end_turn"}:
                # The request that passed the budget also finished the work, which must not be paid for again.
                return None
            case {"subtype": "error_max_budget_usd"}:
                return ShareSpentError("claude reached its share of the budget", spent=self.spent())
            case {"api_error": "usage_limit_reached"}:
                wait = max(self.resets_at - time.time(), 0) if self.resets_at else None
                return AccountError(message, "quota", wait, spent=self.spent())
            case {"api_error": "connection_failed"}:
                return TransientError(message, spent=self.spent())
        code = " ".join(str(result.get(key)) for key in ("api_error", "api_error_type", "terminal_reason"))
        # Every refused request ends with this reason, and elsewhere the word means a fault of the server.
        return self.failure(message, result.get("api_error_status"), code.removesuffix("api_error"))


class Claude(CodingAgent):
    reports_cost = True
    enforces_budget = True
    package = "@anthropic-ai/claude-code"
    login = "Run `claude auth login`, or set ANTHROPIC_API_KEY"
    event_reader = ClaudeEvents
    refused_efforts = ("minimal",)

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        variables = {**inherited("CLAUDE_CODE_USE_", "ANTHROPIC_DEFAULT_"), **_users_variables()}
        on = {name.removeprefix("CLAUDE_CODE_USE_") for name, value in variables.items() if _ON.fullmatch(str(value))}
        self._cloud_keys = [prefix for clouds, keys in _CLOUD_KEYS.items() if on & set(clouds) for prefix in keys]
        # A full id says exactly what will run. But a cloud or a gateway has ids of its own, which only the CLI knows.
        if (self._cloud_keys and self.own_key() is None) or any(map(_OWN_ID.fullmatch, variables)):
            self.runtime = ""

    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        # Without the repository's settings, it reads only the CLAUDE.md and rules of a folder that is added by name.
        folders = [] if call.repo_settings else folders_down_to(grants.cwd)
        # It would follow a link from there to any file, so then it reads none and we pass on what is safe.
        reads_own = not folders or all(stays_inside(file, folders[0]) for file in _own_instructions(grants.cwd))
        besides = grants.cwd / "CLAUDE.md" if reads_own else None
        skipped = instructions(folders, "CLAUDE.md", "AGENTS.md", besides=besides)
        (scratch / "system.md").write_text(paragraphs(call.system, *skipped, grants.notice()), errors="replace")
        (scratch / "settings.json").write_text(json.dumps(self._settings(call, grants, reads_own)))
        arguments = [
            *("--print", "--verbose", "--no-session-persistence"),
            *("--input-format=stream-json", "--output-format=stream-json"),
            *option("--model", call.model),
            *option("--effort", call.effort),
            *option("--max-turns", self.spec.max_turns),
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
        turn = {"type": "user", "message": {"role": "user", "content": request(call)}, "client_composed": True}
        key = self.own_key()
        keys = inherited("ANTHROPIC_", "CLAUDE_CODE_", *self._cloud_keys) if key is None else {_OWN_KEY: key}
        return Launch(arguments, json.dumps(turn) + "\n", {**keys, "CLAUDECODE": ""})

    def _settings(self, call: Call, grants: Grants, reads_own: bool) -> dict[str, Any]:
        """Variables go here, because those in the user's settings would win over the process's own."""
        env = {
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_RETRY_WATCHDOG": "0",
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
            "CLAUDE_CODE_EFFORT_LEVEL": call.effort or "auto",
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1" if reads_own else "0",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        }
        if call.max_tokens:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(call.max_tokens)
        escaped = (re.sub(r"([\\()])", r"\\\1", command) for command in grants.commands)
        allow = [*(["Bash"] if grants.shell else (f"Bash({command} *)" for command in escaped)), *grants.tools]
        permissions = {"allow": [*allow, *(_WEB_TOOLS if grants.web else ())], "additionalDirectories": grants.folders}
        settings: dict[str, Any] = {"env": env, "permissions": permissions}
        if self.own_key() is not None:
            logins = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
            env |= dict.fromkeys([*logins, *(f"CLAUDE_CODE_USE_{c}" for clouds in _CLOUD_KEYS for c in clouds)], "")
            # This comes before a subscription, and keeps the key itself off the disk.
            settings["apiKeyHelper"] = f"printenv {_OWN_KEY}"
        if self.spec.base_url:
            env |= {"ANTHROPIC_BASE_URL": self.spec.base_url, "ANTHROPIC_CUSTOM_HEADERS": ""}
        return settings


def _users_variables() -> dict[str, Any]:
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    try:
        return dict(read_jsonc(folder / "settings.json").get("env", {}))
    except (CallError, OSError, TypeError, ValueError):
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
        *(_WEB_TOOLS if grants.web else ()),
        *(tool.partition("(")[0] for tool in grants.tools),
    ]


create = Claude
