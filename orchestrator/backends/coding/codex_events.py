"""Codex's events, and its transcript, which alone has each request's tokens and every refused command."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.event_reader import CUT_OFF, REFUSED, EventReader, numbers, usage_of
from orchestrator.backends.coding.grants import SHELL, Grants
from orchestrator.backends.coding.sandbox import needs_of
from orchestrator.backends.coding.transcripts import Transcripts, decoded
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import AccountError, CallError
from orchestrator.processes.children import Finished

_NO_LOGIN = ("Missing environment variable", "Your access token could not be refreshed")
_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
_RESET = re.compile(r"try again at (?:(\w{3} \d\d?)\w\w(, \d{4}) )?(\d\d?:\d\d [AP]M)", re.IGNORECASE)

_TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_FAILED = re.compile(r'(?:exited with code|Exit code:|"exit_code": ?) ?[1-9]')
_PATCH_REFUSED = "patch rejected: writing outside"
_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n\\]+)")


class CodexEvents(EventReader):
    def __init__(self, call: Call, grants: Grants, max_turns: int | None = None) -> None:
        super().__init__(call, grants, max_turns)
        self.failed: str | None = None
        self._transcripts: Transcripts | None = None
        self._answered: set[str] = set()
        self._open_calls: dict[str, str] = {}
        self._items: set[str] = set()
        # Of the whole conversation, earlier tries included.
        self._whole = Usage(0, 0)

    def watch(self, transcript: Path) -> None:
        self._transcripts = Transcripts(transcript, "**/*.jsonl")
        for _ in self._transcripts.new_records():
            pass

    def look(self) -> None:
        for record in self._transcripts.new_records() if self._transcripts else ():
            match record:
                case {"type": "token_usage_record", "payload": {"usage": used} as payload}:
                    # A sub-agent's transcript may begin with a copy of its parent's.
                    number = f"{payload.get('response_id')} {payload.get('turn_token_usage')}"
                    if number not in self._answered:
                        self._answered.add(number)
                        self.add_request(usage_of(*numbers(used, *_TOKENS)))
                case {"type": "response_item", "payload": {"call_id": str(number), "output": output}}:
                    self._take_output(self._open_calls.pop(number, ""), output)
                case {"type": "response_item", "payload": {"call_id": str(number)} as payload}:
                    self._open_calls[number] = str(payload.get("arguments") or payload.get("input"))

    def is_over(self) -> bool:
        return self.ended or bool(self.failed or self.incomplete)

    def take(self, event: object) -> None:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text, self.begun = [text], True
            case {"item": {"type": str(kind)} as item} if kind != "error":
                self.begun = True
                self._take_item(item)
            case {"type": "turn.completed", "usage": usage}:
                self._whole, self.ended = usage_of(*numbers(usage, *_TOKENS)), True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                if "Incomplete response returned" in message:
                    self.incomplete = CUT_OFF if "max_output_tokens" in message else f"{REFUSED}: {message}"
                else:
                    self.failed = message

    def _take_item(self, item: Mapping[Any, Any]) -> None:
        if item.get("status") == "failed":
            self._take_needs(needs_of(str(item.get("aggregated_output")), self.grants))
        # An item comes when it starts and again when it ends.
        if (number := str(item.get("id"))) in self._items:
            return
        self._items.add(number)
        match item:
            case {"type": "command_execution", "command": str(command)}:
                self.act("command", _without_shell(command))
            case {"type": "file_change", "changes": list(changes)}:
                for change in changes:
                    self.act("edit", str(change.get("path") if isinstance(change, dict) else change))
            case {"type": "mcp_tool_call" | "collab_tool_call" | "web_search" as kind}:
                self.act("tool", str(item.get("tool") or kind))

    def _take_output(self, arguments: str, output: object) -> None:
        """A refused patch has no event, and nor has a command that the sandbox stopped at once."""
        parts = output if isinstance(output, list) else [{"text": output}]
        text = "\n".join(str(part.get("text")) for part in parts if isinstance(part, dict))
        if _PATCH_REFUSED in text:
            self._take_needs([need for path in _PATCHED.findall(arguments) for need in self.grants.for_write(path)])
        elif not self.grants.sandboxed and _FAILED.search(text) and "bwrap" in text:
            match decoded(arguments.encode(errors="replace")):
                case {"cmd": str(command)}:
                    self._take_needs(self.grants.for_command(command))
                case _:
                    self._take_needs([SHELL])
        elif _FAILED.search(text):
            # A script that runs commands prints their results as JSON.
            self._take_needs(needs_of(text.replace("\\n", "\n").replace('\\"', '"'), self.grants))

    def _take_needs(self, needs: list[str]) -> None:
        """The events, the transcript and the log may each tell of the same denial."""
        self.deny([need for need in dict.fromkeys(needs) if need not in self.denied])

    def reply(self, name: str, finished: Finished) -> Reply:
        violations = (line for line in finished.stderr.splitlines() if "sandbox violation" in line)
        self._take_needs(needs_of("\n".join(violations), self.grants))
        if not self.requests:
            self.settle(self._whole)
        return super().reply(name, finished)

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


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", line]:
                return line
    return command
