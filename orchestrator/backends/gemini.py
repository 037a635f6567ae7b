"""Gemini CLI. Effort, retries and turns have no flags, so it gets a home of its own with our settings on the user's."""

import json
import re
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, inherited, option, variable
from orchestrator.backends.coding.event_reader import CUT_OFF, REFUSED, TURN_LIMIT, EventReader, numbers
from orchestrator.backends.coding.grants import READ_ONLY, TOOL, WEB, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, with_briefing
from orchestrator.backends.coding.settings import mirror, read_jsonc
from orchestrator.core.calls import Call
from orchestrator.core.errors import AccountError, CallError
from orchestrator.processes.children import Finished
from orchestrator.routing.keys import lookup, merged

_SHELL_TOOL = "run_shell_command"
_READ_TOOLS = ("glob", "grep_search", "list_directory", "read_file", "read_many_files", "update_topic", "write_todos")
_WEB_TOOLS = ("google_web_search", "web_fetch")
_NOT_LOGGED_IN = 41
# An exit code is the HTTP status modulo 256.
_STATUS_OF_EXIT = {status % 256: status for status in (400, 401, 402, 403, 408, 429, 500, 502, 503, 504, 529)}
_STATUS = re.compile(r'"code\\*": ?([45]\d\d)\b')
_USED_UP = re.compile(r"credits are depleted|spend(ing)? cap|quota will reset after \d+[hm]")
_WAIT = re.compile(r"(?:retry in|retry after|reset after) (?:(\d{1,4})h)?(?:(\d{1,4})m)?(\d{1,6}(?:\.\d+)?)s")
# Its events do not say why a reply ended. Its telemetry does, for each request; a subagent's have another role.
_TELEMETRY = "telemetry.log"
_FINISH = re.compile(rb'"finish_reasons": \[([^\]]*)\],\s*"role": "main"')


class GeminiEvents(EventReader):
    failed: dict[Any, Any] | None = None

    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        super().__init__(call, grants, max_turns)
        # The tool calls that have no result yet.
        self.open_calls: dict[str, object] = {}

    def take(self, event: object) -> None:
        match event:
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.text.append(text)
                self.begun = True
            case {"type": "tool_use", "tool_id": str(number)}:
                self.text, self.begun, self.open_calls[number] = [], True, event
            case {"type": "tool_result", "tool_id": str(number)}:
                self.denied += self._to_allow(self.open_calls.pop(number, None), event)
            case {"type": "error", "message": str(message)} if "execution blocked" not in message:
                # A loop, a blocked or empty reply, or the turn limit.
                self.incomplete = message
            case {"type": "result", "stats": {"models": dict(models)}}:
                self._take_usage(models)
                self.ended = True
                match event:
                    case {"error": {"type": "FatalTurnLimitedError"}}:
                        self.incomplete = TURN_LIMIT
                    case {"error": dict(error)}:
                        self.failed = error

    def read_files(self, scratch: Path) -> None:
        if (file := scratch / _TELEMETRY).exists() and (reasons := _FINISH.findall(file.read_bytes())):
            found = CUT_OFF if b"length" in reasons[-1] else REFUSED if b"content_filter" in reasons[-1] else None
            self.incomplete = self.incomplete or found

    def _take_usage(self, models: dict[str, object]) -> None:
        most = 0.0
        for model, used in models.items():
            read, written, cached, total = numbers(used, "input_tokens", "output_tokens", "cached", "total_tokens")
            # Thoughts are billed as output, and counted only in the total.
            self.add_usage(read, max(written, total - read), cached)
            if total > most:
                self.served, most = model, total

    def _to_allow(self, use: object, result: object) -> list[str]:
        match result:
            case {"error": {"type": "policy_violation" | "path_not_in_workspace"}}:
                pass
            case {"error": {"message": str(message)}} if "Path not in workspace" in message:
                pass
            case _:
                return []
        match use:
            case {"tool_name": "run_shell_command", "parameters": {"command": str(command)}}:
                return self.grants.for_command(command)
            case {"tool_name": str(tool), "parameters": {"file_path": str(path)}}:
                return self.grants.for_file(tool, path)
            case {"tool_name": str(tool), "parameters": {"dir_path": str(path)}}:
                return self.grants.for_file(tool, f"{path}/*")
            case {"tool_name": str(tool)}:
                return [WEB if tool in _WEB_TOOLS else TOOL + tool]
        return []

    def error(self, finished: Finished) -> CallError | None:
        if finished.returncode == _NOT_LOGGED_IN:
            return AccountError(finished.stderr.strip()[-500:], "login", spent=self.spent())
        if self.failed is None:
            return None
        message = str(self.failed.get("message"))
        wait = None
        if said := _WAIT.search(message):
            wait = sum(float(part or 0) * unit for part, unit in zip(said.groups(), (3600, 60, 1), strict=True))
        if _USED_UP.search(message):
            return AccountError(message, "quota", wait, spent=self.spent())
        quoted = _STATUS.search(message)
        status = int(quoted[1]) if quoted else _STATUS_OF_EXIT.get(finished.returncode)
        return self.failure(message, status, wait=wait)


