"""What an agent did during a call."""

from typing import Literal

from msgspec import Struct

# An attempt keeps this many actions, the first quarter and the latest, each of this many characters at most.
MOST_ACTIONS = 200
LONGEST_ACTION = 400


class Action(Struct, frozen=True, array_like=True, gc=False):
    """`text` is the command line, the path, or the name of some other tool."""

    kind: Literal["command", "edit", "read", "tool", "denied"]
    text: str
