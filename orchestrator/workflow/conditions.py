"""`when`: whether a task runs. What is neither true nor false is an error, and never taken for one of them."""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.findings import one_line
from orchestrator.workflow.templates import as_text, evaluate

_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True)
_WORDS |= dict.fromkeys(("false", "no", "off", "0", "none", "null", "[]", "{}", ""), False)
# What a model puts round a short answer.
_TRIMMINGS = " *_`'\"“”.!"
# As in "No, it is fine." Without the punctuation, "no" may begin "no doubt".
_OPENING = re.compile(
    r"""[\s*_`"']*+(yes|no|true|false)[*_`"']*+(?:[ \t]*+\r?\n|[.,:;!]|\s+[-–]\s|\s*—)""", re.IGNORECASE
)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip(_TRIMMINGS)


class _Reply(str):
    """A reply in a condition. `Refund.` and `**refund**` are the answer `refund`, as a reader would say."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str | int | float):
            return NotImplemented
        ours, theirs = _plain(self), _plain(as_text(other))
        return ours == theirs if ours or theirs else str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: object) -> bool:
        return str(part).casefold() in self.casefold()


def holds(condition: str, variables: Mapping[str, Any]) -> bool:
    needs = variables.get("needs", {})
    replies = {name: _Reply(each.strip()) if isinstance(each, str) else each for name, each in needs.items()}
    value = evaluate(condition, {**variables, "needs": replies})
    if not isinstance(value, str):
        return bool(value)
    opening = _OPENING.match(value)
    word = _plain(opening[1] if opening else value)
    if word not in _WORDS:
        raise InputError(
            f"`when` gave {one_line(value)!r}, which is neither true nor false. "
            "Compare it, as in \"{{ needs.kind == 'refund' }}\" or \"{{ item.note != '' }}\"."
        )
    return _WORDS[word]
