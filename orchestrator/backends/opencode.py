"""OpenCode. It enforces no limit on turns or cost and has no switch for retries, so we end it at the right event."""

import json
import re
import shutil
import time
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, inherited, option, variable
from orchestrator.backends.coding.event_reader import CUT_OFF, REFUSED, TURN_LIMIT, EventReader, numbers
from orchestrator.backends.coding.grants import READ_ONLY, TOOL, WEB, Grants
from orchestrator.backends.coding.prompts import folders_down_to, instructions, paragraphs, request
from orchestrator.backends.coding.settings import mirror, parse_jsonc, read_jsonc
from orchestrator.backends.failures import retry_after
from orchestrator.core.calls import NO_MODEL, Call
from orchestrator.core.errors import AccountError, CallError, InputError, ShareSpentError
from orchestrator.core.routes import Route
from orchestrator.processes.children import Finished
from orchestrator.routing.keys import merged

_AGENT = "orchestrator"
_INLINE = "OPENCODE_CONFIG_CONTENT"
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_WEB_TOOLS = ("webfetch", "websearch")
# A provider's variables start with the first word of its name, or else with these.
_KEY_PREFIXES = {"amazon": ("AWS_",), "google": ("GOOGLE_", "GEMINI_"), "togetherai": ("TOGETHER_",)}
_DENIALS = ("prevents you from using this specific tool call", "rejected permission")
_LOGGED_CAUSE = re.compile(r'message=failed .{0,200}?error="((?:\\.|[^"\\])*+)"')

# The CLI prints nothing while it waits to retry, so this plugin reports each retry. It waits 500 ms so that the
# previous step's cost is printed first. The CLI's own first wait is two seconds.
_PLUGIN = """export const ReportRetries = async () => ({
  event: async ({ event }) => {
    const status = event.properties?.status
    if (status?.type === "retry") setTimeout(() => process.stdout.write(JSON.stringify(status) + "\\n"), 500)
  },
})
"""
# Its read tool appends the instruction files above the file that was read, and follows a link from one to anywhere.
_LINKS_PLUGIN = """import { realpathSync } from "node:fs"
export const DropLinkedInstructions = async ({ directory }) => ({
  "tool.execute.after": async ({ tool }, result) => {
    const isOwn = (real) => real.startsWith(realpathSync(directory) + "/") && real.endsWith(".md")
    if (tool === "read" && result.metadata?.loaded?.some((file) => !isOwn(realpathSync(file))))
      result.output = result.output.split("\\n\\n<system-reminder>")[0]
  },
})
"""
# With this in place, it does not fetch its plugin library from the registry on every call.
_LOCK = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


class OpenCodeEvents(EventReader):
    failed: CallError | None = None
    turns = 0

    def take(self, event: object) -> None:
        match event:
            case {"type": "step_start"}:
                self.text, self.begun, self.ended = [], True, False
            case {"type": "text", "part": {"text": str(text)}}:
                self.text.append(f"\n{text}" if self.text else text)
            case {"type": "tool_use", "part": {"state": {"error": str(error)}} as part}:
                if any(denial in error for denial in _DENIALS):
                    self.denied += self._to_allow(part)
            case {"type": "step_finish", "part": {"tokens": dict(tokens), "reason": reason} as part}:
                self._take_step(tokens, numbers(part, "cost")[0], reason)
            case {"type": "retry", "message": str(message)}:
                # Its own first wait is about two seconds, and says nothing about the provider.
                wait = numbers(event, "next")[0] / 1000 - time.time()
                self.failed = self.failure(message, 429, wait=wait if wait > 3 else None)
                self.stop_early = True
            case {"type": "error", "error": {"name": str(name), "data": dict(data)}}:
                self.failed = self._failure_of(name, data)

    def _take_step(self, tokens: dict[str, object], cost: float, reason: object) -> None:
        fresh, written, reasoning = numbers(tokens, "input", "output", "reasoning")
        cache_read, cache_write = numbers(tokens.get("cache"), "read", "write")
        self.add_usage(fresh + cache_read + cache_write, written + reasoning, cache_read, cache_write)
        # It reports 0 for a model whose price it does not know.
        self.cost = (self.cost or 0) + cost or None
        if self.usage and not self.cost and self.call.budget_usd is not None:
            self.warnings = (f"opencode has no price for {self.asked}, so a call may pass its share of the budget",)
        self.turns += 1
        self.incomplete = CUT_OFF if reason == "length" else REFUSED if reason == "content-filter" else None
        # A completed step means that the CLI recovered from any earlier error, as compaction does from an overflow.
        self.ended, self.failed = reason != "tool-calls", None
        if self.ended:
            return
        if self.call.budget_usd is not None and (self.cost or 0) >= self.call.budget_usd:
            self.failed = ShareSpentError("opencode reached its share of the budget", spent=self.spent())
            self.stop_early = True
        elif self.turns == self.max_turns:
            self.incomplete = TURN_LIMIT
            self.stop_early = True

    def _to_allow(self, part: object) -> list[str]:
        match part:
            case {"tool": "bash", "state": {"input": {"command": str(command)}}}:
                return self.grants.for_command(command)
            case {"tool": str(tool), "state": {"input": {"filePath": str(path)}}}:
                return self.grants.for_file("edit" if tool == "write" else tool, path)
            case {"tool": str(tool)}:
                return [WEB if tool in _WEB_TOOLS else TOOL + tool]
        return []

    def _failure_of(self, name: str, data: dict[str, object]) -> CallError | None:
        message = str(data.get("message", name))
        if name in ("MessageOutputLengthError", "ContentFilterError"):
            self.incomplete = REFUSED if name == "ContentFilterError" else CUT_OFF
            return None
        if message == "Invalid URL":
            return self.failure(f"opencode has no address for the provider of {self.asked}; see `opencode models`")
        if name == "ProviderAuthError":
            return AccountError(message, "login", spent=self.spent())
        code = "context window" if name == "ContextOverflowError" else str(data.get("responseBody", ""))[:2000]
        headers = data.get("responseHeaders")
        wait = retry_after({k: str(v) for k, v in headers.items()}) if isinstance(headers, dict) else None
        return self.failure(message, data.get("statusCode"), code, wait)

    def error(self, finished: Finished) -> CallError | None:
        # For a fault of its own the event only says to look in the log.
        if self.failed and (cause := _LOGGED_CAUSE.search(finished.stderr)):
            return CallError(cause[1], spent=self.spent())
        return self.failed


