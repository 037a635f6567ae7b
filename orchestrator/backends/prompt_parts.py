"""A call as the parts of a request, in an order that keeps what it shares with other calls at the front."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import Call
from orchestrator.core.prompts import schema_request

# Text, or a file.
Part = str | Attachment
Block = dict[str, Any]

_AFTER_FEEDBACK = "With that in mind, do the task above."


class Prompt(Struct):
    """The user's turn is `shared` and then `own`. With a `cache_key`, `system` and `shared` are to be cached."""

    system: str
    shared: Sequence[Part]
    own: Sequence[Part]
    cache_key: str = ""
    # The schema that the server is to hold the reply to, and whether it is in the vendor's strict subset.
    schema: Mapping[str, Any] | None = None
    strict: bool = False
    logprobs: bool = False

    def content(self, block: Callable[[Part], Block], mark: Block | None) -> str | list[Block]:
        """The user's turn. `mark` goes on the last of the shared blocks, if there are any."""
        parts = [*self.shared, *self.own]
        if not (mark and self.shared) and all(isinstance(part, str) for part in parts):
            return "".join(map(str, parts))
        # Anthropic refuses a block of blanks.
        blocks = [block(part) for part in parts if not isinstance(part, str) or part.strip()]
        if mark and self.shared:
            blocks[len(self.shared) - 1] |= mark
        return blocks


def prompt_of(call: Call, file_parts: Callable[[Attachment], Sequence[Part]], ending: str = "") -> Prompt:
    """`file_parts` gives what is sent for a file. `ending` follows all else in the user's turn."""
    if not (call.attachments or call.cache_key or call.schema):
        return Prompt(call.system, (), (call.message,))
    shared: list[Part] = []
    own: list[Part] = []
    for file in sorted(call.attachments, key=lambda file: not file.shared) if call.cache_key else call.attachments:
        # An image has no field for its name, which a prompt about several may use.
        label = [f"{file.name}:\n"] if file.kind == "image" and len(call.attachments) > 1 else []
        (shared if file.shared and call.cache_key else own).extend((*label, *file_parts(file)))
    if call.schema:
        # Ahead of the prompt it is cached, and a small model attends to what it read last.
        (shared if call.cache_key else own).append(f"{schema_request(call.schema)}\n\n")
    bare, cut = replace(call, attachments=(), schema=None), call.shared_start if call.cache_key else 0
    if not call.prompt[:cut].strip():
        return Prompt(call.system, shared, [*own, _paragraphs(bare.message, ending)], call.cache_key)
    rest = call.prompt[cut:]
    last = _paragraphs(call.feedback, call.feedback and _AFTER_FEEDBACK, bare.postscript, ending)
    own = [rest + "\n\n" if own or last else rest, *own, last]
    return Prompt(call.system, [*shared, call.prompt[:cut]], own, call.cache_key)


def quoted(file: Attachment) -> str:
    """A file's text as part of a prompt."""
    name = file.name.replace('"', "&quot;")
    return f'<file name="{name}">\n{(file.text or "").rstrip()}\n</file>\n\n'


def base64_of(file: Attachment) -> str:
    return b64encode(file.data).decode()


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{base64_of(file)}"


def turns(call: Call, content: str | list[Block]) -> list[Block]:
    """The conversation so far and the new turn, in the form that all three APIs take."""
    earlier: list[Block] = [
        {"role": turn.role, "content": turn.text} for turn in call.conversation if turn.text.strip()
    ]
    return [*earlier, {"role": "user", "content": content}]


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
