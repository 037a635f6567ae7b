"""Gemini CLI's events, and its transcript, which alone has each request's tokens."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import astuple

from orchestrator.backends.coding.event_reader import (
    CUT_OFF,
    REFUSED,
    TURN_LIMIT,
    EventReader,
    Kind,
    numbers,
    total,
    usage_of,
)
from orchestrator.backends.coding.grants import TOOL, WEB, Grants
from orchestrator.backends.coding.transcripts import Transcripts
from orchestrator.core.calls import Call, Usage
from orchestrator.core.errors import AccountError, CallError
from orchestrator.processes.children import Finished

WEB_TOOLS = ("google_web_search", "web_fetch")
_NOT_LOGGED_IN = 41
# An exit code is the HTTP status modulo 256.
_STATUS_OF_EXIT = {status % 256: status for status in (400, 401, 402, 403, 408, 429, 500, 502, 503, 504, 529)}
_STATUS = re.compile(r'"code\\*": ?([45]\d\d)\b')
_USED_UP = re.compile(r"credits are depleted|spend(ing)? cap|quota will reset after \d+[hm]")
_WAIT = re.compile(r"(?:retry in|retry after|reset after) (?:(\d{1,4})h)?(?:(\d{1,4})m)?(\d{1,6}(?:\.\d+)?)s")
# Its events do not say why a reply ended. Its telemetry does, for each request; a subagent's have another role.
TELEMETRY = "telemetry.log"
_FINISH = re.compile(rb'"finish_reasons": \[([^\]]*)\],\s*"role": "main"')


class GeminiEvents(EventReader):
    kinds: ClassVar[Mapping[str, Kind]] = {
        "run_shell_command": "command",
        **dict.fromkeys(("replace", "write_file"), "edit"),
        **dict.fromkeys(("glob", "grep_search", "list_directory", "read_file", "read_many_files"), "read"),
    }
    failed: dict[Any, Any] | None = None

    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        super().__init__(call, grants, max_turns)
        # The tool calls that have no result yet.
        self.open_calls: dict[str, object] = {}
        self._transcripts: Transcripts | None = None
        # A message is written again whenever it changes, and copied when its conversation is continued.
        self._counted: set[str] = set()

    def watch(self, transcript: Path) -> None:
        self._transcripts = Transcripts(transcript, "*/chats/**/*.jsonl")
        self._counted = {number for number, _ in self._new_answers()}

    def look(self) -> None:
        for number, tokens in self._new_answers():
            if number not in self._counted and not self.ended:
                self._counted.add(number)
                self.add_request(_usage(tokens, "input", "output", "cached", "total"))

    def _new_answers(self) -> Iterator[tuple[str, object]]:
        for record in self._transcripts.new_records() if self._transcripts else ():
            match record:
                case {"id": str(number), "tokens": dict(tokens)}:
                    yield number, tokens

    def take(self, event: object) -> None:
        match event:
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.text.append(text)
                self.begun = True
            case {"type": "tool_use", "tool_id": str(number), **use}:
                self.text, self.begun, self.open_calls[number] = [], True, event
                self.use_tool(str(use.get("tool_name")), use.get("parameters"))
            case {"type": "tool_result", "tool_id": str(number)}:
                self.deny(self._to_allow(self.open_calls.pop(number, None), event))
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
        if (file := scratch / TELEMETRY).exists() and (reasons := _FINISH.findall(file.read_bytes())):
            found = CUT_OFF if b"length" in reasons[-1] else REFUSED if b"content_filter" in reasons[-1] else None
            self.incomplete = self.incomplete or found

    def _take_usage(self, models: dict[str, object]) -> None:
        names = ("input_tokens", "output_tokens", "cached", "total_tokens")
        usages = {model: usage for model, used in models.items() if any(astuple(usage := _usage(used, *names)))}
        self.served = max(usages, key=lambda model: usages[model].input_tokens, default=None)
        self.look()
        self.settle(total(*usages.values()))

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
                return [WEB if tool in WEB_TOOLS else TOOL + tool]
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


def _usage(used: object, *names: str) -> Usage:
    read, written, cached, whole = numbers(used, *names)
    # Thoughts are billed as output, and counted only in the total.
    return usage_of(read, max(written, whole - read), cached)