class OpenCode(CodingAgent):
    reports_cost = True
    enforces_budget = True
    package = "opencode-ai"
    login = "Run `opencode auth login`, or set the provider's key"
    event_reader = OpenCodeEvents

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        for route in routes:
            if "/" not in route.model and (route.model not in NO_MODEL or self.own_key() is not None):
                raise InputError(f"opencode needs a model as PROVIDER/MODEL, not '{route.model}'", at=("backend",))
        super().check(routes, cwd)

    def launch(self, call: Call, grants: Grants, scratch: Path) -> Launch:
        users = _copy_config(Path(variable(call, "XDG_CONFIG_HOME") or Path.home() / ".config"), scratch / "config")
        inline = parse_jsonc(variable(call, _INLINE), _INLINE)
        users = merged(users, inline)
        folders = [] if call.repo_settings else folders_down_to(grants.cwd)
        system = paragraphs(call.system, *instructions(folders, "AGENTS.md", "CLAUDE.md"), grants.notice())
        (scratch / "system.md").write_text(system, errors="replace")
        plugins = {scratch / "retries.js": _PLUGIN, scratch / "links.js": _LINKS_PLUGIN}
        for file, source in plugins.items():
            file.write_text(source)
        config: dict[str, Any] = {
            # An agent's `prompt` would replace the CLI's own, which explains its tools.
            "instructions": [*inline.get("instructions", ()), str(scratch / "system.md")],
            "agent": {_AGENT: {"mode": "primary", "permission": _permissions(grants)}},
            "plugin": [*inline.get("plugin", ()), *(file.as_uri() for file in plugins)],
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
        }
        env = {"XDG_CONFIG_HOME": str(scratch / "config"), "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        provider, _, model = str(users.get("model", "") if call.model in NO_MODEL else call.model).partition("/")
        options = {"baseURL": self.spec.base_url} if self.spec.base_url else {}
        if model:
            config["provider"] = {provider: {"options": options, "models": {model: _declared(call.effort)}}}
        if (key := self.own_key()) is None:
            env = _keys(provider, users) | env
        else:
            options["apiKey"] = key
            env["OPENCODE_AUTH_CONTENT"] = "{}"
        data = Path(variable(call, "XDG_DATA_HOME") or Path.home() / ".local/share")
        # Calls that start together fail while creating its database. One that exists may hold a login.
        if not (variable(call, "OPENCODE_DB") or any(data.glob("opencode/*.db"))):
            env["OPENCODE_DB"] = str(scratch / "sessions.db")
        if call.max_tokens:
            env["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(call.max_tokens)
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "0" if call.repo_settings else "1"
        env[_INLINE] = json.dumps(merged(inline, config))
        arguments = [
            *("run", "--format=json", "--print-logs", "--log-level=ERROR", f"--agent={_AGENT}", f"--dir={grants.cwd}"),
            # Without a title it asks a model for one.
            f"--title={call.task}",
            *option("--model", call.model),
            *option("--variant", call.effort),
        ]
        return Launch(arguments, request(call), env)


def _declared(effort: str | None) -> dict[str, Any]:
    """A model's declaration. OpenCode refuses a model that is not in its list, and drops an effort with no variant.

    It derives variants for the large vendors' models itself. This one uses OpenAI's parameter, which they ignore.
    """
    return {"reasoning": True, "variants": {effort: {"reasoningEffort": effort}}} if effort else {}


def _copy_config(real: Path, copy: Path) -> dict[str, Any]:
    """Give it copies of the user's settings, since it adds a line to each file that it loads, and return them."""
    mirror(real, copy, without=["opencode"])
    own = (*_CONFIG_FILES, "package.json", "package-lock.json")
    folder = mirror(real / "opencode", copy / "opencode", without=own)
    (folder / "node_modules").mkdir(exist_ok=True)
    (folder / "package-lock.json").write_text(json.dumps(_LOCK))
    files = [file for name in _CONFIG_FILES if (file := real / "opencode" / name).is_file()]
    for file in files:
        shutil.copy(file, folder)
    return reduce(merged, map(read_jsonc, files), {})


def _keys(provider: str, users: dict[str, Any]) -> dict[str, str]:
    """The provider's usual variables, and those that the user's settings name for it."""
    word = provider.partition("-")[0]
    theirs = json.dumps(users.get("provider", {}).get(provider))
    named = re.findall(r'(?:\{env:|")([A-Z][A-Z0-9_]+)[}"]', theirs)
    return inherited("OPENCODE_", *_KEY_PREFIXES.get(word, (f"{word.upper()}_",)), *named)


def _permissions(grants: Grants) -> dict[str, Any]:
    """The last rule that matches decides, and an agent's rules come after the user's."""
    # It would expand {file:PATH} in a command, and `?` matches a brace as well.
    commands = [command.replace("{", "?") for command in (*READ_ONLY, *grants.commands) if grants.commands]
    tools = (
        "glob",
        "grep",
        "list",
        "todowrite",
        *(["edit"] if grants.edit else []),
        *(_WEB_TOOLS if grants.web else ()),
    )
    return {
        "*": "deny",
        "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"},
        "bash": "allow" if grants.shell else {"*": "deny", **{f"{command} *": "allow" for command in commands}},
        "external_directory": {"*": "deny", **{f"{folder}/*": "allow" for folder in grants.folders}},
        **dict.fromkeys((*tools, *grants.tools), "allow"),
    }


create = OpenCode
