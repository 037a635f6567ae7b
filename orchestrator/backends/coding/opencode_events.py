"""OpenCode's events. It enforces no limit on turns, cost or retries, so we end it at the right one."""

import re
import time
from collections.abc import Mapping
from typing import ClassVar

from orchestrator.backends.coding.event_reader import (
    CUT_OFF,
    LONGEST_WAIT,
    REFUSED,
    RETRIES,
    TURN_LIMIT,
    EventReader,
    Kind,
    numbers,
    usage_of,
)
from orchestrator.backends.coding.grants import TOOL, WEB
from orchestrator.backends.failures import retry_after
from orchestrator.core.errors import AccountError, CallError, ShareSpentError
from orchestrator.processes.children import Finished

WEB_TOOLS = ("webfetch", "websearch")
_DENIALS = ("prevents you from using this specific tool call", "rejected permission")
_LOGGED_CAUSE = re.compile(r'message=failed .{0,200}?error="((?:\\.|[^"\\])*+)"')


class OpenCodeEvents(EventReader):
    kinds: ClassVar[Mapping[str, Kind]] = {
        "bash": "command",
        **dict.fromkeys(("edit", "write", "apply_patch"), "edit"),
        **dict.fromkeys(("read", "glob", "grep", "list"), "read"),
    }
    failed: CallError | None = None
    turns = 0
    # By our plugin's word. The last step may be followed by another, such as for a summary.
    busy = False

    def is_over(self) -> bool:
        return (self.ended or self.failed is not None) and not self.busy

    def take(self, event: object) -> None:
        match event:
            case {"type": "step_start"}:
                self.text, self.begun, self.ended = [], True, False
            case {"type": "text", "part": {"text": str(text)}}:
                self.text.append(f"\n{text}" if self.text else text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)} as part}:
                self.use_tool(tool, state.get("input"))
                if any(denial in str(state.get("error")) for denial in _DENIALS):
                    self.deny(self._to_allow(part))
            case {"type": "busy", "sessions": sessions}:
                self.busy = bool(sessions)
            case {"type": "step_finish", "part": {"tokens": dict(tokens), "reason": reason} as part}:
                self._take_step(tokens, numbers(part, "cost")[0], reason)
            case {"type": "retry", "message": str(message)}:
                attempt, due = numbers(event, "attempt", "next")
                if (wait := due / 1000 - time.time()) > LONGEST_WAIT or attempt > RETRIES:
                    # Its own waits are short, and say nothing about the provider.
                    self.failed = self.failure(message, 429, wait=wait if wait > LONGEST_WAIT else None)
                    self.stop_early = True
            case {"type": "error", "error": {"name": str(name), "data": dict(data)}}:
                self.failed = self._failure_of(name, data)

    def _take_step(self, tokens: dict[str, object], cost: float, reason: object) -> None:
        fresh, written, reasoning = numbers(tokens, "input", "output", "reasoning")
        cache_read, cache_write = numbers(tokens.get("cache"), "read", "write")
        # It reports 0 for a model whose price it does not know.
        self.cost = (self.cost or 0) + cost or None
        self.add_request(usage_of(fresh + cache_read + cache_write, written + reasoning, cache_read, cache_write))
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
                return [WEB if tool in WEB_TOOLS else TOOL + tool]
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
