"""What an agent did during a call."""

from typing import Literal

from msgspec import Struct


class Action(Struct, frozen=True, array_like=True, gc=False):
    """`text` is the command line, the path, or the name of some other tool."""

    kind: Literal["command", "edit", "read", "tool", "denied"]
    text: str
