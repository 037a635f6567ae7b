"""The user's turn for an agent of another library, whose model can no more open a path than an API's."""

from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.backends.prompt_parts import Part, quoted
from orchestrator.core.calls import Call


def user_turn(call: Call, has_output_type: bool) -> str | Sequence[Part]:
    """Text, unless there are files. An agent with an output type tells the model the shape in its own way."""
    message = replace(call, attachments=(), schema=None if has_output_type else call.schema).message
    parts: list[Part] = []
    for file in call.attachments:
        parts += [quoted(file)] if file.kind == "text" else [f"{file.name}:\n", file]
    return [*parts, message] if parts else message