class Gemini(CodingAgent):
    package = "@google/gemini-cli"
    login = "Run `gemini` once to sign in, or set GEMINI_API_KEY"
    event_reader = GeminiEvents
    refused_efforts = ("xhigh", "max")

    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        home = Path(variable(call, "GEMINI_CLI_HOME") or Path.home())
        # Leaving out `tmp`, `history` and `projects.json` keeps our sessions out of the user's list.
        own = ("settings.json", "policies", "tmp", "history", "projects.json")
        folder = mirror(home / ".gemini", scratch / ".gemini", without=own)
        users = read_jsonc(home / ".gemini" / "settings.json")
        settings = merged(users, self._settings(call, grants, lookup(users, "modelConfigs.customOverrides") or []))
        (folder / "settings.json").write_text(json.dumps(settings))
        mirror(home / ".gemini" / "policies", folder / "policies", without=())
        (folder / "policies" / f"{scratch.name}.toml").write_text(_policy(grants))
        # In an untrusted folder, this is the one place where it still looks for a key.
        if env_file := next((f for f in (home / ".gemini" / ".env", home / ".env") if f.is_file()), None):
            (scratch / ".env").symlink_to(env_file.absolute())
        key = self.own_key()
        env = {
            **(inherited("GEMINI_", "GOOGLE_") if key is None else {"GEMINI_API_KEY": key}),
            **({"GOOGLE_GEMINI_BASE_URL": self.spec.base_url} if self.spec.base_url else {}),
            "GEMINI_CLI_HOME": str(scratch),
            "GEMINI_CLI_TRUST_WORKSPACE": "true" if call.repo_settings else "false",
            "NO_BROWSER": "true",
        }
        # It has one destination for telemetry, and the user's own may be an audit log.
        if not (lookup(users, "telemetry.enabled") or variable(call, "GEMINI_TELEMETRY_ENABLED") in ("true", "1")):
            telemetry = {"ENABLED": "true", "TARGET": "local", "LOG_PROMPTS": "false", "OUTFILE": scratch / _TELEMETRY}
            env |= {f"GEMINI_TELEMETRY_{name}": str(value) for name, value in telemetry.items()}
        arguments = ["--output-format=stream-json", "--approval-mode=default", *option("--model", call.model)]
        skipped = [] if call.repo_settings else instructions(folders_down_to(grants.cwd), *_instruction_names(settings))
        return Launch(arguments, with_briefing(call, *skipped, grants.notice()), env)

    def _settings(self, call: Call, grants: Grants, overrides: list[Any]) -> dict[str, Any]:
        generation: dict[str, Any] = {"maxOutputTokens": call.max_tokens} if call.max_tokens else {}
        if call.effort:
            generation["thinkingConfig"] = {"thinkingLevel": call.effort.upper()}
        override = {"match": {"isChatModel": True}, "modelConfig": {"generateContentConfig": generation}}
        # Empty fallback chains, or on a rate limit it would silently move to a more expensive model.
        chains: dict[str, list[str]] = {"lite": [], "default": [], "preview": []}
        return {
            "general": {"maxAttempts": 1},
            "model": {"maxSessionTurns": self.spec.max_turns} if self.spec.max_turns else {},
            "modelConfigs": {"customOverrides": [*overrides, override], "modelChains": chains},
            "experimental": {"dynamicModelConfiguration": True},
            "advanced": {"ignoreLocalEnv": not call.repo_settings},
            # Otherwise any @word in the prompt is replaced by the first file whose name holds that word.
            "context": {"includeDirectories": [*grants.folders], "fileFiltering": {"enableRecursiveFileSearch": False}},
            "security": {
                # This turns off only the trust prompt, with which a headless run in an untrusted folder fails.
                "folderTrust": {"enabled": False},
                "auth": {} if self.own_key() is None else {"selectedType": "gemini-api-key"},
            },
        }


def _instruction_names(settings: dict[str, Any]) -> list[str]:
    names = settings["context"].get("fileName", [])
    return [*([names] if isinstance(names, str) else names), "GEMINI.md"]


def _policy(grants: Grants) -> str:
    """Rules that deny whatever is not granted, even where the user's own rules allow it."""
    import tomlkit

    tools = [*_READ_TOOLS, *(("replace", "write_file") if grants.edit else ()), *(_WEB_TOOLS if grants.web else ())]
    allowed: list[dict[str, Any]] = [{"toolName": [*tools, *grants.tools]}]
    shell = {"toolName": _SHELL_TOOL, "allowRedirection": True, "allowCommandSubstitution": True}
    if grants.shell:
        allowed.append({**shell, "commandRegex": ".*"})
    elif grants.commands:
        allowed += [
            {**shell, "commandPrefix": [*grants.commands]},
            {"toolName": _SHELL_TOOL, "commandPrefix": READ_ONLY},
        ]
    rules = [{**rule, "decision": "allow", "priority": 999} for rule in allowed]
    return tomlkit.dumps({"rule": [*rules, {"toolName": "*", "decision": "deny", "priority": 998}]})


create = Gemini
