"""Gemini CLI. Effort, retries and turns have no flags, so it gets a home of its own with our settings on the user's."""

import json
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, Try, inherited, option, variable
from orchestrator.backends.coding.event_reader import RETRIES
from orchestrator.backends.coding.gemini_events import TELEMETRY, WEB_TOOLS, GeminiEvents
from orchestrator.backends.coding.grants import READ_ONLY, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, with_briefing
from orchestrator.backends.coding.settings import mirror, read_jsonc
from orchestrator.core.calls import NO_MODEL, Call
from orchestrator.project.data import read_catalog_file
from orchestrator.routing.keys import lookup, merged

_SHELL_TOOL = "run_shell_command"
_READ_TOOLS = ("glob", "grep_search", "list_directory", "read_file", "read_many_files", "update_topic", "write_todos")


class Gemini(CodingAgent):
    package = "@google/gemini-cli"
    login = "Set GEMINI_API_KEY. Run `gemini` to sign in only if you have a Code Assist Standard or Enterprise licence"
    event_reader = GeminiEvents
    refused_efforts = ("xhigh", "max")

    def find_session(self, transcript: Path) -> str | None:
        # Each try copies the conversation into a file of its own.
        files = sorted(transcript.glob("*/chats/*.jsonl"), key=lambda file: file.stat().st_mtime_ns, reverse=True)
        return next((str(file) for file in files if b'"type":"gemini"' in file.read_bytes()), None)

    def launch(self, this: Try) -> Launch:
        call, grants, scratch = this.call, this.grants, this.scratch
        home = Path(variable(call, "GEMINI_CLI_HOME") or Path.home())
        # Leaving out `tmp`, `history` and `projects.json` keeps our sessions out of the user's list.
        own = ("settings.json", "policies", "tmp", "history", "projects.json")
        folder = mirror(home / ".gemini", scratch / ".gemini", without=own)
        (folder / "tmp").symlink_to(this.transcript)
        users = read_jsonc(home / ".gemini" / "settings.json")
        settings = merged(users, self._settings(this, users))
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
            telemetry = {"ENABLED": "true", "TARGET": "local", "LOG_PROMPTS": "false", "OUTFILE": scratch / TELEMETRY}
            env |= {f"GEMINI_TELEMETRY_{name}": str(value) for name, value in telemetry.items()}
        arguments = ["--output-format=stream-json", "--approval-mode=default", *option("--model", call.model)]
        arguments += option("--session-file", this.session)
        skipped = [] if call.repo_settings else instructions(folders_down_to(grants.cwd), *_instruction_names(settings))
        return Launch(arguments, this.turn(with_briefing(call, *skipped, grants.notice())), env)

    def _settings(self, this: Try, users: dict[str, Any]) -> dict[str, Any]:
        call, grants = this.call, this.grants
        model = lookup(users, "model.name") if call.model in NO_MODEL else call.model
        overrides = [*(lookup(users, "modelConfigs.customOverrides") or []), *_overrides(call, str(model or ""))]
        # Empty fallback chains, or on a rate limit it would silently move to a more expensive model.
        chains: dict[str, list[str]] = {"lite": [], "default": [], "preview": []}
        return {
            "general": {"maxAttempts": RETRIES + 1},
            "model": {"maxSessionTurns": this.max_turns} if this.max_turns else {},
            "modelConfigs": {"customOverrides": overrides, "modelChains": chains},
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


def _overrides(call: Call, model: str) -> list[dict[str, Any]]:
    """The limit on output, and the effort. The API refuses a request that has both a level and a budget."""
    changes: list[tuple[dict[str, Any], dict[str, Any]]] = []
    if call.max_tokens:
        changes.append(({"isChatModel": True}, {"maxOutputTokens": call.max_tokens}))
    if call.effort:
        known = read_catalog_file("coding_agents.toml")["gemini"]
        level = {"thinkingConfig": {"thinkingLevel": call.effort.upper()}}
        budget = {"thinkingConfig": {"thinkingBudget": known["thinking_budgets"][call.effort]}}
        if model.startswith("auto") or not any(map(str.isdigit, model)):
            # The CLI will choose the model, whose settings extend one of these.
            changes += [({"model": "chat-base-3"}, level), ({"model": "chat-base-2.5"}, budget)]
        else:
            is_budgeted = model.startswith(tuple(known["budgeted_models"]))
            changes.append(({"isChatModel": True}, budget if is_budgeted else level))
    return [{"match": match, "modelConfig": {"generateContentConfig": change}} for match, change in changes]


def _instruction_names(settings: dict[str, Any]) -> list[str]:
    names = settings["context"].get("fileName", [])
    return [*([names] if isinstance(names, str) else names), "GEMINI.md"]


def _policy(grants: Grants) -> str:
    """Rules that deny whatever is not granted, even where the user's own rules allow it."""
    import tomlkit

    tools = [*_READ_TOOLS, *(("replace", "write_file") if grants.edit else ()), *(WEB_TOOLS if grants.web else ())]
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
