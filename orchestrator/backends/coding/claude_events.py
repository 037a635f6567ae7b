"""Claude Code's events."""

import os
import re
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from orchestrator.backends.coding.event_reader import (
    CUT_OFF,
    LONGEST_WAIT,
    REFUSED,
    TURN_LIMIT,
    EventReader,
    Kind,
    numbers,
    total,
    usage_of,
)
from orchestrator.backends.coding.grants import SHELL, TOOL, WEB, Grants
from orchestrator.backends.coding.sandbox import needs_of
from orchestrator.core.calls import Call, Usage
from orchestrator.core.errors import AccountError, CallError, ShareSpentError, TransientError
from orchestrator.processes.children import Finished

WEB_TOOLS = ("WebFetch", "WebSearch")
_OUTSIDE = re.compile(r"""(?<=[^;&|(][ >])['"]?((?:/(?!dev/)|\.\./|~/)[^\s;&|'"()]+)""")
_REQUEST_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeEvents(EventReader):
    kinds: ClassVar[Mapping[str, Kind]] = {
        "Bash": "command",
        **dict.fromkeys(("Edit", "Write", "NotebookEdit"), "edit"),
        **dict.fromkeys(("Read", "Grep", "Glob"), "read"),
    }

    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        super().__init__(call, grants, max_turns)
        self.result: dict[str, Any] | None = None
        self.resets_at: float = 0
        self._gave_up: CallError | None = None
        # A background task can start another turn after a result.
        self._working = False
        self._unconfined = False
        # The tokens of the request that is being answered, and the tool calls that have no result yet, by id.
        self._streaming: dict[Any, Any] = {}
        self._open_calls: dict[str, object] = {}
        self._refused: set[str] = set()

    def take(self, event: object) -> None:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model), **rest}:
                # The id that an alias stood for, less Bedrock's prefix.
                self.asked = model.rpartition("anthropic.")[2]
                # An administrator's settings win over ours.
                if self.grants.sandboxed and rest.get("sandbox_enabled") is False:
                    self._unconfined = self.stop_early = True
            case {"type": "system", "subtype": "status", "status": "requesting"}:
                self._working = True
            case {"type": "system", "subtype": "api_retry", **rest}:
                if (wait := numbers(event, "retry_delay_ms")[0] / 1000) > LONGEST_WAIT:
                    self._gave_up = self.failure(str(rest.get("error")), rest.get("error_status"), wait=wait)
                    self.stop_early = True
            case {"type": "system", "subtype": "permission_denied", "tool_use_id": str(number)}:
                self._take_denial(number, self._open_calls.pop(number, None))
            case {"type": "stream_event", "event": {"type": "message_start", "message": {"usage": dict(used)}}}:
                self._streaming = used
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": dict(used)}}:
                used = self._streaming | {name: count for name, count in used.items() if count}
                self.add_request(_usage(used, _REQUEST_TOKENS))
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                # The CLI's own words about an error.
                pass
            case {"type": "assistant", "message": {"model": str(model)} as message, **rest}:
                is_main = not rest.get("parent_tool_use_id")
                self.served, self.begun = model if is_main else self.served, True
                for block in _listed(message.get("content")):
                    self._take_block(block, is_main)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._take_tool_result(block)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                [self.resets_at] = numbers(limit, "resetsAt")
            case {"type": "result", **result}:
                self._take_result({str(key): value for key, value in result.items()})

    def is_over(self) -> bool:
        return self.ended and not self._working

    def lacks_sandbox(self, finished: Finished) -> bool:
        return self._unconfined or (not self.begun and "sandbox required but unavailable" in finished.stderr)

    def _take_block(self, block: object, is_main: bool) -> None:
        match block:
            case {"text": str(text)} if is_main:
                self.text = [text]
            case {"type": "tool_use", "id": str(number), "name": str(tool), "input": arguments}:
                self._open_calls[number] = {"tool_name": tool, "tool_input": arguments}
                self.use_tool(tool, arguments)

    def _take_tool_result(self, block: object) -> None:
        match block:
            case {"tool_use_id": str(number), "content": printed, **rest}:
                match self._open_calls.pop(number, None), printed:
                    case {"tool_name": "Bash"}, str(text) if self.grants.sandboxed:
                        if rest.get("is_error") or "</sandbox_violations>" in text:
                            self.deny(needs_of(text, self.grants))

    def _take_denial(self, number: str, use: object) -> None:
        if use and number not in self._refused:
            self._refused.add(number)
            self.deny(self._to_allow(use))

    def _take_result(self, result: dict[str, Any]) -> None:
        self.result, self.ended, self._working = result, True, False
        # Unlike `usage`, this covers sub-agents and compaction.
        models = list(found.values()) if isinstance(found := result.get("modelUsage"), dict) else []
        is_priced = not any(isinstance(used, dict) and used.get("costBasis") == "unknown" for used in models)
        self.cost = numbers(result, "total_cost_usd")[0] if is_priced and "total_cost_usd" in result else None
        self.settle(total(*(_usage(used, _MODEL_TOKENS) for used in models)))
        for place, denial in enumerate(_listed(result.get("permission_denials"))):
            if isinstance(denial, dict):
                self._take_denial(str(denial.get("tool_use_id", place)), denial)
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
                needs = self.grants.for_command(command)
                if self.grants.sandboxed or needs == [SHELL]:
                    # Even a command that is granted is refused when it names a file outside the agent's folders.
                    paths = map(os.path.expanduser, _OUTSIDE.findall(command))
                    needs = list(dict.fromkeys(need for path in paths for need in self.grants.for_write(path))) or needs
                return needs
            case {"tool_name": str(tool), "tool_input": {"file_path": str(path)}}:
                return self.grants.for_file("Read" if tool == "Read" else "Edit", path, by_path=True)
            case {"tool_name": str(tool)}:
                return [WEB if tool in WEB_TOOLS else TOOL + tool]
        return []

    def error(self, finished: Finished) -> CallError | None:
        result = self.result or {}
        if self._gave_up:
            return self._gave_up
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


def _usage(used: object, names: tuple[str, ...]) -> Usage:
    fresh, written, cache_read, cache_write = numbers(used, *names)
    return usage_of(fresh + cache_read + cache_write, written, cache_read, cache_write)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []
