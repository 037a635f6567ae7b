"""Where a model's confidence comes from: its token probabilities if the server gives them, and else its own word."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends import stated_confidence
from orchestrator.backends.token_confidence import Token, answer_probability
from orchestrator.core.calls import Call, Reply
from orchestrator.core.reasoning import without_reasoning


class Asked(Struct, frozen=True):
    """What a request asks for: token probabilities, a line with this label, or both."""

    tokens: bool = False
    label: str | None = None


class ConfidenceSources:
    """A server may ignore a request for token probabilities, so a model is asked for both until it has answered once.

    It then keeps its source, because a threshold that was fitted to one means nothing for the other.
    """

    def __init__(self) -> None:
        self._gives_tokens: dict[tuple[str, str | None], bool] = {}

    def ask(self, call: Call, may_give_tokens: bool) -> Asked:
        gives_tokens = may_give_tokens and self._gives_tokens.get((call.model, call.effort))
        return Asked(gives_tokens is not False, None if gives_tokens else stated_confidence.label_for(call))

    def read(self, call: Call, asked: Asked, reply: Reply, tokens: Sequence[Token]) -> Reply:
        """The reply with its confidence, and without the line that states one."""
        answer = without_reasoning(reply.text)
        if not answer.strip():
            return reply
        text, confidence = reply.text, None
        if stated := stated_confidence.find(answer, asked.label) if asked.label else None:
            text, confidence = text.removesuffix(answer) + stated.removed_from(answer), stated.value
        # A refusal has no token probabilities, whatever the server can do.
        if reply.incomplete and not tokens:
            return replace(reply, text=text)
        if asked.tokens and self._gives_tokens.setdefault((call.model, call.effort), bool(tokens)):
            left_out = (stated.start, stated.end) if stated else (0, 0)
            has_verdict = bool(call.asks_verdict) or "VERDICT" in call.system
            confidence = answer_probability(tokens, answer, left_out, has_verdict) if tokens else None
        return replace(reply, text=text, confidence=None if reply.incomplete else confidence)
