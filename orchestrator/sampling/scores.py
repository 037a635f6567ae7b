"""Scoring one answer: the lower its score, the safer it is to keep."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from math import exp, inf, log1p
from operator import mul

from orchestrator.core.samples import Answer, Gate

Answers = Mapping[int, Answer]

_GOLDEN = 0.6180339887498949


def features(gates: Sequence[Gate], answers: Answers) -> list[float]:
    """Of the last gate's answer: a constant, its confidence, and how each lower rung agrees and how sure that was."""
    own = answers[gates[-1].rung]
    values = [1.0, _rank(gates[-1], own)]
    for gate in gates[:-1]:
        other = answers.get(gate.rung)
        if other and other.usable:
            agrees = 1.0 if gate.rung in own.same_as else -1.0
            values += (agrees, agrees * _rank(gate, other))
        else:
            values += (0.0, 0.0)
    return values


def can_be_kept(gates: Sequence[Gate], answers: Answers, is_repeated: bool) -> bool:
    """A rung that gives no confidences needs another reply that agrees: a lower rung's, or an `agree` check's."""
    own = answers.get(gates[-1].rung)
    if own is None or not own.usable:
        return False
    if gates[-1].confidences:
        return own.confidence is not None
    return is_repeated or any(gate.rung in own.same_as and answers[gate.rung].usable for gate in gates[:-1])


def score(gates: Sequence[Gate], answers: Answers, is_repeated: bool, index: int) -> float:
    """Infinite for an answer that is never kept, such as one that more likely differs than not."""
    if not can_be_kept(gates, answers, is_repeated):
        return inf
    gate = gates[-1]
    odds: float = sum(map(mul, gate.weights, features(gates, answers)))
    if odds > 0:
        return inf
    # Ties are broken by the confidence itself and then by the item's index, so a threshold can take part of a tie.
    tie = 1e-9 * (index * _GOLDEN % 1) - 1e-4 * (answers[gate.rung].confidence or 0.0)
    return odds - log1p(exp(odds)) + gate.handicap + tie


def _rank(gate: Gate, answer: Answer) -> float:
    """From -1 to 1. Models' confidences crowd against 1 each in its own way, so only their order is used."""
    known, confidence = gate.confidences, answer.confidence
    if not known or confidence is None:
        return -1.0 if known else 0.0
    return (bisect_left(known, confidence) + bisect_right(known, confidence)) / len(known) - 1
