"""Presets: wordings of AUTO's two questions. The questions and their answers are the same in all of them."""

from collections.abc import Mapping

from msgspec import Struct

from orchestrator.auto.families import Text
from orchestrator.core.judgements import LABELS


class Wording(Struct, frozen=True, forbid_unknown_fields=True):
    instructions: Text
    criteria: Mapping[str, Text]


class Execution(Struct, frozen=True, forbid_unknown_fields=True):
    """What the `Execution:` line says of a conversation's turn, and of a task."""

    main: Text
    delegated: Text


class Preset(Struct, frozen=True, forbid_unknown_fields=True):
    id: Text
    label: Text
    source: Text
    capability: Wording
    depth: Wording
    summary: str = ""
    execution: Execution | None = None

    def __post_init__(self) -> None:
        for question, labels in LABELS.items():
            if odd := set(labels) ^ set(self.wording(question).criteria):
                fault = f"lacks {min(odd)}" if min(odd) in labels else f"has the unknown answer '{min(odd)}'"
                raise ValueError(f"[{question}.criteria] {fault}. It must describe exactly {', '.join(labels)}")

    def wording(self, question: str) -> Wording:
        wording: Wording = getattr(self, question)
        return wording
